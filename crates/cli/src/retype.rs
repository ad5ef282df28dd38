//! Changes to a type at every depth, for file formats that lack some of Arrow's types.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};

/// The type with `change` applied to it and to each type inside it.
pub(crate) fn throughout(data_type: &DataType, change: &dyn Fn(DataType) -> DataType) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(throughout(field.data_type(), change)))
    };
    change(match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, width) => DataType::FixedSizeList(inner(item), *width),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        other => other.clone(),
    })
}

/// The type of a dictionary's values, and any other type as it is.
pub(crate) fn expanded(data_type: DataType) -> DataType {
    if let DataType::Dictionary(_, values) = data_type { *values } else { data_type }
}
