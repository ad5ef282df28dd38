//! Scans for Spark: the fragments to share out, and one task's batches.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow_schema::{Field, Fields};
use pennon::{
    Batches, Dataset, FragmentInfo, IoStats, Projection, Result, RowSet, Scan, SortKey, col,
};
use pennon_format::{Sizes, schema::join_path};
use serde::{Deserialize, Serialize};

use crate::{
    columns::{Columns, row_struct},
    condition::Condition,
    spark_types,
    table::Snapshot,
};

/// Spark repeats a dictionary's value in each row that has it, so batches are cut by that size.
const BATCH_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScanQuery {
    snapshot: Snapshot,
    schema: String,
    filter: Option<Condition>,
    order: Vec<Order>,
    limit: Option<u64>,
    aggregates: Vec<Aggregate>,
    batch_size: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Order {
    path: Vec<String>,
    descending: bool,
    nulls_first: bool,
}

impl Order {
    fn key(&self) -> SortKey {
        let column = join_path(&self.path);
        let key =
            if self.descending { SortKey::descending(column) } else { SortKey::ascending(column) };
        key.nulls_first(self.nulls_first).sql_floats()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
enum Aggregate {
    CountRows {},
    Count { column: String },
    Min { column: String },
    Max { column: String },
}

impl ScanQuery {
    fn scan(&self, dataset: &Dataset) -> Result<Scan> {
        let scan = dataset.scan().project(Projection::none());
        let Some(filter) = &self.filter else { return Ok(scan) };
        Ok(scan.filter(filter.to_expr(dataset.schema().fields())?))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FragmentSize {
    id: u32,
    physical_rows: u64,
    rows: u64,
    bytes: u64,
}

/// Those that have rows.
pub fn sizes(fragments: Vec<FragmentInfo>) -> Vec<FragmentSize> {
    let size = |FragmentInfo { id, physical_rows, deleted_rows, bytes, .. }| {
        let rows = physical_rows.saturating_sub(deleted_rows);
        (rows > 0).then_some(FragmentSize { id, physical_rows, rows, bytes })
    };
    fragments.into_iter().filter_map(size).collect()
}

/// The fragments that may hold matching rows, and no more of them than a limit needs.
pub fn plan(query: ScanQuery) -> Result<Vec<FragmentSize>> {
    let takes_first = query.filter.is_none() && query.order.is_empty();
    let mut wanted = query.limit.filter(|_| takes_first).unwrap_or(u64::MAX);
    let is_wanted = |fragment: &FragmentSize| {
        let left = wanted.saturating_sub(fragment.rows);
        std::mem::replace(&mut wanted, left) > 0
    };
    let candidates = query.scan(&query.snapshot.planned()?)?.candidate_fragments()?;
    Ok(sizes(candidates).into_iter().take_while(is_wanted).collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RowRange {
    fragment: u32,
    start: u64,
    end: u64,
}

/// For a stream, the version to read in place of the query's, and the ids of the query's columns.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OtherVersion {
    snapshot: Snapshot,
    ids: HashMap<String, i32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanTask {
    query: ScanQuery,
    appended: Option<OtherVersion>,
    ranges: Vec<RowRange>,
}

pub struct Reader {
    query: ScanQuery,
    dataset: Dataset,
    /// Of the rows that pass the filter: one for each range, or else one that goes through all.
    scans: VecDeque<Scan>,
    /// Unless it aggregates.
    columns: Option<Columns>,
    batches: Option<Batches>,
    /// What is left of the last of `batches`.
    parts: VecDeque<RecordBatch>,
    /// How many more rows may be given.
    room: u64,
}

impl Reader {
    pub fn open(ScanTask { query, appended, ranges }: ScanTask) -> Result<Self> {
        let dataset = appended.as_ref().map_or(&query.snapshot, |it| &it.snapshot).open()?;
        let wanted = spark_types::parse(&query.schema)?;
        let columns = match appended {
            _ if !query.aggregates.is_empty() => None,
            Some(other) => Some(Columns::across_versions(&dataset, &wanted, &other.ids)?),
            None => Some(Columns::new(&dataset, &wanted, &Fields::empty())?),
        };
        let matching = query.scan(&dataset)?;
        matching.schema()?; // Binds the filter once, for the scans of all the task's ranges.
        let scans = if columns.is_some() && query.order.is_empty() {
            ranges
                .iter()
                .map(|it| matching.clone().fragment_rows(it.fragment, it.start..it.end))
                .collect()
        } else {
            let each = ranges.iter().map(|it| RowSet::of_fragment(it.fragment, it.start..it.end));
            [matching.within(&RowSet::union(each))].into()
        };
        let (room, parts) = (query.limit.unwrap_or(u64::MAX), VecDeque::new());
        Ok(Self { query, dataset, scans, columns, batches: None, parts, room })
    }

    pub fn io_stats(&self) -> IoStats {
        self.dataset.io_stats()
    }

    /// The next batch, as a struct.
    pub fn next(&mut self) -> Result<Option<ArrayRef>> {
        let Some(columns) = &self.columns else {
            return self.scans.pop_front().map(|rows| self.aggregate(rows)).transpose();
        };
        while self.room > 0 {
            if let Some(part) = self.parts.pop_front() {
                self.room -= part.num_rows() as u64;
                return columns.convert(&part).map(Some);
            }
            if let Some(batch) = self.batches.as_mut().and_then(Iterator::next).transpose()? {
                self.parts.extend(Sizes::expanded(&batch).split(batch, BATCH_BYTES));
                continue;
            }
            let Some(scan) = self.scans.pop_front() else { break };
            let mut scan = scan.project(columns.projection.clone());
            if self.query.limit.is_some() {
                scan = scan.order_by(self.query.order.iter().map(Order::key)).limit(self.room);
            }
            self.batches = Some(scan.batch_size(self.query.batch_size).batches()?);
        }
        Ok(None)
    }

    /// One row, with each aggregate of the task's rows.
    fn aggregate(&self, mut rows: Scan) -> Result<ArrayRef> {
        if self.query.filter.is_some() && self.query.aggregates.len() > 1 {
            rows = self.dataset.scan().project(Projection::none()).within(&rows.row_set()?);
        }
        let count =
            |rows: Scan| Result::Ok(Arc::new(Int64Array::from(vec![rows.count()? as i64])) as _);
        let first = |column: &String, descending, wanted: &Field| {
            let fields = vec![wanted.clone().with_name(column)].into();
            let columns = Columns::new(&self.dataset, &fields, &Fields::empty())?;
            let key = Order { path: vec![column.clone()], descending, nulls_first: false }.key();
            let found = rows.clone().project(columns.projection.clone()).order_by([key]).limit(1);
            Result::Ok(match found.collect()?.first() {
                Some(row) => columns.arrays(row)?.remove(0),
                None => new_null_array(wanted.data_type(), 1),
            })
        };
        let wanted = spark_types::parse(&self.query.schema)?;
        let values =
            self.query.aggregates.iter().zip(&wanted).map(|(aggregate, field)| match aggregate {
                Aggregate::CountRows {} => count(rows.clone()),
                Aggregate::Count { column } => count(rows.clone().filter(!col(column).is_null())),
                Aggregate::Min { column } => first(column, false, field),
                Aggregate::Max { column } => first(column, true, field),
            });
        row_struct(values.collect::<Result<_>>()?, 1)
    }
}
