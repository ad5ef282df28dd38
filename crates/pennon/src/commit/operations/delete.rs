//! Marking rows as deleted.

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
    commit::{DeletionFiles, record},
    manifest::DataFile,
    rows::RowSet,
};

#[derive(Default)]
pub(crate) struct Delete {
    /// Only those newly deleted.
    pub rows: RowSet,
    pub predicate: String,
    /// Those that workers have written already.
    pub deletion_files: DeletionFiles,
}

impl Operation for Delete {
    fn kind(&self) -> OperationKind {
        OperationKind::Delete
    }

    fn new_files(&self) -> Vec<&DataFile> {
        Vec::new()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows.saturating_sub(self.rows.len()))
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.not_replaced()?;
        // Whether both sides deleted the same rows is found as deletion files are merged.
        tip.same_files(self.rows.fragments().map(u64::from))
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        draft.staging.adopt(&self.deletion_files);
        let removed = draft.delete(&self.rows, &RowSet::default())?;
        let (updated, predicate) =
            (draft.survivors(self.rows.fragments().map(u64::from)), self.predicate.clone());
        Ok(Change::Delete(record::Delete { updated, removed, predicate }))
    }
}
