//! Cutting nested fields apart, and putting arrays of their parts together.

use arrow_array::{Array, ArrayRef, StructArray, cast::AsArray, make_array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, FieldRef, Fields};
use pennon_format::{Field, schema::children};

use crate::{Error, Result};

/// `field` with only the columns whose ids are `wanted`, if there are any.
pub(super) fn keep(field: &Field, wanted: &dyn Fn(i32) -> bool) -> Option<Field> {
    // A map is not one without both its keys and its values.
    if field.is_single_column() || field.logical_type == "map" {
        let any = wanted(field.id) && field.is_single_column()
            || field.logical_type == "map" && field.walk().any(|below| wanted(below.id));
        return any.then(|| field.clone());
    }
    let children: Vec<_> = field.children.iter().filter_map(|child| keep(child, wanted)).collect();
    (!children.is_empty()).then(|| Field { children, ..field.clone() })
}

/// An array of type `wanted` from `parts`: arrays of the same rows, each with some of its struct
/// children and perhaps others. A child that none has is null. There must be a part.
pub(crate) fn assemble(wanted: &DataType, parts: &[ArrayRef]) -> Result<ArrayRef> {
    let first = &parts[0];
    if first.data_type() == wanted {
        return Ok(first.clone());
    }
    if let DataType::Struct(fields) = wanted {
        return assemble_struct(fields, parts);
    }
    let [item] = children(wanted) else { return Ok(arrow_cast::cast(first, wanted)?) };
    let lists: Vec<_> = parts.iter().map(|part| part.to_data()).collect();
    let items: Vec<_> = lists.iter().map(|list| make_array(list.child_data()[0].clone())).collect();
    if lists[1..].iter().any(|list| list.buffers() != lists[0].buffers())
        || items.iter().any(|other| other.len() != items[0].len())
    {
        return Err(Error::corrupt("two files disagree about the lengths of a column's lists"));
    }
    let items = assemble(item.data_type(), &items)?.into_data();
    let list = lists[0].clone().into_builder().data_type(wanted.clone()).child_data(vec![items]);
    Ok(make_array(list.build()?))
}

fn assemble_struct(fields: &Fields, parts: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = parts[0].len();
    let child = |field: &FieldRef| {
        let found = parts.iter().filter_map(|part| part.as_struct().column_by_name(field.name()));
        match &found.cloned().collect::<Vec<_>>()[..] {
            [] => Ok(new_null_array(field.data_type(), rows)),
            found => assemble(field.data_type(), found),
        }
    };
    let children = fields.iter().map(child).collect::<Result<_>>()?;
    // A struct is there if any of its files says so.
    let valid = parts.iter().map(|part| part.nulls().map(|nulls| nulls.inner().clone()));
    let valid = valid.reduce(|a, b| Some(&a? | &b?)).flatten().map(NullBuffer::new);
    let whole = StructArray::try_new_with_length(fields.clone(), children, valid, rows)?;
    Ok(std::sync::Arc::new(whole))
}
