//! What callers can choose about a write.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use pennon_format::FileVersion;

use crate::{
    Result,
    blob::{BlobSettings, ExternalBlobs},
    manifest::Manifest,
    session::Session,
    snapshot::{Table, permit::Permit},
    write::{FileSettings, WriteProgress},
};

/// What to do about a table that exists. All three create one that does not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Fail.
    #[default]
    Create,
    /// Add rows, converting them to the table's schema where nothing is lost.
    Append,
    /// Replace the schema and the rows. Earlier versions stay.
    Overwrite,
}

/// How to write. `WriteMode::Append.into()` gives the defaults with that mode.
#[derive(Clone)]
#[non_exhaustive]
pub struct WriteOptions {
    pub mode: WriteMode,
    /// By default 1,048,576.
    pub max_rows_per_file: u64,
    /// A file is closed when it is about this size. By default 90 GiB.
    pub max_bytes_per_file: u64,
    /// By default an existing table's, or 2.2. An append of another leaves the table's as it is.
    pub file_version: Option<FileVersion>,
    /// Gives a new table row ids that survive updates and compaction.
    pub stable_row_ids: bool,
    /// The settings of a new table, as [`config`](crate::Dataset::config) gives them.
    pub config: BTreeMap<String, String>,
    /// Names a new table's manifests by their plain numbers, as Lance did before 0.17. Such a table
    /// is slower to open on an object store.
    pub plain_manifest_names: bool,
    /// Kept in the record of the commit. [`COMMIT_MESSAGE`](crate::COMMIT_MESSAGE) is one key.
    pub properties: BTreeMap<String, String>,
    /// Smaller files that are slower to write and to read.
    pub favour_size: bool,
    /// What to do with blobs that are given as URIs.
    pub external_blobs: ExternalBlobs,
    /// The size of a file that packed blobs share, in place of each column's own setting.
    pub blob_pack_bytes: Option<u64>,
    /// Settings of a cloud store, under pylance's keys.
    pub storage_options: HashMap<String, String>,
    /// For the dataset that is returned. By default it gets its own.
    pub session: Option<Session>,
    /// Called on the writing thread as rows are taken in, and once all are written.
    pub progress: Option<Arc<dyn Fn(WriteProgress) + Send + Sync>>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        WriteMode::default().into()
    }
}

impl From<WriteMode> for WriteOptions {
    fn from(mode: WriteMode) -> Self {
        let files = FileSettings::default();
        Self {
            mode,
            max_rows_per_file: files.max_rows,
            max_bytes_per_file: files.max_bytes,
            file_version: None,
            stable_row_ids: false,
            config: BTreeMap::new(),
            plain_manifest_names: false,
            properties: BTreeMap::new(),
            favour_size: files.favour_size,
            external_blobs: files.blobs.external,
            blob_pack_bytes: files.blobs.pack_bytes,
            storage_options: HashMap::new(),
            session: None,
            progress: None,
        }
    }
}

impl WriteOptions {
    pub(super) fn file_settings(
        &self,
        base: Option<&Manifest>,
        version: FileVersion,
        permit: &Permit,
    ) -> FileSettings {
        let mut blobs = BlobSettings::new(base, permit);
        (blobs.external, blobs.pack_bytes) = (self.external_blobs, self.blob_pack_bytes);
        let (max_rows, max_bytes) = (self.max_rows_per_file, self.max_bytes_per_file);
        FileSettings { version, max_rows, max_bytes, favour_size: self.favour_size, blobs }
    }

    pub(super) fn table(&self, uri: &str) -> Result<Table> {
        Table::open(uri, &self.storage_options, self.session.as_ref())
    }
}
