//! Parquet and Arrow files. Columns of several files are matched by name, and `key=value`
//! folders above a file become columns too.

use std::{
    cell::Cell,
    io::BufReader,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Once},
};

use arrow_array::{RecordBatch, RecordBatchReader, StringArray};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use pennon::{Error, ErrorKind, Result};
use pennon_format::Sizes;

use super::{Stream, source::Source};

pub(super) fn unreadable(format: &str, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("not readable as {format}: {error}"))
}

pub(super) fn arrow(source: &Source) -> Result<Stream> {
    let failed = |error| unreadable("Arrow", error);
    let reader: Box<dyn RecordBatchReader + Send> = if source.start()?.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(source.file()?, None).map_err(failed)?)
    } else {
        Box::new(StreamReader::try_new(BufReader::new(source.open(false)?), None).map_err(failed)?)
    };
    let (schema, progress) = (reader.schema(), source.progress().clone());
    let mut unreported = source.size();
    let batches = reader.map(move |batch| {
        let batch = batch.map_err(failed)?;
        // Only a guess, as the file may be compressed.
        let read = unreported.min(Sizes::of(&batch).bytes(0..batch.num_rows()));
        unreported -= read;
        progress.inc(read);
        Ok(batch)
    });
    Ok(Stream { schema, batches: Box::new(batches) })
}

pub(super) fn read(sources: Vec<Source>, open: fn(&Source) -> Result<Stream>) -> Result<Stream> {
    let mut schemas = Vec::new();
    for source in &sources {
        schemas.push(guarded(|| open(source)).map_err(|error| error.within(source))?.schema);
    }
    let mut fields = union(&schemas);
    let partitions = partition_fields(&sources, &fields);
    fields.extend(partitions.iter().cloned());
    let schema = Arc::new(Schema::new_with_metadata(fields, schemas[0].metadata().clone()));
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

/// Every column of any file, with the first type that it has. The write converts the others.
fn union(schemas: &[Arc<Schema>]) -> Vec<FieldRef> {
    let mut fields = schemas[0].fields().to_vec();
    for schema in schemas.iter().filter(|schema| schema.fields() != schemas[0].fields()) {
        for field in &mut fields {
            let other = schema.field_with_name(field.name()).ok();
            let nullable = field.is_nullable() || other.is_none_or(Field::is_nullable);
            let typed = other.filter(|_| field.data_type().is_null()).unwrap_or(field);
            *field = Arc::new(typed.clone().with_nullable(nullable));
        }
        for field in schema.fields() {
            if fields.iter().all(|known| known.name() != field.name()) {
                fields.push(Arc::new(field.as_ref().clone().with_nullable(true)));
            }
        }
    }
    fields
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
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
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
