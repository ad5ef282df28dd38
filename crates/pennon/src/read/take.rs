//! Reading chosen rows.
//!
//! Scattered rows are decoded in the order asked for, straight into the result. Rows that lie
//! close together share reads, so they are decoded in table order and then rearranged.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use pennon_format::Rows;

use super::{
    Projection, RowKeys,
    bound::Bound,
    decode::{Piece, Spread},
    locate::{Place, Touched},
    plan::Plan,
};
use crate::{
    Dataset, ErrorKind, Result,
    blob::Conversion,
    pool::{self, Pool},
};

/// Work is counted in small values fetched. This much repays waking another thread.
const WORTH_A_THREAD: u64 = 200;
/// Fetching this many bytes more costs about as much as fetching another value.
const BYTES_PER_UNIT: u64 = 4 << 10;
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
        let spread =
            if take.threads_for(places.len()) > 1 { Spread::OverColumns } else { Spread::Here };
        take.batch(&places, take.sorted_if_dense(&places), spread)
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
        Ok(batches)
    }
}

/// Places in table order, each with its position in the request.
type Sorted = Vec<(Place, u32)>;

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

    /// A remote take stays on one thread, so that each round of requests goes out whole.
    fn threads_for(&self, rows: usize) -> usize {
        let per_row = self.plan.inputs.stored.len() as u64 + self.row_bytes / BYTES_PER_UNIT;
        match (rows as u64).saturating_mul(per_row) / WORTH_A_THREAD {
            0 | 1 => 1,
            _ if self.bound.values.iter().any(|bound| bound.is_remote()) => 1,
            worth => Pool::Compute.threads().min(worth as usize),
        }
    }

    fn fan_out(&self, places: &[Place]) -> Result<Vec<RecordBatch>> {
        match (self.threads_for(places.len()), self.sorted_if_dense(places)) {
            (1, sorted) => self.batches(places, sorted, Spread::Here),
            (threads, None) if places.len() >= 8 * threads => {
                // More runs than threads, since the helpers start late.
                let runs = places.chunks(places.len().div_ceil(2 * threads));
                Ok(pool::map(runs, |run| self.batches(run, None, Spread::Here))?.concat())
            }
            (_, sorted) => self.batches(places, sorted, Spread::OverColumns),
        }
    }

    /// `None` if the rows are best decoded in the order given.
    fn sorted_if_dense(&self, places: &[Place]) -> Option<Sorted> {
        if places.len() < 8 || places.len() > u32::MAX as usize || places.is_sorted_by(|a, b| a < b)
        {
            return None;
        }
        let mut sorted: Sorted = places.iter().copied().zip(0..).collect();
        sorted.sort_unstable_by_key(|(place, _)| {
            u64::from(place.fragment) << 32 | u64::from(place.offset)
        });
        let near_rows = NEAR_BITS / self.bound.values.iter().map(|bound| bound.value_bits).max()?;
        let near = |[(a, _), (b, _)]: &&[(Place, u32); 2]| {
            a.fragment == b.fragment && u64::from(b.offset - a.offset) <= near_rows
        };
        (4 * sorted.array_windows().filter(near).count() > sorted.len()).then_some(sorted)
    }

    /// One batch, or as many as it takes for each to fit Arrow's offsets and dictionary keys.
    fn batches(
        &self,
        places: &[Place],
        sorted: Option<Sorted>,
        spread: Spread,
    ) -> Result<Vec<RecordBatch>> {
        match self.batch(places, sorted, spread) {
            Err(error) if error.kind() == ErrorKind::Overflow && places.len() > 1 => {
                let halves = places.chunks(places.len().div_ceil(2));
                let halves = halves.map(|half| self.batches(half, None, spread));
                Ok(halves.collect::<Result<Vec<_>>>()?.concat())
            }
            batch => Ok(vec![batch?]),
        }
    }

    fn batch(
        &self,
        places: &[Place],
        sorted: Option<Sorted>,
        spread: Spread,
    ) -> Result<RecordBatch> {
        let Some(sorted) = sorted else { return self.plan.finish(&self.decode(places, spread)?) };
        let (mut distinct, mut order) = (Vec::with_capacity(sorted.len()), vec![0; sorted.len()]);
        for (place, request) in sorted {
            if distinct.last() != Some(&place) {
                distinct.push(place);
            }
            order[request as usize] = distinct.len() as u32 - 1;
        }
        let (decoded, order) = (self.decode(&distinct, spread)?, UInt32Array::from(order));
        let rearrange = |column: &ArrayRef| Ok(arrow_select::take::take(column, &order, None)?);
        let columns = match spread {
            Spread::Here => decoded.columns().iter().map(rearrange).collect::<Result<_>>()?,
            Spread::OverColumns => pool::map(decoded.columns(), rearrange)?,
        };
        let options = RecordBatchOptions::new().with_row_count(Some(order.len()));
        self.plan.finish(&RecordBatch::try_new_with_options(decoded.schema(), columns, &options)?)
    }

    fn decode(&self, places: &[Place], spread: Spread) -> Result<RecordBatch> {
        let offsets: Vec<u32> = places.iter().map(|place| place.offset).collect();
        let mut rest = &offsets[..];
        let rising = places.chunk_by(|a, b| a.fragment == b.fragment && a.offset < b.offset);
        let piece = |run: &[Place]| {
            let (own, later) = rest.split_at(run.len());
            rest = later;
            Piece { bound: self.bound.of(&run[0]), rows: Rows::Picked(own) }
        };
        self.dataset.decode(
            &self.plan.inputs,
            &rising.map(piece).collect::<Vec<_>>(),
            Vec::new(),
            spread,
        )
    }
}
