//! What reads remember: metadata, and never rows.
//!
//! All of it belongs to one opened table, so a table made again at the same path starts clean.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use pennon_expr::Scope;
use pennon_store::PerProcess;

use super::{
    Projection, bound::Bound, deleted::Deleted, descriptors::SharedFile, file::OpenFile,
    id_index::IdIndex, plan::Plan, zone_map::ZoneMap,
};
use crate::{
    Dataset, Result,
    manifest::{DataFile, DeletionFile, Fragment, RowIds},
    pool::lock,
};

/// The bytes of file metadata that one opened table may keep.
const BUDGET: usize = 512 << 20;
/// A scan leaves a fragment's metadata behind only if all fragments' would fit in this.
const SCAN_BUDGET: usize = 64 << 20;
/// How many projections and filters each fragment stays bound to.
const BINDINGS: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Caches {
    /// Shared by the versions of a table.
    fragments: Arc<PerProcess<Mutex<Fragments>>>,
    memo: Arc<PerProcess<Memo>>,
}

impl Caches {
    pub(crate) fn of_next_version(&self) -> Self {
        Self { fragments: self.fragments.clone(), ..Self::default() }
    }
}

/// What has been worked out about one version.
#[derive(Default)]
pub(super) struct Memo {
    pub scope: OnceLock<Scope>,
    pub plans: Mutex<Vec<(Projection, Arc<Plan>)>>,
    /// For each fragment, the index after that of its last row.
    pub row_ends: OnceLock<Vec<u64>>,
    /// By position in the manifest.
    pub row_ids: OnceLock<Vec<OnceLock<Option<RowIds>>>>,
    pub id_index: OnceLock<IdIndex>,
    /// By field id.
    pub zone_maps: Mutex<HashMap<i32, Arc<ZoneMap>>>,
}

/// What is kept of one fragment. Names are compared, as versions differ in a fragment's files.
#[derive(Default)]
pub(super) struct Entry {
    files: Vec<(Option<u32>, String, Arc<OpenFile>)>,
    bound: Vec<Arc<Bound>>,
    deleted: Option<(DeletionFile, Arc<Deleted>)>,
    /// A take has used it, and so is likely to again.
    pub taken_from: bool,
    last_use: u64,
}

impl Entry {
    pub(super) fn bound(&self, inputs: u64) -> Option<Arc<Bound>> {
        self.bound.iter().find(|bound| bound.inputs == inputs).cloned()
    }

    pub(super) fn add_bound(&mut self, bound: Arc<Bound>) {
        self.bound.truncate(BINDINGS - 1);
        self.bound.insert(0, bound);
    }

    fn file(&self, file: &DataFile) -> Option<Arc<OpenFile>> {
        let found =
            self.files.iter().find(|(base, path, _)| (*base, path) == (file.base_id, &file.path));
        found.map(|(.., open)| open.clone())
    }

    fn memory(&self) -> usize {
        let files: usize = self.files.iter().map(|(.., file)| file.memory()).sum();
        let bound: usize = self.bound.iter().map(|bound| bound.memory()).sum();
        files + bound + self.deleted.as_ref().map_or(0, |(_, deleted)| deleted.memory())
    }
}

/// Entries by fragment id. They grow as pages are first read, so they are weighed now and then.
#[derive(Default)]
pub(super) struct Fragments {
    entries: HashMap<u64, Entry>,
    uses: u64,
    next_weighing: u64,
}

impl Fragments {
    pub(super) fn entry(&mut self, id: u64) -> &mut Entry {
        self.uses += 1;
        if self.uses > self.next_weighing {
            self.shrink_to(BUDGET);
            self.next_weighing = self.uses + 32 + self.entries.len() as u64;
        }
        let entry = self.entries.entry(id).or_default();
        entry.last_use = self.uses;
        entry
    }

    /// Drops the entries used longest ago.
    fn shrink_to(&mut self, budget: usize) {
        let weigh = |(&id, entry): (&u64, &Entry)| (entry.last_use, id, entry.memory());
        let mut weights: Vec<_> = self.entries.iter().map(weigh).collect();
        let mut total: usize = weights.iter().map(|&(.., bytes)| bytes).sum();
        if total > budget {
            weights.sort_unstable_by(|a, b| b.cmp(a));
        }
        while total > budget
            && let Some((_, id, bytes)) = weights.pop()
        {
            self.entries.remove(&id);
            total -= bytes;
        }
    }
}

impl Dataset {
    pub(super) fn memo(&self) -> &Memo {
        self.caches.memo.get()
    }

    pub(super) fn cached(&self) -> MutexGuard<'_, Fragments> {
        lock(self.caches.fragments.get())
    }

    /// Says that a scan is through with a fragment, so that long scans keep a flat peak.
    pub(super) fn release(&self, id: u64) {
        let share = SCAN_BUDGET / self.manifest.fragments.len();
        let mut cached = self.cached();
        if cached.entries.get(&id).is_some_and(|entry| !entry.taken_from && entry.memory() > share)
        {
            let dropped = cached.entries.remove(&id);
            drop((cached, dropped));
        }
    }

    /// Data files of this version's fragments, opened together where they are not open yet.
    pub(crate) fn open_files(
        &self,
        files: &[(&Fragment, &DataFile)],
    ) -> Result<Vec<Arc<OpenFile>>> {
        let known: Vec<_> = {
            let mut cached = self.cached();
            files.iter().map(|(fragment, file)| cached.entry(fragment.id).file(file)).collect()
        };
        let missing = || files.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|m| m.0);
        let locate = |(_, file): &(&Fragment, &DataFile)| {
            let (store, path) = self.root.data_file(&self.manifest, file)?;
            file.version().map_err(|error| error.within(store.locate(&path)))?;
            let size = (file.size > 0).then_some(file.size);
            Ok((SharedFile::new(store, path, size), file.fields.len()))
        };
        let opened = OpenFile::open_all(missing().map(locate).collect::<Result<_>>()?)?;
        let mut cached = self.cached();
        for ((fragment, file), open) in missing().zip(&opened) {
            super::check_rows(&open.reader, fragment.physical_rows).map_err(|e| open.blame(e))?;
            let entry = cached.entry(fragment.id);
            if entry.file(file).is_none() {
                entry.files.push((file.base_id, file.path.clone(), open.clone()));
            }
        }
        Ok(filled(known, opened))
    }

    /// The deleted rows of the fragments at these positions, read together if not known yet.
    pub(super) fn deleted(&self, positions: &[usize]) -> Result<Vec<Option<Arc<Deleted>>>> {
        let fragments: Vec<_> = positions.iter().map(|&at| &self.manifest.fragments[at]).collect();
        let known = |fragment: &&Fragment| {
            let Some(file) = &fragment.deletion_file else { return Some(None) };
            let mut cached = self.cached();
            let (name, rows) = cached.entry(fragment.id).deleted.as_ref()?;
            ((name.read_version, name.id) == (file.read_version, file.id))
                .then(|| Some(rows.clone()))
        };
        let known: Vec<_> = fragments.iter().map(known).collect();
        let missing = fragments.iter().zip(&known).filter(|(_, known)| known.is_none());
        let missing: Vec<_> = missing.map(|(fragment, _)| *fragment).collect();
        let mut read = Vec::new();
        for (fragment, rows) in
            missing.iter().zip(self.root.deletions_of(&self.manifest, &missing)?)
        {
            let rows = Arc::new(Deleted::new(&rows)?);
            self.cached().entry(fragment.id).deleted =
                fragment.deletion_file.clone().zip(Some(rows.clone()));
            read.push(Some(rows));
        }
        Ok(filled(known, read))
    }
}

/// `known`, with its gaps filled in order from `rest`.
pub(super) fn filled<T>(known: Vec<Option<T>>, rest: Vec<T>) -> Vec<T> {
    assert_eq!(known.iter().filter(|known| known.is_none()).count(), rest.len());
    let mut rest = rest.into_iter();
    known.into_iter().filter_map(|known| known.or_else(|| rest.next())).collect()
}
