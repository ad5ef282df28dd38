//! The changes that can be committed, one to a file.
//!
//! An operation's data files are written and synced before it is made. It says how it can follow
//! other writers' changes, and what it makes of the newest manifest.

mod append;
mod create_index;
mod data_replacement;
mod delete;
mod merge;
mod overwrite;
mod project;
mod restore;
mod rewrite;
mod update;
mod update_config;

pub(crate) use append::Append;
pub(crate) use create_index::{CreateIndex, Removed};
pub(crate) use data_replacement::DataReplacement;
pub(crate) use delete::Delete;
pub(crate) use merge::Merge;
pub(crate) use overwrite::Overwrite;
pub(crate) use project::Project;
pub(crate) use restore::Restore;
pub(crate) use rewrite::{Move, Rewrite, RewriteGroup};
pub(crate) use update::Update;
pub(crate) use update_config::{MapUpdate, UpdateConfig};

use super::{
    conflict::{CatchUp, Tip},
    draft::Draft,
    record::{Change, OperationKind},
};
use crate::{Result, manifest::DataFile};

/// No method has a default, so a new operation must answer every question.
pub(crate) trait Operation: Send + Sync {
    fn kind(&self) -> OperationKind;

    /// Every data file that it has written. Their folder is synced before they are named.
    fn new_files(&self) -> Vec<&DataFile>;

    /// How many rows a table of `rows` must have afterwards, unless its contents are replaced.
    fn rows_after(&self, rows: u64) -> Option<u64>;

    fn catch_up(&self) -> CatchUp;

    /// Fails unless it can follow what other writers have done since its base.
    fn check(&self, tip: &Tip) -> Result<()>;

    /// Changes the next manifest, and gives the record of that. It may be called again.
    fn apply(&self, draft: &mut Draft) -> Result<Change>;
}
