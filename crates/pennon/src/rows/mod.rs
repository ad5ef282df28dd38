//! "These rows": addresses, sets of them, and the way from stable ids to them.

pub(crate) mod address;
mod containers;
mod fragment_rows;
mod id_index;
mod set;
mod treemap;

pub(crate) use address::StoredRow;
pub use address::{ROW_ADDRESS, ROW_CREATED_AT, ROW_ID, ROW_OFFSET, ROW_UPDATED_AT};
pub(crate) use fragment_rows::FragmentRows;
pub(crate) use id_index::IdIndex;
pub use set::RowSet;
pub(crate) use set::RowSetBuilder;
pub(crate) use treemap::{runs_of, treemap_of};
