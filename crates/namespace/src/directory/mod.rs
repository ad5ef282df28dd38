//! The directory namespace: tables in folders under one root.
//!
//! A table of the root namespace is the folder `NAME.lance`, and is found even without a row in
//! the catalog. Any other table is a folder `{8 hex digits}_{identifier}`, named by its row.

mod catalog;
mod rename;

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
};

use catalog::{Catalog, Kind, Object};
use pennon::{Dataset, OpenOptions};
use pennon_store::{Entry, Store};

use crate::{
    Client, Code, Error, Location, Namespace, Properties, Result, error::found, names,
    properties::Settings,
};

const SUFFIX: &str = ".lance";
/// Marks a folder whose table has been declared.
const RESERVED: &str = ".lance-reserved";
/// Marks a folder that the listing must pass over.
const DEREGISTERED: &str = ".lance-deregistered";
/// Ends the name of an empty object that stands for a folder.
const HADOOP_MARKER: &str = "_$folder$";

pub struct Directory {
    store: Store,
    storage_options: Properties,
    /// Whether the catalog table is used; without it there is only the root namespace.
    catalogued: bool,
    /// Whether `NAME.lance` folders count as tables.
    listed: bool,
}

impl Directory {
    pub fn new(mut settings: Settings) -> Result<Self> {
        let storage_options = settings.prefixed("storage.");
        let store = Store::open(&settings.required("root")?, &storage_options.iter().collect())?;
        let catalogued = settings.parsed("manifest_enabled", true)?;
        let listed = settings.parsed("dir_listing_enabled", true)? || !catalogued;
        if settings.parsed("table_version_tracking_enabled", false)? {
            let message = "table_version_tracking_enabled asks for managed versioning, which \
                           Pennon does not support";
            return Err(Error::new(Code::Unsupported, message));
        }
        settings.finish()?;
        Ok(Self { store, storage_options, catalogued, listed })
    }

    fn catalog_location(&self) -> Location {
        self.location(catalog::FOLDER)
    }

    fn catalog(&self) -> Result<Catalog> {
        if self.catalogued {
            Catalog::read(&self.catalog_location())
        } else {
            Ok(Catalog::default())
        }
    }

    fn change(&self, edit: impl Fn(&mut Catalog) -> Result<()>) -> Result<()> {
        if !self.catalogued {
            let message = "nested namespaces need manifest_enabled=true";
            return Err(Error::new(Code::Unsupported, message));
        }
        Catalog::change(&self.catalog_location(), edit)
    }

    fn location(&self, folder: &str) -> Location {
        Location::new(self.store.locate(folder), self.storage_options.clone())
    }

    /// The folder that the listing would find `id` in, whether or not it is there.
    fn plain_folder(&self, id: &[String]) -> Option<String> {
        let [name] = id else { return None };
        self.listed.then(|| format!("{name}{SUFFIX}"))
    }

    fn holds_table(&self, folder: &str) -> Result<bool> {
        let files = self.store.list_names(folder)?;
        if files.iter().any(|file| file == DEREGISTERED) {
            return Ok(false);
        }
        Ok(files.iter().any(|file| !file.ends_with(HADOOP_MARKER))
            || self.has_filled_folders(folder)?)
    }

    /// Disks and Azure Data Lake keep empty folders, and other tools mark them with empty objects.
    fn has_filled_folders(&self, folder: &str) -> Result<bool> {
        let is_filled = |files: Vec<Entry>| files.iter().any(|file| file.size > 0);
        let inner = self.store.list_dirs(folder)?;
        // A table nearly always has a version, which one short listing finds.
        if inner.iter().any(|name| name == "_versions")
            && is_filled(self.store.list_first(&format!("{folder}/_versions"), 2)?)
        {
            return Ok(true);
        }
        for name in inner {
            if is_filled(self.store.list(&format!("{folder}/{name}"))?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn folder_of(&self, catalog: &Catalog, id: &[String]) -> Result<String> {
        names::split(id)?;
        if let Some(table) = catalog.get(id, Kind::Table) {
            return table.folder(&self.store);
        }
        match self.plain_folder(id) {
            Some(folder) if !catalog.has_folder(&folder) && self.holds_table(&folder)? => {
                Ok(folder)
            }
            _ => Err(names::error(Code::TableNotFound, id)),
        }
    }

    /// Claims a folder that holds no table.
    fn reserve(&self, folder: &str, id: &[String]) -> Result<()> {
        if self.has_filled_folders(folder)? {
            return Err(names::error(Code::TableAlreadyExists, id));
        }
        match self.store.put_if_absent(&format!("{folder}/{RESERVED}"), b"reserved") {
            Err(error) if error.kind() == pennon_store::ErrorKind::AlreadyExists => {
                Err(names::error(Code::TableAlreadyExists, id))
            }
            put => Ok(put.and_then(|()| self.store.sync_dir(folder))?),
        }
    }
}

impl Client for Directory {
    fn describe_table(&self, id: &[String]) -> Result<Location> {
        Ok(self.location(&self.folder_of(&self.catalog()?, id)?))
    }

    fn declare_table(&self, id: &[String]) -> Result<Location> {
        names::split(id)?;
        let catalog = self.catalog()?;
        catalog.check_free(id, Kind::Table)?;
        // A table that has been renamed may have kept the folder.
        let plain = self.plain_folder(id).filter(|folder| !catalog.has_folder(folder));
        let folder = plain.clone().unwrap_or_else(|| {
            format!("{:08x}_{}", RandomState::new().hash_one(id) as u32, catalog::escaped(id))
        });
        self.reserve(&folder, id)?;
        if self.catalogued {
            // A plain folder is a table from the moment it is reserved, and may be in use by now.
            self.change(|catalog| catalog.add(Object::table(id, &folder))).inspect_err(
                |error| {
                    if plain.is_none() && error.code() != Code::Internal {
                        // The failure to declare is the one to report; no table names the folder.
                        let _ = self.store.delete_dir(&folder);
                    }
                },
            )?;
        }
        Ok(self.location(&folder))
    }
}

impl Namespace for Directory {
    fn list_tables(&self, id: &[String]) -> Result<Vec<String>> {
        let catalog = self.catalog()?;
        let mut tables = catalog.children(id, Kind::Table)?;
        if id.is_empty() && self.listed {
            for folder in self.store.list_dirs("")? {
                if let Some(name) = folder.strip_suffix(SUFFIX)
                    && !tables.contains(name)
                    && !catalog.has_folder(&folder)
                    && self.holds_table(&folder)?
                {
                    tables.insert(name.into());
                }
            }
        }
        Ok(tables.into_iter().collect())
    }

    fn table_exists(&self, id: &[String]) -> Result<bool> {
        found(self.describe_table(id))
    }

    fn drop_table(&self, id: &[String]) -> Result<()> {
        let catalog = self.catalog()?;
        let folder = self.folder_of(&catalog, id)?;
        drop_if_shared(self.location(&folder))?;
        if let Some(table) = catalog.get(id, Kind::Table) {
            self.change(|catalog| catalog.remove(table))?;
        }
        Ok(self.store.delete_dir(&folder)?)
    }

    fn rename_table(&self, id: &[String], new_id: &[String]) -> Result<()> {
        self.rename(id, new_id)
    }

    fn create_namespace(&self, id: &[String], properties: &Properties) -> Result<()> {
        names::check(id)?;
        self.change(|catalog| catalog.add(Object::namespace(id, properties)))
    }

    fn describe_namespace(&self, id: &[String]) -> Result<Properties> {
        self.catalog()?.namespace(id)?.map_or_else(|| Ok(Properties::new()), Object::properties)
    }

    fn list_namespaces(&self, id: &[String]) -> Result<Vec<String>> {
        Ok(self.catalog()?.children(id, Kind::Namespace)?.into_iter().collect())
    }

    fn drop_namespace(&self, id: &[String]) -> Result<()> {
        self.change(|catalog| match catalog.namespace(id)?.cloned() {
            Some(namespace) => catalog.remove(&namespace),
            None => Err(Error::invalid("the root namespace cannot be dropped")),
        })
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DirectoryNamespace(root={:?})", self.store.uri())
    }
}

/// A shallow clone and its source depend on each other, which only the library knows how to undo.
/// Any other folder can simply go, however damaged.
fn drop_if_shared(location: Location) -> Result<()> {
    let mut options = OpenOptions::default();
    options.storage_options = location.storage_options;
    let Ok(table) = Dataset::open_with(&location.uri, &options) else { return Ok(()) };
    let has_clones =
        table.tags().is_ok_and(|tags| tags.iter().any(|tag| tag.clone_uri().is_some()));
    if has_clones || !table.base_paths().is_empty() {
        Dataset::drop_table(&location.uri, &options)?;
    }
    Ok(())
}
