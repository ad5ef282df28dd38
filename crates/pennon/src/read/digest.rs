//! Going through rows of which nothing is returned. Each thread looks at a small batch as soon as it has
//! decoded it, while that is still in the processor's cache.

use arrow_array::RecordBatch;
use pennon_format::Rows;

use super::{
    Projection, Stop,
    bound::{Bound, bind},
    decode::{self, Piece, Spread},
    fragments_at_once, outputs,
};
use crate::{Result, pool::Pool, rows::FragmentRows, snapshot::Snapshot};

/// The bytes in a batch, and in a thread's turn. On an object store a turn is one batch.
const BATCH_BYTES: u64 = 256 << 10;
const TURN_BYTES: u64 = 4 << 20;

/// Shows `look` all the rows of `stops`, in any order and on any threads. A batch is of one fragment,
/// and comes with the rows that are deleted from that, some of which it may have.
pub(crate) fn digest(
    snapshot: &Snapshot,
    projection: &Projection,
    stops: &[Stop],
    look: impl Fn(&RecordBatch, Option<&FragmentRows>) -> Result<()> + Sync,
) -> Result<()> {
    let outputs = outputs(snapshot, projection)?;
    let (pool, batch_bytes) = match snapshot.root.store.is_remote() {
        true => (Pool::Waiting, TURN_BYTES),
        false => (Pool::Compute, BATCH_BYTES),
    };
    let read = |rows: &FragmentRows, bound: &Bound, ranks: std::ops::Range<u64>| {
        let row = |rank| rows.nth(rank).expect("it has so many");
        let span = row(ranks.start)..row(ranks.end - 1) + 1;
        let picked = rows.among(&span);
        let piece =
            Piece { bound, rows: picked.as_deref().map_or(Rows::Range(span), Rows::Picked) };
        outputs.finish(decode::decode(
            snapshot,
            &outputs.inputs,
            &[piece],
            Vec::new(),
            Spread::Here.into(),
        )?)
    };
    for stops in stops.chunks(fragments_at_once(snapshot)) {
        let positions: Vec<_> = stops.iter().map(|stop| stop.position).collect();
        let (bound, deleted) =
            (bind(snapshot, &outputs.inputs, &positions, false)?, snapshot.deleted(&positions)?);
        let turns = (0..stops.len()).flat_map(|at| {
            let (rows, size) = (stops[at].rows.len(), TURN_BYTES.div_ceil(bound[at].row_bytes));
            (0..rows).step_by(size as usize).map(move |first| (at, first..rows.min(first + size)))
        });
        pool.map(turns, |(at, ranks)| {
            let size = batch_bytes.div_ceil(bound[at].row_bytes);
            ranks.clone().step_by(size as usize).try_for_each(|first| {
                let batch = read(&stops[at].rows, &bound[at], first..ranks.end.min(first + size))?;
                look(&batch, deleted[at].as_ref())
            })
        })?;
    }
    Ok(())
}
