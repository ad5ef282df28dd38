//! Changes to a table after its first write: rows, columns, metadata and compaction.
#![allow(unused_variables)]

use std::{collections::BTreeMap, time::Duration};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType, Schema};

use crate::{Dataset, Projection, Result};

/// How long to keep redoing a change that another writer's change has overtaken.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Retries {
    /// Attempts after the first. 10 by default.
    pub count: u32,
    /// No attempt starts later than this after the first. 30 seconds by default.
    pub timeout: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self { count: 10, timeout: Duration::from_secs(30) }
    }
}

/// The version that a change to rows made, and how many rows it touched.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Changed {
    pub dataset: Dataset,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

/// What becomes of a table row whose key is in the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenMatched {
    #[default]
    Keep,
    Update,
    /// Update where a condition on `source.` and `target.` columns holds.
    UpdateIf(String),
    Delete,
    Fail,
}

/// What becomes of a table row whose key is not in the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenNotInSource {
    #[default]
    Keep,
    Delete,
    DeleteIf(String),
}

/// How updated rows are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rewrite {
    #[default]
    Auto,
    Rows,
    Columns,
}

/// What [`Dataset::merge_insert`] does. By default, nothing.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// The key columns. If empty, the table's primary key.
    pub on: Vec<String>,
    pub when_matched: WhenMatched,
    /// Whether source rows whose key is not in the table are inserted.
    pub insert_unmatched: bool,
    pub when_not_in_source: WhenNotInSource,
    pub rewrite: Rewrite,
    pub retries: Retries,
}

impl MergeOptions {
    /// Updates the rows that match on these columns, and inserts the rest.
    pub fn upsert(on: impl IntoIterator<Item = impl Into<String>>) -> Self {
        todo!()
    }
}

/// A change to one column or nested field.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Alteration {
    pub path: String,
    pub name: Option<String>,
    pub nullable: Option<bool>,
    pub data_type: Option<DataType>,
}

impl Alteration {
    pub fn of(path: impl Into<String>) -> Self {
        todo!()
    }
}

/// Keys to set, or with `None` to remove.
pub type MetadataChanges = BTreeMap<String, Option<String>>;

/// How to compact. What is `None` comes from the table's `lance.compaction.*` settings, or a default.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CompactOptions {
    pub target_rows_per_fragment: Option<u64>,
    pub max_bytes_per_file: Option<u64>,
    pub materialize_deletions: Option<bool>,
    pub materialize_deletions_threshold: Option<f64>,
    pub excluded_fragment_ids: Vec<u32>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Compacted {
    pub dataset: Dataset,
    pub fragments_removed: u64,
    pub fragments_added: u64,
    pub files_removed: u64,
    pub files_added: u64,
}

impl Dataset {
    pub fn delete(&self, filter: &str, retries: Retries) -> Result<Changed> {
        todo!()
    }
    /// `values` pairs a column with a SQL expression.
    pub fn update(
        &self,
        values: &[(&str, &str)],
        filter: Option<&str>,
        retries: Retries,
    ) -> Result<Changed> {
        todo!()
    }
    pub fn merge_insert(
        &self,
        source: impl RecordBatchReader,
        options: &MergeOptions,
    ) -> Result<Changed> {
        todo!()
    }
    /// `columns` pairs a new name with a SQL expression.
    pub fn add_columns(&self, columns: &[(&str, &str)]) -> Result<Self> {
        todo!()
    }
    /// `compute` is called on this thread with batches of `read`, and returns the new columns.
    /// Without `schema`, the first result gives it.
    pub fn add_columns_with(
        &self,
        read: &Projection,
        batch_size: Option<usize>,
        schema: Option<&Schema>,
        compute: impl FnMut(RecordBatch) -> std::result::Result<RecordBatch, ArrowError>,
    ) -> Result<Self> {
        todo!()
    }
    /// `data` has one row for each of the table's, in order.
    pub fn add_columns_from(&self, data: impl RecordBatchReader) -> Result<Self> {
        todo!()
    }
    pub fn add_null_columns(&self, columns: &Schema) -> Result<Self> {
        todo!()
    }
    /// pylance's `merge`: adds the columns of `data` by a left join.
    pub fn add_columns_by_key(
        &self,
        data: impl RecordBatchReader,
        left_on: &str,
        right_on: &str,
    ) -> Result<Self> {
        todo!()
    }
    pub fn alter_columns(&self, alterations: &[Alteration]) -> Result<Self> {
        todo!()
    }
    pub fn drop_columns(&self, paths: &[&str]) -> Result<Self> {
        todo!()
    }
    pub fn update_metadata(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        todo!()
    }
    pub fn update_config(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        todo!()
    }
    pub fn update_schema_metadata(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        todo!()
    }
    /// `changes` is keyed by column path.
    pub fn update_field_metadata(
        &self,
        changes: &BTreeMap<String, MetadataChanges>,
        replace: bool,
    ) -> Result<Self> {
        todo!()
    }
    pub fn metadata(&self) -> BTreeMap<String, String> {
        todo!()
    }
    pub fn config(&self) -> BTreeMap<String, String> {
        todo!()
    }
    pub fn compact_files(&self, options: &CompactOptions) -> Result<Compacted> {
        todo!()
    }
}
