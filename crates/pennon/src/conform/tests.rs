//! What fitting promises beyond equal values: no copies, and no faults in hidden values.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Int64Array, LargeListArray, RecordBatch, StringViewArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use pennon_format::{FileVersion, Schema};

use crate::Result;

use super::{Conformer, jsonb};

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

#[test]
fn json_comes_back_compact_with_sorted_keys() {
    let numbers = "[0,255,256,-128,-129,4294967296,-9223372036854775808,18446744073709551615,0.1]";
    let given = format!(r#"{{"b": {numbers}, "a": {{"é\n": [null, true, false, {{}}]}}}}"#);
    let mut text = String::new();
    jsonb::decode(&jsonb::encode(given.as_bytes()).unwrap(), &mut text).unwrap();
    assert_eq!(text, format!(r#"{{"a":{{"é\n":[null,true,false,{{}}]}},"b":{numbers}}}"#));
}

#[test]
fn stored_decimals_keep_their_digits() {
    let header = [0x20, 0, 0, 0, 0x20, 0, 0, 10, 0x70];
    let mut text = String::new();
    jsonb::decode(&[&header[..], &(-25i64).to_be_bytes(), &[3]].concat(), &mut text).unwrap();
    assert_eq!(text, "-0.025");
}

#[test]
fn damaged_jsonb_is_refused_or_still_json() {
    let intact = jsonb::encode(br#"{"a":[1,-2,3.5,"x",{"b":null}],"c":true}"#).unwrap();
    for at in 0..intact.len() {
        assert!(jsonb::decode(&intact[..at], &mut String::new()).is_err());
        for bit in 0..8 {
            let (mut damaged, mut text) = (intact.clone(), String::new());
            damaged[at] ^= 1 << bit;
            if jsonb::decode(&damaged, &mut text).is_ok() {
                serde_json::from_str::<serde_json::Value>(&text).unwrap();
            }
        }
    }
}
