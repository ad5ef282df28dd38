//! Putting rows in the order of some of their columns. Rows that tie keep the order that they had.
//!
//! All the keys of a row become one value that sorts as they do: a word for a single number, and
//! otherwise bytes. The sorter is given that, a tag that says which row it is, and any other columns.

use std::{fmt, iter::from_fn, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BooleanArray, LargeBinaryArray, RecordBatch, UInt64Array,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, Schema, SchemaRef, SortOptions};
use arrow_select::{concat::concat_batches, filter::filter_record_batch};
use pennon_expr::{ColumnPath, Scope};
use pennon_format::Sizes;

use super::plan::Limit;
use crate::{
    Error, Result,
    index::{Sorter, words},
    read::BatchStream,
};

/// A column or nested field to sort by. Its name converts to the ascending order.
///
/// Text goes by its UTF-8 bytes, categories by their values, and lists and structs by their first
/// part that differs. Floats go from -NaN to NaN, with -0 ahead of 0.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct SortKey {
    pub(super) column: String,
    options: SortOptions,
    sql_floats: bool,
}

impl SortKey {
    pub fn ascending(column: impl Into<String>) -> Self {
        Self {
            column: column.into(),
            options: SortOptions { descending: false, nulls_first: false },
            sql_floats: false,
        }
    }

    pub fn descending(column: impl Into<String>) -> Self {
        Self {
            column: column.into(),
            options: SortOptions { descending: true, nulls_first: false },
            sql_floats: false,
        }
    }

    /// By default nulls come last, in either direction.
    pub fn nulls_first(self, first: bool) -> Self {
        Self { options: self.options.with_nulls_first(first), ..self }
    }

    /// Orders a column of 32 or 64-bit floats as Spark and PostgreSQL do: the zeros tie, and so do all
    /// NaNs, above every number.
    pub fn sql_floats(self) -> Self {
        Self { sql_floats: true, ..self }
    }

    fn comparable(&self, values: &ArrayRef) -> ArrayRef {
        match values.data_type() {
            DataType::Float32 if self.sql_floats => {
                let plain = |it: f32| if it.is_nan() { f32::NAN.abs() } else { it + 0.0 };
                Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(plain))
            }
            DataType::Float64 if self.sql_floats => {
                let plain = |it: f64| if it.is_nan() { f64::NAN.abs() } else { it + 0.0 };
                Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain))
            }
            _ => values.clone(),
        }
    }
}

impl From<&str> for SortKey {
    fn from(column: &str) -> Self {
        Self::ascending(column)
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.column.escape_debug(), self.options)
    }
}

/// Checks `keys`, and gives what makes bytes of them.
pub(super) fn converter(keys: &[SortKey], scope: &Scope) -> Result<RowConverter> {
    let field = |key: &SortKey| {
        let data_type = ColumnPath::find(&key.column, scope)?.1.data_type().clone();
        let field = SortField::new_with_options(data_type.clone(), key.options);
        match RowConverter::supports_fields(std::slice::from_ref(&field)) {
            true => Ok(field),
            false => {
                let column = &key.column;
                Err(Error::invalid(format!(
                    "cannot sort by {column:?}: a {data_type} has no order"
                )))
            }
        }
    };
    Ok(RowConverter::new(keys.iter().map(field).collect::<Result<_>>()?)?)
}

pub(super) struct Sorting {
    keys: Vec<SortKey>,
    converter: RowConverter,
    limit: Limit,
    values: Sorter,
    /// A word has no room for a null.
    nulls: Sorter,
}

impl Sorting {
    /// There is at least one key.
    pub(super) fn new(
        keys: &[SortKey],
        scope: &Scope,
        limit: Limit,
        memory: usize,
    ) -> Result<Self> {
        let wanted = limit.end().map_or(usize::MAX, |rows| rows as usize);
        Ok(Self {
            keys: keys.to_vec(),
            converter: converter(keys, scope)?,
            limit,
            values: Sorter::of_first(wanted, memory - memory / 8),
            nulls: Sorter::of_first(wanted, memory / 8),
        })
    }

    /// The last of `columns` are the keys. `tags` ascend, from one call to the next too.
    pub(super) fn push(&mut self, tags: UInt64Array, columns: &[ArrayRef]) -> Result<()> {
        let (others, keys) = columns.split_at(columns.len() - self.keys.len());
        let keys =
            &Vec::from_iter(self.keys.iter().zip(keys).map(|(key, own)| key.comparable(own)));
        let batch = |key: ArrayRef| {
            let columns = [&[key, Arc::new(tags.clone())], others].concat();
            let fields = columns.iter().map(|it| Field::new("", it.data_type().clone(), true));
            RecordBatch::try_new(Schema::new(Vec::from_iter(fields)).into(), columns)
        };
        let words = (keys.len() == 1).then(|| words(&keys[0], self.keys[0].options.descending));
        let Some(words) = words.flatten() else {
            let rows = self.converter.convert_columns(keys)?;
            let bytes = LargeBinaryArray::from_iter_values(rows.iter().map(|row| row.data()));
            return self.values.push(batch(Arc::new(bytes))?);
        };
        let mut valid = batch(Arc::new(words))?;
        if let Some(nulls) = keys[0].nulls().filter(|nulls| nulls.null_count() > 0) {
            let alike = batch(Arc::new(UInt64Array::from(vec![0; nulls.len()])))?;
            self.nulls
                .push(filter_record_batch(&alike, &BooleanArray::new(!nulls.inner(), None))?)?;
            valid = filter_record_batch(&valid, &BooleanArray::new(nulls.inner().clone(), None))?;
        }
        self.values.push(valid)
    }

    /// The rows within the limit: their tags, and then their other columns.
    pub(super) fn finish(self) -> Result<BatchStream> {
        let (values, nulls, mut limit) = (self.values.finish()?, self.nulls.finish()?, self.limit);
        let mut all = if self.keys[0].options.nulls_first {
            nulls.chain(values)
        } else {
            values.chain(nulls)
        };
        let mut next = move || {
            while !limit.is_reached()
                && let Some(mut batch) = all.next().transpose()?
            {
                let wanted = limit.pass(batch.num_rows() as u64);
                if !wanted.is_empty() {
                    batch.remove_column(0);
                    return Ok(Some(batch.slice(wanted.start as usize, wanted.count())));
                }
            }
            Ok(None)
        };
        Ok(Box::new(from_fn(move || next().transpose())))
    }
}

/// The same rows in batches that are as full as these bounds allow.
pub(super) fn recut(mut batches: BatchStream, most_rows: usize, most_bytes: u64) -> BatchStream {
    let mut rest = None;
    let mut next = move || {
        let (mut parts, mut rows, mut bytes) = (Vec::new(), most_rows, most_bytes);
        while rows > 0
            && let Some(batch) = rest.take().map(Ok).or_else(|| batches.next()).transpose()?
        {
            let (sizes, all) = (Sizes::of(&batch), batch.num_rows());
            let fit = sizes.fitting(0..all.min(rows), bytes);
            let fit = if parts.is_empty() || sizes.bytes(0..fit) <= bytes { fit } else { 0 };
            (rows, bytes) = (rows - fit, bytes.saturating_sub(sizes.bytes(0..fit)));
            parts.extend((fit > 0).then(|| batch.slice(0, fit)));
            if fit < all {
                rest = Some(batch.slice(fit, all - fit));
                break;
            }
        }
        let schema: Option<SchemaRef> = parts.first().map(RecordBatch::schema);
        schema.map(|schema| Ok(concat_batches(&schema, &parts)?)).transpose()
    };
    Box::new(from_fn(move || next().transpose()))
}
