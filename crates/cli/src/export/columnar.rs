//! Parquet and Arrow files, in the nearest types that they have.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{
    DataType, Field, FieldRef, Schema, SchemaRef,
    TimeUnit::{Millisecond, Second},
};
use parquet::{
    arrow::ArrowWriter, basic::Compression, errors::ParquetError,
    file::properties::WriterProperties,
};
use pennon::{Error, ErrorKind, Result};
use pennon_expr::cast_exactly;
use pennon_format::schema::{children, with_children};

use super::streams::{Batches, Sink};
use crate::{retype, terminal::note};

/// Parquet's writer holds a row group in memory.
const ROW_GROUP_BYTES: usize = 128 << 20;

fn converted(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| {
        let converted = cast_exactly(column, field.data_type()).map_err(Error::from);
        converted.map_err(|error| error.within(format_args!("column '{}'", field.name())))
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

/// `schema` with Lance's mark on the bytes that are blobs in `described`, so that they are blobs
/// again once imported.
pub(super) fn with_blobs_marked(schema: &Schema, described: &Schema) -> SchemaRef {
    fn mark(field: &FieldRef, described: &FieldRef) -> FieldRef {
        let mut field = field.as_ref().clone();
        if pennon::is_blob_field(described) && field.data_type().is_binary() {
            field.metadata_mut().insert("lance-encoding:blob".to_string(), "true".to_string());
        }
        let inner = children(described.data_type());
        let marked = with_children(field.data_type(), |at, child| mark(child, &inner[at]));
        Arc::new(field.with_data_type(marked))
    }
    let fields = schema.fields().iter().zip(described.fields()).map(|(it, as_)| mark(it, as_));
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()))
}

/// Parquet has no seconds and no dates in milliseconds, which others would read as integers.
fn in_parquet(field: Field) -> Field {
    if field.dict_is_ordered() == Some(true) {
        let name = field.name();
        note(format_args!(
            "the categories of '{name}' lose their order in Parquet; Arrow keeps it"
        ));
    }
    let data_type = match retype::expanded(field.data_type().clone()) {
        DataType::Timestamp(Second, zone) => DataType::Timestamp(Millisecond, zone),
        DataType::Time32(Second) => DataType::Time32(Millisecond),
        DataType::Date64 => DataType::Date32,
        _ => field.data_type().clone(),
    };
    field.with_dict_is_ordered(false).with_data_type(data_type)
}

pub(super) fn write_parquet(schema: &Schema, batches: Batches, sink: Sink) -> Result<()> {
    let failed = |error: ParquetError| match error {
        ParquetError::External(cause) => Error::caused_by(ErrorKind::Io, cause),
        other => Error::caused_by(ErrorKind::Unsupported, other),
    };
    let schema = retype::each_field(schema, &mut in_parquet);
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let mut writer =
        ArrowWriter::try_new(sink, schema.clone(), Some(properties.build())).map_err(failed)?;
    for batch in batches {
        writer.write(&converted(batch?, &schema)?).map_err(failed)?;
        if writer.in_progress_size() > ROW_GROUP_BYTES {
            writer.flush().map_err(failed)?;
        }
    }
    writer.close().map(drop).map_err(failed)
}

/// An Arrow file has one dictionary for each field, and only ordered ones are the same throughout.
pub(super) fn write_arrow_file(schema: &Schema, batches: Batches, sink: Sink) -> Result<()> {
    let schema = retype::each_field(schema, &mut |field| match field.dict_is_ordered() {
        Some(false) => field.clone().with_data_type(retype::expanded(field.data_type().clone())),
        _ => field,
    });
    let mut writer = FileWriter::try_new(sink, &schema)?;
    for batch in batches {
        writer.write(&converted(batch?, &schema)?)?;
    }
    Ok(writer.finish()?)
}

pub(super) fn write_arrow_stream(schema: &Schema, batches: Batches, sink: Sink) -> Result<()> {
    let mut writer = StreamWriter::try_new(sink, schema)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}
