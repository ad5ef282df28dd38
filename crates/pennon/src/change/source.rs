//! Rows from the caller, held in the types in which the table's own rows are read.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{DataType, Field, SchemaRef};
use arrow_select::interleave::interleave;
use pennon_format::Schema;

use crate::{
    Error, Result, blob,
    conform::{Conformer, json},
    interrupt,
};

/// About how much is gathered into one batch.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_ROWS: usize = 65_536;

/// A batch, and a row of it.
pub(super) type Place = (usize, usize);

pub(super) fn read_all(data: impl RecordBatchReader) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let schema = data.schema();
    let batches = data.map(|batch| interrupt::check().and(batch.map_err(Error::input)));
    Ok((schema, batches.collect::<Result<_>>()?))
}

/// Converts batches to one form of a table's columns, so that they can be mixed.
pub(super) struct Uniform {
    conformer: Conformer,
    columns: Schema,
    schema: SchemaRef,
}

impl Uniform {
    /// Refuses an `input` that cannot be made to fit `columns`.
    pub fn new(columns: &Schema, input: &arrow_schema::Schema) -> Result<Self> {
        let fields = columns.fields.iter().map(|field| {
            let declared = new_null_array(field.to_arrow()?.data_type(), 0);
            Ok(Field::new(
                &field.name,
                blob::as_values(field, &declared)?.data_type().clone(),
                true,
            ))
        });
        let schema = Arc::new(arrow_schema::Schema::new(fields.collect::<Result<Vec<_>>>()?));
        Ok(Self { conformer: Conformer::new(columns, input)?, columns: columns.clone(), schema })
    }

    pub fn convert(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fitted = self.conformer.fit(batch)?;
        let columns = self.columns.fields.iter().zip(fitted.columns()).zip(self.schema.fields());
        let columns =
            columns.map(|((field, array), wanted)| as_read(field, array, wanted.data_type()));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
    }
}

fn as_read(field: &pennon_format::Field, array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let array = blob::as_values(field, array)?;
    json::to_text(field, arrow_cast::cast(&array, &json::decoded_type(field, wanted))?, wanted)
}

/// Batches of one schema, whose rows can be gathered in any order.
pub(super) struct Source {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Source {
    pub fn new(
        columns: &Schema,
        input: &arrow_schema::Schema,
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let mut uniform = Uniform::new(columns, input)?;
        let pieces = batches.iter().flat_map(|batch| {
            let step = rows_per_batch(bytes_per_row(batch));
            (0..batch.num_rows())
                .step_by(step)
                .map(move |at| batch.slice(at, step.min(batch.num_rows() - at)))
        });
        let batches = pieces.map(|piece| uniform.convert(&piece)).collect::<Result<_>>()?;
        Ok(Self { schema: uniform.schema, batches })
    }

    /// Every row, in order.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let batches = self.batches.iter().enumerate();
        batches.flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)))
    }

    /// The most that a row takes, on average over a batch.
    pub fn bytes_per_row(&self) -> usize {
        self.batches.iter().map(bytes_per_row).max().unwrap_or(0)
    }

    /// The columns named, for the rows at `places`.
    pub fn gather<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        places: &[Place],
    ) -> Result<Vec<(&'a str, ArrayRef)>> {
        // Interleaving looks at every array that it is given, so it gets only those in use.
        let mut used: Vec<usize> = places.iter().map(|(batch, _)| *batch).collect();
        used.sort_unstable();
        used.dedup();
        let renumbered =
            places.iter().map(|(batch, row)| (used.partition_point(|used| used < batch), *row));
        let places: Vec<Place> = renumbered.collect();
        let column = |name: &'a str| {
            let index = self.schema.index_of(name)?;
            let arrays: Vec<&dyn Array> =
                used.iter().map(|at| self.batches[*at].column(index).as_ref()).collect();
            match places.is_empty() {
                true => Ok((name, new_null_array(self.schema.field(index).data_type(), 0))),
                false => Ok((name, interleave(&arrays, &places)?)),
            }
        };
        names.into_iter().map(column).collect()
    }
}

pub(super) fn bytes_per_row(batch: &RecordBatch) -> usize {
    let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
    batch.columns().iter().map(size).sum::<usize>() / batch.num_rows().max(1)
}

pub(super) fn rows_per_batch(bytes_per_row: usize) -> usize {
    (BATCH_BYTES / bytes_per_row.max(1)).clamp(1, BATCH_ROWS)
}
