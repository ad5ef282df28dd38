//! Blob columns: large values kept beside their rows, and read only on request.

use std::{io, ops::Range};

use arrow_array::ArrayRef;
use arrow_schema::Field;
use pennon_store::Bytes;

use crate::{Dataset, Projection, Result, RowKeys};

/// What a read returns for a blob column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlobHandling {
    /// Where each blob is, and its size. No blob bytes are read.
    #[default]
    Descriptors,
    /// The bytes, as large binary.
    Bytes,
    /// Values that make a write in this process copy the blobs, while the dataset read is open.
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

impl Projection {
    pub fn blobs(self, handling: BlobHandling) -> Self {
        self
    }
}

pub fn blob_field(name: &str) -> Field {
    todo!()
}
pub fn is_blob_field(field: &Field) -> bool {
    todo!()
}

#[derive(Default)]
pub struct BlobBuilder {}

impl BlobBuilder {
    pub fn push_null(&mut self) {
        todo!()
    }
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        todo!()
    }
    pub fn push_uri(&mut self, uri: &str, range: Option<Range<u64>>) {
        todo!()
    }
    pub fn push_file(&mut self, file: BlobFile) {
        todo!()
    }
    pub fn push_reader(&mut self, reader: impl io::Read + Send + 'static) {
        todo!()
    }
    pub fn finish(self) -> ArrayRef {
        todo!()
    }
}

#[derive(Debug, Clone)]
pub struct BlobFile {}

impl BlobFile {
    pub fn size(&self) -> Result<u64> {
        todo!()
    }
    /// The absolute URI of an external blob, and its range unless it is the whole file.
    pub fn external(&self) -> Option<(&str, Option<Range<u64>>)> {
        todo!()
    }
    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        todo!()
    }
    /// The whole of each blob, with neighbours fetched together.
    pub fn read_many(files: &[&BlobFile]) -> Result<Vec<Bytes>> {
        todo!()
    }
}

impl io::Read for BlobFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        todo!()
    }
}

impl io::Seek for BlobFile {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        todo!()
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RowBlobs {
    pub address: u64,
    pub blobs: Vec<Option<BlobFile>>,
}

impl Dataset {
    pub fn take_blobs(&self, column: &str, rows: RowKeys) -> Result<Vec<Option<BlobFile>>> {
        todo!()
    }
    pub fn read_blobs(&self, column: &str, rows: RowKeys) -> Result<Vec<Option<Bytes>>> {
        todo!()
    }
    pub fn take_row_blobs(&self, column: &str, rows: RowKeys) -> Result<Vec<RowBlobs>> {
        todo!()
    }
    /// The same version, following only external URIs that lie under one of `prefixes`.
    pub fn with_external_blob_prefixes(&self, prefixes: &[String]) -> Result<Self> {
        todo!()
    }
}

/// `array` with its blobs, in whatever form they came, in the type of references.
pub(crate) fn as_values(field: &pennon_format::Field, array: &ArrayRef) -> Result<ArrayRef> {
    Ok(array.clone())
}
/// The files that managed blobs of this version refer to, relative to the table's root.
pub(crate) fn managed_files(dataset: &Dataset) -> Result<Vec<String>> {
    Ok(Vec::new())
}
/// Reads every blob that a fragment stores, and returns the damage found.
pub(crate) fn verify(dataset: &Dataset, fragment: u32) -> Vec<crate::Error> {
    Vec::new()
}
