//! Changes that are made in two steps: first their files, and then a version.

use std::fmt;

use arrow_array::RecordBatchReader;

use super::Dataset;
use crate::{
    Result,
    change::{
        CompactOptions, MergeOptions, NewFragment, WriteOptions, add_columns, compact, delete,
        insert, merge, new_fragments,
        update::{self, Target},
    },
    commit::{OperationKind, Pending, RowCounts},
    query::Filter,
    snapshot::Snapshot,
};

/// The version that a change to rows made, and how many rows it touched.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Changed {
    pub dataset: Dataset,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl Changed {
    pub(super) fn of((snapshot, counts): (Snapshot, RowCounts)) -> Self {
        let RowCounts { inserted, updated, deleted } = counts;
        Self { dataset: Dataset::of(snapshot), inserted, updated, deleted }
    }
}

/// A change whose files are written, and which no reader sees until it is committed. Dropping it
/// removes the files that it wrote.
///
/// Each constructor takes the arguments of the [`Dataset`] method of its name, which is the same
/// change committed at once.
#[must_use]
pub struct Transaction(Pending);

impl Transaction {
    pub fn write(uri: &str, data: impl RecordBatchReader, options: &WriteOptions) -> Result<Self> {
        insert::write(uri, data, options).map(Self)
    }

    /// See [`Dataset::commit_fragments`]. The workers' files are never removed.
    pub fn of_fragments(
        uri: &str,
        fragments: Vec<NewFragment>,
        schema: Option<&arrow_schema::Schema>,
        read_version: Option<u64>,
        options: &WriteOptions,
    ) -> Result<Self> {
        new_fragments::gather(uri, fragments, schema, read_version, options).map(Self)
    }

    pub fn insert(
        base: &Dataset,
        data: impl RecordBatchReader,
        options: &WriteOptions,
    ) -> Result<Self> {
        insert::insert(&base.snapshot, data, options).map(Self)
    }

    pub fn delete(base: &Dataset, filter: impl Into<Filter>) -> Result<Self> {
        delete::matching(&base.snapshot, &filter.into()).map(Self)
    }

    pub fn update_where(
        base: &Dataset,
        values: &[(&str, &str)],
        filter: impl Into<Filter>,
    ) -> Result<Self> {
        update::update(&base.snapshot, values, &Target::Where(filter.into())).map(Self)
    }

    pub fn merge_insert(
        base: &Dataset,
        source: impl RecordBatchReader,
        options: &MergeOptions,
    ) -> Result<Self> {
        merge::prepare(source, options)?(&base.snapshot).map(Self)
    }

    pub fn add_columns(base: &Dataset, columns: &[(&str, &str)]) -> Result<Self> {
        add_columns::from_expressions(&base.snapshot, columns).map(Self)
    }

    pub fn compact_files(base: &Dataset, options: &CompactOptions) -> Result<Self> {
        Ok(Self(compact::compact(&base.snapshot, options)?.0))
    }

    /// `None` if there turned out to be nothing to do, so that committing makes no version.
    pub fn operation(&self) -> Option<OperationKind> {
        self.0.kind()
    }

    /// The version that it was worked out from. `None` if it creates the table.
    pub fn read_version(&self) -> Option<u64> {
        self.0.read_version()
    }

    pub fn rows_inserted(&self) -> u64 {
        self.0.counts.inserted
    }

    pub fn rows_updated(&self) -> u64 {
        self.0.counts.updated
    }

    pub fn rows_deleted(&self) -> u64 {
        self.0.counts.deleted
    }

    /// Makes it the next version, on top of whatever other writers have committed that it can
    /// follow. It is not worked out again: after a conflict, make another.
    pub fn commit(self) -> Result<Changed> {
        self.0.commit_counted().map(Changed::of)
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Transaction");
        shown.field("operation", &self.operation()).field("read_version", &self.read_version());
        shown.field("rows", &self.0.counts).finish()
    }
}
