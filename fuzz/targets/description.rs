//! A change as a worker describes it, in JSON. It is checked against a table, and never committed.
#![no_main]

use pennon::{Transaction, TransactionInfo};

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/description.lance");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(info) = serde_json::from_slice::<TransactionInfo>(bytes) {
        let _ = Transaction::of_info(TABLE, &info, &Default::default());
    }
});
