//! Reading rows: scans and takes.
//!
//! A [`Projection`] is checked against the table once, giving a `plan` and its `inputs`. Those
//! are `bound` to the files of each fragment that is read. A scan or a take then comes down to
//! a list of pieces, each some rows of one fragment, which `decode` turns into one batch.

mod batches;
mod bound;
mod cache;
mod containers;
mod decode;
mod deleted;
mod descriptors;
mod file;
mod id_index;
mod inputs;
mod locate;
mod nested;
mod plan;
mod projection;
mod prune;
mod scan;
mod source;
mod storage;
mod take;
mod task;
mod tasks;
mod views;
pub(crate) mod zone_map;

pub use batches::Batches;
pub(crate) use cache::Caches;
pub(crate) use descriptors::SharedFile;
pub(crate) use file::{check_rows, rows_in_file};
pub use locate::RowKeys;
pub(crate) use nested::assemble;
pub(crate) use projection::Selection;
pub use projection::{Projection, ROW_ADDRESS, ROW_ID};
pub use scan::Scan;
pub(crate) use source::FileSource;
pub use storage::ColumnStorage;
pub(crate) use views::apply as with_views;
