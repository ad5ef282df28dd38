//! Finding the blobs within structs and lists, and putting other arrays in their place.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StructArray, cast::AsArray};
use arrow_schema::{DataType, FieldRef};
use pennon_format::{Field, schema::children};

use crate::{Error, Result, conform::Lists};

/// For each slot of an array, the top-level row that has it; `None` where a null hides it.
pub(super) type Owners = [Option<usize>];

/// Is given each array of blobs, and returns its replacement. Of the field that it returns,
/// only the type and the metadata count.
pub(super) type Replace<'a> =
    dyn FnMut(&Field, &ArrayRef, &Owners) -> Result<(arrow_schema::Field, ArrayRef)> + 'a;

/// `array`, which holds `field` or some of its children and is described by `arrow`, with the
/// blobs in it replaced.
pub(super) fn replace_blobs(
    field: &Field,
    arrow: &FieldRef,
    array: &ArrayRef,
    replace: &mut Replace,
) -> Result<(FieldRef, ArrayRef)> {
    let owners: Vec<_> = (0..array.len()).map(Some).collect();
    descend(field, arrow, array, &owners, replace)
}

/// Calls `visit` with each blob of `array` that no null parent hides: its field, the array and
/// slot that hold it, and its row.
pub(super) fn visit_blobs(
    field: &Field,
    array: &ArrayRef,
    mut visit: impl FnMut(&Field, &ArrayRef, usize, usize) -> Result<()>,
) -> Result<()> {
    let describe = |array: &ArrayRef| arrow_schema::Field::new("", array.data_type().clone(), true);
    let mut each = |field: &Field, blobs: &ArrayRef, owners: &Owners| {
        let mut owned = owners.iter().enumerate().filter_map(|(slot, row)| Some((slot, (*row)?)));
        owned.try_for_each(|(slot, row)| visit(field, blobs, slot, row))?;
        Ok((describe(blobs), blobs.clone()))
    };
    replace_blobs(field, &Arc::new(describe(array)), array, &mut each).map(drop)
}

fn descend(
    field: &Field,
    arrow: &FieldRef,
    array: &ArrayRef,
    owners: &Owners,
    replace: &mut Replace,
) -> Result<(FieldRef, ArrayRef)> {
    if field.is_blob() {
        let (new, array) = replace(field, array, owners)?;
        return Ok((
            Arc::new(new.with_name(arrow.name()).with_nullable(arrow.is_nullable())),
            array,
        ));
    }
    if !field.has_blobs() {
        return Ok((arrow.clone(), array.clone()));
    }
    let shown = owners.iter().enumerate().map(|(slot, row)| row.filter(|_| array.is_valid(slot)));
    let array = within(field, array, &shown.collect::<Vec<_>>(), replace)?;
    Ok((Arc::new(arrow.as_ref().clone().with_data_type(array.data_type().clone())), array))
}

fn within(
    field: &Field,
    array: &ArrayRef,
    owners: &Owners,
    replace: &mut Replace,
) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Struct(fields) if field.is_struct() => {
            let children = fields.iter().zip(array.as_struct().columns()).map(|(arrow, child)| {
                match field.children.iter().find(|own| own.name == *arrow.name()) {
                    Some(own) => descend(own, arrow, child, owners, replace),
                    None => Ok((arrow.clone(), child.clone())),
                }
            });
            let (fields, children): (Vec<_>, _) = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.into(), children, nulls, array.len())?)
        }
        DataType::ListView(item) | DataType::LargeListView(item) => within(
            field,
            &arrow_cast::cast(array, &DataType::LargeList(item.clone()))?,
            owners,
            replace,
        )?,
        other if let (Some(lists), [item]) = (Lists::of(array), children(other)) => {
            let of_row = |(slot, row)| std::iter::repeat_n(row, (lists.range)(slot).len());
            let owners: Vec<_> = owners.iter().copied().enumerate().flat_map(of_row).collect();
            let (item, items) = descend(&field.children[0], item, &lists.items, &owners, replace)?;
            (lists.rebuild)(item, items)?
        }
        other => {
            return Err(Error::invalid(format!(
                "{:?} cannot hold values of type {other}",
                field.name
            )));
        }
    })
}
