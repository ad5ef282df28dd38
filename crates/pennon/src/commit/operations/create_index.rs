//! Adding and removing segments of indices.

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
    commit::record,
    manifest::{DataFile, Index, Manifest},
};

pub(crate) struct CreateIndex {
    /// Built from the version that this is committed on.
    pub new: Vec<Index>,
    pub removed: Removed,
}

pub(crate) enum Removed {
    /// Whatever segments have this name by then.
    Index(String),
    Segments(Vec<Index>),
}

impl Operation for CreateIndex {
    fn kind(&self) -> OperationKind {
        OperationKind::CreateIndex
    }

    fn new_files(&self) -> Vec<&DataFile> {
        Vec::new() // Those of an index are in a folder of their own, which its build syncs.
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows)
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.not_replaced()?;
        let names: Vec<&String> = match &self.removed {
            Removed::Segments(old) => old.iter().chain(&self.new).map(|it| &it.name).collect(),
            Removed::Index(name) if tip.unrecorded || tip.saw(self.kind()) => vec![name],
            // A compaction that has built the old index again has not made it another.
            Removed::Index(_) => Vec::new(),
        };
        for name in names {
            let segments = |of: &Manifest| -> Vec<_> {
                of.indices.iter().filter(|it| it.name == *name).map(|it| it.id.clone()).collect()
            };
            if segments(tip.base) != segments(&tip.newest) {
                return Err(tip.redo(format!("another writer changed the index {name:?}")));
            }
        }
        self.new.iter().try_for_each(|index| tip.same_fields(&index.fields))
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        let mut new = self.new.clone();
        for index in &mut new {
            index.set_coverage(&draft.next.still_covered(index, draft.tip.base)?);
        }
        let is_removed = |index: &mut Index| match &self.removed {
            Removed::Index(name) => index.name == *name,
            Removed::Segments(old) => old.iter().any(|old| old.id == index.id),
        };
        let removed = draft.next.indices.extract_if(.., is_removed).collect();
        draft.next.indices.extend_from_slice(&new);
        Ok(Change::CreateIndex(record::CreateIndex { new, removed }))
    }
}
