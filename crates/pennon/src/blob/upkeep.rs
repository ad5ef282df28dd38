//! What statistics, verification and cleanup need to know of blobs.

use std::collections::BTreeSet;

use pennon_format::{Field, schema::join_path};

use super::{
    BlobFile, descriptor::Descriptor, locate::Locator, nested::visit_blobs, permit::below,
};
use crate::{Dataset, Error, Projection, Result, Scan, address};

/// The blob bytes that verification holds at once.
const CHUNK: u64 = 8 << 20;

/// Calls `visit` with the fragment, the field and the descriptor of each blob that `scan` reaches.
fn for_each_blob(
    columns: &[Field],
    scan: Scan,
    mut visit: impl FnMut(u32, i32, Descriptor) -> Result<()>,
) -> Result<()> {
    let fields: Vec<_> = columns.iter().filter(|field| field.has_blobs()).collect();
    if fields.is_empty() {
        return Ok(());
    }
    let columns = Projection::fields(fields.iter().map(|field| join_path(&[&field.name])));
    for batch in scan.project(columns.with_row_address()).batches()? {
        let batch = batch?;
        let addresses = address::column(&batch);
        for (field, array) in fields.iter().zip(batch.columns()) {
            visit_blobs(field, array, |field, blobs, slot, row| {
                let fragment = address::fragment(addresses[row]);
                Descriptor::at(blobs, slot)?.map_or(Ok(()), |blob| visit(fragment, field.id, blob))
            })?;
        }
    }
    Ok(())
}

/// The bytes of the blobs that the table stores for `column`, those of deleted rows included.
pub(crate) fn stored_bytes(dataset: &Dataset, column: &Field) -> Result<u64> {
    let (scan, mut total) = (dataset.scan().with_deleted_rows(), 0u64);
    for_each_blob(std::slice::from_ref(column), scan, |_, _, blob| {
        total = total.saturating_add(if blob.has_stored_bytes() { blob.size } else { 0 });
        Ok(())
    })?;
    Ok(total)
}

/// The files under the table's root that the managed blobs of this version are in.
pub(crate) fn managed_files(dataset: &Dataset) -> Result<Vec<String>> {
    let (locator, mut paths) = (Locator::new(dataset), BTreeSet::new());
    for_each_blob(&dataset.manifest.schema.fields, dataset.scan(), |fragment, field, blob| {
        if blob.kind.is_managed() {
            let store = locator.managed_store(&locator.portable(fragment, field, &blob)?)?;
            paths.extend(
                below(&store.locate(&blob.uri), dataset.root.store.uri()).map(String::from),
            );
        }
        Ok(())
    })?;
    Ok(paths.into_iter().collect())
}

/// Reads every blob that a fragment stores, and returns the first damage found in each file.
/// External files are not the table's, and are left alone.
pub(crate) fn verify(dataset: &Dataset, fragment: u32) -> Vec<Error> {
    let (mut locator, mut files) =
        (Locator::new(dataset), Vec::<((i32, u32, String), BlobFile)>::new());
    let listed = for_each_blob(
        &dataset.manifest.schema.fields,
        dataset.scan().fragments([fragment]),
        |_, field, blob| {
            if blob.has_stored_bytes() {
                let file = locator.locate(fragment, field, &blob)?;
                files.push(((field, blob.id, blob.uri), file));
            }
            Ok(())
        },
    );
    files.sort_by(|(a, _), (b, _)| a.cmp(b));
    let damage = files.chunk_by(|(a, _), (b, _)| a == b).filter_map(|same| {
        let column = dataset.manifest.schema.path_of(same[0].0.0).unwrap_or_default();
        let error = read_through(same.iter().map(|(_, file)| file)).err()?;
        Some(error.within(format!("blob column {column:?}")))
    });
    listed.err().into_iter().chain(damage).collect()
}

fn read_through<'a>(files: impl Iterator<Item = &'a BlobFile>) -> Result<()> {
    let (mut small, mut total) = (Vec::new(), 0);
    for file in files {
        let size = file.size()?;
        if size > CHUNK {
            let read = |start| file.read_range(start..size.min(start + CHUNK)).map(drop);
            (0..size).step_by(CHUNK as usize).try_for_each(read)?;
            continue;
        }
        small.push(file);
        total += size;
        if total > CHUNK {
            BlobFile::read_many(&small)?;
            (small, total) = (Vec::new(), 0);
        }
    }
    BlobFile::read_many(&small).map(drop)
}
