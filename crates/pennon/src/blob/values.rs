//! Blobs as users give them: bytes, or a URI with an optional range.

use std::{collections::HashMap, io, ops::Range, panic::AssertUnwindSafe, sync::Arc};

use arrow_array::{
    Array, ArrayRef, LargeBinaryArray, StringArray, StructArray, UInt64Array,
    builder::{LargeBinaryBuilder, StringBuilder, UInt64Builder},
    cast::AsArray,
    new_null_array,
};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_schema::{DataType, Field as ArrowField, Fields};
use pennon_format::{Field, schema::EXTENSION_NAME};
use pennon_store::Bytes;

use super::{
    BlobFile,
    loan::{self, Lent, Loan},
    nested::replace_blobs,
};
use crate::{Error, ErrorKind, Result};

const EXTENSION: &str = "lance.blob.v2";

fn parts() -> Fields {
    let parts = [
        ("data", DataType::LargeBinary),
        ("uri", DataType::Utf8),
        ("position", DataType::UInt64),
        ("size", DataType::UInt64),
    ];
    parts.into_iter().map(|(name, data_type)| ArrowField::new(name, data_type, true)).collect()
}

/// A nullable blob column, of the type that [`BlobBuilder`] builds.
pub fn blob_field(name: &str) -> ArrowField {
    let metadata = HashMap::from([(EXTENSION_NAME.to_string(), EXTENSION.to_string())]);
    ArrowField::new(name, DataType::Struct(parts()), true).with_metadata(metadata)
}

/// Whether a field of a dataset or of a scan is a blob of either version, or its descriptor.
pub fn is_blob_field(field: &ArrowField) -> bool {
    let can_hold = matches!(field.data_type(), DataType::Struct(_) | DataType::LargeBinary);
    field.extension_type_name() == Some(EXTENSION)
        || can_hold && field.metadata().contains_key("lance-encoding:blob")
}

/// The blob `field` with the type that [`BlobBuilder`] builds, and its own markers and settings.
pub(super) fn value_field(field: &Field) -> Result<ArrowField> {
    Ok(field.to_arrow()?.with_data_type(DataType::Struct(parts())))
}

/// Builds an array of blobs for a [`blob_field`].
#[derive(Debug)]
pub struct BlobBuilder {
    data: LargeBinaryBuilder,
    uris: StringBuilder,
    positions: UInt64Builder,
    sizes: UInt64Builder,
    nulls: NullBufferBuilder,
    loan: Option<Arc<Loan>>,
}

impl Default for BlobBuilder {
    fn default() -> Self {
        let (data, uris, positions, sizes) = Default::default();
        Self { data, uris, positions, sizes, nulls: NullBufferBuilder::new(0), loan: None }
    }
}

impl BlobBuilder {
    fn push(&mut self, data: Option<&[u8]>, uri: Option<&str>, range: Option<Range<u64>>) {
        self.data.append_option(data);
        self.uris.append_option(uri);
        self.positions.append_option(range.as_ref().map(|range| range.start));
        self.sizes.append_option(range.map(|range| range.end.saturating_sub(range.start)));
        self.nulls.append(data.is_some() || uri.is_some());
    }

    pub fn push_null(&mut self) {
        self.push(None, None, None);
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.push(Some(bytes), None, None);
    }

    /// A whole file, or a range of it that is not empty. See [`ExternalBlobs`](crate::ExternalBlobs).
    pub fn push_uri(&mut self, uri: &str, range: Option<Range<u64>>) {
        self.push(None, Some(uri), range);
    }

    /// The whole of a blob of some table, which the write will copy. An external one stays external.
    pub fn push_file(&mut self, file: BlobFile) {
        self.lend(Lent::File(file));
    }

    /// What `reader` gives, of any length. The write streams it, so it can be written only once.
    pub fn push_reader(&mut self, reader: impl io::Read + Send + 'static) {
        self.lend(Lent::Stream(Box::new(reader)));
    }

    fn lend(&mut self, item: Lent) {
        let uri = self.loan.get_or_insert_with(Loan::of_items).add(item);
        self.push_uri(&uri, None);
    }

    /// The array. It owns the files and readers: keep it, or a slice of it, until they are written.
    pub fn finish(mut self) -> ArrayRef {
        let (offsets, mut text, nulls) = self.uris.finish().into_parts();
        if let Some(loan) = self.loan {
            text = Buffer::from(Bytes::from_owner(Lender { text, _loan: AssertUnwindSafe(loan) }));
        }
        let columns: Vec<ArrayRef> = vec![
            Arc::new(self.data.finish()),
            Arc::new(StringArray::new(offsets, text, nulls)),
            Arc::new(self.positions.finish()),
            Arc::new(self.sizes.finish()),
        ];
        Arc::new(StructArray::new(parts(), columns, self.nulls.finish()))
    }
}

/// The text of URIs, with the loan that they name.
struct Lender {
    text: Buffer,
    _loan: AssertUnwindSafe<Arc<Loan>>,
}

impl AsRef<[u8]> for Lender {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

/// `array`, which holds `field`, with its blobs at any depth in the type of references.
pub(crate) fn as_values(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    let arrow = Arc::new(ArrowField::new(&field.name, array.data_type().clone(), true));
    let replaced = replace_blobs(field, &arrow, array, &mut |field, blobs, _| {
        Ok((value_field(field)?, Arc::new(normalize(field, blobs)?)))
    });
    Ok(replaced?.1)
}

/// Binary of any form, or a struct with some of the parts, as a struct with them all.
fn normalize(field: &Field, array: &ArrayRef) -> Result<StructArray> {
    use DataType::*;
    let is_binary = |data_type: &DataType| {
        matches!(data_type, Null | Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
    };
    let parts = parts();
    let given = |name: &str| match array.as_struct_opt() {
        Some(whole) => whole.column_by_name(name),
        None => (name == "data").then_some(array),
    };
    let fits = match array.data_type() {
        Struct(fields) => {
            fields.iter().all(|given| match given.name().as_str() {
                "data" => is_binary(given.data_type()),
                "uri" => matches!(given.data_type(), Null | Utf8 | LargeUtf8 | Utf8View),
                "position" | "size" => {
                    given.data_type().is_integer() || given.data_type().is_null()
                }
                _ => false,
            }) && (given("data").is_some() || given("uri").is_some())
        }
        Dictionary(_, values) => is_binary(values),
        other => is_binary(other),
    };
    if !fits && array.logical_null_count() < array.len() {
        let (name, given) = (&field.name, array.data_type());
        return Err(Error::new(
            ErrorKind::SchemaMismatch,
            format!(
                "blob column {name:?} takes binary or struct<data, uri, position, size>, not {given}; \
             descriptors are not blobs"
            ),
        ));
    }
    let exact = arrow_cast::CastOptions { safe: false, ..Default::default() };
    let columns = parts.iter().map(|part| match given(part.name()).filter(|_| fits) {
        Some(column) => arrow_cast::cast_with_options(column, part.data_type(), &exact),
        None => Ok(new_null_array(part.data_type(), array.len())),
    });
    let columns = columns.collect::<std::result::Result<_, _>>()?;
    Ok(StructArray::try_new(parts, columns, array.logical_nulls())?)
}

/// One blob to be written.
pub(super) enum Value<'a> {
    Bytes(&'a [u8]),
    Uri(&'a str, Option<Range<u64>>),
    Lent(Lent),
}

/// An array of blobs to be written.
pub(super) struct Values(StructArray);

impl Values {
    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self> {
        normalize(field, array).map(Self)
    }

    pub fn get(&self, slot: usize) -> Result<Option<Value<'_>>> {
        if self.0.is_null(slot) {
            return Ok(None);
        }
        let (data, uris): (&LargeBinaryArray, &StringArray) =
            (self.0.column(0).as_binary(), self.0.column(1).as_string());
        let [position, size] = [2, 3].map(|index| {
            let numbers: &UInt64Array = self.0.column(index).as_primitive();
            numbers.is_valid(slot).then(|| numbers.value(slot))
        });
        let range = match (position, size) {
            (None, None) => None,
            (Some(position), Some(size @ 1..)) if position.saturating_add(size) < 1 << 62 => {
                Some(position..position + size)
            }
            _ => return Err(Error::invalid("a blob's range needs a position and a size above 0")),
        };
        match (data.is_valid(slot), uris.is_valid(slot).then(|| uris.value(slot)), range) {
            (true, None, None) => Ok(Some(Value::Bytes(data.value(slot)))),
            (false, Some(uri), range) if !uri.is_empty() => match uri.strip_prefix(loan::SCHEME) {
                Some(name) => Ok(Some(Value::Lent(Loan::claim(name)?))),
                None => Ok(Some(Value::Uri(uri, range))),
            },
            _ => {
                Err(Error::invalid("a blob must have either data, or a URI with an optional range"))
            }
        }
    }
}
