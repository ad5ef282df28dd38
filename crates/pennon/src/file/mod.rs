//! Any Lance file, of data or of an index, as it is read and written through a store.

mod descriptors;
mod reader;
mod source;
mod uncommitted;
mod writer;

pub(crate) use descriptors::{KEPT_OPEN, SharedFile};
pub(crate) use reader::{OpenFile, check_rows, rows_in_file};
pub(crate) use source::{FileSource, fetch};
pub(crate) use uncommitted::Uncommitted;
pub(crate) use writer::LanceFileWriter;
