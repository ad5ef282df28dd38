//! Adding columns. Each fragment gets one more data file, and nothing else is rewritten.

use std::collections::HashSet;

use arrow_array::{RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{ArrowError, Field, Schema};
use pennon_expr::{ColumnPath, Scope};

use super::{
    column_files::ColumnFiles,
    columns_where,
    keys::Keys,
    rewritable,
    source::{self, Source},
    struct_fields::{already_there, extended, graft},
};
use crate::{
    Dataset, Error, Projection, ROW_ADDRESS, ROW_ID, Result,
    commit::Operation,
    conform::{
        categories::{self, Guard},
        pandas,
    },
    manifest::Manifest,
};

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

    /// Adds the columns of `data`, which has one row for each of the table's, in order. A struct
    /// that the table has already gains the fields given, and is written anew.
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
            true,
        )?;
        pandas::carry(&self.manifest.schema, &mut schema);
        self.commit_columns(schema, ColumnFiles::default(), true)
    }

    /// Adds the columns of `data` other than `right_on`, from the row in which that equals the
    /// table's column `left_on`, which may be `_rowid` or `_rowaddr`. Null counts as a key here.
    /// Rows with no such row get nulls. `data` is held in memory.
    pub fn add_columns_by_key(
        &self,
        data: impl RecordBatchReader,
        left_on: &str,
        right_on: &str,
    ) -> Result<Self> {
        let key = match left_on {
            ROW_ID | ROW_ADDRESS => {
                let field = Field::new(left_on, arrow_schema::DataType::UInt64, true);
                pennon_format::Field::from_arrow(&field, self.file_version()?)?
            }
            _ => {
                let name = self.key_columns(&[left_on.to_owned()])?.remove(0);
                self.manifest.schema.field(&name).cloned().expect("a key is one of the columns")
            }
        };
        let left = [key.name.clone()];
        let (given, batches) = source::read_all(data)?;
        let right = ColumnPath::column(right_on).resolve(&Scope::new(given.clone()))?.0;
        let is_key = |field: &Field| field.name() == right.root();
        let fields = given.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let added = Schema::new(fields.filter(|field| !is_key(field)).collect::<Vec<_>>());
        let mut columns = self.new_columns(&added)?;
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
        self.join(&source, &left, added)
    }

    fn join(&self, source: &Source, key: &[String], added: pennon_format::Schema) -> Result<Self> {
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
        self.write_columns(added, batches)
    }

    fn stored_form(&self, columns: &Schema) -> Result<pennon_format::Schema> {
        self.manifest.check_writable()?;
        if columns.fields().is_empty() {
            return Err(Error::invalid("there are no columns to add"));
        }
        let fields = Schema::new(columns.fields().clone());
        Ok(pennon_format::Schema::from_arrow(&fields, self.file_version()?)?)
    }

    /// The fields for columns that must be wholly new.
    fn new_columns(&self, columns: &Schema) -> Result<pennon_format::Schema> {
        let added = self.stored_form(columns)?;
        let known = self.manifest.schema.by_name();
        if let Some(field) = added.fields.iter().find(|new| known.contains_key(new.name.as_str())) {
            return Err(already_there(&field.name));
        }
        Ok(added)
    }

    fn add_batches(
        &self,
        columns: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Self> {
        let (mut added, mut batches) = (self.stored_form(columns)?, batches.peekable());
        categories::record_first(&mut added, columns.fields(), &mut batches)?;
        let checked = Guard::new(&added)?.over(batches);
        self.write_columns(added, checked)
    }

    fn write_columns(
        &self,
        added: pennon_format::Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Self> {
        let Manifest { schema: old, fragments, .. } = &*self.manifest;
        let names: HashSet<_> = added.fields.iter().map(|field| field.name.clone()).collect();
        let (mut schema, first_id) = (old.clone(), self.manifest.next_field_id());
        graft(&mut schema.fields, added.fields, &mut { first_id }, false)?;
        pandas::carry(old, &mut schema);
        let [had, written] =
            [old, &schema].map(|of| columns_where(of, |it| names.contains(&it.name)));
        let mut files = ColumnFiles::default();
        if had.fields.is_empty() {
            files.write(self, &written, fragments, batches)?;
        } else {
            let olds = self.scan().project(rewritable(&had.fields)).batches()?;
            files.write(self, &written, fragments, extended(batches, olds))?;
        }
        let structs = written.walk().filter(|field| field.id < first_id);
        let mut outermost = structs.flat_map(|field| &field.children).chain(&written.fields);
        let preserves_nullability = outermost.all(|field| field.id < first_id || field.nullable);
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
