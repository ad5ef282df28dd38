//! One version of a table, and how it is opened.

use std::{collections::HashMap, fmt, sync::Arc};

use arrow_schema::SchemaRef;
use chrono::{DateTime, Utc};

use crate::{
    FileVersion, Result,
    manifest::{Fragment, Manifest, Root},
    read::Caches,
};

/// Which version of a table to open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    #[default]
    Latest,
    Version(u64),
    Tag(String),
    /// The newest version committed at or before this time.
    Time(DateTime<Utc>),
}

/// How to open a table.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    pub at: At,
    /// Settings of a cloud store, under pylance's keys.
    pub storage_options: HashMap<String, String>,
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

/// What the manifest says of one fragment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FragmentInfo {
    pub id: u32,
    /// Rows stored, deleted ones included.
    pub physical_rows: u64,
    pub deleted_rows: u64,
    /// The size of its data files, as far as the manifest records it.
    pub bytes: u64,
    /// The paths of its data files, below `data/`.
    pub files: Vec<String>,
}

impl FragmentInfo {
    pub(crate) fn of(fragment: &Fragment) -> Self {
        Self {
            id: fragment.short_id(),
            physical_rows: fragment.physical_rows,
            deleted_rows: fragment.deleted_rows(),
            bytes: fragment.bytes(),
            files: fragment.files.iter().map(|file| file.path.clone()).collect(),
        }
    }
}

/// One version of a table: an immutable snapshot, cheap to clone and to share between threads.
///
/// It keeps the metadata of the files that it reads, and shares that with its clones and with
/// the versions reached from it. Opening the table again shares nothing.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) root: Arc<Root>,
    pub(crate) manifest: Arc<Manifest>,
    schema: SchemaRef,
    /// Whether the manifest's row counts can be relied on, as in all but the oldest tables.
    is_counted: bool,
    pub(crate) caches: Caches,
    pub(crate) blobs: Arc<crate::blob::Access>,
}

/// The place that a user's path or URI names.
pub(crate) fn root_of(uri: &str, storage_options: &HashMap<String, String>) -> Result<Arc<Root>> {
    Root::open(uri, &storage_options.iter().collect()).map(Arc::new)
}

fn load(root: &Root, at: &At) -> Result<Manifest> {
    match at {
        At::Latest => root.latest(),
        At::Version(version) => root.load(*version),
        At::Tag(name) => root.load(root.version_of_tag(name)?),
        At::Time(time) => root.load(root.version_at(*time)?),
    }
}

impl Dataset {
    /// Opens the latest version of the table at a path or URI.
    pub fn open(uri: &str) -> Result<Self> {
        Self::open_with(uri, &OpenOptions::default())
    }

    /// Opens a chosen version, or a table that needs storage options.
    pub fn open_with(uri: &str, options: &OpenOptions) -> Result<Self> {
        let root = root_of(uri, &options.storage_options)?;
        let manifest = load(&root, &options.at)?;
        Self::new(root, manifest)
    }

    pub(crate) fn new(root: Arc<Root>, manifest: Manifest) -> Result<Self> {
        let schema = Arc::new(manifest.schema.to_arrow()?);
        Ok(Self {
            root,
            is_counted: manifest.check_counted().is_ok(),
            manifest: Arc::new(manifest),
            schema,
            caches: Caches::default(),
            blobs: Arc::default(),
        })
    }

    /// The same table at the version that `manifest` describes.
    pub(crate) fn at(&self, manifest: Manifest) -> Result<Self> {
        let (schema, caches) = (manifest.schema.to_arrow()?.into(), self.caches.of_next_version());
        Ok(Self {
            is_counted: manifest.check_counted().is_ok(),
            manifest: Arc::new(manifest),
            schema,
            caches,
            blobs: self.blobs.inherit(),
            ..self.clone()
        })
    }

    /// Comes before any use of the manifest's row counts.
    pub(crate) fn check_counted(&self) -> Result<()> {
        if self.is_counted { Ok(()) } else { self.manifest.check_counted() }
    }

    /// Another version of the same table.
    pub fn checkout(&self, at: &At) -> Result<Self> {
        self.at(load(&self.root, at)?)
    }

    /// Where the table is: an absolute path, or a URI.
    pub fn uri(&self) -> &str {
        self.root.store.uri()
    }

    /// The number of this version, from 1.
    pub fn version(&self) -> u64 {
        self.manifest.version
    }

    /// When this version was committed.
    pub fn timestamp(&self) -> DateTime<Utc> {
        self.manifest.timestamp()
    }

    /// The declared schema. [`Scan::schema`](crate::Scan::schema) differs for blob columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The version of the file format that new data files get.
    pub fn file_version(&self) -> Result<FileVersion> {
        self.manifest.file_version()
    }

    /// Whether `_rowid` survives updates and compaction. If not, it is the row's address.
    pub fn has_stable_row_ids(&self) -> bool {
        self.manifest.has_stable_row_ids()
    }

    /// The number of rows, from metadata. [`Scan::count`](crate::Scan::count) takes a filter.
    pub fn count_rows(&self) -> Result<u64> {
        self.check_counted()?;
        Ok(self.manifest.live_rows())
    }

    /// The fragments, in the order of a scan.
    pub fn fragments(&self) -> Result<Vec<FragmentInfo>> {
        self.check_counted()?;
        Ok(self.manifest.fragments.iter().map(FragmentInfo::of).collect())
    }

    /// Totals since the table was opened.
    pub fn io_stats(&self) -> IoStats {
        let stats = self.root.store.stats();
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
