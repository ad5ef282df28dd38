//! One Parquet file, in batches of a bounded size.
//!
//! Its encoded bytes say little of that: a dictionary page stands for any number of long values.
//! So strings are read as views of their pages, which copies none of them.

use std::{fs::File, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use parquet::{
    arrow::arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
    },
    basic::{Encoding, Type},
    errors::ParquetError,
    file::metadata::{ColumnChunkMetaData, RowGroupMetaData},
};
use pennon::{Error, Result};
use pennon_format::Sizes;

use super::{Stream, columnar::unreadable, source::Source, stream::Batches};
use crate::retype;

const BATCH_ROWS: u64 = 32_768;
const BATCH_BYTES: u64 = 16 << 20;
/// Strings and lists of more than this in a row group may all lie in one stretch of its rows.
const UNEVEN_BYTES: u64 = 64 << 20;
/// The rows of a batch then. Writers put as many in a page, which is expanded whole in any case.
const UNEVEN_ROWS: u64 = 1024;

fn failed(error: ParquetError) -> Error {
    unreadable("Parquet", error)
}

pub(super) fn open(source: &Source) -> Result<Stream> {
    let file = source.file()?;
    let declared = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(failed)?;
    let (schema, metadata) = (declared.schema().clone(), declared.metadata().clone());
    let viewed = schema.fields().iter().map(|field| {
        field.as_ref().clone().with_data_type(retype::throughout(field.data_type(), &viewed))
    });
    let viewed = Schema::new_with_metadata(viewed.collect::<Vec<_>>(), schema.metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(viewed));
    let reader = ArrowReaderMetadata::try_new(metadata.clone(), options).map_err(failed)?;
    let progress = source.progress().clone();
    let batches = (0..metadata.num_row_groups()).flat_map(move |number| {
        progress.inc(metadata.row_group(number).compressed_size().unsigned_abs());
        row_group(&file, &reader, number)
            .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    Ok(Stream { schema, batches: Box::new(batches) })
}

fn viewed(data_type: DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other,
    }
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
