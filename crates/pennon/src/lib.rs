//! A small, fast implementation of the Lance table format.
//!
//! A [`Dataset`] is one version of a table. Every call is synchronous, and data goes in and
//! comes out as Arrow record batches.

mod address;
mod blob;
mod change;
mod commit;
mod conform;
mod dataset;
mod error;
mod history;
mod interrupt;
mod manifest;
mod pool;
mod read;
mod write;

pub use blob::{
    BlobBuilder, BlobFile, BlobHandling, ExternalBlobs, RowBlobs, blob_field, is_blob_field,
};
pub use change::{
    Alteration, Changed, CompactOptions, Compacted, MergeOptions, MetadataChanges, Retries,
    Rewrite, WhenMatched, WhenNotInSource,
};
pub use dataset::{At, Dataset, FragmentInfo, IoStats, OpenOptions};
pub use error::{Error, ErrorKind, Result, panic_text};
pub use history::{Cleaned, CleanupOptions, Damage, Tag, Verification, VersionInfo, verify};
pub use interrupt::interruptible;
pub use pennon_format::FileVersion;
pub use read::{Batches, ColumnStorage, Projection, ROW_ADDRESS, ROW_ID, RowKeys, Scan};
pub use write::{NewFragment, WriteMode, WriteOptions, WriteProgress};
