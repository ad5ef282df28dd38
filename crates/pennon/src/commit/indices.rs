//! Keeping indices right while rows and columns change.
//!
//! Readers trust an index only for the fragments that it says it covers, and scan the rest. So
//! one rule is enough: no index may cover a fragment whose indexed values have changed.

use std::collections::HashSet;

use roaring::RoaringBitmap;

use super::draft::Draft;
use crate::{
    Error, Result,
    manifest::{DataFile, Fragment, Index},
};

impl Draft<'_> {
    /// Takes each fragment out of the indices on the columns that its new files hold.
    pub(super) fn uncover(&mut self, files: &[(u64, DataFile)]) -> Result<()> {
        for at in 0..self.next.indices.len() {
            let index = &self.next.indices[at];
            let fields = self.next.dependencies(index);
            let stale =
                files.iter().filter(|(_, file)| file.fields.iter().any(|id| fields.contains(id)));
            let stale: RoaringBitmap = stale
                .filter_map(|(id, _)| self.next.fragment(*id))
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
}
