//! How much each kind of read asks of storage. A lost fast path fails here.

use std::sync::LazyLock;

use pennon::{Dataset, ErrorKind, Projection};

use crate::tables::*;

const ROWS: u64 = 200_000;

static TABLE: LazyLock<String> = LazyLock::new(|| {
    let options = options(pennon::WriteMode::Create, ROWS / 2);
    let written = Dataset::write("memory://reads-made", stream(&rows(0..ROWS as i64)), &options);
    written.unwrap().uri().into()
});

fn opened() -> Dataset {
    Dataset::open(&TABLE).unwrap()
}

/// The reads and the bytes that `work` costs.
fn cost<T>(dataset: &Dataset, work: impl FnOnce(&Dataset) -> pennon::Result<T>) -> (u64, u64) {
    let before = dataset.io_stats();
    work(dataset).unwrap();
    let after = dataset.io_stats();
    (after.reads - before.reads, after.bytes_read - before.bytes_read)
}

fn table_bytes() -> u64 {
    opened().fragments().unwrap().iter().map(|fragment| fragment.bytes).sum()
}

#[test]
fn counts_and_row_addresses_need_no_data_file() {
    assert_eq!(cost(&opened(), |dataset| dataset.scan().offset(5).count()), (0, 0));
    let addresses = Projection::none().with_row_address();
    assert_eq!(cost(&opened(), |dataset| dataset.scan().project(addresses).collect()), (0, 0));
}

#[test]
fn a_warm_take_reads_a_few_kilobytes_for_each_column() {
    let dataset = opened();
    dataset.take(&[1000], &Projection::all()).unwrap();
    let (reads, bytes) = cost(&dataset, |dataset| dataset.take(&[9001], &Projection::all()));
    assert!((1..=10).contains(&reads) && bytes < 64 << 10, "{reads} reads of {bytes} bytes");
}

#[test]
fn neighbouring_rows_share_reads_in_any_order() {
    let (dataset, noise) = (opened(), Projection::columns(["noise"]));
    let indices: Vec<_> = (0..1000).map(|n| 5000 + scatter(n) as u64 % 1000).collect();
    let (reads, _) = cost(&dataset, |dataset| dataset.take(&indices, &noise));
    assert!(reads < 12, "{reads} reads");
}

#[test]
fn a_scan_reads_each_byte_about_once_and_a_head_few() {
    let (_, bytes) = cost(&opened(), |dataset| dataset.scan().collect());
    assert!(bytes < table_bytes() * 11 / 10, "{bytes} of {}", table_bytes());
    let (_, bytes) = cost(&opened(), |dataset| dataset.scan().offset(150_000).limit(10).collect());
    assert!(bytes < table_bytes() / 30, "{bytes} of {}", table_bytes());
}

#[test]
fn a_filter_reads_other_columns_only_for_rows_that_match() {
    let sql = "noise % 20000 = 0";
    assert!((1..50).contains(&opened().scan().filter(sql).count().unwrap()));
    let (_, alone) = cost(&opened(), |dataset| dataset.scan().filter(sql).count());
    let (_, with_others) = cost(&opened(), |dataset| dataset.scan().filter(sql).collect());
    assert!(with_others - alone < table_bytes() / 10, "{with_others} against {alone}");
}

#[test]
fn a_range_of_clustered_values_skips_most_of_the_column() {
    let scan = |dataset: &Dataset| dataset.scan().filter("place.x BETWEEN 120000 AND 120100");
    let (_, pruned) = cost(&opened(), |dataset| scan(dataset).count());
    let (_, unpruned) = cost(&opened(), |dataset| scan(dataset).pruning(false).count());
    assert!(pruned < unpruned / 3, "{pruned} against {unpruned}");
    let candidates = scan(&opened()).candidate_fragments().unwrap();
    assert_eq!(candidates.iter().map(|fragment| fragment.id).collect::<Vec<_>>(), [1]);
    assert_eq!(scan(&opened()).pruning(false).candidate_fragments().unwrap().len(), 2);
}

#[test]
fn a_zone_map_spares_opening_fragments_and_leaves_newer_ones_in() {
    let (_folder, dataset) = table(&rows(0..4000), 100);
    let dataset = dataset.create_scalar_index("id", "ZONEMAP", None, true).unwrap();
    dataset.insert(stream(&rows(250..251)), &Default::default()).unwrap();
    let dataset = Dataset::open(dataset.uri()).unwrap();
    let (reads, _) = cost(&dataset, |dataset| dataset.scan().filter("id = 250").count());
    assert!(reads < 30, "{reads} reads for 41 fragments");
    assert_eq!(ids(&whole(&dataset.scan().filter("id = 250"))), [250, 250]);

    let refusal = |column, kind, replace| {
        dataset.create_scalar_index(column, kind, None, replace).unwrap_err().kind()
    };
    assert_eq!(refusal("id", "ZONEMAP", false), ErrorKind::AlreadyExists);
    assert_eq!(refusal("id", "RTREE", true), ErrorKind::Unsupported);
    assert_eq!(refusal("tags", "ZONEMAP", true), ErrorKind::SchemaMismatch);
}
