//! Row addresses: a fragment's id in the high 32 bits, and a physical offset in the low.

use arrow_array::{RecordBatch, cast::AsArray, types::UInt64Type};

/// The name of the column of row ids.
pub const ROW_ID: &str = "_rowid";
/// The name of the column of row addresses: `fragment id << 32 | physical offset`.
pub const ROW_ADDRESS: &str = "_rowaddr";
/// The name of the column of positions among the table's rows, as a take counts them.
pub const ROW_OFFSET: &str = "_rowoffset";
/// The name of the column of the versions that wrote each row first. It needs stable row ids.
pub const ROW_CREATED_AT: &str = "_row_created_at_version";
/// The name of the column of the versions that changed each row last. It needs stable row ids.
pub const ROW_UPDATED_AT: &str = "_row_last_updated_at_version";

/// A row of one version, live or not. These sort in table order. A manifest is checked to have no more fragments, nor
/// a fragment more rows, than 32 bits count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StoredRow {
    /// The fragment's position in the manifest.
    pub fragment: u32,
    pub offset: u32,
}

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
