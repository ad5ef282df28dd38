//! Writing rows, by one writer or by many.

use std::collections::HashMap;

use arrow_array::RecordBatchReader;

use super::Dataset;
use crate::{
    Result,
    change::{NewFragment, WriteOptions, insert, new_fragments},
    commit::Pending,
};

impl Dataset {
    pub(super) fn committed(change: Pending) -> Result<Self> {
        change.commit().inspect(crate::history::cleanup_if_due).map(Self::of)
    }

    /// Writes a stream as one new version, and returns that version. Memory does not grow with
    /// the stream. If anything fails, the table is as it was.
    pub fn write(uri: &str, data: impl RecordBatchReader, options: &WriteOptions) -> Result<Self> {
        Self::committed(insert::write(uri, data, options)?)
    }

    /// Appends to this table, on top of whatever has been committed since this version, or
    /// overwrites it if that is the mode. The storage options and the session are this dataset's.
    pub fn insert(&self, data: impl RecordBatchReader, options: &WriteOptions) -> Result<Self> {
        Self::committed(insert::insert(&self.snapshot, data, options)?)
    }

    /// A worker's half of a write: data files, and no commit. The table need not exist yet.
    pub fn write_fragments(
        uri: &str,
        data: impl RecordBatchReader,
        options: &WriteOptions,
    ) -> Result<Vec<NewFragment>> {
        new_fragments::write(uri, data, options)
    }

    /// The coordinator's half: one version that holds all `fragments`, in that order.
    ///
    /// Give it the workers' options. `schema` is needed unless appending to a table that exists.
    /// `read_version` is the version that the job began from, for finding conflicts; by default
    /// the latest. After an error the fragments' files are still there.
    pub fn commit_fragments(
        uri: &str,
        fragments: Vec<NewFragment>,
        schema: Option<&arrow_schema::Schema>,
        read_version: Option<u64>,
        options: &WriteOptions,
    ) -> Result<Self> {
        Self::committed(new_fragments::gather(uri, fragments, schema, read_version, options)?)
    }

    /// Removes the files of fragments that will never be committed. Those that the latest
    /// version holds are left alone. After a commit whose outcome is unknown, do not call this:
    /// leave the files to cleanup.
    pub fn discard_fragments(
        uri: &str,
        fragments: &[NewFragment],
        options: &WriteOptions,
    ) -> Result<()> {
        new_fragments::discard(uri, fragments, options)
    }

    /// Replaces the rows and the table metadata, as exactly the version after `base`, or as the
    /// first. It fails if any other writer committed meanwhile. For the namespace crate.
    #[doc(hidden)]
    pub fn write_next_version(
        uri: &str,
        base: Option<&Self>,
        data: impl RecordBatchReader,
        metadata: &HashMap<String, String>,
        options: &WriteOptions,
    ) -> Result<Self> {
        Self::committed(insert::swap(
            uri,
            base.map(|base| &base.snapshot),
            data,
            metadata,
            options,
        )?)
    }
}
