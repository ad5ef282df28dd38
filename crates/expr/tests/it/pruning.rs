//! Which zones a condition rules out.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, StringArray};
use pennon_expr::{BoundExpr, Scope, ZoneStats};

use crate::hundred;

/// The zones of ten rows that may match. The last has no known bounds for `s`.
fn kept(sql: &str) -> Vec<usize> {
    let bounds = |last: i32| -> [ArrayRef; 3] {
        let rows = || (0..10).map(move |zone| zone * 10 + last);
        let x = |n: i32| (!(10..30).contains(&n)).then(|| f64::from(n - 50));
        [
            Arc::new(Int64Array::from_iter_values(rows().map(i64::from))),
            Arc::new(Float64Array::from_iter(rows().map(x))),
            Arc::new(StringArray::from_iter(rows().map(|n| (n < 90).then(|| format!("s{n:02}"))))),
        ]
    };
    let (batch, min, max) = (hundred(), bounds(0), bounds(9));
    let filter = BoundExpr::condition([sql], &Scope::new(batch.schema())).unwrap();
    let zones = filter.may_match(10, &|path| {
        let column = batch.schema().index_of(path.root()).ok()?;
        let (null_counts, nan_counts) = match path.root() {
            "x" => (&[0, 10, 0, 1, 0, 0, 0, 0, 0, 0], &[0, 0, 10, 0, 1, 0, 0, 0, 0, 0]),
            _ => (&[0; 10], &[0; 10]),
        };
        let (min, max) = (&min[column], &max[column]);
        Some(ZoneStats { min, max, null_counts, nan_counts, row_counts: &[10; 10] })
    });
    assert!(
        filter.matches(&batch).unwrap().set_indices().all(|row| zones.value(row / 10)),
        "{sql}"
    );
    zones.set_indices().collect()
}

#[test]
fn only_zones_that_can_match_are_kept() {
    let cases: &[(&str, &[usize])] = &[
        ("n < 10", &[0]),
        ("n > 89.5", &[9]),
        ("n = 9.5", &[]),
        ("n IN (5, 75, 1000)", &[0, 7]),
        ("NOT (n BETWEEN 10 AND 89)", &[0, 9]),
        ("n < 10 OR s LIKE 's5%'", &[0, 5, 9]),
        ("n < 30 AND length(s) = 3", &[0, 1, 2]),
        ("NOT (n >= 20 OR length(s) = 9)", &[0, 1]),
        ("x > 40", &[2, 4, 9]),
        ("x > 40 AND NOT isnan(x)", &[9]),
        ("NOT (x > -45)", &[0]),
        ("x = -0.0", &[5]),
        ("x IS NULL", &[1, 3]),
        ("x IS NOT NULL AND n < 20", &[0]),
        ("x IS NOT DISTINCT FROM 1", &[5]),
        ("n = NULL", &[]),
        ("n + 0 < 10", &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
    ];
    for (sql, zones) in cases {
        assert_eq!(kept(sql), *zones, "{sql}");
    }
}
