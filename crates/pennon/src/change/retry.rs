//! Working a change out again when another writer's change has overtaken it.

use std::time::{Duration, Instant};

use crate::{
    ErrorKind, Result,
    commit::{Pending, RowCounts},
    interrupt,
    query::Filter,
    snapshot::Snapshot,
};

/// How long to keep redoing a change that another writer's change has overtaken.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Retries {
    /// Attempts after the first. 10 by default.
    pub count: u32,
    /// No attempt starts later than this after the first. 30 seconds by default.
    pub timeout: Duration,
}

impl Default for Retries {
    fn default() -> Self {
        Self { count: 10, timeout: Duration::from_secs(30) }
    }
}

impl Retries {
    /// None for a filter on `_rowoffset`, which in a later version would name other rows.
    pub(crate) fn for_filter(self, filter: &Filter, snapshot: &Snapshot) -> Self {
        if filter.reads_offsets(snapshot) { Self { count: 0, ..self } } else { self }
    }

    /// Commits what `attempt` makes of `snapshot`, and after each conflict that allows it, of the
    /// latest version.
    pub(crate) fn commit(
        self,
        snapshot: &Snapshot,
        mut attempt: impl FnMut(&Snapshot) -> Result<Pending>,
    ) -> Result<(Snapshot, RowCounts)> {
        let began = Instant::now();
        let mut snapshot = snapshot.clone();
        let mut done = 0;
        loop {
            snapshot.manifest.check_writable()?;
            let started = Instant::now();
            let conflict = match attempt(&snapshot).and_then(Pending::commit_counted) {
                Err(error) if error.kind() == ErrorKind::RetryableConflict => error,
                outcome => return outcome,
            };
            let left = self.timeout.saturating_sub(began.elapsed());
            if done == self.count || left.is_zero() {
                return Err(conflict.within(format_args!("gave up after {done} retries")));
            }
            // The first conflict may only mean that the table was opened long ago. After that
            // there are rivals, and each picks a turn among ever more.
            let turns = (1 << done.min(6)) - 1;
            interrupt::back_off((started.elapsed() * turns).min(left / 2))?;
            done += 1;
            snapshot = snapshot.load(|root| root.latest())?;
        }
    }
}
