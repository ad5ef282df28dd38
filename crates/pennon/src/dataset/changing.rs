//! Changing rows, columns and metadata.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Schema};

use super::{Changed, Dataset};
use crate::{
    Result,
    change::{
        Alteration, CompactOptions, MergeOptions, MetadataChanges, NewColumns, Retries,
        add_columns, alter_columns, compact, delete, join_columns, merge,
        metadata::{self, Map},
        update::{self, Target},
    },
    query::Filter,
    read::Projection,
    snapshot::RowKeys,
};

/// The version that a compaction made, or the same one if there was nothing to do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Compacted {
    pub dataset: Dataset,
    pub fragments_removed: u64,
    pub fragments_added: u64,
    /// Data files and deletion files that the new version does without.
    pub files_removed: u64,
    pub files_added: u64,
}

impl Dataset {
    /// Deletes the rows that pass a filter: SQL text, an expression or a [`Filter`].
    pub fn delete(&self, filter: impl Into<Filter>, retries: Retries) -> Result<Changed> {
        let filter = filter.into();
        let retries = retries.for_filter(&filter, &self.snapshot);
        retries.commit(&self.snapshot, |at| delete::matching(at, &filter)).map(Changed::of)
    }

    /// Deletes the rows that have these addresses in this version. If another writer has changed
    /// one of them since, that is a conflict. If there are none, there is no new version.
    pub fn delete_rows(&self, addresses: &[u64]) -> Result<Changed> {
        delete::at(&self.snapshot, addresses)?.commit_counted().map(Changed::of)
    }

    /// Sets each column of `values` to its SQL expression, in the rows that pass `filter`.
    /// Every expression sees the row as it was. If no row passes, there is no new version.
    ///
    /// Updated rows move to the end of the table, unless there is no filter, or the table has a
    /// blob column that is not being set: then only the columns set are rewritten.
    pub fn update(
        &self,
        values: &[(&str, &str)],
        filter: Option<&str>,
        retries: Retries,
    ) -> Result<Changed> {
        if let Some(sql) = filter {
            return self.update_where(values, sql, retries);
        }
        let attempt = |at: &_| update::update(at, values, &Target::All);
        retries.commit(&self.snapshot, attempt).map(Changed::of)
    }

    /// Like [`update`](Self::update), with any kind of filter.
    pub fn update_where(
        &self,
        values: &[(&str, &str)],
        filter: impl Into<Filter>,
        retries: Retries,
    ) -> Result<Changed> {
        let filter = filter.into();
        let (retries, rows) = (retries.for_filter(&filter, &self.snapshot), Target::Where(filter));
        retries.commit(&self.snapshot, |at| update::update(at, values, &rows)).map(Changed::of)
    }

    /// Like [`update`](Self::update), for the rows that have these addresses in this version. If
    /// another writer has changed one of them since, that is a conflict.
    pub fn update_rows(&self, values: &[(&str, &str)], addresses: &[u64]) -> Result<Changed> {
        let rows = Target::Among(self.row_set(RowKeys::Addresses(addresses))?);
        update::update(&self.snapshot, values, &rows)?.commit_counted().map(Changed::of)
    }

    /// Updates, inserts and deletes rows in one version, by matching keys with those of `source`.
    ///
    /// A key with a null in it matches nothing. The source may omit columns and fields of
    /// structs, and each of its batches may omit others: updated rows keep their values there, and
    /// inserted rows get nulls.
    pub fn merge_insert(
        &self,
        source: impl RecordBatchReader,
        options: &MergeOptions,
    ) -> Result<Changed> {
        let merge = merge::prepare(&self.snapshot.session, source, options)?;
        options.retries_on(&self.snapshot).commit(&self.snapshot, merge).map(Changed::of)
    }

    /// Adds a column for each pair of a name and a SQL expression. Plain nulls write no data.
    pub fn add_columns(&self, columns: &[(&str, &str)]) -> Result<Self> {
        self.add_columns_of(NewColumns::Expressions(columns))
    }

    /// Adds columns in any of the ways that have methods of their own.
    pub fn add_columns_of(&self, columns: NewColumns) -> Result<Self> {
        Self::committed(add_columns::add(&self.snapshot, self.scan(), columns)?)
    }

    /// Adds the columns that `compute` returns for each batch of the columns `read`. It is called
    /// on this thread, in table order. Without `schema`, its first result gives the types.
    pub fn add_columns_with(
        &self,
        read: &Projection,
        batch_size: Option<usize>,
        schema: Option<&Schema>,
        compute: impl FnMut(RecordBatch) -> std::result::Result<RecordBatch, ArrowError>,
    ) -> Result<Self> {
        Self::committed(add_columns::from_function(
            &self.snapshot,
            self.scan().project(read.clone()),
            batch_size,
            schema,
            compute,
        )?)
    }

    /// Adds the columns of `data`, which has one row for each of the table's, in order. A struct
    /// that the table has already gains the fields given, and is written anew.
    pub fn add_columns_from(&self, data: impl RecordBatchReader) -> Result<Self> {
        Self::committed(add_columns::from_rows(&self.snapshot, data)?)
    }

    /// Adds columns that are null in every row, and writes no data. A struct that the table has
    /// already, also within a list, gains the fields given.
    pub fn add_null_columns(&self, columns: &Schema) -> Result<Self> {
        Self::committed(add_columns::of_nulls(&self.snapshot, columns)?)
    }

    /// Adds the columns of `data` other than `right_on`, from the row in which that equals the
    /// table's column `left_on`, which may be `_rowid` or `_rowaddr`. Null counts as a key here.
    /// Rows with no such row get nulls.
    pub fn add_columns_by_key(
        &self,
        data: impl RecordBatchReader,
        left_on: &str,
        right_on: &str,
    ) -> Result<Self> {
        Self::committed(join_columns::by_key(&self.snapshot, data, left_on, right_on)?)
    }

    /// Makes all the alterations in one version. Their paths are those of this version.
    pub fn alter_columns(&self, alterations: &[Alteration]) -> Result<Self> {
        Self::committed(alter_columns::alter(&self.snapshot, alterations)?)
    }

    /// Drops columns or nested fields. Their bytes stay until compaction and cleanup.
    pub fn drop_columns(&self, paths: &[&str]) -> Result<Self> {
        Self::committed(alter_columns::drop_fields(&self.snapshot, paths)?)
    }

    /// Rewrites the fragments that are small, or that carry deleted rows or dropped columns.
    ///
    /// Rows keep their order, and indices go on covering them. The exception is an index that
    /// Pennon cannot build and that holds no stable row ids. It loses the rewritten rows, and if it
    /// covers a later fragment that is not rewritten, they move to the end.
    pub fn compact_files(&self, options: &CompactOptions) -> Result<Compacted> {
        let (change, compact::Turnover { fragments, files }) =
            compact::compact(&self.snapshot, options)?;
        let ((fragments_removed, fragments_added), (files_removed, files_added)) =
            (fragments, files);
        let dataset = Self::committed(change)?;
        Ok(Compacted { dataset, fragments_removed, fragments_added, files_removed, files_added })
    }

    /// Sets and removes keys of the table's own metadata. `replace` removes those that are not given.
    pub fn update_metadata(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        Self::committed(metadata::update_map(&self.snapshot, Map::Table, changes, replace))
    }

    /// The same for the table's settings.
    pub fn update_config(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        Self::committed(metadata::update_map(&self.snapshot, Map::Config, changes, replace))
    }

    /// The same for its schema's metadata.
    pub fn update_schema_metadata(&self, changes: &MetadataChanges, replace: bool) -> Result<Self> {
        Self::committed(metadata::update_map(&self.snapshot, Map::Schema, changes, replace))
    }

    /// `changes` is keyed by path. Keys that say how a field is stored cannot be changed.
    pub fn update_field_metadata(
        &self,
        changes: &BTreeMap<String, MetadataChanges>,
        replace: bool,
    ) -> Result<Self> {
        Self::committed(metadata::update_fields(&self.snapshot, changes, replace)?)
    }
}
