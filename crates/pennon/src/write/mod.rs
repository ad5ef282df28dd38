//! Writing rows: create, append, overwrite, and fragments written by many workers.

mod exclusive;

use std::{collections::HashMap, sync::Arc};

use arrow_array::RecordBatchReader;
use arrow_schema::Schema;

use crate::{Dataset, FileVersion, Result};

/// What to do about a table that exists. All three create one that does not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Fail.
    #[default]
    Create,
    Append,
    Overwrite,
}

/// How far a write has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteProgress {
    pub rows: u64,
    pub bytes: u64,
    pub files: u64,
}

/// How to write.
#[derive(Clone)]
#[non_exhaustive]
pub struct WriteOptions {
    pub mode: WriteMode,
    pub max_rows_per_file: u64,
    /// A file is closed once it has passed this size.
    pub max_bytes_per_file: u64,
    /// By default an existing table's, or 2.2.
    pub file_version: Option<FileVersion>,
    /// Gives a new table row ids that survive updates and compaction.
    pub stable_row_ids: bool,
    /// Smaller files that are slower to write and to read.
    pub favour_size: bool,
    /// Settings of a cloud store, under pylance's keys.
    pub storage_options: HashMap<String, String>,
    /// Called on the writing thread as batches are taken in.
    pub progress: Option<Arc<dyn Fn(WriteProgress) + Send + Sync>>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        WriteMode::Create.into()
    }
}

impl From<WriteMode> for WriteOptions {
    fn from(mode: WriteMode) -> Self {
        todo!()
    }
}

/// A fragment whose files are written, but which is in no version yet.
#[derive(Debug, Clone)]
pub struct NewFragment {}

impl NewFragment {
    pub fn rows(&self) -> u64 {
        todo!()
    }
    pub fn to_bytes(&self) -> Vec<u8> {
        todo!()
    }
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        todo!()
    }
}

impl Dataset {
    /// Writes a stream as one new version, and returns that version.
    pub fn write(uri: &str, data: impl RecordBatchReader, options: &WriteOptions) -> Result<Self> {
        todo!()
    }
    /// Appends to this table; `options.mode` may also be `Overwrite`.
    pub fn insert(&self, data: impl RecordBatchReader, options: &WriteOptions) -> Result<Self> {
        todo!()
    }
    /// A worker's half of a write: data files, and no commit.
    pub fn write_fragments(
        uri: &str,
        data: impl RecordBatchReader,
        options: &WriteOptions,
    ) -> Result<Vec<NewFragment>> {
        todo!()
    }
    /// The coordinator's half: one version holding all `fragments`. Give it the workers' options.
    /// `schema` is needed unless appending to a table that exists. `read_version` is the version
    /// that the job began from, for finding conflicts; by default the latest.
    pub fn commit_fragments(
        uri: &str,
        fragments: Vec<NewFragment>,
        schema: Option<&Schema>,
        read_version: Option<u64>,
        options: &WriteOptions,
    ) -> Result<Self> {
        todo!()
    }
    /// Removes the files of fragments that will never be committed.
    pub fn discard_fragments(
        uri: &str,
        fragments: &[NewFragment],
        options: &WriteOptions,
    ) -> Result<()> {
        todo!()
    }
}
