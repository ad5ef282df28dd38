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
    if children(data_type).is_empty() {
        return data_type.clone();
    }
    with_children(data_type, |at, field| {
        FieldRef::new(field.as_ref().clone().with_data_type(retype(at, field)))
    })
}

/// Like [`item`], for data as it is given, which may have list views.
pub fn given_item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::ListView(item) | DataType::LargeListView(item) => Some(item),
        other => item(other),
    }
}

/// Like [`children`], with the item of a list view too.
pub fn given_children(data_type: &DataType) -> &[FieldRef] {
    given_item(data_type).map_or_else(|| children(data_type), std::slice::from_ref)
}

/// `data_type` with each of its [`given_children`] replaced, given its position.
pub fn with_children(
    data_type: &DataType,
    mut replace: impl FnMut(usize, &FieldRef) -> FieldRef,
) -> DataType {
    use DataType::*;
    match data_type {
        Struct(fields) => Struct(fields.iter().enumerate().map(|(at, f)| replace(at, f)).collect()),
        List(item) => List(replace(0, item)),
        LargeList(item) => LargeList(replace(0, item)),
        ListView(item) => ListView(replace(0, item)),
        LargeListView(item) => LargeListView(replace(0, item)),
        FixedSizeList(item, width) => FixedSizeList(replace(0, item), *width),
        Map(entries, sorted) => Map(replace(0, entries), *sorted),
        other => other.clone(),
    }
}
