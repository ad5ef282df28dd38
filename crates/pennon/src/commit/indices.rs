//! Keeping indices right without maintaining them.
//!
//! Readers trust an index only for the fragments that it says it covers, and scan the rest. So
//! one rule is enough: no index may cover a fragment whose indexed values have changed.

use std::collections::{BTreeMap, HashSet};

use pennon_format::Schema;
use roaring::RoaringBitmap;

use super::draft::Draft;
use crate::{
    Error, Result,
    manifest::{DataFile, Fragment, Index},
};

/// The fields whose values an index depends on: its own, those within, and those around.
fn dependencies(index: &Index, schema: &Schema) -> HashSet<i32> {
    let own = |id: &i32| index.fields.contains(id) || index.covering_fields.contains(id);
    let within = schema.walk().filter(|field| own(&field.id)).flat_map(|field| field.walk());
    let around = schema.walk().filter(|field| field.walk().any(|inner| own(&inner.id)));
    within.chain(around).map(|field| field.id).collect()
}

impl Draft<'_> {
    /// Takes each fragment out of the indices on the columns that its new file holds.
    pub(super) fn uncover(&mut self, files: &BTreeMap<u64, DataFile>) -> Result<()> {
        for at in 0..self.next.indices.len() {
            let index = &self.next.indices[at];
            let fields = dependencies(index, &self.next.schema);
            let stale =
                files.iter().filter(|(_, file)| file.fields.iter().any(|id| fields.contains(id)));
            let stale: RoaringBitmap = stale
                .filter_map(|(&id, _)| self.next.fragment(id))
                .map(Fragment::short_id)
                .collect();
            if stale.is_empty() {
                continue;
            }
            self.next.check_rewritable()?;
            let covered = index.coverage()?.ok_or_else(|| {
                let name = &index.name;
                Error::unsupported(format!("index {name:?} is too old to keep right; rebuild it"))
            })?;
            self.next.indices[at].set_coverage(&(covered - stale));
        }
        Ok(())
    }

    pub(super) fn drop_indices_outside(&mut self, live: &HashSet<i32>) -> Result<()> {
        let whole = |index: &Index| {
            index.fields.iter().chain(&index.covering_fields).all(|id| live.contains(id))
        };
        if !self.next.indices.iter().all(whole) {
            self.next.check_rewritable()?;
            self.next.indices.retain(whole);
        }
        Ok(())
    }

    pub(super) fn is_any_indexed<'f>(
        &self,
        fragments: impl Iterator<Item = &'f Fragment>,
    ) -> Result<bool> {
        let ids: RoaringBitmap = fragments.map(Fragment::short_id).collect();
        for index in &self.next.indices {
            if index.coverage()?.is_none_or(|covered| !covered.is_disjoint(&ids)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
