//! Adding columns. Each fragment gets one more data file, and nothing else is rewritten.

use std::collections::HashSet;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Schema};
use pennon_expr::{Expr, Literal};

use super::{
    column_files::ColumnFiles,
    columns_where, join_columns, rewritable,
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
    snapshot::Snapshot,
};

type Compute<'a> =
    dyn FnMut(RecordBatch) -> std::result::Result<RecordBatch, ArrowError> + Send + 'a;

/// Where new columns get their values. Each is described at the method of
/// [`Dataset`](crate::Dataset) that it names.
#[non_exhaustive]
pub enum NewColumns<'a> {
    /// `add_columns`
    Expressions(&'a [(&'a str, &'a str)]),
    /// `add_columns_with`
    Function {
        read: &'a Projection,
        batch_size: Option<usize>,
        schema: Option<&'a Schema>,
        compute: Box<Compute<'a>>,
    },
    /// `add_columns_from`
    Rows(Box<dyn RecordBatchReader + Send + 'a>),
    /// `add_null_columns`
    Nulls(&'a Schema),
    /// `add_columns_by_key`
    Joined { data: Box<dyn RecordBatchReader + Send + 'a>, left_on: &'a str, right_on: &'a str },
}

/// `rows` scans the rows of `snapshot`, which may be only a part of a table.
pub(crate) fn add(snapshot: &Snapshot, rows: Scan, columns: NewColumns) -> Result<Pending> {
    match columns {
        NewColumns::Expressions(columns) => from_expressions(snapshot, rows, columns),
        NewColumns::Function { read, batch_size, schema, compute } => {
            from_function(snapshot, rows.project(read.clone()), batch_size, schema, compute)
        }
        NewColumns::Rows(data) => from_rows(snapshot, data),
        NewColumns::Nulls(columns) => of_nulls(snapshot, columns),
        NewColumns::Joined { data, left_on, right_on } => {
            join_columns::by_key(snapshot, data, left_on, right_on)
        }
    }
}

/// Whether it is a null, in whatever type.
fn is_null(expression: &Expr) -> bool {
    match expression {
        Expr::Literal(Literal::Typed(value)) => value.logical_null_count() > 0,
        Expr::Cast { value, .. } => is_null(value),
        Expr::Call(name, arguments) if name == "arrow_cast" => {
            arguments.first().is_some_and(is_null)
        }
        _ => false,
    }
}

pub(crate) fn from_expressions(
    snapshot: &Snapshot,
    rows: Scan,
    columns: &[(&str, &str)],
) -> Result<Pending> {
    let batches = rows.project(Projection::expressions(columns.iter().copied())).batches()?;
    // A copy of a column is of its type, but is not a key, and a descriptor is not a blob.
    let schema = batches.schema();
    let fields = schema.fields().iter().map(|field| {
        let mut metadata = field.metadata().clone();
        let is_blob = crate::blob::is_blob_field(field);
        metadata.retain(|key, _| key.starts_with("ARROW:extension:") && !is_blob);
        field.as_ref().clone().with_metadata(metadata)
    });
    let schema = std::sync::Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    if columns.iter().all(|(_, sql)| Expr::parse(sql).is_ok_and(|tree| is_null(&tree))) {
        new_columns(snapshot, &schema)?;
        return of_nulls(snapshot, &schema);
    }
    let batches =
        batches.map(|batch| Ok(RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?));
    add_batches(snapshot, &schema, batches)
}

pub(crate) fn from_function(
    snapshot: &Snapshot,
    scan: Scan,
    batch_size: Option<usize>,
    schema: Option<&Schema>,
    mut compute: impl FnMut(RecordBatch) -> std::result::Result<RecordBatch, ArrowError>,
) -> Result<Pending> {
    snapshot.manifest.check_writable()?;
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
    with_columns(snapshot, with_nulls(snapshot, columns)?, ColumnFiles::default(), true)
}

/// The table's schema with columns that no file holds.
pub(super) fn with_nulls(snapshot: &Snapshot, columns: &Schema) -> Result<pennon_format::Schema> {
    let mut schema = snapshot.manifest.schema.clone();
    graft(
        &mut schema.fields,
        stored_form(snapshot, columns)?.fields,
        &mut snapshot.manifest.next_field_id(),
        true,
    )?;
    pandas::carry(&snapshot.manifest.schema, &mut schema);
    Ok(schema)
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
pub(super) fn new_columns(snapshot: &Snapshot, columns: &Schema) -> Result<pennon_format::Schema> {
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

pub(super) fn write_columns(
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
