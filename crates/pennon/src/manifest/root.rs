//! A table's folder, and where the files that a manifest names are found.

use std::path::Path;

use pennon_store::{StorageOptions, Store};
use prost::bytes::Bytes;

use super::file::{MAX_BYTES, check_size};
use super::{Base, DataFile, Index, Manifest};
use crate::{Error, Result};

pub(crate) const DATA: &str = "data";
pub(crate) const DELETIONS: &str = "_deletions";
pub(crate) const INDICES: &str = "_indices";
pub(crate) const TRANSACTIONS: &str = "_transactions";
pub(crate) const VERSIONS: &str = "_versions";

impl Base {
    /// pylance records a path as it was given, which may be from its working directory.
    pub(crate) fn is_relative(&self) -> bool {
        !self.path.contains(":/") && Path::new(&self.path).is_relative()
    }
}

/// The place where a table is, or will be. It caches nothing.
#[derive(Debug, Clone)]
pub(crate) struct Root {
    pub store: Store,
}

impl Root {
    pub(crate) const MANAGED_BLOBS: &str = "_blobs";
    /// Holds the table's branches.
    pub(crate) const TREE: &str = "tree";
    /// Those in which a table, or a branch, has its versions and their files.
    pub(crate) const FOLDERS: [&str; 6] =
        [DATA, DELETIONS, INDICES, Self::MANAGED_BLOBS, TRANSACTIONS, VERSIONS];

    pub(crate) fn open(uri: &str, options: &StorageOptions) -> Result<Self> {
        Ok(Self { store: Store::open(uri, options)? })
    }

    pub(crate) fn branch(&self, name: &str) -> Result<Self> {
        Ok(Self { store: self.store.child(&format!("{}/{name}", Self::TREE))? })
    }

    /// The table in which this is the folder of the branch `name`, if it is such a folder.
    pub(crate) fn main_of(&self, name: &str) -> Option<Self> {
        let up = |store: Store, due: &str| Some(store.parent().filter(|it| it.1 == due)?.0);
        let store = name.rsplit('/').chain([Self::TREE]).try_fold(self.store.clone(), up)?;
        Some(Self { store })
    }

    pub(crate) fn data_file(&self, of: &Manifest, file: &DataFile) -> Result<(Store, String)> {
        self.resolve(of, file.base_id, DATA, &file.path)
    }

    /// The file `name` among those of an index.
    pub(crate) fn index_file(
        &self,
        of: &Manifest,
        index: &Index,
        name: &str,
    ) -> Result<(Store, String)> {
        self.resolve(of, index.base_id, INDICES, &format!("{}/{name}", index.uuid()?))
    }

    /// Where `name` is, which a table would keep in `folder`. Stores refuse a path that is
    /// absolute or climbs, so the result cannot lie outside the base.
    pub(crate) fn resolve(
        &self,
        of: &Manifest,
        base_id: Option<u32>,
        folder: &str,
        name: &str,
    ) -> Result<(Store, String)> {
        if name.split(['/', '\\']).any(|part| matches!(part, "" | "." | "..")) {
            return Err(Error::corrupt(format!(
                "version {} of {} names the file {name:?}, which is not inside the table",
                of.version,
                self.store.uri()
            )));
        }
        let (store, is_table) = match base_id {
            Some(id) => self.base(of, id)?,
            None => (self.store.clone(), true),
        };
        Ok((store, if is_table { format!("{folder}/{name}") } else { name.into() }))
    }

    /// One of the manifest's bases, and whether it is laid out as a table.
    pub(crate) fn base(&self, of: &Manifest, id: u32) -> Result<(Store, bool)> {
        let base = of.head.bases.iter().find(|base| base.id == id);
        let base = base.ok_or_else(|| Error::corrupt(format!("the manifest has no base {id}")))?;
        let ancestor = self.ancestor(of, base);
        let store = ancestor.map_or_else(|| self.store.open_other(&base.path), Ok)?;
        if self.store.is_remote() && !store.is_remote() {
            return Err(Error::unsupported(format!(
                "{} has a base on this machine, {:?}, which a remote table may not read",
                self.store.uri(),
                base.path
            )));
        }
        Ok((store, base.is_table))
    }

    /// The branch that the relative path of a branch's base stands for, from any directory.
    fn ancestor(&self, of: &Manifest, base: &Base) -> Option<Store> {
        let own = of.head.branch.as_ref().filter(|_| base.is_table && base.is_relative())?;
        let main = self.main_of(own)?;
        let Self { store } =
            base.name.as_ref().map_or(Ok(main.clone()), |it| main.branch(it)).ok()?;
        let parts = Path::new(&base.path).iter().skip_while(|part| *part == "." || *part == "..");
        store.local_path()?.ends_with(parts.collect::<std::path::PathBuf>()).then_some(store)
    }

    /// Reads small files whole, in one round of requests.
    pub(crate) fn read_small(store: &Store, paths: &[String]) -> Vec<Result<Bytes>> {
        let whole = |(path, read): (&String, pennon_store::Result<(Bytes, u64)>)| {
            let (bytes, size) = read?;
            check_size("a metadata file", size)
                .map_err(|error| error.within(store.locate(path)))?;
            Ok(bytes)
        };
        paths.iter().zip(store.get_tails(paths, MAX_BYTES)).map(whole).collect()
    }
}
