//! What Spark says of the rows of an UPDATE, a MERGE, a DELETE or a backfill, as the library's edits.
//!
//! Spark hands over whole rows. One whose blobs are as they were stays where it is, so that none is
//! copied; any other moves. And a value that Spark was shown rounded, and gives back, is kept as stored.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, RecordBatch, StructArray,
    cast::AsArray,
    make_array,
    types::{Int8Type, Int64Type},
};
use arrow_data::ArrayData;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, Field, Fields, SchemaRef, TimeUnit};
use arrow_select::{
    concat::concat_batches,
    filter::{filter, filter_record_batch},
    interleave::interleave,
};
use pennon::{Dataset, Edit, Projection, Result, RowKeys};

use crate::{
    columns::Columns,
    from_spark, invalid,
    references::BlobSources,
    spark_types::{has_blobs, is_rounded},
    to_spark::cast,
    unsupported,
};

/// `EditWriter.java` has the same numbers.
const DELETE: i8 = 0;
const UPDATE: i8 = 1;
const INSERT: i8 = 2;

/// The layout in which Spark's edits of such rows cross.
pub fn layout(row: &Fields) -> DataType {
    let row = Field::new_struct("row", row.clone(), true);
    DataType::Struct(
        vec![
            Field::new("what", DataType::Int8, true),
            Field::new("address", DataType::Int64, true),
            row,
        ]
        .into(),
    )
}

pub struct RowEdits {
    pub base: Dataset,
    /// Of the rows to write.
    pub schema: SchemaRef,
    /// The columns that an update may change.
    pub assigned: Vec<String>,
    /// Those that are set in rows that stay.
    pub set_columns: Vec<String>,
    /// Whether the rows have only those columns.
    pub is_backfill: bool,
}

impl RowEdits {
    pub fn of(&self, given: &StructArray, sources: &mut BlobSources) -> Result<Vec<Edit>> {
        let part = |what: i8| {
            let mask =
                BooleanArray::from_unary(given.column(0).as_primitive::<Int8Type>(), |own| {
                    own == what
                });
            let (addresses, rows) =
                (filter(given.column(1), &mask)?, filter(given.column(2), &mask)?);
            let addresses =
                addresses.as_primitive::<Int64Type>().values().iter().map(|at| *at as u64);
            Result::Ok((Vec::from_iter(addresses), rows.as_struct().clone()))
        };
        let mut edits = vec![Edit::Delete(part(DELETE)?.0)];
        let ((addresses, updated), (_, inserted)) = (part(UPDATE)?, part(INSERT)?);
        if self.is_backfill {
            edits.push(Edit::Set(addresses, self.converted(&updated, sources)?));
        } else if !updated.is_empty() {
            edits.extend(self.updates(&addresses, &updated, sources)?);
        }
        if !inserted.is_empty() {
            edits.push(Edit::Insert(self.converted(&inserted, sources)?));
        }
        Ok(edits)
    }

    /// Those of the table's columns that `rows` has.
    fn converted(&self, rows: &StructArray, sources: &mut BlobSources) -> Result<RecordBatch> {
        let given =
            self.schema.fields().iter().filter(|it| rows.column_by_name(it.name()).is_some());
        let (fields, columns, _) =
            from_spark::convert_struct(rows, &given.cloned().collect(), sources)?.into_parts();
        Ok(RecordBatch::try_new(arrow_schema::Schema::new(fields).into(), columns)?)
    }

    fn updates(
        &self,
        addresses: &[u64],
        rows: &StructArray,
        sources: &mut BlobSources,
    ) -> Result<Vec<Edit>> {
        let (stays, mut edits) = (self.keeps_blobs(addresses, rows)?, Vec::new());
        let whole = RecordBatch::from(StructArray::try_new(
            rows.fields().clone(),
            rows.columns().to_vec(),
            None,
        )?);
        for staying in [true, false] {
            let mask: BooleanArray = stays.iter().map(|own| Some(*own == staying)).collect();
            let own = addresses.iter().zip(&stays).filter(|(_, own)| **own == staying);
            let (own, mut rows) =
                (Vec::from_iter(own.map(|(at, _)| *at)), filter_record_batch(&whole, &mask)?);
            if own.is_empty() || staying && self.set_columns.is_empty() {
                continue;
            } else if staying {
                let places = self.set_columns.iter().map(|name| whole.schema_ref().index_of(name));
                rows = rows.project(&places.collect::<std::result::Result<Vec<_>, _>>()?)?;
            }
            let rows = self.unrounded(&own, self.converted(&rows.into(), sources)?)?;
            edits.push(if staying { Edit::Set(own, rows) } else { Edit::Replace(own, rows) });
        }
        Ok(edits)
    }

    fn stored(&self, addresses: &[u64], projection: &Projection) -> Result<RecordBatch> {
        let batches = self.base.take_batches(RowKeys::Addresses(addresses), projection)?;
        match batches.iter().map(RecordBatch::num_rows).sum::<usize>() == addresses.len() {
            true => Ok(concat_batches(batches[0].schema_ref(), &batches)?),
            false => Err(invalid("an updated row is not in the version that was read")),
        }
    }

    /// For each row, whether the table has columns of blobs and they are as they were.
    fn keeps_blobs(&self, addresses: &[u64], rows: &StructArray) -> Result<Vec<bool>> {
        let holders = self.schema.fields().iter().filter(|field| has_blobs(field));
        let mut keeps = vec![holders.clone().next().is_some(); addresses.len()];
        for name in holders.map(|field| field.name()).filter(|name| self.assigned.contains(name)) {
            let Some((at, field)) = rows.fields().find(name) else { continue };
            let columns = Columns::new(&self.base, &[field.clone()].into(), &Fields::empty())?;
            let old = columns.arrays(&self.stored(addresses, &columns.projection)?)?;
            let compare = make_comparator(
                &cast(&old[0], field.data_type())?,
                rows.column(at),
                Default::default(),
            )?;
            keeps
                .iter_mut()
                .enumerate()
                .for_each(|(row, keeps)| *keeps &= compare(row, row).is_eq());
        }
        Ok(keeps)
    }

    fn unrounded(&self, addresses: &[u64], rows: RecordBatch) -> Result<RecordBatch> {
        let (schema, mut columns, _) = rows.into_parts();
        for (field, column) in schema.fields().iter().zip(&mut columns) {
            if is_rounded(field.data_type()) {
                let old = self.stored(addresses, &Projection::columns([field.name()]))?;
                *column = restored(field, column, old.column(0))
                    .map_err(|error| error.within(format_args!("column {:?}", field.name())))?;
            }
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

/// `new`, with the value of `old` wherever it has only that, rounded.
fn restored(field: &Field, new: &ArrayRef, old: &ArrayRef) -> Result<ArrayRef> {
    if !is_rounded(field.data_type()) {
        return Ok(new.clone());
    } else if let Some((new, old)) = new.as_struct_opt().zip(old.as_struct_opt()) {
        let children = new.fields().iter().zip(new.columns()).zip(old.columns());
        let children = children.map(|((field, new), old)| restored(field, new, old));
        let (fields, nulls) = (new.fields().clone(), new.nulls().cloned());
        return Ok(Arc::new(StructArray::try_new(
            fields,
            children.collect::<Result<_>>()?,
            nulls,
        )?));
    } else if has_blobs(field) {
        return Err(unsupported("Spark would round the times that its lists hold beside blobs"));
    }
    let old = cast(old, new.data_type())?;
    let compare = make_comparator(&make_array(rounded(old.to_data())?), new, Default::default())?;
    let picks: Vec<_> =
        (0..new.len()).map(|row| (usize::from(compare(row, row).is_eq()), row)).collect();
    Ok(interleave(&[new, &old], &picks)?)
}

/// Stored values as they come back from Spark.
fn rounded(data: ArrayData) -> Result<ArrayData> {
    let unit = match data.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Duration(TimeUnit::Nanosecond) => {
            1000
        }
        DataType::Date64 => 86_400_000,
        _ => {
            let children = data.child_data().iter().cloned().map(rounded).collect::<Result<_>>()?;
            return Ok(data.into_builder().child_data(children).build()?);
        }
    };
    let numbers = cast(&make_array(data.clone()), &DataType::Int64)?;
    let floors = numbers
        .as_primitive::<Int64Type>()
        .unary::<_, Int64Type>(|it| it.wrapping_sub(it.rem_euclid(unit)));
    Ok(cast(&floors, data.data_type())?.to_data())
}
