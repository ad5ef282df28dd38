//! The ids of a partition's rows, as runs that count up by one. Most partitions have few.
//!
//! Pennon then keeps them beside the column too, as a u64 pair of a document and its id for each run,
//! so that opening a partition need not decode the column.

use std::ops::Range;

/// What the file of documents has them under.
pub(super) const KEY: &str = "pennon:row_id_runs";

/// The first document of each run, ascending from 0, and its id.
pub(crate) struct RowIds(Vec<(u32, u64)>);

impl RowIds {
    pub(crate) fn new(ids: &[u64]) -> Self {
        let (runs, mut first) = (ids.chunk_by(|a, b| a.wrapping_add(1) == *b), 0);
        let start = |run: &[u64]| {
            first += run.len();
            ((first - run.len()) as u32, run[0])
        };
        Self(runs.map(start).collect())
    }

    #[inline]
    pub(crate) fn of(&self, document: u32) -> u64 {
        let (first, id) = self.0[self.0.partition_point(|(first, _)| *first <= document) - 1];
        id.wrapping_add((document - first).into())
    }

    /// The ids of each run, in a partition of so many documents.
    pub(super) fn runs(&self, documents: usize) -> impl Iterator<Item = Range<u64>> {
        let ends = self.0.iter().skip(1).map(|(first, _)| *first).chain([documents as u32]);
        self.0
            .iter()
            .zip(ends)
            .map(|((first, id), end)| *id..id.saturating_add(end.saturating_sub(*first).into()))
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        self.0
            .iter()
            .flat_map(|(first, id)| [u64::from(*first), *id])
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    /// `None` if they are damaged.
    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let run = |[first, id]: &[[u8; 8]; 2]| {
            Some((u64::from_le_bytes(*first).try_into().ok()?, u64::from_le_bytes(*id)))
        };
        let runs: Vec<(u32, u64)> =
            bytes.as_chunks().0.as_chunks().0.iter().map(run).collect::<Option<_>>()?;
        (runs.first()?.0 == 0 && runs.is_sorted_by(|a, b| a.0 < b.0)).then_some(Self(runs))
    }
}
