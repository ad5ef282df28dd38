//! Rows as text: in an order, and aligned for people or as JSON.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Float64Array, RecordBatch, StructArray, cast::AsArray, types::Int64Type,
};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema};
use pennon::{Result, Scan, SortKey};

use crate::{
    output::{Heading, Output},
    retype, terminal,
};

/// What a terminal is shown of one value.
const SHOWN_CHARACTERS: usize = 48;
const SHOWN_ITEMS: usize = 3;
const SHOWN_BYTES: usize = 8;

#[derive(clap::Args)]
pub(crate) struct OrderBy {
    /// Sort the rows, such as by 'city,weight_kg desc' or 'note nulls first'
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    order_by: Vec<String>,
}

impl OrderBy {
    pub fn apply(&self, scan: Scan) -> Scan {
        scan.order_by(self.order_by.iter().map(|text| sort_key(text)))
    }
}

/// `NAME [asc|desc] [nulls first|last]`
fn sort_key(text: &str) -> SortKey {
    let mut rest = text.trim();
    let mut ends_with = |words: &[&str]| {
        let ahead = words.iter().rev().try_fold(rest, |rest, word| {
            let (ahead, last) = rest.rsplit_once(' ')?;
            last.eq_ignore_ascii_case(word).then(|| ahead.trim_end())
        });
        ahead.map(|ahead| rest = ahead).is_some()
    };
    let nulls_first = !ends_with(&["nulls", "last"]) && ends_with(&["nulls", "first"]);
    let descends = !ends_with(&["asc"]) && ends_with(&["desc"]);
    if descends { SortKey::descending(rest) } else { SortKey::ascending(rest) }
        .nulls_first(nulls_first)
}

pub(crate) fn print(
    out: &mut Output,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    let mut rows = Vec::new();
    for batch in batches {
        let batch = batch?;
        if out.json {
            each_object(&batch, NotFinite::Quoted, |object| out.json_line(object))?;
            continue;
        }
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| cell(column, row, out.is_terminal));
            rows.push(cells.collect::<Result<_>>()?);
        }
    }
    let fields = schema.fields().iter();
    let headings =
        fields.map(|f| Heading { name: f.name(), is_number: f.data_type().is_numeric() });
    if out.json { Ok(()) } else { out.table(&headings.collect::<Vec<_>>(), rows) }
}

/// How to write NaN and the infinities, which JSON lacks and Arrow would write as null.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum NotFinite {
    /// As Python does, and as an import reads them.
    Bare,
    /// As strings, which any parser takes.
    Quoted,
}

/// Writes floats, some of which are not finite.
struct Floats<'a> {
    doubles: Float64Array,
    finite: ArrayFormatter<'a>,
    quote: &'static str,
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let word = match self.doubles.value(row) {
            value if value.is_finite() => {
                return out.extend(self.finite.value(row).to_string().bytes());
            }
            value if value.is_nan() => "NaN",
            ..0.0 => "-Infinity",
            _ => "Infinity",
        };
        out.extend([self.quote, word, self.quote].concat().bytes());
    }
}

impl EncoderFactory for NotFinite {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> std::result::Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !array.data_type().is_floating() {
            return check_times(array).map(|()| None);
        }
        let doubles = arrow_cast::cast(array, &DataType::Float64)?.as_primitive().clone();
        let floats = Floats {
            doubles,
            finite: ArrayFormatter::try_new(array, &FormatOptions::new())?,
            quote: if *self == Self::Quoted { "\"" } else { "" },
        };
        let is_needed = floats.doubles.values().iter().any(|value| !value.is_finite());
        Ok(is_needed.then(|| NullableEncoder::new(Box::new(floats), array.nulls().cloned())))
    }
}

/// Refuses a time beyond the calendar, such as DuckDB's infinity, for which Arrow would write its
/// complaint as the value.
pub(crate) fn check_times(array: &dyn Array) -> std::result::Result<(), ArrowError> {
    if !array.data_type().is_temporal() {
        return Ok(());
    }
    let ticks = arrow_cast::cast(array, &DataType::Int64)?;
    let rows = || ticks.as_primitive::<Int64Type>().iter().zip(0..).filter(|(it, _)| it.is_some());
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
    for (ticks, row) in [rows().min(), rows().max()].into_iter().flatten() {
        if !formatter.value(row).try_to_string().is_ok_and(|text| text != "<invalid>") {
            return Err(ArrowError::CastError(format!(
                "the {} of {} is too large for text; export it to Parquet or Arrow",
                array.data_type(),
                ticks.unwrap_or_default()
            )));
        }
    }
    Ok(())
}

/// Calls `visit` with each row as a JSON object.
pub(crate) fn each_object(
    batch: &RecordBatch,
    not_finite: NotFinite,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    each_json(&StructArray::from(batch.clone()), not_finite, |object| visit(object.unwrap_or("{}")))
}

/// Calls `visit` with each value as JSON, or with `None` for a null.
pub(crate) fn each_json(
    array: &dyn Array,
    not_finite: NotFinite,
    mut visit: impl FnMut(Option<&str>) -> Result<()>,
) -> Result<()> {
    let array = arrow_cast::cast(array, &retype::throughout(array.data_type(), &with_text_keys))?;
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let options = options.with_encoder_factory(Arc::new(not_finite));
    let mut encoder = make_encoder(&field, &array, &options)?;
    let mut json = Vec::new();
    for row in 0..array.len() {
        if encoder.is_null(row) {
            visit(None)?;
            continue;
        }
        json.clear();
        encoder.encode(row, &mut json);
        visit(Some(str::from_utf8(&json).map_err(ArrowError::from)?))?;
    }
    Ok(())
}

/// JSON has only text for keys. Arrow's encoder also overlooks nulls among dictionary values.
fn with_text_keys(data_type: DataType) -> DataType {
    let DataType::Map(entries, sorted) = &data_type else { return retype::expanded(data_type) };
    let DataType::Struct(pair) = entries.data_type() else { return data_type };
    let key = Arc::new(pair[0].as_ref().clone().with_data_type(DataType::Utf8));
    let pair = DataType::Struct([key, pair[1].clone()].into());
    DataType::Map(Arc::new(entries.as_ref().clone().with_data_type(pair)), *sorted)
}

pub(crate) fn cell(column: &ArrayRef, row: usize, brief: bool) -> Result<String> {
    let text = if brief { abbreviated(column, row)? } else { whole(column, row)? };
    Ok(match text.char_indices().nth(SHOWN_CHARACTERS).filter(|_| brief) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    })
}

fn whole(column: &dyn Array, row: usize) -> Result<String> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("null"))?;
    Ok(formatter.value(row).try_to_string()?)
}

fn abbreviated(column: &ArrayRef, row: usize) -> Result<String> {
    let bytes = match column.data_type() {
        _ if column.is_null(row) => return whole(column, row),
        DataType::List(_) => return items(column.as_list::<i32>().value(row)),
        DataType::LargeList(_) => return items(column.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => return items(column.as_fixed_size_list().value(row)),
        DataType::Struct(_) => {
            return descriptor(column.as_struct(), row).map_or_else(|| whole(column, row), Ok);
        }
        DataType::Binary => column.as_binary::<i32>().value(row),
        DataType::LargeBinary => column.as_binary::<i64>().value(row),
        _ => return whole(column, row),
    };
    let hex: String = bytes.iter().take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")).collect();
    Ok(match bytes.len() > SHOWN_BYTES {
        true => format!("{hex}… ({})", terminal::size(bytes.len() as u64)),
        false => hex,
    })
}

fn items(list: ArrayRef) -> Result<String> {
    let shown = (0..list.len().min(SHOWN_ITEMS)).map(|item| abbreviated(&list, item));
    let shown = shown.collect::<Result<Vec<_>>>()?.join(", ");
    Ok(if list.len() > SHOWN_ITEMS {
        format!("[{shown}, … {} items]", list.len())
    } else {
        format!("[{shown}]")
    })
}

/// A blob's descriptor in a few words, if that is what the struct is.
fn descriptor(blob: &StructArray, row: usize) -> Option<String> {
    let size = match blob.column_names()[..] {
        ["kind", "position", "size", "blob_id", "blob_uri"] | ["position", "size"] => blob
            .column_by_name("size")?
            .as_primitive_opt::<arrow_array::types::UInt64Type>()?
            .value(row),
        _ => return None,
    };
    let uri = blob.column_by_name("blob_uri").and_then(|uris| uris.as_string_opt::<i32>());
    Some(match uri.map(|uris| uris.value(row)).filter(|uri| size == 0 && !uri.is_empty()) {
        Some(uri) => format!("<blob {uri}>"),
        None => format!("<blob {}>", terminal::size(size)),
    })
}
