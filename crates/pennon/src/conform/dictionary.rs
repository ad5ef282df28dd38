//! Conversions to and from dictionaries, and between their key widths.

use crate::Result;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, cast::AsArray, make_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::{
    shared::trimmed,
    target::{Fitted, Target, present},
};

/// A dictionary's values, row by row. Text becomes views, so that repeats are not copied.
pub(super) fn expand(target: &Target, array: &ArrayRef) -> Result<ArrayRef> {
    let array = trimmed(array)?;
    let dictionary = array.as_any_dictionary();
    let values = dictionary.values();
    let values = match values.data_type() {
        _ if values.is_empty() => {
            return Ok(arrow_array::new_null_array(values.data_type(), array.len()));
        }
        DataType::Utf8 | DataType::LargeUtf8 => target.cast(values, &DataType::Utf8View)?,
        DataType::Binary | DataType::LargeBinary => target.cast(values, &DataType::BinaryView)?,
        _ => values.clone(),
    };
    arrow_select::take::take(&values, dictionary.keys(), None).map_err(|error| target.failed(error))
}

/// Any array as a dictionary with keys of type `key`.
pub(super) fn encode(target: &Target, key: &DataType, array: &ArrayRef) -> Result<Fitted> {
    let values = &target.children[0];
    let Some(dictionary) = array.as_any_dictionary_opt() else {
        return encode_plain(target, key, array);
    };
    let fits = values.passes(dictionary.values().data_type());
    let array = &if fits { array.clone() } else { trimmed(array)? };
    let dictionary = array.as_any_dictionary();
    let fitted = values.convert(dictionary.values())?;
    if fitted.faults.is_empty() {
        let same_keys = dictionary.keys().data_type() == key;
        if same_keys && ArrayRef::ptr_eq(&fitted.array, dictionary.values()) {
            return Ok(array.clone().into());
        }
        let (rekeyed, lost) = assemble(target, key, dictionary.keys(), &fitted.array)?;
        if lost.count_set_bits() == 0 {
            return Ok(rekeyed.into());
        }
    }
    // The values that do not fit, or that use up the keys, may be ones that no row refers to.
    encode_plain(target, key, &expand(target, array)?)
}

fn encode_plain(target: &Target, key: &DataType, array: &ArrayRef) -> Result<Fitted> {
    let Fitted { array: plain, faults } = target.children[0].convert(array)?;
    let value_type = target.children[0].data_type();
    let plain = target.cast(&plain, value_type)?;
    if value_type == &DataType::Boolean {
        // Arrow cannot pack these, and they are their own keys.
        let both: ArrayRef = Arc::new(BooleanArray::from(vec![false, true]));
        return Ok(Fitted { array: assemble(target, key, &plain, &both)?.0, faults });
    }
    let wide = DataType::Dictionary(Box::new(DataType::Int64), Box::new(value_type.clone()));
    let wide = target.cast(&plain, &wide)?;
    let wide = wide.as_any_dictionary();
    let (array, lost) = assemble(target, key, wide.keys(), wide.values())?;
    let mut fitted = Fitted { array, faults };
    fitted.mark(target, lost, || {
        format!("there are more distinct values than the table's {key} dictionary keys can count")
    });
    Ok(fitted)
}

/// A dictionary with `keys` cast to `key`, and the rows whose key is too large for that.
fn assemble(
    target: &Target,
    key: &DataType,
    keys: &dyn Array,
    values: &ArrayRef,
) -> Result<(ArrayRef, BooleanBuffer)> {
    let narrowed = target.cast(keys, key)?;
    let lost = &present(keys) & &!&present(&narrowed);
    let data_type = DataType::Dictionary(key.clone().into(), values.data_type().clone().into());
    let builder = narrowed.into_data().into_builder().data_type(data_type);
    let data = builder.child_data(vec![values.to_data()]).build();
    Ok((make_array(data.map_err(|error| target.failed(error))?), lost))
}
