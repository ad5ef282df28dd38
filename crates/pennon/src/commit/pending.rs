//! A change that has been worked out and written, and is in no version yet.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Operation, OperationKind, record::Change};
use crate::{
    ErrorKind, Result,
    file::Uncommitted,
    manifest::{Manifest, Naming},
    snapshot::{Snapshot, Table},
};

/// How many rows a change touches.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RowCounts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

/// How a change is committed, and what its record says besides.
#[derive(Debug, Clone, Default)]
pub(crate) struct Terms {
    pub uuid: Option<String>,
    pub tag: String,
    pub properties: BTreeMap<String, String>,
    /// Fails as a retryable conflict if any other writer has committed meanwhile.
    pub exclusive: bool,
    /// No attempt starts later than this after the first.
    pub timeout: Option<Duration>,
    /// A key of the table's settings, whose number it raises to this one or else fails.
    pub sequence: Option<(String, u64)>,
    /// Of a table that it creates.
    pub naming: Naming,
}

/// Given the table that another writer made first, what to commit on that.
type Instead = Box<dyn FnOnce(&Manifest) -> Result<Box<dyn Operation>> + Send + Sync>;

/// Dropping it removes its files.
#[must_use]
pub(crate) struct Pending {
    work: Work,
    pub counts: RowCounts,
    pub terms: Terms,
}

enum Work {
    Nothing(Snapshot),
    Commit {
        table: Table,
        /// The version that it was worked out from. Without one it creates the table.
        base: Option<Arc<Manifest>>,
        operation: Box<dyn Operation>,
        written: Uncommitted,
        instead: Option<Instead>,
    },
}

impl Pending {
    pub(crate) fn new(
        base: &Snapshot,
        operation: impl Operation + 'static,
        written: Uncommitted,
    ) -> Self {
        Self::on(base.table(), Some(base.manifest.clone()), Box::new(operation), written)
    }

    pub(crate) fn on(
        table: Table,
        base: Option<Arc<Manifest>>,
        operation: Box<dyn Operation>,
        written: Uncommitted,
    ) -> Self {
        let work = Work::Commit { table, base, operation, written, instead: None };
        Self { work, counts: RowCounts::default(), terms: Terms::default() }
    }

    /// A change that turned out to be none, and makes no version.
    pub(crate) fn nothing(base: &Snapshot) -> Self {
        Self {
            work: Work::Nothing(base.clone()),
            counts: RowCounts::default(),
            terms: Terms::default(),
        }
    }

    pub(crate) fn counting(self, counts: RowCounts) -> Self {
        Self { counts, ..self }
    }

    /// Lets a change that creates the table do something else if that is there by then.
    pub(crate) fn or_if_created(mut self, other: Instead) -> Self {
        if let Work::Commit { base: None, instead, .. } = &mut self.work {
            *instead = Some(other);
        }
        self
    }

    pub(crate) fn kind(&self) -> Option<OperationKind> {
        match &self.work {
            Work::Nothing(_) => None,
            Work::Commit { operation, .. } => Some(operation.kind()),
        }
    }

    pub(crate) fn read_version(&self) -> Option<u64> {
        match &self.work {
            Work::Nothing(base) => Some(base.manifest.version),
            Work::Commit { base, .. } => base.as_ref().map(|base| base.version),
        }
    }

    /// Its record, if it is a change at all. Its files stay, for someone else to commit.
    pub(crate) fn into_record(self) -> Result<Option<Change>> {
        let Work::Commit { table, base, operation, written, .. } = self.work else {
            return Ok(None);
        };
        let change = super::rehearse(&table.root, &base.unwrap_or_default(), &*operation);
        written.settle(change).map(Some)
    }

    pub(crate) fn commit_counted(self) -> Result<(Snapshot, RowCounts)> {
        let counts = self.counts;
        Ok((self.commit()?, counts))
    }

    pub(crate) fn commit(self) -> Result<Snapshot> {
        let (table, base, operation, written, instead) = match self.work {
            Work::Nothing(base) => return Ok(base),
            Work::Commit { table, base, operation, written, instead } => {
                (table, base, operation, written, instead)
            }
        };
        let (root, terms) = (&table.root, &self.terms);
        let committed = match (super::commit(root, base.as_deref(), &*operation, terms), instead) {
            (Err(error), Some(instead)) if error.kind() == ErrorKind::AlreadyExists => root
                .latest()
                .and_then(|made| super::commit(root, Some(&made), &*instead(&made)?, terms)),
            (committed, _) => committed,
        };
        let next = written.settle(committed)?;
        table.after(base.as_deref(), next)
    }
}
