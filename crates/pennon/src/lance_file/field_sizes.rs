//! The room that each field of a table takes.

use std::collections::HashMap;

use crate::{Result, dataset::Dataset, interrupt, read};

/// Each field's id, parents ahead of their children, and the size of its own pages in all data
/// files. Deleted rows count; the bytes of blobs, which lie outside pages, do not.
pub fn field_sizes(dataset: &Dataset) -> Result<Vec<(i32, u64)>> {
    let snapshot = &dataset.snapshot;
    let ids = || snapshot.manifest.schema.walk().map(|field| field.id);
    let mut sizes: HashMap<i32, u64> = ids().map(|id| (id, 0)).collect();
    let fragments = &snapshot.manifest.fragments;
    let positions: Vec<_> = (0..fragments.len()).collect();
    for group in positions.chunks(read::fragments_at_once(snapshot)) {
        interrupt::check()?;
        let files = group.iter().map(|&at| &fragments[at]);
        let files: Vec<_> = files.flat_map(|of| of.files.iter().map(move |it| (of, it))).collect();
        for ((_, file), open) in files.iter().zip(read::open_files(snapshot, &files)?) {
            file.check_readable()?;
            for (id, &column) in file.fields.iter().zip(&file.column_indices) {
                if let (Some(size), Ok(column)) = (sizes.get_mut(id), column.try_into()) {
                    let bytes = open.reader.column_bytes(column).map_err(|e| open.blame(e))?;
                    *size = size.saturating_add(bytes);
                }
            }
        }
        group.iter().for_each(|&at| read::release(snapshot, at));
    }
    Ok(ids().map(|id| (id, sizes[&id])).collect())
}
