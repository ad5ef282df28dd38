//! Deleting rows, which only marks them.

use crate::{
    Result,
    commit::{Delete, Pending, RowCounts},
    file::Uncommitted,
    query::{Filter, Scan},
    rows::RowSet,
    snapshot::{RowKeys, Snapshot},
};

pub(crate) fn matching(snapshot: &Snapshot, filter: &Filter) -> Result<Pending> {
    snapshot.manifest.check_writable()?;
    let rows = Scan::of(snapshot).filter(filter.clone()).true_blob_sizes().row_set()?;
    Ok(pending(snapshot, Delete { rows, predicate: filter.recorded(), ..Delete::default() }))
}

pub(crate) fn at(snapshot: &Snapshot, addresses: &[u64]) -> Result<Pending> {
    Ok(of(snapshot, snapshot.row_set(RowKeys::Addresses(addresses))?))
}

/// `rows` must be live.
pub(super) fn of(snapshot: &Snapshot, rows: RowSet) -> Pending {
    match rows.is_empty() {
        true => Pending::nothing(snapshot),
        false => pending(snapshot, Delete { rows, ..Delete::default() }),
    }
}

fn pending(snapshot: &Snapshot, delete: Delete) -> Pending {
    let counts = RowCounts { deleted: delete.rows.len(), ..RowCounts::default() };
    Pending::new(snapshot, delete, Uncommitted::default()).counting(counts)
}
