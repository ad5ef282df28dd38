//! Indices: which a table has, how a segment is built, and what they say of a condition.
//!
//! An index is only ever a faster way to the answer that a scan gives. It is made of segments, each
//! of which is believed for the fragments that it covers and no others. A segment never changes:
//! it is replaced by one that is built from the table's rows.

mod bitmap;
mod bloom;
mod btree;
mod build;
mod catalogue;
mod describe;
mod file;
mod inverted;
mod kind;
mod lookup;
mod ngram;
mod postings;
mod reuse;
mod segment;
mod sort;
mod vector;
mod zone_map;

pub use build::{IndexProgress, IndexStage};
pub(crate) use build::{Recipe, new_pattern, new_segment};
pub(crate) use catalogue::{Catalogue, Listed};
pub use describe::{IndexInfo, IndexSegment};
pub(crate) use describe::{describe, statistics};
pub use inverted::TextOptions;
pub(crate) use inverted::{
    RowIds, TermList, TextSegment, absorb, holds_text, lead_to_text, read_passage, texts,
};
pub use kind::IndexKind;
pub(crate) use kind::Parameters;
pub(crate) use lookup::{Lookup, Note};
pub(crate) use sort::{Sorter, words};
pub use vector::VectorOptions;
pub(crate) use vector::{VectorPlan, VectorSegment};
pub(crate) use zone_map::Search as ZoneSearch;
