//! Fits structs, lists and maps: matches their children, and lifts the children's faults to rows.

use std::{collections::HashMap, ops::Range, sync::Arc};

use crate::Result;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, GenericListViewArray, MapArray,
    OffsetSizeTrait, StructArray, cast::AsArray,
};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields};

use super::{
    mismatch,
    target::{Fault, Fitted, Target, present},
};

/// For each target, the index of the given field of its name. `parent` is empty at the top.
pub(super) fn by_name(
    targets: &[Target],
    given: &Fields,
    parent: &str,
) -> Result<Vec<Option<usize>>> {
    let path =
        |name: &str| if parent.is_empty() { name.into() } else { format!("{parent}.{name}") };
    let position: HashMap<&str, usize> =
        targets.iter().enumerate().map(|(at, target)| (target.field.name().as_str(), at)).collect();
    let mut indices = vec![None; targets.len()];
    for (index, field) in given.iter().enumerate() {
        let Some(&at) = position.get(field.name().as_str()) else {
            let known: Vec<&str> = targets.iter().take(20).map(|t| t.path.as_str()).collect();
            let more = if targets.len() > known.len() { ", ..." } else { "" };
            return Err(mismatch(format!(
                "column '{}' is not in the table's schema, which has: {}{more}",
                path(field.name()),
                known.join(", ")
            )));
        };
        if indices[at].replace(index).is_some() {
            return Err(mismatch(format!("column '{}' is given twice", path(field.name()))));
        }
    }
    let required = |(target, index): &(&Target, &Option<usize>)| {
        index.is_none() && !target.field.is_nullable()
    };
    match targets.iter().zip(&indices).find(required) {
        Some((target, _)) => Err(mismatch(format!(
            "column '{}' is missing from the data, and is not nullable in the table's schema",
            target.path
        ))),
        None => Ok(indices),
    }
}

pub(super) fn structure(target: &Target, array: &ArrayRef) -> Result<Option<Fitted>> {
    let Some(given) = array.as_struct_opt() else { return Ok(None) };
    let indices = by_name(&target.children, given.fields(), &target.path)?;
    fit_children(target, array, &indices).map(Some)
}

fn fit_children(target: &Target, array: &ArrayRef, indices: &[Option<usize>]) -> Result<Fitted> {
    let given = array.as_struct();
    let mut columns = Vec::with_capacity(indices.len());
    let mut faults = Vec::new();
    for (child, index) in target.children.iter().zip(indices) {
        let fitted = match index {
            Some(index) => child.fit(given.column(*index))?,
            None => child.nulls(given.len()).into(),
        };
        columns.push(fitted.array);
        faults.extend(fitted.faults);
    }
    let faults = lift(faults, array, |row| row..row + 1);
    let same = |at: usize| indices[at] == Some(at) && Arc::ptr_eq(&columns[at], given.column(at));
    if (0..indices.len()).all(same) {
        return Ok(Fitted { array: array.clone(), faults });
    }
    let fields = target.children.iter().zip(&columns).map(|(t, c)| t.field_for(c)).collect();
    let nulls = given.nulls().cloned();
    let rebuilt = StructArray::try_new_with_length(fields, columns, nulls, given.len());
    Ok(Fitted { array: Arc::new(rebuilt.map_err(|error| target.failed(error))?), faults })
}

/// The faults of the rows of `parent` that are not null and have a faulty item.
fn lift(
    faults: Vec<Fault>,
    parent: &dyn Array,
    items: impl Fn(usize) -> Range<usize>,
) -> Vec<Fault> {
    let lifted = faults.into_iter().map(|fault| {
        let rows = BooleanBuffer::collect_bool(parent.len(), |row| {
            parent.is_valid(row) && items(row).any(|item| fault.rows.value(item))
        });
        Fault { rows, ..fault }
    });
    lifted.filter(|fault| fault.rows.count_set_bits() > 0).collect()
}

type Rebuild<'a> = Box<dyn Fn(FieldRef, ArrayRef) -> Built + 'a>;
type Built = std::result::Result<ArrayRef, ArrowError>;

/// A list of any form, taken apart.
pub(crate) struct Lists<'a> {
    /// The items, less those that a slice has cut off where that is easy to tell.
    pub items: ArrayRef,
    /// Where in `items` a row's are.
    pub range: Box<dyn Fn(usize) -> Range<usize> + 'a>,
    /// The same lists over other items.
    pub rebuild: Rebuild<'a>,
}

impl<'a> Lists<'a> {
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        Some(match array.data_type() {
            DataType::List(_) => Self::of_offsets(array.as_list::<i32>()),
            DataType::LargeList(_) => Self::of_offsets(array.as_list::<i64>()),
            DataType::ListView(_) => Self::of_views(array.as_list_view::<i32>()),
            DataType::LargeListView(_) => Self::of_views(array.as_list_view::<i64>()),
            DataType::FixedSizeList(..) => Self::of_fixed(array.as_fixed_size_list()),
            DataType::Map(..) => Self::of_map(array.as_map()),
            _ => return None,
        })
    }

    fn of_offsets<O: OffsetSizeTrait>(list: &'a GenericListArray<O>) -> Self {
        Self::trimmed(list.offsets(), list.values(), move |field, offsets, items| {
            Ok(Arc::new(GenericListArray::try_new(field, offsets, items, list.nulls().cloned())?))
        })
    }

    fn of_map(map: &'a MapArray) -> Self {
        Self::trimmed(map.offsets(), map.entries(), move |field, offsets, entries| {
            let entries = entries.as_struct().clone();
            Ok(Arc::new(MapArray::try_new(field, offsets, entries, map.nulls().cloned(), false)?))
        })
    }

    fn trimmed<O: OffsetSizeTrait>(
        offsets: &'a OffsetBuffer<O>,
        items: &dyn Array,
        build: impl Fn(FieldRef, OffsetBuffer<O>, ArrayRef) -> Built + 'a,
    ) -> Self {
        let first = offsets[0];
        let at = move |row: usize| (offsets[row] - first).as_usize();
        Self {
            items: items.slice(first.as_usize(), at(offsets.len() - 1)),
            range: Box::new(move |row| at(row)..at(row + 1)),
            rebuild: Box::new(move |field, items| {
                build(field, OffsetBuffer::new(offsets.iter().map(|&o| o - first).collect()), items)
            }),
        }
    }

    fn of_views<O: OffsetSizeTrait>(list: &'a GenericListViewArray<O>) -> Self {
        let (offsets, sizes) = (list.offsets(), list.sizes());
        Self {
            items: list.values().clone(),
            range: Box::new(|row| offsets[row].as_usize()..(offsets[row] + sizes[row]).as_usize()),
            rebuild: Box::new(|field, items| {
                let (offsets, sizes, nulls) =
                    (offsets.clone(), sizes.clone(), list.nulls().cloned());
                Ok(Arc::new(GenericListViewArray::try_new(field, offsets, sizes, items, nulls)?))
            }),
        }
    }

    fn of_fixed(list: &'a FixedSizeListArray) -> Self {
        let width = list.value_length();
        Self {
            items: list.values().clone(),
            range: Box::new(move |row| row * width as usize..(row + 1) * width as usize),
            rebuild: Box::new(move |field, items| {
                let (nulls, rows) = (list.nulls().cloned(), list.len());
                Ok(Arc::new(FixedSizeListArray::try_new_with_length(
                    field, width, items, nulls, rows,
                )?))
            }),
        }
    }

    /// `array`, which these lists came from, with its items fitted.
    fn with(&self, target: &Target, array: &ArrayRef, items: Fitted) -> Result<Fitted> {
        let faults = lift(items.faults, array, &self.range);
        if Arc::ptr_eq(&items.array, &self.items) {
            return Ok(Fitted { array: array.clone(), faults });
        }
        let rebuilt = (self.rebuild)(target.children[0].field_for(&items.array), items.array);
        Ok(Fitted { array: rebuilt.map_err(|error| target.failed(error))?, faults })
    }
}

/// Lists keep their form, which the file writer converts as it goes.
pub(super) fn list(target: &Target, array: &ArrayRef) -> Result<Option<Fitted>> {
    let lists = Lists::of(array).filter(|_| !matches!(array.data_type(), DataType::Map(..)));
    let (Some(lists), [item]) = (lists, target.children.as_slice()) else { return Ok(None) };
    let mut fitted = lists.with(target, array, item.fit(&lists.items)?)?;
    match (array.data_type(), target.data_type()) {
        (DataType::FixedSizeList(_, given), DataType::FixedSizeList(_, width))
            if given != width =>
        {
            return Err(mismatch(format!(
                "column '{}': the data has lists of width {given}, but the table has width {width}",
                target.path
            )));
        }
        (DataType::FixedSizeList(..), _) => {}
        (_, DataType::FixedSizeList(_, width)) => {
            let ragged = |row| (lists.range)(row).len() != *width as usize;
            let rows = &BooleanBuffer::collect_bool(array.len(), ragged) & &present(array);
            let length = rows.set_indices().next().map_or(0, |row| (lists.range)(row).len());
            fitted.mark(target, rows, || {
                format!("a list of length {length}, but the table's lists have width {width}")
            });
        }
        _ => {}
    }
    Ok(Some(fitted))
}

/// Keys and values are matched by position, as libraries name them differently.
pub(super) fn map(target: &Target, array: &ArrayRef) -> Result<Option<Fitted>> {
    let Some(array) = as_map(target, array)? else { return Ok(None) };
    let lists = Lists::of_map(array.as_map());
    let entries = fit_children(&target.children[0], &lists.items, &[Some(0), Some(1)])?;
    lists.with(target, &array, entries).map(Some)
}

/// A map as it is, or one made of a list of pairs, which is how Polars may hold it.
fn as_map(target: &Target, array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let item = match array.data_type() {
        DataType::Map(..) => return Ok(Some(array.clone())),
        DataType::List(item) | DataType::LargeList(item) => item,
        _ => return Ok(None),
    };
    let DataType::Struct(pair) = item.data_type() else { return Ok(None) };
    let [key, value] = &pair[..] else { return Ok(None) };
    let list = target.cast(array, &DataType::List(item.clone()))?;
    let (_, offsets, pairs, nulls) = list.as_list::<i32>().clone().into_parts();
    let fields = Fields::from(vec![key.as_ref().clone().with_nullable(false), (**value).clone()]);
    let entries = arrow_schema::Field::new_struct("entries", fields.clone(), false);
    let map = StructArray::try_new(fields, pairs.as_struct().columns().to_vec(), None)
        .and_then(|pairs| MapArray::try_new(entries.into(), offsets, pairs, nulls, false));
    Ok(Some(Arc::new(map.map_err(|error| target.failed(error))?)))
}
