//! Reading chosen rows.
//!
//! Scattered values are decoded in the order asked for, straight into the result. Those that lie
//! close together share reads, so they are decoded in table order and then rearranged. That is
//! decided for each column: the same rows may be close in a narrow one and far apart in a wide one.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use pennon_format::Rows;

use super::{
    Projection, RowKeys,
    bound::Bound,
    decode::{self, Piece, Spread},
    locate::{Place, Touched},
    plan::Plan,
};
use crate::{
    Dataset, ErrorKind, Result, address,
    blob::Conversion,
    error::check_count,
    pool::{self, Pool},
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

impl Dataset {
    /// The rows at `indices`, in that order, as one batch.
    pub fn take(&self, indices: &[u64], projection: &Projection) -> Result<RecordBatch> {
        if let Some(conversion) = Conversion::new(self, projection)? {
            return conversion.apply(&self.take(indices, &conversion.descriptors)?);
        }
        let (take, places) = Take::new(self, RowKeys::Indices(indices), projection)?;
        take.batch(&places, take.near_columns(&places)?, take.spread(places.len()))
    }

    /// The rows named, in that order, in one or more batches. Ids and addresses of deleted rows
    /// are left out, and so are stable ids that no row has.
    pub fn take_batches(&self, rows: RowKeys, projection: &Projection) -> Result<Vec<RecordBatch>> {
        if let Some(conversion) = Conversion::new(self, projection)? {
            let batches = self.take_batches(rows, &conversion.descriptors)?;
            return batches.iter().map(|batch| conversion.apply(batch)).collect();
        }
        let (take, places) = Take::new(self, rows, projection)?;
        let most = (BATCH_BYTES / take.row_bytes).clamp(1, BATCH_ROWS) as usize;
        let mut batches = Vec::new();
        for places in places.chunks(most).chain(places.is_empty().then_some(&[][..])) {
            batches.extend(take.fan_out(places)?);
        }
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        check_count("a take", rows, places.len() as u64)?;
        Ok(batches)
    }
}

/// The stored columns that have been decoded already, by index. It may be shorter than they are.
type Known = Vec<Option<ArrayRef>>;

struct Take<'a> {
    dataset: &'a Dataset,
    plan: Arc<Plan>,
    bound: Touched<Arc<Bound>>,
    row_bytes: u64,
}

impl<'a> Take<'a> {
    fn new(
        dataset: &'a Dataset,
        rows: RowKeys,
        projection: &Projection,
    ) -> Result<(Self, Vec<Place>)> {
        let plan = dataset.plan(projection)?;
        let places: Vec<_> = dataset.locate(rows)?.into_iter().flatten().collect();
        let bound = Touched::new(&places, |positions| dataset.bind(&plan.inputs, positions, true))?;
        let row_bytes = bound.values.iter().map(|bound| bound.row_bytes).max().unwrap_or(1);
        Ok((Self { dataset, plan, bound, row_bytes }, places))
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
        match self.threads_for(rows, self.plan.inputs.stored.len()) {
            1 => Spread::Here,
            _ => Spread::OverColumns,
        }
    }

    fn fan_out(&self, places: &[Place]) -> Result<Vec<RecordBatch>> {
        let known = match self.near_columns(places) {
            Err(error) if error.kind() == ErrorKind::Overflow => Known::new(),
            known => known?,
        };
        let left = self.plan.inputs.stored.len() - known.iter().flatten().count();
        match self.threads_for(places.len(), left) {
            1 => self.batches(places, known, Spread::Here),
            threads if places.len() >= 8 * threads => {
                // More runs than threads, since the helpers start late.
                let step = places.len().div_ceil(2 * threads);
                let run = |(number, run): (usize, &[Place])| {
                    let part = |column: &Option<ArrayRef>| {
                        column.as_ref().map(|column| column.slice(number * step, run.len()))
                    };
                    self.batches(run, known.iter().map(part).collect(), Spread::Here)
                };
                Ok(pool::map(places.chunks(step).enumerate(), run)?.concat())
            }
            _ => self.batches(places, known, Spread::OverColumns),
        }
    }

    /// Decodes those columns in which a quarter of the rows, or more, lie near another.
    fn near_columns(&self, places: &[Place]) -> Result<Known> {
        if places.len() < 8 || places.len() > u32::MAX as usize || places.is_sorted_by(|a, b| a < b)
        {
            return Ok(Known::new());
        }
        let mut sorted: Vec<(Place, u32)> = places.iter().copied().zip(0..).collect();
        sorted.sort_unstable_by_key(|(place, _)| address::of(place.fragment.into(), place.offset));
        let gap = |[(a, _), (b, _)]: &[(Place, u32); 2]| match a.fragment == b.fragment {
            true => b.offset - a.offset,
            false => u32::MAX,
        };
        let mut gaps: Vec<u32> = sorted.array_windows().map(gap).collect();
        let gap = u64::from(*gaps.select_nth_unstable(sorted.len() / 4).1);
        let (typical, stored) = (self.bound.of(&places[0]), &self.plan.inputs.stored);
        let is_near = |&index: &usize| gap.saturating_mul(typical.value_bits(index)) <= NEAR_BITS;
        let mut near: Vec<usize> = (0..stored.len()).filter(is_near).collect();
        if near.is_empty() {
            return Ok(Known::new());
        } else if self.is_remote() {
            near = (0..stored.len()).collect(); // Others, read later, would cost rounds of their own.
        }

        let (mut distinct, mut order) = (Vec::with_capacity(sorted.len()), vec![0; sorted.len()]);
        for (place, request) in sorted {
            if distinct.last() != Some(&place) {
                distinct.push(place);
            }
            order[request as usize] = distinct.len() as u32 - 1; // No more than `places`.
        }
        let (order, spread) = (UInt32Array::from(order), self.spread(places.len()));
        let wanted = near.iter().map(|&index| (index, &stored[index])).collect();
        let decoded =
            self.with_pieces(&distinct, |pieces| decode::stored(wanted, pieces, spread.into()))?;
        let rearrange = |column: ArrayRef| Ok(arrow_select::take::take(&column, &order, None)?);
        let columns = match spread {
            Spread::OverColumns if places.len() * near.len() > WORTH_SHARING => {
                pool::map(decoded, rearrange)?
            }
            _ => decoded.into_iter().map(rearrange).collect::<Result<_>>()?,
        };
        let mut known = vec![None; stored.len()];
        near.into_iter().zip(columns).for_each(|(index, column)| known[index] = Some(column));
        Ok(known)
    }

    /// One batch, or as many as it takes for each to fit Arrow's offsets and dictionary keys.
    fn batches(&self, places: &[Place], known: Known, spread: Spread) -> Result<Vec<RecordBatch>> {
        match self.batch(places, known, spread) {
            Err(error) if error.kind() == ErrorKind::Overflow && places.len() > 1 => {
                let halves = places.chunks(places.len().div_ceil(2));
                let halves = halves.map(|half| self.batches(half, Known::new(), spread));
                Ok(halves.collect::<Result<Vec<_>>>()?.concat())
            }
            batch => Ok(vec![batch?]),
        }
    }

    fn batch(&self, places: &[Place], known: Known, spread: Spread) -> Result<RecordBatch> {
        let decode =
            |pieces: &[Piece]| self.dataset.decode(&self.plan.inputs, pieces, known, spread.into());
        self.plan.finish(self.with_pieces(places, decode)?)
    }

    /// Calls `work` with `places` as pieces, each a run of rows that ascend in one fragment.
    fn with_pieces<T>(&self, places: &[Place], work: impl FnOnce(&[Piece]) -> T) -> T {
        let offsets: Vec<u32> = places.iter().map(|place| place.offset).collect();
        let mut rest = &offsets[..];
        let rising = places.chunk_by(|a, b| a.fragment == b.fragment && a.offset < b.offset);
        let piece = |run: &[Place]| {
            let (own, later) = rest.split_at(run.len());
            rest = later;
            Piece { bound: self.bound.of(&run[0]), rows: Rows::Picked(own) }
        };
        work(&rising.map(piece).collect::<Vec<_>>())
    }
}
