//! Rows from the caller, held in the types in which the table's own rows are read.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{DataType, Field, SchemaRef};
use pennon_expr::Scope;
use pennon_format::{Schema, Sizes};

use crate::{
    Error, Result, blob,
    conform::{
        Conformer, json,
        shared::{interleave, trimmed},
    },
    interrupt,
};

/// The most that is gathered into one batch of several rows.
pub(super) const BATCH_BYTES: u64 = 16 << 20;
pub(super) const BATCH_ROWS: usize = 65_536;

/// A batch, and a row of it.
pub(super) type SourceRow = (usize, usize);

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

    /// The rows of `batch`, in pieces of a bounded size.
    pub fn pieces(&mut self, batch: &RecordBatch) -> impl Iterator<Item = Result<RecordBatch>> {
        // Where the table has a dictionary too, nothing is expanded.
        let shares = self.columns.fields.iter().any(pennon_format::Field::has_dictionaries);
        let sizes = if shares { Sizes::of(batch) } else { Sizes::expanded(batch) };
        sizes.split(batch.clone(), BATCH_BYTES).map(|piece| self.convert(&piece))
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
    let (array, decoded) = (blob::as_values(field, array)?, json::decoded_type(field, wanted));
    let array = if array.data_type() == &decoded { array } else { trimmed(&array)? };
    json::to_text(field, arrow_cast::cast(&array, &decoded)?, wanted)
}

/// Batches of one schema, whose rows can be gathered in any order.
pub(super) struct Source {
    pub columns: Scope,
    pub batches: Vec<RecordBatch>,
    /// For each of those, which of the batches given it is a piece of.
    pub origins: Vec<usize>,
    /// Of each batch, with dictionaries expanded: those of different batches cannot be shared.
    sizes: Vec<Sizes>,
}

impl Source {
    pub fn new(
        columns: &Schema,
        input: &arrow_schema::Schema,
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let mut uniform = Uniform::new(columns, input)?;
        let (mut pieces, mut origins) = (Vec::new(), Vec::new());
        for (origin, batch) in batches.iter().enumerate() {
            pieces.extend(uniform.pieces(batch).collect::<Result<Vec<_>>>()?);
            origins.resize(pieces.len(), origin);
        }
        let sizes = pieces.iter().map(Sizes::expanded).collect();
        Ok(Self { columns: Scope::new(uniform.schema), batches: pieces, origins, sizes })
    }

    /// Every row, in order.
    pub fn places(&self) -> impl Iterator<Item = SourceRow> {
        let batches = self.batches.iter().enumerate();
        batches.flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)))
    }

    /// `items` in runs whose rows, which `place` tells, are few and small enough for one batch.
    pub fn runs<'a, T>(
        &'a self,
        mut items: &'a [T],
        place: impl Fn(&T) -> SourceRow + 'a,
    ) -> impl Iterator<Item = &'a [T]> {
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let fits = |item: &&T| {
                let (batch, row) = place(item);
                bytes += self.sizes[batch].bytes(row..row + 1);
                bytes <= BATCH_BYTES
            };
            items.split_off(..items.iter().take(BATCH_ROWS).take_while(fits).count().max(1))
        })
    }

    /// The columns named, for the rows at `places`.
    pub fn gather<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        places: &[SourceRow],
    ) -> Result<Vec<(&'a str, ArrayRef)>> {
        // Interleaving looks at every array that it is given, so it gets only those in use.
        let mut used: Vec<usize> = places.iter().map(|(batch, _)| *batch).collect();
        used.sort_unstable();
        used.dedup();
        let renumbered =
            places.iter().map(|(batch, row)| (used.partition_point(|used| used < batch), *row));
        let places: Vec<SourceRow> = renumbered.collect();
        let column = |name: &'a str| {
            let missing = || Error::invalid(format!("the data has no column {name:?}"));
            let index = self.columns.position(name).ok_or_else(missing)?;
            let arrays: Vec<&dyn Array> =
                used.iter().map(|at| self.batches[*at].column(index).as_ref()).collect();
            match places.is_empty() {
                true => {
                    Ok((name, new_null_array(self.columns.schema().field(index).data_type(), 0)))
                }
                false => Ok((name, interleave(&arrays, &places)?)),
            }
        };
        names.into_iter().map(column).collect()
    }
}
