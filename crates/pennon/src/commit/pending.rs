//! A change that has been worked out and written, and is in no version yet.

use std::sync::Arc;

use super::{Operation, OperationKind};
use crate::{
    ErrorKind, Result,
    file::Uncommitted,
    manifest::Manifest,
    snapshot::{Snapshot, Table},
};

/// How many rows a change touches.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RowCounts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

/// Given the table that another writer made first, what to commit on that.
type Instead = Box<dyn FnOnce(&Manifest) -> Result<Box<dyn Operation>> + Send + Sync>;

/// Dropping it removes its files.
#[must_use]
pub(crate) struct Pending {
    work: Work,
    pub counts: RowCounts,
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
        Self { work, counts: RowCounts::default() }
    }

    /// A change that turned out to be none, and makes no version.
    pub(crate) fn nothing(base: &Snapshot) -> Self {
        Self { work: Work::Nothing(base.clone()), counts: RowCounts::default() }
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
        let root = &table.root;
        let committed = match (super::commit(root, base.as_deref(), &*operation), instead) {
            (Err(error), Some(instead)) if error.kind() == ErrorKind::AlreadyExists => {
                root.latest().and_then(|made| super::commit(root, Some(&made), &*instead(&made)?))
            }
            (committed, _) => committed,
        };
        let next = written.settle(committed)?;
        table.after(base.as_deref(), next)
    }
}
