//! Adding rows at the end.

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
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
        Ok(Change::Append(record::Contents {
            fragments: draft.add(&self.fragments, &[])?,
            ..Default::default()
        }))
    }
}
