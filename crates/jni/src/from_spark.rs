//! Spark's arrays as the types that a table stores, with references turned back into blobs.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, Int32Array, ListArray, MapArray, StructArray,
    cast::AsArray, new_null_array, types::Int64Type,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use base64::{Engine, engine::general_purpose::STANDARD};
use pennon::{BlobBuilder, Result, blob_field, is_blob_field};
use pennon_format::schema::{children, retype_children};

use crate::{
    invalid,
    references::BlobSources,
    spark_types::is_described_blob,
    to_spark::{cast, named_as},
};

/// The field in which `stored` is handed to the writer: its blobs are in a builder's type.
pub fn written(stored: &FieldRef) -> FieldRef {
    let data_type = match is_blob_field(stored) {
        true => blob_field("").data_type().clone(),
        false => retype_children(stored.data_type(), |_, child| written(child).data_type().clone()),
    };
    Arc::new(Field::clone(stored).with_data_type(data_type))
}

/// Matches fields by name, in any case if need be. One that is left out is null.
pub fn convert_struct(
    given: &StructArray,
    target: &Fields,
    sources: &mut BlobSources,
) -> Result<StructArray> {
    let mut children = vec![None; target.len()];
    for (field, array) in given.fields().iter().zip(given.columns()) {
        let name = field.name();
        let index = (target.iter().position(|f| f.name() == name))
            .or_else(|| target.iter().position(|f| f.name().eq_ignore_ascii_case(name)))
            .ok_or_else(|| invalid(format!("the table has no column {name:?}")))?;
        let converted = convert(array, &target[index], sources);
        let converted = converted.map_err(|error| error.within(format_args!("column {name:?}")))?;
        if children[index].replace(converted).is_some() {
            return Err(invalid(format!("column {name:?} is given twice")));
        }
    }
    let children = (children.into_iter().zip(target)).map(|(child, field)| {
        child.unwrap_or_else(|| new_null_array(field.data_type(), given.len()))
    });
    let nulls = given.nulls().cloned();
    Ok(StructArray::try_new_with_length(target.clone(), children.collect(), nulls, given.len())?)
}

fn convert(array: &ArrayRef, target: &Field, sources: &mut BlobSources) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match (array.data_type(), target.data_type()) {
        (Null, to) => new_null_array(to, array.len()),
        _ if is_blob_field(target) => blobs(array, target, sources)?,
        (given, _) if is_described_blob(given) => {
            return Err(invalid("it is not a blob column; write lance_blob() of the blob to it"));
        }
        (Struct(_), Struct(fields)) => {
            Arc::new(convert_struct(array.as_struct(), fields, sources)?)
        }
        (List(_), to @ (List(item) | LargeList(item))) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = convert(&values, item, sources)?;
            cast(&ListArray::try_new(item.clone(), offsets, values, nulls)?, to)?
        }
        (List(_), FixedSizeList(item, width)) => vectors(array.as_list(), item, *width, sources)?,
        (Map(..), Map(entry, sorted)) => {
            let (given, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let entries =
                StructArray::try_new(named_as(&given, entry), entries.into_parts().1, None)?;
            let entries = convert(&(Arc::new(entries) as _), entry, sources)?.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        (_, to) => leaf(array, to)?,
    })
}

fn vectors(
    lists: &ListArray,
    item: &FieldRef,
    width: i32,
    sources: &mut BlobSources,
) -> Result<ArrayRef> {
    let rows = 0..lists.len();
    if let Some(row) =
        rows.clone().find(|&row| lists.is_valid(row) && lists.value_length(row) != width)
    {
        let length = lists.value_length(row);
        return Err(invalid(format!("its vectors have {width} values, and a row has {length}")));
    }
    let mut values = lists.values().clone();
    if lists.null_count() > 0 {
        // A null vector takes up its width, where a null array takes nothing.
        let places = rows.flat_map(|row| {
            let start = lists.is_valid(row).then(|| lists.value_offsets()[row]);
            (0..width).map(move |i| start.map(|start| start + i))
        });
        values = arrow_select::take::take(&values, &places.collect::<Int32Array>(), None)?;
    }
    let values = convert(&values, item, sources)?;
    Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), width, values, lists.nulls().cloned())?))
}

/// Refuses to change a value, except that floats are rounded, as Spark's own inserts do.
fn leaf(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let given = array.data_type();
    match (given, to) {
        _ if given == to => return Ok(array.clone()),
        (_, Dictionary(_, values)) => return cast(&leaf(array, values)?, to),
        (Int64, Time32(_) | Time64(_)) => {
            return leaf(&cast(array, &Time64(TimeUnit::Nanosecond))?, to);
        }
        _ => {}
    }
    let stored = cast(array, to)?;
    let textual = matches!(given, LargeUtf8 | LargeBinary);
    if !textual && !to.is_floating() && &cast(&stored, given)? != array {
        return Err(invalid(format!("a value would be changed by storing it as {to}")));
    }
    Ok(stored)
}

/// An assignment must have its column's type, so its blob is a descriptor with one of these in place of a
/// reference, and then its bytes in base 64, or its URI. `AsDescriptors.java` has the same constants.
const GIVEN_BYTES: &str = "lance-bytes:";
const GIVEN_URI: &str = "lance-uri:";

fn given_range(descriptors: &StructArray, row: usize) -> Result<Option<Range<u64>>> {
    let part = |at| {
        descriptors.column(at).slice(row, 1).as_primitive::<Int64Type>().iter().next().flatten()
    };
    match (part(1), part(2)) {
        (None, None) => Ok(None),
        (Some(start @ 0..), Some(size @ 1..)) => Ok(Some(start as u64..start as u64 + size as u64)),
        _ => Err(invalid("a range of a file needs both a position and a size above 0")),
    }
}

/// The blobs that references name. A version 1 column holds no URIs, so it gets their bytes.
fn copies(
    descriptors: &StructArray,
    target: &Field,
    sources: &mut BlobSources,
) -> Result<ArrayRef> {
    let holds_uris = target.extension_type_name().is_some();
    let references = descriptors.column(descriptors.num_columns() - 1).as_string::<i64>();
    let texts =
        (0..descriptors.len()).map(|row| descriptors.is_valid(row).then(|| references.value(row)));
    let is_given = |text: &&str| text.starts_with(GIVEN_BYTES) || text.starts_with(GIVEN_URI);
    let stored: Vec<_> = texts.clone().flatten().filter(|text| !is_given(text)).collect();
    let (mut files, mut builder) = (sources.files(&stored)?.into_iter(), BlobBuilder::default());
    for (row, text) in texts.enumerate() {
        if let Some(digits) = text.and_then(|text| text.strip_prefix(GIVEN_BYTES)) {
            builder.push_bytes(
                &STANDARD.decode(digits).map_err(|_| invalid("a blob's bytes are damaged"))?,
            );
        } else if let Some(uri) = text.and_then(|text| text.strip_prefix(GIVEN_URI)) {
            builder.push_uri(uri, given_range(descriptors, row)?);
        } else {
            match text.and_then(|_| files.next()) {
                Some(file) if file.external().is_some() && !holds_uris => builder.push_reader(file),
                Some(file) => builder.push_file(file),
                None => builder.push_null(),
            }
        }
    }
    Ok(builder.finish())
}

/// Takes bytes, URIs, structs of `data`, `uri`, `position` and `size`, and other tables' blobs.
fn blobs(array: &ArrayRef, target: &Field, sources: &mut BlobSources) -> Result<ArrayRef> {
    if is_described_blob(array.data_type()) {
        return copies(array.as_struct(), target, sources);
    }
    let given = match array.data_type() {
        DataType::LargeBinary => StructArray::try_from(vec![("data", array.clone())])?,
        DataType::LargeUtf8 => StructArray::try_from(vec![("uri", array.clone())])?,
        DataType::Struct(_) => array.as_struct().clone(),
        other => return Err(invalid(format!("a blob is bytes or a URI, and cannot be {other}"))),
    };
    let parts = convert_struct(&given, &children(target.data_type()).into(), sources)
        .map_err(|error| error.within("a blob's fields are data, uri, position and size"))?;
    // A blob with none of its parts is null. The write checks the others.
    let is_given = |row| parts.is_valid(row) && parts.columns().iter().any(|p| p.is_valid(row));
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(parts.len(), is_given));
    let (fields, columns, _) = parts.into_parts();
    Ok(Arc::new(StructArray::try_new(fields, columns, Some(nulls))?))
}
