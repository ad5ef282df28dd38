//! The rows that a search has found, in the order in which they are returned.

use std::{iter::from_fn, sync::Arc};

use arrow_array::{ArrayRef, Float32Array, Int32Array};
use pennon_vector::Candidate;

use super::plan::Limit;
use crate::{
    interrupt,
    read::{self, BatchBounds, BatchStream, Projection, Scores},
    snapshot::Snapshot,
};

#[derive(Default)]
pub(super) struct Ranked {
    pub addresses: Vec<u64>,
    queries: Vec<i32>,
    distances: Vec<f32>,
}

impl Ranked {
    /// From the rows of each query. The limit is for each too.
    pub(super) fn new(found: Vec<Vec<Candidate>>, limit: Limit) -> Self {
        let mut all = Self::default();
        for (query, rows) in (0..).zip(found) {
            let wanted = { limit }.pass(rows.len() as u64);
            for Candidate { distance, row, .. } in &rows[wanted.start as usize..wanted.end as usize]
            {
                all.addresses.push(*row);
                all.queries.push(query);
                all.distances.push(*distance);
            }
        }
        all
    }

    /// Each is read when it is asked for. Blobs come as descriptors.
    pub(super) fn batches(
        self,
        snapshot: &Snapshot,
        projection: Projection,
        bounds: BatchBounds,
    ) -> BatchStream {
        let (Self { addresses, queries, distances }, snapshot) = (self, snapshot.clone());
        let mut scores: Vec<ArrayRef> = vec![Arc::new(Float32Array::from(distances))];
        if projection.scores == Scores::OfBatch {
            scores.insert(0, Arc::new(Int32Array::from(queries)));
        }
        let mut done = 0;
        Box::new(from_fn(move || {
            let rest = addresses.get(done..).filter(|rest| !rest.is_empty())?;
            let scores: Vec<_> = scores.iter().map(|all| all.slice(done, rest.len())).collect();
            let batch = interrupt::check()
                .and_then(|()| read::take_first(&snapshot, rest, &scores, &projection, bounds));
            Some(batch.inspect(|batch| done += batch.num_rows()))
        }))
    }
}
