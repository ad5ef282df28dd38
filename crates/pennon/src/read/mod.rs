//! Reading rows: scans and takes.

use std::ops::Range;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;

use crate::{Dataset, FragmentInfo, Result};

/// The name of the column of row ids.
pub const ROW_ID: &str = "_rowid";
/// The name of the column of row addresses: `fragment id << 32 | physical offset`.
pub const ROW_ADDRESS: &str = "_rowaddr";

/// The columns that a read returns. The default is all of the table's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Projection {}

impl Projection {
    pub fn all() -> Self {
        Self::default()
    }
    /// Columns, nested fields (`a.b`), `_rowid` or `_rowaddr`, each returned under the name given.
    pub fn columns(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        todo!()
    }
    /// Pairs of an output name and a SQL expression.
    pub fn expressions(
        named: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        todo!()
    }
    /// Adds `_rowid` after the other columns.
    pub fn with_row_id(self) -> Self {
        todo!()
    }
    /// Adds `_rowaddr`, last.
    pub fn with_row_address(self) -> Self {
        todo!()
    }
    /// The schema to return, which may differ from the natural one only by views.
    pub fn output_schema(self, schema: SchemaRef) -> Self {
        todo!()
    }
}

/// A read of rows in table order.
#[derive(Debug, Clone)]
pub struct Scan {}

impl Scan {
    pub fn project(self, projection: Projection) -> Self {
        todo!()
    }
    /// Keeps the rows for which a SQL condition is true. A second call adds a condition.
    pub fn filter(self, sql: impl Into<String>) -> Self {
        todo!()
    }
    pub fn limit(self, rows: u64) -> Self {
        todo!()
    }
    pub fn offset(self, rows: u64) -> Self {
        todo!()
    }
    /// The most rows in a batch.
    pub fn batch_size(self, rows: usize) -> Self {
        todo!()
    }
    /// The size in bytes that batches aim to stay under.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        todo!()
    }
    /// Reads only these fragments, in this order.
    pub fn fragments(self, ids: impl IntoIterator<Item = u32>) -> Self {
        todo!()
    }
    /// Reads only these physical rows of one fragment.
    pub fn fragment_rows(self, id: u32, rows: Range<u64>) -> Self {
        todo!()
    }
    /// Whether statistics may be used to skip rows. On by default.
    pub fn pruning(self, on: bool) -> Self {
        todo!()
    }
    pub fn schema(&self) -> Result<SchemaRef> {
        todo!()
    }
    pub fn batches(&self) -> Result<Batches> {
        todo!()
    }
    /// Every batch, in memory at once.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        todo!()
    }
    pub fn count(&self) -> Result<u64> {
        todo!()
    }
    /// The fragments that statistics cannot rule out for the filter.
    pub fn candidate_fragments(&self) -> Result<Vec<FragmentInfo>> {
        todo!()
    }
}

/// The batches of a scan, decoded a little ahead of the consumer. `Send + 'static`.
pub struct Batches {}

impl Batches {
    pub fn schema(&self) -> SchemaRef {
        todo!()
    }
    /// The same batches behind Arrow's trait.
    pub fn into_reader(self) -> Box<dyn RecordBatchReader + Send> {
        todo!()
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;
    fn next(&mut self) -> Option<Self::Item> {
        todo!()
    }
}

/// Rows to take, in any order and with repeats.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum RowKeys<'a> {
    /// Positions among the rows that a scan returns.
    Indices(&'a [u64]),
    /// Values of `_rowid`.
    Ids(&'a [u64]),
    /// Values of `_rowaddr`.
    Addresses(&'a [u64]),
}

/// How one top-level column is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnStorage {
    pub name: String,
    pub bytes: u64,
    pub encodings: Vec<String>,
}

impl Dataset {
    pub fn scan(&self) -> Scan {
        todo!()
    }
    /// The rows at `indices`, as one batch.
    pub fn take(&self, indices: &[u64], projection: &Projection) -> Result<RecordBatch> {
        todo!()
    }
    /// The rows named, in that order, in one or more batches.
    pub fn take_batches(&self, rows: RowKeys, projection: &Projection) -> Result<Vec<RecordBatch>> {
        todo!()
    }
    /// The address of each row named; `None` for an id or address that no live row has.
    pub(crate) fn addresses(&self, rows: RowKeys) -> Result<Vec<Option<u64>>> {
        todo!()
    }
    pub fn column_storage(&self) -> Result<Vec<ColumnStorage>> {
        todo!()
    }
    /// Builds Lance's `ZONEMAP` index, the only `kind` there is so far.
    pub fn create_scalar_index(
        &self,
        column: &str,
        kind: &str,
        name: Option<&str>,
        replace: bool,
    ) -> Result<Self> {
        todo!()
    }
}
