//! Parquet and Arrow files. Columns of several files are matched by name, and `key=value`
//! folders above a file become columns too.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Once},
};

use arrow_array::{RecordBatch, StringArray};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use pennon::{Error, ErrorKind, Result};

use super::{source::Source, stream::Stream, widen};
use crate::retype;

pub(super) fn unreadable(format: &str, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("not readable as {format}: {error}"))
}

pub(super) fn read(
    sources: Vec<Source>,
    open: impl Fn(&Source) -> Result<Stream> + Send + 'static,
) -> Result<Stream> {
    let schema_of = |source| guarded(|| open(source)).map(|stream| stream.schema);
    let first = schema_of(&sources[0]).map_err(|error| error.within(&sources[0]))?;
    let mut fields = first.fields().clone();
    for source in &sources[1..] {
        let widened = schema_of(source).and_then(|more| widen::fields(&fields, more.fields()));
        fields = widened.map_err(|error| error.within(source))?;
    }
    let mut metadata = first.metadata().clone();
    if fields != *first.fields() {
        metadata.remove("pandas"); // It has the dtypes of the first file alone.
    }
    let partitions = partition_fields(&sources, &fields);
    let fields: Vec<_> = fields.iter().chain(&partitions).cloned().collect();
    let schema = retype::each_field(&Schema::new_with_metadata(fields, metadata), &mut storable);
    let files = sources.into_iter().map(|source| (source, ())).collect();
    Ok(Stream::of_files(schema, files, move |source, ()| {
        let given = partition_values(source);
        let value = |field: &FieldRef| given.iter().find(|(key, _)| key == field.name())?.1.clone();
        let constants: Vec<_> =
            partitions.iter().map(|field| (field.clone(), value(field))).collect();
        let mut batches = guarded(|| open(source))?.batches;
        let batches =
            std::iter::from_fn(move || guarded(|| batches.next().transpose()).transpose());
        Ok(batches.map(move |batch| with_constants(batch?, &constants)))
    }))
}

/// Whether Lance can hold a dictionary of these values, and Parquet's reader make one.
pub(super) fn suits_dictionary(values: &DataType) -> bool {
    let is_number = values.is_integer() || matches!(values, DataType::Float32 | DataType::Float64);
    is_number || values.is_string() || values.is_binary()
}

/// Other dictionaries, such as pandas' categories of booleans or dates, become their values.
fn storable(field: Field) -> Field {
    match field.data_type() {
        DataType::Dictionary(_, values) if !suits_dictionary(values) => {
            field.clone().with_data_type(values.as_ref().clone())
        }
        _ => field,
    }
}

/// The `key=value` folders between the folder that was named and the file.
fn partition_values(source: &Source) -> Vec<(String, Option<String>)> {
    let decoded =
        |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = source.relative.parent().filter(|_| source.in_folder).into_iter().flatten();
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    pairs
        .map(|(key, value)| {
            (decoded(key), (value != "__HIVE_DEFAULT_PARTITION__").then(|| decoded(value)))
        })
        .collect()
}

/// A field for each key that the files do not hold themselves: int64 if that loses nothing.
fn partition_fields(sources: &[Source], stored: &[FieldRef]) -> Vec<FieldRef> {
    let mut keys: Vec<(String, bool)> = Vec::new();
    for (key, value) in sources.iter().flat_map(partition_values) {
        let is_integer = value.is_none_or(|v| v.parse::<i64>().is_ok_and(|n| n.to_string() == v));
        match keys.iter_mut().find(|(known, _)| *known == key) {
            Some((_, all_integers)) => *all_integers &= is_integer,
            None => keys.push((key, is_integer)),
        }
    }
    keys.retain(|(key, _)| stored.iter().all(|field| field.name() != key));
    let data_type = |integers| if integers { DataType::Int64 } else { DataType::Utf8 };
    keys.into_iter()
        .map(|(key, integers)| Arc::new(Field::new(key, data_type(integers), true)))
        .collect()
}

fn with_constants(
    batch: RecordBatch,
    constants: &[(FieldRef, Option<String>)],
) -> Result<RecordBatch> {
    if constants.is_empty() {
        return Ok(batch);
    }
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for (field, value) in constants {
        let repeated: StringArray = std::iter::repeat_n(value.as_deref(), rows).collect();
        columns.push(arrow_cast::cast(&repeated, field.data_type())?);
        fields.push(field.clone());
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

/// The Parquet and Arrow readers panic on some damaged files, which must be an ordinary error.
pub(super) fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();

    QUIETEN.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                report(info)
            }
        }));
    });
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    GUARDED.set(outer);
    outcome.unwrap_or_else(|cause| {
        let text = pennon::panic_text(&*cause);
        Err(Error::new(ErrorKind::Input, format!("the reader gave up on the data: {text}")))
    })
}
