//! The local disk. Keys are absolute paths.

mod sink;
pub(crate) mod sys;

use std::{fs, io, path::Path};

use bytes::Bytes;
use sink::DiskSink;

use crate::{
    Entry, Error, ErrorKind, Result,
    backend::{Backend, Put, Sink, join, unique_name},
    file::{Handle, read_new},
};

pub(crate) struct Disk;

impl Backend for Disk {
    fn open(&self, key: &str, size: Option<u64>) -> Result<(Handle, u64)> {
        let file = sys::open(key)?;
        let size = size.map_or_else(|| size_of(&file), Ok)?;
        Ok((Handle::Disk(file), size))
    }

    fn tails(&self, keys: &[String], limit: u64) -> Vec<Result<(Bytes, u64)>> {
        let tail = |key: &String| {
            let file = sys::open(key)?;
            let size = size_of(&file)?;
            let len = size.min(limit);
            Ok((read_new(len, |into| sys::read_exact(&file, size - len, into))?, size))
        };
        keys.iter().map(tail).collect()
    }

    fn head(&self, key: &str) -> Result<Entry> {
        entry(key, String::new())?.ok_or_else(Error::not_found)
    }

    fn create(&self, key: &str) -> Result<Box<dyn Sink>> {
        Ok(Box::new(DiskSink::create(key.into())?))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: Put) -> Result<()> {
        let path = Path::new(key);
        let staged = path.with_file_name(format!(".tmp{}", unique_name()));
        let mut sink = DiskSink::create(staged.clone())?;
        sink.write(&[bytes])?;
        if mode != Put::ReplaceUnsynced {
            sink.sync()?;
        }
        match mode {
            Put::IfAbsent => claim(&staged, path, bytes)?,
            Put::Replace | Put::ReplaceUnsynced => fs::rename(&staged, path)?,
        }
        sink.keep();
        Ok(())
    }

    fn sync_dir(&self, dir: &str) -> Result<()> {
        unless_missing(sys::sync_dir(Path::new(dir))).map(drop)
    }

    fn list(&self, dir: &str) -> Result<Vec<Entry>> {
        let (mut entries, mut pending) = (Vec::new(), vec![String::new()]);
        while let Some(below) = pending.pop() {
            for (name, kind) in children(&join(dir, &below))? {
                let path = join(&below, &name);
                // A link to a directory is not followed: it may lead anywhere, or in a circle.
                if kind.is_dir() {
                    pending.push(path);
                } else {
                    entries.extend(entry(&join(dir, &path), path)?);
                }
            }
        }
        Ok(entries)
    }

    fn names(&self, dir: &str, directories: bool) -> Result<Vec<String>> {
        let wanted = |(name, kind): &(String, fs::FileType)| {
            directories
                == (kind.is_dir() || kind.is_symlink() && Path::new(dir).join(name).is_dir())
        };
        Ok(children(dir)?.into_iter().filter(wanted).map(|(name, _)| name).collect())
    }

    fn first(&self, dir: &str, limit: usize) -> Result<Vec<Entry>> {
        let mut names = self.names(dir, false)?;
        names.sort_unstable();
        let found = |name: String| entry(&join(dir, &name), name).transpose();
        names.into_iter().filter_map(found).take(limit).collect()
    }

    fn delete(&self, keys: &[String]) -> Result<()> {
        keys.iter().try_for_each(|key| unless_missing(fs::remove_file(key)).map(drop))
    }

    fn delete_dir(&self, dir: &str) -> Result<()> {
        unless_missing(fs::remove_dir_all(dir)).map(drop)
    }

    fn prune_dir(&self, dir: &str) {
        let _ = fs::remove_dir(dir); // It stays if anything is in it.
    }
}

/// Renames `staged` to `path` unless that is taken. A network file system can do so and still
/// report a failure, so a failure is checked against what is there.
fn claim(staged: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let Err(error) = sys::rename_if_absent(staged, path) else { return Ok(()) };
    let consumed = !staged.exists();
    if error.kind() == io::ErrorKind::AlreadyExists && !consumed {
        return Err(Error::already_exists());
    }
    match unless_missing(fs::read(path)) {
        Ok(None) => Err(error.into()),
        Ok(Some(found)) if found == bytes => Ok(()),
        Ok(Some(_)) => Err(Error::already_exists()),
        Err(_) => Err(Error::new(ErrorKind::OutcomeUnknown, error.to_string())),
    }
}

fn size_of(file: &fs::File) -> Result<u64> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(Error::new(ErrorKind::NotFound, "this is not a regular file"));
    }
    Ok(metadata.len())
}

/// The regular file at `key`, if there is one, under the name `path`.
fn entry(key: &str, path: String) -> Result<Option<Entry>> {
    let Some(found) = unless_missing(fs::metadata(key))?.filter(fs::Metadata::is_file) else {
        return Ok(None);
    };
    Ok(Some(Entry { path, size: found.len(), modified: found.modified()? }))
}

/// What is directly in `dir`. Names that are not UTF-8 cannot be addressed, and are left out.
fn children(dir: &str) -> Result<Vec<(String, fs::FileType)>> {
    let mut children = Vec::new();
    for child in unless_missing(fs::read_dir(dir))?.into_iter().flatten() {
        let child = child?;
        let kind = unless_missing(child.file_type())?;
        children.extend(child.file_name().into_string().ok().zip(kind));
    }
    Ok(children)
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result.map_err(Error::from) {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
