//! Finding the caller's rows by key. Floats are equal as in SQL.

use std::{collections::HashMap, num::NonZeroUsize};

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;
use arrow_select::{concat::concat, take::take};
use pennon_expr::{Expr, canonical_floats, col};

use super::{
    sieve::Sieve,
    source::{BATCH_ROWS, Source, SourceRow},
};
use crate::{Error, Result, conform::shared::trimmed, interrupt};

/// With more keys than one for this many of the table's rows, sorting them for a filter costs more
/// than indices and zones are likely to save.
const ROWS_PER_KEY: u64 = 64;

/// The keys of a source, as comparable bytes.
pub(super) struct Keys<'a> {
    names: &'a [String],
    source: &'a Source<'a>,
    converter: RowConverter,
    batches: Vec<(Rows, Option<NullBuffer>)>,
}

impl<'a> Keys<'a> {
    pub fn new(source: &'a Source<'a>, names: &'a [String]) -> Result<Self> {
        let field = |name: &String| {
            Ok(SortField::new(source.columns.schema().field_with_name(name)?.data_type().clone()))
        };
        let converter = RowConverter::new(names.iter().map(field).collect::<Result<_>>()?);
        let converter = converter.map_err(|error| Error::from(error).within("the key"))?;
        let mut keys = Self { names, source, converter, batches: Vec::new() };
        keys.batches =
            source.batches.iter().map(|batch| keys.encode(batch)).collect::<Result<_>>()?;
        Ok(keys)
    }

    fn encode(&self, batch: &RecordBatch) -> Result<(Rows, Option<NullBuffer>)> {
        interrupt::check()?;
        let column = |name: &String| Ok(canonical_floats(&trimmed(&batch[name.as_str()])?));
        let columns = self.names.iter().map(column).collect::<Result<Vec<ArrayRef>>>()?;
        let nulls = columns.iter().fold(None, |nulls: Option<NullBuffer>, column| {
            NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref())
        });
        Ok((self.converter.convert_columns(&columns)?, nulls))
    }

    /// Unless `nulls_match`, a key with a null in it is never found.
    pub fn index(&self, nulls_match: bool) -> Result<KeyIndex<'_>> {
        let places: Vec<SourceRow> = self.source.places().collect();
        let mut first = HashMap::with_capacity_and_hasher(places.len(), Default::default());
        let mut next = vec![None; places.len()];
        for (number, &(batch, row)) in places.iter().enumerate().rev() {
            if number % BATCH_ROWS == 0 {
                interrupt::check()?;
            }
            let (rows, nulls) = &self.batches[batch];
            if nulls_match || nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                next[number] =
                    first.insert(rows.row(row).data(), number).and_then(NonZeroUsize::new);
            }
        }
        let sieve = Sieve::new(self.names, &self.source.batches);
        Ok(KeyIndex { keys: self, sieve, first, next, places })
    }

    /// The key of a source row, for an error.
    pub fn describe(&self, (batch, row): SourceRow) -> String {
        let part = |name: &String| {
            let value = array_value_to_string(&self.source.batches[batch][name.as_str()], row);
            format!(
                "{name} = {:?}",
                value.unwrap_or_default().chars().take(100).collect::<String>()
            )
        };
        self.names.iter().map(part).collect::<Vec<_>>().join(", ")
    }

    /// A condition that holds for all of a table's `rows` that can match, if one is worth having.
    pub fn filter(&self, rows: u64) -> Option<Expr> {
        let keys: usize = self.source.batches.iter().map(RecordBatch::num_rows).sum();
        let of_column = |name: &String| {
            let columns: Vec<&dyn Array> =
                self.source.batches.iter().map(|it| &*it[&**name]).collect();
            let data_type = columns.first()?.data_type();
            let is_plain = data_type.primitive_width().is_some_and(|width| width <= 8)
                || matches!(data_type, DataType::Decimal128(..))
                || data_type.is_string()
                || data_type.is_binary();
            // Keys of more bytes than one array holds are left to the join.
            Some(col(name).is_in(is_plain.then(|| concat(&columns).ok())??))
        };
        let names = self.names.iter().filter(|_| keys as u64 <= rows / ROWS_PER_KEY);
        names.filter_map(of_column).reduce(Expr::and)
    }
}

/// Source rows, numbered in order, by key.
pub(super) struct KeyIndex<'a> {
    keys: &'a Keys<'a>,
    sieve: Sieve<'a>,
    first: HashMap<&'a [u8], usize, foldhash::fast::RandomState>,
    /// For each row, the next with its key.
    next: Vec<Option<NonZeroUsize>>,
    pub places: Vec<SourceRow>,
}

impl KeyIndex<'_> {
    /// The rows of `batch` whose key the source has, each with the first source row that has it.
    pub fn find(&self, batch: &RecordBatch) -> Result<Vec<(usize, usize)>> {
        let candidates = self.sieve.candidates(batch);
        let columns = self
            .keys
            .names
            .iter()
            .map(|name| Ok((name, take(&batch[name.as_str()], &candidates, None)?)));
        let (keys, _) =
            self.keys.encode(&RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)?;
        let rows = candidates.values().iter().zip(&keys);
        Ok(rows
            .filter_map(|(row, key)| Some((*row as usize, *self.first.get(key.data())?)))
            .collect())
    }

    /// The source row `first`, and the later ones with its key.
    pub fn with_key_of(&self, first: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(first), |number| Some(self.next[*number]?.get()))
    }

    /// For each row, the last with its key.
    pub fn lasts(&self) -> Vec<usize> {
        let mut lasts = Vec::from_iter(0..self.next.len());
        for (number, next) in self.next.iter().enumerate().rev() {
            lasts[number] = next.map_or(number, |next| lasts[next.get()]);
        }
        lasts
    }

    /// One of the first `rows` rows whose key another of them has too.
    pub fn repeated(&self, rows: usize) -> Option<SourceRow> {
        let mut later = self.next.iter().flatten().map(|number| number.get());
        later.find(|number| *number < rows).map(|number| self.places[number])
    }
}
