//! The rows that a result is drawn from.
//!
//! Whatever can rule rows out without reading them narrows the candidates: the caller's own choice,
//! a condition on `_rowid`, `_rowaddr` or `_rowoffset`, indices, and the statistics of zones.

use std::{cell::RefCell, sync::Arc};

use pennon_expr::{BoundExpr, ColumnPath};
use roaring::RoaringBitmap;

use crate::{
    Result,
    index::{Catalogue, Lookup, Note, ZoneSearch},
    read::fragments_at_once,
    rows::{FragmentRows, ROW_ADDRESS, ROW_ID, ROW_OFFSET, RowSet},
    snapshot::Snapshot,
};

/// So few rows from an index are read sooner than their zones are.
const FEW_ROWS: u64 = 256;

/// What a scan may use to skip rows.
#[derive(Debug, Clone)]
pub(super) struct Aids {
    pub statistics: bool,
    pub indices: bool,
    /// The names of indices that it may not.
    pub ignored: Vec<String>,
}

impl Aids {
    pub(super) const NONE: &Self = &Self { statistics: false, indices: false, ignored: Vec::new() };
}

#[derive(Default)]
pub(super) struct Candidates {
    /// `None` for all.
    pub rows: Option<RowSet>,
    pub with_deleted: bool,
    /// Narrows them further, as their fragments are reached.
    pub search: Option<ZoneSearch>,
    /// If indices gave them, the fragments in which some may still fail the condition.
    pub unsure: Option<RoaringBitmap>,
    pub notes: Vec<Note>,
}

/// The rest of what a scan was asked for.
pub(super) struct Extent<'a> {
    /// The ids of the only ones that it reads.
    pub fragments: Option<&'a [u32]>,
    /// It stops when so many rows have passed.
    pub limit: Option<u64>,
}

impl Candidates {
    fn keep(&mut self, rows: RowSet) {
        self.rows = Some(self.rows.take().map_or(rows.clone(), |own| &own & &rows));
    }

    /// Leaves out what `condition` cannot hold for.
    pub(super) fn narrow(
        &mut self,
        snapshot: &Snapshot,
        condition: &Arc<BoundExpr>,
        aids: &Aids,
        extent: Extent,
    ) -> Result<()> {
        let required = |name| condition.required_values(&ColumnPath::column(name));
        if let Some(addresses) = required(ROW_ADDRESS).filter(|_| aids.statistics) {
            self.keep(snapshot.rows_at(&addresses));
        }
        if let Some(ids) = required(ROW_ID).filter(|_| aids.statistics) {
            self.keep(snapshot.rows_with_ids(&ids)?);
        }
        if let Some(offsets) = required(ROW_OFFSET).filter(|_| aids.statistics) {
            self.keep(snapshot.rows_at_offsets(&offsets)?);
        }
        let zones = |lookup: Option<&Lookup>| match aids.statistics {
            true => ZoneSearch::new(snapshot, condition, lookup),
            false => Ok(None),
        };
        if !aids.indices || snapshot.manifest.indices.is_empty() {
            return zones(None).map(|search| self.search = search);
        }
        let (catalogue, notes) = (Catalogue::of(snapshot)?, RefCell::default());
        let mut fragments =
            extent.fragments.map_or_else(|| catalogue.fragments.clone(), |it| it.iter().collect());
        if let Some(rows) = &self.rows {
            fragments &= rows.fragments().collect::<RoaringBitmap>();
        }
        let (catalogue, fragments, ignored) = (&*catalogue, &fragments, &aids.ignored[..]);
        let lookup = Lookup { snapshot, catalogue, fragments, ignored, notes: &notes };
        let rows =
            || self.rows.as_ref().map_or_else(|| snapshot.manifest.rows_in(fragments), RowSet::len);
        let pruned = || match zones(Some(&Lookup { notes: &RefCell::default(), ..lookup }))? {
            Some(search) => self.count_pruned(snapshot, fragments, &search),
            None => Ok(u64::MAX),
        };
        if let Some(answer) = lookup.answer(condition, (rows, extent.limit), pruned)? {
            self.keep(answer.rows);
            self.unsure = Some(answer.unsure);
        }
        let is_small = self.unsure.is_some() && self.rows.iter().all(|rows| rows.len() <= FEW_ROWS);
        if !self.are_settled() && !is_small {
            self.search = zones(Some(&lookup))?;
        }
        self.notes = notes.into_inner();
        Ok(())
    }

    fn count_pruned(
        &self,
        snapshot: &Snapshot,
        fragments: &RoaringBitmap,
        search: &ZoneSearch,
    ) -> Result<u64> {
        let whole = snapshot.manifest.fragments_among(fragments);
        let whole: Vec<_> =
            whole.map(|it| (it.short_id(), FragmentRows::range(0..it.physical_rows))).collect();
        let count = |group: &[(u32, FragmentRows)]| {
            let left = search.narrow(RowSet::of_parts(group.iter().cloned()))?;
            Ok(self.rows.as_ref().map_or(left.len(), |own| (own & &left).len()))
        };
        whole.chunks(fragments_at_once(snapshot)).map(count).sum()
    }

    /// Whether indices have shown that all of them pass the condition.
    pub(super) fn are_settled(&self) -> bool {
        let known = self.rows.as_ref().zip(self.unsure.as_ref());
        known.is_some_and(|(rows, unsure)| !rows.fragments().any(|id| unsure.contains(id)))
    }

    /// Those of which they have shown so, and the others, if they gave any answer.
    pub(super) fn parted(&self) -> Option<(RowSet, RowSet)> {
        let (rows, unsure) = self.rows.as_ref().zip(self.unsure.as_ref())?;
        let part = |wanted: bool| {
            let own = rows.parts().filter(|(id, _)| unsure.contains(*id) == wanted);
            RowSet::of_parts(own.map(|(id, rows)| (id, rows.clone())))
        };
        Some((part(false), part(true)))
    }
}
