//! Files that no version refers to yet.

use pennon_store::Store;

use crate::{ErrorKind, Result};

/// Deletes its files when dropped, so that a failed change leaves none behind.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct Uncommitted {
    files: Vec<(Store, String)>,
    folders: Vec<(Store, String)>,
}

impl Uncommitted {
    pub(crate) fn add(&mut self, store: &Store, path: String) {
        self.files.push((store.clone(), path));
    }

    pub(crate) fn add_folder(&mut self, store: &Store, path: String) {
        self.folders.push((store.clone(), path));
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        self.files.append(&mut other.files);
        self.folders.append(&mut other.folders);
    }

    /// Leaves the files in place.
    pub(crate) fn keep(mut self) {
        self.files.clear();
        self.folders.clear();
    }

    /// Passes on the outcome of a commit, and keeps the files if a version may refer to them.
    pub(crate) fn settle<T>(self, committed: Result<T>) -> Result<T> {
        if committed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unconfirmed) {
            self.keep();
        }
        committed
    }
}

impl Drop for Uncommitted {
    fn drop(&mut self) {
        for files in self.files.chunk_by(|(a, _), (b, _)| a.uri() == b.uri()) {
            let paths: Vec<_> = files.iter().map(|(_, path)| path).collect();
            // The failure that led here is the one to report, and cleanup removes what is left.
            _ = files[0].0.delete_many(&paths);
        }
        for (store, path) in &self.folders {
            _ = store.delete_dir(path); // Likewise.
        }
    }
}
