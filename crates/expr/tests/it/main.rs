//! Tests of expressions through the crate's public calls.

mod limits;
mod pruning;

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use pennon_expr::{ColumnPath, ErrorKind, Expr, quote_name, quote_string};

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
    Ok(Expr::filter(sql, &batch.schema())?.matches(&batch)?.count_set_bits())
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
        let filter = Expr::filter(&sql, &batch.schema()).unwrap();
        assert_eq!(filter.matches(&batch).unwrap().set_indices().collect::<Vec<_>>(), [0], "{sql}");
        let path = ColumnPath::column(text).child(text);
        assert_eq!(ColumnPath::parse(&path.to_string()).unwrap(), path);
    }
}
