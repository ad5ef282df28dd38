//! Scans for Spark: the fragments to share out, and one task's batches.

use std::{collections::VecDeque, sync::Arc};

use arrow_array::{
    ArrayRef, Int64Array, RecordBatch, StructArray, cast::AsArray, types::UInt64Type,
};
use arrow_schema::{DataType, Field, FieldRef};
use pennon::{
    Batches, BlobHandling, Dataset, IoStats, Projection, ROW_ADDRESS, ROW_ID, Result, Scan,
    is_blob_field,
};
use pennon_format::{Sizes, schema::join_path};
use serde::{Deserialize, Serialize};

use crate::{
    condition::Condition,
    invalid,
    spark_types::{self, carrier},
    table::Snapshot,
    to_spark::{self, Origin},
};

/// Spark repeats a dictionary's value in each row that has it, so batches are cut by that size.
const BATCH_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScanQuery {
    snapshot: Snapshot,
    schema: String,
    filter: Option<Condition>,
    limit: Option<u64>,
    count: bool,
    batch_size: usize,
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

/// The fragments that may hold matching rows, and no more of them than a limit needs.
pub fn plan(query: ScanQuery) -> Result<Vec<FragmentSize>> {
    let mut wanted = query.limit.filter(|_| query.filter.is_none()).unwrap_or(u64::MAX);
    let mut fragments = Vec::new();
    for found in query.scan(&query.snapshot.planned()?)?.candidate_fragments()? {
        let rows = found.physical_rows.saturating_sub(found.deleted_rows);
        if wanted > 0 && rows > 0 {
            let (id, physical_rows, bytes) = (found.id, found.physical_rows, found.bytes);
            fragments.push(FragmentSize { id, physical_rows, rows, bytes });
            wanted = wanted.saturating_sub(rows);
        }
    }
    Ok(fragments)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RowRange {
    fragment: u32,
    start: u64,
    end: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanTask {
    query: ScanQuery,
    ranges: VecDeque<RowRange>,
}

/// One column that Spark wants.
struct Column {
    stored: FieldRef,
    wanted: FieldRef,
}

/// What has to be read for the wanted columns.
#[derive(Default)]
struct Needs {
    paths: Vec<String>,
    addresses: bool,
    blob_bytes: bool,
}

impl Needs {
    fn add(&mut self, parent: &[&str], stored: &Field, wanted: &DataType) {
        let path = [parent, &[stored.name()]].concat();
        match (wanted, stored.data_type()) {
            (DataType::Struct(fields), _) if is_blob_field(stored) => {
                self.addresses |= carrier(fields).is_some();
            }
            _ if is_blob_field(stored) => self.blob_bytes = true,
            (DataType::Struct(wanted), DataType::Struct(fields)) if !wanted.is_empty() => {
                for field in wanted {
                    if let Some((_, stored)) = fields.find(field.name()) {
                        self.add(&path, stored, field.data_type());
                    }
                }
                return;
            }
            (DataType::List(wanted), DataType::List(item) | DataType::LargeList(item)) => {
                return self.add(&path, item, wanted.data_type());
            }
            (DataType::List(wanted), DataType::FixedSizeList(item, _)) => {
                self.add_whole(item, wanted.data_type());
            }
            (DataType::Map(wanted, _), DataType::Map(entry, _)) => {
                self.add_whole(entry, &DataType::Struct(to_spark::named_as(wanted, entry)));
            }
            _ => {}
        }
        self.paths.push(join_path(&path));
    }

    /// Notes what the blobs need inside a field that is read whole.
    fn add_whole(&mut self, stored: &Field, wanted: &DataType) {
        let paths = self.paths.len();
        self.add(&[], stored, wanted);
        self.paths.truncate(paths);
    }
}

pub struct Reader {
    task: ScanTask,
    dataset: Dataset,
    /// The rows of the whole table that pass the filter.
    matching: Scan,
    columns: Vec<Column>,
    projection: Projection,
    batches: Option<Batches>,
    /// What is left of the last of `batches`.
    parts: VecDeque<RecordBatch>,
    /// How many more rows may be given.
    room: u64,
}

impl Reader {
    pub fn open(task: ScanTask) -> Result<Self> {
        let dataset = task.query.snapshot.open()?;
        let (columns, projection) = match task.query.count {
            true => (Vec::new(), Projection::none()),
            false => choose_columns(&dataset, &task.query.schema)?,
        };
        let room = if task.query.count { 1 } else { task.query.limit.unwrap_or(u64::MAX) };
        let (matching, parts) = (task.query.scan(&dataset)?, VecDeque::new());
        matching.schema()?; // Binds the filter once, for the scans of all the task's ranges.
        Ok(Self { task, dataset, matching, columns, projection, batches: None, parts, room })
    }

    pub fn io_stats(&self) -> IoStats {
        self.dataset.io_stats()
    }

    fn scan(&self, rows: &RowRange) -> Scan {
        self.matching.clone().fragment_rows(rows.fragment, rows.start..rows.end)
    }

    /// The next batch, as a struct.
    pub fn next(&mut self) -> Result<Option<ArrayRef>> {
        while self.room > 0 {
            if self.task.query.count {
                self.room = 0;
                return self.count().map(Some);
            }
            if let Some(part) = self.parts.pop_front() {
                self.room -= part.num_rows() as u64;
                return self.convert(&part).map(Some);
            }
            if let Some(batch) = self.batches.as_mut().and_then(Iterator::next).transpose()? {
                self.parts.extend(Sizes::expanded(&batch).split(batch, BATCH_BYTES));
                continue;
            }
            let Some(rows) = self.task.ranges.pop_front() else { break };
            let mut scan = self.scan(&rows).project(self.projection.clone());
            if self.task.query.limit.is_some() {
                scan = scan.limit(self.room);
            }
            self.batches = Some(scan.batch_size(self.task.query.batch_size).batches()?);
        }
        Ok(None)
    }

    /// With no filter there is one task, and the manifest has its answer.
    fn count(&self) -> Result<ArrayRef> {
        let count: u64 = match self.task.query.filter {
            None => self.dataset.count_rows()?,
            Some(_) => self.task.ranges.iter().map(|r| self.scan(r).count()).sum::<Result<_>>()?,
        };
        row_struct(vec![Arc::new(Int64Array::from(vec![count as i64]))], 1)
    }

    fn convert(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let addresses = batch.column_by_name(ROW_ADDRESS).into_iter();
        let addresses = &addresses.flat_map(|a| a.as_primitive::<UInt64Type>()).collect::<Vec<_>>();
        let convert = |Column { stored, wanted }: &Column| {
            let origin = Origin { dataset: &self.dataset, path: Vec::new(), addresses };
            let array = batch.column(batch.schema_ref().index_of(stored.name())?);
            to_spark::convert(array, stored, wanted.data_type(), &origin)
                .map_err(|error| error.within(format_args!("column {:?}", stored.name())))
        };
        row_struct(self.columns.iter().map(convert).collect::<Result<_>>()?, batch.num_rows())
    }
}

fn row_struct(columns: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new_with_length(fields.collect(), columns, None, rows)?))
}

fn choose_columns(dataset: &Dataset, wanted: &str) -> Result<(Vec<Column>, Projection)> {
    let schema = dataset.schema();
    let find = |name: &str| schema.fields().find(name).map(|(_, field)| field.clone());
    let (mut columns, mut needs, mut row_id) = (Vec::new(), Needs::default(), false);
    for wanted in &spark_types::parse(wanted)? {
        let name = wanted.name().as_str();
        let stored = match find(name) {
            Some(stored) => {
                needs.add(&[], &stored, wanted.data_type());
                stored
            }
            None if name == ROW_ID || name == ROW_ADDRESS => {
                Arc::new(Field::new(name, DataType::UInt64, false))
            }
            None => return Err(invalid(format!("the table has no column {name:?}"))),
        };
        row_id |= name == ROW_ID;
        needs.addresses |= name == ROW_ADDRESS;
        columns.push(Column { stored, wanted: wanted.clone() });
    }
    needs.paths.sort();
    needs.paths.dedup();
    let mut projection = Projection::fields(needs.paths);
    if needs.blob_bytes {
        projection = projection.blobs(BlobHandling::Bytes);
    }
    if row_id {
        projection = projection.with_row_id();
    }
    if needs.addresses {
        projection = projection.with_row_address();
    }
    Ok((columns, projection))
}
