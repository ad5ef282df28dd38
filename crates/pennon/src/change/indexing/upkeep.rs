//! Keeping indices up with their table: after rows are added, and as a compaction moves them.
//!
//! Rows that need indexing get a new segment. That takes in the segments that are not much larger,
//! so the work follows the new rows, and an index has few segments.

use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::{
    Error, ErrorKind, Result,
    commit::{CreateIndex, Move, Pending, Removed, Staging},
    file::Uncommitted,
    index::{Catalogue, IndexKind, IndexProgress, Listed, Recipe, VectorPlan, new_segment},
    manifest::{Index, Manifest},
    snapshot::{Snapshot, Table},
};

/// A segment of no more rows is built again sooner than it is worth searching apart.
const SMALL_SEGMENT: u64 = 1 << 15;

/// How to bring indices up to date.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OptimizeOptions {
    /// By default all that can be built.
    pub names: Option<Vec<String>>,
    /// How many of an index's newest segments are joined with its new rows. By default those that
    /// are small beside them.
    pub segments_to_merge: Option<usize>,
    /// No new segment has more, unless it is of one fragment.
    pub max_rows_per_segment: Option<u64>,
    /// Builds vector indices again from all their rows, with new centroids. That happens anyway once a
    /// table has four times the rows that they were trained for.
    pub retrain: bool,
    /// As in [`IndexOptions`](crate::IndexOptions).
    pub memory_bytes: Option<usize>,
    /// Called for each segment in turn.
    pub progress: Option<Arc<dyn Fn(IndexProgress) + Send + Sync>>,
}

/// The segments that a new one of `rows` takes in, while it stays within `most` rows.
fn absorbed<'a>(
    manifest: &Manifest,
    segments: &[&'a Listed],
    mut rows: u64,
    most: u64,
) -> Vec<&'a Listed> {
    let mut sized: Vec<_> =
        segments.iter().map(|it| (manifest.live_rows_in(&it.fragments), *it)).collect();
    sized.sort_by_key(|(own, _)| *own);
    let fits = |(own, _): &(u64, _)| {
        let fits = *own <= SMALL_SEGMENT.max(2 * rows) && (*own == 0 || rows + own <= most);
        rows += own;
        fits
    };
    sized.into_iter().take_while(fits).map(|(_, segment)| segment).collect()
}

/// The segments of one index that are to go, and the fragments that are then to be indexed.
fn plan<'a>(
    snapshot: &Snapshot,
    segments: &[&'a Listed],
    unindexed: RoaringBitmap,
    options: &OptimizeOptions,
) -> Result<(Vec<&'a Listed>, RoaringBitmap)> {
    let manifest = &*snapshot.manifest;
    let mut old = match options.segments_to_merge {
        Some(..2) | None if unindexed.is_empty() => Vec::new(),
        Some(count) => segments[segments.len().saturating_sub(count)..].to_vec(),
        None => {
            let most = options.max_rows_per_segment.unwrap_or(u64::MAX);
            absorbed(manifest, segments, manifest.live_rows_in(&unindexed), most)
        }
    };
    if unindexed.is_empty() && old.len() < 2 {
        old.clear();
    }
    let mut others = segments.to_vec();
    others.retain(|it| !old.iter().any(|old| old.index.id == it.index.id));
    let (mut dead, catalogue) = (Vec::new(), Catalogue::of(snapshot)?);
    let is_stale = |it: &Listed| {
        it.kind == Ok(IndexKind::Inverted)
            && it
                .texts(snapshot)
                .is_ok_and(|own| own.flaw().is_some() || own.has_stale_rows(&catalogue))
    };
    for segment in others {
        match segment.fragments.is_empty() {
            true => dead.push(segment),
            false => {
                old.extend((!segment.opens(snapshot)? || is_stale(segment)).then_some(segment))
            }
        }
    }
    let fragments = unindexed | Listed::covered(&old);
    let is_outdated = |it: &&Listed| match it.kind {
        Ok(IndexKind::Vector) => false,
        Ok(IndexKind::Inverted) => it.texts(snapshot).is_ok_and(|own| !own.is_current()),
        // New segments of other kinds hold addresses, and one index cannot have both those and ids.
        _ => manifest.holds_stable_ids(&it.index),
    };
    if !fragments.is_empty() && segments.iter().any(is_outdated) {
        return Ok((segments.to_vec(), fragments | Listed::covered(segments)));
    }
    // An index is there only as long as one of its segments is.
    let spared = usize::from(fragments.is_empty() && dead.len() == segments.len());
    old.extend(&dead[spared..]);
    Ok((old, fragments))
}

/// `fragments` in runs of at most so many rows.
fn packed(manifest: &Manifest, fragments: &RoaringBitmap, most: u64) -> Vec<RoaringBitmap> {
    let mut runs: Vec<(u64, RoaringBitmap)> = Vec::new();
    for fragment in manifest.fragments_among(fragments) {
        match runs.last_mut().filter(|(rows, _)| rows + fragment.live_rows() <= most) {
            Some((rows, run)) => {
                *rows += fragment.live_rows();
                run.insert(fragment.short_id());
            }
            None => runs.push((fragment.live_rows(), [fragment.short_id()].into())),
        }
    }
    runs.into_iter().map(|(_, run)| run).collect()
}

/// The segment of an index that new ones follow.
pub(super) fn model<'a>(segments: &[&'a Listed]) -> &'a Listed {
    let newest = segments.iter().rfind(|it| !it.fragments.is_empty()).or(segments.last());
    segments.iter().find(|it| it.kind.is_err()).or(newest).expect("an index has a segment")
}

/// How to build an index's new segments, the old ones that they replace, and their fragments.
pub(super) fn due<'a>(
    snapshot: &Snapshot,
    segments: &[&'a Listed],
    recipe: Recipe,
    options: &OptimizeOptions,
) -> Result<(Recipe, Vec<&'a Listed>, RoaringBitmap)> {
    let catalogue = Catalogue::of(snapshot)?;
    let mut recipe =
        Recipe { memory: options.memory_bytes, progress: options.progress.clone(), ..recipe };
    let unindexed = &catalogue.fragments - Listed::covered(segments);
    let (mut old, mut fragments) = plan(snapshot, segments, unindexed, options)?;
    let rows = snapshot.manifest.live_rows();
    let is_due =
        |plan: &mut VectorPlan| options.retrain || !fragments.is_empty() && plan.is_outgrown(rows);
    if let Some(plan) = recipe.vector.take_if(is_due) {
        (old, fragments) = (segments.to_vec(), catalogue.fragments.clone());
        recipe.vector = Some(plan.untrained(rows));
    }
    Ok((recipe, old, fragments))
}

pub(crate) fn optimize(snapshot: &Snapshot, options: &OptimizeOptions) -> Result<Pending> {
    let (catalogue, most) = (Catalogue::of(snapshot)?, options.max_rows_per_segment);
    if most == Some(0) {
        return Err(Error::invalid("max_rows_per_segment must be above 0"));
    }
    let mut indices = catalogue.indices();
    match &options.names {
        Some(names) => {
            names.iter().try_for_each(|name| catalogue.named(name).map(drop))?;
            indices.retain(|segments| names.contains(&segments[0].index.name));
        }
        None => indices.retain(|segments| segments.iter().all(|segment| segment.kind.is_ok())),
    }
    let (mut new, mut removed, mut written) = (Vec::new(), Vec::new(), Uncommitted::default());
    for segments in indices {
        let recipe = match model(&segments).recipe(snapshot) {
            Err(error) if options.names.is_none() && error.kind() == ErrorKind::Unsupported => {
                continue;
            }
            recipe => recipe?,
        };
        let (mut recipe, old, fragments) = due(snapshot, &segments, recipe, options)?;
        let (runs, count) =
            (packed(&snapshot.manifest, &fragments, most.unwrap_or(u64::MAX)), new.len());
        if old.len() == segments.len() && runs.len() == 1 {
            recipe.vector = recipe.vector.map(VectorPlan::alone);
        }
        for run in runs {
            let (index, files) = new_segment(snapshot, &recipe, &run)?;
            written.merge(files);
            new.extend((!index.files.is_empty()).then_some(index));
        }
        if new.len() == count && old.len() == segments.len() {
            continue;
        }
        removed.extend(old.iter().map(|old| old.index.clone()));
    }
    if new.is_empty() && removed.is_empty() {
        return Ok(Pending::nothing(snapshot));
    }
    Ok(Pending::new(snapshot, CreateIndex { new, removed: Removed::Segments(removed) }, written))
}

/// Whether a segment can neither be told that its rows have moved, nor be built again.
pub(crate) fn is_pinned(index: &Index, table: &Manifest) -> bool {
    !index.coverage().is_ok_and(|covered| covered.is_some())
        || !table.holds_stable_ids(index) && IndexKind::of(index, table).is_err()
}

/// The indices of `next`, a manifest of `table` that is not committed yet, once they have followed
/// its fragments.
pub(crate) fn follow(
    table: &Table,
    next: &Manifest,
    moves: &[Move],
    staging: &mut Staging,
) -> Result<Vec<Index>> {
    let mut indices = next.indices.clone();
    if indices.iter().all(|index| is_pinned(index, next)) {
        return Ok(indices);
    }
    for index in indices.iter_mut().filter(|index| next.holds_stable_ids(index)) {
        let Some(mut covered) = index.coverage()? else { continue };
        for Move { old, new } in moves {
            if old.is_subset(&covered) {
                covered |= new;
            }
            covered -= old;
        }
        index.set_coverage(&covered);
    }
    let snapshot = &table.afresh().at(next.clone())?;
    for mut segments in Catalogue::of(snapshot)?.indices() {
        let mut fragments = RoaringBitmap::new();
        segments.retain(|Listed { index, kind, named, .. }| {
            let is_rebuilt = kind.is_ok() && !next.holds_stable_ids(index);
            let own = moves.iter().filter(|moved| is_rebuilt && !moved.old.is_disjoint(named));
            own.map(|moved| fragments |= &moved.new).count() > 0
        });
        let Some(model) = segments.last() else { continue };
        // Only the files of an old vector index say how it was built, and they may be of no use.
        let recipe = match model.recipe(snapshot) {
            Err(error) if error.kind() == ErrorKind::Unsupported => continue,
            recipe => recipe?,
        };
        let old = absorbed(next, &segments, next.live_rows_in(&fragments), u64::MAX);
        fragments |= Listed::covered(&old);
        let build = || new_segment(snapshot, &recipe, &fragments);
        let new = staging.segment(&model.index, next.fragments_among(&fragments), build)?;
        indices.retain(|index| old.iter().all(|old| old.index.id != index.id));
        for Listed { index, fragments, .. } in segments {
            let kept = indices.iter_mut().filter(|kept| kept.id == index.id);
            kept.for_each(|kept| kept.set_coverage(fragments));
        }
        indices.push(new);
    }
    Ok(indices)
}
