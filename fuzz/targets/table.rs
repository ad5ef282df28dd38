//! A whole table: manifests, transactions, tags, deletion files, row ids, indices, blobs and JSON.
//!
//! The input is its files, each as `SEPARATOR path \n content`.
#![no_main]

use arrow_array::RecordBatch;
use pennon::{At, BlobHandling, Dataset, Projection, Result, RowKeys};
use pennon_store::Store;

const SEPARATOR: &[u8] = b"\n--next file--\n";
/// Between them they ask every kind of index.
const FILTERS: [&str; 5] = [
    "id > 3",
    "id IN (2, 9) OR id IS NULL",
    "text >= 'door' AND text != 'glass' OR text IS NULL",
    "contains(text, 'parcel')",
    "array_has(tags, 'door') OR NOT array_has(tags, 'é') OR tags IS NULL",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let store = Store::open("memory://", &Default::default()).unwrap();
    let mut starts: Vec<usize> = memchr::memmem::find_iter(bytes, SEPARATOR).collect();
    starts.push(bytes.len());
    for file in starts.windows(2).map(|pair| &bytes[pair[0] + SEPARATOR.len()..pair[1]]) {
        let Some(end) = memchr::memchr(b'\n', file) else { continue };
        let _ = store.put(&String::from_utf8_lossy(&file[..end]), &file[end + 1..]);
    }
    let _ = read_table(store.uri());
    let _ = pennon::verify(store.uri(), &Default::default());
});

fn read_table(uri: &str) -> Result<()> {
    let table = Dataset::open(uri)?.with_external_blob_prefixes(&[] as &[String])?;
    let _ = (table.versions(), table.tags(), table.fragments(), table.count_rows());
    let _ = (table.column_storage(), table.checkout(&At::Tag("tag".into())));
    let all = Projection::all().with_row_id().with_row_address();
    let scan = table.scan().limit(500);
    check(scan.clone().project(all.clone()).collect());
    check(scan.clone().project(Projection::all().blobs(BlobHandling::Bytes)).collect());
    // A filter reads on until it has its rows, and a table may validly have billions.
    if table.count_rows()? < 100_000 {
        for filter in FILTERS {
            check(scan.clone().filter(filter).collect());
        }
    }
    let mut nearest = pennon::Nearest::new("vector", pennon::Query::one(&[3.0; 8]));
    (nearest.k, nearest.ef, nearest.refine_factor) = (Some(2), Some(2), Some(1));
    check(table.scan().nearest(nearest).collect());
    for text in ["tide w3", "\"w3 tide\""] {
        check(table.scan().matching(text).limit(3).collect());
    }
    for index in table.indices().iter().flatten() {
        let _ = table.index_statistics(&index.name);
    }
    for keys in
        [RowKeys::Indices(&[2, 0, 2]), RowKeys::Ids(&[1, 9]), RowKeys::Addresses(&[1 << 32])]
    {
        check(table.take_batches(keys, &all));
    }
    Ok(())
}

fn check(read: Result<Vec<RecordBatch>>) {
    for column in read.iter().flatten().flat_map(RecordBatch::columns) {
        column.to_data().validate_full().unwrap();
    }
}
