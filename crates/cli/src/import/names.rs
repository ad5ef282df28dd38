//! Lance forbids a dot in a column's name, and many files have one (`Sepal.Length`).

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, Schema, SchemaRef};

use super::stream::Stream;
use crate::terminal::note;

/// The name that a source's column has in the table.
pub(super) fn stored(name: &str) -> String {
    name.replace('.', "_")
}

pub(super) fn without_dots(stream: Stream) -> Stream {
    let mut names = stream.schema.fields().iter().map(|field| field.name());
    let Some(dotted) = names.find(|name| name.contains('.')) else { return stream };
    note(format_args!(
        "a column's name cannot hold a dot, so '{dotted}' is now '{}', and any other likewise",
        stored(dotted)
    ));
    let batches = stream.batches.map(|batch| {
        let (schema, columns, _) = batch?.into_parts();
        Ok(RecordBatch::try_new(renamed(&schema), columns)?)
    });
    Stream { schema: renamed(&stream.schema), batches: Box::new(batches) }
}

fn renamed(schema: &Schema) -> SchemaRef {
    let rename = |field: &FieldRef| field.as_ref().clone().with_name(stored(field.name()));
    let fields: Vec<_> = schema.fields().iter().map(rename).collect();
    let mut metadata = schema.metadata().clone();
    metadata.remove("pandas"); // It has the old names.
    Arc::new(Schema::new_with_metadata(fields, metadata))
}
