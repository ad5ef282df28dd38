//! Segments that workers build apart, and that one of them commits together.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use super::{IndexOptions, check_name};
use crate::{
    Error, Result,
    commit::{CreateIndex, Pending, Removed},
    file::Uncommitted,
    index::{Catalogue, IndexKind, IndexSegment, Listed, Recipe, VectorPlan, new_segment},
    manifest::{Index, Manifest},
    read::find_field,
    rows::FragmentRows,
    snapshot::Snapshot,
};

/// Of all fragments, unless some are named.
pub(crate) fn build(
    snapshot: &Snapshot,
    options: &IndexOptions,
    fragments: Option<&[u32]>,
) -> Result<IndexSegment> {
    let (recipe, all) = (options.recipe(snapshot)?, &Catalogue::of(snapshot)?.fragments);
    let named = fragments.map_or_else(|| all.clone(), |ids| ids.iter().collect());
    if let Some(id) = (&named - all).min() {
        let version = snapshot.manifest.version;
        return Err(Error::invalid(format!("version {version} has no fragment {id}")));
    }
    kept(snapshot, &recipe, &if options.empty { RoaringBitmap::new() } else { named })
}

pub(super) fn kept(
    snapshot: &Snapshot,
    recipe: &Recipe,
    fragments: &RoaringBitmap,
) -> Result<IndexSegment> {
    let (index, written) = new_segment(snapshot, recipe, fragments)?;
    written.keep();
    IndexSegment::of(&index, &index.coverage()?.unwrap_or_default())
}

/// The new one is built from this version's rows.
pub(crate) fn merge(snapshot: &Snapshot, segments: &[IndexSegment]) -> Result<IndexSegment> {
    let segments = checked(snapshot, segments)?;
    let named = segments.iter().fold(RoaringBitmap::new(), |all, segment| all | &segment.named);
    let fragments = named & &Catalogue::of(snapshot)?.fragments;
    let largest = segments.iter().max_by_key(|it| snapshot.manifest.rows_in(&it.fragments));
    let mut recipe = largest.expect("there is one").recipe(snapshot)?;
    recipe.vector = recipe.vector.map(VectorPlan::alone);
    kept(snapshot, &recipe, &fragments)
}

/// They take the place of those segments of the index that they overlap.
pub(crate) fn commit(
    snapshot: &Snapshot,
    name: &str,
    column: &str,
    segments: &[IndexSegment],
) -> Result<Pending> {
    let (path, field) = find_field(snapshot, column)?;
    if segments.iter().any(|segment| segment.field_ids != [field]) {
        return Err(Error::invalid(format!("the segments are not of the column {path:?}")));
    }
    let (new, removed) = joined(snapshot, name, segments)?;
    let change = CreateIndex { new, removed: Removed::Segments(removed) };
    Ok(Pending::new(snapshot, change, Uncommitted::default()))
}

/// Takes some segments out, and then makes others part of the indices that they name.
pub(crate) fn exchange(
    snapshot: &Snapshot,
    added: &[IndexSegment],
    dropped: &[IndexSegment],
) -> Result<Pending> {
    let (mut rest, mut new, mut removed) = (Manifest::clone(&snapshot.manifest), vec![], vec![]);
    for segment in dropped {
        let id = segment.entry()?.id;
        let at = rest.indices.iter().position(|index| index.id == id && !index.is_system());
        let missing = || Error::invalid(format!("the table has no segment {}", segment.uuid));
        removed.push(rest.indices.remove(at.ok_or_else(missing)?));
    }
    let rest = snapshot.table().at(rest)?;
    for name in added.iter().map(|segment| &segment.name).collect::<BTreeSet<_>>() {
        let own: Vec<_> = added.iter().filter(|segment| segment.name == *name).cloned().collect();
        let (entries, replaced) = joined(&rest, name, &own)?;
        if entries.iter().any(|entry| new.iter().any(|other: &Index| other.id == entry.id)) {
            return Err(Error::invalid("a segment cannot be part of two indices"));
        }
        new.extend(entries);
        removed.extend(replaced);
    }
    let change = CreateIndex { new, removed: Removed::Segments(removed) };
    Ok(Pending::new(snapshot, change, Uncommitted::default()))
}

/// The entries of `segments` in the index `name`, and those whose place they take.
fn joined(
    snapshot: &Snapshot,
    name: &str,
    segments: &[IndexSegment],
) -> Result<(Vec<Index>, Vec<Index>)> {
    let new = checked(snapshot, segments)?;
    let first = &new[0];
    check_name(snapshot, name, first.index.fields[0], true)?;
    let (catalogue, covered) = (Catalogue::of(snapshot)?, Listed::covered(&Vec::from_iter(&new)));
    let is_replaced = |old: &&Listed| {
        !is_alike(snapshot, old, first)
            || old.fragments.is_empty()
            || !old.fragments.is_disjoint(&covered)
    };
    let old = catalogue.segments.iter().filter(|old| old.index.name == name);
    let old: Vec<_> = old.filter(is_replaced).collect();
    if let Some(id) = (Listed::covered(&old) - &covered).min() {
        return Err(Error::invalid(format!(
            "the segments would replace one of {name:?} without covering its fragment {id}; build \
             that too, or drop the index first"
        )));
    }
    let mut others =
        catalogue.segments.iter().filter(|it| !old.iter().any(|old| old.index == it.index));
    if let Some(twin) = others.find(|it| new.iter().any(|new| new.index.id == it.index.id)) {
        return Err(Error::invalid(format!("a segment is part of {:?} already", twin.index.name)));
    }
    let entry = |Listed { mut index, fragments, .. }| {
        index.name = name.into();
        index.set_coverage(&fragments);
        index
    };
    let removed = old.iter().map(|old| old.index.clone()).collect();
    Ok((new.into_iter().map(entry).collect(), removed))
}

/// Whether the two can be parts of one index.
fn is_alike(snapshot: &Snapshot, a: &Listed, b: &Listed) -> bool {
    let holds_ids = |it: &Listed| snapshot.manifest.holds_stable_ids(&it.index);
    (&a.kind, &a.index.fields, holds_ids(a)) == (&b.kind, &b.index.fields, holds_ids(b))
        && a.family() == b.family()
        && a.text_options(snapshot).ok() == b.text_options(snapshot).ok()
}

/// At least one segment, each with the fragments for which it is still right.
fn checked(snapshot: &Snapshot, segments: &[IndexSegment]) -> Result<Vec<Listed>> {
    snapshot.manifest.check_writable()?;
    let (mut all, mut named, mut source) = (Vec::new(), RoaringBitmap::new(), snapshot.clone());
    for segment in segments {
        let refuse = |why: &str| Err(Error::invalid(format!("segment {} {why}", segment.uuid)));
        if source.manifest.version != segment.table_version {
            let loaded = snapshot.load(|root| root.load(segment.table_version));
            source = loaded.map_err(|error| error.within("the version of a segment"))?;
        }
        let (index, own) = (segment.entry()?, RoaringBitmap::from_iter(&segment.fragment_ids));
        let kind = IndexKind::of(&index, &snapshot.manifest)
            .map_err(|error| error.within(format_args!("segment {}", segment.uuid)))?;
        if index.fields.is_empty() {
            return refuse("names no field");
        } else if !own.is_subset(&Catalogue::of(&source)?.fragments) {
            return refuse("names a fragment that its version of the table does not have");
        } else if !own.is_disjoint(&named) || all.iter().any(|it: &Listed| it.index.id == index.id)
        {
            return refuse("overlaps another; give each worker fragments of its own");
        }
        named |= &own;
        let mut fragments = snapshot.manifest.still_covered(&index, &source.manifest)?;
        for id in fragments.clone() {
            // A restore may have brought back rows that it has never seen.
            if !(&deleted(&source, id)? - &deleted(snapshot, id)?).is_empty() {
                fragments.remove(id);
            }
        }
        let listed = Listed { index, kind: Ok(kind), fragments, named: own };
        if all.first().is_some_and(|first| !is_alike(snapshot, first, &listed)) {
            return refuse("is of another kind, metric, tokenizer or column than the first");
        }
        listed.check(snapshot)?;
        all.push(listed);
    }
    if all.is_empty() { Err(Error::invalid("at least one segment is needed")) } else { Ok(all) }
}

fn deleted(snapshot: &Snapshot, id: u32) -> Result<FragmentRows> {
    let own = snapshot.deleted(&snapshot.manifest.positions_of([id]))?.pop().flatten();
    Ok(own.unwrap_or_else(|| FragmentRows::range(0..0)))
}
