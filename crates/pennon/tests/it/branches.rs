//! Branches and clones, raced by cleanup and deletion, and failed at each step in storage.

use pennon::{At, Dataset, ErrorKind, Result};
use pennon_store::{Fault, FaultyStore};

use crate::ledger::*;

fn branch(table: &Dataset, name: &str) -> Result<Dataset> {
    table.checkout(&At::Branch { name: Some(name.into()), version: None })
}

#[test]
fn a_cleanup_spares_a_branch_that_is_made_while_it_reads() {
    let (_store, first) = create();
    let (newer, old) = (overwrite(&first, 50..51).unwrap(), first.clone());
    let rival = move || _ = old.create_branch("late").unwrap();
    let cleaned = interleave(|| newer.cleanup(&everything()), || true, rival).unwrap();
    assert_eq!((cleaned.versions, ids(&branch(&first, "late").unwrap()).len()), (0, 30));
}

#[test]
fn a_branch_whose_parent_goes_meanwhile_is_not_made() {
    let rivals: [fn(&Dataset); 2] = [
        |parent| _ = overwrite(parent, 0..1).unwrap().cleanup(&everything()).unwrap(),
        |parent| parent.delete_branch("parent").unwrap(),
    ];
    for rival in rivals {
        let (_store, main) = create();
        let parent = append(&main.create_branch("parent").unwrap(), 30..31).unwrap();
        let same = parent.clone();
        let made = interleave(|| parent.create_branch("child"), || true, move || rival(&same));
        assert_eq!(made.unwrap_err().kind(), ErrorKind::NotFound);
        assert!(files(main.uri()).iter().all(|path| !path.contains("child")));
    }
}

#[test]
fn a_clone_gives_way_to_a_table_that_is_made_meanwhile() {
    let (_store, first) = create();
    let (source, target) = (append(&first, 30..31).unwrap(), FaultyStore::new());
    let uri = target.uri().to_owned();
    let rival = move || _ = Dataset::write(&uri, stream(batch(7..8)), &Default::default()).unwrap();
    let made = interleave(|| source.shallow_clone(target.uri(), None), || true, rival);
    assert_eq!(made.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(ids(&Dataset::open(target.uri()).unwrap()), [7]);
    assert_eq!(source.tags().unwrap(), []);
}

/// Fails `work` at each step in turn, and gives `judge` the outcome, before or after a power cut.
fn with_each_fault(
    prepare: impl Fn(&str) -> Dataset,
    work: impl Fn(&Dataset, &str) -> Result<()>,
    judge: impl Fn(&Dataset, &str, Result<()>),
) {
    for fault in [Fault::Fail, Fault::LoseAnswer, Fault::Crash] {
        for step in 0.. {
            let store = FaultyStore::new();
            let (table, other) =
                (prepare(&format!("{}/table", store.uri())), format!("{}/other", store.uri()));
            store.fail_at(step, fault);
            let (outcome, fired) = (work(&table, &other), store.fired());
            store.power_cut();
            judge(&table, &other, outcome);
            if !fired {
                assert!(step > 2);
                break;
            }
        }
    }
}

fn prepare(uri: &str) -> Dataset {
    let table = Dataset::write(uri, stream(batch(0..30)), &options(Default::default())).unwrap();
    delete(&table, "id = 0").unwrap().create_scalar_index("id", "BTREE", None, true).unwrap()
}

/// What was to be made is whole, or it is absent and the call failed.
fn check_made(table: &Dataset, made: Result<Dataset>, outcome: Result<()>) {
    overwrite(table, 0..1).unwrap().cleanup(&everything()).unwrap();
    match made {
        Ok(made) => {
            assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Unconfirmed));
            made.validate().unwrap();
            assert_eq!(ids(&made), Vec::from_iter(1..30));
        }
        Err(error) => assert!(error.kind() == ErrorKind::NotFound && outcome.is_err()),
    }
}

#[test]
fn a_branch_or_a_clone_is_made_whole_or_not_at_all() {
    with_each_fault(
        prepare,
        |table, _| table.create_branch("a/b").map(drop),
        |table, _, outcome| check_made(table, branch(table, "a/b"), outcome),
    );
    for clone in [Dataset::shallow_clone, Dataset::deep_clone] {
        with_each_fault(
            prepare,
            |table, uri| clone(table, uri, None).map(drop),
            |table, uri, outcome| check_made(table, Dataset::open(uri), outcome),
        );
    }
}

#[test]
fn a_deletion_that_is_cut_short_leaves_all_or_nothing_and_can_be_repeated() {
    let with_branch = |uri: &str| {
        let table = prepare(uri);
        append(&table.create_branch("a").unwrap(), 30..31).unwrap();
        table
    };
    let check = |found: Result<Dataset>, rows, outcome: Result<()>| match found {
        Ok(found) => assert!(outcome.is_err() && ids(&found).len() == rows),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound),
    };
    with_each_fault(
        with_branch,
        |table, _| table.delete_branch("a"),
        |table, _, outcome| {
            check(branch(table, "a"), 30, outcome);
            _ = table.delete_branch("a");
            assert!(files(table.uri()).iter().all(|path| !path.starts_with("tree")));
        },
    );
    let drop_table = |table: &Dataset| Dataset::drop_table(table.uri(), &Default::default());
    with_each_fault(
        with_branch,
        |table, _| drop_table(table),
        |table, _, outcome| check(Dataset::open(table.uri()), 29, outcome),
    );
}
