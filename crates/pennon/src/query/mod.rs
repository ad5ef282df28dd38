//! A caller's request becomes a plan: candidate rows, a residual filter, an order and a limit.

mod candidates;
mod delta;
mod eligible;
mod explain;
mod filter;
mod nearest;
mod plan;
mod ranked;
mod scan;
mod sort;
mod storage;
mod take;
mod text;

pub use delta::Delta;
pub use filter::Filter;
pub use nearest::{Nearest, Query};
pub use scan::{Batches, Scan};
pub use sort::SortKey;
pub use storage::ColumnStorage;
pub(crate) use storage::column_storage;
pub(crate) use take::{take, take_batches};
pub use text::{Match, TEXT_QUERY_DEPTH, TextQuery, TextSearch};
pub(crate) use {
    nearest::usual_column as usual_vector_column,
    text::{take_texts, tokenizer, usual_columns as usual_text_columns},
};
