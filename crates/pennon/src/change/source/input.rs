//! The caller's batches as they came, to be gone through any number of times.
//!
//! They are not converted yet: what they must fit depends on them all, and on the version tried.

use std::{collections::HashSet, iter, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, cast::AsArray, make_array};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, SchemaRef};
use pennon_format::{Schema, Sizes};

use super::{BATCH_BYTES, copied, spill::Spill};
use crate::{
    Error, Result,
    blob::is_lent_item,
    conform::categories::{self, Guard},
    interrupt,
    session::Session,
};

/// About what an array costs apart from its values.
const ARRAY_BYTES: u64 = 128;

pub(crate) struct Input {
    pub declared: SchemaRef,
    /// The schema of each *stretch*: batches in a row that have the same one.
    pub schemas: Vec<SchemaRef>,
    /// The most bytes of rows to hold.
    pub(super) memory: u64,
    stretches: Stretches,
}

enum Stretches {
    Held(Vec<Vec<RecordBatch>>),
    Spilled { file: Spill, segments: Vec<u64>, _lenders: Vec<ArrayRef> },
}

impl Input {
    pub fn read(
        session: &Session,
        declared: SchemaRef,
        batches: impl Iterator<Item = std::result::Result<RecordBatch, ArrowError>>,
    ) -> Result<Self> {
        let mut batches = batches.map(|batch| interrupt::check().and(batch.map_err(Error::input)));
        let (memory, mut weight, mut held) = (session.source_bytes(), Weight::default(), vec![]);
        while weight.bytes <= memory {
            let Some(batch) = batches.next().transpose()? else {
                let held = held.chunk_by(|a: &RecordBatch, b| a.schema_ref() == b.schema_ref());
                let (schemas, held) = held.map(|same| (same[0].schema(), same.to_vec())).unzip();
                return Ok(Self { declared, schemas, memory, stretches: Stretches::Held(held) });
            };
            weight.add(&batch);
            held.push(batch);
        }
        let mut batches = held.into_iter().map(Ok).chain(batches).peekable();
        let (mut file, mut schemas, mut segments) = (Spill::new()?, Vec::new(), Vec::new());
        let mut lenders = Vec::new();
        while let Some(first) = batches.next().transpose()? {
            let schema = first.schema();
            let is_same = |next: &Result<RecordBatch>| {
                next.as_ref().is_ok_and(|next| *next.schema_ref() == schema)
            };
            let same = iter::from_fn(|| batches.next_if(is_same)?.ok());
            let same = iter::once(first).chain(same).inspect(|it| add_lenders(it, &mut lenders));
            segments.push(file.write(&schema, same.flat_map(pieces))?);
            schemas.push(schema);
        }
        let stretches = Stretches::Spilled { file, segments, _lenders: lenders };
        Ok(Self { declared, schemas, memory, stretches })
    }

    /// The batches, each with the number of its stretch. A large one may have been cut.
    pub fn batches(&self) -> Box<dyn Iterator<Item = Result<(usize, RecordBatch)>> + '_> {
        match &self.stretches {
            Stretches::Held(held) => Box::new(held.iter().enumerate().flat_map(|(at, same)| {
                same.iter().map(move |batch| interrupt::check().map(|()| (at, batch.clone())))
            })),
            Stretches::Spilled { file, segments, .. } => {
                let read = |(at, start): (usize, &u64)| {
                    file.read(*start).map(move |batch| Ok((at, batch?)))
                };
                Box::new(segments.iter().enumerate().flat_map(read))
            }
        }
    }

    /// Refuses values that have no place in the ordered dictionaries of `columns`.
    pub fn check_categories(&self, columns: &Schema) -> Result<()> {
        if !columns.fields.iter().any(categories::is_within) {
            return Ok(());
        }
        let mut guard = Guard::new(columns)?;
        self.batches().try_for_each(|batch| guard.check(&batch?.1))
    }
}

/// The memory of batches that are all being held.
#[derive(Default)]
pub(super) struct Weight {
    pub bytes: u64,
    /// The buffers of dictionaries, which count once however many batches share them.
    seen: HashSet<*const u8>,
}

impl Weight {
    pub fn add(&mut self, batch: &RecordBatch) {
        self.bytes += Sizes::of(batch).bytes(0..batch.num_rows());
        self.bytes += ARRAY_BYTES * batch.num_columns() as u64;
        for column in batch.columns().iter().filter(|it| !it.data_type().is_primitive()) {
            let data = column.to_data();
            let dictionaries = within(&data).filter(|it| is_dictionary(it));
            let entries = dictionaries.flat_map(|it| within(&it.child_data()[0]));
            let new = entries.flat_map(ArrayData::buffers);
            let new = new.filter(|buffer| self.seen.insert(buffer.as_ptr()));
            self.bytes += new.map(|buffer| buffer.len() as u64).sum::<u64>();
        }
    }
}

fn is_dictionary(data: &ArrayData) -> bool {
    matches!(data.data_type(), DataType::Dictionary(..))
}

/// `data` and the arrays in it at any depth, but for the entries of dictionaries.
fn within(data: &ArrayData) -> impl Iterator<Item = &ArrayData> {
    let mut left = vec![data];
    iter::from_fn(move || {
        left.pop().inspect(|it| left.extend(it.child_data().iter().filter(|_| !is_dictionary(it))))
    })
}

/// A blob that is an open file lasts only as long as the array with its URI, so that must stay.
fn add_lenders(batch: &RecordBatch, lenders: &mut Vec<ArrayRef>) {
    let lends = |uris: &ArrayRef| {
        let text = arrow_cast::cast(uris, &DataType::LargeUtf8);
        text.is_ok_and(|text| text.as_string::<i64>().iter().flatten().any(is_lent_item))
    };
    for column in batch.columns().iter().filter(|it| it.data_type().is_nested()) {
        let data = column.to_data();
        let uris = within(&data).filter_map(|data| match data.data_type() {
            DataType::Struct(parts) => Some(data.child_data()[parts.find("uri")?.0].clone()),
            _ => None,
        });
        lenders.extend(uris.map(make_array).filter(lends));
    }
}

/// `batch` in pieces of a bounded size. One without rows still has dictionaries to tell of.
fn pieces(batch: RecordBatch) -> impl Iterator<Item = Result<RecordBatch>> {
    let empty = (batch.num_rows() == 0).then(|| batch.clone());
    Sizes::of(&batch).split(batch, BATCH_BYTES).chain(empty).map(|piece| {
        let columns = piece.columns().iter().map(compact).collect::<Result<_>>()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(piece.num_rows()));
        Ok(RecordBatch::try_new_with_options(piece.schema(), columns, &rows)?)
    })
}

/// `array` with only what its own views point at. Arrow would write all that they are cut from.
fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    let is_view = |data: &ArrayData| {
        matches!(data.data_type(), Utf8View | BinaryView | ListView(_) | LargeListView(_))
    };
    match within(&array.to_data()).any(is_view) {
        true => without_unseen_bytes(copied(array)?),
        false => Ok(array.clone()),
    }
}

fn without_unseen_bytes(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::Dictionary(..) => array,
        _ => {
            let data = array.to_data();
            let below = data.child_data().iter().cloned().map(make_array);
            let below = below.map(|child| Ok(without_unseen_bytes(child)?.to_data()));
            let below = below.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(below).build()?)
        }
    })
}
