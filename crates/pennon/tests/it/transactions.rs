//! Changes that are staged first and committed later, and tokens that stop them.

use std::{fs, path::Path};

use pennon::{
    At, CancelToken, Dataset, ErrorKind, MergeOptions, OperationKind, Transaction, WriteMode, col,
    lit,
};

use crate::tables::*;

fn data_files(table: &Dataset) -> usize {
    fs::read_dir(Path::new(table.uri()).join("data")).unwrap().count()
}

#[test]
fn staged_changes_are_unseen_until_they_are_committed_in_turn() {
    let (_folder, base) = table(&rows(0..30_000), 10_000);
    let staged = [
        Transaction::delete(&base, col("id").lt(lit(100))),
        Transaction::insert(&base, stream(&rows(40_000..41_000)), &Default::default()),
        Transaction::update_where(&base, &[("noise", "0")], "id BETWEEN 9990 AND 10009"),
        Transaction::update_where(&base, &[("noise", "0")], "id < 0"),
    ]
    .map(Result::unwrap);
    let told = |it: &Transaction| {
        (it.operation(), it.rows_inserted(), it.rows_updated(), it.rows_deleted())
    };
    use OperationKind::*;
    let due = [
        (Some(Delete), 0, 0, 100),
        (Some(Append), 1000, 0, 0),
        (Some(Update), 0, 20, 0),
        (None, 0, 0, 0),
    ];
    assert_eq!(staged.each_ref().map(told), due);
    assert_eq!((staged[0].read_version(), base.latest_version().unwrap()), (Some(1), 1));
    assert_eq!(staged.map(|it| it.commit().unwrap().dataset.version()), [2, 3, 4, 1]);
    let expected: Vec<_> =
        [100..9990, 10_010..30_000, 40_000..41_000, 9990..10_010].into_iter().flatten().collect();
    assert_eq!(ids(&whole(&base.checkout(&At::Latest).unwrap().scan())), expected);
}

#[test]
fn one_that_is_dropped_or_meets_a_conflict_leaves_no_file() {
    let (_folder, base) = table(&rows(0..3000), 1000);
    let upsert = || {
        Transaction::merge_insert(&base, stream(&rows(2900..3100)), &MergeOptions::upsert(["id"]))
    };
    let staged = [
        upsert(),
        Transaction::add_columns(&base, &[("twice", "2 * id")]),
        Transaction::compact_files(&base, &Default::default()),
    ];
    assert_eq!(data_files(&base), 3 + 1 + 3 + 1);
    drop(staged);
    let overtaken = upsert().unwrap();
    base.delete("id = 2950", Default::default()).unwrap();
    assert_eq!(overtaken.commit().unwrap_err().kind(), ErrorKind::RetryableConflict);
    assert_eq!((data_files(&base), base.latest_version().unwrap()), (3, 2));
}

#[test]
fn an_append_that_was_to_create_the_table_follows_whoever_did() {
    let (_folder, uri) = place();
    let stage =
        |ids, mode: WriteMode| Transaction::write(&uri, stream(&rows(ids)), &mode.into()).unwrap();
    let [first, append, create] =
        [(0..10, WriteMode::Create), (10..20, WriteMode::Append), (20..30, WriteMode::Create)]
            .map(|(ids, mode)| stage(ids, mode));
    assert_eq!(append.read_version(), None);
    first.commit().unwrap();
    let table = append.commit().unwrap().dataset;
    assert_eq!(create.commit().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!((ids(&whole(&table.scan())), data_files(&table)), (Vec::from_iter(0..20), 2));
}

#[test]
fn a_token_stops_the_calls_that_run_under_it_and_no_others() {
    let (_folder, table) = table(&rows(0..100_000), 1000);
    let token = CancelToken::new();
    let staged = token.run(|| Transaction::delete(&table, "id < 5")).unwrap();
    let outcome = token.run(|| {
        let mut batches = table.scan().batches()?;
        batches.next().transpose()?;
        std::thread::scope(|scope| drop(scope.spawn(|| token.cancel())));
        pennon::interruptible(|| false, || batches.collect::<pennon::Result<Vec<_>>>())
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(token.run(|| staged.commit()).unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(
        table.checkout(&At::Latest).unwrap().scan().filter("id >= 0").count().unwrap(),
        100_000
    );
}
