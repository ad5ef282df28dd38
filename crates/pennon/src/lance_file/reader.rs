//! Reading one file, as the only fragment of a table that exists in memory alone.

use std::{collections::HashMap, fmt, ops::Range, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pennon_format::{Field, FileLayout};
use pennon_store::Store;

use super::folder::split;
use crate::{
    Error, ErrorKind, FileVersion, Result,
    file::{OpenFile, SharedFile},
    manifest::{Base, DataFile, Fragment, Manifest},
    query::{self, Scan},
    read::{self, BlobHandling, Projection},
    snapshot::{RowKeys, Snapshot, Table},
};

/// One Lance file, which must not be replaced while it is read. Cheap to clone.
///
/// A v1 blob is read as its bytes. A v2 blob, whose bytes may be elsewhere, is read as its
/// descriptor.
#[derive(Clone)]
pub struct FileReader {
    snapshot: Snapshot,
    file: Arc<OpenFile>,
    projection: Projection,
}

impl FileReader {
    /// Reads the metadata of the file at a path or URI.
    pub fn open(uri: &str, storage_options: &HashMap<String, String>) -> Result<Self> {
        let (folder, name) = split(Store::open(uri, &storage_options.iter().collect())?)?;
        if folder.local_path().is_some_and(|folder| folder.join(&name).is_dir()) {
            let message = format!("{uri} is a folder, not a file; open a table as a dataset");
            return Err(Error::not_found(message));
        }
        let shared = SharedFile::new(folder.clone(), name.clone(), None);
        let mut file = OpenFile::open_all(vec![(shared, 0)])?.remove(0);
        let manifest = manifest_of(&file, &folder, name).map_err(|error| file.blame(error))?;
        // With a session of its own, since nothing tells a file from an earlier one of its name.
        let snapshot = Table::open(folder.uri(), storage_options, None)?.at(manifest)?;
        if let Some(fragment) = snapshot.manifest.fragments.first() {
            let held = read::open_files(&snapshot, &[(fragment, &fragment.files[0])])?.remove(0);
            if !held.reader.has_tail_of(&file.reader) {
                return Err(file.blame(Error::conflict("it was replaced while it was opened")));
            }
            file = held;
        }
        let has_v2 = snapshot.manifest.schema.walk().any(Field::is_blob_v2);
        let blobs = if has_v2 { BlobHandling::Descriptors } else { BlobHandling::Bytes };
        Ok(Self { snapshot, file, projection: Projection::all().blobs(blobs) })
    }

    /// The same file, of which only these columns are read. A nested field stays in its struct.
    pub fn with_columns(self, paths: &[impl AsRef<str>]) -> Result<Self> {
        if paths.is_empty() {
            return Err(Error::invalid("choose at least one column"));
        }
        let projection = Projection::fields(paths.iter().map(AsRef::as_ref));
        let chosen = Self { projection: projection.blobs(self.projection.blobs), ..self };
        chosen.scan().schema().map(|_| chosen)
    }

    /// Of the whole file, whichever columns are chosen.
    pub fn schema(&self) -> SchemaRef {
        self.snapshot.schema.clone()
    }

    pub fn rows(&self) -> u64 {
        self.file.reader.rows()
    }

    pub fn version(&self) -> FileVersion {
        self.file.reader.version()
    }

    /// Where its columns, pages and buffers lie.
    pub fn layout(&self) -> Result<FileLayout> {
        self.file.reader.layout().map_err(|error| self.file.blame(error))
    }

    /// Number 0 has the file's schema, and those that its writer added count from 1.
    pub fn global_buffer(&self, number: u32) -> Result<Vec<u8>> {
        let count = self.file.reader.global_buffer_count();
        if u64::from(number) >= count {
            let message = format!("there is no global buffer {number}: the file has {count}");
            return Err(self.file.blame(Error::new(ErrorKind::OutOfRange, message)));
        }
        let bytes = self.file.reader.global_buffer(&self.file.source()?, number);
        bytes.map_err(|error| self.file.blame(error))
    }

    /// A scan of all rows, which can be filtered like a table's.
    pub fn scan(&self) -> Scan {
        Scan::of(&self.snapshot).project(self.projection.clone())
    }

    /// A scan of these rows, all of which the file must have.
    pub fn range(&self, rows: Range<u64>) -> Result<Scan> {
        self.check_rows(rows.end)?;
        Ok(if rows.is_empty() { self.scan().limit(0) } else { self.scan().fragment_rows(0, rows) })
    }

    /// The rows at `indices`, in that order, in one or more batches.
    pub fn take(&self, indices: &[u64]) -> Result<Vec<RecordBatch>> {
        self.check_rows(indices.iter().max().map_or(0, |last| last.saturating_add(1)))?;
        query::take_batches(&self.snapshot, RowKeys::Indices(indices), &self.projection)
    }

    fn check_rows(&self, end: u64) -> Result<()> {
        if end <= self.rows() {
            return Ok(());
        }
        let message = format!("row {} is out of range: the file has {} rows", end - 1, self.rows());
        Err(self.file.blame(Error::new(ErrorKind::OutOfRange, message)))
    }
}

/// A table of just `file`, which is `name` in `folder`.
fn manifest_of(file: &OpenFile, folder: &Store, name: String) -> Result<Manifest> {
    let reader = &file.reader;
    let (schema, version) = (reader.schema()?, reader.version());
    let owners = schema.column_owners(version);
    if owners.len() != reader.column_count() {
        return Err(Error::unsupported(format!(
            "it has {} columns where its schema has {}, so only its table can tell which is which",
            reader.column_count(),
            owners.len()
        )));
    } else if reader.rows() > u32::MAX.into() {
        return Err(Error::unsupported(format!("a file is read up to {} rows", u32::MAX)));
    }
    let data = DataFile { base_id: Some(1), ..DataFile::new(name, owners, version, reader.size()) };
    let mut manifest = Manifest { version: 1, schema, ..Manifest::default() };
    manifest
        .fragments
        .extend((reader.rows() > 0).then(|| Fragment::new(vec![data], reader.rows())));
    manifest.head.bases.push(Base { id: 1, path: folder.uri().into(), ..Base::default() });
    manifest.set_file_version(version);
    Ok(manifest)
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileReader({:?})", self.file.file.location())
    }
}
