//! What a session keeps, for whom, and how much.

use std::{fs, path::Path, sync::Arc};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use pennon::{At, CleanupOptions, Dataset, OpenOptions, Projection, Session, WriteMode};

use crate::tables::*;

fn open(uri: &str, session: &Session) -> Dataset {
    let mut options = OpenOptions::default();
    options.session = Some(session.clone());
    Dataset::open_with(uri, &options).unwrap()
}

/// The reads that a filter and a take cost.
fn reads(table: &Dataset) -> u64 {
    let before = table.io_stats().reads;
    assert_eq!(table.scan().filter("id = 30001").count().unwrap(), 1);
    table.take(&[5, 20_000, 35_000], &Projection::columns(["noise"])).unwrap();
    table.io_stats().reads - before
}

#[test]
fn opens_share_only_the_session_that_they_are_given() {
    let (_folder, written) = table(&rows(0..50_000), 5_000);
    let (uri, session) = (written.uri(), Session::default());
    written.delete("id % 10 = 0", Default::default()).unwrap();
    let first = open(uri, &session);
    let (cold, warm) = (reads(&first), reads(&first));
    assert!(warm > 0 && warm * 4 < cold, "{warm} against {cold}");
    let counted = first.io_stats();
    assert_eq!(reads(&open(uri, &session)), warm);
    assert_eq!(first.io_stats(), counted);
    assert_eq!(reads(&Dataset::open(uri).unwrap()), cold);
    assert!(first.checkout(&At::Version(1)).unwrap().session().is_same_as(&session));
}

#[test]
fn a_zone_map_outlives_the_version_that_loaded_it() {
    let (_folder, written) = table(&rows(0..50_000), 5_000);
    let uri = written.create_scalar_index("id", "ZONEMAP", None, true).unwrap().uri().to_owned();
    let session = Session::default();
    let first = open(&uri, &session);
    let (_, warm) = (reads(&first), reads(&first));
    let changes = [("key".to_owned(), Some("value".to_owned()))].into();
    let own = first.update_metadata(&changes, false).unwrap();
    Dataset::open(&uri).unwrap().update_config(&changes, false).unwrap();
    fs::remove_dir_all(Path::new(&uri).join("_indices")).unwrap();
    assert_eq!(reads(&own), warm);
    // Another writer's version costs one look at the manifest that the session knows.
    assert_eq!(reads(&open(&uri, &session)), warm + 1);
    assert!(Dataset::open(&uri).unwrap().scan().filter("id = 1").count().is_err());
}

#[test]
fn the_budget_holds_over_many_tables_and_changes_no_answer() {
    let (_folder, written) = table(&rows(0..60_000), 600);
    let table = written.delete("noise % 3 = 0", Default::default()).unwrap().dataset;
    let (expected, other) = (whole(&table.scan()), crate::tables::table(&rows(0..9_000), 100));
    let indices: Vec<u64> = (0..expected.num_rows() as u64).rev().step_by(50).collect();
    let sizes = [0, 100_000, 1 << 30].map(|budget| {
        let session = Session::new(budget);
        let tables = [table.uri(), other.1.uri()].map(|uri| open(uri, &session));
        for _ in 0..2 {
            let taken = tables[0].take(&indices, &Projection::all()).unwrap();
            assert_same(&taken, &picked(&expected, &indices), "a take");
            assert_eq!(tables[1].scan().filter("id >= 4500").count().unwrap(), 4500);
            assert!(session.size_bytes() <= budget, "{} of {budget}", session.size_bytes());
        }
        session.size_bytes()
    });
    assert!(sizes[1] > 50_000 && sizes[2] > 500_000, "{sizes:?}");
}

#[test]
fn versions_that_are_let_go_leave_nothing_behind() {
    let (_folder, mut table) = table(&rows(0..1000), 1000);
    let mut sizes = Vec::new();
    for turn in 0..40 {
        table = table.delete(format!("id = {turn}"), Default::default()).unwrap().dataset;
        table.take(&[1], &Projection::all()).unwrap();
        sizes.push(table.session().size_bytes());
    }
    assert!(sizes[39] < sizes[9] + 1000, "{sizes:?}");
}

/// A table of one column whose data file has the same name and size whatever `first` is. With
/// `versions` more, so that it can be older, as old or newer than another.
fn make_alike(uri: &str, first: i64, versions: usize, name: &mut Option<String>) {
    _ = fs::remove_dir_all(uri);
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(first..first + 20_000));
    let batch = RecordBatch::try_from_iter([("id", column)]).unwrap();
    let options = WriteMode::Create.into();
    let written = Dataset::write_fragments(uri, stream(&batch), &options).unwrap().remove(0);
    let (own, data) = (written.info().files.remove(0), Path::new(uri).join("data"));
    let name = name.get_or_insert(own.clone());
    fs::rename(data.join(&own), data.join(&*name)).unwrap();
    let mut bytes = written.to_bytes();
    let at = bytes.windows(own.len()).position(|it| it == own.as_bytes()).unwrap();
    bytes[at..at + own.len()].copy_from_slice(name.as_bytes());
    let renamed = vec![pennon::NewFragment::from_bytes(&bytes).unwrap()];
    let mut table =
        Dataset::commit_fragments(uri, renamed, Some(&batch.schema()), None, &options).unwrap();
    for _ in 0..versions {
        table = table.update_metadata(&Default::default(), false).unwrap();
    }
}

#[test]
fn a_table_that_is_made_again_is_not_served_from_the_old_one() {
    let ((_folder, uri), session, mut name) = (place(), Session::default(), None);
    let check = |table: &Dataset, first: i64| {
        assert_eq!(table.scan().filter(format!("id = {}", first + 9000)).count().unwrap(), 1);
        assert_eq!(ids(&table.take(&[7], &Projection::all()).unwrap()), [first + 7]);
    };
    make_alike(&uri, 0, 1, &mut name);
    let old = open(&uri, &session);
    check(&old, 0);
    for (turn, versions) in [1, 0, 3, 5, 5].into_iter().enumerate() {
        let first = 70_000 + 20_000 * turn as i64;
        make_alike(&uri, first, versions, &mut name);
        if turn == 3 {
            let mut options = CleanupOptions::default();
            options.retain_versions = Some(1);
            Dataset::open(&uri).unwrap().cleanup(&options).unwrap();
        }
        let ways = [old.checkout(&At::Latest).unwrap(), open(&uri, &session)];
        [turn % 2, 1 - turn % 2].iter().for_each(|&way| check(&ways[way], first));
    }
}
