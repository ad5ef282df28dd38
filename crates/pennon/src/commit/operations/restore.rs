//! Making the contents of an earlier version the latest.

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
    commit::record,
    manifest::{DataFile, Manifest},
};

pub(crate) struct Restore {
    pub version: u64,
}

impl Operation for Restore {
    fn kind(&self) -> OperationKind {
        OperationKind::Restore
    }

    fn new_files(&self) -> Vec<&DataFile> {
        Vec::new()
    }

    fn rows_after(&self, _: u64) -> Option<u64> {
        None
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::Restoring(self.version)
    }

    fn check(&self, _: &Tip) -> Result<()> {
        Ok(()) // It undoes whatever came since.
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        let mut old = draft.tip.root.load(self.version)?;
        old.check_writable()?;
        old.inherit_sticky_flags(&draft.next);
        // Ids given out since then must never be given out again.
        let (head, newer) = (&mut old.head, &draft.next.head);
        head.max_fragment_id = head.max_fragment_id.max(newer.max_fragment_id);
        head.next_row_id = head.next_row_id.max(newer.next_row_id);
        head.max_field_id = head.max_field_id.max(newer.max_field_id);
        draft.next = Manifest { version: draft.next.version, ..old };
        Ok(Change::Restore(record::Restore { version: self.version }))
    }
}
