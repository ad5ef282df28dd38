//! Changes to a type at every depth, for file formats that lack some of Arrow's types.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use pennon_format::schema::{retype_children, with_children};

/// The type with `change` applied to it and to each type inside it.
pub(crate) fn throughout(data_type: &DataType, change: &dyn Fn(DataType) -> DataType) -> DataType {
    change(retype_children(data_type, |_, child| throughout(child.data_type(), change)))
}

/// The schema with `change` applied to every field, in order and from the inside out.
pub(crate) fn each_field(schema: &Schema, change: &mut dyn FnMut(Field) -> Field) -> SchemaRef {
    fn visit(field: &FieldRef, change: &mut dyn FnMut(Field) -> Field) -> FieldRef {
        let inner = with_children(field.data_type(), |_, child| visit(child, change));
        Arc::new(change(field.as_ref().clone().with_data_type(inner)))
    }
    let fields: Vec<_> = schema.fields().iter().map(|field| visit(field, change)).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// The type of a dictionary's values, and any other type as it is.
pub(crate) fn expanded(data_type: DataType) -> DataType {
    if let DataType::Dictionary(_, values) = data_type { *values } else { data_type }
}
