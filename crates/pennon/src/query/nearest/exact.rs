//! Measuring rows in the table's own data.

use std::sync::Mutex;

use arrow_array::RecordBatch;
use pennon_vector::{Target, Vectors};

use super::{Best, Search};
use crate::{
    Error, Result,
    error::check_count,
    interrupt,
    pool::lock,
    read::{self, Stop},
    rows::address,
    snapshot::RowKeys,
};

/// Scattered rows are fetched so many at a time.
const AT_ONCE: usize = 4096;

fn vectors_in(batch: &RecordBatch) -> Result<Vectors> {
    Vectors::of(batch.column(0)).ok_or_else(|| Error::corrupt("a column of vectors holds none"))
}

/// Offers every live row of `stops` to each of `queries`. They are read once for all.
pub(super) fn scan<'a>(
    search: &Search,
    stops: &[Stop],
    queries: impl IntoIterator<Item = &'a Mutex<Best>>,
) -> Result<()> {
    let queries = queries.into_iter().take_while(|_| !stops.is_empty());
    let queries: Vec<_> = queries.map(|best| (lock(best).targets.clone(), best)).collect();
    if queries.is_empty() {
        return Ok(());
    }
    let projection = search.column.projection.clone().with_row_address();
    read::digest(search.snapshot, &projection, stops, |batch, deleted| {
        let (vectors, addresses) = (vectors_in(batch)?, address::column(batch));
        let (mut room, mut distances) = (vec![0.0; vectors.shape.width], Vec::new());
        for (targets, best) in &queries {
            interrupt::check()?;
            distances.clear();
            distances.extend(
                (0..addresses.len())
                    .map(|row| Target::distance_to_row(targets, &vectors, row, &mut room)),
            );
            let mut best = lock(best);
            for (row, distance) in addresses.iter().zip(&distances) {
                if *distance <= best.rows.bar()
                    && !deleted.is_some_and(|it| it.contains(address::offset(*row)))
                {
                    best.offer(*row, *distance);
                }
            }
        }
        Ok(())
    })
}

/// The distances of the live rows at these addresses.
pub(super) fn measure(search: &Search, targets: &[Target], addresses: &[u64]) -> Result<Vec<f32>> {
    let (mut room, mut distances) = (vec![0.0; search.column.shape.width], Vec::new());
    for addresses in addresses.chunks(AT_ONCE) {
        let rows = RowKeys::Addresses(addresses);
        for batch in read::take_batches(search.snapshot, rows, &search.column.projection)? {
            let vectors = vectors_in(&batch)?;
            distances.extend(
                (0..batch.num_rows())
                    .map(|row| Target::distance_to_row(targets, &vectors, row, &mut room)),
            );
        }
        interrupt::check()?;
    }
    check_count("the rows of a shortlist", distances.len() as u64, addresses.len() as u64)?;
    Ok(distances)
}
