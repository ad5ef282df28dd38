//! Adding columns. Each fragment gets one more data file, and nothing else is rewritten.

use std::collections::HashMap;

use arrow_array::{RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{ArrowError, Field, Schema};
use pennon_expr::{ColumnPath, Scope};

use super::{
    column_files::ColumnFiles,
    keys::Keys,
    source::{self, Source},
};
use crate::{Dataset, Error, Projection, Result, commit::Operation};

impl Dataset {
    /// Adds a column for each pair of a name and a SQL expression.
    pub fn add_columns(&self, columns: &[(&str, &str)]) -> Result<Self> {
        let batches =
            self.scan().project(Projection::expressions(columns.iter().copied())).batches()?;
        // A copy of a column is of its type, but is not a key, and a descriptor is not a blob.
        let schema = batches.schema();
        let fields = schema.fields().iter().map(|field| {
            let mut metadata = field.metadata().clone();
            let is_blob = crate::blob::is_blob_field(field);
            metadata.retain(|key, _| key.starts_with("ARROW:extension:") && !is_blob);
            field.as_ref().clone().with_metadata(metadata)
        });
        let schema = std::sync::Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let batches = batches
            .map(|batch| Ok(RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?));
        self.add_batches(&schema, batches)
    }

    /// Adds the columns that `compute` returns for each batch of the columns `read`. It is called
    /// on this thread, in table order. Without `schema`, its first result gives the types.
    pub fn add_columns_with(
        &self,
        read: &Projection,
        batch_size: Option<usize>,
        schema: Option<&Schema>,
        mut compute: impl FnMut(RecordBatch) -> std::result::Result<RecordBatch, ArrowError>,
    ) -> Result<Self> {
        self.manifest.check_writable()?;
        let scan = self.scan().project(read.clone());
        let inputs =
            batch_size.into_iter().fold(scan, |scan, rows| scan.batch_size(rows)).batches()?;
        let needs_example = schema.is_none() && self.manifest.live_rows() == 0;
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
            Some(schema) => self.add_batches(schema, results),
            None => {
                let first = results
                    .next()
                    .ok_or_else(|| Error::corrupt("the table has lost its rows"))??;
                self.add_batches(&first.schema(), std::iter::once(Ok(first)).chain(results))
            }
        }
    }

    /// Adds the columns of `data`, which has one row for each of the table's, in order.
    pub fn add_columns_from(&self, data: impl RecordBatchReader) -> Result<Self> {
        self.add_batches(&data.schema(), data.map(|batch| batch.map_err(Error::input)))
    }

    /// Adds columns that are null in every row, and writes no data. A struct that the table has
    /// already, also within a list, gains the fields given.
    pub fn add_null_columns(&self, columns: &Schema) -> Result<Self> {
        let mut schema = self.manifest.schema.clone();
        graft(
            &mut schema.fields,
            self.stored_form(columns)?.fields,
            &mut self.manifest.next_field_id(),
        )?;
        self.commit_columns(schema, ColumnFiles::default(), true)
    }

    /// Adds the columns of `data` other than `right_on`, from the row in which that equals the
    /// table's column `left_on`. Null counts as a key here. Rows with no such row get nulls.
    /// `data` is held in memory.
    pub fn add_columns_by_key(
        &self,
        data: impl RecordBatchReader,
        left_on: &str,
        right_on: &str,
    ) -> Result<Self> {
        let left = self.key_columns(&[left_on.to_owned()])?;
        let (given, batches) = source::read_all(data)?;
        let right = ColumnPath::column(right_on).resolve(&Scope::new(given.clone()))?.0;
        let is_key = |field: &Field| field.name() == right.root();
        let fields = given.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let added = Schema::new(fields.clone().filter(|field| !is_key(field)).collect::<Vec<_>>());
        let mut columns = self.new_columns(&added)?;
        columns.fields.extend(self.manifest.schema.field(&left[0]).cloned());
        columns.fields.iter_mut().for_each(|field| field.nullable = true);

        // The key takes the table's name for it, and a last row of nulls serves the unmatched.
        let renamed =
            fields.map(|field| if is_key(&field) { field.with_name(&left[0]) } else { field });
        let input = std::sync::Arc::new(Schema::new(renamed.collect::<Vec<_>>()));
        let nulls =
            input.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
        let arrays = batches.iter().map(|batch| batch.columns().to_vec()).chain([nulls]);
        let batches = arrays.map(|arrays| RecordBatch::try_new(input.clone(), arrays));
        let source =
            Source::new(&columns, &input, &batches.collect::<std::result::Result<Vec<_>, _>>()?)?;
        self.join(&source, &left, &added)
    }

    fn join(&self, source: &Source, key: &[String], added: &Schema) -> Result<Self> {
        let keys = Keys::new(source, key)?;
        let index = keys.index(true);
        let nulls = index.places.len() - 1;
        if let Some(place) = index.repeated(nulls) {
            return Err(Error::invalid(format!(
                "more than one row of the data has {}",
                keys.describe(place)
            )));
        }
        let mut rows = self.scan().project(Projection::columns(key)).batches()?;
        // The places for one batch of keys. A large row may be wanted many times over.
        let (mut places, mut done) = (Vec::new(), 0);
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
            let names = added.fields().iter().map(|field| field.name().as_str());
            done += run.len();
            Ok(Some(RecordBatch::try_from_iter(source.gather(names, run)?)?))
        };
        let batches = std::iter::from_fn(|| next().transpose());
        self.add_batches(added, batches)
    }

    fn stored_form(&self, columns: &Schema) -> Result<pennon_format::Schema> {
        self.manifest.check_writable()?;
        if columns.fields().is_empty() {
            return Err(Error::invalid("there are no columns to add"));
        }
        let fields = Schema::new(columns.fields().clone());
        Ok(pennon_format::Schema::from_arrow(&fields, self.file_version()?)?)
    }

    /// The fields for new columns, numbered after all that the table has had.
    fn new_columns(&self, columns: &Schema) -> Result<pennon_format::Schema> {
        let mut added = self.stored_form(columns)?;
        let known = self.manifest.schema.by_name();
        if let Some(field) = added.fields.iter().find(|new| known.contains_key(new.name.as_str())) {
            return Err(already_there(&field.name));
        }
        added.assign_ids(self.manifest.next_field_id());
        Ok(added)
    }

    fn add_batches(
        &self,
        columns: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Self> {
        let added = self.new_columns(columns)?;
        let mut files = ColumnFiles::default();
        files.write(self, &added, &self.manifest.fragments, batches)?;
        let preserves_nullability = added.fields.iter().all(|field| field.nullable);
        let mut schema = self.manifest.schema.clone();
        schema.fields.extend(added.fields);
        self.commit_columns(schema, files, preserves_nullability)
    }

    pub(super) fn commit_columns(
        &self,
        schema: pennon_format::Schema,
        files: ColumnFiles,
        preserves_nullability: bool,
    ) -> Result<Self> {
        let (files, written) = files.finish()?;
        self.commit(Operation::Merge { schema, files, preserves_nullability }, written)
    }
}

fn already_there(name: &str) -> Error {
    Error::invalid(format!("the table already has a column or field {name:?}"))
}

/// Adds `new` to `fields` as all-null fields, descending into the structs that both have.
fn graft(
    fields: &mut Vec<pennon_format::Field>,
    new: Vec<pennon_format::Field>,
    next_id: &mut i32,
) -> Result<()> {
    let is_plain_list = |field: &pennon_format::Field| {
        field.is_list() && field.logical_type != "map" && field.children.len() == 1
    };
    let positions: HashMap<_, _> = fields.iter().map(|old| old.name.clone()).zip(0..).collect();
    for mut field in new {
        let Some(mut old) = positions.get(&field.name).map(|&at: &usize| &mut fields[at]) else {
            if !field.nullable {
                return Err(Error::invalid(format!(
                    "the all-null column {:?} must be nullable",
                    field.name
                )));
            }
            *next_id = field.assign_ids(*next_id);
            fields.push(field);
            continue;
        };
        let name = field.name.clone();
        while is_plain_list(old) && is_plain_list(&field) {
            (old, field) = (&mut old.children[0], field.children.remove(0));
        }
        if !old.is_struct() || !field.is_struct() || old.is_single_column() {
            return Err(already_there(&name));
        }
        graft(&mut old.children, field.children, next_id)?;
    }
    Ok(())
}
