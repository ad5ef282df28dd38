//! The columns that can be searched by their words.

use arrow_array::{Array, LargeStringArray, cast::AsArray};
use arrow_schema::DataType;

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

/// The text of each row. That of a list is its items with spaces between.
pub(crate) fn texts(column: &dyn Array) -> Result<LargeStringArray> {
    if item_type(column.data_type()).is_none() {
        return Ok(arrow_cast::cast(column, &DataType::LargeUtf8)?.as_string().clone());
    }
    let lists = arrow_cast::cast(column, &DataType::new_large_list(DataType::LargeUtf8, true))?;
    let joined = |items: &dyn Array| {
        let items = items.as_string::<i64>().iter().flatten().skip_while(|item| item.is_empty());
        items.collect::<Vec<_>>().join(" ")
    };
    Ok(lists.as_list::<i64>().iter().map(|items| Some(joined(&items?))).collect())
}
