//! Edits and index builds that workers share, numbered commits, and following a table's growth.

use std::ops::Range;

use arrow_array::RecordBatch;
use pennon::{
    At, Dataset, Edit, EditOptions, ErrorKind, Growth, IndexKind, IndexOptions, Projection, Result,
    Transaction, WriteMode, WrittenEdits,
};

use crate::tables::*;

const FRAGMENT: u64 = 70_000;

fn addresses(ids: Range<u64>) -> Vec<u64> {
    ids.map(|id| ((id / FRAGMENT) << 32) + id % FRAGMENT).collect()
}

fn noise_of(ids: Range<i64>) -> RecordBatch {
    rows(ids).project(&[1]).unwrap()
}

fn setting_noise() -> EditOptions {
    let mut options = EditOptions::default();
    options.set_columns = vec!["noise".into()];
    options
}

fn written(base: &Dataset, edits: impl IntoIterator<Item = Edit>) -> Result<WrittenEdits> {
    base.write_edits(edits.into_iter().map(Ok), &setting_noise())
}

#[test]
fn the_edits_of_two_workers_are_one_version_and_keep_stable_ids() -> Result<()> {
    let (_folder, uri) = place();
    let mut stable = options(WriteMode::Create, FRAGMENT);
    stable.stable_row_ids = true;
    let base = Dataset::write(&uri, stream(&rows(0..140_000)), &stable)?;
    let first = [
        Edit::Insert(rows(200_000..200_010)),
        Edit::Replace(addresses(69_990..70_010), rows(300_000..300_020)),
        Edit::Set(addresses(66_000..66_005), noise_of(0..5)),
    ];
    let second = [
        Edit::Delete(addresses(0..65_536)),
        Edit::Replace(addresses(139_999..140_000), rows(400_000..400_001)),
    ];
    let parts = [written(&base, first)?, written(&base, second)?];
    let changed = Transaction::of_edits(&base, &parts, &setting_noise())?.commit()?;
    assert_eq!((changed.inserted, changed.updated, changed.deleted), (10, 26, 65_536));

    let next = changed.dataset;
    let kept =
        [65_536..69_990, 70_010..139_999, 200_000..200_010, 300_000..300_020, 400_000..400_001];
    assert_eq!(ids(&whole(&next.scan())), Vec::from_iter(kept.into_iter().flatten()));
    let noise =
        next.scan().filter("id BETWEEN 66000 AND 66004").project(Projection::columns(["noise"]));
    assert_eq!(whole(&noise).columns(), noise_of(0..5).columns());
    let by_id = next.scan().filter("_rowid IN (69990, 139999, 140000)");
    assert_eq!(ids(&whole(&by_id)), [200_000, 300_000, 400_000]);
    assert_eq!(next.version(), 2);
    next.validate()
}

#[test]
fn edits_that_would_lose_or_repeat_a_row_are_refused() -> Result<()> {
    let (_folder, base) = table(&rows(0..100), FRAGMENT);
    let base = base.delete("id = 9", Default::default())?.dataset;
    let replace = |id: u64| Edit::Replace(vec![id], rows(0..1));
    let set = |id: u64| Edit::Set(vec![id], noise_of(0..1));
    for (workers, message) in [
        (vec![vec![replace(1), replace(1)]], "twice"),
        (vec![vec![replace(1)], vec![replace(1)]], "twice"),
        (vec![vec![set(1)], vec![Edit::Delete(vec![1])]], "twice"),
        (vec![vec![set(1)], vec![set(2)]], "one worker must set"),
        (vec![vec![set(2), set(1)]], "ascending"),
        (vec![vec![replace(9)]], "no row at address 9"),
        (vec![vec![set(100)]], "no row at address 100"),
        (vec![vec![Edit::Delete(vec![1 << 32])]], "no row at address"),
        (vec![vec![Edit::Replace(vec![1, 2], rows(0..1))]], "one address for each"),
        (vec![vec![Edit::Set(vec![1], rows(0..1))]], "all the columns to set"),
    ] {
        let parts: Result<Vec<_>> = workers.into_iter().map(|own| written(&base, own)).collect();
        let gathered = parts.and_then(|it| Transaction::of_edits(&base, &it, &setting_noise()));
        let error = gathered.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(base.latest_version()?, 2);
    Ok(())
}

#[test]
fn a_number_is_committed_once_even_by_a_writer_that_has_not_seen_it() -> Result<()> {
    let (_folder, base) = table(&rows(0..1), FRAGMENT);
    let append = |name: &str, number| {
        let change = Transaction::insert(&base, stream(&rows(0..1)), &Default::default())?;
        change.numbered(name, number).commit().map(|changed| changed.dataset)
    };
    append("a", 0)?;
    append("a", 2)?;
    for number in [0, 1, 2] {
        assert_eq!(append("a", number).unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
    let last = append("b", 1)?;
    assert_eq!(
        (last.count_rows()?, last.last_number("a")?, last.last_number("c")?),
        (4, Some(2), None)
    );
    Ok(())
}

#[test]
fn growth_tells_new_rows_from_other_changes() -> Result<()> {
    let (_folder, first) = table(&rows(0..4), 2);
    let table = first.insert(stream(&rows(4..8)), &options(WriteMode::Append, 3))?;
    let table = table.compact_files(&Default::default())?.dataset;
    let table = table.delete("id < 0", Default::default())?.dataset;
    let table = table.delete("id = 0", Default::default())?.dataset;
    table.drop_columns(&["noise"])?;
    let growth = |version| first.checkout(&At::Version(version))?.growth();
    let appended = [vec![0, 1], vec![2, 3], vec![], vec![]].map(Growth::Appended);
    let changed = ["deleted rows", "changed the table's columns"].map(Growth::Changed);
    assert_eq!(
        (1..=6).map(growth).collect::<Result<Vec<_>>>()?,
        [&appended[..], &changed].concat()
    );
    Ok(())
}

#[test]
fn an_index_plan_needs_the_segment_of_each_task() -> Result<()> {
    let (_folder, base) = table(&rows(0..9000), 1000);
    let plan = base.plan_index(&IndexOptions::new("noise", IndexKind::BTree), 3)?;
    let shares: Vec<_> = plan.tasks.iter().map(|task| task.fragments.clone()).collect();
    assert_eq!(shares, [[0, 1, 2], [3, 4, 5], [6, 7, 8]]);
    let built =
        plan.tasks.iter().map(|task| base.run_index_task(task)).collect::<Result<Vec<_>>>()?;
    assert_eq!(base.commit_index_plan(&plan, &built[1..]).unwrap_err().kind(), ErrorKind::Invalid);
    let indexed = base.commit_index_plan(&plan, &built)?;
    assert_eq!((indexed.version(), indexed.indices()?[0].indexed_rows), (2, 9000));
    Ok(())
}
