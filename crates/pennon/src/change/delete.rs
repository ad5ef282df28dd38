//! Deleting rows, which only marks them.

use crate::{
    Result,
    commit::{Delete, Pending, RowCounts},
    file::Uncommitted,
    query::{Filter, Scan},
    snapshot::{RowKeys, Snapshot},
};

pub(crate) fn matching(snapshot: &Snapshot, filter: &Filter) -> Result<Pending> {
    snapshot.manifest.check_writable()?;
    let rows = Scan::of(snapshot).filter(filter.clone()).true_blob_sizes().row_set()?;
    Ok(pending(snapshot, Delete { rows, predicate: filter.recorded() }))
}

pub(crate) fn at(snapshot: &Snapshot, addresses: &[u64]) -> Result<Pending> {
    Ok(match snapshot.row_set(RowKeys::Addresses(addresses))? {
        rows if rows.is_empty() => Pending::nothing(snapshot),
        rows => pending(snapshot, Delete { rows, predicate: String::new() }),
    })
}

fn pending(snapshot: &Snapshot, delete: Delete) -> Pending {
    let counts = RowCounts { deleted: delete.rows.len(), ..RowCounts::default() };
    Pending::new(snapshot, delete, Uncommitted::default()).counting(counts)
}
