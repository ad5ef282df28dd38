//! Adding columns from the caller's rows, which are matched with the table's by a key.

use arrow_array::{RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{Field, Schema};
use pennon_expr::{ColumnPath, Scope};

use super::{
    add_columns::{new_columns, write_columns},
    keys::Keys,
    merge::key_columns,
    source::{self, Source},
};
use crate::{
    Error, Result,
    commit::Pending,
    conform::categories::{self, Guard},
    query::Scan,
    read::Projection,
    rows::{ROW_ADDRESS, ROW_ID},
    snapshot::Snapshot,
};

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
