//! Reading chosen rows.
//!
//! Scattered values are decoded in the order asked for, straight into the result. Those that lie
//! close together share reads, so they are decoded in table order and then rearranged. That is
//! decided for each column: the same rows may be close in a narrow one and far apart in a wide one.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use pennon_format::Rows;

use super::{
    BatchBounds, Projection,
    bound::{Bound, bind},
    decode::{self, Piece, Spread},
    outputs::{Outputs, outputs},
};
use crate::{
    ErrorKind, Result,
    error::check_count,
    pool::{self, Pool},
    rows::{StoredRow, address},
    snapshot::{RowKeys, Snapshot, Touched},
};

/// Work is counted in small values fetched. This much repays waking another thread.
const WORTH_A_THREAD: u64 = 200;
/// Fetching this many bytes more costs about as much as fetching another value.
const BYTES_PER_UNIT: u64 = 4 << 10;
/// Rearranging this many values repays it too.
const WORTH_SHARING: usize = 1 << 14;
/// Values this many bits apart in a file are likely to share a read.
const NEAR_BITS: u64 = 8 * (4 << 10);
/// Bounds on one batch, which also bound the wait for an interrupt.
const BATCH_BYTES: u64 = 256 << 20;
const BATCH_ROWS: u64 = 1 << 20;

/// The rows as one batch.
pub(crate) fn take(
    snapshot: &Snapshot,
    rows: RowKeys,
    projection: &Projection,
) -> Result<RecordBatch> {
    let (take, chosen) = Take::new(snapshot, rows, projection)?;
    take.batch(&chosen, take.near_columns(&chosen)?, take.spread(chosen.len()))
}

/// The rows in one or more batches.
pub(crate) fn take_batches(
    snapshot: &Snapshot,
    rows: RowKeys,
    projection: &Projection,
) -> Result<Vec<RecordBatch>> {
    let (take, chosen) = Take::new(snapshot, rows, projection)?;
    let most = (BATCH_BYTES / take.row_bytes).clamp(1, BATCH_ROWS) as usize;
    let mut batches = Vec::new();
    for chosen in chosen.chunks(most).chain(chosen.is_empty().then_some(&[][..])) {
        batches.extend(take.fan_out(chosen)?);
    }
    let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
    check_count("a take", rows, chosen.len() as u64)?;
    Ok(batches)
}

/// As many of the first rows at `addresses` as make one batch. `scores` has a search's columns.
pub(crate) fn take_first(
    snapshot: &Snapshot,
    addresses: &[u64],
    scores: &[ArrayRef],
    projection: &Projection,
    bounds: BatchBounds,
) -> Result<RecordBatch> {
    let addresses = &addresses[..addresses.len().min(bounds.most_rows() as usize)];
    let (take, chosen) = Take::new(snapshot, RowKeys::Addresses(addresses), projection)?;
    check_count("the rows of a search or a sort", chosen.len() as u64, addresses.len() as u64)?;
    let stored = take.outputs.inputs.stored.len();
    let mut rows = ((bounds.most_bytes(stored) / take.row_bytes) as usize).clamp(1, chosen.len());
    loop {
        let mut known = take.near_columns(&chosen[..rows])?;
        known.resize(stored, None);
        known.extend(scores.iter().map(|all| Some(all.slice(0, rows))));
        match take.batch(&chosen[..rows], known, take.spread(rows)) {
            Err(error) if error.kind() == ErrorKind::Overflow && rows > 1 => rows /= 2,
            batch => return batch,
        }
    }
}

/// The stored columns that have been decoded already, by index. It may be shorter than they are.
type Known = Vec<Option<ArrayRef>>;

struct Take<'a> {
    snapshot: &'a Snapshot,
    outputs: Arc<Outputs>,
    bound: Touched<Arc<Bound>>,
    row_bytes: u64,
}

impl<'a> Take<'a> {
    fn new(
        snapshot: &'a Snapshot,
        rows: RowKeys,
        projection: &Projection,
    ) -> Result<(Self, Vec<StoredRow>)> {
        let outputs = outputs(snapshot, projection)?;
        let chosen: Vec<_> = match rows {
            RowKeys::Addresses(all) if projection.marks_deleted => snapshot.stored_at(all)?,
            _ => snapshot.locate(rows)?.into_iter().flatten().collect(),
        };
        let bound =
            Touched::new(&chosen, |positions| bind(snapshot, &outputs.inputs, positions, true))?;
        let row_bytes = bound.values.iter().map(|bound| bound.row_bytes).max().unwrap_or(1);
        Ok((Self { snapshot, outputs, bound, row_bytes }, chosen))
    }

    fn is_remote(&self) -> bool {
        self.bound.values.iter().any(|bound| bound.is_remote())
    }

    /// A remote take stays on one thread, so that each round of requests goes out whole.
    fn threads_for(&self, rows: usize, columns: usize) -> usize {
        let per_row = columns as u64 + self.row_bytes / BYTES_PER_UNIT;
        match (rows as u64).saturating_mul(per_row) / WORTH_A_THREAD {
            0 | 1 => 1,
            _ if columns == 0 || self.is_remote() => 1,
            worth => Pool::Compute.threads().min(worth as usize),
        }
    }

    fn spread(&self, rows: usize) -> Spread {
        match self.threads_for(rows, self.outputs.inputs.stored.len()) {
            1 => Spread::Here,
            _ => Spread::OverColumns,
        }
    }

    fn fan_out(&self, chosen: &[StoredRow]) -> Result<Vec<RecordBatch>> {
        let known = match self.near_columns(chosen) {
            Err(error) if error.kind() == ErrorKind::Overflow => Known::new(),
            known => known?,
        };
        let left = self.outputs.inputs.stored.len() - known.iter().flatten().count();
        match self.threads_for(chosen.len(), left) {
            1 => self.batches(chosen, known, Spread::Here),
            threads if chosen.len() >= 8 * threads => {
                // More runs than threads, since the helpers start late.
                let step = chosen.len().div_ceil(2 * threads);
                let run = |(number, run): (usize, &[StoredRow])| {
                    let part = |column: &Option<ArrayRef>| {
                        column.as_ref().map(|column| column.slice(number * step, run.len()))
                    };
                    self.batches(run, known.iter().map(part).collect(), Spread::Here)
                };
                Ok(pool::map(chosen.chunks(step).enumerate(), run)?.concat())
            }
            _ => self.batches(chosen, known, Spread::OverColumns),
        }
    }

    /// Decodes those columns in which a quarter of the rows, or more, lie near another.
    fn near_columns(&self, chosen: &[StoredRow]) -> Result<Known> {
        if chosen.len() < 8 || chosen.len() > u32::MAX as usize || chosen.is_sorted_by(|a, b| a < b)
        {
            return Ok(Known::new());
        }
        let mut sorted: Vec<(StoredRow, u32)> = chosen.iter().copied().zip(0..).collect();
        sorted.sort_unstable_by_key(|(row, _)| address::of(row.fragment.into(), row.offset));
        let gap = |[(a, _), (b, _)]: &[(StoredRow, u32); 2]| match a.fragment == b.fragment {
            true => b.offset - a.offset,
            false => u32::MAX,
        };
        let mut gaps: Vec<u32> = sorted.array_windows().map(gap).collect();
        let gap = u64::from(*gaps.select_nth_unstable(sorted.len() / 4).1);
        let (typical, stored) = (self.bound.of(&chosen[0]), &self.outputs.inputs.stored);
        let is_near = |&index: &usize| gap.saturating_mul(typical.value_bits(index)) <= NEAR_BITS;
        let mut near: Vec<usize> = (0..stored.len()).filter(is_near).collect();
        if near.is_empty() {
            return Ok(Known::new());
        } else if self.is_remote() {
            near = (0..stored.len()).collect(); // Others, read later, would cost rounds of their own.
        }

        let (mut distinct, mut order) = (Vec::with_capacity(sorted.len()), vec![0; sorted.len()]);
        for (row, request) in sorted {
            if distinct.last() != Some(&row) {
                distinct.push(row);
            }
            order[request as usize] = distinct.len() as u32 - 1; // No more than `chosen`.
        }
        let (order, spread) = (UInt32Array::from(order), self.spread(chosen.len()));
        let wanted = near.iter().map(|&index| (index, &stored[index])).collect();
        let decoded =
            self.with_pieces(&distinct, |pieces| decode::stored(wanted, pieces, spread.into()))?;
        let rearrange = |column: ArrayRef| Ok(arrow_select::take::take(&column, &order, None)?);
        let columns = match spread {
            Spread::OverColumns if chosen.len() * near.len() > WORTH_SHARING => {
                pool::map(decoded, rearrange)?
            }
            _ => decoded.into_iter().map(rearrange).collect::<Result<_>>()?,
        };
        let mut known = vec![None; stored.len()];
        near.into_iter().zip(columns).for_each(|(index, column)| known[index] = Some(column));
        Ok(known)
    }

    /// One batch, or as many as it takes for each to fit Arrow's offsets and dictionary keys.
    fn batches(
        &self,
        chosen: &[StoredRow],
        known: Known,
        spread: Spread,
    ) -> Result<Vec<RecordBatch>> {
        match self.batch(chosen, known, spread) {
            Err(error) if error.kind() == ErrorKind::Overflow && chosen.len() > 1 => {
                let halves = chosen.chunks(chosen.len().div_ceil(2));
                let halves = halves.map(|half| self.batches(half, Known::new(), spread));
                Ok(halves.collect::<Result<Vec<_>>>()?.concat())
            }
            batch => Ok(vec![batch?]),
        }
    }

    fn batch(&self, chosen: &[StoredRow], known: Known, spread: Spread) -> Result<RecordBatch> {
        let decode = |pieces: &[Piece]| {
            decode::decode(self.snapshot, &self.outputs.inputs, pieces, known, spread.into())
        };
        self.outputs.finish(self.with_pieces(chosen, decode)?)
    }

    /// Calls `work` with `chosen` as pieces, each a run of rows that ascend in one fragment.
    fn with_pieces<T>(&self, chosen: &[StoredRow], work: impl FnOnce(&[Piece]) -> T) -> T {
        let offsets: Vec<u32> = chosen.iter().map(|row| row.offset).collect();
        let mut rest = &offsets[..];
        let rising = chosen.chunk_by(|a, b| a.fragment == b.fragment && a.offset < b.offset);
        let piece = |run: &[StoredRow]| {
            let (own, later) = rest.split_at(run.len());
            rest = later;
            Piece { bound: self.bound.of(&run[0]), rows: Rows::Picked(own) }
        };
        work(&rising.map(piece).collect::<Vec<_>>())
    }
}
