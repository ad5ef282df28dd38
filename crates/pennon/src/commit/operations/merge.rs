//! Adding or retyping columns.

use pennon_format::Schema;

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{Result, commit::record, manifest::DataFile};

pub(crate) struct Merge {
    pub schema: Schema,
    /// Each with the id of its fragment. There may be none.
    pub files: Vec<(u64, DataFile)>,
    /// Whether rows written under the old schema fit the new one.
    pub preserves_nullability: bool,
}

impl Operation for Merge {
    fn kind(&self) -> OperationKind {
        OperationKind::Merge
    }

    fn new_files(&self) -> Vec<&DataFile> {
        self.files.iter().map(|(_, file)| file).collect()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows)
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.not_replaced()?;
        if tip.saw(OperationKind::Project) {
            return Err(tip.fatal("another writer dropped or altered columns"));
        }
        tip.same_schema()?;
        tip.no_new_values()
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        for &(id, ref file) in &self.files {
            // Another writer may have deleted all of a fragment's rows meanwhile.
            if draft.next.fragment(id).is_some() {
                draft.replace_columns(id, file, None)?;
            }
        }
        draft.uncover(&self.files)?;
        draft.set_schema(&self.schema)?;
        let preserves_nullability = self.preserves_nullability;
        Ok(Change::Merge(record::Contents { preserves_nullability, ..draft.contents() }))
    }
}
