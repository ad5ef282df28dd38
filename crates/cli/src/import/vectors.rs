//! Turns a column of number lists into vectors: fixed-size lists, as wide as its first list.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, LargeListArray, RecordBatch, cast::AsArray, types::Float64Type,
};
use arrow_schema::{DataType, Field, Fields, Schema};
use pennon::Result;
use pennon_format::schema::item;

use super::stream::Stream;
use crate::{failure::invalid, table::column_index, type_name};

#[derive(Clone)]
pub(super) struct Vector {
    column: String,
    item: DataType,
    /// Known if the table being appended to has the column.
    width: Option<i32>,
}

pub(super) fn parse(text: &str) -> std::result::Result<Vector, String> {
    let (column, item) = text.rsplit_once('=').unwrap_or((text, "float32"));
    let item = type_name::parse(item).ok().filter(|item| item.is_floating() || item.is_integer());
    let item = item.ok_or("the type must be a float or an integer, such as float16 or uint8")?;
    Ok(Vector { column: super::names::stored(column), item, width: None })
}

/// The vectors of a table that the stream has as text, which is how CSV holds them.
pub(super) fn of_table(table: &Fields, stream: &Stream) -> impl Iterator<Item = Vector> {
    table.iter().filter_map(|field| {
        let DataType::FixedSizeList(item, width) = field.data_type() else { return None };
        let given = stream.schema.field_with_name(field.name()).ok()?;
        let (column, item) = (field.name().clone(), item.data_type().clone());
        (item.is_numeric() && given.data_type().is_string()).then_some(Vector {
            column,
            item,
            width: Some(*width),
        })
    })
}

/// Only the schema gets the width. The write checks each list against it, and names the row.
pub(super) fn apply(stream: Stream, vector: &Vector) -> Result<Stream> {
    let index = column_index("--vector", &vector.column, stream.schema.fields())?;
    let (converter, mut first_row) = (vector.clone(), 0);
    let mut batches = stream.batches.map(move |batch| {
        let batch = batch?;
        first_row += batch.num_rows();
        converter.convert(&batch, first_row - batch.num_rows())
    });
    let (mut seen, mut width) = (Vec::new(), vector.width);
    while width.is_none_or(|width| width == 0) {
        let Some(batch) = batches.next().transpose()?.filter(|_| width.is_none()) else {
            return Err(invalid(format!(
                "--vector: column '{}' has no first list of numbers to take the width from",
                vector.column
            )));
        };
        let lists = batch.column_by_name(&vector.column).map(|lists| lists.as_list::<i64>());
        let first = lists.and_then(|lists| lists.iter().flatten().next());
        width = first.and_then(|list| i32::try_from(list.len()).ok());
        seen.push(Ok(batch));
    }
    let data_type = DataType::new_fixed_size_list(vector.item.clone(), width.unwrap_or(0), true);
    let schema = Arc::new(retyped(&stream.schema, index, data_type));
    Ok(Stream { schema, batches: Box::new(seen.into_iter().chain(batches)) })
}

fn retyped(schema: &Schema, index: usize, data_type: DataType) -> Schema {
    let mut fields = schema.fields().to_vec();
    fields[index] = Arc::new(Field::new(fields[index].name(), data_type, true));
    let mut metadata = schema.metadata().clone();
    metadata.remove("pandas"); // It has the old dtype.
    Schema::new_with_metadata(fields, metadata)
}

impl Vector {
    fn convert(&self, batch: &RecordBatch, first_row: usize) -> Result<RecordBatch> {
        let Ok(index) = batch.schema_ref().index_of(&self.column) else { return Ok(batch.clone()) };
        let mut column = batch.column(index).clone();
        if column.data_type().is_string() {
            column = self.parse_text(&column, first_row)?;
        }
        let given = item(column.data_type()).map(|item| item.data_type());
        let is_numbers = given.map_or(column.data_type().is_null(), DataType::is_numeric);
        if !is_numbers {
            let found = type_name::of(column.data_type());
            return Err(invalid(format!(
                "--vector: column '{}' has type {found}, not lists of numbers",
                self.column
            )));
        }
        // Floats are rounded, as was asked. The write converts to integers, or refuses to.
        let item = given.filter(|_| !self.item.is_floating()).unwrap_or(&self.item);
        let data_type = DataType::new_large_list(item.clone(), true);
        let mut columns = batch.columns().to_vec();
        columns[index] = arrow_cast::cast(&column, &data_type)?;
        Ok(RecordBatch::try_new(Arc::new(retyped(batch.schema_ref(), index, data_type)), columns)?)
    }

    /// Reads `[1, 2]`, and NumPy's `[1. 2.]`.
    fn parse_text(&self, column: &ArrayRef, first_row: usize) -> Result<ArrayRef> {
        let numbers = |text: &str| {
            let inside = text.trim().strip_prefix('[')?.strip_suffix(']')?;
            let words =
                inside.split(|c: char| c == ',' || c.is_whitespace()).filter(|w| !w.is_empty());
            let number =
                |word: &str| if word == "null" { Some(None) } else { word.parse().ok().map(Some) };
            words.map(number).collect::<Option<Vec<Option<f64>>>>()
        };
        let texts = arrow_cast::cast(column, &DataType::Utf8View)?;
        let lists = texts.as_string_view().iter().zip(first_row..).map(|(text, row)| {
            let refused = || {
                invalid(format!(
                    "column '{}', row {row}: not a list of numbers such as [1, 2.5]",
                    self.column
                ))
            };
            text.map(|text| numbers(text).ok_or_else(refused)).transpose()
        });
        let lists = lists.collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(LargeListArray::from_iter_primitive::<Float64Type, _, _>(lists)))
    }
}
