//! What takes return.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_select::concat::concat_batches;
use pennon::{Dataset, ErrorKind, Projection, ROW_ADDRESS, ROW_ID, RowKeys, WriteMode};

use crate::tables::*;

fn taken(dataset: &Dataset, rows: RowKeys) -> RecordBatch {
    let batches = dataset.take_batches(rows, &Projection::all()).unwrap();
    concat_batches(&dataset.schema(), &batches).unwrap()
}

#[test]
fn random_takes_equal_the_rows_in_memory() {
    let all = rows(0..40_000);
    let (_folder, dataset) = table(&all, 17_000);
    let thinned = dataset.delete("id % 5 = 1 OR id < 300", Default::default()).unwrap().dataset;
    let left = only(&all, |id| id % 5 != 1 && id >= 300);
    let mut random = fastrand::Rng::with_seed(2);
    for (dataset, expected) in [(dataset, all), (thinned, left)] {
        let total = expected.num_rows() as u64;
        for (count, spread) in
            [(0, 1), (1, total), (3, total), (90, total), (90, 40), (5000, total)]
        {
            let first = random.u64(..=total - spread);
            let mut indices: Vec<_> = (0..count).map(|_| first + random.u64(..spread)).collect();
            for order in ["random", "ascending"] {
                let (expected, what) =
                    (picked(&expected, &indices), format!("{count} of {spread}, {order}"));
                assert_same(&dataset.take(&indices, &Projection::all()).unwrap(), &expected, &what);
                assert_same(&taken(&dataset, RowKeys::Indices(&indices)), &expected, &what);
                indices.sort_unstable();
                indices.dedup();
            }
        }
    }
}

#[test]
fn rows_that_are_close_in_one_column_and_far_in_another_stay_together() {
    let mut random = fastrand::Rng::with_seed(3);
    let pictures = (0..12_000).map(|_| (0..600).map(|_| random.u8(..)).collect::<Vec<_>>());
    let pictures: ArrayRef = Arc::new(BinaryArray::from_iter_values(pictures));
    let all = [("picture", pictures), ("id", rows(0..12_000)["id"].clone())];
    let all = RecordBatch::try_from_iter(all).unwrap();
    let (_folder, dataset) = table(&all, 5000);
    for count in [20, 150, 420] {
        let indices: Vec<_> = (0..count).map(|_| random.u64(..12_000)).collect();
        let expected = picked(&all, &indices);
        assert_same(&dataset.take(&indices, &Projection::all()).unwrap(), &expected, "one batch");
        assert_same(&taken(&dataset, RowKeys::Indices(&indices)), &expected, "batches");
    }
}

#[test]
fn more_fragments_than_descriptors_are_read_at_once() {
    let (all, uri) = (rows(0..900), "memory://");
    let dataset = Dataset::write(uri, stream(&all), &options(WriteMode::Create, 3)).unwrap();
    let indices: Vec<_> = (0..2000).map(|n| scatter(n) as u64 % 900).collect();
    for indices in [&indices[..100], &indices] {
        assert_same(&taken(&dataset, RowKeys::Indices(indices)), &picked(&all, indices), "take");
    }
    assert_same(&whole(&dataset.scan()), &all, "scan");
    assert!(dataset.scan().collect().unwrap().len() < 30, "tiny fragments share batches");
}

#[test]
fn rows_are_found_by_id_and_address_unless_deleted() {
    for stable in [false, true] {
        let ((_folder, uri), mut options) = (place(), options(WriteMode::Append, 30));
        options.stable_row_ids = stable;
        Dataset::write(&uri, stream(&rows(0..50)), &options).unwrap();
        let dataset = Dataset::write(&uri, stream(&rows(50..100)), &options).unwrap();
        let keyed = Projection::none().with_row_id().with_row_address();
        let keyed = dataset.take(&[99, 7, 31, 7, 64], &keyed).unwrap();
        let (row_ids, addresses) = (keys(&keyed, ROW_ID), keys(&keyed, ROW_ADDRESS));
        assert_eq!(row_ids, if stable { vec![99, 7, 31, 7, 64] } else { addresses.clone() });
        let dataset = dataset.delete("id = 31", Default::default()).unwrap().dataset;
        for rows in [RowKeys::Ids(&row_ids), RowKeys::Addresses(&addresses)] {
            assert_eq!(ids(&taken(&dataset, rows)), [99, 7, 7, 64]);
        }
    }
}

#[test]
fn a_stable_id_follows_its_row_through_updates_and_compaction() {
    let mut options = options(WriteMode::Create, 30);
    options.stable_row_ids = true;
    let dataset = Dataset::write("memory://", stream(&rows(0..100)), &options).unwrap();
    let negate = |dataset: &Dataset, filter| {
        dataset.update(&[("id", "-id")], Some(filter), Default::default()).unwrap().dataset
    };
    let updated = negate(&negate(&dataset, "id IN (5, 40, 95)"), "id IN (-40, 41)");
    let compacted = updated.compact_files(&Default::default()).unwrap().dataset;
    for dataset in [updated, compacted] {
        let found = taken(&dataset, RowKeys::Ids(&[95, 6, 40, 1000, 41, 5]));
        assert_eq!(ids(&found), [-95, 6, 40, -41, -5]);
    }
}

#[test]
fn rows_outside_the_table_are_named() {
    let (_folder, dataset) = table(&rows(0..10), 5);
    for (rows, culprit) in [
        (RowKeys::Indices(&[0, 10]), "index 10"),
        (RowKeys::Indices(&[u64::MAX]), "has 10 rows"),
        (RowKeys::Addresses(&[5]), "fragment 0 has 5 rows"),
        (RowKeys::Addresses(&[2 << 32]), "no fragment 2"),
    ] {
        let error = dataset.take_batches(rows, &Projection::all()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfRange);
        assert!(error.to_string().contains(culprit), "{error}");
    }
}
