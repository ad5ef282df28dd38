//! Row sets, and the filters that are not SQL text.

use std::{collections::BTreeSet, sync::Arc};

use arrow_array::{BooleanArray, RecordBatch, StringArray, UInt64Array, cast::AsArray};
use arrow_schema::ArrowError;
use pennon::{
    Dataset, ErrorKind, Filter, Projection, ROW_ADDRESS, ROW_ID, RowKeys, RowSet, WriteMode, col,
    lit,
};
use tempfile::TempDir;

use crate::tables::*;

const ROWS: i64 = 150_000;

/// A table with deleted and moved rows, and all that a plain scan of it gives.
fn changed(stable_row_ids: bool) -> (TempDir, Dataset, RecordBatch) {
    let ((folder, uri), mut options) = (place(), options(WriteMode::Create, 40_000));
    options.stable_row_ids = stable_row_ids;
    let written = rows(0..ROWS).project(&[0, 1, 2]).unwrap();
    let table = Dataset::write(&uri, stream(&written), &options).unwrap();
    let table = table.delete("noise % 7 = 0 OR id BETWEEN 50000 AND 70000", Default::default());
    let moved = col("noise") % lit(9);
    let table = table.unwrap().dataset.update_where(
        &[("text", "'moved'")],
        moved.eq(lit(0)),
        Default::default(),
    );
    let table = table.unwrap().dataset;
    let all = whole(&table.scan().project(Projection::all().with_row_id().with_row_address()));
    (folder, table, all)
}

fn ids_where(all: &RecordBatch, column: &str, wanted: impl Fn(u64) -> bool) -> Vec<i64> {
    ids(all)
        .into_iter()
        .zip(keys(all, column))
        .filter(|(_, key)| wanted(*key))
        .map(|it| it.0)
        .collect()
}

#[test]
fn set_algebra_agrees_with_ordered_sets() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut addresses = || {
        let mut all = Vec::<u64>::new();
        for _ in 0..30 {
            let first = random.u64(..4) << 32 | random.u64(..200_000);
            let step = [1, 1, 2, 63, 5000][random.usize(..5)];
            all.extend((first..first + random.u64(..20_000)).step_by(step));
        }
        random.shuffle(&mut all);
        (RowSet::from_iter(all.clone()), BTreeSet::<u64>::from_iter(all))
    };
    for _ in 0..5 {
        let ((a, plain_a), (b, plain_b)) = (addresses(), addresses());
        for (set, plain) in [
            (&a | &b, &plain_a | &plain_b),
            (&a & &b, &plain_a & &plain_b),
            (&a - &b, &plain_a - &plain_b),
        ] {
            assert!(set.len() == plain.len() as u64 && set.addresses().eq(plain.iter().copied()));
            assert!(plain_a.iter().all(|row| set.contains(*row) == plain.contains(row)));
        }
    }
    assert_eq!(RowSet::of_fragment(7, 0..u64::MAX).len(), u64::from(u32::MAX));
}

#[test]
fn a_scan_within_a_set_gives_its_live_rows() {
    let (_folder, table, all) = changed(false);
    let even = table.scan().filter("id % 2 = 0").row_set().unwrap();
    let set =
        &(&even | &RowSet::of_fragment(1, 5000..u64::MAX)) - &RowSet::of_fragment(2, 100..30_000);
    let set = &set | &RowSet::of_fragment(99, 0..10);
    let (scan, expected) =
        (table.scan().within(&set), ids_where(&all, ROW_ADDRESS, |at| set.contains(at)));
    assert_eq!(
        (ids(&whole(&scan)), scan.count().unwrap()),
        (expected.clone(), expected.len() as u64)
    );
    assert_eq!(ids(&whole(&scan.clone().offset(14_000).limit(30_000))), expected[14_000..44_000]);
    let small: Vec<_> = expected.into_iter().filter(|id| *id < 90_000).collect();
    assert_eq!(ids(&whole(&scan.filter(col("id").lt(lit(90_000))))), small);
}

#[test]
fn conditions_on_row_ids_and_addresses_read_only_those_rows() {
    for stable in [false, true] {
        let (_folder, table, all) = changed(stable);
        for column in [ROW_ID, ROW_ADDRESS] {
            let own = keys(&all, column);
            let many: BTreeSet<u64> =
                own.iter().step_by(3).copied().chain(60_000..61_000).collect();
            let listed = col(column).is_in(Arc::new(UInt64Array::from_iter_values(many.clone())));
            let found = |filter: pennon::Expr| ids(&whole(&table.scan().filter(filter)));
            assert_eq!(found(listed.clone()), ids_where(&all, column, |key| many.contains(&key)));
            assert_eq!(found(!listed), ids_where(&all, column, |key| !many.contains(&key)));
            assert_eq!(
                found(col(column).gt(lit(own[20_000]))),
                ids_where(&all, column, |key| key > own[20_000])
            );
            let one = table.scan().filter(format!("{column} = {}", own[own.len() - 1]));
            assert!(one.candidate_fragments().unwrap().len() <= 2, "{column}");
            assert_eq!(ids(&whole(&one)), ids(&all)[own.len() - 1..]);
        }
        let by_id = table.row_set(RowKeys::Ids(&keys(&all, ROW_ID))).unwrap();
        assert_eq!(by_id, RowSet::from_iter(keys(&all, ROW_ADDRESS)));
    }
}

#[test]
fn a_list_of_a_million_keys_is_an_ordinary_filter() {
    let (_folder, table, all) = changed(false);
    let numbers = Arc::new(UInt64Array::from_iter_values((0..1_000_000).map(|n| 3 * n)));
    assert_eq!(
        ids(&whole(&table.scan().filter(col("id").is_in(numbers)))),
        ids(&only(&all, |id| id % 3 == 0))
    );
    let texts = (0..300_000).step_by(2).map(|id| format!("row {id} says {:x}", scatter(id)));
    let texts = col("text").is_in(Arc::new(StringArray::from_iter_values(texts)));
    let is_listed = |id: i64| id % 2 == 0 && id % 11 != 0 && scatter(id) % 9 != 0;
    let left = table.delete(texts, Default::default()).unwrap().dataset;
    assert_eq!(ids(&whole(&left.scan())), ids(&only(&all, |id| !is_listed(id))));
}

#[test]
fn a_callers_function_has_the_last_word() {
    let (_folder, table, all) = changed(true);
    let caller = std::thread::current().id();
    let is_short = Filter::function(["text"], move |batch| {
        assert_eq!(std::thread::current().id(), caller);
        Ok(BooleanArray::from_unary(batch["text"].as_string::<i32>(), |text| text.len() < 26))
    });
    let filter = is_short.and("id % 2 = 1");
    let expected = ids(&whole(&table.scan().filter("length(text) < 26 AND id % 2 = 1")));
    assert!(expected.len() > 20_000 && expected.len() < all.num_rows() / 2);
    let scan = table.scan().filter(filter.clone());
    assert_eq!(
        (ids(&whole(&scan)), scan.count().unwrap()),
        (expected.clone(), expected.len() as u64)
    );
    let window = scan.offset(9_000).limit(11_000).batch_size(700);
    assert_eq!(ids(&whole(&window)), expected[9_000..20_000]);
    assert!(window.collect().unwrap().iter().all(|batch| batch.num_rows() <= 700));

    // A change by it is worked out again after a conflict, like any other.
    table.update(&[("noise", "0")], Some("id < 100"), Default::default()).unwrap();
    assert_eq!(table.delete(filter, Default::default()).unwrap().deleted, expected.len() as u64);

    let kind = |filter| table.scan().filter(filter).count().unwrap_err().kind();
    let fails = |_: &_| Err(ArrowError::ComputeError("no".into()));
    assert_eq!(kind(Filter::function(["id"], fails)), ErrorKind::Input);
    assert_eq!(kind(Filter::function(["id"], |_| Ok(vec![true].into()))), ErrorKind::Invalid);
}
