//! What a version knows of its rows without a data file: which are deleted, and their stable ids.

use std::{
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::Snapshot;
use crate::{
    Result,
    manifest::{Fragment, RowIds},
    rows::{FragmentRows, IdIndex, RowSet, address},
    session::{Cached, Key},
};

/// A fragment's deleted rows, and the read version and id of the file that they are from.
struct Deletions((u64, u64), FragmentRows);

impl Cached for Deletions {
    fn memory(&self) -> usize {
        self.1.memory()
    }
}

/// The stable ids of one version, as far as they have been decoded.
struct StableIds {
    /// By position in the manifest.
    fragments: Vec<OnceLock<Arc<RowIds>>>,
    index: OnceLock<Arc<IdIndex>>,
    bytes: AtomicUsize,
}

impl Cached for StableIds {
    fn memory(&self) -> usize {
        size_of_val(&self.fragments[..]) + self.bytes.load(Relaxed)
    }
}

impl Snapshot {
    fn deletions_key(&self, fragment: &Fragment) -> Key {
        Key::Deletions { table: self.table_serial(), fragment: fragment.id }
    }

    /// The deleted rows of the fragments at these positions, read together if not known yet.
    pub(crate) fn deleted(&self, positions: &[usize]) -> Result<Vec<Option<FragmentRows>>> {
        let fragments: Vec<_> = positions.iter().map(|&at| &self.manifest.fragments[at]).collect();
        let name = |of: &Fragment| of.deletion_file.as_ref().map(|it| (it.read_version, it.id));
        let known = |fragment: &&Fragment| {
            let Some(name) = name(fragment) else { return Some(None) };
            let known = self.session.get::<Deletions>(self.deletions_key(fragment))?;
            (known.0 == name).then(|| Some(known.1.clone()))
        };
        let known: Vec<_> = fragments.iter().map(known).collect();
        let missing = fragments.iter().zip(&known).filter(|(_, known)| known.is_none());
        let missing: Vec<_> = missing.map(|(fragment, _)| *fragment).collect();
        let mut read = Vec::new();
        for (fragment, rows) in
            missing.iter().zip(self.root.deletions_of(&self.manifest, &missing)?)
        {
            let rows = FragmentRows::of_bitmap(&rows)?;
            let kept = Deletions(name(fragment).unwrap_or_default(), rows.clone());
            self.session.insert(self.deletions_key(fragment), Arc::new(kept));
            read.push(Some(rows));
        }
        Ok(filled(known, read))
    }

    /// Lets go of a fragment's deleted rows if they take more than `bytes`.
    pub(crate) fn release_deleted(&self, fragment: &Fragment, bytes: usize) {
        let key = self.deletions_key(fragment);
        if self.session.get::<Deletions>(key).is_some_and(|kept| kept.memory() > bytes) {
            self.session.remove(key);
        }
    }

    /// The stored rows, live or not, whose `_rowaddr` is in one of these ascending runs.
    pub(crate) fn rows_at(&self, addresses: &[Range<u64>]) -> RowSet {
        RowSet::of_parts(self.manifest.fragments.iter().map(|fragment| {
            let first = address::of(fragment.id, 0);
            let end = first + fragment.physical_rows;
            let from = &addresses[addresses.partition_point(|run| run.end <= first)..];
            let own = from.iter().take_while(|run| run.start < end);
            let own = own.map(|run| run.start.max(first) - first..run.end.min(end) - first);
            (fragment.short_id(), FragmentRows::of_runs(own))
        }))
    }

    /// The same by `_rowid`. The work follows the runs, and not the rows in them.
    pub(crate) fn rows_with_ids(&self, ids: &[Range<u64>]) -> Result<RowSet> {
        if !self.manifest.has_stable_row_ids() {
            return Ok(self.rows_at(ids));
        }
        let (index, mut runs) = (self.id_index()?, Vec::new());
        ids.iter().for_each(|ids| index.find(ids, &mut |first, rows| runs.push((first, rows))));
        runs.sort_unstable();
        Ok(RowSet::of_parts(runs.chunk_by(|a, b| a.0.fragment == b.0.fragment).map(|own| {
            let id = self.manifest.fragments[own[0].0.fragment as usize].short_id();
            let own = own.iter().map(|(first, rows)| (u64::from(first.offset), *rows));
            (id, FragmentRows::of_runs(own.map(|(first, rows)| first..first + rows)))
        })))
    }

    fn stable_ids(&self) -> Arc<StableIds> {
        let key = Key::RowIds { snapshot: self.serial };
        self.session.get(key).unwrap_or_else(|| {
            let fragments = vec![OnceLock::new(); self.manifest.fragments.len()];
            let ids = Arc::new(StableIds { fragments, index: OnceLock::new(), bytes: 0.into() });
            self.session.insert(key, ids.clone());
            ids
        })
    }

    /// The stable ids of a fragment by its position, for the length of one read. `None` if the
    /// table's row ids are its addresses.
    pub(crate) fn row_ids(&self) -> Option<impl Fn(usize) -> Result<Arc<RowIds>>> {
        let known = self.manifest.has_stable_row_ids().then(|| self.stable_ids())?;
        Some(move |position| self.decoded_ids(&known, position))
    }

    fn decoded_ids(&self, known: &StableIds, position: usize) -> Result<Arc<RowIds>> {
        if let Some(ids) = known.fragments[position].get() {
            return Ok(ids.clone());
        }
        let ids = self.manifest.row_ids(&self.manifest.fragments[position])?.unwrap_or_default();
        known.bytes.fetch_add(ids.memory(), Relaxed);
        Ok(known.fragments[position].get_or_init(|| ids.into()).clone())
    }

    pub(crate) fn id_index(&self) -> Result<Arc<IdIndex>> {
        let known = self.stable_ids();
        if let Some(index) = known.index.get() {
            return Ok(index.clone());
        }
        let fragments = (0..known.fragments.len()).map(|at| self.decoded_ids(&known, at));
        let index = Arc::new(IdIndex::new(&fragments.collect::<Result<Vec<_>>>()?));
        known.bytes.fetch_add(index.memory(), Relaxed);
        Ok(known.index.get_or_init(|| index).clone())
    }
}

/// `known`, with its gaps filled in order from `rest`.
pub(crate) fn filled<T>(known: Vec<Option<T>>, rest: Vec<T>) -> Vec<T> {
    assert_eq!(known.iter().filter(|known| known.is_none()).count(), rest.len());
    let mut rest = rest.into_iter();
    known.into_iter().filter_map(|known| known.or_else(|| rest.next())).collect()
}
