//! Describing how a table's columns are stored.

use std::collections::BTreeSet;

use crate::{
    Result, blob, interrupt,
    read::{self, Projection},
    snapshot::Snapshot,
};

/// How one top-level column is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnStorage {
    pub name: String,
    /// The size of its pages, and of the blobs that the table stores for it.
    pub bytes: u64,
    /// The distinct layouts and codecs of its pages.
    pub encodings: Vec<String>,
    /// The most pages that it, or a field inside it, has in one file.
    pub pages: usize,
}

pub(crate) fn column_storage(snapshot: &Snapshot) -> Result<Vec<ColumnStorage>> {
    let outputs = read::outputs(snapshot, &Projection::all())?;
    let mut totals = vec![(0u64, BTreeSet::new(), 0); outputs.inputs.stored.len()];
    let positions: Vec<_> = (0..snapshot.manifest.fragments.len()).collect();
    for group in positions.chunks(read::fragments_at_once(snapshot)) {
        interrupt::check()?;
        for bound in read::bind(snapshot, &outputs.inputs, group, false)? {
            for (holders, (bytes, encodings, pages)) in bound.holders.iter().zip(&mut totals) {
                for part in holders.parts() {
                    *bytes = bytes.saturating_add(part.column.stored_bytes());
                    encodings.extend(part.column.encodings());
                    *pages = part.column.pages().max(*pages);
                }
            }
            read::release(snapshot, bound.fragment);
        }
    }
    for ((bytes, ..), field) in totals.iter_mut().zip(&snapshot.manifest.schema.fields) {
        *bytes = bytes.saturating_add(blob::stored_bytes(snapshot, field)?);
    }
    let columns =
        outputs.inputs.stored.iter().zip(totals).map(|(stored, (bytes, encodings, pages))| {
            let (name, encodings) = (stored.field.name.clone(), encodings.into_iter().collect());
            ColumnStorage { name, bytes, encodings, pages }
        });
    Ok(columns.collect())
}
