//! Changes to a table: rows, columns, metadata, indices and compaction.
//!
//! Each works out what to do from one version, writes its files, and gives a change that is ready
//! to commit. Rows change in one of two ways. They *move*: the old row is marked deleted and
//! the new one goes to a new fragment. Or they are *patched*: the fragment gets a new file for
//! the changed columns, which is how the blobs of other columns stay where they are.

pub(crate) mod add_columns;
pub(crate) mod alter_columns;
mod column_files;
pub(crate) mod compact;
pub(crate) mod delete;
pub(crate) mod edits;
pub(crate) mod given;
pub(crate) mod indexing;
pub(crate) mod insert;
pub(crate) mod join_columns;
mod keys;
pub(crate) mod merge;
pub(crate) mod metadata;
pub(crate) mod new_fragments;
mod one_fragment;
mod padding;
mod patch;
mod retry;
mod sieve;
mod source;
mod struct_fields;
pub(crate) mod update;
mod write_options;

pub use add_columns::NewColumns;
pub use alter_columns::Alteration;
pub use compact::{CompactOptions, CompactionTask};
pub use edits::{Edit, EditOptions, WrittenEdits};
pub use given::{Growth, MapChange, OperationInfo, RewriteInfo, TransactionInfo, UpdateInfo};
pub use indexing::{IndexOptions, IndexPlan, IndexTask, OptimizeOptions};
pub use merge::{MergeOptions, Rewrite, WhenMatched, WhenNotInSource};
pub use metadata::MetadataChanges;
pub use new_fragments::NewFragment;
pub use one_fragment::{FragmentEditor, UpdatedColumns};
pub use retry::Retries;
pub use write_options::{WriteMode, WriteOptions};

use crate::{
    Result,
    blob::BlobSettings,
    read::{BlobHandling, Projection},
    snapshot::Snapshot,
    write::FileSettings,
};

fn file_settings(snapshot: &Snapshot) -> Result<FileSettings> {
    let blobs = BlobSettings::new(Some(&snapshot.manifest), &snapshot.permit);
    Ok(FileSettings {
        version: snapshot.manifest.file_version()?,
        blobs,
        ..FileSettings::default()
    })
}

/// Reads whole columns in a form that can be written again.
fn rewritable<'a>(fields: impl IntoIterator<Item = &'a pennon_format::Field>) -> Projection {
    Projection::columns(fields.into_iter().map(|field| &field.name)).blobs(BlobHandling::References)
}

/// A table's schema with only the top-level fields that `keep` accepts.
fn columns_where(
    schema: &pennon_format::Schema,
    keep: impl Fn(&pennon_format::Field) -> bool,
) -> pennon_format::Schema {
    let fields = schema.fields.iter().filter(|field| keep(field)).cloned().collect();
    pennon_format::Schema { fields, ..Default::default() }
}
