//! Writing rows to data files and new fragments, which no version holds yet.

mod data_file;
mod fragments;
mod progress;

pub(crate) use data_file::{DataFileWriter, FileSettings};
pub(crate) use fragments::FragmentWriter;
pub use fragments::WriteProgress;
pub(crate) use progress::report;
pub use progress::{Progress, with_progress};
