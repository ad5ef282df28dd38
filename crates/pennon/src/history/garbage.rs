//! Which of the files in a table's folder no version needs.
//!
//! Only files that a listing of the folder shows, under a name that Lance gives, are ever
//! candidates. Paths in a manifest can spare a file or hasten its end, but never lead elsewhere.

use std::collections::HashSet;
use std::time::SystemTime;

use pennon_store::Entry;

use crate::manifest::{DATA, DELETIONS, INDICES, Manifest, Root, TRANSACTIONS, VERSIONS};
use crate::{Result, blob, snapshot::Snapshot};

const MANAGED_BLOBS: &str = "_blobs";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Data,
    Deletion,
    Index,
    Transaction,
    /// Blobs, and what a write that was cut short left half made.
    Other,
}

/// What some versions refer to: paths of files, and of the folders of indices.
#[derive(Default)]
pub(super) struct Uses {
    paths: HashSet<String>,
    /// The last parts of paths in other bases. Such a base may be this very folder, spelt
    /// another way, as it is for a branch.
    names: HashSet<String>,
    all_blobs: bool,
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

    /// Adds what a version of a branch refers to.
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
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A file's sort, and the path that it lives and dies with. `None` for a stranger's file.
fn classify(folder: &str, path: &str) -> Option<(Sort, String)> {
    let (name, own) = (last_part(path), format!("{folder}/{path}"));
    let is_sidecar = name
        .strip_suffix(".blob")
        .is_some_and(|id| id.len() == 32 && id.bytes().all(|digit| matches!(digit, b'0' | b'1')));
    match (folder, name.rsplit('.').next()?) {
        (INDICES, _) => Some((Sort::Index, format!("{INDICES}/{}", path.split_once('/')?.0))),
        _ if name.starts_with(".tmp") => Some((Sort::Other, own)),
        (DATA, "lance") => Some((Sort::Data, own)),
        (DATA, _) if is_sidecar => {
            Some((Sort::Other, format!("{DATA}/{}.lance", path.rsplit_once('/')?.0)))
        }
        (DELETIONS, "arrow" | "bin") => Some((Sort::Deletion, own)),
        (TRANSACTIONS, "txn") => Some((Sort::Transaction, own)),
        (MANAGED_BLOBS, "blob") => Some((Sort::Other, own)),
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
) -> Result<Vec<(Sort, Entry)>> {
    let mut garbage = Vec::new();
    for folder in [DATA, DELETIONS, INDICES, MANAGED_BLOBS, TRANSACTIONS, VERSIONS] {
        for mut entry in root.store.list(folder)? {
            let Some((sort, owner)) = classify(folder, &entry.path) else { continue };
            entry.path = format!("{folder}/{}", entry.path);
            let paths = [&owner, &entry.path];
            let finished = paths.iter().any(|&path| removed.paths.contains(path))
                || abandoned.is_none_or(|before| entry.modified < before);
            if finished && !paths.iter().any(|path| kept.may_need(path)) {
                garbage.push((sort, entry));
            }
        }
    }
    Ok(garbage)
}
