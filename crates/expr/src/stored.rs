//! What a value's column is, where the type that it is computed in does not say; and the literals
//! that mean something else for it.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, Float64Array, ListArray, StringArray, cast::AsArray,
    types::Float64Type,
};
use arrow_schema::{DataType, Field};
use uuid::Uuid;

use crate::{Error, Result, cast::convert, literal, node::Node};

pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stored {
    Plainly,
    /// Computed as float32.
    Float16,
    Uuid,
    /// A blob's descriptor, of the form that can name an external file.
    Blob,
}

impl Stored {
    pub fn of(field: &Field) -> Self {
        match field.data_type() {
            DataType::Float16 => Self::Float16,
            DataType::Dictionary(_, values) if **values == DataType::Float16 => Self::Float16,
            &UUID if field.extension_type_name() == Some("arrow.uuid") => Self::Uuid,
            DataType::Struct(parts)
                if parts.len() == 5 && field.metadata().contains_key("lance-encoding:blob") =>
            {
                Self::Blob
            }
            _ => Self::Plainly,
        }
    }
}

/// `value` as it is meant when compared with values of type `other`, which are `stored` so.
///
/// A fraction becomes the narrow float that writing it would store, and text becomes a UUID.
pub(crate) fn meeting(value: Node, other: &DataType, stored: Stored) -> Result<Node> {
    if stored == Stored::Uuid && value.data_type.is_string() {
        return value.cast(&UUID);
    }
    let value = literal::read_like(value, other)?;
    let Some(constant) = value.as_constant().filter(|_| value.untyped) else { return Ok(value) };
    if let (Some(item), Some(list)) =
        (pennon_format::schema::item(other), constant.as_list_opt::<i32>())
    {
        return list_meeting(list, item).map(Node::constant);
    }
    let width = match (stored, other) {
        _ if !value.data_type.is_decimal() && !value.data_type.is_floating() => return Ok(value),
        (Stored::Float16, _) => DataType::Float16,
        (_, DataType::Float32) => DataType::Float32,
        _ => return Ok(value),
    };
    let double = value.cast(&DataType::Float64)?;
    double.as_constant().map_or(Ok(double.clone()), |it| rounded(it, &width).map(Node::constant))
}

/// A list of literals, with each as it is meant for `item`.
fn list_meeting(list: &ListArray, item: &Field) -> Result<ArrayRef> {
    let (_, offsets, values, nulls) = list.clone().into_parts();
    let values = match (values.data_type(), item.data_type()) {
        (DataType::Float64, width @ (DataType::Float16 | DataType::Float32)) => {
            rounded(&values, width)?
        }
        (DataType::Utf8, _) if Stored::of(item) == Stored::Uuid => parse_uuids(&values)?,
        _ => values,
    };
    let field = Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(field.into(), offsets, values, nulls)?))
}

/// Each double as the nearest value of `width`, unless it is beyond that type's range.
fn rounded(doubles: &ArrayRef, width: &DataType) -> Result<ArrayRef> {
    let near = convert(&convert(doubles, width)?, &DataType::Float64)?;
    let [doubles, near] = [doubles, &near].map(|array| array.as_primitive::<Float64Type>());
    let chosen = doubles
        .iter()
        .zip(near)
        .map(|(double, near)| near.filter(|near| near.is_finite() && *near != 0.0).or(double));
    Ok(Arc::new(chosen.collect::<Float64Array>()))
}

pub(crate) fn parse_uuids(texts: &ArrayRef) -> Result<ArrayRef> {
    let texts = convert(texts, &DataType::LargeUtf8)?;
    let parse = |text: &str| {
        Uuid::try_parse(text).map_err(|_| {
            let shown: String = text.chars().take(60).collect();
            Error::evaluation(format!(
                "{shown:?} is not a UUID such as '123e4567-e89b-12d3-a456-426614174000'"
            ))
        })
    };
    let parsed = texts.as_string::<i64>().iter().map(|text| text.map(parse).transpose());
    let parsed = parsed.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(parsed.into_iter(), 16)?))
}

/// The usual spelling of a UUID.
pub(crate) fn spelled(uuid: Node) -> Result<Node> {
    Node::call(vec![uuid], |args| {
        let uuids = args.array(0)?;
        let spell = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
        Ok(Arc::new(uuids.as_fixed_size_binary().iter().map(spell).collect::<StringArray>()))
    })
}
