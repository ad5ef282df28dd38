//! A table with its branches, and the JSON files under `_refs` that they all share.
//!
//! The main branch is the table's folder. Any other is a table of its own in `tree/NAME`.

use pennon_store::ErrorKind as StoreError;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};

use crate::manifest::{Root, VERSIONS};
use crate::snapshot::{Snapshot, permit::real_place};
use crate::{Error, ErrorKind, Result};

/// Lance escapes these, and letters beyond ASCII, in the names of the files.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'/');

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Tag,
    Branch,
}

impl Kind {
    fn folder(self) -> &'static str {
        match self {
            Self::Tag => "_refs/tags",
            Self::Branch => "_refs/branches",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Tag => "tag",
            Self::Branch => "branch",
        }
    }

    pub(super) fn path(self, name: &str) -> String {
        format!("{}/{}.json", self.folder(), utf8_percent_encode(name, ESCAPED))
    }

    pub(super) fn check_name(self, name: &str) -> Result<()> {
        let is_plain = |part: &str| part.chars().all(|c| c.is_alphanumeric() || ".-_".contains(c));
        let (is_valid, rule) = match self {
            Self::Tag => {
                (is_plain(name) && !name.split('.').any(str::is_empty), "single inner dots")
            }
            Self::Branch if name == MAIN => {
                return Err(Error::invalid(
                    "\"main\" is the table itself, not one of its branches",
                ));
            }
            Self::Branch => (
                name.split('/').all(|part| is_plain(part) && !matches!(part, "" | ".")),
                "single dots, in parts that '/' may separate",
            ),
        };
        if !is_valid || name.contains("..") || name.ends_with(".lock") {
            return Err(Error::invalid(format!(
                "{name:?} cannot name a {}: use letters, digits, '-', '_' and {rule}, and do not \
                 end with \".lock\"",
                self.noun()
            )));
        }
        Ok(())
    }
}

const MAIN: &str = "main";

/// `None` for the main branch, however it is given.
pub(super) fn unless_main(name: Option<String>) -> Option<String> {
    name.filter(|name| name != MAIN)
}

/// A table and its branches, as seen from one of them.
pub(super) struct Family {
    pub main: Root,
    pub own: Option<String>,
}

impl Family {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let (root, name) = (&*snapshot.root, &snapshot.manifest.head.branch);
        let main = name.as_ref().and_then(|name| {
            let real = || Some(Root { store: real_place(&root.store, root.store.uri()).ok()? });
            root.main_of(name).or_else(|| real()?.main_of(name))
        });
        // A branch's folder that was copied elsewhere is a table by itself.
        Self { own: main.as_ref().and(name.clone()), main: main.unwrap_or_else(|| root.clone()) }
    }

    /// For a folder of which no version is loaded.
    pub(super) fn around(root: &Root) -> Self {
        let (mut above, mut name) = (root.store.clone(), String::new());
        while let Some((parent, part)) = above.parent() {
            // A folder that may not be read is not this table's.
            if part == Root::TREE && parent.exists(&Kind::Branch.path(&name)).unwrap_or(false) {
                return Self { main: Root { store: parent }, own: Some(name) };
            }
            name = if name.is_empty() { part } else { format!("{part}/{name}") };
            above = parent;
        }
        Self { main: root.clone(), own: None }
    }

    /// The folder of a branch, whether or not there is one.
    pub(super) fn folder(&self, branch: Option<&str>) -> Result<Root> {
        branch.map_or_else(|| Ok(self.main.clone()), |name| self.main.branch(name))
    }

    /// The folder of a branch that exists.
    pub(super) fn find(&self, branch: Option<&str>) -> Result<Root> {
        let branch = branch.filter(|name| *name != MAIN);
        branch.map_or(Ok(()), |name| self.check_exists(Kind::Branch, name))?;
        self.folder(branch)
    }

    /// The folders in `tree` that hold versions. One may lack its file under `_refs`.
    pub(super) fn branch_folders(&self) -> Result<Vec<String>> {
        let entries = self.main.store.list(Root::TREE)?;
        let name = |path: &str| Some(path.rsplit_once(&format!("/{VERSIONS}/"))?.0.to_owned());
        let mut names: Vec<_> = entries.iter().filter_map(|entry| name(&entry.path)).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Every one of a kind, by name, or what is wrong with it.
    pub(super) fn all<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<(String, Result<T>)>> {
        let (store, folder) = (&self.main.store, kind.folder());
        let mut files = store.list_names(folder)?;
        files.retain(|file| file.ends_with(".json"));
        let paths: Vec<_> = files.iter().map(|file| format!("{folder}/{file}")).collect();
        let mut all = Vec::new();
        for ((file, path), read) in files.iter().zip(&paths).zip(Root::read_small(store, &paths)) {
            if !read.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                let name = percent_decode_str(&file[..file.len() - ".json".len()]);
                let contents = read.and_then(|bytes| self.parse(path, &bytes));
                all.push((name.decode_utf8_lossy().into_owned(), contents));
            }
        }
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(all)
    }

    pub(super) fn read<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<T> {
        kind.check_name(name)?;
        let path = kind.path(name);
        match Root::read_small(&self.main.store, std::slice::from_ref(&path)).remove(0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.missing(kind, name)),
            read => self.parse(&path, &read?),
        }
    }

    fn parse<T: DeserializeOwned>(&self, path: &str, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes)
            .map_err(|error| Error::corrupt(error.to_string()).within(self.main.store.locate(path)))
    }

    pub(super) fn exists(&self, kind: Kind, name: &str) -> Result<bool> {
        kind.check_name(name)?;
        Ok(self.main.store.exists(&kind.path(name))?)
    }

    pub(super) fn check_exists(&self, kind: Kind, name: &str) -> Result<()> {
        if self.exists(kind, name)? { Ok(()) } else { Err(self.missing(kind, name)) }
    }

    pub(super) fn missing(&self, kind: Kind, name: &str) -> Error {
        Error::not_found(format!("{} has no {} {name:?}", self.main.store.uri(), kind.noun()))
    }

    pub(super) fn taken(&self, kind: Kind, name: &str) -> Error {
        let message = format!("{} already has a {} {name:?}", self.main.store.uri(), kind.noun());
        Error::new(ErrorKind::AlreadyExists, message)
    }

    pub(super) fn create(&self, kind: Kind, name: &str, file: &impl Serialize) -> Result<()> {
        kind.check_name(name)?;
        match self.main.store.put_if_absent(&kind.path(name), &json(file)?) {
            Err(error) if error.kind() == StoreError::AlreadyExists => Err(self.taken(kind, name)),
            put => Ok(put.and_then(|()| self.main.store.sync_dir(kind.folder()))?),
        }
    }

    pub(super) fn replace(&self, kind: Kind, name: &str, file: &impl Serialize) -> Result<()> {
        self.main.store.put(&kind.path(name), &json(file)?)?;
        Ok(self.main.store.sync_dir(kind.folder())?)
    }

    pub(super) fn remove(&self, kind: Kind, name: &str) -> Result<()> {
        self.main.store.delete(&kind.path(name))?;
        Ok(self.main.store.sync_dir(kind.folder())?)
    }

    /// Fails if the version of `snapshot`, or its branch, is no longer in storage. Whoever pins
    /// a version asks this afterwards, and whoever removes one looks for pins afterwards.
    pub(super) fn check_still_there(&self, snapshot: &Snapshot) -> Result<()> {
        let (root, manifest) = (&snapshot.root, &snapshot.manifest);
        self.find(self.own.as_deref())?;
        let stored = root.manifest_file(manifest.version, manifest.file.naming)?;
        match stored.as_ref() == Some(&manifest.file) {
            true => Ok(()),
            false => Err(Error::not_found(format!("{snapshot:?} has been removed"))),
        }
    }
}

fn json(file: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec_pretty(file).map_err(|error| Error::caused_by(ErrorKind::Invalid, error))
}
