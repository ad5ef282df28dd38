//! Which changes can follow which, when both were worked out from the same version.

use std::thread;

use pennon::{Alteration, At, Dataset, ErrorKind, MergeOptions, Result, Rewrite, WriteMode};

use crate::ledger::*;

fn upsert(table: &Dataset, ids: std::ops::Range<i64>, rewrite: Rewrite) -> Result<Dataset> {
    let mut options = MergeOptions::upsert(["id"]);
    (options.retries, options.rewrite) = (no_retries(), rewrite);
    Ok(table.merge_insert(stream(batch(ids)), &options)?.dataset)
}

fn update(table: &Dataset, filter: &str) -> Result<Dataset> {
    Ok(table.update(&[("value", "value + 1")], Some(filter), no_retries())?.dataset)
}

fn alter(table: &Dataset, change: fn(&mut Alteration)) -> Result<Dataset> {
    let mut alteration = Alteration::of("value");
    change(&mut alteration);
    table.alter_columns(&[alteration])
}

fn configure(table: &Dataset, key: &str, value: &str) -> Result<Dataset> {
    table.update_config(&[(key.into(), Some(value.into()))].into(), false)
}

fn change(table: &Dataset, name: &str) -> Result<Dataset> {
    match name {
        "append" => append(table, 30..35),
        "append more" => append(table, 40..45),
        "overwrite" => overwrite(table, 50..55),
        "restore" => table.restore(),
        "delete 1" => delete(table, "id = 1"),
        "delete 2" => delete(table, "id = 2"),
        "delete the rest" => delete(table, "id < 10 AND id <> 1"),
        "update 1" => update(table, "id = 1"),
        "upsert new" => upsert(table, 60..62, Rewrite::Rows),
        "compact" => compact(table),
        "add column" => table.add_columns(&[("twice", "id * 2")]),
        "drop column" => table.drop_columns(&["value"]),
        "rename" => alter(table, |to| to.name = Some("amount".into())),
        "forbid nulls" => alter(table, |to| to.nullable = Some(false)),
        "retype" => alter(table, |to| to.data_type = Some(arrow_schema::DataType::Int32)),
        "set a" => configure(table, "a", "1"),
        "set a again" => configure(table, "a", "2"),
        "set b" => configure(table, "b", "1"),
        _ => unreachable!(),
    }
}

fn rows(table: &Dataset) -> arrow_array::RecordBatch {
    let scan = table.scan();
    arrow_select::concat::concat_batches(&scan.schema().unwrap(), &scan.collect().unwrap()).unwrap()
}

#[test]
fn compatible_changes_give_what_they_would_in_turn() {
    for (first, second) in [
        ("append", "append more"),
        ("append", "delete 1"),
        ("delete 1", "append"),
        ("delete 1", "delete 2"),
        ("delete 1", "delete the rest"),
        ("update 1", "delete 2"),
        ("delete 2", "update 1"),
        ("compact", "append"),
        ("append", "overwrite"),
        ("append", "rename"),
        ("append", "drop column"),
        ("rename", "delete 1"),
        ("delete 1", "add column"),
        ("set a", "set b"),
        ("set a", "append"),
        ("append", "set a"),
    ] {
        let ((_a, raced), (_b, serial)) = (create(), create());
        change(&raced, first).unwrap();
        let raced = change(&raced, second).unwrap_or_else(|e| panic!("{first}, {second}: {e}"));
        let serial = change(&change(&serial, first).unwrap(), second).unwrap();
        assert_eq!(rows(&latest(&raced)), rows(&serial), "{first}, {second}");
        assert_eq!((raced.version(), raced.config()), (3, serial.config()));
    }
}

#[test]
fn a_true_conflict_says_so_and_leaves_nothing_behind() {
    use ErrorKind::{Conflict, RetryableConflict};
    for (first, second, kind) in [
        ("overwrite", "append", Conflict),
        ("restore", "append", Conflict),
        ("overwrite", "delete 1", Conflict),
        ("overwrite", "overwrite", RetryableConflict),
        ("delete 1", "delete 1", RetryableConflict),
        ("update 1", "delete 1", RetryableConflict),
        ("delete 1", "update 1", RetryableConflict),
        ("compact", "delete 1", RetryableConflict),
        ("add column", "update 1", RetryableConflict),
        ("upsert new", "upsert new", RetryableConflict),
        ("forbid nulls", "append", RetryableConflict),
        ("retype", "append", RetryableConflict),
        ("drop column", "add column", Conflict),
        ("set a", "set a again", Conflict),
    ] {
        let (_store, table) = create();
        change(&table, first).unwrap();
        let before = files(table.uri());
        let error = change(&table, second).err().unwrap_or_else(|| panic!("{first}, {second}"));
        assert_eq!(error.kind(), kind, "{first}, {second}: {error}");
        assert!(error.to_string().contains("conflict"), "{error}");
        assert_eq!(files(table.uri()), before, "{first}, {second}");
    }
}

#[test]
fn a_lost_race_is_rebased_and_keeps_only_the_files_it_names() {
    let (_store, table) = create();
    let rival = |table| drop(delete(&table, "id = 2").unwrap());
    let after = just_before_publishing(&table, || delete(&table, "id IN (1, 11)"), rival).unwrap();
    assert_eq!(ids(&after), (0..30).filter(|id| ![1, 2, 11].contains(id)).collect::<Vec<_>>());
    assert_eq!(store(table.uri()).list("_deletions").unwrap().len(), 3);
}

#[test]
fn rows_appended_during_a_compaction_stay_last() {
    let (_store, table) = create();
    let rival = |table| drop(delete(&append(&table, 30..40).unwrap(), "id = 39").unwrap());
    let after = just_before_publishing(&table, || compact(&table), rival).unwrap();
    assert_eq!(ids(&after), (0..39).collect::<Vec<_>>());
}

#[test]
fn of_two_creates_one_fails() {
    let (_store, table) = create();
    let uri = format!("{}/other", table.uri());
    let create =
        |uri: &str, ids| Dataset::write(uri, stream(batch(ids)), &WriteMode::Create.into());
    let (watched, target) = (store(&uri), uri.clone());
    let is_due = move || !watched.list("_transactions").unwrap().is_empty();
    let lost = interleave(|| create(&uri, 0..3), is_due, move || drop(create(&target, 5..6)));
    assert_eq!(lost.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(ids(&Dataset::open(&uri).unwrap()), [5]);
}

#[test]
fn a_handle_on_a_table_that_was_made_again_cannot_change_the_new_one() {
    for versions in 1..=3 {
        let (_store, table) = create();
        let old = append(&table, 30..31).unwrap();
        store(table.uri()).delete_dir("").unwrap();
        for id in 0..versions {
            Dataset::write(old.uri(), stream(batch(id..id + 1)), &WriteMode::Append.into())
                .unwrap();
        }
        assert_eq!(append(&old, 40..41).unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(ids(&latest(&old)), (0..versions).collect::<Vec<_>>());
    }
}

#[test]
fn a_commit_never_lands_in_a_gap_that_cleanup_left() {
    let (_store, table) = create();
    table.create_tag("first", 1).unwrap();
    let move_on = |table: Dataset, id| {
        let table = append(&append(&table, id..id + 1).unwrap(), id + 1..id + 2).unwrap();
        table.cleanup(&everything()).unwrap();
    };
    move_on(table.clone(), 30);
    let stale = append(&table, 32..33).unwrap();
    let raced = just_before_publishing(&stale, || append(&stale, 35..36), move |t| move_on(t, 33));
    assert_eq!(raced.unwrap().version(), 7);
    assert_eq!(ids(&latest(&table)), (0..36).collect::<Vec<_>>());
}

#[test]
fn a_restore_that_cleanup_races_with_keeps_its_files() {
    let (_store, table) = create();
    let newer = overwrite(&table, 50..55).unwrap();
    let clean = |table: Dataset| _ = table.cleanup(&everything()).unwrap();
    just_before_publishing(&table, || table.restore(), clean).unwrap();
    assert_eq!(ids(&latest(&table)), (0..30).collect::<Vec<_>>());

    // Here the cleanup has already chosen the version when the restore happens.
    let chosen = newer.checkout(&At::Version(2)).unwrap();
    interleave(|| newer.cleanup(&everything()), || true, move || drop(chosen.restore().unwrap()))
        .unwrap();
    assert_eq!(ids(&latest(&table)), (50..55).collect::<Vec<_>>());
}

#[test]
fn a_tag_made_during_a_cleanup_keeps_its_version() {
    let (_store, table) = create();
    let (newer, first) = (overwrite(&table, 50..55).unwrap(), table.clone());
    let tag = move || first.create_tag("late", 1).unwrap();
    interleave(|| newer.cleanup(&everything()), || true, tag).unwrap();
    assert_eq!(ids(&newer.checkout(&At::Tag("late".into())).unwrap()).len(), 30);
}

#[test]
fn the_same_fragments_cannot_be_committed_twice() {
    let (_store, table) = create();
    let (uri, options) = (table.uri(), options(WriteMode::Append));
    let fragments = Dataset::write_fragments(uri, stream(batch(30..35)), &options).unwrap();
    let commit = || Dataset::commit_fragments(uri, fragments.clone(), None, Some(1), &options);
    commit().unwrap();
    assert_eq!(commit().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(ids(&latest(&table)), (0..35).collect::<Vec<_>>());
}

#[test]
fn writers_lose_nothing_to_compaction_and_cleanup() {
    let (_store, table) = create();
    let uri = table.uri();
    // Whoever read a version that is then cleaned up fails, and begins again.
    let insist = |change: &dyn Fn(&Dataset) -> Result<Dataset>| {
        while let Err(error) = Dataset::open(uri).and_then(|table| change(&table)) {
            let kind = error.kind();
            assert!(matches!(kind, ErrorKind::RetryableConflict | ErrorKind::NotFound), "{error}");
        }
    };
    thread::scope(|scope| {
        let appender = |first| {
            scope.spawn(move || {
                (first..first + 40).for_each(|id| insist(&|t| append(t, id..id + 1)))
            })
        };
        let deleter = move || (0..20).for_each(|id| insist(&|t| delete(t, &format!("id = {id}"))));
        let writers = [appender(30), appender(70), scope.spawn(deleter)];
        let mut rounds = 0;
        while rounds < 3 || !writers.iter().all(|writer| writer.is_finished()) {
            insist(&compact);
            table.cleanup(&everything()).unwrap();
            rounds += 1;
        }
    });
    let mut found = ids(&latest(&table));
    found.sort_unstable();
    assert_eq!(found, (20..110).collect::<Vec<_>>());
    table.validate().unwrap();
}
