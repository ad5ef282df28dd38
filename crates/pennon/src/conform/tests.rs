//! What fitting promises beyond equal values: no copies, and no faults in hidden values.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Int64Array, LargeListArray, RecordBatch, StringViewArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use pennon_format::{FileVersion, Schema};

use crate::Result;

use super::Conformer;

fn fit(table: DataType, given: &ArrayRef) -> Result<ArrayRef> {
    let table = arrow_schema::Schema::new(vec![Field::new("c", table, true)]);
    let batch = RecordBatch::try_from_iter([("c", given.clone())]).unwrap();
    let table = Schema::from_arrow(&table, FileVersion::default())?;
    Ok(Conformer::new(&table, &batch.schema())?.fit(&batch)?.column(0).clone())
}

fn lists(items: ArrayRef, lengths: &[usize], valid: &[bool]) -> ArrayRef {
    let item = Arc::new(Field::new("element", items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    Arc::new(LargeListArray::new(item, offsets, items, Some(NullBuffer::from(valid))))
}

#[test]
fn views_and_large_forms_are_passed_on_as_they_are() {
    let views: ArrayRef = Arc::new(StringViewArray::from(vec!["a", "b", "c"]));
    let nested = lists(views, &[1, 2], &[true, true]).slice(1, 1);
    let given: ArrayRef = Arc::new(StructArray::try_from(vec![("tags", nested)]).unwrap());
    let tags = Field::new("tags", DataType::new_list(DataType::Utf8, true), true);
    assert!(Arc::ptr_eq(&fit(DataType::Struct(vec![tags].into()), &given).unwrap(), &given));
}

#[test]
fn values_that_no_row_shows_need_not_fit() {
    let items = Int64Array::from(vec![Some(999), Some(1), None, Some(999), Some(2), Some(999)]);
    let given = lists(Arc::new(items), &[1, 1, 2, 1, 1], &[true, true, false, true, true]);
    let table = DataType::new_list(DataType::Int8, false);
    assert_eq!(fit(table.clone(), &given.slice(1, 3)).unwrap().null_count(), 1);
    let error = fit(table, &given.slice(1, 4)).unwrap_err().to_string();
    assert!(error.starts_with("column 'c', row 3: the value would change"), "{error}");
}
