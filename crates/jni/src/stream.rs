//! A table as the source of a stream: how far a batch may go, and the rows that it has.

use pennon::{At, Dataset, ErrorKind, Growth, Result};
use serde::{Deserialize, Serialize};

use crate::{
    invalid,
    reader::{FragmentSize, sizes},
    table::{Location, Snapshot, stamp},
    unsupported,
};

/// The last version that a stream has read. Checkpoints keep it, as this JSON.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    /// `None` at the start, when all the rows of some version are still to be read.
    version: Option<u64>,
    /// As a [`Snapshot`] has it, unless the version was never read.
    stamp: Option<i64>,
}

impl Position {
    fn of(dataset: &Dataset) -> Self {
        Self { version: Some(dataset.version()), stamp: Some(stamp(dataset)) }
    }

    fn check(&self, latest: &Dataset) -> Result<()> {
        let Some((version, known)) = self.version.zip(self.stamp) else { return Ok(()) };
        let is_same = match latest.checkout(&At::Version(version)) {
            Err(error) if error.kind() == ErrorKind::NotFound => version < latest.version(),
            found => stamp(&found?) == known,
        };
        let replaced = || {
            invalid(format!(
                "the table at {} is not the one that this stream has read; start with a new checkpoint",
                latest.uri()
            ))
        };
        is_same.then_some(()).ok_or_else(replaced)
    }
}

fn version(latest: &Dataset, number: u64) -> Result<Dataset> {
    latest.checkout(&At::Version(number)).map_err(|error| match error.kind() {
        ErrorKind::NotFound => invalid(format!(
            "version {number} of {} was cleaned up before this stream read it; start with a new \
             checkpoint, and keep versions for longer",
            latest.uri()
        )),
        _ => error,
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Limits {
    last_version: Option<u64>,
    most_versions: u64,
    skip_changes: bool,
}

/// Where the batch after `from` ends. It stops short of a change, and only then fails at it.
pub fn advance(location: &Location, from: Position, limits: &Limits) -> Result<Position> {
    let latest = location.open(At::Latest)?;
    let last = limits.last_version.unwrap_or(latest.version());
    let Some(read) = from.version else { return Ok(Position::of(&version(&latest, last)?)) };
    from.check(&latest)?;
    let mut reached = from;
    for number in read + 1..=last.min(read.saturating_add(limits.most_versions)) {
        let next = version(&latest, number)?;
        match next.growth()? {
            Growth::Changed(_) if !limits.skip_changes && number > read + 1 => break,
            Growth::Changed(what) if !limits.skip_changes => {
                return Err(unsupported(format!(
                    "a stream reads only appended rows, but version {number} of {} {what}. To pass \
                     over such versions, set the option skip_changes to true",
                    latest.uri()
                )));
            }
            _ => reached = Position::of(&next),
        }
    }
    Ok(reached)
}

#[derive(Serialize)]
pub struct Appended {
    snapshot: Snapshot,
    fragments: Vec<FragmentSize>,
}

/// The rows after `from`, up to `to`, each in the version that added it.
pub fn between(location: &Location, from: Position, to: Position) -> Result<Vec<Appended>> {
    let (latest, last) = (location.open(At::Latest)?, to.version.unwrap_or(0));
    to.check(&latest)?;
    let mut all = Vec::new();
    for number in from.version.map_or(last, |read| read + 1)..=last {
        let dataset = version(&latest, number)?;
        let fragments = match from.version.map(|_| dataset.growth()).transpose()? {
            None => dataset.fragments()?,
            Some(Growth::Appended(ids)) => ids
                .into_iter()
                .filter_map(|id| dataset.fragment(id).transpose())
                .collect::<Result<_>>()?,
            Some(_) => continue,
        };
        all.push(Appended {
            snapshot: Snapshot::of(location.clone(), &dataset),
            fragments: sizes(fragments),
        });
    }
    Ok(all)
}
