//! A caller's request becomes a plan: candidate rows, a residual filter, an order and a limit.

mod candidates;
mod explain;
mod filter;
mod nearest;
mod plan;
mod ranked;
mod scan;
mod storage;
mod take;

pub use filter::Filter;
pub use nearest::{Nearest, Query};
pub use scan::{Batches, Scan};
pub use storage::ColumnStorage;
pub(crate) use storage::column_storage;
pub(crate) use take::{take, take_batches};
