//! The one loop that turns an [`Operation`] into a version.
//!
//! An attempt catches up with other writers and checks for conflicts, builds the next manifest
//! on the newest one, makes every file it names durable, and publishes it if its name is still
//! free. The loser of a race goes round again.

#![deny(clippy::wildcard_enum_match_arm)]

mod conflict;
mod draft;
mod indices;
mod lineage;
mod operations;
mod pending;
pub(crate) mod record;
mod staging;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use pennon_store::ErrorKind as StoreError;

use conflict::{CatchUp, Tip};
use draft::Draft;
pub(crate) use draft::{DeletionFiles, last_in_sequence, sequence_key};
pub(crate) use lineage::{NEW_ROW, carry as carry_lineage};
pub(crate) use operations::*;
pub(crate) use pending::{Pending, RowCounts, Terms};
use record::Change;
pub(crate) use record::Record;
pub use record::{COMMIT_MESSAGE, OperationKind};
pub(crate) use staging::Staging;

use crate::manifest::{DATA, Manifest, Root, VERSIONS};
use crate::{Error, ErrorKind, Result, interrupt};

const ATTEMPTS: u32 = 200;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Commits `operation`, which was worked out from `base`; without one it creates the table.
///
/// After an error of kind `Unconfirmed` the new version may exist, so its files must be left
/// alone. After any other it does not.
fn commit(
    root: &Root,
    base: Option<&Manifest>,
    operation: &dyn Operation,
    terms: &Terms,
) -> Result<Manifest> {
    let mut nothing = Manifest::default();
    nothing.file.naming = terms.naming;
    let base = base.unwrap_or(&nothing);
    sync_new_files(root, operation)?;
    let catch_up = if terms.exclusive { CatchUp::Never } else { operation.catch_up() };
    let mut tip = Tip::new(root, base, catch_up);
    let mut staging = Staging::new(root, base.version, terms);
    match catch_up {
        CatchUp::First | CatchUp::Restoring(_) => _ = advance(&mut tip, operation)?,
        CatchUp::AfterLosing | CatchUp::Never => {}
    }
    until_won(root.store.uri(), terms.timeout, |paused| {
        if paused {
            advance(&mut tip, operation)?;
        }
        try_once(root, &mut tip, operation, &mut staging)
    })
}

/// The record that `operation` would leave on `base`. The files that it names are made durable, for
/// someone else to commit.
fn rehearse(root: &Root, base: &Manifest, operation: &dyn Operation) -> Result<Change> {
    sync_new_files(root, operation)?;
    let tip = Tip::new(root, base, CatchUp::Never);
    let mut staging = Staging::new(root, base.version, &Terms::default());
    let (_, mut change) = Draft::of(&tip, &mut staging, operation)?;
    if let Change::Append(record::Contents { fragments: new, .. })
    | Change::Overwrite(record::Overwrite { fragments: new, .. })
    | Change::Update(record::Update { new, .. }) = &mut change
    {
        new.iter_mut().try_for_each(|fragment| lineage::unnumber(fragment, base))?;
    }
    staging.keep();
    Ok(change)
}

fn sync_new_files(root: &Root, operation: &dyn Operation) -> Result<()> {
    let (new_files, mut names) = (operation.new_files(), HashSet::new());
    if let Some(file) = new_files.iter().find(|file| !names.insert(&file.path)) {
        return Err(draft::repeated(file));
    } else if new_files.iter().any(|file| file.base_id.is_none()) {
        root.store.sync_dir(DATA)?;
    }
    Ok(())
}

/// Moves to the newest version if `operation` can follow it, and says whether that is another.
fn advance(tip: &mut Tip, operation: &dyn Operation) -> Result<bool> {
    tip.advance(|tip| operation.check(tip))
}

/// Repeats `attempt` while it loses the race, and tells it whether there was a pause before it.
fn until_won<T>(
    uri: &str,
    timeout: Option<Duration>,
    mut attempt: impl FnMut(bool) -> Result<Option<T>>,
) -> Result<T> {
    let (began, mut lost) = (Instant::now(), 0);
    while lost == 0 || lost < ATTEMPTS && timeout.is_none_or(|most| began.elapsed() < most) {
        let started = Instant::now();
        if let Some(won) = attempt(lost > 1)? {
            return Ok(won);
        }
        if lost > 0 {
            // The range of turns grows with each loss.
            interrupt::back_off((started.elapsed() * (1 << lost.min(4))).min(LONGEST_PAUSE))?;
        }
        lost += 1;
    }
    let message = format!("other writers to {uri} won the commit {lost} times in a row");
    Err(Error::new(ErrorKind::RetryableConflict, message))
}

/// Gives `None`, with `tip` moved on, if another writer came first.
fn try_once(
    root: &Root,
    tip: &mut Tip,
    operation: &dyn Operation,
    staging: &mut Staging,
) -> Result<Option<Manifest>> {
    let (mut next, change) = match Draft::of(tip, staging, operation) {
        // A cleanup has taken a file of a version that is no longer the newest.
        Err(error) if error.kind() == ErrorKind::NotFound && advance(tip, operation)? => {
            return Ok(None);
        }
        applied => applied?,
    };
    // The record also tells cleanup to leave later versions alone. Only with it in place does
    // "nothing is newer" prove that the next name is free because nobody has ever used it.
    let (name, record) = staging.record(change)?;
    next.head.transaction_file = name;
    next.encode(&record)?;
    if advance(tip, operation)? {
        return Ok(None);
    }
    if let CatchUp::Restoring(version) = operation.catch_up() {
        root.load(version)?; // Still there, so cleanup will see the record and spare its files.
    }
    interrupt::check_now()?;
    let published = publish(root, &next);
    if published.as_ref().map_or_else(|error| error.kind() == ErrorKind::Unconfirmed, |won| *won) {
        staging.keep();
    }
    if !published? {
        advance(tip, operation)?;
        return Ok(None);
    }
    root.store.sync_dir(VERSIONS).map_err(|error| unconfirmed(root, &next, error))?;
    root.leave_hint(next.version);
    Ok(Some(next))
}

/// Says whether the version is ours. If an answer is lost, the file is read to find out: every
/// manifest holds its transaction's unique id.
fn publish(root: &Root, next: &Manifest) -> Result<bool> {
    let (path, bytes) = (next.file.naming.path(next.version), &next.file.bytes);
    let mut doubt = match root.store.put_if_absent(&path, bytes) {
        Ok(()) => return Ok(true),
        Err(error) if error.kind() == StoreError::AlreadyExists => return Ok(false),
        Err(error) if error.kind() == StoreError::OutcomeUnknown => error,
        Err(error) => return Err(error.into()),
    };
    for attempt in 0..4 {
        match root.store.get(&path) {
            Ok(found) => return Ok(found == bytes),
            // The first request may still arrive, so only the same bytes can be sent again.
            Err(error) if error.is_not_found() => match root.store.put_if_absent(&path, bytes) {
                Ok(()) => return Ok(true),
                Err(error) => doubt = error,
            },
            Err(error) => doubt = error,
        }
        std::thread::sleep(Duration::from_millis(1 << attempt));
    }
    Err(unconfirmed(root, next, doubt))
}

fn unconfirmed(root: &Root, next: &Manifest, cause: pennon_store::Error) -> Error {
    Error::caused_by(ErrorKind::Unconfirmed, cause).within(format_args!(
        "version {} of {} may or may not have been committed; check before trying again",
        next.version,
        root.store.uri()
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};

    use super::*;
    use crate::{Dataset, RowSet, WriteMode, manifest::Fragment};

    #[test]
    fn an_update_that_would_lose_rows_or_bring_some_back_is_not_committed() {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..10));
        let batch = RecordBatch::try_from_iter([("id", ids)]).unwrap();
        let rows = || RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        let (store, options) = (pennon_store::FaultyStore::new(), WriteMode::Create.into());
        let table = Dataset::write(store.uri(), rows(), &options).unwrap();
        let table = table.delete("id = 0", Default::default()).unwrap().dataset;
        let update = |deleted: std::ops::Range<u64>, moved: u64| {
            let new_fragments = vec![Fragment::new(Vec::new(), 5)];
            let deleted = RowSet::of_fragment(0, deleted);
            let update = Update { deleted, new_fragments, moved, ..Default::default() };
            commit(&table.snapshot.root, Some(&table.snapshot.manifest), &update, &Terms::default())
        };
        for (deleted, moved) in [(1..7, 6), (1..5, 4), (0..5, 5)] {
            assert!(update(deleted, moved).is_err(), "{moved}");
        }
        assert_eq!(update(1..6, 5).unwrap().version, 3);
    }

    #[test]
    fn a_commit_has_two_hundred_attempts() {
        let winning = |needed| {
            let mut made = 1..;
            until_won("table", None, |_| Ok(made.next().filter(|&made| made == needed)))
        };
        assert_eq!(winning(200).unwrap(), 200);
        assert_eq!(winning(201).unwrap_err().kind(), ErrorKind::RetryableConflict);
    }
}
