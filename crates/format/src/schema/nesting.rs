//! Looking inside Arrow's nested types, and rebuilding them.

use arrow_schema::{DataType, FieldRef};

/// The item of a list of any stored kind.
pub fn item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

/// A struct's fields, a list's item or a map's entries.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::Map(entries, _) => std::slice::from_ref(entries),
        other => item(other).map_or(&[], std::slice::from_ref),
    }
}

/// `data_type` with each of its [`children`] given the type that `retype` returns for its
/// position and field.
pub fn retype_children(
    data_type: &DataType,
    retype: impl Fn(usize, &FieldRef) -> DataType,
) -> DataType {
    let child = |(at, field): (usize, &FieldRef)| {
        FieldRef::new(field.as_ref().clone().with_data_type(retype(at, field)))
    };
    match data_type {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().enumerate().map(child).collect())
        }
        DataType::List(item) => DataType::List(child((0, item))),
        DataType::LargeList(item) => DataType::LargeList(child((0, item))),
        DataType::FixedSizeList(item, width) => DataType::FixedSizeList(child((0, item)), *width),
        DataType::Map(entries, sorted) => DataType::Map(child((0, entries)), *sorted),
        other => other.clone(),
    }
}
