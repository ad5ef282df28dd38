//! Giving fragments other files for some of their columns.

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip, Update};
use crate::{Result, commit::record, manifest::DataFile};

/// An update that has nothing but `columns`, under the name that its caller gave it.
pub(crate) struct DataReplacement(pub Update);

impl Operation for DataReplacement {
    fn kind(&self) -> OperationKind {
        OperationKind::DataReplacement
    }

    fn new_files(&self) -> Vec<&DataFile> {
        self.0.new_files()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows)
    }

    fn catch_up(&self) -> CatchUp {
        self.0.catch_up()
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        self.0.check(tip)
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        self.0.apply(draft)?;
        let files = self.0.columns.iter().cloned();
        let replacements = files.map(|(fragment, file)| record::Replacement { fragment, file });
        let replacements = replacements.collect();
        Ok(Change::DataReplacement(record::DataReplacement { replacements }))
    }
}
