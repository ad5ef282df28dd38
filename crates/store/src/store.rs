//! A root in some storage, and everything that can be done below it.

use std::{
    fmt,
    hash::{Hash, Hasher},
    path::Path,
    sync::Arc,
    time::SystemTime,
};

use bytes::Bytes;

use crate::{
    Error, File, IoStats, Result, StorageOptions, Writer,
    backend::{Backend, Put, join},
    local::Disk,
    location::{Location, check_path, to_uri},
    memory::Volume,
    stats::Counters,
};

/// A file in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The path, relative to the directory that was listed.
    pub path: String,
    /// The size in bytes.
    pub size: u64,
    /// When the file was written.
    pub modified: SystemTime,
}

/// A directory on a disk, in memory or in a bucket. Cheap to clone.
///
/// Every path is checked: one that is absolute or holds `..` is refused.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    /// `scheme://authority`, or `None` for the local disk.
    origin: Option<Arc<str>>,
    root: Arc<str>,
    uri: Arc<str>,
    remote: bool,
    options: Arc<StorageOptions>,
    counters: Arc<Counters>,
}

impl Store {
    /// Opens a plain path or a `file://`, `memory://`, `s3://`, `gs://` or `az://` URI, without
    /// any I/O. `memory://name` is shared by the process; a bare `memory://` is new each time.
    pub fn open(uri: &str, options: &StorageOptions) -> Result<Self> {
        Self::connect(Location::parse(uri)?, Arc::new(options.clone()), Arc::default())
    }

    /// Opens another location with this store's options and counters.
    pub fn open_other(&self, uri: &str) -> Result<Self> {
        Self::connect(Location::parse(uri)?, self.options.clone(), self.counters.clone())
    }

    fn connect(
        location: Location,
        options: Arc<StorageOptions>,
        counters: Arc<Counters>,
    ) -> Result<Self> {
        let (backend, origin, root, remote): (Arc<dyn Backend>, _, _, _) = match location {
            Location::Local(path) => (Arc::new(Disk), None, path, false),
            Location::Uri { scheme, authority, key } if scheme == "memory" => {
                let (name, volume) = Volume::named(&authority);
                (Arc::new(volume), Some(format!("memory://{name}")), key, false)
            }
            Location::Uri { scheme, authority, key } => {
                let origin = format!("{scheme}://{authority}");
                let bucket = bucket(&scheme, &authority, &options).map_err(|e| e.at(&origin))?;
                (bucket, Some(origin), key, true)
            }
        };
        let origin = origin.map(Arc::from);
        let store =
            Self { backend, origin, root: "".into(), uri: "".into(), remote, options, counters };
        Ok(store.rooted_at(&root))
    }

    fn rooted_at(self, root: &str) -> Self {
        Self { uri: self.address(root).into(), root: root.into(), ..self }
    }

    fn address(&self, key: &str) -> String {
        match &self.origin {
            Some(origin) => to_uri(origin, key).trim_end_matches('/').into(),
            None => key.into(),
        }
    }

    /// The store rooted at `path`, sharing this one's connection and counters.
    pub fn child(&self, path: &str) -> Result<Self> {
        Ok(self.clone().rooted_at(&self.key(path)?))
    }

    /// The enclosing store and this root's name in it: the way to reach a file given by its URI.
    pub fn parent(&self) -> Option<(Self, String)> {
        let (dir, name) = self.root.rsplit_once('/').unwrap_or(("", &self.root));
        let dir = if dir.is_empty() && self.origin.is_none() { "/" } else { dir };
        (!name.is_empty()).then(|| (self.clone().rooted_at(dir), name.into()))
    }

    /// The root, in a form that [`Store::open`] takes: an absolute path, or a URI.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The root as a URI even when it is local (`file:///...`).
    pub fn url(&self) -> String {
        match &self.origin {
            Some(_) => self.uri.to_string(),
            None => to_uri("file://", &self.root),
        }
    }

    /// Where `path` is, in the form of [`Store::uri`].
    pub fn locate(&self, path: &str) -> String {
        self.address(&join(&self.root, path))
    }

    /// The root's path, if it is on the local disk.
    pub fn local_path(&self) -> Option<&Path> {
        self.origin.is_none().then(|| Path::new(&*self.root))
    }

    /// Whether each request costs a network round trip.
    pub fn is_remote(&self) -> bool {
        self.remote
    }

    /// The options that the store was opened with.
    pub fn options(&self) -> &StorageOptions {
        &self.options
    }

    /// What this store, its clones and the stores derived from it have done so far.
    pub fn stats(&self) -> IoStats {
        self.counters.stats()
    }

    /// Whether the two come from one call of [`Store::open`], and so count together.
    pub fn is_opened_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.counters, &other.counters)
    }

    /// Opens a file for reading. With its `size` given, this is one `open` on a disk and no
    /// request on an object store, where a missing file then shows at the first read.
    pub fn file(&self, path: &str, size: Option<u64>) -> Result<File> {
        if size.is_none() {
            self.counters.other();
        }
        let (handle, size) = self.on(path, |key| self.backend.open(key, size))?;
        Ok(File::new(handle, size, self.locate(path), self.counters.clone()))
    }

    /// Reads a whole file, in one request.
    pub fn get(&self, path: &str) -> Result<Bytes> {
        Ok(self.get_tail(path, u64::MAX)?.0)
    }

    /// Reads the last `limit` bytes of a file (all of a shorter one) and its size, in one request.
    pub fn get_tail(&self, path: &str, limit: u64) -> Result<(Bytes, u64)> {
        self.get_tails(&[path], limit).remove(0)
    }

    /// [`Store::get_tail`] for many files, in one round of requests.
    pub fn get_tails(&self, paths: &[impl AsRef<str>], limit: u64) -> Vec<Result<(Bytes, u64)>> {
        let keys: Vec<_> = paths.iter().map(|path| self.key(path.as_ref())).collect();
        let valid: Vec<_> = keys.iter().flatten().cloned().collect();
        let mut tails = self.backend.tails(&valid, limit).into_iter();
        let tail_of = |key: Result<String>| {
            let key = key?;
            let tail = tails.next().unwrap_or_else(|| Err(Error::not_found()));
            self.counters.read(tail.as_ref().map_or(0, |(bytes, _)| bytes.len() as u64));
            tail.map_err(|error| error.at(self.address(&key)))
        };
        keys.into_iter().map(tail_of).collect()
    }

    /// The size and time of a file.
    pub fn head(&self, path: &str) -> Result<Entry> {
        self.counters.other();
        Ok(Entry { path: path.into(), ..self.on(path, |key| self.backend.head(key))? })
    }

    /// Whether there is a file at `path`.
    pub fn exists(&self, path: &str) -> Result<bool> {
        match self.head(path) {
            Err(error) if error.is_not_found() => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Starts a new file, under a name that nothing else uses. On a disk it is visible, and
    /// incomplete, until it is finished.
    pub fn create(&self, path: &str) -> Result<Writer> {
        let sink = self.on(path, |key| self.backend.create(key))?;
        Ok(Writer::new(sink, self.locate(path), self.counters.clone()))
    }

    /// Writes a whole file, replacing any other. Readers see the old contents or the new.
    pub fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.publish(path, bytes, Put::Replace)
    }

    /// [`Store::put`] without the sync, for hints: a power cut may leave the file empty.
    pub fn put_unsynced(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.publish(path, bytes, Put::ReplaceUnsynced)
    }

    /// Writes a whole file unless the name is taken. Of racing writers one wins, and no reader
    /// sees part of a file.
    ///
    /// # Errors
    /// `AlreadyExists` if someone else has the name. `OutcomeUnknown`
    /// if the answer was lost and the file could not be checked. After any other error nothing
    /// was written.
    pub fn put_if_absent(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.publish(path, bytes, Put::IfAbsent)
    }

    fn publish(&self, path: &str, bytes: &[u8], mode: Put) -> Result<()> {
        self.counters.write(bytes.len() as u64);
        self.on(path, |key| self.backend.put(key, bytes, mode))
    }

    /// Makes the names created and deleted directly in `dir` durable. `""` is the root.
    pub fn sync_dir(&self, dir: &str) -> Result<()> {
        self.on(dir, |key| self.backend.sync_dir(key))
    }

    /// Every file below `dir`, at any depth, sorted by path. A missing directory is empty.
    pub fn list(&self, dir: &str) -> Result<Vec<Entry>> {
        self.counters.other();
        let mut entries = self.on(dir, |key| self.backend.list(key))?;
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// The first `limit` files directly in `dir`, sorted by name: one request on an object store.
    pub fn list_first(&self, dir: &str, limit: usize) -> Result<Vec<Entry>> {
        self.counters.other();
        self.on(dir, |key| self.backend.first(key, limit))
    }

    /// The names of the files directly in `dir`, in no order. On a disk, no file is examined.
    pub fn list_names(&self, dir: &str) -> Result<Vec<String>> {
        self.counters.other();
        self.on(dir, |key| self.backend.names(key, false))
    }

    /// The names of the directories directly in `dir`, in no order.
    pub fn list_dirs(&self, dir: &str) -> Result<Vec<String>> {
        self.counters.other();
        self.on(dir, |key| self.backend.names(key, true))
    }

    /// Deletes a file. One that is already gone is no error.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.counters.other();
        self.on(path, |key| self.backend.delete(&[key.into()]))
    }

    /// Deletes many files, in few requests and in no order.
    pub fn delete_many(&self, paths: &[impl AsRef<str>]) -> Result<()> {
        self.counters.other();
        let keys = paths.iter().map(|path| self.key(path.as_ref())).collect::<Result<Vec<_>>>()?;
        self.backend.delete(&keys).map_err(|error| error.at(self.uri()))
    }

    /// Deletes `dir` and everything below it.
    pub fn delete_dir(&self, dir: &str) -> Result<()> {
        self.counters.other();
        self.on(dir, |key| self.backend.delete_dir(key))
    }

    /// Removes `dir` if it is empty. Only a disk has empty directories.
    pub fn prune_dir(&self, dir: &str) {
        if let Ok(key) = self.key(dir) {
            self.backend.prune_dir(&key);
        }
    }

    fn key(&self, path: &str) -> Result<String> {
        check_path(path).map_err(|error| error.at(self.uri()))?;
        Ok(join(&self.root, path))
    }

    fn on<T>(&self, path: &str, act: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        act(&self.key(path)?).map_err(|error| error.at(self.locate(path)))
    }
}

#[cfg(feature = "cloud")]
fn bucket(scheme: &str, name: &str, options: &StorageOptions) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(crate::cloud::Bucket::open(scheme, name, options)?))
}

#[cfg(not(feature = "cloud"))]
fn bucket(scheme: &str, _: &str, _: &StorageOptions) -> Result<Arc<dyn Backend>> {
    let message = format!("this build cannot reach {scheme}:// URIs: enable the `cloud` feature");
    Err(Error::new(crate::ErrorKind::Unsupported, message))
}

/// The root, and the endpoint and credentials by which it is reached.
impl Hash for Store {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.uri, &self.options).hash(state);
        self.backend.hash_access(state);
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.uri).finish()
    }
}
