//! Tests of expressions through the crate's public calls.

mod limits;
mod pruning;
mod trees;

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DictionaryArray, Float64Array, Int64Array, LargeStringArray, RecordBatch,
    StringArray,
    cast::AsArray,
    types::{Int8Type, Int64Type},
};
use pennon_expr::{BoundExpr, ColumnPath, ErrorKind, Scope, quote_name, quote_string};

/// `n` counts from 0 to 99, and `x` and `s` follow from it.
fn hundred() -> RecordBatch {
    let x = |n: i32| match n {
        10..20 | 33 => None,
        20..30 | 44 => Some(f64::NAN),
        _ => Some(f64::from(n - 50)),
    };
    let columns: [(&str, ArrayRef); 3] = [
        ("n", Arc::new(Int64Array::from_iter_values(0..100))),
        ("x", Arc::new(Float64Array::from_iter((0..100).map(x)))),
        ("s", Arc::new(StringArray::from_iter_values((0..100).map(|n| format!("s{n:02}"))))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn count(sql: &str) -> pennon_expr::Result<usize> {
    let batch = hundred();
    Ok(BoundExpr::condition([sql], &Scope::new(batch.schema()))?.matches(&batch)?.count_set_bits())
}

#[test]
fn errors_have_a_kind_and_quote_the_text() {
    for (sql, kind) in [
        ("n >", ErrorKind::Invalid),
        ("n = 'one'", ErrorKind::Invalid),
        ("s > 1", ErrorKind::Invalid),
        ("lower(n) = 'a'", ErrorKind::Invalid),
        ("regexp_like(s, '(')", ErrorKind::Invalid),
        ("m = 1", ErrorKind::UnknownColumn),
        ("n.m = 1", ErrorKind::UnknownColumn),
        ("sum(n) > 1", ErrorKind::Unsupported),
        ("n IN (SELECT 1)", ErrorKind::Unsupported),
        ("1 / n = 1", ErrorKind::Evaluation),
        ("n + 9223372036854775807 > 0", ErrorKind::Evaluation),
    ] {
        let error = count(sql).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(sql), "{error}");
    }
}

#[test]
fn quoted_text_stays_text() {
    for text in ["it's", "' OR true --", "back\\", "a`b", "a.b", "\"", "/* */", "é\n"] {
        let column: ArrayRef = Arc::new(StringArray::from(vec![text, "other"]));
        let batch = RecordBatch::try_from_iter([(text, column)]).unwrap();
        let sql = format!("{} = {}", quote_name(text), quote_string(text));
        let filter = BoundExpr::condition([&sql], &Scope::new(batch.schema())).unwrap();
        assert_eq!(filter.matches(&batch).unwrap().set_indices().collect::<Vec<_>>(), [0], "{sql}");
        let path = ColumnPath::column(text).child(text);
        assert_eq!(ColumnPath::parse(&path.to_string()).unwrap(), path);
    }
}

fn value_of(sql: &str, column: ArrayRef) -> pennon_expr::Result<ArrayRef> {
    let batch = RecordBatch::try_from_iter([("c", column)]).unwrap();
    let expr = BoundExpr::value(sql, &Scope::new(batch.schema()))?;
    expr.evaluate(&batch).inspect(|values| assert_eq!(values.data_type(), expr.data_type()))
}

#[test]
fn a_cast_gives_the_type_that_it_names() {
    let labels: ArrayRef = Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b", "a"]));
    assert_eq!(&value_of("(c)", labels.clone()).unwrap(), &labels);
    for sql in ["CAST(c AS STRING)", "c::VARCHAR(1000)", "arrow_cast(c, 'Utf8')"] {
        let texts = value_of(sql, labels.clone()).unwrap();
        assert_eq!(texts.as_string::<i32>(), &StringArray::from(vec!["a", "b", "a"]), "{sql}");
    }
}

#[test]
fn large_integers_are_rounded_exactly() {
    let numbers = Arc::new(Int64Array::from(vec![9_007_199_254_740_993_015, -15, 14]));
    let rounded = value_of("round(c, -1)", numbers.clone()).unwrap();
    assert_eq!(rounded.as_primitive::<Int64Type>().values(), &[9_007_199_254_740_993_020, -20, 10]);
    assert_eq!(value_of("round(c, -19)", numbers).unwrap_err().kind(), ErrorKind::Evaluation);
}

#[test]
fn a_long_constant_is_not_repeated_without_bound() {
    let nulls = Arc::new(LargeStringArray::new_null(8192));
    let long = "repeat('x', 1000000)";
    for sql in
        [format!("coalesce(c, {long})"), format!("CASE WHEN c IS NULL THEN {long} ELSE c END")]
    {
        let error = value_of(&sql, nulls.clone()).unwrap_err();
        assert!(error.to_string().contains("2 GiB"), "{error}");
    }
}
