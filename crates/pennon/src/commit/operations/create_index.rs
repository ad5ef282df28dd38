//! Adding an index, in place of any of the same name.

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
    commit::conflict::has_same_files,
    commit::record,
    manifest::{DataFile, Index, Manifest},
};

pub(crate) struct CreateIndex {
    pub index: Index,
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
        let named = |of: &Manifest| -> Vec<_> {
            let segments = of.indices.iter().filter(|other| other.name == self.index.name);
            segments.map(|other| other.id.clone()).collect()
        };
        if named(tip.base) != named(&tip.newest) {
            return Err(tip.redo(format!("another writer changed the index {:?}", self.index.name)));
        }
        tip.same_fields(&self.index.fields)
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        let mut index = self.index.clone();
        if let Some(covered) = index.coverage()? {
            let unchanged = |id: &u32| has_same_files(draft.tip.base, &draft.next, (*id).into());
            index.set_coverage(&covered.iter().filter(unchanged).collect());
        }
        let removed = draft.next.indices.extract_if(.., |other| other.name == index.name).collect();
        draft.next.indices.push(index.clone());
        Ok(Change::CreateIndex(record::CreateIndex { new: vec![index], removed }))
    }
}
