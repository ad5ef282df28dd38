//! Scans, takes and blobs.

use arrow_array::{ArrayRef, RecordBatch};
use pennon_store::Bytes;

use super::Dataset;
use crate::{
    Error, Result,
    blob::{self, BlobFile, RowBlobs},
    history::At,
    query::{self, ColumnStorage, Delta, Scan},
    read::Projection,
    rows::RowSet,
    snapshot::RowKeys,
};

impl Dataset {
    /// A scan of all rows and columns, to be narrowed.
    pub fn scan(&self) -> Scan {
        Scan::of(&self.snapshot)
    }

    /// The rows at `indices`, in that order, as one batch.
    pub fn take(&self, indices: &[u64], projection: &Projection) -> Result<RecordBatch> {
        query::take(&self.snapshot, RowKeys::Indices(indices), projection)
    }

    /// The rows named, in that order, in one or more batches. Ids and addresses of deleted rows
    /// are left out, and so are stable ids that no row has.
    pub fn take_batches(&self, rows: RowKeys, projection: &Projection) -> Result<Vec<RecordBatch>> {
        query::take_batches(&self.snapshot, rows, projection)
    }

    /// The live rows among those named, as a set, for [`Scan::within`].
    pub fn row_set(&self, rows: RowKeys) -> Result<RowSet> {
        self.snapshot.row_set(rows)
    }

    /// The `_rowaddr` of the row with each `_rowid`; `None` for a stable id that no live row has. Without
    /// stable row ids, each is its own address.
    pub fn row_addresses(&self, ids: &[u64]) -> Result<Vec<Option<u64>>> {
        self.snapshot.addresses_of(ids)
    }

    /// How the rows of version `end` differ from those of `begin`, which may be 0 for no rows at all. Both
    /// must still exist, and have stable row ids.
    pub fn delta(&self, begin: u64, end: u64) -> Result<Delta> {
        if begin > end {
            return Err(Error::invalid(format!(
                "begin version {begin} is newer than end version {end}"
            )));
        }
        let at = |version: u64| match version == self.version() {
            true => Ok(self.snapshot.clone()),
            false => self.checkout(&At::Version(version)).map(|other| other.snapshot),
        };
        match (begin, end) {
            (0, 0) => Delta::new(Some(self.snapshot.clone()), self.snapshot.clone()),
            _ => Delta::new((begin > 0).then(|| at(begin)).transpose()?, at(end)?),
        }
    }

    /// The size and encodings of each column, from every data file's metadata and descriptors.
    pub fn column_storage(&self) -> Result<Vec<ColumnStorage>> {
        query::column_storage(&self.snapshot)
    }

    /// The blob in each of `rows`, in that order, as a file that is read on demand; `None` for a
    /// null. `column` may be the path of a field within structs.
    pub fn take_blobs(&self, column: &str, rows: RowKeys) -> Result<Vec<Option<BlobFile>>> {
        blob::take_blobs(&self.snapshot, column, rows)
    }

    /// The bytes of [`take_blobs`](Self::take_blobs), with neighbours fetched together.
    pub fn read_blobs(&self, column: &str, rows: RowKeys) -> Result<Vec<Option<Bytes>>> {
        blob::read_blobs(&self.snapshot, column, rows)
    }

    /// Whether the blob column at this path is within lists, so that a row has any number.
    pub fn has_blob_lists(&self, column: &str) -> Result<bool> {
        blob::has_blob_lists(&self.snapshot, column)
    }

    /// Like [`take_blobs`](Self::take_blobs), but `column` may also be within lists.
    pub fn take_row_blobs(&self, column: &str, rows: RowKeys) -> Result<Vec<RowBlobs>> {
        blob::take_row_blobs(&self.snapshot, column, rows)
    }

    /// The identity of each of the `descriptors` that were read from the blob field at `path`,
    /// given the address of its row. It is `None` for a null, and where there is no address.
    #[doc(hidden)]
    pub fn blob_identities(
        &self,
        path: &str,
        descriptors: &ArrayRef,
        addresses: &[Option<u64>],
    ) -> Result<Vec<Option<String>>> {
        blob::blob_identities(&self.snapshot, path, descriptors, addresses)
    }

    /// The blob that each identity names, or `None` if this version does not have its file.
    #[doc(hidden)]
    pub fn identified_blobs(&self, identities: &[&str]) -> Result<Vec<Option<BlobFile>>> {
        blob::identified_blobs(&self.snapshot, identities)
    }
}
