//! Stored arrays in the layout that Spark reads, with references for the blobs that need them.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Int64Array, LargeStringArray, ListArray, MapArray, StructArray, cast::AsArray,
    new_null_array, types::Int64Type,
};
use arrow_buffer::OffsetBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use pennon::{Dataset, Result, is_blob_field};
use pennon_format::schema::item;

use crate::{
    invalid,
    references::references,
    spark_types::{BLOB_URI, carrier},
};

/// A cast that fails rather than make a value null.
pub fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}

/// Where in a table an array's values are from.
#[derive(Clone)]
pub struct Origin<'a> {
    pub dataset: &'a Dataset,
    pub path: Vec<&'a str>,
    /// The address of each value's row; `None` under a null. Empty if no references are needed.
    pub addresses: &'a [Option<u64>],
}

/// `array`, read from the field `stored`, as `wanted`, whose structs may have fewer fields.
pub fn convert(
    array: &ArrayRef,
    stored: &Field,
    wanted: &DataType,
    origin: &Origin,
) -> Result<ArrayRef> {
    let addresses = origin.addresses.iter().enumerate();
    let addresses: Vec<_> =
        addresses.map(|(slot, row)| row.filter(|_| array.is_valid(slot))).collect();
    let path = [&origin.path[..], &[stored.name()]].concat();
    let origin = &Origin { path, addresses: &addresses, ..*origin };
    match (wanted, stored.data_type()) {
        (DataType::Struct(wanted), _) if is_blob_field(stored) => {
            descriptors(array, wanted, origin)
        }
        (DataType::Struct(wanted), DataType::Struct(fields)) => {
            let array = array.as_struct();
            rebuild(array, wanted, |field| {
                let missing = || invalid(format!("there is no field {:?}", field.name()));
                let (_, stored) = fields.find(field.name()).ok_or_else(missing)?;
                let child = array.column_by_name(field.name()).ok_or_else(missing)?;
                convert(child, stored, field.data_type(), origin)
            })
        }
        (DataType::List(wanted), list) if let Some(stored) = item(list) => {
            let read = item(array.data_type()).unwrap_or(stored);
            let list = cast(array, &DataType::List(read.clone()))?;
            let (_, offsets, values, nulls) = list.as_list::<i32>().clone().into_parts();
            let (offsets, values) = items(&offsets, &values, stored, wanted.data_type(), origin)?;
            let field = Field::new_list_field(values.data_type().clone(), true);
            Ok(Arc::new(ListArray::try_new(field.into(), offsets, values, nulls)?))
        }
        (DataType::Map(wanted, _), DataType::Map(stored, _)) => {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let wanted = DataType::Struct(named_as(wanted, stored));
            let (offsets, entries) = items(&offsets, &entries, stored, &wanted, origin)?;
            let field = Field::new("entries", entries.data_type().clone(), false);
            let entries = entries.as_struct().clone();
            Ok(Arc::new(MapArray::try_new(field.into(), offsets, entries, nulls, false)?))
        }
        _ => leaf(array, wanted),
    }
}

/// The key and value of a map's `entry`, under the names that they have in `names`.
pub fn named_as(entry: &Field, names: &Field) -> Fields {
    let (DataType::Struct(pair), DataType::Struct(names)) = (entry.data_type(), names.data_type())
    else {
        return Fields::empty();
    };
    pair.iter()
        .zip(names)
        .map(|(field, named)| Field::clone(field).with_name(named.name()))
        .collect()
}

/// Converts just the items that the offsets cover.
fn items(
    offsets: &OffsetBuffer<i32>,
    values: &dyn Array,
    stored: &Field,
    wanted: &DataType,
    origin: &Origin,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let addresses: Vec<_> = (origin.addresses.iter().zip(offsets.lengths()))
        .flat_map(|(address, length)| std::iter::repeat_n(*address, length))
        .collect();
    let origin = Origin { addresses: &addresses, ..origin.clone() };
    let values = convert(&values.slice(first, last - first), stored, wanted, &origin)?;
    Ok((OffsetBuffer::from_lengths(offsets.lengths()), values))
}

/// A struct with the nulls of `array`, and a child for each wanted field.
fn rebuild(
    array: &StructArray,
    wanted: &Fields,
    child: impl Fn(&Field) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let children = wanted.iter().map(|field| child(field)).collect::<Result<Vec<_>>>()?;
    let fields = (wanted.iter().zip(&children))
        .map(|(field, child)| Field::clone(field).with_data_type(child.data_type().clone()));
    let nulls = array.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields.collect(), children, nulls, array.len())?))
}

/// A version 1 descriptor has only a position and a size, and is shown as an inline blob.
fn descriptors(whole: &ArrayRef, wanted: &Fields, origin: &Origin) -> Result<ArrayRef> {
    let array = whole.as_struct();
    rebuild(array, wanted, |field| {
        match (field.name().as_str(), array.column_by_name(field.name())) {
            (name, _) if Some(name) == carrier(wanted) => {
                references(origin.dataset, &origin.path, whole, origin.addresses)
            }
            (_, Some(child)) => cast(child, field.data_type()),
            (BLOB_URI, None) => Ok(Arc::new(LargeStringArray::from(vec![""; array.len()]))),
            (_, None) => cast(&Int64Array::from_value(0, array.len()), field.data_type()),
        }
    })
}

fn leaf(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    match array.data_type() {
        Null => Ok(new_null_array(wanted, array.len())),
        Dictionary(_, values) => leaf(&cast(array, values)?, wanted),
        Timestamp(TimeUnit::Nanosecond, _) | Duration(TimeUnit::Nanosecond) => floor(array, 1000),
        Timestamp(_, zone) => cast(array, &Timestamp(TimeUnit::Microsecond, zone.clone())),
        Date64 => cast(&floor(array, 86_400_000)?, &Int32),
        Time32(_) | Time64(_) => cast(array, &Time64(TimeUnit::Nanosecond)),
        _ => cast(array, wanted),
    }
}

/// Divides and rounds down, where Arrow's casts would round towards 1970.
fn floor(array: &ArrayRef, divisor: i64) -> Result<ArrayRef> {
    let values = cast(array, &DataType::Int64)?;
    Ok(Arc::new(
        values.as_primitive::<Int64Type>().unary::<_, Int64Type>(|v| v.div_euclid(divisor)),
    ))
}
