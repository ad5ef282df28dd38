//! A scan as its caller describes it, and its results.

mod search;
mod sorted;

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;
use pennon_expr::{BoundExpr, Expr};

use super::{
    Filter, Nearest, SortKey, TextSearch,
    candidates::{Aids, Candidates, Extent},
    explain,
    nearest::Column,
    plan::{Limit, Order, Plan, Residual},
    text::Checked,
};
use crate::{
    Error, Result,
    blob::{self, Conversion},
    manifest::FragmentInfo,
    read::{self, BatchBounds, BatchStream, Condition, Projection, Scores},
    rows::{RowSet, RowSetBuilder},
    snapshot::Snapshot,
};

/// A read of rows, in table order unless it is a search or is sorted. Nothing is checked or read until
/// its results are asked for.
#[derive(Debug, Clone)]
#[must_use]
pub struct Scan {
    snapshot: Snapshot,
    projection: Projection,
    filter: Filter,
    /// The filter's conditions, once they have been checked.
    checked: OnceLock<Arc<Condition>>,
    order: Vec<SortKey>,
    sort_memory: usize,
    limit: Limit,
    bounds: BatchBounds,
    /// Their ids, and perhaps a part of the only one.
    fragments: Option<(Vec<u32>, Option<RowSet>)>,
    rows: Option<RowSet>,
    with_deleted: bool,
    /// Whether the ids and addresses of those are null.
    marks_deleted: bool,
    aids: Aids,
    true_blob_sizes: bool,
    /// Each with what checking it has given.
    nearest: Option<Arc<(Nearest, OnceLock<Column>)>>,
    text: Option<Arc<(TextSearch, OnceLock<Checked>)>>,
    /// The most rows of a search, whatever the number of its queries.
    most_found: Option<u64>,
}

impl Scan {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        Self {
            snapshot: snapshot.clone(),
            projection: Projection::all(),
            filter: Filter::default(),
            checked: OnceLock::new(),
            order: Vec::new(),
            sort_memory: 256 << 20,
            limit: Limit::default(),
            bounds: BatchBounds::default(),
            fragments: None,
            rows: None,
            with_deleted: false,
            marks_deleted: false,
            aids: Aids { statistics: true, indices: true, ignored: Vec::new() },
            true_blob_sizes: false,
            nearest: None,
            text: None,
            most_found: None,
        }
    }

    /// Chooses the columns.
    pub fn project(self, projection: Projection) -> Self {
        Self { projection, ..self }
    }

    /// Keeps the rows that pass: SQL text, an expression or a [`Filter`]. A second call adds to it.
    pub fn filter(self, filter: impl Into<Filter>) -> Self {
        Self { filter: self.filter.and(filter), checked: OnceLock::new(), ..self }
    }

    /// Returns the rows that are nearest to a query, nearest first, with a column `_distance`. For a batch
    /// of queries a first column `query_index` says whose they are, and the limit and the offset are for
    /// each.
    pub fn nearest(self, request: Nearest) -> Self {
        Self { nearest: Some(Arc::new((request, OnceLock::new()))), ..self }
    }

    /// Returns the rows that match a text, a [`TextQuery`](crate::TextQuery) or a [`TextSearch`], the best
    /// first, with a column `_score`.
    ///
    /// With [`nearest`](Self::nearest) too, the two rankings are fused by reciprocal rank, which is the
    /// column `_relevance_score`. A row that only one of them has is null in the other's column. The limit
    /// is then 10 by default, and each `k` twice what it needs and at least 50.
    pub fn matching(self, request: impl Into<TextSearch>) -> Self {
        Self { text: Some(Arc::new((request.into(), OnceLock::new()))), ..self }
    }

    /// Keeps only the rows in a set. A second call keeps those that are in both.
    pub fn within(self, rows: &RowSet) -> Self {
        Self { rows: Some(self.rows.map_or_else(|| rows.clone(), |own| &own & rows)), ..self }
    }

    /// Whether a further [`filter`](Self::filter) would do just what filtering the result does. It
    /// would not after a search, a limit or an offset, or where columns are computed.
    pub fn is_filterable(&self) -> bool {
        !self.is_search() && self.limit.is_none() && self.projection.is_as_filtered()
    }

    /// Returns only the first rows of those that it would.
    pub fn head(self, rows: u64) -> Self {
        if self.is_search() {
            return Self {
                most_found: Some(self.most_found.map_or(rows, |own| own.min(rows))),
                ..self
            };
        }
        let rows = self.limit.rows.map_or(rows, |own| own.min(rows));
        self.limit(rows)
    }

    /// Returns at most this many rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Limit { rows: Some(rows), ..self.limit }, ..self }
    }

    /// Skips this many of the rows that pass the filter.
    pub fn offset(self, rows: u64) -> Self {
        Self { limit: Limit { skip: rows, ..self.limit }, ..self }
    }

    /// The most rows in a batch. By default 65,536.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { bounds: BatchBounds { rows: Some(rows), ..self.bounds }, ..self }
    }

    /// The most bytes in a batch of more than one row, not counting the dictionaries that rows
    /// share. By default 8 MiB, up to 48 MiB for many columns, or 256 MiB if a batch size is given.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { bounds: BatchBounds { bytes: Some(bytes), ..self.bounds }, ..self }
    }

    /// Reads only these fragments, in this order.
    pub fn fragments(self, ids: impl IntoIterator<Item = u32>) -> Self {
        Self { fragments: Some((ids.into_iter().collect(), None)), ..self }
    }

    /// Reads only these physical rows of one fragment. Deleted rows count, and are not returned.
    pub fn fragment_rows(self, id: u32, rows: Range<u64>) -> Self {
        Self { fragments: Some((vec![id], Some(RowSet::of_fragment(id, rows)))), ..self }
    }

    /// Whether statistics may be used to skip rows. On by default; the result is the same.
    pub fn pruning(self, on: bool) -> Self {
        Self { aids: Aids { statistics: on, ..self.aids }, ..self }
    }

    /// Whether indices may be used to find rows. On by default; the result is the same.
    pub fn use_indices(self, on: bool) -> Self {
        Self { aids: Aids { indices: on, ..self.aids }, ..self }
    }

    /// Does without the indices of these names.
    pub fn ignore_indices(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.aids.ignored.extend(names.into_iter().map(Into::into));
        self
    }

    /// Makes the filter see blobs as a delete or an update does: the `size` of a whole external
    /// file is looked up, where its descriptor says 0.
    pub fn true_blob_sizes(self) -> Self {
        Self { true_blob_sizes: true, checked: OnceLock::new(), ..self }
    }

    /// Also returns the deleted rows that the fragments still hold, with a null `_rowid` and `_rowaddr`.
    /// Indices and statistics are then not used, and a search is an error.
    pub fn include_deleted_rows(self) -> Self {
        Self { marks_deleted: true, checked: OnceLock::new(), ..self.with_deleted_rows() }
    }

    /// Returns every physical row.
    pub(crate) fn with_deleted_rows(self) -> Self {
        Self { with_deleted: true, ..self }
    }

    /// An index knows nothing of deleted rows.
    fn aids(&self) -> &Aids {
        if self.with_deleted { Aids::NONE } else { &self.aids }
    }

    /// The schema of the batches. It checks the columns, the filter and the order, and reads nothing.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.condition()?;
        let columns = self.columns()?;
        self.check_order(&columns)?;
        Ok(self.conversion(&columns)?.1)
    }

    fn check_bounds(&self) -> Result<()> {
        match self.bounds.rows == Some(0) || self.bounds.bytes == Some(0) {
            true => Err(Error::invalid("the batch size must be at least 1")),
            false => Ok(()),
        }
    }

    /// Starts the scan. No batch is empty, and one may hold rows of several fragments. A sort goes through
    /// all its rows before this returns.
    pub fn batches(&self) -> Result<Batches> {
        self.check_bounds()?;
        match self.is_search() {
            false if self.order.is_empty() => self.run(self.plan()?),
            false => self.read(|columns| self.sorted(columns)),
            true => self.read(|columns| {
                Ok(self.found()?.batches(&self.snapshot, columns.clone(), self.bounds))
            }),
        }
    }

    /// The batches of a scan with no filter or limit, less any rows that indices show to fail
    /// `condition`. It is for a caller that tests rows itself.
    pub(crate) fn batches_that_may_match(&self, condition: Expr) -> Result<Batches> {
        let condition = BoundExpr::condition([condition], &read::scope(&self.snapshot)?)?;
        let mut plan = self.plan()?;
        plan.candidates.narrow(&self.snapshot, &Arc::new(condition), self.aids(), self.extent())?;
        self.run(plan)
    }

    fn run(&self, plan: Plan) -> Result<Batches> {
        self.read(|columns| plan.run(columns, self.bounds))
    }

    /// `start` gives batches in which blobs are descriptors.
    fn read(&self, start: impl FnOnce(&Projection) -> Result<BatchStream>) -> Result<Batches> {
        let columns = self.columns()?;
        let (conversion, schema) = self.conversion(&columns)?;
        let running = match conversion {
            None => start(&columns)?,
            Some(blobs) => {
                let descriptors = start(&blobs.descriptors)?;
                Box::new(blobs.stream(descriptors, self.bounds.most_bytes(1)))
            }
        };
        Ok(Batches::new(schema, running))
    }

    /// The projection, with what a search supplies.
    fn columns(&self) -> Result<Cow<'_, Projection>> {
        Ok(match (self.scores()?, self.marks_deleted) {
            (Scores::None, false) => Cow::Borrowed(&self.projection),
            (scores, marks_deleted) => {
                Cow::Owned(Projection { scores, marks_deleted, ..self.projection.clone() })
            }
        })
    }

    /// Every batch, in memory at once.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.batches()?.collect()
    }

    /// The number of rows that the scan would return. Only the filter's columns are read.
    pub fn count(&self) -> Result<u64> {
        match self.is_search() {
            true => Ok(self.found()?.addresses.len() as u64),
            false => self.plan()?.count(),
        }
    }

    /// The rows that the scan would return. Only the columns of the filter and the order are read.
    pub fn row_set(&self) -> Result<RowSet> {
        match self.is_search() {
            true => Ok(self.found()?.addresses.into_iter().collect()),
            false if self.order.is_empty() || self.limit.is_none() => self.plan()?.row_set(),
            false => {
                let mut rows = RowSetBuilder::default();
                self.addresses()?.try_for_each(|own| own.map(|own| rows.add(&own)))?;
                Ok(rows.finish())
            }
        }
    }

    /// The plan in words: which indices answer the filter, which are skipped and why, and what is
    /// left to read. It searches scalar indices, and reads no rows but for the filter of a search.
    /// The wording may change.
    pub fn explain(&self) -> Result<String> {
        let shown = |condition: Arc<Condition>| match pennon_expr::beginning(&condition.expr, 200) {
            (whole, true) => whole,
            (start, false) => start + "...",
        };
        let condition =
            self.condition()?.map(shown).map(|text| text.replace(char::is_control, " "));
        let keys = Vec::from_iter(self.order.iter().map(ToString::to_string));
        let sort = (!keys.is_empty()).then(|| format!("Sort: {}", keys.join(", ")));
        let steps = sort.into_iter().chain(self.explain_search()?).collect();
        Ok(explain::explain(self.plan()?, &*self.schema()?, condition, steps))
    }

    /// Runs the scan, or only counts its rows, and gives the plan with the time and reads that took.
    /// Reads that other threads make of the same opening of the table count too.
    pub fn analyze(&self, count_only: bool) -> Result<String> {
        let run = || match count_only {
            true => self.count(),
            false => self.batches()?.map(|batch| Ok(batch?.num_rows() as u64)).sum(),
        };
        Ok(explain::analyze(&self.snapshot, run, || self.plan())? + &self.explain()?)
    }

    /// The fragments that indices and statistics cannot rule out for the filter.
    pub fn candidate_fragments(&self) -> Result<Vec<FragmentInfo>> {
        let info = |position: usize| FragmentInfo::of(&self.snapshot.manifest.fragments[position]);
        Ok(self.plan()?.fragments()?.into_iter().map(info).collect())
    }

    /// What must be done to descriptors, if anything, and the schema of the result.
    fn conversion(&self, columns: &Projection) -> Result<(Option<Conversion>, SchemaRef)> {
        let conversion = Conversion::new(&self.snapshot, columns)?;
        let schema = match &conversion {
            Some(conversion) => conversion.schema.clone(),
            None => read::outputs(&self.snapshot, columns)?.schema.clone(),
        };
        Ok((conversion, schema))
    }

    fn condition(&self) -> Result<Option<Arc<Condition>>> {
        let Self { snapshot, filter, checked, .. } = self;
        if filter.conditions.is_empty() || checked.get().is_some() {
            return Ok(checked.get().cloned());
        }
        let scope = if self.true_blob_sizes { blob::change_scope } else { read::scope }(snapshot)?;
        let condition =
            Arc::new(Condition::new(snapshot, &filter.conditions, scope, self.marks_deleted)?);
        Ok(Some(match condition.expr.reads_clock() {
            true => condition,
            false => checked.get_or_init(|| condition).clone(),
        }))
    }

    fn extent(&self) -> Extent<'_> {
        let limit = self.limit.end().filter(|_| !self.is_search() && self.order.is_empty());
        Extent { fragments: self.fragments.as_ref().map(|(ids, _)| &ids[..]), limit }
    }

    fn plan(&self) -> Result<Plan> {
        let (snapshot, condition) = (self.snapshot.clone(), self.condition()?);
        snapshot.check_counted()?;
        let position = |id: &u32| {
            let version = snapshot.manifest.version;
            let missing = || Error::invalid(format!("version {version} has no fragment {id}"));
            snapshot.manifest.position((*id).into()).ok_or_else(missing)
        };
        let (order, part) = match &self.fragments {
            Some((ids, part)) => {
                (Order::Fragments(ids.iter().map(position).collect::<Result<_>>()?), part.clone())
            }
            None => (Order::Table, None),
        };
        let rows = part.into_iter().chain(self.rows.clone()).reduce(|a, b| &a & &b);
        let mut candidates =
            Candidates { rows, with_deleted: self.with_deleted, ..Default::default() };
        if let Some(condition) = &condition {
            candidates.narrow(&snapshot, &condition.expr, self.aids(), self.extent())?;
        }
        let condition = condition.filter(|_| !candidates.are_settled());
        let functions = self.filter.has_functions().then(|| self.filter.clone());
        let residual = Residual { condition, functions };
        Ok(Plan { snapshot, candidates, residual, order, limit: self.limit })
    }
}

/// The batches of a scan, decoded a little ahead of the consumer. It ends after an error.
pub struct Batches {
    schema: SchemaRef,
    running: Option<BatchStream>,
}

impl Batches {
    pub(super) fn new(schema: SchemaRef, running: BatchStream) -> Self {
        Self { schema, running: Some(running) }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The same batches behind Arrow's trait.
    pub fn into_reader(self) -> Box<dyn RecordBatchReader + Send> {
        let schema = self.schema();
        Box::new(RecordBatchIterator::new(self.map(|batch| Ok(batch?)), schema))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.running.as_mut()?.next();
        if !matches!(next, Some(Ok(_))) {
            self.running = None;
        }
        next
    }
}
