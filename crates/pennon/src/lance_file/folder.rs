//! A folder on any store, and the files of any kind in it.

use std::{collections::HashMap, fs, io::Read, ops::Range, path::Path};

use pennon_store::{Bytes, Store, Writer};

use crate::{Error, ErrorKind, Result, interrupt};

/// How much of a file is held at once while it is copied.
const CHUNK: u64 = 8 << 20;

/// A folder on a disk, in memory or in a bucket. Paths are relative to it, and cannot leave it.
#[derive(Debug, Clone)]
pub struct FileFolder(pub(super) Store);

impl FileFolder {
    /// Reads nothing, and the folder need not exist.
    pub fn open(uri: &str, storage_options: &HashMap<String, String>) -> Result<Self> {
        Ok(Self(Store::open(uri, &storage_options.iter().collect())?))
    }

    /// The path or URI of `path`, for a [`FileReader`](super::FileReader) or a
    /// [`FileWriter`](super::FileWriter).
    pub fn locate(&self, path: &str) -> Result<String> {
        Ok(self.0.child(trimmed(path))?.uri().into())
    }

    pub fn contains(&self, path: &str) -> Result<bool> {
        Ok(self.0.exists(trimmed(path))?)
    }

    pub fn size(&self, path: &str) -> Result<u64> {
        Ok(self.0.head(trimmed(path))?.size)
    }

    /// Every file below `folder`, sorted. `""` is the root.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(below(folder, self.0.list(trimmed(folder))?.into_iter().map(|it| it.path).collect()))
    }

    /// The folders and then the files directly in `folder`, each sorted.
    pub fn list_level(&self, folder: &str) -> Result<(Vec<String>, Vec<String>)> {
        let (folders, files) =
            (self.0.list_dirs(trimmed(folder)), self.0.list_names(trimmed(folder)));
        Ok((below(folder, folders?), below(folder, files?)))
    }

    /// The range must lie within the file.
    pub fn read(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let file = self.0.file(trimmed(path), None)?;
        if range.start > range.end || range.end > file.size() {
            let message = format!("bytes {range:?} are not within its {}", file.size());
            return Err(Error::new(ErrorKind::OutOfRange, message).within(file.location()));
        }
        Ok(file.read(range)?)
    }

    /// A file that is not there is an error.
    pub fn delete(&self, path: &str) -> Result<()> {
        self.size(path)?;
        Ok(self.0.delete(trimmed(path))?)
    }

    /// Copies a file of this machine to `path`, which it replaces once it is whole.
    pub fn upload(&self, local: &Path, path: &str) -> Result<()> {
        let named = |error| Error::from(error).within(local.display());
        let mut source = fs::File::open(local).map_err(named)?;
        Destination::at(self.0.child(trimmed(path))?)?.fill(|| {
            let mut chunk = Vec::new();
            source.by_ref().take(CHUNK).read_to_end(&mut chunk).map_err(named)?;
            Ok(chunk.into())
        })
    }

    /// Copies `path` to a file of this machine, which it replaces once it is whole.
    pub fn download(&self, path: &str, local: &Path) -> Result<()> {
        let (source, mut done) = (self.0.file(trimmed(path), None)?, 0);
        let local = std::path::absolute(local)?;
        let local = local.to_str().ok_or_else(|| Error::invalid("the path is not UTF-8"))?;
        Destination::at(self.0.open_other(local)?)?.fill(|| {
            let range = done..source.size().min(done + CHUNK);
            done = range.end;
            Ok(if range.is_empty() { Bytes::new() } else { source.read(range)? })
        })
    }
}

fn trimmed(path: &str) -> &str {
    path.trim_matches('/')
}

fn below(folder: &str, mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names.into_iter().map(|name| trimmed(&format!("{}/{name}", trimmed(folder))).into()).collect()
}

/// The folder that holds the file at which `place` is rooted, and the file's name.
pub(super) fn split(place: Store) -> Result<(Store, String)> {
    place.parent().ok_or_else(|| Error::invalid(format!("{} is not a file", place.uri())))
}

/// Where a file is written, so that it appears whole or not at all.
pub(super) struct Destination {
    pub folder: Store,
    /// What to create. Only a disk shows unfinished files, so only there is it not the real name.
    pub draft: String,
    name: String,
}

impl Destination {
    pub fn at(place: Store) -> Result<Self> {
        if place.local_path().is_some_and(Path::is_dir) {
            return Err(Error::invalid(format!("{} is a folder, not a file", place.uri())));
        }
        let (folder, name) = split(place)?;
        let hidden = folder.local_path().map(|_| format!(".tmp{}", uuid::Uuid::new_v4().simple()));
        Ok(Self { draft: hidden.unwrap_or_else(|| name.clone()), folder, name })
    }

    /// Finishes the draft, puts it in place, and returns its size.
    pub fn publish(&self, draft: Writer) -> Result<u64> {
        let size = draft.finish()?;
        if let Some(folder) = self.folder.local_path()
            && let Err(error) = fs::rename(folder.join(&self.draft), folder.join(&self.name))
        {
            _ = self.folder.delete(&self.draft); // The first failure is the one to report.
            return Err(Error::from(error).within(self.folder.locate(&self.name)));
        }
        self.folder.sync_dir("")?;
        Ok(size)
    }

    /// Writes the chunks of `next`, up to an empty one.
    fn fill(self, mut next: impl FnMut() -> Result<Bytes>) -> Result<()> {
        let mut draft = self.folder.create(&self.draft)?;
        while let Some(chunk) = Some(next()?).filter(|chunk| !chunk.is_empty()) {
            interrupt::check()?;
            draft.append(&chunk)?;
        }
        self.publish(draft).map(drop)
    }
}
