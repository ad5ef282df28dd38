//! The columns that no file holds: `_rowid` and its like.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use arrow_array::{ArrayRef, UInt64Array};
use arrow_buffer::NullBuffer;
use foldhash::fast::FixedState;

use super::{
    decode::{Piece, rows_in},
    inputs::RowFact,
};
use crate::{Result, manifest::Manifest, rows::address, snapshot::Snapshot};

pub(super) fn column(
    snapshot: &Snapshot,
    fact: RowFact,
    pieces: &[Piece],
    marks_deleted: bool,
) -> Result<ArrayRef> {
    let (manifest, deleted) = (&*snapshot.manifest, |at| Ok(snapshot.deleted(&[at])?.remove(0)));
    let values = match fact {
        RowFact::Id if let Some(ids) = snapshot.row_ids() => {
            each(pieces, ids, |ids, row| ids.get(row))?
        }
        RowFact::Id | RowFact::Address => {
            let mut addresses = Vec::with_capacity(rows_in(pieces));
            for piece in pieces {
                let id = manifest.fragments[piece.bound.fragment].id;
                addresses
                    .extend((0..piece.len()).map(|index| address::of(id, piece.offset(index))));
            }
            addresses
        }
        // A deleted row has the position of the next that is not.
        RowFact::Offset => each(
            pieces,
            |at| Ok((snapshot.rows_before(at), deleted(at)?)),
            |(first, deleted), row| {
                first + u64::from(row) - deleted.as_ref().map_or(0, |it| it.rank(row.into()))
            },
        )?,
        RowFact::CreatedAt | RowFact::UpdatedAt => {
            let versions = match fact {
                RowFact::CreatedAt => Manifest::created_versions,
                _ => Manifest::updated_versions,
            };
            each(pieces, |at| versions(manifest, &manifest.fragments[at]), |all, row| all.get(row))?
        }
    };
    let live = (marks_deleted && fact <= RowFact::Address).then(|| {
        each(pieces, deleted, |deleted, row| deleted.as_ref().is_none_or(|it| !it.contains(row)))
    });
    Ok(Arc::new(UInt64Array::new(values.into(), live.transpose()?.map(NullBuffer::from))))
}

/// The `value` of each row, from what `look_up` gives once for the position of its fragment.
fn each<K, T>(
    pieces: &[Piece],
    look_up: impl Fn(usize) -> Result<K>,
    value: impl Fn(&K, u32) -> T,
) -> Result<Vec<T>> {
    let mut values = Vec::with_capacity(rows_in(pieces));
    let mut known = HashMap::with_hasher(FixedState::default());
    for piece in pieces {
        let known = match known.entry(piece.bound.fragment) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(look_up(piece.bound.fragment)?),
        };
        values.extend((0..piece.len()).map(|index| value(known, piece.offset(index))));
    }
    Ok(values)
}
