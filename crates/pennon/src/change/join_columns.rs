//! Adding columns from the caller's rows, which are matched with the table's by a key.

use arrow_array::{RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{Field, Schema};
use pennon_expr::{ColumnPath, Scope};

use super::{
    add_columns::{new_columns, write_columns},
    keys::Keys,
    merge::key_field,
    source::{Input, Source, each},
};
use crate::{
    Error, Result, commit::Pending, conform::categories, query::Scan, read::Projection,
    snapshot::Snapshot,
};

pub(crate) fn by_key(
    snapshot: &Snapshot,
    data: impl RecordBatchReader,
    left_on: &str,
    right_on: &str,
) -> Result<Pending> {
    let key = key_field(snapshot, left_on)?;
    let left = [key.name.clone()];
    let given = data.schema();
    let right = ColumnPath::column(right_on).resolve(&Scope::new(given.clone()))?.0;
    let is_key = |field: &Field| field.name() == right.root();
    let fields = given.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let added = Schema::new(fields.filter(|field| !is_key(field)).collect::<Vec<_>>());
    let mut columns = new_columns(snapshot, &added)?;

    // The key takes the table's name for it, and a last row of nulls serves the unmatched.
    let renamed = |batch: RecordBatch| {
        let (schema, arrays, _) = batch.into_parts();
        let fields = schema.fields().iter().map(|field| {
            let field = field.as_ref().clone().with_nullable(true);
            if is_key(&field) { field.with_name(&left[0]) } else { field }
        });
        RecordBatch::try_new(Schema::new(fields.collect::<Vec<_>>()).into(), arrays)
    };
    let declared = renamed(RecordBatch::new_empty(given.clone()))?.schema();
    let nulls = declared.fields().iter().map(|field| new_null_array(field.data_type(), 1));
    let nulls = RecordBatch::try_new(declared.clone(), nulls.collect());
    let batches = data.map(|batch| renamed(batch?)).chain([nulls]);
    let input = Input::read(&snapshot.session, declared, batches)?;
    input.batches().take(1).try_for_each(|first| categories::record(&mut columns, &first?.1))?;
    input.check_categories(&columns)?;
    let added = columns.clone();
    columns.fields.push(key);
    columns.fields.iter_mut().for_each(|field| field.nullable = true);
    join(snapshot, &Source::new(&columns, &left, &input)?, &left, added)
}

fn join(
    snapshot: &Snapshot,
    source: &Source,
    key: &[String],
    added: pennon_format::Schema,
) -> Result<Pending> {
    let keys = Keys::new(source, key)?;
    let index = keys.index(true)?;
    let nulls = index.places.len() - 1;
    if let Some(place) = index.repeated(nulls) {
        return Err(Error::invalid(format!(
            "more than one row of the data has {}",
            keys.describe(place)
        )));
    }
    // The places for each batch of the table's keys. A large row may be wanted many times over.
    let matches = || -> Result<_> {
        Ok(Scan::of(snapshot).project(Projection::columns(key)).batches()?.map(|batch| {
            let batch = batch?;
            let mut places = vec![index.places[nulls]; batch.num_rows()];
            for (row, number) in index.find(&batch)? {
                places[row] = index.places[number];
            }
            Ok(places)
        }))
    };
    let names = added.fields.iter().map(|field| field.name.as_str());
    let mut reader = source.reader(names, || Ok(each(matches()?)))?;
    let (mut matches, mut places, mut done) = (matches()?, Vec::new(), 0);
    let mut next = || {
        while done == places.len() {
            let Some(next) = matches.next().transpose()? else { return Ok(None) };
            (places, done) = (next, 0);
        }
        let batch = reader.next(places[done..].iter().copied())?;
        done += batch.num_rows();
        Ok(Some(batch))
    };
    let batches = std::iter::from_fn(|| next().transpose());
    write_columns(snapshot, added, batches)
}
