//! Writing rows: create, append, overwrite, and fragments written by many workers.

mod data_file;
mod distributed;
mod exclusive;
mod fragments;
mod options;
mod table;
mod uncommitted;
mod zone_map;

pub(crate) use data_file::{DataFileWriter, FileSettings};
pub use distributed::NewFragment;
pub(crate) use fragments::FragmentWriter;
pub use options::{WriteMode, WriteOptions, WriteProgress};
pub(crate) use uncommitted::Uncommitted;
