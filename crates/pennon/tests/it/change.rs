//! Changes to rows and columns. The Python suites hold most such tests, beside pylance.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int8Array, RecordBatch, StructArray};
use arrow_schema::{DataType, Field};
use pennon::{Alteration, CompactOptions, ErrorKind, MergeOptions, Projection, Retries, Rewrite};

use crate::tables::{assert_same, ids, keys, only, rows, stream, table, whole};

#[test]
fn rows_are_deleted_by_address_unless_a_rival_moved_them() {
    let (_folder, dataset) = table(&rows(0..30), 10);
    let scan = dataset.scan().project(Projection::none().with_row_address());
    let addresses = keys(&whole(&scan.filter("id IN (3, 25)")), "_rowaddr");
    dataset.update(&[("noise", "0")], Some("id = 25"), Retries::default()).unwrap();

    let conflict = dataset.delete_rows(&addresses).unwrap_err();
    assert_eq!(conflict.kind(), ErrorKind::RetryableConflict);
    let changed = dataset.delete_rows(&[addresses[0], addresses[0]]).unwrap();
    assert_eq!((changed.deleted, changed.dataset.count_rows().unwrap()), (1, 29));
    let again = changed.dataset.delete_rows(&addresses[..1]).unwrap();
    assert_eq!((again.deleted, again.dataset.version()), (0, changed.dataset.version()));
}

#[test]
fn an_upsert_moves_rows_or_leaves_them_in_place() {
    let source = only(&rows(0..40), |id| id % 9 == 0);
    for (rewrite, first) in [(Rewrite::Rows, 1), (Rewrite::Columns, 0)] {
        let (_folder, dataset) = table(&rows(0..30), 10);
        let blanked = dataset.update(&[("text", "NULL")], None, Retries::default()).unwrap();
        let mut options = MergeOptions::upsert(["id"]);
        options.rewrite = rewrite;
        let merged = blanked.dataset.merge_insert(stream(&source), &options).unwrap();
        assert_eq!((merged.updated, merged.inserted, merged.deleted), (4, 1, 0));
        assert_eq!(ids(&whole(&merged.dataset.scan()))[0], first);
        assert_same(&whole(&merged.dataset.scan().filter("id % 9 = 0")), &source, "merged rows");
    }
}

#[test]
fn columns_come_and_go_and_compaction_keeps_the_rows() {
    let (_folder, dataset) = table(&rows(0..30), 10);
    let dataset = dataset.delete("id % 4 = 1", Retries::default()).unwrap().dataset;
    let mut rename = Alteration::of("next");
    rename.name = Some("after".into());
    let dataset = dataset.add_columns(&[("next", "id + 1")]).unwrap();
    let dataset = dataset.alter_columns(&[rename]).unwrap();
    assert_eq!(dataset.scan().filter("after = id + 1").count().unwrap(), 22);

    let dataset = dataset.drop_columns(&["after"]).unwrap();
    let compacted = dataset.compact_files(&CompactOptions::default()).unwrap();
    assert_eq!((compacted.fragments_removed, compacted.fragments_added), (3, 1));
    let expected = only(&rows(0..30), |id| id % 4 != 1);
    assert_same(&whole(&compacted.dataset.scan()), &expected, "compacted rows");
}

#[test]
fn no_change_nests_a_table_deeper_than_it_can_be_opened() {
    let nested = |levels: usize, leaf: &str| {
        let values = (leaf, Arc::new(Int8Array::from(vec![Some(7), None])) as ArrayRef);
        let (name, column) = (1..levels).fold(values, |(name, child), _| {
            let field = Field::new(name, child.data_type().clone(), true);
            ("a", Arc::new(StructArray::new(vec![field].into(), vec![child], None)))
        });
        RecordBatch::try_from_iter_with_nullable([(name, column, true)]).unwrap()
    };
    let (_folder, dataset) = table(&nested(64, "leaf"), 10);
    assert_same(&whole(&dataset.scan()), &nested(64, "leaf"), "64 levels");

    let mut deeper = Alteration::of(&("a.".repeat(63) + "leaf"));
    deeper.data_type = Some(DataType::new_list(DataType::Int8, true));
    let grafted = nested(65, "other").schema();
    for refused in [dataset.alter_columns(&[deeper]), dataset.add_null_columns(&grafted)] {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains("64 levels"), "{error}");
    }
    assert_eq!(pennon::Dataset::open(dataset.uri()).unwrap().version(), 1);
}
