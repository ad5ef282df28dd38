//! SQL text, as a filter, an expression and a column name. Pruning must not change a count.
#![no_main]

use std::sync::LazyLock;

use pennon::{Dataset, Projection};

static TABLE: LazyLock<Dataset> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/filter.lance");
    Dataset::open(path).expect("seeds.py makes this table")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run(&String::from_utf8_lossy(bytes)));

fn run(sql: &str) {
    let filtered = TABLE.scan().filter(sql);
    if let (Ok(pruned), Ok(whole)) = (filtered.count(), filtered.pruning(false).count()) {
        assert_eq!(pruned, whole);
    }
    for projection in [Projection::expressions([("value", sql)]), Projection::columns([sql])] {
        if let Ok(batch) = TABLE.take(&[0, 1, 2, 3], &projection) {
            batch.column(0).to_data().validate_full().unwrap();
        }
    }
}
