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
mod permit;
mod scan;
mod sidecar;
mod sizes;
mod take;
mod upkeep;
mod values;
mod write;

pub use file::BlobFile;
pub(crate) use permit::Access;
pub(crate) use scan::Conversion;
pub(crate) use sidecar::folder_of;
pub use take::RowBlobs;
pub(crate) use upkeep::{managed_files, stored_bytes, verify};
pub(crate) use values::as_values;
pub use values::{BlobBuilder, blob_field, is_blob_field};
pub(crate) use write::{BlobSettings, BlobWriter};

/// What a read returns for a blob column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlobHandling {
    /// Where each blob is, and its size. No blob bytes are read.
    #[default]
    Descriptors,
    /// The bytes, as large binary.
    Bytes,
    /// Small values that make any write in this process copy the blobs, a piece at a time. They
    /// are valid for as long as the dataset that was read is open.
    References,
}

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
