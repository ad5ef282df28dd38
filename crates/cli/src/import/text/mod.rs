//! CSV and JSON as people save them.
//!
//! Text is read twice. The first pass finds, for each column, the type that all of its values
//! have, so that a late value widens its column. The second builds batches.

mod args;
mod cell;
pub(super) mod csv;
mod csv_dialect;
mod csv_records;
mod decode;
pub(super) mod json;
mod json_records;
mod limits;
mod plan;
mod survey;

pub(super) use args::TextArgs;
