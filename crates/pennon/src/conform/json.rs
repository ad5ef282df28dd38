//! JSON columns: users give and get text (`arrow.json`), and files hold JSONB.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, StructArray,
    builder::{LargeBinaryBuilder, LargeStringBuilder},
    cast::AsArray,
};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::DataType;
use pennon_format::{
    Field, jsonb,
    schema::{children, retype_children},
};

use crate::{Error, ErrorKind, Result};

use super::{
    nested::Lists,
    scalar::is_bytes,
    target::{Fitted, Target},
};

/// Whether the field or a descendant holds JSON.
pub(crate) fn is_within(field: &Field) -> bool {
    field.is_json() || field.children.iter().any(is_within)
}

/// `output`, a type of `field`, with large binary in place of JSON text.
pub(crate) fn decoded_type(field: &Field, output: &DataType) -> DataType {
    match output {
        _ if field.is_json() => DataType::LargeBinary,
        _ if !is_within(field) => output.clone(),
        _ => retype_children(output, |at, child| {
            decoded_type(&field.children[at], child.data_type())
        }),
    }
}

/// Turns an array of [`decoded_type`] into one of type `output`.
pub(crate) fn to_text(field: &Field, array: ArrayRef, output: &DataType) -> Result<ArrayRef> {
    match output {
        _ if array.data_type() == output => Ok(array),
        _ if field.is_json() => leaf_to_text(&array, output)
            .map_err(|error| error.within(format_args!("column '{}'", field.name))),
        DataType::Struct(fields) => {
            let (_, columns, nulls) = array.as_struct().clone().into_parts();
            let columns = (field.children.iter().zip(columns).zip(fields))
                .map(|((stored, column), output)| to_text(stored, column, output.data_type()))
                .collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
        }
        _ if let [item] = children(output) => {
            let (Some(lists), [stored]) = (Lists::of(&array), field.children.as_slice()) else {
                return Err(Error::corrupt(format!("column '{}' is not a list", field.name)));
            };
            let items = to_text(stored, lists.items.clone(), item.data_type())?;
            Ok((lists.rebuild)(item.clone(), items)?)
        }
        _ => Ok(array),
    }
}

fn leaf_to_text(array: &ArrayRef, output: &DataType) -> Result<ArrayRef> {
    let values =
        array.as_binary_opt::<i64>().ok_or_else(|| Error::corrupt("JSON is not binary"))?;
    let mut texts = LargeStringBuilder::with_capacity(values.len(), 0);
    let mut text = String::new();
    for value in values {
        let Some(value) = value else {
            texts.append_null();
            continue;
        };
        text.clear();
        // A slot under a null parent is empty.
        if !value.is_empty() {
            jsonb::decode(value, &mut text)?;
        }
        texts.append_value(&text);
    }
    arrow_cast::cast(&texts.finish(), output)
        .map_err(|error| Error::new(ErrorKind::Overflow, error.to_string()))
}

/// Encodes text as JSONB. Binary is taken to be JSONB already, and checked.
pub(super) fn from_text(target: &Target, array: &ArrayRef) -> Result<Option<Fitted>> {
    let is_text = array.data_type().is_string();
    if !is_text && !is_bytes(array.data_type()) {
        return Ok(None);
    }
    let views =
        target.cast(array, if is_text { &DataType::Utf8View } else { &DataType::BinaryView })?;
    let views = target.cast(&views, &DataType::BinaryView)?;
    let mut values = LargeBinaryBuilder::with_capacity(array.len(), 0);
    let mut invalid = BooleanBufferBuilder::new(array.len());
    let mut first_problem = None;
    for value in views.as_binary_view() {
        let encoded = value.map(|value| match is_text {
            true => jsonb::encode(value).map_err(|refusal| refusal.0),
            false => (jsonb::decode(value, &mut String::new()).map(|()| value.to_vec()))
                .map_err(|_| "binary that is not JSONB; give JSON as text".to_string()),
        });
        invalid.append(matches!(encoded, Some(Err(_))));
        match encoded.transpose() {
            Ok(encoded) => values.append_option(encoded),
            Err(problem) => {
                first_problem.get_or_insert(problem);
                values.append_null();
            }
        }
    }
    let mut fitted = Fitted::from(Arc::new(values.finish()) as ArrayRef);
    fitted.mark(target, invalid.finish(), || first_problem.unwrap_or_default());
    Ok(Some(fitted))
}
