//! A scan's options, and the rows of which fragments they come down to.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use roaring::RoaringBitmap;

use super::{Batches, Projection, deleted::Deleted, plan::Filter};
use crate::{
    Dataset, Error, FragmentInfo, Result, blob::Conversion, commit::Offsets, error::check_count,
};

/// Physical rows of the fragment at a position in the manifest.
pub(super) type Extent = (usize, Range<u64>);

/// Which of a fragment's physical rows a scan is of.
#[derive(Debug, Clone)]
enum Wanted {
    Live,
    All,
    These(Arc<Offsets>),
}

/// A read of rows in table order. Nothing is checked or read until its results are asked for.
#[derive(Debug, Clone)]
#[must_use]
pub struct Scan {
    pub(crate) dataset: Dataset,
    pub(crate) projection: Projection,
    conditions: Vec<String>,
    /// The conditions, once they have been checked.
    planned: OnceLock<Arc<Filter>>,
    pub(super) limit: Option<u64>,
    pub(super) offset: u64,
    pub(super) batch_size: Option<usize>,
    pub(crate) batch_bytes: Option<usize>,
    fragments: Option<Vec<(u32, Range<u64>)>>,
    pub(super) pruning: bool,
    true_blob_sizes: bool,
    wanted: Wanted,
}

impl Dataset {
    /// A scan of all rows and columns, to be narrowed.
    pub fn scan(&self) -> Scan {
        Scan {
            dataset: self.clone(),
            projection: Projection::all(),
            conditions: Vec::new(),
            planned: OnceLock::new(),
            limit: None,
            offset: 0,
            batch_size: None,
            batch_bytes: None,
            fragments: None,
            pruning: true,
            true_blob_sizes: false,
            wanted: Wanted::Live,
        }
    }
}

impl Scan {
    /// Chooses the columns.
    pub fn project(self, projection: Projection) -> Self {
        Self { projection, ..self }
    }

    /// Keeps the rows for which a SQL condition is true. A second call adds a condition.
    pub fn filter(mut self, sql: impl Into<String>) -> Self {
        self.conditions.push(sql.into());
        Self { planned: OnceLock::new(), ..self }
    }

    /// Returns at most this many rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Skips this many of the rows that pass the filter.
    pub fn offset(self, rows: u64) -> Self {
        Self { offset: rows, ..self }
    }

    /// The most rows in a batch. By default 65,536.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// The most bytes in a batch of more than one row, not counting the dictionaries that rows
    /// share. By default 8 MiB, up to 48 MiB for many columns, or 256 MiB if a batch size is given.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { batch_bytes: Some(bytes), ..self }
    }

    /// Reads only these fragments, in this order.
    pub fn fragments(self, ids: impl IntoIterator<Item = u32>) -> Self {
        Self { fragments: Some(ids.into_iter().map(|id| (id, 0..u64::MAX)).collect()), ..self }
    }

    /// Reads only these physical rows of one fragment. Deleted rows count, and are not returned.
    pub fn fragment_rows(self, id: u32, rows: Range<u64>) -> Self {
        Self { fragments: Some(vec![(id, rows)]), ..self }
    }

    /// Whether statistics may be used to skip rows. On by default; the result is the same.
    pub fn pruning(self, on: bool) -> Self {
        Self { pruning: on, ..self }
    }

    /// Makes the filter see blobs as a delete or an update does: the `size` of a whole external
    /// file is looked up, where its descriptor says 0.
    pub fn true_blob_sizes(self) -> Self {
        Self { true_blob_sizes: true, planned: OnceLock::new(), ..self }
    }

    /// Returns every physical row. An index knows nothing of deleted ones, so none is used.
    pub(crate) fn with_deleted_rows(self) -> Self {
        Self { wanted: Wanted::All, pruning: false, ..self }
    }

    /// Returns just these rows, in table order. Unlike a take, it holds only a few batches.
    pub(crate) fn only(self, rows: Offsets) -> Self {
        let fragments =
            self.dataset.manifest.fragments.iter().filter(|it| rows.contains_key(&it.id));
        let ids: Vec<_> = fragments.map(|fragment| fragment.short_id()).collect();
        Self { wanted: Wanted::These(Arc::new(rows)), ..self.fragments(ids) }
    }

    /// The schema of the batches. It checks the columns and the filter, and reads nothing.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.plan_filter()?;
        Ok(match Conversion::new(&self.dataset, &self.projection)? {
            Some(conversion) => conversion.schema,
            None => self.dataset.plan(&self.projection)?.schema.clone(),
        })
    }

    /// Starts the scan. No batch is empty.
    pub fn batches(&self) -> Result<Batches> {
        if self.batch_size == Some(0) || self.batch_bytes == Some(0) {
            return Err(Error::invalid("the batch size must be at least 1"));
        }
        Batches::new(self)
    }

    /// Every batch, in memory at once.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.batches()?.collect()
    }

    /// The number of rows that the scan would return. Only the filter's columns are read.
    pub fn count(&self) -> Result<u64> {
        if self.conditions.is_empty() {
            let extents = self.extents()?;
            let rows = extents.iter().map(|extent| self.live_rows(extent)).sum::<Result<u64>>()?;
            return Ok(rows.saturating_sub(self.offset).min(self.limit.unwrap_or(u64::MAX)));
        }
        let bare = Self {
            projection: Projection::none(),
            batch_size: None,
            batch_bytes: None,
            ..self.clone()
        };
        bare.batches()?.map(|batch| Ok(batch?.num_rows() as u64)).sum()
    }

    /// The fragments that statistics cannot rule out for the filter.
    pub fn candidate_fragments(&self) -> Result<Vec<FragmentInfo>> {
        let mut extents = self.extents()?;
        if let Some(filter) = self.plan_filter()?.filter(|_| self.pruning) {
            let groups = extents.chunks(self.dataset.fragments_at_once());
            let pruned = groups.map(|group| self.dataset.prune(&filter.expr, group.to_vec()));
            extents = pruned.collect::<Result<Vec<_>>>()?.concat();
        }
        extents.dedup_by_key(|(position, _)| *position);
        let fragments = &self.dataset.manifest.fragments;
        Ok(extents.iter().map(|(position, _)| FragmentInfo::of(&fragments[*position])).collect())
    }

    pub(super) fn plan_filter(&self) -> Result<Option<Arc<Filter>>> {
        let plan = |sql: &str| {
            let dataset = &self.dataset;
            let scope = if self.true_blob_sizes { dataset.change_scope() } else { dataset.scope() };
            dataset.plan_filter(sql, scope?)
        };
        let filter = match &self.conditions[..] {
            _ if let Some(planned) = self.planned.get() => return Ok(Some(planned.clone())),
            [] => return Ok(None),
            [sql] => plan(sql)?,
            several => {
                // Each must stand alone, so that none can close the bracket around it.
                several.iter().try_for_each(|sql| plan(sql).map(drop))?;
                plan(&format!("({}\n)", several.join("\n) AND (")))?
            }
        };
        Ok(Some(match filter.expr.reads_clock() {
            true => Arc::new(filter),
            false => self.planned.get_or_init(|| Arc::new(filter)).clone(),
        }))
    }

    /// The rows of the chosen fragments.
    pub(super) fn extents(&self) -> Result<Vec<Extent>> {
        self.dataset.check_counted()?;
        let manifest = &self.dataset.manifest;
        let clamp = |position: usize, rows: &Range<u64>| {
            (position, rows.start..rows.end.min(manifest.fragments[position].physical_rows))
        };
        let chosen = |(id, rows): &(u32, Range<u64>)| match manifest.position((*id).into()) {
            Some(position) => Ok(clamp(position, rows)),
            None => {
                Err(Error::invalid(format!("version {} has no fragment {id}", manifest.version)))
            }
        };
        let mut extents: Vec<_> = match &self.fragments {
            Some(fragments) => fragments.iter().map(chosen).collect::<Result<_>>()?,
            None => (0..manifest.fragments.len()).map(|at| clamp(at, &(0..u64::MAX))).collect(),
        };
        extents.retain(|(_, rows)| !rows.is_empty());
        Ok(extents)
    }

    /// The extents with the offset and the limit applied, as they can be when there is no filter.
    pub(super) fn limited_extents(&self) -> Result<Vec<Extent>> {
        let (mut skip, mut left, mut kept) =
            (self.offset, self.limit.unwrap_or(u64::MAX), Vec::new());
        for extent in self.extents()? {
            if left == 0 {
                break;
            }
            let live = self.live_rows(&extent)?;
            let wanted = skip.min(live)..skip.saturating_add(left).min(live);
            (skip, left) = (skip - wanted.start, left - (wanted.end - wanted.start));
            if !wanted.is_empty() {
                kept.push(if wanted == (0..live) { extent } else { self.narrow(extent, wanted)? });
            }
        }
        Ok(kept)
    }

    /// For the fragments at these positions, the rows that the scan is not of, if there are any.
    pub(super) fn left_out(&self, positions: &[usize]) -> Result<Vec<Option<Arc<Deleted>>>> {
        let rows = match &self.wanted {
            Wanted::Live => return self.dataset.deleted(positions),
            Wanted::All => return Ok(vec![None; positions.len()]),
            Wanted::These(rows) => rows,
        };
        let others = |&position: &usize| {
            let (fragment, mut others) =
                (&self.dataset.manifest.fragments[position], RoaringBitmap::new());
            others.insert_range(fragment.offsets());
            Ok(Some(Arc::new(Deleted::new(&(others - &rows[&fragment.id]))?)))
        };
        positions.iter().map(others).collect()
    }

    /// The scan's rows in an extent. For a whole fragment the manifest knows, and is believed.
    pub(super) fn rows_in(
        &self,
        (position, rows): &Extent,
        left_out: impl FnOnce() -> Result<Option<Arc<Deleted>>>,
    ) -> Result<u64> {
        let fragment = &self.dataset.manifest.fragments[*position];
        if matches!(self.wanted, Wanted::Live) && *rows == (0..fragment.physical_rows) {
            return Ok(fragment.live_rows());
        }
        Ok(left_out()?.map_or(rows.end - rows.start, |left_out| left_out.count_live(rows)))
    }

    fn live_rows(&self, extent: &Extent) -> Result<u64> {
        self.rows_in(extent, || Ok(self.left_out(&[extent.0])?.remove(0)))
    }

    /// The part of an extent that holds the `wanted` ones of its live rows.
    fn narrow(&self, (position, rows): Extent, wanted: Range<u64>) -> Result<Extent> {
        let deleted = self.left_out(&[position])?.remove(0).unwrap_or_default();
        let [first, last] = [wanted.start, wanted.end - 1]
            .map(|live| deleted.physical(deleted.live_before(rows.start) + live));
        let part = first..rows.end.min(last + 1);
        check_count("a slice of a fragment", deleted.count_live(&part), wanted.end - wanted.start)?;
        Ok((position, part))
    }
}
