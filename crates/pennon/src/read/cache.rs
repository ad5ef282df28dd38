//! The data files of a fragment as the session keeps them: opened, and bound to a few reads.

use std::sync::{Arc, Mutex};

use super::bound::Bound;
use crate::{
    Result,
    file::{OpenFile, SharedFile, check_rows},
    manifest::{DataFile, Fragment},
    pool::lock,
    session::{Cached, Key, Serial},
    snapshot::{Snapshot, filled},
};

/// A scan leaves a fragment's metadata behind only if all fragments' would fit in this.
const SCAN_BUDGET: usize = 64 << 20;
/// How many projections and filters each fragment stays bound to.
const BINDINGS: usize = 4;

/// What is kept of one fragment. Names are compared, as versions differ in a fragment's files.
#[derive(Default)]
struct Kept {
    files: Vec<(Option<u32>, String, Arc<OpenFile>)>,
    bound: Vec<Arc<Bound>>,
    /// A take has used it, and so is likely to again.
    taken_from: bool,
}

impl Kept {
    fn file(&mut self, file: &DataFile) -> Option<&mut Arc<OpenFile>> {
        let is_it =
            |(base, path, _): &&mut (_, String, _)| (*base, path) == (file.base_id, &file.path);
        self.files.iter_mut().find(is_it).map(|(.., open)| open)
    }
}

impl Cached for Mutex<Kept> {
    fn memory(&self) -> usize {
        let Kept { files, bound, .. } = &*lock(self);
        let files = files.iter().map(|(.., file)| file.memory());
        files.chain(bound.iter().map(|bound| bound.memory())).sum()
    }
}

fn key(snapshot: &Snapshot, fragment: &Fragment) -> Key {
    Key::DataFiles { table: snapshot.table_serial(), fragment: fragment.id }
}

fn kept(snapshot: &Snapshot, fragment: &Fragment) -> Option<Arc<Mutex<Kept>>> {
    snapshot.session.get(key(snapshot, fragment))
}

fn add(snapshot: &Snapshot, fragment: &Fragment, add: impl FnOnce(&mut Kept)) {
    snapshot.session.update(key(snapshot, fragment), |kept| add(&mut lock::<Kept>(kept)));
}

/// What the inputs with this id are bound to in a fragment, if that is known.
pub(super) fn known_bound(
    snapshot: &Snapshot,
    fragment: &Fragment,
    inputs: Serial,
    to_take: bool,
) -> Option<Arc<Bound>> {
    let kept = kept(snapshot, fragment)?;
    let mut kept = lock(&kept);
    kept.taken_from |= to_take;
    kept.bound.iter().find(|bound| bound.inputs == inputs).cloned()
}

pub(super) fn keep_bound(
    snapshot: &Snapshot,
    fragment: &Fragment,
    bound: Arc<Bound>,
    to_take: bool,
) {
    add(snapshot, fragment, |kept| {
        // If its files have been let go, the weight of a binding would leave them out.
        let is_weighed = |open| kept.files.iter().any(|(.., own)| Arc::ptr_eq(&own.reader, open));
        if bound.files.iter().all(|open| is_weighed(&open.reader)) {
            kept.bound.truncate(BINDINGS - 1);
            kept.bound.insert(0, bound);
        }
        kept.taken_from |= to_take;
    });
}

/// Says that a scan is through with a fragment, so that long scans keep a flat peak.
pub(crate) fn release(snapshot: &Snapshot, position: usize) {
    let fragments = &snapshot.manifest.fragments;
    let (fragment, share) = (&fragments[position], SCAN_BUDGET / fragments.len());
    let kept = kept(snapshot, fragment);
    if kept.as_ref().is_some_and(|kept| lock(kept).taken_from) {
        return;
    }
    if kept.is_some_and(|kept| kept.memory() > share) {
        snapshot.session.remove(key(snapshot, fragment));
    }
    if fragment.deletion_file.is_some() {
        snapshot.release_deleted(fragment, share);
    }
}

/// Data files of this version's fragments, opened together where they are not open yet.
pub(crate) fn open_files(
    snapshot: &Snapshot,
    files: &[(&Fragment, &DataFile)],
) -> Result<Vec<Arc<OpenFile>>> {
    let known = |&(fragment, file): &(&Fragment, &DataFile)| {
        let Some(kept) = kept(snapshot, fragment) else { return Ok(None) };
        let mut kept = lock(&kept);
        let Some(open) = kept.file(file) else { return Ok(None) };
        check_rows(&open.reader, fragment.physical_rows).map_err(|error| open.blame(error))?;
        if !open.file.is_opened_with(&snapshot.root.store) {
            *open = open.through(&snapshot.root.data_file(&snapshot.manifest, file)?.0).into();
        }
        Ok(Some(open.clone()))
    };
    let known = files.iter().map(known).collect::<Result<Vec<_>>>()?;
    let missing = || files.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|m| m.0);
    let locate = |(_, file): &(&Fragment, &DataFile)| {
        let (store, path) = snapshot.root.data_file(&snapshot.manifest, file)?;
        file.version().map_err(|error| error.within(store.locate(&path)))?;
        let size = (file.size > 0).then_some(file.size);
        Ok((SharedFile::new(store, path, size), file.fields.len()))
    };
    let opened = OpenFile::open_all(missing().map(locate).collect::<Result<_>>()?)?;
    for ((fragment, file), open) in missing().zip(&opened) {
        check_rows(&open.reader, fragment.physical_rows).map_err(|error| open.blame(error))?;
        add(snapshot, fragment, |kept| {
            if kept.file(file).is_none() {
                kept.files.push((file.base_id, file.path.clone(), open.clone()));
            }
        });
    }
    Ok(filled(known, opened))
}
