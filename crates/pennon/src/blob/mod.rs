//! Blob columns: large values kept beside their rows, and read only on request.
//!
//! A data file holds a descriptor per blob. [`write`] turns values into descriptors, [`locate`]
//! turns descriptors into files, and [`fetch`] reads those. Rows that move carry a [`loan`] in
//! place of each blob's bytes.

mod checksums;
mod descriptor;
mod external;
mod fetch;
mod file;
mod identity;
mod loan;
mod locate;
mod nested;
mod scan;
mod sidecar;
mod sizes;
mod take;
mod upkeep;
mod values;
mod write;

pub use file::BlobFile;
pub(crate) use identity::{blob_identities, identified_blobs};
pub(crate) use loan::is_lent_item;
pub(crate) use scan::Conversion;
pub(crate) use sidecar::folder_of;
pub(crate) use sizes::{change_scope, with_true_sizes};
pub use take::RowBlobs;
pub(crate) use take::{has_blob_lists, read_blobs, take_blobs, take_row_blobs};
pub(crate) use upkeep::{managed_files, named_files, stored_bytes, verify};
pub(crate) use values::as_values;
pub use values::{BlobBuilder, blob_field, is_blob_field};
pub(crate) use write::{BlobSettings, BlobWriter};

/// What a write does with a blob given as a URI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExternalBlobs {
    /// Stores the URI, which must lie under one of the table's bases.
    #[default]
    WithinBases,
    /// Stores the URI, wherever it points.
    Anywhere,
    /// Streams the bytes into the table.
    Ingest,
}
