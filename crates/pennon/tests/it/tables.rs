//! Tables for tests, and the same rows in memory to compare with.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeListArray, Float64Array, Int32Array, Int64Array, ListArray,
    RecordBatch, RecordBatchIterator, RecordBatchReader, StringArray, StructArray, UInt64Array,
    cast::AsArray,
    types::{Float32Type, Int32Type, Int64Type, UInt64Type},
};
use arrow_schema::{DataType, Field};
use arrow_select::{concat::concat_batches, filter::filter_record_batch, take::take_record_batch};
use pennon::{Dataset, Scan, WriteMode, WriteOptions};
use tempfile::TempDir;

/// A number that looks random, but follows from `id`.
pub fn scatter(id: i64) -> i64 {
    ((id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) as i64
}

/// Rows of several types, with nulls at every level, whose values follow from their `id`.
pub fn rows(ids: Range<i64>) -> RecordBatch {
    let each = || ids.clone();
    let text = |id: i64| (id % 11 != 0).then(|| format!("row {id} says {:x}", scatter(id)));
    let score = |id: i64| match id % 97 {
        0 => None,
        1 => Some(f64::NAN),
        _ => Some(id as f64 / 4.0),
    };
    let tags =
        |id: i64| (id % 7 != 0).then(|| (0..id % 4).map(|n| Some(n as i32)).collect::<Vec<_>>());
    let vector = |id: i64| Some((0..8).map(move |n| Some(scatter(id + n) as f32)));
    let place = StructArray::new(
        vec![Field::new("x", DataType::Int32, true), Field::new("town", DataType::Utf8, true)]
            .into(),
        vec![
            Arc::new(Int32Array::from_iter_values(each().map(|id| id as i32))),
            Arc::new(StringArray::from_iter_values(
                each().map(|id| format!("town number {}", id % 5)),
            )),
        ],
        Some(each().map(|id| id % 13 != 0).collect()),
    );
    let columns: [(&str, ArrayRef); 7] = [
        ("id", Arc::new(Int64Array::from_iter_values(each()))),
        ("noise", Arc::new(Int64Array::from_iter_values(each().map(scatter)))),
        ("text", Arc::new(StringArray::from_iter(each().map(text)))),
        ("score", Arc::new(Float64Array::from_iter(each().map(score)))),
        ("tags", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(each().map(tags)))),
        (
            "vector",
            Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(
                each().map(vector),
                8,
            )),
        ),
        ("place", Arc::new(place)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .unwrap()
}

pub fn stream(batch: &RecordBatch) -> impl RecordBatchReader + use<> {
    RecordBatchIterator::new([Ok(batch.clone())], batch.schema())
}

pub fn options(mode: WriteMode, rows_per_file: u64) -> WriteOptions {
    let mut options = WriteOptions::from(mode);
    options.max_rows_per_file = rows_per_file;
    options
}

/// A temporary folder, and the path of a table in it.
pub fn place() -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let uri = folder.path().join("table").to_str().unwrap().to_owned();
    (folder, uri)
}

/// A new table of `batch`, which lasts as long as the folder.
pub fn table(batch: &RecordBatch, rows_per_file: u64) -> (TempDir, Dataset) {
    let (folder, uri) = place();
    let options = options(WriteMode::Create, rows_per_file);
    (folder, Dataset::write(&uri, stream(batch), &options).unwrap())
}

/// All that a scan returns, as one batch.
pub fn whole(scan: &Scan) -> RecordBatch {
    concat_batches(&scan.schema().unwrap(), &scan.collect().unwrap()).unwrap()
}

pub fn ids(batch: &RecordBatch) -> Vec<i64> {
    batch["id"].as_primitive::<Int64Type>().values().to_vec()
}

pub fn keys(batch: &RecordBatch, column: &str) -> Vec<u64> {
    batch[column].as_primitive::<UInt64Type>().values().to_vec()
}

/// The rows of `batch` whose ids are `wanted`.
pub fn only(batch: &RecordBatch, wanted: impl Fn(i64) -> bool) -> RecordBatch {
    let mask: Vec<_> = ids(batch).into_iter().map(wanted).collect();
    filter_record_batch(batch, &BooleanArray::from(mask)).unwrap()
}

pub fn picked(batch: &RecordBatch, indices: &[u64]) -> RecordBatch {
    take_record_batch(batch, &UInt64Array::from(indices.to_vec())).unwrap()
}

/// Compares without printing every row.
#[track_caller]
pub fn assert_same(found: &RecordBatch, expected: &RecordBatch, what: &str) {
    assert_eq!(found.schema(), expected.schema(), "{what}");
    assert_eq!(found.num_rows(), expected.num_rows(), "{what}");
    for (index, field) in found.schema().fields().iter().enumerate() {
        assert!(found.column(index) == expected.column(index), "{what}: {} differs", field.name());
    }
}
