//! The rows that a search has found, or a sort has chosen, in the order in which they are returned.

use std::{collections::HashMap, iter::from_fn, sync::Arc};

use arrow_array::{ArrayRef, Float32Array, Int32Array, UInt64Array};
use pennon_text::Hit;
use pennon_vector::Candidate;

use super::plan::Limit;
use crate::{
    Result, interrupt,
    read::{self, BatchBounds, BatchStream, Projection},
    snapshot::Snapshot,
};

/// Added to each rank, so that a first place alone does not outweigh two good ones. It is the usual
/// number, from Cormack, Clarke and Büttcher (2009).
const RANK_OFFSET: f64 = 60.0;

#[derive(Clone)]
pub(super) struct Ranked {
    pub addresses: Vec<u64>,
    /// The columns that [`Scores`](crate::read::Scores) lists.
    scores: Vec<ArrayRef>,
}

fn page<T>(rows: &[T], mut limit: Limit) -> &[T] {
    let wanted = limit.pass(rows.len() as u64);
    &rows[wanted.start as usize..wanted.end as usize]
}

fn floats<T>(rows: &[T], value: impl Fn(&T) -> Option<f32>) -> ArrayRef {
    Arc::new(Float32Array::from_iter(rows.iter().map(value)))
}

impl Ranked {
    pub(super) fn of_addresses(addresses: Vec<u64>) -> Self {
        Self { addresses, scores: Vec::new() }
    }

    /// The rows at these places, which it has.
    pub(super) fn picked(&self, places: &[u64]) -> Result<Self> {
        let addresses = places.iter().map(|&at| self.addresses[at as usize]).collect();
        let places = UInt64Array::from(places.to_vec());
        Ok(Self {
            addresses,
            scores: arrow_select::take::take_arrays(&self.scores, &places, None)?,
        })
    }

    /// From the rows of each query. The limit is for each too.
    pub(super) fn of_vectors(found: &[Vec<Candidate>], is_batch: bool, limit: Limit) -> Self {
        let each =
            (0..).zip(found).map(|(query, own)| page(own, limit).iter().map(move |it| (query, it)));
        let rows: Vec<_> = each.flatten().collect();
        let queries = || Arc::new(Int32Array::from_iter_values(rows.iter().map(|it| it.0))) as _;
        let scores =
            is_batch.then(queries).into_iter().chain([floats(&rows, |it| Some(it.1.distance))]);
        Self { addresses: rows.iter().map(|it| it.1.row).collect(), scores: scores.collect() }
    }

    pub(super) fn of_text(hits: &[Hit], limit: Limit) -> Self {
        let hits = page(hits, limit);
        let addresses = hits.iter().map(|hit| hit.row).collect();
        Self { addresses, scores: vec![floats(hits, |hit| Some(hit.score))] }
    }

    /// Two rankings, fused by the sum of each row's reciprocal ranks.
    pub(super) fn fused(near: &[Candidate], hits: &[Hit], limit: Limit) -> Self {
        let mut all = HashMap::<u64, (f64, [Option<f32>; 2])>::new();
        let near = near.iter().map(|it| (it.row, 0, it.distance)).zip(1..);
        for ((row, side, value), rank) in
            near.chain(hits.iter().map(|it| (it.row, 1, it.score)).zip(1..))
        {
            let (relevance, values) = all.entry(row).or_default();
            *relevance += 1.0 / (RANK_OFFSET + f64::from(rank));
            values[side] = Some(value);
        }
        let mut rows: Vec<_> = all.into_iter().collect();
        rows.sort_unstable_by(|a, b| b.1.0.total_cmp(&a.1.0).then(a.0.cmp(&b.0)));
        let rows = page(&rows, limit);
        let sides = [0, 1].map(|side| floats(rows, |(_, (_, values))| values[side]));
        let scores = sides.into_iter().chain([floats(rows, |(_, (own, _))| Some(*own as f32))]);
        Self { addresses: rows.iter().map(|(row, _)| *row).collect(), scores: scores.collect() }
    }

    /// Each is read when it is asked for. Blobs come as descriptors.
    pub(super) fn batches(
        self,
        snapshot: &Snapshot,
        projection: Projection,
        bounds: BatchBounds,
    ) -> BatchStream {
        let (Self { addresses, scores }, snapshot, mut done) = (self, snapshot.clone(), 0);
        Box::new(from_fn(move || {
            let rest = addresses.get(done..).filter(|rest| !rest.is_empty())?;
            let scores: Vec<_> = scores.iter().map(|all| all.slice(done, rest.len())).collect();
            let batch = interrupt::check()
                .and_then(|()| read::take_first(&snapshot, rest, &scores, &projection, bounds));
            Some(batch.inspect(|batch| done += batch.num_rows()))
        }))
    }
}
