//! Changes that are made in two steps: first their files, and then a version.

use std::{fmt, time::Duration};

use arrow_array::RecordBatchReader;

use super::Dataset;
use crate::{
    Result,
    change::{
        CompactOptions, EditOptions, Growth, MergeOptions, NewFragment, TransactionInfo,
        WriteOptions, WrittenEdits, add_columns, compact, delete, edits, given, insert, merge,
        new_fragments,
        update::{self, Target},
    },
    commit::{COMMIT_MESSAGE, OperationKind, Pending, RowCounts, last_in_sequence, sequence_key},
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
        crate::history::cleanup_if_due(&snapshot);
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

    /// A change that was described, out of workers' files, which are never removed. It is checked
    /// against those files and its read version, so that it cannot make a broken table. The mode of
    /// `options` is not used.
    pub fn of_info(uri: &str, info: &TransactionInfo, options: &WriteOptions) -> Result<Self> {
        given::check(uri, info, options).map(Self)
    }

    /// All that workers have made of `base` with [`Dataset::write_edits`]. Their files are never removed.
    /// If it adds both columns and rows, the columns are committed at once, in a version of their own.
    pub fn of_edits(
        base: &Dataset,
        written: &[WrittenEdits],
        options: &EditOptions,
    ) -> Result<Self> {
        edits::gather(&base.snapshot, written, options).map(Self)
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
        merge::prepare(&base.snapshot.session, source, options)?(&base.snapshot).map(Self)
    }

    pub fn add_columns(base: &Dataset, columns: &[(&str, &str)]) -> Result<Self> {
        add_columns::from_expressions(&base.snapshot, base.scan(), columns).map(Self)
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

    /// Keeps a text in the record of the commit, under `key`.
    pub fn with_property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.terms.properties.insert(key.into(), value.into());
        self
    }

    pub fn with_message(self, message: impl Into<String>) -> Self {
        self.with_property(COMMIT_MESSAGE, message)
    }

    /// Makes it number `number` of the sequence `name`, which the table's settings remember. Its commit
    /// fails as `AlreadyExists` unless every number committed before was lower, so a writer that starts
    /// again cannot repeat itself.
    pub fn numbered(mut self, name: &str, number: u64) -> Self {
        self.0.terms.sequence = Some((sequence_key(name), number));
        self
    }

    /// Makes any version after its read version a conflict.
    pub fn exclusive(mut self) -> Self {
        self.0.terms.exclusive = true;
        self
    }

    /// Gives up once other writers have kept ahead of it for this long.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.0.terms.timeout = Some(timeout);
        self
    }

    /// Keeps its files, and describes it for [`of_info`](Self::of_info), in any process. `None` if
    /// there is nothing to do.
    pub fn into_info(self) -> Result<Option<TransactionInfo>> {
        given::hand_over(self.0)
    }

    /// Makes it the next version, on top of whatever other writers have committed that it can
    /// follow. It is not worked out again: after a conflict, make another.
    pub fn commit(self) -> Result<Changed> {
        self.0.commit_counted().map(Changed::of)
    }
}

impl Dataset {
    /// The transaction that made a version, whoever wrote it, unless its record is gone.
    pub fn read_transaction(&self, version: u64) -> Result<Option<TransactionInfo>> {
        given::read(&self.snapshot, version)
    }

    /// Whether this version only added rows.
    pub fn growth(&self) -> Result<Growth> {
        given::growth::of(&self.snapshot)
    }

    /// The highest that a [numbered](Transaction::numbered) transaction had, up to this version.
    pub fn last_number(&self, name: &str) -> Result<Option<u64>> {
        last_in_sequence(&self.snapshot.manifest, &sequence_key(name))
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Transaction");
        shown.field("operation", &self.operation()).field("read_version", &self.read_version());
        shown.field("rows", &self.0.counts).finish()
    }
}
