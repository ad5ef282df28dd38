//! Deleting rows, which only marks them.

use super::{Changed, Retries, count, mark};
use crate::{
    Dataset, Projection, Result, RowKeys, address,
    commit::{Offsets, Operation},
    write::Uncommitted,
};

impl Dataset {
    /// Deletes the rows for which a SQL condition is true.
    pub fn delete(&self, filter: &str, retries: Retries) -> Result<Changed> {
        retries.run(self, |dataset| {
            let scan = dataset.scan().project(Projection::none().with_row_address());
            let scan = scan.filter(filter).true_blob_sizes();
            let mut rows = Offsets::new();
            for batch in scan.batches()? {
                mark(&mut rows, address::column(&batch?));
            }
            dataset.commit_delete(rows, filter)
        })
    }

    /// Deletes the rows that have these addresses in this version. If another writer has changed
    /// one of them since, that is a conflict. If there are none, there is no new version.
    pub fn delete_rows(&self, addresses: &[u64]) -> Result<Changed> {
        let rows = self.live_among(addresses)?;
        if rows.is_empty() {
            return Ok(Changed { dataset: self.clone(), inserted: 0, updated: 0, deleted: 0 });
        }
        self.commit_delete(rows, "")
    }

    pub(super) fn live_among(&self, addresses: &[u64]) -> Result<Offsets> {
        let mut found: Vec<u64> =
            self.addresses(RowKeys::Addresses(addresses))?.into_iter().flatten().collect();
        found.sort_unstable();
        let mut rows = Offsets::new();
        mark(&mut rows, &found);
        Ok(rows)
    }

    fn commit_delete(&self, rows: Offsets, predicate: &str) -> Result<Changed> {
        let deleted = count(&rows);
        let operation = Operation::Delete { rows, predicate: predicate.to_owned() };
        let dataset = self.commit(operation, Uncommitted::default())?;
        Ok(Changed { dataset, inserted: 0, updated: 0, deleted })
    }
}
