//! Rows from the caller, in the types in which the table's own rows are read.
//!
//! What fits the session's budget is held. Of a larger source only the keys are: its batches wait
//! in a temporary file ([`input`]), and pass through another to change their order ([`shuffle`]).

mod input;
mod shuffle;
mod spill;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{DataType, Field, SchemaRef};
use pennon_expr::Scope;
use pennon_format::{Schema, Sizes};

use crate::{
    Error, Result, blob,
    conform::{
        Conformer, json,
        shared::{interleave, trimmed},
    },
};
pub(super) use input::Input;
use input::Weight;
use shuffle::{Shuffle, Unheld};

/// The most that is gathered into one batch of several rows.
pub(super) const BATCH_BYTES: u64 = 16 << 20;
pub(super) const BATCH_ROWS: usize = 65_536;

/// A batch, and a row of it.
pub(super) type SourceRow = (usize, usize);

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
pub(super) struct Source<'a> {
    pub columns: Scope,
    /// If they are too large, with the key's columns alone.
    pub batches: Vec<RecordBatch>,
    /// For each of those, which of the input's stretches it is a piece of.
    pub origins: Vec<usize>,
    rows: Rows<'a>,
}

/// Sizes are with dictionaries expanded: those of different batches cannot be shared.
enum Rows<'a> {
    Held(Vec<Sizes>),
    Unheld(Unheld<'a>),
}

impl<'a> Source<'a> {
    pub fn new(columns: &Schema, key: &[String], input: &'a Input) -> Result<Self> {
        let mut uniform = Uniform::new(columns, &input.declared)?;
        let (mut batches, mut origins) = (Vec::new(), Vec::new());
        let (mut weight, mut unheld, mut reduced) = (Weight::default(), None, 0);
        for batch in input.batches() {
            let (origin, batch) = batch?;
            for piece in uniform.pieces(&batch) {
                let piece = piece?;
                if weight.bytes <= input.memory {
                    weight.add(&piece);
                }
                batches.push(piece);
                origins.push(origin);
                while weight.bytes > input.memory && reduced < batches.len() {
                    let piece = &mut batches[reduced];
                    unheld.get_or_insert_with(|| Unheld::new(input, columns)).add(piece);
                    let keys = key.iter().map(|name| Ok((name, copied(&piece[name.as_str()])?)));
                    *piece = RecordBatch::try_from_iter(keys.collect::<Result<Vec<_>>>()?)?;
                    reduced += 1;
                }
            }
        }
        let held = || Rows::Held(batches.iter().map(Sizes::expanded).collect());
        let rows = unheld.map_or_else(held, Rows::Unheld);
        Ok(Self { columns: Scope::new(uniform.schema), batches, origins, rows })
    }

    /// Every row, in order.
    pub fn places(&self) -> impl Iterator<Item = SourceRow> {
        let batches = self.batches.iter().enumerate();
        batches.flat_map(|(index, batch)| (0..batch.num_rows()).map(move |row| (index, row)))
    }

    fn bytes(&self, (batch, row): SourceRow) -> u64 {
        match &self.rows {
            Rows::Held(sizes) => sizes[batch].bytes(row..row + 1),
            Rows::Unheld(rows) => rows.bytes((batch, row)),
        }
    }

    /// Reads the columns named. `order` foretells all the rows that will be asked for, and is
    /// called only if the source is not held.
    pub fn reader<'r, 'n, I: Iterator<Item = Result<SourceRow>> + 'r>(
        &'r self,
        names: impl IntoIterator<Item = &'n str>,
        order: impl FnOnce() -> Result<I>,
    ) -> Result<Reader<'r>> {
        let position = |name| {
            let missing = || Error::invalid(format!("the data has no column {name:?}"));
            self.columns.position(name).ok_or_else(missing)
        };
        let columns = names.into_iter().map(position).collect::<Result<Vec<_>>>()?;
        let schema = Arc::new(self.columns.schema().project(&columns)?);
        let shuffle = match &self.rows {
            Rows::Unheld(rows) if !columns.is_empty() => {
                Some(Shuffle::new(rows, &columns, &schema, order()?)?)
            }
            _ => None,
        };
        Ok(Reader { source: self, columns, schema, shuffle })
    }
}

pub(super) struct Reader<'a> {
    source: &'a Source<'a>,
    columns: Vec<usize>,
    schema: SchemaRef,
    shuffle: Option<Shuffle<'a>>,
}

impl Reader<'_> {
    /// The first rows at `places`, of which there is at least one: as many as suit one batch.
    pub fn next(&mut self, places: impl Iterator<Item = SourceRow> + Clone) -> Result<RecordBatch> {
        let count = run_length(places.clone().map(|place| self.source.bytes(place)));
        let places: Vec<_> = places.take(count).collect();
        match &mut self.shuffle {
            Some(shuffle) => shuffle.next(&self.schema, &places),
            None => {
                gather(&self.source.batches, &self.schema, self.columns.iter().copied(), &places)
            }
        }
    }
}

/// The items of all the lists, or an error in the place of one.
pub(super) fn each<T>(
    lists: impl Iterator<Item = Result<impl IntoIterator<Item = T>>>,
) -> impl Iterator<Item = Result<T>> {
    lists.flat_map(|list| {
        let (items, error) = list.map_or_else(|e| (None, Some(Err(e))), |it| (Some(it), None));
        items.into_iter().flatten().map(Ok).chain(error)
    })
}

/// How many of the rows of these sizes are few and small enough for one batch. It is never none.
fn run_length(sizes: impl Iterator<Item = u64>) -> usize {
    let mut bytes = 0;
    let fits = |size: &u64| {
        bytes += size;
        bytes <= BATCH_BYTES
    };
    sizes.take(BATCH_ROWS).take_while(fits).count().max(1)
}

/// Some `columns` of `batches`, which make up `schema`, for the rows at `places`.
fn gather(
    batches: &[RecordBatch],
    schema: &SchemaRef,
    columns: impl Iterator<Item = usize>,
    places: &[SourceRow],
) -> Result<RecordBatch> {
    // Interleaving looks at every array that it is given, so it gets only those in use.
    let mut used: Vec<usize> = places.iter().map(|(batch, _)| *batch).collect();
    used.sort_unstable();
    used.dedup();
    let renumbered =
        places.iter().map(|(batch, row)| (used.partition_point(|used| used < batch), *row));
    let places: Vec<SourceRow> = renumbered.collect();
    let columns = columns.map(|index| {
        let arrays: Vec<&dyn Array> =
            used.iter().map(|at| batches[*at].column(index).as_ref()).collect();
        interleave(&arrays, &places)
    });
    let rows = RecordBatchOptions::new().with_row_count(Some(places.len()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &rows)?)
}

/// `array` in buffers of its own, but for dictionaries and the bytes of views.
fn copied(array: &ArrayRef) -> Result<ArrayRef> {
    interleave(&[array], &Vec::from_iter((0..array.len()).map(|row| (0, row))))
}
