//! Changes to a type at every depth, for file formats that lack some of Arrow's types.

use arrow_schema::DataType;
use pennon_format::schema::retype_children;

/// The type with `change` applied to it and to each type inside it.
pub(crate) fn throughout(data_type: &DataType, change: &dyn Fn(DataType) -> DataType) -> DataType {
    change(retype_children(data_type, |_, child| throughout(child.data_type(), change)))
}

/// The type of a dictionary's values, and any other type as it is.
pub(crate) fn expanded(data_type: DataType) -> DataType {
    if let DataType::Dictionary(_, values) = data_type { *values } else { data_type }
}
