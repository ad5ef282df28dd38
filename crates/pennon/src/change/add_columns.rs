//! Adding columns. Each fragment gets one more data file, and nothing else is rewritten.

use std::collections::HashSet;

use arrow_array::{RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{ArrowError, Field, Schema};
use pennon_expr::{ColumnPath, Scope};

use super::{
    column_files::ColumnFiles,
    columns_where,
    keys::Keys,
    merge::key_columns,
    rewritable,
    source::{self, Source},
    struct_fields::{already_there, extended, graft},
};
use crate::{
    Error, Result,
    commit::{Merge, Pending},
    conform::{
        categories::{self, Guard},
        pandas,
    },
    manifest::Manifest,
    query::Scan,
    read::Projection,
    rows::{ROW_ADDRESS, ROW_ID},
    snapshot::Snapshot,
};

pub(crate) fn from_expressions(snapshot: &Snapshot, columns: &[(&str, &str)]) -> Result<Pending> {
    let batches =
        Scan::of(snapshot).project(Projection::expressions(columns.iter().copied())).batches()?;
    // A copy of a column is of its type, but is not a key, and a descriptor is not a blob.
    let schema = batches.schema();
    let fields = schema.fields().iter().map(|field| {
        let mut metadata = field.metadata().clone();
        let is_blob = crate::blob::is_blob_field(field);
        metadata.retain(|key, _| key.starts_with("ARROW:extension:") && !is_blob);
        field.as_ref().clone().with_metadata(metadata)
    });
    let schema = std::sync::Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let batches =
        batches.map(|batch| Ok(RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?));
    add_batches(snapshot, &schema, batches)
}

pub(crate) fn from_function(
    snapshot: &Snapshot,
    read: &Projection,
    batch_size: Option<usize>,
    schema: Option<&Schema>,
    mut compute: impl FnMut(RecordBatch) -> std::result::Result<RecordBatch, ArrowError>,
) -> Result<Pending> {
    snapshot.manifest.check_writable()?;
    let scan = Scan::of(snapshot).project(read.clone());
    let inputs = batch_size.into_iter().fold(scan, |scan, rows| scan.batch_size(rows)).batches()?;
    let needs_example = schema.is_none() && snapshot.manifest.live_rows() == 0;
    let example = needs_example.then(|| Ok(RecordBatch::new_empty(inputs.schema())));
    let mut results = inputs.chain(example).map(|input| {
        let input = input?;
        let rows = input.num_rows();
        match compute(input).map_err(Error::input)? {
            result if result.num_rows() == rows => Ok(result),
            result => Err(Error::invalid(format!(
                "the function returned {} rows for {rows}",
                result.num_rows()
            ))),
        }
    });
    match schema {
        Some(schema) => add_batches(snapshot, schema, results),
        None => {
            let first =
                results.next().ok_or_else(|| Error::corrupt("the table has lost its rows"))??;
            add_batches(snapshot, &first.schema(), std::iter::once(Ok(first)).chain(results))
        }
    }
}

pub(crate) fn from_rows(snapshot: &Snapshot, data: impl RecordBatchReader) -> Result<Pending> {
    add_batches(snapshot, &data.schema(), data.map(|batch| batch.map_err(Error::input)))
}

pub(crate) fn of_nulls(snapshot: &Snapshot, columns: &Schema) -> Result<Pending> {
    let mut schema = snapshot.manifest.schema.clone();
    graft(
        &mut schema.fields,
        stored_form(snapshot, columns)?.fields,
        &mut snapshot.manifest.next_field_id(),
        true,
    )?;
    pandas::carry(&snapshot.manifest.schema, &mut schema);
    with_columns(snapshot, schema, ColumnFiles::default(), true)
}

pub(crate) fn by_key(
    snapshot: &Snapshot,
    data: impl RecordBatchReader,
    left_on: &str,
    right_on: &str,
) -> Result<Pending> {
    let key = match left_on {
        ROW_ID | ROW_ADDRESS => {
            let field = Field::new(left_on, arrow_schema::DataType::UInt64, true);
            pennon_format::Field::from_arrow(&field, snapshot.manifest.file_version()?)?
        }
        _ => {
            let name = key_columns(snapshot, &[left_on.to_owned()])?.remove(0);
            snapshot.manifest.schema.field(&name).cloned().expect("a key is one of the columns")
        }
    };
    let left = [key.name.clone()];
    let (given, batches) = source::read_all(data)?;
    let right = ColumnPath::column(right_on).resolve(&Scope::new(given.clone()))?.0;
    let is_key = |field: &Field| field.name() == right.root();
    let fields = given.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let added = Schema::new(fields.filter(|field| !is_key(field)).collect::<Vec<_>>());
    let mut columns = new_columns(snapshot, &added)?;
    batches.iter().take(1).try_for_each(|first| categories::record(&mut columns, first))?;
    let mut guard = Guard::new(&columns)?;
    batches.iter().try_for_each(|batch| guard.check(batch))?;
    let added = columns.clone();
    columns.fields.push(key);
    columns.fields.iter_mut().for_each(|field| field.nullable = true);

    // The key takes the table's name for it, and a last row of nulls serves the unmatched.
    let renamed = |batch: RecordBatch| {
        let (schema, arrays, _) = batch.into_parts();
        let fields = schema.fields().iter().map(|field| {
            let field = field.as_ref().clone().with_nullable(true);
            if is_key(&field) { field.with_name(&left[0]) } else { field }
        });
        RecordBatch::try_new(Schema::new(fields.collect::<Vec<_>>()).into(), arrays)
    };
    let input = renamed(RecordBatch::new_empty(given.clone()))?.schema();
    let nulls = input.fields().iter().map(|field| new_null_array(field.data_type(), 1));
    let nulls = RecordBatch::try_new(input.clone(), nulls.collect());
    let batches = batches.into_iter().map(renamed).chain([nulls]);
    let source =
        Source::new(&columns, &input, &batches.collect::<std::result::Result<Vec<_>, _>>()?)?;
    join(snapshot, &source, &left, added)
}

fn join(
    snapshot: &Snapshot,
    source: &Source,
    key: &[String],
    added: pennon_format::Schema,
) -> Result<Pending> {
    let keys = Keys::new(source, key)?;
    let index = keys.index(true);
    let nulls = index.places.len() - 1;
    if let Some(place) = index.repeated(nulls) {
        return Err(Error::invalid(format!(
            "more than one row of the data has {}",
            keys.describe(place)
        )));
    }
    let mut rows = Scan::of(snapshot).project(Projection::columns(key)).batches()?;
    // The places for one batch of keys. A large row may be wanted many times over.
    let (mut places, mut done) = (Vec::new(), 0);
    let names: Vec<_> = added.fields.iter().map(|field| field.name.clone()).collect();
    let mut next = || {
        if done == places.len() {
            let Some(batch) = rows.next().transpose()? else { return Ok(None) };
            (places, done) = (vec![index.places[nulls]; batch.num_rows()], 0);
            for (row, number) in index.find(&batch)? {
                places[row] = index.places[number];
            }
        }
        let run = source.runs(&places[done..], |place| *place).next();
        let run = run.expect("no batch of a scan is empty");
        let names = names.iter().map(String::as_str);
        done += run.len();
        Ok(Some(RecordBatch::try_from_iter(source.gather(names, run)?)?))
    };
    let batches = std::iter::from_fn(|| next().transpose());
    write_columns(snapshot, added, batches)
}

fn stored_form(snapshot: &Snapshot, columns: &Schema) -> Result<pennon_format::Schema> {
    snapshot.manifest.check_writable()?;
    if columns.fields().is_empty() {
        return Err(Error::invalid("there are no columns to add"));
    }
    let fields = Schema::new(columns.fields().clone());
    Ok(pennon_format::Schema::from_arrow(&fields, snapshot.manifest.file_version()?)?)
}

/// The fields for columns that must be wholly new.
fn new_columns(snapshot: &Snapshot, columns: &Schema) -> Result<pennon_format::Schema> {
    let added = stored_form(snapshot, columns)?;
    let known = snapshot.manifest.schema.by_name();
    if let Some(field) = added.fields.iter().find(|new| known.contains_key(new.name.as_str())) {
        return Err(already_there(&field.name));
    }
    Ok(added)
}

fn add_batches(
    snapshot: &Snapshot,
    columns: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Pending> {
    let (mut added, mut batches) = (stored_form(snapshot, columns)?, batches.peekable());
    categories::record_first(&mut added, columns.fields(), &mut batches)?;
    let checked = Guard::new(&added)?.over(batches);
    write_columns(snapshot, added, checked)
}

fn write_columns(
    snapshot: &Snapshot,
    added: pennon_format::Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Pending> {
    let Manifest { schema: old, fragments, .. } = &*snapshot.manifest;
    let names: HashSet<_> = added.fields.iter().map(|field| field.name.clone()).collect();
    let (mut schema, first_id) = (old.clone(), snapshot.manifest.next_field_id());
    graft(&mut schema.fields, added.fields, &mut { first_id }, false)?;
    pandas::carry(old, &mut schema);
    let [had, written] = [old, &schema].map(|of| columns_where(of, |it| names.contains(&it.name)));
    let mut files = ColumnFiles::default();
    if had.fields.is_empty() {
        files.write(snapshot, &written, fragments, batches)?;
    } else {
        let olds = Scan::of(snapshot).project(rewritable(&had.fields)).batches()?;
        files.write(snapshot, &written, fragments, extended(batches, olds))?;
    }
    let structs = written.walk().filter(|field| field.id < first_id);
    let mut outermost = structs.flat_map(|field| &field.children).chain(&written.fields);
    let preserves_nullability = outermost.all(|field| field.id < first_id || field.nullable);
    with_columns(snapshot, schema, files, preserves_nullability)
}

pub(super) fn with_columns(
    snapshot: &Snapshot,
    schema: pennon_format::Schema,
    files: ColumnFiles,
    preserves_nullability: bool,
) -> Result<Pending> {
    let (files, written) = files.finish()?;
    Ok(Pending::new(snapshot, Merge { schema, files, preserves_nullability }, written))
}
