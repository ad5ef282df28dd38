//! Giving stable row ids and row versions to the rows that a commit adds, moves or changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use prost::bytes::Bytes;
use roaring::RoaringBitmap;

use crate::manifest::{Fragment, Manifest, RowIds, RowVersions};
use crate::rows::{FragmentRows, address};
use crate::{Error, Result};

/// Among the addresses that rows have moved from, stands for a row that is new.
pub(crate) const NEW_ROW: u64 = u64::MAX;

/// The three sequences of one fragment.
#[derive(Default)]
struct Lineage {
    ids: RowIds,
    created: RowVersions,
    updated: RowVersions,
}

impl Lineage {
    fn of(manifest: &Manifest, fragment: &Fragment) -> Result<Self> {
        Ok(Self {
            ids: manifest.row_ids(fragment)?.expect("only a table with stable ids has lineage"),
            created: manifest.created_versions(fragment)?,
            updated: manifest.updated_versions(fragment)?,
        })
    }

    /// Adds a row of `from`, as last changed in version `updated` if one is given.
    fn push_moved(&mut self, from: &Self, offset: u32, updated: Option<u64>) {
        let id = from.ids.get(offset);
        self.ids.push(id..id + 1);
        self.created.push(from.created.get(offset), 1);
        self.updated.push(updated.unwrap_or_else(|| from.updated.get(offset)), 1);
    }

    fn push_new(&mut self, next: &mut Manifest, rows: u64) -> Result<()> {
        let first = next.head.next_row_id;
        let end = first.checked_add(rows);
        next.head.next_row_id = end.ok_or_else(|| Error::corrupt("the table is out of row ids"))?;
        self.ids.push(first..next.head.next_row_id);
        self.created.push(next.version, rows);
        self.updated.push(next.version, rows);
        Ok(())
    }

    fn store(&self, fragment: &mut Fragment) {
        fragment.row_ids = Some(self.ids.encode());
        fragment.created_versions = Some(self.created.encode());
        fragment.updated_versions = Some(self.updated.encode());
    }
}

/// Rows with an address of `old` in `origins` keep their id; all others get a new one.
pub(super) fn assign(
    next: &mut Manifest,
    old: &Manifest,
    fragments: &mut [Fragment],
    origins: &[u64],
) -> Result<()> {
    if old.has_stable_row_ids() && old.head.next_row_id < old.live_rows() {
        return Err(Error::corrupt("the manifest does not say which row ids are in use"));
    }
    let (mut origins, mut sources) = (origins.iter(), HashMap::new());
    for fragment in fragments {
        let mut lineage = Lineage::default();
        for &address in origins.by_ref().take(fragment.physical_rows as usize) {
            if address == NEW_ROW {
                lineage.push_new(next, 1)?;
                continue;
            }
            let (id, offset) = (u64::from(address::fragment(address)), address::offset(address));
            let from = old.fragment(id).filter(|from| u64::from(offset) < from.physical_rows);
            let from =
                from.ok_or_else(|| Error::invalid(format!("no row at address {address}")))?;
            let source = match sources.entry(id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Lineage::of(old, from)?),
            };
            lineage.push_moved(source, offset, Some(next.version));
        }
        lineage.push_new(next, fragment.physical_rows - lineage.ids.len())?;
        lineage.store(fragment);
    }
    Ok(())
}

/// Takes back from a new fragment all that only the real commit on `base` can give it. The ids of
/// moved rows, which come first, stay.
pub(super) fn unnumber(fragment: &mut Fragment, base: &Manifest) -> Result<()> {
    let given = fragment.row_ids.take().unwrap_or_default();
    let (given, mut moved) =
        (RowIds::of_at_most(&given, fragment.physical_rows)?, RowIds::default());
    given.iter().take_while(|id| *id < base.head.next_row_id).for_each(|id| moved.push(id..id + 1));
    fragment.row_ids = (moved.len() > 0).then(|| moved.encode());
    (fragment.id, fragment.created_versions, fragment.updated_versions) = (0, None, None);
    Ok(())
}

/// Hands the lineage of the live rows of `old` to `new`, which hold just as many.
pub(crate) fn carry(
    manifest: &Manifest,
    old: &[&Fragment],
    deleted: &[RoaringBitmap],
    new: &mut [Fragment],
) -> Result<()> {
    let (mut targets, mut lineage) = (new.iter_mut().peekable(), Lineage::default());
    for (fragment, deleted) in old.iter().zip(deleted) {
        let source = Lineage::of(manifest, fragment)?;
        let all = FragmentRows::range(0..fragment.physical_rows);
        for offset in (&all - &FragmentRows::of_bitmap(deleted)?).iter() {
            lineage.push_moved(&source, offset, None);
            if let Some(full) = targets.next_if(|to| to.physical_rows == lineage.ids.len()) {
                std::mem::take(&mut lineage).store(full);
            }
        }
    }
    Ok(())
}

/// A fragment's last-changed versions after `next` has changed `rows` in place, or all rows.
pub(super) fn touched(
    next: &Manifest,
    fragment: &Fragment,
    rows: Option<&FragmentRows>,
) -> Result<Option<Bytes>> {
    if !next.has_stable_row_ids() {
        return Ok(fragment.updated_versions.clone());
    }
    let Some(rows) = rows else {
        return Ok(Some(RowVersions::all(next.version, fragment.physical_rows).encode()));
    };
    let (before, mut after) = (next.updated_versions(fragment)?, RowVersions::default());
    let mut rows = rows.iter().peekable();
    for offset in FragmentRows::range(0..fragment.physical_rows).iter() {
        after.push(
            if rows.next_if_eq(&offset).is_some() { next.version } else { before.get(offset) },
            1,
        );
    }
    Ok(Some(after.encode()))
}
