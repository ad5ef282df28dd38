//! Which of a segment's rows a search may find, and where they are now.

use std::sync::Arc;

use crate::{
    Result,
    index::{Catalogue, Listed},
    read::Stop,
    rows::{FragmentRows, IdIndex, address},
    snapshot::Snapshot,
};

struct Part {
    id: u32,
    /// A bit for each physical row, unless all of `rows` may be found.
    words: Option<Vec<u64>>,
    rows: u64,
    deleted: Option<FragmentRows>,
}

pub(super) struct Eligible<'a> {
    snapshot: &'a Snapshot,
    /// By ascending id.
    parts: Vec<Part>,
    /// If the segment holds stable ids.
    ids: Option<Arc<IdIndex>>,
    catalogue: Option<&'a Catalogue>,
    /// About how many there are.
    pub rows: u64,
}

impl<'a> Eligible<'a> {
    /// The live rows of `stops`, which the segment covers. With none, they are known by their addresses.
    pub(super) fn new(
        snapshot: &'a Snapshot,
        segment: Option<(&Listed, &'a Catalogue)>,
        stops: &[Stop],
    ) -> Result<Self> {
        let (manifest, mut parts, mut count) = (&snapshot.manifest, Vec::new(), 0);
        let positions: Vec<_> = stops.iter().map(|stop| stop.position).collect();
        for (stop, deleted) in stops.iter().zip(snapshot.deleted(&positions)?) {
            let fragment = &manifest.fragments[stop.position];
            let (id, rows) = (fragment.short_id(), fragment.physical_rows);
            parts.push(Part {
                id,
                words: (stop.rows.len() < rows).then(|| stop.rows.words()),
                rows,
                deleted,
            });
            count += stop.rows.len().min(fragment.live_rows());
        }
        parts.sort_unstable_by_key(|part| part.id);
        let holds_ids = segment.is_some_and(|(listed, _)| manifest.holds_stable_ids(&listed.index));
        let ids = holds_ids.then(|| snapshot.id_index()).transpose()?;
        Ok(Self { snapshot, parts, ids, catalogue: segment.map(|own| own.1), rows: count })
    }

    #[inline]
    fn has(&self, row: u64) -> bool {
        let (id, offset) = (address::fragment(row), address::offset(row));
        let Ok(at) = self.parts.binary_search_by_key(&id, |part| part.id) else { return false };
        let Part { words, rows, deleted, .. } = &self.parts[at];
        let is_chosen = match words {
            Some(words) => {
                words.get(offset as usize / 64).is_some_and(|it| it >> (offset % 64) & 1 == 1)
            }
            None => u64::from(offset) < *rows,
        };
        is_chosen && !deleted.as_ref().is_some_and(|deleted| deleted.contains(offset))
    }

    /// The address of the row that the segment knows by `id`, if it may be found.
    pub(super) fn admit(&self, id: u64) -> Option<u64> {
        let Some(ids) = &self.ids else {
            let row = self.catalogue.map_or(Some(id), |catalogue| catalogue.moved(id))?;
            return self.has(row).then_some(row);
        };
        let mut found = None;
        ids.find(&(id..id.saturating_add(1)), &mut |row, _| {
            let row =
                address::of(self.snapshot.manifest.fragments[row.fragment as usize].id, row.offset);
            found = found.or(self.has(row).then_some(row));
        });
        found
    }
}
