//! How the fragments that a caller gives differ from those of the version that it read.

use std::collections::{BTreeMap, HashMap, HashSet};

use pennon_format::Schema;
use roaring::RoaringBitmap;

use super::files::{Inspection, check_distinct};
use crate::{
    Error, Result,
    commit::{DeletionFiles, NEW_ROW},
    manifest::{DataFile, Fragment, FragmentMetadata, RowIds},
    rows::{FragmentRows, RowSet, address},
    snapshot::{RowKeys, Snapshot},
};

#[derive(Default)]
pub(super) struct Edits {
    /// Only those newly deleted.
    pub deleted: RowSet,
    pub deletion_files: DeletionFiles,
    /// A fragment that lacks some of the version's deletions.
    pub behind: Option<u64>,
    pub new_files: Vec<(u64, DataFile)>,
}

pub(super) fn stale(snapshot: &Snapshot, id: u64, why: &str) -> Error {
    Error::invalid(format!(
        "fragment {id} {why}, so it is not from version {}; give the version that the workers read \
         as read_version",
        snapshot.manifest.version
    ))
}

pub(super) fn existing(snapshot: &Snapshot, id: u64) -> Result<&Fragment> {
    let version = snapshot.manifest.version;
    let missing = || Error::invalid(format!("version {version} has no fragment {id}"));
    snapshot.manifest.fragment(id).ok_or_else(missing)
}

/// Where each of the fields `live` is stored. Of two files that have one, the later counts.
fn homes<'a>(
    files: impl IntoIterator<Item = &'a DataFile>,
    live: &HashSet<i32>,
) -> BTreeMap<i32, (&'a str, usize)> {
    let of = |file: &'a DataFile| file.columns().map(|(id, column)| (id, (&*file.path, column)));
    let mut homes = BTreeMap::new();
    homes.extend(files.into_iter().flat_map(of).filter(|(id, _)| live.contains(id)));
    homes
}

/// `schema` is the table's, as it is to become.
pub(super) fn compare(
    snapshot: &Snapshot,
    schema: &Schema,
    updated: &[FragmentMetadata],
    removed: &[u64],
) -> Result<Edits> {
    let mut seen = HashSet::new();
    if let Some(id) = updated.iter().map(|it| &it.id).chain(removed).find(|id| !seen.insert(**id)) {
        return Err(Error::invalid(format!("fragment {id} is given twice")));
    }
    let live = schema.walk().map(|field| field.id).collect();
    let (mut edits, mut pairs) = (Edits::default(), Vec::new());
    for given in updated.iter().map(Fragment::from) {
        let old = existing(snapshot, given.id)?;
        let is_known = |file: &&DataFile| old.files.iter().any(|own| own.is_same_file(file));
        let (known, new): (Vec<_>, Vec<_>) = given.files.iter().partition(is_known);
        check_distinct(new.iter().copied())?;
        let due = homes(old.files.iter().chain(new.iter().copied()), &live);
        if given.physical_rows != old.physical_rows {
            return Err(stale(snapshot, old.id, "has another number of rows"));
        } else if homes(known.into_iter().chain(new.iter().copied()), &live) != due {
            return Err(stale(snapshot, old.id, "lacks some columns, or has old values of them"));
        }
        edits.new_files.extend(new.into_iter().map(|file| (old.id, file.clone())));
        if given.deletion_file != old.deletion_file {
            pairs.push((old, given));
        }
    }
    let gone = removed.iter().map(|id| existing(snapshot, *id)).collect::<Result<Vec<_>>>()?;
    let read = |fragments: Vec<_>| snapshot.root.deletions_of(&snapshot.manifest, &fragments);
    let before = read(pairs.iter().map(|(old, _)| *old).chain(gone.iter().copied()).collect())?;
    let after = read(pairs.iter().map(|(_, given)| given).collect())?;
    let mut deleted = Vec::new();
    for (((_, given), before), after) in pairs.iter().zip(&before).zip(after) {
        edits.behind = edits.behind.or((!before.is_subset(&after)).then_some(given.id));
        deleted.push((given.short_id(), FragmentRows::of_bitmap(&(&after - before))?));
        if let Some(mut file) = given.deletion_file.clone().filter(|file| file.inline.is_none()) {
            file.deleted_rows = after.len();
            edits.deletion_files.insert(given.id, (after, file));
        }
    }
    for (old, before) in gone.iter().zip(&before[pairs.len()..]) {
        let all = FragmentRows::range(0..old.physical_rows);
        deleted.push((old.short_id(), &all - &FragmentRows::of_bitmap(before)?));
    }
    edits.deleted = RowSet::of_parts(deleted);
    Ok(edits)
}

/// Checks new files of existing fragments, and what those fragments then hold.
pub(super) fn inspect(
    snapshot: &Snapshot,
    inspection: &mut Inspection,
    files: &mut [(u64, DataFile)],
    of_all: bool,
) -> Result<()> {
    let with_rows =
        files.iter_mut().map(|(id, file)| Ok((file, existing(snapshot, *id)?.physical_rows)));
    inspection.files(with_rows.collect::<Result<_>>()?)?;
    let mut by_id = HashMap::<_, Vec<_>>::new();
    files.iter().for_each(|(id, file)| by_id.entry(*id).or_default().push(file));
    let fragments = snapshot.manifest.fragments.iter();
    inspection.check_required(fragments.filter(|it| of_all || by_id.contains_key(&it.id)).map(
        |old| {
            let mut new = old.clone();
            by_id
                .get(&old.id)
                .into_iter()
                .flatten()
                .for_each(|it| new.replace_columns((*it).clone()));
            new
        },
    ))
}

/// The rows in which new files have other values, of those fragments for which that is known.
pub(super) fn changed_rows(
    snapshot: &Snapshot,
    offsets: &BTreeMap<u64, Vec<u8>>,
) -> Result<RowSet> {
    let part = |(&id, bytes): (&u64, &Vec<u8>)| {
        let old = existing(snapshot, id)?;
        let rows = RoaringBitmap::deserialize_from(&bytes[..]).ok();
        let rows =
            rows.filter(|it| it.max().is_none_or(|last| u64::from(last) < old.physical_rows));
        let invalid = || Error::invalid(format!("the offsets given are not rows of fragment {id}"));
        Ok((old.short_id(), FragmentRows::of_bitmap(&rows.ok_or_else(invalid)?)?))
    };
    Ok(RowSet::of_parts(offsets.iter().map(part).collect::<Result<Vec<_>>>()?))
}

/// The stable ids that a new fragment claims for its first rows.
pub(super) fn claimed_ids(fragment: &Fragment) -> Result<RowIds> {
    let ids =
        RowIds::of_at_most(fragment.row_ids.as_deref().unwrap_or_default(), fragment.physical_rows);
    ids.map_err(|error| Error::invalid(error.to_string()).within("the row ids of a new fragment"))
}

/// Where each row of `new` has moved from. Each id that is claimed must be of a `deleted` row.
pub(super) fn origins(snapshot: &Snapshot, new: &[Fragment], deleted: &RowSet) -> Result<Vec<u64>> {
    let (manifest, mut origins, mut first) = (&snapshot.manifest, Vec::new(), 0);
    let mut taken = roaring::RoaringTreemap::new();
    for fragment in new.iter().filter(|_| manifest.has_stable_row_ids()) {
        // Only the commit can tell which ids are free, so it replaces those of new rows.
        let ids = claimed_ids(fragment)?;
        let old = ids.iter().zip(first..).filter(|(id, _)| *id < manifest.head.next_row_id);
        let (ids, places): (Vec<_>, Vec<_>) = old.unzip();
        for ((row, id), place) in snapshot.locate(RowKeys::Ids(&ids))?.iter().zip(&ids).zip(places)
        {
            let at = row
                .map(|row| address::of(manifest.fragments[row.fragment as usize].id, row.offset));
            let Some(at) = at.filter(|at| deleted.contains(*at) && taken.insert(*at)) else {
                return Err(Error::invalid(format!(
                    "a new row claims the id {id}, which is claimed twice, or is not that of a row \
                     that this change deletes"
                )));
            };
            origins.resize(place, NEW_ROW);
            origins.push(at);
        }
        first += fragment.physical_rows as usize;
    }
    Ok(origins)
}
