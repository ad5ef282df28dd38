//! Sorted scans, and the changes between versions.

use std::cmp::Reverse;

use pennon::{Dataset, Projection, ROW_ID, RowKeys, SortKey, WriteMode};

use crate::tables::*;

#[test]
fn a_sort_gives_the_same_rows_to_every_call() {
    let all = rows(0..20_000);
    let (_folder, dataset) = table(&all, 7000);
    let mut order = Vec::from_iter(0..20_000u64);
    order.sort_by_key(|&id| (id % 13 != 0, (id % 13 != 0).then_some(Reverse(id % 5))));
    let key = SortKey::descending("place.town").nulls_first(true);
    let sorted = dataset.scan().order_by([key]).sort_memory(1 << 20);
    assert_same(&whole(&sorted), &picked(&all, &order), "spilled");

    let (page, due) = (sorted.offset(1500).limit(100), &order[1500..1600]);
    assert_same(&whole(&page), &picked(&all, due), "a page");
    assert_eq!(page.row_set().unwrap(), dataset.row_set(RowKeys::Indices(due)).unwrap());
    let taken = page.take(&[99, 0]).unwrap().next().unwrap().unwrap();
    assert_same(&taken, &picked(&all, &[due[99], due[0]]), "taken");
}

#[test]
fn the_rows_of_a_delta_are_scans_to_narrow() {
    let ((_folder, uri), mut options) = (place(), options(WriteMode::Create, 300));
    options.stable_row_ids = true;
    let dataset = Dataset::write(&uri, stream(&rows(0..1000)), &options).unwrap();
    let updated = dataset.update(&[("noise", "0")], Some("id % 100 = 1"), Default::default());
    let dataset = updated.unwrap().dataset.delete("id < 3", Default::default()).unwrap().dataset;
    let delta = dataset.delta(1, 3).unwrap();
    let updated = delta.updated_rows().unwrap().project(Projection::columns(["id"]));
    assert_eq!(ids(&whole(&updated.filter("id < 400"))), [101, 201, 301]);
    assert_eq!(delta.inserted_rows().unwrap().count().unwrap(), 0);
    let deleted = delta.deleted_row_ids().unwrap().next().unwrap().unwrap();
    assert_eq!(keys(&deleted, ROW_ID), [0, 1, 2]);
}
