//! Adding rows at the end.

use std::collections::HashSet;

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
    commit::draft::repeated,
    commit::record,
    manifest::{DataFile, Fragment},
};

pub(crate) struct Append {
    pub fragments: Vec<Fragment>,
}

impl Operation for Append {
    fn kind(&self) -> OperationKind {
        OperationKind::Append
    }

    fn new_files(&self) -> Vec<&DataFile> {
        self.fragments.iter().flat_map(|fragment| &fragment.files).collect()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows + self.fragments.iter().map(|new| new.physical_rows).sum::<u64>())
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::AfterLosing
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.not_replaced()?;
        tip.old_rows_fit()
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        // A coordinator that did not hear the outcome of a commit may send its fragments again.
        let new: HashSet<_> = self.new_files().into_iter().map(|file| &file.path).collect();
        if let Some(file) = draft.next.data_files().find(|file| new.contains(&file.path)) {
            return Err(repeated(file));
        }
        Ok(Change::Append(record::Contents {
            fragments: draft.add(&self.fragments, &[])?,
            ..Default::default()
        }))
    }
}
