//! The blobs of chosen rows.

use pennon_format::{Field, schema::join_path};
use pennon_store::Bytes;

use super::{BlobFile, descriptor::Descriptor, locate::Locator, nested::visit_blobs};
use crate::{
    Error, ErrorKind, Result,
    read::{self, Projection},
    rows::address,
    snapshot::{RowKeys, Snapshot},
};

/// The blobs that one row has in one column.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RowBlobs {
    /// The row's `_rowaddr`.
    pub address: u64,
    /// `None` for a null blob. There is exactly one, unless the column is within lists.
    pub blobs: Vec<Option<BlobFile>>,
}

pub(crate) fn take_blobs(
    snapshot: &Snapshot,
    column: &str,
    rows: RowKeys,
) -> Result<Vec<Option<BlobFile>>> {
    if has_blob_lists(snapshot, column)? {
        let message = format!("column {column:?} has lists of blobs; use take_row_blobs");
        return Err(Error::invalid(message));
    }
    let rows = take_row_blobs(snapshot, column, rows)?.into_iter();
    Ok(rows.map(|mut row| row.blobs.pop().flatten()).collect())
}

pub(crate) fn read_blobs(
    snapshot: &Snapshot,
    column: &str,
    rows: RowKeys,
) -> Result<Vec<Option<Bytes>>> {
    let files = take_blobs(snapshot, column, rows)?;
    let mut read = BlobFile::read_many(&files.iter().flatten().collect::<Vec<_>>())?.into_iter();
    Ok(files.iter().map(|file| file.as_ref().and_then(|_| read.next())).collect())
}

pub(crate) fn has_blob_lists(snapshot: &Snapshot, column: &str) -> Result<bool> {
    Ok(in_lists(&blob_path(snapshot, column)?))
}

pub(crate) fn take_row_blobs(
    snapshot: &Snapshot,
    column: &str,
    rows: RowKeys,
) -> Result<Vec<RowBlobs>> {
    let path = blob_path(snapshot, column)?;
    let names: Vec<_> = path.iter().map(|field| &field.name).collect();
    let projection = Projection::fields([join_path(&names)]).with_row_address();
    let (mut found, mut locator) = (Vec::new(), Locator::new(snapshot));
    for batch in read::take_batches(snapshot, rows, &projection)? {
        let (first, addresses) = (found.len(), address::column(&batch));
        let empty = |&address| RowBlobs { address, blobs: Vec::with_capacity(1) };
        found.extend(addresses.iter().map(empty));
        visit_blobs(path[0], batch.column(0), |field, blobs, slot, row| {
            // A map comes whole, and may hold other blobs.
            if field.id == path[path.len() - 1].id {
                let RowBlobs { address, blobs: files } = &mut found[first + row];
                let locate = |blob| locator.locate(address::fragment(*address), field.id, &blob);
                files.push(Descriptor::at(blobs, slot)?.map(locate).transpose()?);
            }
            Ok(())
        })?;
    }
    let (RowKeys::Indices(keys)
    | RowKeys::Ids(keys)
    | RowKeys::Addresses(keys)
    | RowKeys::InFragment(_, keys)) = rows;
    if found.len() != keys.len() {
        let missing = keys.len() - found.len();
        let message = format!("{missing} of the rows asked for are deleted or do not exist");
        return Err(Error::new(ErrorKind::OutOfRange, message));
    }
    if !in_lists(&path) {
        found.iter_mut().for_each(|row| row.blobs.resize(1, None));
    }
    Ok(found)
}

/// The fields from the top level down to the blob that `column` names, or is lists of.
fn blob_path<'a>(snapshot: &'a Snapshot, column: &str) -> Result<Vec<&'a Field>> {
    let mut path = snapshot.manifest.schema.resolve(column)?;
    loop {
        match path.last().map(|field| (*field, &field.children[..])) {
            Some((field, _)) if field.is_blob() => return Ok(path),
            Some((list, [item])) if !list.is_struct() => path.push(item),
            _ => {
                return Err(Error::invalid(format!("the column {column:?} is not a blob column")));
            }
        }
    }
}

fn in_lists(path: &[&Field]) -> bool {
    path.iter().any(|field| !field.is_struct() && !field.is_blob())
}
