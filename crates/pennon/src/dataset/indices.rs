//! Making, keeping, listing and dropping indices.

use std::sync::Arc;

use pennon_text::Tokenizer;

use super::Dataset;
use crate::{
    Result,
    change::{
        IndexOptions, IndexPlan, IndexTask, OptimizeOptions, Retries,
        indexing::{self, segments, tasks, upkeep},
    },
    index::{self, Catalogue, IndexInfo, IndexKind, IndexSegment},
    query,
    snapshot::RowKeys,
};

impl Dataset {
    /// Indexes a column or a nested field, in a new version. Other writers may commit meanwhile:
    /// the rows that they add or change are then not covered.
    pub fn create_index(&self, options: &IndexOptions) -> Result<Self> {
        Self::committed(indexing::create(&self.snapshot, options)?)
    }

    /// [`create_index`](Self::create_index) with the name of a kind, such as `BTREE`.
    pub fn create_scalar_index(
        &self,
        column: &str,
        kind: &str,
        name: Option<&str>,
        replace: bool,
    ) -> Result<Self> {
        let name = name.map(Into::into);
        self.create_index(&IndexOptions {
            name,
            replace,
            ..IndexOptions::new(column, kind.parse()?)
        })
    }

    /// [`IndexKind::Vector`] for a column of vectors, and [`IndexKind::BTree`] for any other.
    pub fn usual_index_kind(&self, column: &str) -> Result<IndexKind> {
        indexing::usual_kind(&self.snapshot, column)
    }

    /// The columns to search for words if none is named: those with an index, or else all of text.
    pub fn usual_text_columns(&self) -> Result<Vec<String>> {
        query::usual_text_columns(&self.snapshot)
    }

    /// The column to search for a vector if none is named: the only one, or the only one with an index.
    pub fn usual_vector_column(&self) -> Result<String> {
        query::usual_vector_column(&self.snapshot)
    }

    /// That by which a column is searched for words.
    pub fn tokenizer(&self, column: &str) -> Result<Arc<Tokenizer>> {
        query::tokenizer(&self.snapshot, column)
    }

    /// The texts that a search of `column` sees in some rows. That of a list is its items with spaces
    /// between.
    pub fn take_texts(&self, column: &str, rows: RowKeys) -> Result<Vec<Option<String>>> {
        query::take_texts(&self.snapshot, column, rows)
    }

    /// Its files stay until a cleanup.
    pub fn drop_index(&self, name: &str) -> Result<Self> {
        let dropped = Retries::default().commit(&self.snapshot, |at| indexing::drop(at, name));
        dropped.map(|(snapshot, _)| Self::of(snapshot))
    }

    /// Indexes the rows that indices do not cover yet, and builds again the segments whose files do
    /// not open. If there is nothing to do, there is no new version.
    pub fn optimize_indices(&self, options: &OptimizeOptions) -> Result<Self> {
        let optimized =
            Retries::default().commit(&self.snapshot, |at| upkeep::optimize(at, options));
        optimized.map(|(snapshot, _)| Self::of(snapshot))
    }

    /// All indices, whoever made them.
    pub fn indices(&self) -> Result<Vec<IndexInfo>> {
        index::describe(&self.snapshot)
    }

    /// JSON about an index and each of its segments, with the keys of pylance's `index_stats`.
    pub fn index_statistics(&self, name: &str) -> Result<String> {
        index::statistics(&self.snapshot, name)
    }

    /// Reads all of an index into the session, so that lookups read none of it. What exceeds the
    /// session's budget is not kept.
    pub fn prewarm_index(&self, name: &str) -> Result<()> {
        Catalogue::of(&self.snapshot)?
            .named(name)?
            .iter()
            .try_for_each(|it| it.warm(&self.snapshot))
    }

    /// Builds a segment of some fragments, or of all, and makes no version. Unless it is committed,
    /// a cleanup removes its files as it does those of any write that was cut short.
    pub fn build_index_segment(
        &self,
        options: &IndexOptions,
        fragments: Option<&[u32]>,
    ) -> Result<IndexSegment> {
        segments::build(&self.snapshot, options, fragments)
    }

    /// What [`create_index`](Self::create_index) would do, in at most so many tasks. A vector index is
    /// trained here, on a sample of all rows, so that its segments share their centroids.
    pub fn plan_index(&self, options: &IndexOptions, most_tasks: usize) -> Result<IndexPlan> {
        tasks::plan_new(&self.snapshot, options, most_tasks)
    }

    /// The same for what [`optimize_indices`](Self::optimize_indices) would do to the index `name`. Of
    /// `options` only `segments_to_merge` and `retrain` count.
    pub fn plan_index_update(
        &self,
        name: &str,
        options: &OptimizeOptions,
        most_tasks: usize,
    ) -> Result<IndexPlan> {
        tasks::plan_update(&self.snapshot, name, options, most_tasks)
    }

    /// Call this, and [`commit_index_plan`](Self::commit_index_plan), on the version that was planned.
    pub fn run_index_task(&self, task: &IndexTask) -> Result<IndexSegment> {
        tasks::run(&self.snapshot, task)
    }

    /// One version with the segments of all the plan's tasks, or none if there was nothing to do.
    pub fn commit_index_plan(&self, plan: &IndexPlan, built: &[IndexSegment]) -> Result<Self> {
        Self::committed(tasks::gather(&self.snapshot, plan, built)?)
    }

    /// One segment that covers what these do.
    pub fn merge_index_segments(&self, parts: &[IndexSegment]) -> Result<IndexSegment> {
        segments::merge(&self.snapshot, parts)
    }

    /// Makes segments part of the index `name`, in place of those of its own that they overlap.
    /// They do not cover the fragments whose values have changed since they were built.
    pub fn commit_index_segments(
        &self,
        name: &str,
        column: &str,
        parts: &[IndexSegment],
    ) -> Result<Self> {
        Self::committed(segments::commit(&self.snapshot, name, column, parts)?)
    }
}
