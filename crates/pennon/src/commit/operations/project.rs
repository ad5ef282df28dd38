//! Dropping or renaming columns, or changing whether they may be null.

use pennon_format::Schema;

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{Result, commit::record, manifest::DataFile};

pub(crate) struct Project {
    pub schema: Schema,
    /// Whether rows written under the old schema fit the new one.
    pub preserves_nullability: bool,
}

impl Operation for Project {
    fn kind(&self) -> OperationKind {
        OperationKind::Project
    }

    fn new_files(&self) -> Vec<&DataFile> {
        Vec::new()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows)
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.not_replaced()?;
        tip.same_schema()?;
        if self.preserves_nullability { Ok(()) } else { tip.no_new_values() }
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        draft.set_schema(&self.schema)?;
        let (fields, preserves_nullability) =
            (self.schema.to_messages(), self.preserves_nullability);
        Ok(Change::Project(record::Project { fields, preserves_nullability }))
    }
}
