//! The public face. Each method is a line or two over a snapshot, which the layers below work on.

mod changing;
mod fragments;
mod history;
mod indices;
mod reading;
mod transaction;
mod writing;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use arrow_schema::SchemaRef;
use chrono::{DateTime, Utc};
use pennon_format::FileVersion;

use crate::{
    Result,
    history::{At, checkout, open},
    manifest::FragmentInfo,
    session::Session,
    snapshot::{Snapshot, Table},
};
pub use changing::Compacted;
pub use history::verify;
pub use transaction::{Changed, Transaction};

/// How to open a table.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    pub at: At,
    /// Settings of a cloud store, under pylance's keys.
    pub storage_options: HashMap<String, String>,
    /// Where to keep what is learnt of the table. By default the dataset gets a session of its own.
    pub session: Option<Session>,
}

impl OpenOptions {
    fn table(&self, uri: &str) -> Result<Table> {
        Table::open(uri, &self.storage_options, self.session.as_ref())
    }
}

impl From<At> for OpenOptions {
    fn from(at: At) -> Self {
        Self { at, ..Self::default() }
    }
}

/// What a dataset, and those derived from it, have asked of storage: system calls on a disk,
/// and requests on an object store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IoStats {
    pub reads: u64,
    pub bytes_read: u64,
    pub writes: u64,
    pub bytes_written: u64,
}

/// One version of a table: an immutable snapshot, cheap to clone and to share between threads.
///
/// It keeps the metadata of the files that it reads in a [`Session`], which it shares with its
/// clones and with the versions reached from it.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) snapshot: Snapshot,
}

impl Dataset {
    fn of(snapshot: Snapshot) -> Self {
        Self { snapshot }
    }

    /// Opens the latest version of the table at a path or URI.
    pub fn open(uri: &str) -> Result<Self> {
        Self::open_with(uri, &OpenOptions::default())
    }

    /// Opens a chosen version, or a table that needs storage options.
    pub fn open_with(uri: &str, options: &OpenOptions) -> Result<Self> {
        open(options.table(uri)?, &options.at).map(Self::of)
    }

    /// Another version of the same table, on this branch or another.
    pub fn checkout(&self, at: &At) -> Result<Self> {
        checkout(&self.snapshot, at).map(Self::of)
    }

    /// The same version, which also follows the URIs of external blobs that are one of `prefixes`
    /// or lie in a folder among them, once symbolic links are resolved. They replace any given
    /// before, and hold for every dataset derived from the result.
    pub fn with_external_blob_prefixes(&self, prefixes: &[String]) -> Result<Self> {
        let permit = self.snapshot.permit.with_prefixes(&self.snapshot.root.store, prefixes)?;
        self.snapshot.with_permit(permit).map(Self::of)
    }

    /// Give it to another open, and the two share their caches.
    pub fn session(&self) -> &Session {
        &self.snapshot.session
    }

    /// Where the table is: an absolute path, or a URI. A branch's is its own folder, which can
    /// be opened and written to like any table.
    pub fn uri(&self) -> &str {
        self.snapshot.root.store.uri()
    }

    /// The number of this version, from 1.
    pub fn version(&self) -> u64 {
        self.snapshot.manifest.version
    }

    /// When this version was committed.
    pub fn timestamp(&self) -> DateTime<Utc> {
        self.snapshot.manifest.timestamp()
    }

    /// The declared schema. [`Scan::schema`](crate::Scan::schema) differs for blob columns.
    pub fn schema(&self) -> SchemaRef {
        self.snapshot.schema.clone()
    }

    /// The version of the file format that new data files get.
    pub fn file_version(&self) -> Result<FileVersion> {
        self.snapshot.manifest.file_version()
    }

    /// Whether `_rowid` survives updates and compaction. If not, it is the row's address.
    pub fn has_stable_row_ids(&self) -> bool {
        self.snapshot.manifest.has_stable_row_ids()
    }

    /// The number of rows, from metadata. [`Scan::count`](crate::Scan::count) takes a filter.
    pub fn count_rows(&self) -> Result<u64> {
        self.snapshot.check_counted()?;
        Ok(self.snapshot.manifest.live_rows())
    }

    /// The fragments, in the order of a scan.
    pub fn fragments(&self) -> Result<Vec<FragmentInfo>> {
        self.snapshot.check_counted()?;
        Ok(self.snapshot.manifest.fragments.iter().map(FragmentInfo::of).collect())
    }

    /// The fragment with this id, if this version has one.
    pub fn fragment(&self, id: u32) -> Result<Option<FragmentInfo>> {
        self.snapshot.check_counted()?;
        Ok(self.snapshot.manifest.fragment(id.into()).map(FragmentInfo::of))
    }

    /// The table's own metadata, which is apart from its schema's.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.snapshot.manifest.head.table_metadata.clone()
    }

    /// The table's settings, such as `lance.compaction.target_rows_per_fragment`.
    pub fn config(&self) -> BTreeMap<String, String> {
        self.snapshot.manifest.head.config.clone()
    }

    /// Totals since the table was opened.
    pub fn io_stats(&self) -> IoStats {
        let stats = self.snapshot.root.store.stats();
        IoStats {
            reads: stats.reads,
            bytes_read: stats.read_bytes,
            writes: stats.writes,
            bytes_written: stats.written_bytes,
        }
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("uri", &self.uri())
            .field("version", &self.version())
            .finish()
    }
}
