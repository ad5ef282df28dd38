//! The sizes of batches, and the bounds on what a text file may hold.

pub(super) const BATCH_ROWS: usize = 4096;
pub(super) const BATCH_BYTES: usize = 16 << 20;
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;
pub(super) const MAX_COLUMNS: usize = 100_000;
