//! Building an index, or bringing one up to date, in tasks whose segments are all alike.
//!
//! Each task follows one segment, from whose files it takes its parameters and any centroids. For a
//! new index that is a segment of no rows, which the plan writes and the commit removes.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{IndexOptions, OptimizeOptions, segments, upkeep};
use crate::{
    Error, Result,
    commit::Pending,
    file::Uncommitted,
    index::{Catalogue, IndexKind, IndexSegment, Listed, Recipe, new_pattern},
    manifest::{INDICES, Index},
    snapshot::Snapshot,
};

/// The work for one index. Serde carries it, and each task, between processes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IndexPlan {
    pub tasks: Vec<IndexTask>,
    /// How many fragments they index that the index does not cover yet.
    pub new_fragments: u64,
    replaced: Vec<IndexSegment>,
    /// Unless the tasks follow a segment of the table.
    pattern: Option<IndexSegment>,
}

/// One segment to build.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IndexTask {
    pub fragments: Vec<u32>,
    like: IndexSegment,
}

fn described<'a>(indices: impl IntoIterator<Item = &'a Index>) -> Result<Vec<IndexSegment>> {
    let one = |it: &Index| IndexSegment::of(it, &it.coverage()?.unwrap_or_default());
    indices.into_iter().map(one).collect()
}

/// At most so many runs of neighbouring fragments, with about as many rows in each.
fn shares(snapshot: &Snapshot, fragments: &RoaringBitmap, most: usize) -> Vec<Vec<u32>> {
    let (total, mut before) = (snapshot.manifest.live_rows_in(fragments).max(1), 0);
    let mut runs = vec![Vec::new(); most.min(fragments.len() as usize)];
    for fragment in snapshot.manifest.fragments_among(fragments) {
        let middle = u128::from(before + fragment.live_rows() / 2);
        let run = (middle * runs.len() as u128 / u128::from(total)) as usize;
        let run = run.min(runs.len() - 1);
        runs[run].push(fragment.short_id());
        before += fragment.live_rows();
    }
    runs.retain(|run| !run.is_empty());
    runs
}

impl IndexPlan {
    /// The tasks follow `model`, or else a pattern that is made from `recipe`.
    fn new(
        snapshot: &Snapshot,
        (recipe, model): (&Recipe, Option<&Index>),
        fragments: &RoaringBitmap,
        replaced: Vec<IndexSegment>,
        most_tasks: usize,
    ) -> Result<Self> {
        if most_tasks == 0 {
            return Err(Error::invalid("an index needs at least one segment"));
        }
        let mut pattern = None;
        if model.is_none() {
            let (index, written) = new_pattern(snapshot, recipe, fragments)?;
            written.keep();
            pattern = described([&index])?.pop();
        }
        let like = pattern.clone().or(described(model)?.pop()).expect("there is one or the other");
        let mut runs = shares(snapshot, fragments, most_tasks);
        if recipe.vector.is_some() && like.files.is_empty() && pattern.is_some() {
            runs.clear(); // There was no vector to train on.
        }
        let new_fragments = runs.iter().map(|run| run.len() as u64).sum();
        let tasks = runs.into_iter().map(|fragments| IndexTask { fragments, like: like.clone() });
        Ok(Self { tasks: tasks.collect(), new_fragments, replaced, pattern })
    }
}

pub(crate) fn plan_new(
    snapshot: &Snapshot,
    options: &IndexOptions,
    most_tasks: usize,
) -> Result<IndexPlan> {
    let (recipe, all) = (options.recipe(snapshot)?, &Catalogue::of(snapshot)?.fragments);
    let fragments = if options.empty { &Default::default() } else { all };
    let old = snapshot.manifest.indices.iter().filter(|index| index.name == recipe.name);
    IndexPlan::new(snapshot, (&recipe, None), fragments, described(old)?, most_tasks)
}

pub(crate) fn plan_update(
    snapshot: &Snapshot,
    name: &str,
    options: &OptimizeOptions,
    most_tasks: usize,
) -> Result<IndexPlan> {
    let catalogue = Catalogue::of(snapshot)?;
    let segments = catalogue.named(name)?;
    let model = upkeep::model(&segments);
    let (recipe, old, fragments) =
        upkeep::due(snapshot, &segments, model.recipe(snapshot)?, options)?;
    let is_trained = recipe.vector.as_ref().is_none_or(|plan| plan.is_trained());
    let model = Some(&model.index).filter(|_| is_trained || fragments.is_empty());
    let replaced = described(old.iter().map(|it| &it.index))?;
    let plan = IndexPlan::new(snapshot, (&recipe, model), &fragments, replaced, most_tasks)?;
    let uncovered = (fragments - Listed::covered(&segments)).len();
    Ok(IndexPlan { new_fragments: uncovered.min(plan.new_fragments), ..plan })
}

pub(crate) fn run(snapshot: &Snapshot, task: &IndexTask) -> Result<IndexSegment> {
    let index = task.like.entry()?;
    let (kind, none) = (IndexKind::of(&index, &snapshot.manifest)?, RoaringBitmap::new());
    let like = Listed { index, kind: Ok(kind), fragments: none.clone(), named: none };
    segments::kept(snapshot, &like.recipe(snapshot)?, &task.fragments.iter().collect())
}

pub(crate) fn gather(
    snapshot: &Snapshot,
    plan: &IndexPlan,
    built: &[IndexSegment],
) -> Result<Pending> {
    let is_done = |(task, segment): (&IndexTask, &IndexSegment)| {
        RoaringBitmap::from_iter(&task.fragments).iter().eq(segment.fragment_ids.iter().copied())
    };
    if built.len() != plan.tasks.len() || !plan.tasks.iter().zip(built).all(is_done) {
        return Err(Error::invalid("give the segment of each of the plan's tasks, in their order"));
    }
    let (mut added, mut spent) = (built, Uncommitted::default());
    match &plan.pattern {
        Some(pattern) if built.is_empty() => added = std::slice::from_ref(pattern),
        Some(pattern) => {
            spent.add_folder(
                &snapshot.root.store,
                format!("{INDICES}/{}", pattern.entry()?.uuid()?),
            );
        }
        None if built.is_empty() && plan.replaced.is_empty() => {
            return Ok(Pending::nothing(snapshot));
        }
        None => {}
    }
    segments::exchange(snapshot, added, &plan.replaced)
}
