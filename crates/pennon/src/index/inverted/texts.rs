//! The fields that can be searched by their words.

use arrow_array::{Array, LargeStringArray, cast::AsArray};
use arrow_schema::DataType;
use pennon_format::Field;

use crate::Result;

fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => Some(item.data_type()),
        _ => None,
    }
}

/// Text, or lists of it.
pub(crate) fn holds_text(data_type: &DataType) -> bool {
    item_type(data_type).unwrap_or(data_type).is_string()
}

/// Whether [`texts`] can reach a field below these: structs, and lists of them.
pub(crate) fn lead_to_text(above: &[&Field]) -> bool {
    let is_list = |own: &Field| own.stored_type().is_ok_and(|it| item_type(&it).is_some());
    above.iter().all(|own| own.is_struct() || is_list(own))
        && above.last().is_none_or(|own| own.is_struct())
}

/// The text of each row of a column that is cut down to one field. That of a list is its items with
/// spaces between.
pub(crate) fn texts(column: &dyn Array) -> Result<LargeStringArray> {
    if let Some(structs) = column.as_struct_opt() {
        return texts(&structs.flatten().1[0]);
    }
    let Some(item) = item_type(column.data_type()) else {
        return Ok(arrow_cast::cast(column, &DataType::LargeUtf8)?.as_string().clone());
    };
    let lists = arrow_cast::cast(column, &DataType::new_large_list(item.clone(), true))?;
    let lists = lists.as_list::<i64>();
    let (items, ends) = (texts(lists.values())?, lists.value_offsets());
    let joined = |row: usize| {
        let own = (ends[row] as usize..ends[row + 1] as usize).filter(|at| items.is_valid(*at));
        let own = own.map(|at| items.value(at)).skip_while(|item| item.is_empty());
        lists.is_valid(row).then(|| own.collect::<Vec<_>>().join(" "))
    };
    Ok((0..lists.len()).map(joined).collect())
}
