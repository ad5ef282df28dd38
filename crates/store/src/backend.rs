//! What each kind of storage provides. Keys are whole paths within the disk, volume or bucket.

use std::{
    hash::{BuildHasher, RandomState},
    time::SystemTime,
};

use bytes::Bytes;

use crate::{Entry, Result, file::Handle};

/// How a whole file is published.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Put {
    Replace,
    ReplaceUnsynced,
    IfAbsent,
}

pub(crate) trait Backend: Send + Sync {
    /// Opens a file and, unless `size` gives it, finds its size.
    fn open(&self, key: &str, size: Option<u64>) -> Result<(Handle, u64)>;

    /// The last `limit` bytes of each file, or all of a shorter one, with the file's size.
    fn tails(&self, keys: &[String], limit: u64) -> Vec<Result<(Bytes, u64)>>;

    fn head(&self, key: &str) -> Result<Entry>;

    fn create(&self, key: &str) -> Result<Box<dyn Sink>>;

    fn put(&self, key: &str, bytes: &[u8], mode: Put) -> Result<()>;

    fn sync_dir(&self, dir: &str) -> Result<()>;

    /// Every file below `dir`, named relative to it, in any order.
    fn list(&self, dir: &str) -> Result<Vec<Entry>>;

    /// The files or directories directly in `dir`, in any order.
    fn names(&self, dir: &str, directories: bool) -> Result<Vec<String>>;

    /// The first `limit` files directly in `dir`, in the order of their names' bytes.
    fn first(&self, dir: &str, limit: usize) -> Result<Vec<Entry>>;

    /// Deletes files. One that is already gone is no error.
    fn delete(&self, keys: &[String]) -> Result<()>;

    fn delete_dir(&self, dir: &str) -> Result<()> {
        self.delete(&self.list(dir)?.iter().map(|file| join(dir, &file.path)).collect::<Vec<_>>())
    }

    /// Removes `dir` if it holds nothing.
    fn prune_dir(&self, _dir: &str) {}

    /// Hashes the endpoint and the credentials, wherever they came from.
    fn hash_access(&self, _into: &mut dyn std::hash::Hasher) {}
}

/// A file being written. Dropping it unfinished removes what was written.
pub(crate) trait Sink: Send + Sync {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

/// Random text. The process and the time go in because forked children share their seeds.
pub(crate) fn unique_name() -> String {
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

/// `path` below `dir`, either of which may be empty.
pub(crate) fn join(dir: &str, path: &str) -> String {
    let separator = if dir.is_empty() || path.is_empty() || dir.ends_with('/') { "" } else { "/" };
    [dir, separator, path].concat()
}
