//! Chosen rows, in the order asked for. There is nothing to plan.

use arrow_array::RecordBatch;

use crate::{
    Result,
    blob::Conversion,
    read::{self, Projection},
    snapshot::{RowKeys, Snapshot},
};

pub(crate) fn take(
    snapshot: &Snapshot,
    rows: RowKeys,
    projection: &Projection,
) -> Result<RecordBatch> {
    match Conversion::new(snapshot, projection)? {
        Some(blobs) => blobs.apply(&read::take(snapshot, rows, &blobs.descriptors)?),
        None => read::take(snapshot, rows, projection),
    }
}

pub(crate) fn take_batches(
    snapshot: &Snapshot,
    rows: RowKeys,
    projection: &Projection,
) -> Result<Vec<RecordBatch>> {
    let Some(blobs) = Conversion::new(snapshot, projection)? else {
        return read::take_batches(snapshot, rows, projection);
    };
    let batches = read::take_batches(snapshot, rows, &blobs.descriptors)?;
    batches.iter().map(|batch| blobs.apply(batch)).collect()
}
