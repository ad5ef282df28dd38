//! Row addresses: a fragment's id in the high 32 bits, and a physical offset in the low.

use arrow_array::{RecordBatch, cast::AsArray, types::UInt64Type};

use crate::ROW_ADDRESS;

pub(crate) fn of(fragment: u64, offset: u32) -> u64 {
    fragment << 32 | u64::from(offset)
}

pub(crate) fn fragment(address: u64) -> u32 {
    (address >> 32) as u32
}

pub(crate) fn offset(address: u64) -> u32 {
    address as u32
}

/// The addresses of a batch that was read with them.
pub(crate) fn column(batch: &RecordBatch) -> &[u64] {
    batch[ROW_ADDRESS].as_primitive::<UInt64Type>().values()
}
