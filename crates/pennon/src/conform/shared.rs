//! Working on a few rows without copying the large dictionary that they share with many others.

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use arrow_select::dictionary::garbage_collect_any_dictionary;
use pennon_format::schema::{children, retype_children};

use crate::Result;

fn has_dictionary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(..))
        || children(data_type).iter().any(|child| has_dictionary(child.data_type()))
}

/// `data` over other children, whose types it takes.
fn with_children(data: &ArrayData, new: Vec<ArrayData>) -> Result<ArrayData> {
    let data_type = retype_children(data.data_type(), |at, _| new[at].data_type().clone());
    Ok(data.clone().into_builder().data_type(data_type).child_data(new).build()?)
}

/// `array` without the unused entries of any dictionary that is far longer than its rows. Do this
/// before converting a dictionary, which would otherwise be converted whole for each batch.
pub(crate) fn trimmed(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_any_dictionary_opt() {
        Some(rows) if rows.values().len() > 1024.max(4 * rows.len()) => {
            Ok(garbage_collect_any_dictionary(rows)?)
        }
        None if has_dictionary(array.data_type()) => {
            let data = array.to_data();
            let child = |child: &ArrayData| Ok(trimmed(&make_array(child.clone()))?.to_data());
            let new = data.child_data().iter().map(child).collect::<Result<_>>()?;
            Ok(make_array(with_children(&data, new)?))
        }
        _ => Ok(array.clone()),
    }
}

/// Arrow's `interleave`, which by itself copies a dictionary once for each array that shares it.
pub(crate) fn interleave(arrays: &[&dyn Array], picks: &[(usize, usize)]) -> Result<ArrayRef> {
    if !has_dictionary(arrays[0].data_type()) {
        return Ok(arrow_select::interleave::interleave(arrays, picks)?);
    }
    let whole: Vec<_> = arrays.iter().map(|array| array.to_data()).collect();
    let bare: Vec<_> = without_shared(&whole)?.into_iter().map(make_array).collect();
    let bare: Vec<&dyn Array> = bare.iter().map(AsRef::as_ref).collect();
    let picked = arrow_select::interleave::interleave(&bare, picks)?;
    Ok(make_array(with_shared(picked.to_data(), &whole[0])?))
}

/// The arrays with bare keys wherever they all have the same dictionary.
fn without_shared(arrays: &[ArrayData]) -> Result<Vec<ArrayData>> {
    let first = &arrays[0];
    if let DataType::Dictionary(key, _) = first.data_type() {
        if !arrays.iter().all(|array| array.child_data()[0].ptr_eq(&first.child_data()[0])) {
            return Ok(arrays.to_vec());
        }
        let keys = |array: &ArrayData| {
            let keys = array.clone().into_builder().data_type((**key).clone());
            Ok(keys.child_data(Vec::new()).build()?)
        };
        return arrays.iter().map(keys).collect();
    } else if !has_dictionary(first.data_type()) {
        return Ok(arrays.to_vec());
    }
    let mut new = vec![Vec::new(); arrays.len()];
    for at in 0..first.child_data().len() {
        let same: Vec<_> = arrays.iter().map(|array| array.child_data()[at].clone()).collect();
        new.iter_mut().zip(without_shared(&same)?).for_each(|(own, child)| own.push(child));
    }
    arrays.iter().zip(new).map(|(array, new)| with_children(array, new)).collect()
}

/// `bare` with those dictionaries of `like` that it lacks.
fn with_shared(bare: ArrayData, like: &ArrayData) -> Result<ArrayData> {
    match like.data_type() {
        wanted if wanted == bare.data_type() => Ok(bare),
        wanted @ DataType::Dictionary(..) => {
            let whole = bare.into_builder().data_type(wanted.clone());
            Ok(whole.child_data(like.child_data().to_vec()).build()?)
        }
        _ => {
            let pairs = bare.child_data().iter().cloned().zip(like.child_data());
            let new = pairs.map(|(bare, like)| with_shared(bare, like)).collect::<Result<_>>()?;
            with_children(&bare, new)
        }
    }
}
