//! From row indices, ids and addresses to stored rows.

use std::ops::Range;

use super::Snapshot;
use crate::{
    Error, ErrorKind, Result,
    rows::{FragmentRows, RowSet, StoredRow, address},
};

/// Rows to take, in any order and with repeats.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum RowKeys<'a> {
    /// Positions among the rows that a scan returns. One past the end is an error.
    Indices(&'a [u64]),
    /// Values of `_rowid`. Without stable row ids these are addresses.
    Ids(&'a [u64]),
    /// Values of `_rowaddr`. One outside the table's fragments is an error.
    Addresses(&'a [u64]),
    /// Positions among the rows that a scan of the fragment with this id returns.
    InFragment(u32, &'a [u64]),
}

/// The distinct fragments among some rows, and a value for each.
pub(crate) struct Touched<T> {
    /// Ascending.
    pub positions: Vec<usize>,
    pub values: Vec<T>,
}

impl<T> Touched<T> {
    pub(crate) fn new<'a>(
        rows: impl IntoIterator<Item = &'a StoredRow>,
        look_up: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Self> {
        let mut positions: Vec<_> = rows.into_iter().map(|row| row.fragment as usize).collect();
        positions.sort_unstable();
        positions.dedup();
        Ok(Self { values: look_up(&positions)?, positions })
    }

    pub(crate) fn of(&self, row: &StoredRow) -> &T {
        &self.values[self.positions.partition_point(|&other| other < row.fragment as usize)]
    }
}

impl Snapshot {
    /// The live rows among those named.
    pub(crate) fn row_set(&self, rows: RowKeys) -> Result<RowSet> {
        Ok(self.locate(rows)?.into_iter().flatten().map(|row| self.address_of(row)).collect())
    }

    fn address_of(&self, row: StoredRow) -> u64 {
        address::of(self.manifest.fragments[row.fragment as usize].id, row.offset)
    }

    /// `None` for a stable id that no live row has. Any other id is its own address.
    pub(crate) fn addresses_of(&self, ids: &[u64]) -> Result<Vec<Option<u64>>> {
        if !self.manifest.has_stable_row_ids() {
            return Ok(ids.iter().copied().map(Some).collect());
        }
        let rows = self.locate(RowKeys::Ids(ids))?;
        Ok(rows.into_iter().map(|row| Some(self.address_of(row?))).collect())
    }

    /// The rows at these addresses, live or not.
    pub(crate) fn stored_at(&self, addresses: &[u64]) -> Result<Vec<StoredRow>> {
        addresses.iter().map(|&address| self.row_at(address)).collect()
    }

    /// The live rows ahead of the fragment at this position.
    pub(crate) fn rows_before(&self, position: usize) -> u64 {
        position.checked_sub(1).map_or(0, |before| self.row_ends()[before])
    }

    /// The rows whose `_rowoffset` is in one of these ascending runs, and deleted ones between them.
    pub(crate) fn rows_at_offsets(&self, offsets: &[Range<u64>]) -> Result<RowSet> {
        let mut parts = Vec::new();
        for (position, fragment) in self.manifest.fragments.iter().enumerate() {
            let (first, end) = (self.rows_before(position), self.row_ends()[position]);
            let from = &offsets[offsets.partition_point(|run| run.end <= first)..];
            let own = &from[..from.partition_point(|run| run.start < end)];
            if own.is_empty() || first == end {
                continue;
            }
            let deleted = self.deleted(&[position])?.remove(0);
            let stored =
                |at: u64| deleted.as_ref().map_or(at - first, |it| it.nth_other(at - first));
            let own = own.iter().filter(|run| !run.is_empty());
            let own = own.map(|run| stored(run.start.max(first))..stored(run.end.min(end) - 1) + 1);
            parts.push((fragment.short_id(), FragmentRows::of_runs(own)));
        }
        Ok(RowSet::of_parts(parts))
    }

    /// Each row named; `None` for an id or address that no live row has.
    pub(crate) fn locate(&self, rows: RowKeys) -> Result<Vec<Option<StoredRow>>> {
        self.check_counted()?;
        match rows {
            RowKeys::Indices(indices) => self.locate_indices(indices),
            RowKeys::InFragment(id, indices) => self.locate_indices(&self.in_table(id, indices)?),
            RowKeys::Ids(ids) if self.manifest.has_stable_row_ids() => self.locate_ids(ids),
            RowKeys::Ids(addresses) | RowKeys::Addresses(addresses) => {
                let rows = self.stored_at(addresses)?;
                let deleted = self.deleted_among(&rows)?;
                Ok(rows.into_iter().map(|row| is_live(&deleted, &row).then_some(row)).collect())
            }
        }
    }

    fn row_ends(&self) -> &[u64] {
        self.row_ends.get_or_init(|| {
            let mut end = 0;
            let ends = self.manifest.fragments.iter().map(|fragment| {
                end += fragment.live_rows();
                end
            });
            ends.collect()
        })
    }

    /// Positions among a fragment's live rows as positions among the table's.
    fn in_table(&self, id: u32, indices: &[u64]) -> Result<Vec<u64>> {
        let position = self.manifest.position(id.into());
        let count = position.map_or(0, |at| self.manifest.fragments[at].live_rows());
        let first = position.map_or(0, |at| self.rows_before(at));
        let in_table = |&index: &u64| match index < count {
            true => Ok(first + index),
            false => {
                let message = format!("row {index} is out of range: fragment {id} has {count}");
                Err(Error::new(ErrorKind::OutOfRange, message))
            }
        };
        indices.iter().map(in_table).collect()
    }

    fn locate_indices(&self, indices: &[u64]) -> Result<Vec<Option<StoredRow>>> {
        let (fragments, ends) = (&self.manifest.fragments, self.row_ends());
        let among_live = |&index: &u64| {
            let position = ends.partition_point(|&end| end <= index);
            let Some(end) = ends.get(position) else {
                let rows = ends.last().unwrap_or(&0);
                let message =
                    format!("row index {index} is out of range: the table has {rows} rows");
                return Err(Error::new(ErrorKind::OutOfRange, message));
            };
            let offset = fragments[position].live_rows() - (end - index);
            Ok(StoredRow { fragment: position as u32, offset: offset as u32 })
        };
        let mut rows = indices.iter().map(among_live).collect::<Result<Vec<_>>>()?;
        if rows.iter().any(|row| fragments[row.fragment as usize].deletion_file.is_some()) {
            let deleted = self.deleted_among(&rows)?;
            for row in &mut rows {
                if let Some(deleted) = deleted.of(row) {
                    row.offset = deleted.nth_other(row.offset.into()) as u32;
                }
            }
        }
        Ok(rows.into_iter().map(Some).collect())
    }

    fn row_at(&self, address: u64) -> Result<StoredRow> {
        let (id, offset) = (u64::from(address::fragment(address)), address::offset(address));
        let why = match self.manifest.position(id) {
            None => format!("there is no fragment {id}"),
            Some(position) => match self.manifest.fragments[position].physical_rows {
                rows if u64::from(offset) < rows => {
                    return Ok(StoredRow { fragment: position as u32, offset });
                }
                rows => format!("fragment {id} has {rows} rows"),
            },
        };
        Err(Error::new(
            ErrorKind::OutOfRange,
            format!("row address {address} is out of range: {why}"),
        ))
    }

    /// A moved row leaves its id behind on a deleted one, so an id may have several candidates.
    fn locate_ids(&self, ids: &[u64]) -> Result<Vec<Option<StoredRow>>> {
        let (index, mut candidates) = (self.id_index()?, Vec::with_capacity(ids.len()));
        for (request, &id) in ids.iter().enumerate() {
            index.find(&(id..id.saturating_add(1)), &mut |row, _| candidates.push((request, row)));
        }
        let deleted = self.deleted_among(candidates.iter().map(|(_, row)| row))?;
        let mut rows = vec![None; ids.len()];
        for (request, row) in candidates.into_iter().filter(|(_, row)| is_live(&deleted, row)) {
            if rows[request].replace(row).is_some() {
                return Err(Error::corrupt(format!("two rows have the id {}", ids[request])));
            }
        }
        Ok(rows)
    }

    fn deleted_among<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a StoredRow>,
    ) -> Result<Touched<Option<FragmentRows>>> {
        Touched::new(rows, |positions| self.deleted(positions))
    }
}

fn is_live(deleted: &Touched<Option<FragmentRows>>, row: &StoredRow) -> bool {
    deleted.of(row).as_ref().is_none_or(|deleted| !deleted.contains(row.offset))
}
