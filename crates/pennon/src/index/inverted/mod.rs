//! `INVERTED`: for each term of a text, the rows that have it.
//!
//! `metadata.lance` has the options and lists the partitions. Each of those has three files: its terms,
//! its documents, and a row of lists for each term.

mod build;
mod layout;
mod partition;
mod row_ids;
mod segment;
mod texts;

pub(super) use build::build;
pub(crate) use build::{absorb, read_passage};
pub(super) use layout::Details;
pub use layout::TextOptions;
pub(crate) use partition::TermList;
pub(crate) use row_ids::RowIds;
pub(super) use segment::Inverted;
pub(crate) use segment::TextSegment;
pub(crate) use texts::{holds_text, lead_to_text, texts};
