//! Which of the files in a table's folder no version needs.
//!
//! Only files that a listing of the folder shows, under a name that Lance gives, are ever
//! candidates. Paths in a manifest can spare a file or hasten its end, but never lead elsewhere.

use std::collections::HashSet;
use std::time::SystemTime;

use crate::manifest::{DATA, DELETIONS, INDICES, Manifest, Root, TRANSACTIONS};
use crate::{Result, blob, snapshot::Snapshot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    Manifest,
    Data,
    Blob,
    Deletion,
    Index,
    Transaction,
    /// What a write that was cut short left half made.
    Temporary,
}

/// A file that no version needs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Garbage {
    /// Within the table's folder.
    pub path: String,
    pub kind: FileKind,
    pub bytes: u64,
    /// Whether no version is known to have ever had it.
    pub unverified: bool,
}

/// What some versions refer to: paths of files, and of the folders of indices.
#[derive(Default)]
pub(super) struct Uses {
    paths: HashSet<String>,
    /// The last parts of paths in other bases. Such a base may be this very folder, spelt
    /// another way, as it is for a branch.
    names: HashSet<String>,
    all_blobs: bool,
    /// Of branches inside this one. Older writers let a branch be called `a/data`.
    pub folders: Vec<String>,
}

/// The folders of those of `branches` that lie within that of `outer`, relative to it.
pub(super) fn inside(outer: &str, branches: &[String]) -> Vec<String> {
    let rest = branches.iter().filter_map(|name| name.strip_prefix(outer)?.strip_prefix('/'));
    rest.map(|rest| format!("{rest}/")).collect()
}

impl Uses {
    /// Adds what a version of the table of `snapshot` refers to.
    pub(super) fn add_own(&mut self, snapshot: &Snapshot, manifest: Manifest) -> Result<()> {
        self.add(&manifest)?;
        if manifest.has_managed_blobs() {
            self.paths.extend(blob::managed_files(&snapshot.table().afresh().at(manifest)?)?);
        }
        Ok(())
    }

    /// Adds what a version of another branch refers to.
    pub(super) fn add_branch(&mut self, manifest: &Manifest) -> Result<()> {
        self.all_blobs |= manifest.has_managed_blobs();
        self.add(manifest)
    }

    fn add(&mut self, manifest: &Manifest) -> Result<()> {
        for fragment in &manifest.fragments {
            fragment.files.iter().for_each(|file| self.note(file.base_id, DATA, &file.path));
            if let Some(file) = fragment.deletion_file.as_ref().filter(|it| it.inline.is_none()) {
                self.note(file.base_id, DELETIONS, &file.name(fragment.id));
            }
        }
        for index in &manifest.indices {
            self.note(index.base_id, INDICES, &index.uuid()?.to_string());
        }
        self.note(None, TRANSACTIONS, &manifest.head.transaction_file);
        Ok(())
    }

    fn note(&mut self, base: Option<u32>, folder: &str, path: &str) {
        match base {
            None => self.paths.insert(format!("{folder}/{path}")),
            Some(_) => self.names.insert(last_part(path).into()),
        };
    }

    fn may_need(&self, path: &str) -> bool {
        self.paths.contains(path)
            || self.names.contains(last_part(path))
            || (self.all_blobs && path.ends_with(".blob"))
            || self.folders.iter().any(|folder| path.starts_with(folder))
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A file's kind, and the path that it lives and dies with. `None` for a stranger's file.
fn classify(folder: &str, path: &str) -> Option<(FileKind, String)> {
    let (name, own) = (last_part(path), format!("{folder}/{path}"));
    let is_sidecar = name
        .strip_suffix(".blob")
        .is_some_and(|id| id.len() == 32 && id.bytes().all(|digit| matches!(digit, b'0' | b'1')));
    match (folder, name.rsplit('.').next()?) {
        (INDICES, _) => Some((FileKind::Index, format!("{INDICES}/{}", path.split_once('/')?.0))),
        _ if name.starts_with(".tmp") => Some((FileKind::Temporary, own)),
        (DATA, "lance") => Some((FileKind::Data, own)),
        (DATA, _) if is_sidecar => {
            Some((FileKind::Blob, format!("{DATA}/{}.lance", path.rsplit_once('/')?.0)))
        }
        (DELETIONS, "arrow" | "bin") => Some((FileKind::Deletion, own)),
        (TRANSACTIONS, "txn") => Some((FileKind::Transaction, own)),
        (Root::MANAGED_BLOBS, "blob") => Some((FileKind::Blob, own)),
        _ => None,
    }
}

/// The files that `kept` does not need, and that either `removed` did, or were written before
/// `abandoned`. A younger file of no version may belong to a write that is still going on.
pub(super) fn find(
    root: &Root,
    kept: &Uses,
    removed: &Uses,
    abandoned: Option<SystemTime>,
) -> Result<Vec<Garbage>> {
    let mut garbage = Vec::new();
    for folder in Root::FOLDERS {
        for entry in root.store.list(folder)? {
            let Some((kind, owner)) = classify(folder, &entry.path) else { continue };
            let path = format!("{folder}/{}", entry.path);
            let paths = [&owner, &path];
            let unverified = !paths.iter().any(|&path| removed.paths.contains(path));
            let finished = !unverified || abandoned.is_none_or(|before| entry.modified < before);
            if finished && !paths.iter().any(|path| kept.may_need(path)) {
                garbage.push(Garbage { path, kind, bytes: entry.size, unverified });
            }
        }
    }
    Ok(garbage)
}
