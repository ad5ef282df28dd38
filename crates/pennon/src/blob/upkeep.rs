//! What statistics, verification, cleanup and cloning need to know of blobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use pennon_format::{Field, schema::join_path};
use pennon_store::Store;

use super::{
    BlobFile,
    descriptor::{Descriptor, Kind},
    locate::Locator,
    nested::visit_blobs,
};
use crate::{
    Error, Result,
    read::{Projection, ScanRequest, Stop},
    rows::address,
    snapshot::{Snapshot, permit::below},
};

/// The blob bytes that verification holds at once.
const CHUNK: u64 = 8 << 20;

/// Calls `visit` with the fragment, the field and the descriptor of each blob in the fragments at
/// `positions`.
fn for_each_blob(
    snapshot: &Snapshot,
    columns: &[Field],
    positions: Range<usize>,
    with_deleted: bool,
    mut visit: impl FnMut(u32, i32, Descriptor) -> Result<()>,
) -> Result<()> {
    let fields: Vec<_> = columns.iter().filter(|field| field.has_blobs()).collect();
    if fields.is_empty() {
        return Ok(());
    }
    let columns = Projection::fields(fields.iter().map(|field| join_path(&[&field.name])));
    let stops: Vec<_> = positions.map(|position| Stop::whole(snapshot, position)).collect();
    let request = ScanRequest::of(snapshot, &columns.with_row_address(), stops)?;
    for batch in (ScanRequest { with_deleted, ..request }).start() {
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
pub(crate) fn stored_bytes(snapshot: &Snapshot, column: &Field) -> Result<u64> {
    let (all, mut total) = (0..snapshot.manifest.fragments.len(), 0u64);
    for_each_blob(snapshot, std::slice::from_ref(column), all, true, |_, _, blob| {
        total = total.saturating_add(if blob.has_stored_bytes() { blob.size } else { 0 });
        Ok(())
    })?;
    Ok(total)
}

/// What the descriptors of a version's rows name, which its manifest does not.
#[derive(Default)]
pub(crate) struct NamedFiles {
    /// Each file of managed blobs, below the root or a base.
    pub managed: Vec<(Store, String)>,
    pub managed_bases: BTreeSet<u32>,
    pub external_bases: BTreeSet<u32>,
}

pub(crate) fn named_files(snapshot: &Snapshot) -> Result<NamedFiles> {
    let (locator, manifest) = (Locator::new(snapshot), &snapshot.manifest);
    let (mut named, mut files) = (NamedFiles::default(), BTreeMap::new());
    let all = 0..manifest.fragments.len();
    for_each_blob(snapshot, &manifest.schema.fields, all, false, |fragment, field, blob| {
        match blob.kind {
            Kind::External if blob.id != 0 => _ = named.external_bases.insert(blob.id),
            Kind::ManagedInBase => _ = named.managed_bases.insert(blob.id),
            _ => {}
        }
        if blob.kind.is_managed() {
            let store = locator.managed_store(&locator.portable(fragment, field, &blob)?)?;
            files.insert((store.uri().to_owned(), blob.uri), store);
        }
        Ok(())
    })?;
    named.managed = files.into_iter().map(|((_, path), store)| (store, path)).collect();
    Ok(named)
}

/// The files under the table's root that the managed blobs of this version are in.
pub(crate) fn managed_files(snapshot: &Snapshot) -> Result<Vec<String>> {
    let own = |(store, path): (Store, String)| {
        below(&store.locate(&path), snapshot.root.store.uri()).map(String::from)
    };
    Ok(named_files(snapshot)?.managed.into_iter().filter_map(own).collect())
}

/// Reads every blob of the fragment at `position`, and returns the first damage found in each file.
/// External files are not the table's, and are left alone.
pub(crate) fn verify(snapshot: &Snapshot, position: usize) -> Vec<Error> {
    let (mut locator, mut files) =
        (Locator::new(snapshot), Vec::<((i32, u32, String), BlobFile)>::new());
    let listed = for_each_blob(
        snapshot,
        &snapshot.manifest.schema.fields,
        position..position + 1,
        false,
        |fragment, field, blob| {
            if blob.has_stored_bytes() {
                let file = locator.locate(fragment, field, &blob)?;
                files.push(((field, blob.id, blob.uri), file));
            }
            Ok(())
        },
    );
    files.sort_by(|(a, _), (b, _)| a.cmp(b));
    let damage = files.chunk_by(|(a, _), (b, _)| a == b).filter_map(|same| {
        let column = snapshot.manifest.schema.path_of(same[0].0.0).unwrap_or_default();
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
