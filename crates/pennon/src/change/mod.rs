//! Changes to a table after its first write: rows, columns, metadata and compaction.
//!
//! Each works out what to do from one version, writes its files, and hands an operation to the
//! commit loop. Rows change in one of two ways. They *move*: the old row is marked deleted and
//! the new one goes to a new fragment. Or they are *patched*: the fragment gets a new file for
//! the changed columns, which is how the blobs of other columns stay where they are.

mod add_columns;
mod alter_columns;
mod column_files;
mod compact;
mod delete;
mod keys;
mod merge;
mod metadata;
mod padding;
mod patch;
mod retry;
mod sieve;
mod source;
mod struct_fields;
mod update;

pub use alter_columns::Alteration;
pub use compact::{CompactOptions, Compacted};
pub use merge::{MergeOptions, Rewrite, WhenMatched, WhenNotInSource};
pub use metadata::MetadataChanges;
pub use retry::Retries;

use crate::{
    BlobHandling, Dataset, Projection, Result, WriteOptions, address,
    blob::BlobSettings,
    commit::{self, Offsets, Operation},
    write::{FileSettings, Uncommitted},
};

/// The version that a change to rows made, and how many rows it touched.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Changed {
    pub dataset: Dataset,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl Dataset {
    /// Commits a change that was worked out from this version, and has `written` these files.
    pub(crate) fn commit(&self, operation: Operation, written: Uncommitted) -> Result<Self> {
        self.at(written.settle(commit::commit(&self.root, Some(&self.manifest), operation))?)
    }

    fn file_settings(&self) -> Result<FileSettings> {
        let blobs = BlobSettings::new(&WriteOptions::default(), Some(&self.manifest), &self.blobs);
        Ok(FileSettings { version: self.file_version()?, blobs, ..FileSettings::default() })
    }
}

/// Reads whole columns in a form that can be written again.
fn rewritable<'a>(fields: impl IntoIterator<Item = &'a pennon_format::Field>) -> Projection {
    Projection::columns(fields.into_iter().map(|field| &field.name)).blobs(BlobHandling::References)
}

fn mark(rows: &mut Offsets, addresses: &[u64]) {
    for run in addresses.chunk_by(|a, b| address::fragment(*a) == address::fragment(*b)) {
        let offsets = run.iter().copied().map(address::offset);
        rows.entry(address::fragment(run[0]).into()).or_default().extend(offsets);
    }
}

fn count(rows: &Offsets) -> u64 {
    rows.values().map(|offsets| offsets.len()).sum()
}

/// A table's schema with only the top-level fields that `keep` accepts.
fn columns_where(
    schema: &pennon_format::Schema,
    keep: impl Fn(&pennon_format::Field) -> bool,
) -> pennon_format::Schema {
    let fields = schema.fields.iter().filter(|field| keep(field)).cloned().collect();
    pennon_format::Schema { fields, ..Default::default() }
}
