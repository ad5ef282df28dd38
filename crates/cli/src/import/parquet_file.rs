//! One Parquet file, in batches of a bounded size.
//!
//! Its encoded bytes say little of that: a dictionary page stands for any number of long values.
//! So strings are read as views of their pages, which copies none of them.

use std::{collections::HashSet, fs::File, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::{
    arrow::ARROW_SCHEMA_META_KEY,
    arrow::arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
    },
    basic::{Encoding, Type},
    errors::ParquetError,
    file::metadata::{
        ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
    },
    schema::types::ColumnPath,
};
use pennon::{Error, Result};
use pennon_format::{
    Sizes,
    schema::{children, with_children},
};

use super::{
    columnar::{suits_dictionary, unreadable},
    source::Source,
    stream::{Batches, Stream},
};
use crate::retype;

const BATCH_ROWS: u64 = 32_768;
const BATCH_BYTES: u64 = 16 << 20;
/// Strings and lists of more than this in a row group may all lie in one stretch of its rows.
const UNEVEN_BYTES: u64 = 64 << 20;
/// The rows of a batch then. Writers put as many in a page, which is expanded whole in any case.
const UNEVEN_ROWS: u64 = 1024;

pub(super) fn failed(error: ParquetError) -> Error {
    unreadable("Parquet", error)
}

/// `distant` has the INT96 columns to read in microseconds.
pub(super) fn open(source: &Source, distant: &HashSet<ColumnPath>) -> Result<Stream> {
    let file = source.file()?;
    let metadata = Arc::new(footer(&file).map_err(failed)?);
    let declared = ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new());
    let mut leaves = metadata.file_metadata().schema_descr().columns().iter();
    let schema = retype::each_field(declared.map_err(failed)?.schema(), &mut |field| {
        let is_leaf = !retype::expanded(field.data_type().clone()).is_nested();
        let leaf = is_leaf.then(|| leaves.next()).flatten();
        let is_distant = leaf.is_some_and(|leaf| {
            distant.contains(leaf.path()) && leaf.physical_type() == Type::INT96
        });
        readable(field, is_distant)
    });
    let viewed = retype::each_field(&schema, &mut viewed);
    let options = ArrowReaderOptions::new().with_schema(viewed);
    let reader = ArrowReaderMetadata::try_new(metadata.clone(), options).map_err(failed)?;
    let schema = match written_schema(&metadata) {
        Some(written) => {
            let fields = schema.fields().iter().zip(written.fields());
            let fields: Vec<_> =
                fields.map(|(field, written)| with_zones(field, written)).collect();
            Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
        }
        None => schema,
    };
    let progress = source.progress().clone();
    let batches = (0..metadata.num_row_groups()).flat_map(move |number| {
        progress.inc(metadata.row_group(number).compressed_size().unsigned_abs());
        row_group(&file, &reader, number)
            .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    Ok(Stream { schema, batches: Box::new(batches) })
}

/// The file's metadata, with its total taken from the row groups: some writers leave it at 0.
fn footer(file: &File) -> parquet::errors::Result<ParquetMetaData> {
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file)?;
    let (own, groups) = (metadata.file_metadata(), metadata.row_groups());
    let own = FileMetaData::new(
        own.version(),
        groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add),
        own.created_by().map(Into::into),
        own.key_value_metadata().cloned(),
        own.schema_descr_ptr(),
        own.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(own, groups.to_vec()))
}

/// The field in a type that the reader fills rightly.
fn readable(field: Field, is_distant: bool) -> Field {
    match (field.data_type(), retype::expanded(field.data_type().clone())) {
        (_, DataType::Timestamp(TimeUnit::Nanosecond, zone)) if is_distant => {
            field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone))
        }
        (DataType::Dictionary(..), values) if !suits_dictionary(&values) => {
            field.with_data_type(values)
        }
        // It numbers numbers as they come, whatever their order was.
        (DataType::Dictionary(..), values) if values.is_numeric() => {
            field.with_dict_is_ordered(false)
        }
        _ => field,
    }
}

fn viewed(field: Field) -> Field {
    match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => field.with_data_type(DataType::Utf8View),
        DataType::Binary | DataType::LargeBinary => field.with_data_type(DataType::BinaryView),
        _ => field,
    }
}

/// The Arrow schema that the writer had, if it left one with these columns.
fn written_schema(metadata: &ParquetMetaData) -> Option<Schema> {
    let own = metadata.file_metadata();
    let pair = own.key_value_metadata()?.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?;
    let bytes = BASE64_STANDARD.decode(pair.value.as_ref()?).ok()?;
    let schema = arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes).ok()?;
    (schema.fields().len() == own.schema().get_fields().len()).then_some(schema)
}

/// The reader restores a zone only where Parquet has the unit too, and gives the others UTC.
fn with_zones(field: &FieldRef, written: &FieldRef) -> FieldRef {
    let data_type = match (field.data_type(), retype::expanded(written.data_type().clone())) {
        (DataType::Timestamp(unit, Some(_)), DataType::Timestamp(_, zone @ Some(_))) => {
            DataType::Timestamp(*unit, zone)
        }
        (own, written) => with_children(own, |at, child| {
            children(&written).get(at).map_or(child.clone(), |written| with_zones(child, written))
        }),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

fn row_group(file: &File, reader: &ArrowReaderMetadata, number: usize) -> Result<Batches> {
    let group = reader.metadata().row_group(number);
    let builder =
        ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, reader.clone());
    let builder = builder.with_row_groups(vec![number]).with_batch_size(batch_rows(group) as usize);
    let (mut batches, due, mut read) = (builder.build().map_err(failed)?, group.num_rows(), 0);
    let counted = std::iter::from_fn(move || match batches.next() {
        Some(batch) => {
            read += batch.as_ref().map_or(0, RecordBatch::num_rows);
            Some(batch.map_err(|error| unreadable("Parquet", error)))
        }
        None if usize::try_from(due) == Ok(read) => None,
        None => Some(Err(unreadable(
            "Parquet",
            format_args!("row group {number} gave {read} of its {due} rows"),
        ))),
    });
    // A conversion on the way into the table copies what the views repeat.
    Ok(Box::new(counted.flat_map(|batch| match batch {
        Ok(batch) => Sizes::of(&batch).split(batch, UNEVEN_BYTES).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })))
}

fn batch_rows(group: &RowGroupMetaData) -> u64 {
    let total = |wanted: fn(&&ColumnChunkMetaData) -> bool| {
        group.columns().iter().filter(wanted).map(decoded_bytes).fold(0, u64::saturating_add)
    };
    let uneven = total(|column| {
        column.column_type() == Type::BYTE_ARRAY || column.column_descr().max_rep_level() > 0
    });
    // Values that are stored as a difference from the one before are copied out whole.
    let has_prefixes = |column: &ColumnChunkMetaData| {
        column.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY)
    };
    let is_uneven = uneven > UNEVEN_BYTES || group.columns().iter().any(has_prefixes);
    let row_bytes = total(|_| true) / group.num_rows().unsigned_abs().max(1);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, if is_uneven { UNEVEN_ROWS } else { BATCH_ROWS })
}

/// What a column's values take as they are read, pages included.
fn decoded_bytes(column: &ColumnChunkMetaData) -> u64 {
    let width = match column.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE => 8,
        Type::INT96 | Type::BYTE_ARRAY => 16,
        Type::FIXED_LEN_BYTE_ARRAY => column.column_descr().type_length().unsigned_abs().into(),
    };
    let values = column.num_values().unsigned_abs().saturating_mul(width);
    values.max(column.uncompressed_size().unsigned_abs())
}
