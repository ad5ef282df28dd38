//! The sizes of blobs as a change sees them. A descriptor gives 0 for a whole external file, which
//! must not pass for an empty blob when rows are deleted or updated by it.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt64Array, cast::AsArray, types::UInt64Type};
use pennon_expr::Scope;

use super::{
    BlobFile,
    descriptor::{Descriptor, Kind},
    locate::Locator,
};
use crate::{Result, read, snapshot::Snapshot};

/// The scope of the conditions and new values of a change.
pub(crate) fn change_scope(snapshot: &Snapshot) -> Result<Scope> {
    Ok(with_true_sizes(snapshot, read::scope(snapshot)?))
}

/// `scope`, in which this table's blobs have their true sizes.
pub(crate) fn with_true_sizes(snapshot: &Snapshot, scope: Scope) -> Scope {
    let snapshot = snapshot.clone();
    scope.with_blob_sizes(move |blobs| {
        true_sizes(&snapshot, blobs).map_err(|error| {
            format!(
                "the size of a whole external file is needed, unless `kind <> 3 AND` comes \
                 first: {error}"
            )
        })
    })
}

fn true_sizes(snapshot: &Snapshot, blobs: &ArrayRef) -> Result<ArrayRef> {
    let recorded = blobs.as_struct().column(2).as_primitive::<UInt64Type>();
    let (mut sizes, locator) = (recorded.values().to_vec(), Locator::new(snapshot));
    let (mut slots, mut files) = (Vec::new(), Vec::new());
    for slot in (0..sizes.len()).filter(|&slot| sizes[slot] == 0) {
        if let Some(blob) = Descriptor::at(blobs, slot)?.filter(|it| it.kind == Kind::External) {
            files.push(locator.external(&blob)?);
            slots.push(slot);
        }
    }
    let found = BlobFile::sizes(&files.iter().collect::<Vec<_>>())?;
    slots.into_iter().zip(found).for_each(|(slot, size)| sizes[slot] = size);
    Ok(Arc::new(UInt64Array::new(sizes.into(), blobs.nulls().cloned())))
}
