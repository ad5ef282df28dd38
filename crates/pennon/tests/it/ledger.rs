//! A small table for the tests of commits, history and faults.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use pennon::{CleanupOptions, Dataset, Projection, Result, Retries, WriteMode, WriteOptions};
use pennon_store::{FaultyStore, Store};

pub fn stream(batch: RecordBatch) -> impl RecordBatchReader + Send {
    let schema = batch.schema();
    RecordBatchIterator::new([Ok(batch)], schema)
}

/// Columns `id` and `value`, which is ten times the id.
pub fn batch(ids: Range<i64>) -> RecordBatch {
    let column = |times| Arc::new(Int64Array::from_iter_values(ids.clone().map(|id| id * times)));
    let columns = [("id", column(1) as ArrayRef, true), ("value", column(10), true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Writes fragments of ten rows.
pub fn options(mode: WriteMode) -> WriteOptions {
    let mut options = WriteOptions::from(mode);
    options.max_rows_per_file = 10;
    options
}

/// A table of the ids 0 to 29, in a store of its own.
pub fn create() -> (FaultyStore, Dataset) {
    let store = FaultyStore::new();
    let table = Dataset::write(store.uri(), stream(batch(0..30)), &options(WriteMode::Create));
    (store, table.unwrap())
}

pub fn append(table: &Dataset, ids: Range<i64>) -> Result<Dataset> {
    table.insert(stream(batch(ids)), &options(WriteMode::Append))
}

pub fn overwrite(table: &Dataset, ids: Range<i64>) -> Result<Dataset> {
    table.insert(stream(batch(ids)), &options(WriteMode::Overwrite))
}

pub fn no_retries() -> Retries {
    let mut retries = Retries::default();
    retries.count = 0;
    retries
}

pub fn delete(table: &Dataset, filter: &str) -> Result<Dataset> {
    Ok(table.delete(filter, no_retries())?.dataset)
}

pub fn compact(table: &Dataset) -> Result<Dataset> {
    Ok(table.compact_files(&Default::default())?.dataset)
}

/// Removes every version that it may.
pub fn everything() -> CleanupOptions {
    let mut options = CleanupOptions::default();
    (options.older_than, options.error_if_tagged) = (Some(Duration::ZERO), false);
    options
}

pub fn latest(table: &Dataset) -> Dataset {
    Dataset::open(table.uri()).unwrap()
}

pub fn column(table: &Dataset, name: &str) -> Vec<i64> {
    let batches = table.scan().project(Projection::columns([name])).collect().unwrap();
    let values =
        |batch: &RecordBatch| batch.column(0).as_primitive::<Int64Type>().values().to_vec();
    batches.iter().flat_map(values).collect()
}

pub fn ids(table: &Dataset) -> Vec<i64> {
    column(table, "id")
}

pub fn store(uri: &str) -> Store {
    Store::open(uri, &Default::default()).unwrap()
}

pub fn files(uri: &str) -> Vec<String> {
    store(uri).list("").unwrap().into_iter().map(|entry| entry.path).collect()
}

/// Runs `work`, and `rival` once `is_due`, at a moment when `work` asks whether to stop. It
/// always asks just before it publishes a version or removes one.
pub fn interleave<T>(
    work: impl FnOnce() -> T,
    is_due: impl Fn() -> bool + 'static,
    rival: impl FnOnce() + 'static,
) -> T {
    let waiting = std::rc::Rc::new(Cell::new(Some(rival)));
    let rival = waiting.clone();
    let ask = move || {
        if is_due() {
            rival.take().into_iter().for_each(|rival| rival());
        }
        false
    };
    let outcome = pennon::interruptible(ask, work);
    assert!(waiting.take().is_none(), "the rival never ran");
    outcome
}

/// Runs `rival` between the last look that `work` takes at `table` and its attempt to publish.
pub fn just_before_publishing<T>(
    table: &Dataset,
    work: impl FnOnce() -> T,
    rival: impl FnOnce(Dataset) + 'static,
) -> T {
    let (store, table) = (store(table.uri()), table.clone());
    let records = move || store.list("_transactions").unwrap().len();
    let before = records();
    interleave(work, move || records() > before, move || rival(latest(&table)))
}
