//! Adding fields to the structs that a table has.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, StructArray, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::Field;

use crate::{Error, Result};

pub(super) fn already_there(name: &str) -> Error {
    Error::invalid(format!("the table already has a column or field {name:?}"))
}

/// Adds `new` to `fields`, descending into the structs that both have.
pub(super) fn graft(
    fields: &mut Vec<pennon_format::Field>,
    new: Vec<pennon_format::Field>,
    next_id: &mut i32,
    all_null: bool,
) -> Result<()> {
    let is_plain_list = |field: &pennon_format::Field| {
        field.is_list() && field.logical_type != "map" && field.children.len() == 1
    };
    let positions: HashMap<_, _> = fields.iter().map(|old| old.name.clone()).zip(0..).collect();
    for mut field in new {
        let Some(mut old) = positions.get(&field.name).map(|&at: &usize| &mut fields[at]) else {
            if all_null && !field.nullable {
                return Err(Error::invalid(format!(
                    "the all-null column {:?} must be nullable",
                    field.name
                )));
            }
            *next_id = field.assign_ids(*next_id);
            fields.push(field);
            continue;
        };
        let name = field.name.clone();
        if !all_null && is_plain_list(old) && field.walk().any(|below| below.is_struct()) {
            return Err(Error::unsupported(format!(
                "the structs in the lists of {name:?} can gain only fields of nulls"
            )));
        }
        while is_plain_list(old) && is_plain_list(&field) {
            (old, field) = (&mut old.children[0], field.children.remove(0));
        }
        if !old.is_struct() || !field.is_struct() || old.is_single_column() {
            return Err(already_there(&name));
        }
        graft(&mut old.children, field.children, next_id, all_null)?;
    }
    Ok(())
}

/// The batches of `new`, with their structs joined to the same rows and columns of `old`.
pub(super) fn extended(
    mut new: impl Iterator<Item = Result<RecordBatch>>,
    mut old: impl Iterator<Item = Result<RecordBatch>>,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rests = [None, None];
    let mut next = move || {
        let Some(added) = rests[0].take().map(Ok).or_else(|| new.next()).transpose()? else {
            return Ok(None);
        };
        // Rows beyond the table's are passed on, to be counted.
        let Some(had) = rests[1].take().map(Ok).or_else(|| old.next()).transpose()? else {
            return Ok(Some(added));
        };
        let rows = added.num_rows().min(had.num_rows());
        rests = [&added, &had].map(|batch: &RecordBatch| {
            (batch.num_rows() > rows).then(|| batch.slice(rows, batch.num_rows() - rows))
        });
        let [had, added] = [had, added].map(|it| Arc::new(StructArray::from(it.slice(0, rows))));
        Ok(Some(joined(had, added)?.as_struct().into()))
    };
    std::iter::from_fn(move || next().transpose())
}

/// A struct with the fields of both, which is null where both are.
fn joined(old: ArrayRef, new: ArrayRef) -> Result<ArrayRef> {
    let (Some(old), Some(new)) = (old.as_struct_opt(), new.as_struct_opt()) else { return Ok(old) };
    let named = |array: &StructArray| {
        let (fields, columns) = array.flatten();
        let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
        names.into_iter().zip(columns)
    };
    let mut children: Vec<_> = named(old).collect();
    for (name, column) in named(new) {
        match children.iter_mut().find(|(known, _)| *known == name) {
            Some((_, own)) => *own = joined(own.clone(), column)?,
            None => children.push((name, column)),
        }
    }
    let nulls = old.nulls().zip(new.nulls()).map(|(a, b)| NullBuffer::new(a.inner() | b.inner()));
    let field = |(name, column): (String, ArrayRef)| {
        (Field::new(name, column.data_type().clone(), true), column)
    };
    let (fields, columns): (Vec<_>, _) = children.into_iter().map(field).unzip();
    Ok(Arc::new(StructArray::try_new_with_length(fields.into(), columns, nulls, old.len())?))
}
