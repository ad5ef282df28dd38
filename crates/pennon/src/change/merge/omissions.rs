//! What each batch of a source leaves out: columns, or fields of structs. An updated row keeps its
//! values there.

use std::{collections::HashSet, sync::Arc};

use arrow_array::{Array, ArrayRef, StructArray, cast::AsArray};
use arrow_schema::{DataType, Fields};
use pennon_format::{
    Field, Schema,
    schema::{children, given_children},
};

use crate::{Error, ErrorKind, Result, conform::shared::interleave};

/// The fields that one batch leaves out.
#[derive(Debug, Default)]
pub(super) struct Omitted {
    /// Their ids. What lies within them is not listed.
    ids: HashSet<i32>,
    /// One that is inside a list or a map, whose new items have no old values.
    in_list: Option<i32>,
}

impl Omitted {
    pub fn of(columns: &Schema, given: &arrow_schema::Schema) -> Self {
        let mut omitted = Self::default();
        omitted.add(&columns.fields, given.fields(), false);
        omitted
    }

    fn add(&mut self, fields: &[Field], given: &Fields, in_list: bool) {
        for (at, field) in fields.iter().enumerate() {
            let in_place = given.get(at).filter(|it| *it.name() == field.name);
            match in_place.or_else(|| Some(given.find(&field.name)?.1)) {
                Some(given) => self.add_within(field, given.data_type(), in_list),
                None if in_list => self.in_list = Some(field.id),
                None => drop(self.ids.insert(field.id)),
            }
        }
    }

    fn add_within(&mut self, field: &Field, given: &DataType, in_list: bool) {
        let item = match given {
            _ if field.is_blob() => return,
            DataType::Struct(given) => return self.add(&field.children, given, in_list),
            other => given_children(other).first(),
        };
        let (Some(item), [own]) = (item, &field.children[..]) else { return };
        if field.logical_type != "map" {
            return self.add_within(own, item.data_type(), true);
        }
        for (own, given) in own.children.iter().zip(children(item.data_type())) {
            self.add_within(own, given.data_type(), true);
        }
    }

    /// Whether it leaves out any of `field`.
    pub fn touches(&self, field: &Field) -> bool {
        !self.ids.is_empty() && field.walk().any(|below| self.ids.contains(&below.id))
    }

    pub fn check_updatable(&self, table: &Schema) -> Result<()> {
        let Some(path) = self.in_list.and_then(|id| table.path_of(id)) else { return Ok(()) };
        let message = format!(
            "the source leaves out {path:?}, which cannot be kept because its list is replaced; \
             give that field, as nulls if those are meant"
        );
        Err(Error::new(ErrorKind::SchemaMismatch, message))
    }
}

/// `new`, with the values of `old` wherever a row's batch left them out. Both have one type, in
/// which the fields of structs may be null.
pub(super) fn filled(
    field: &Field,
    new: &ArrayRef,
    old: &ArrayRef,
    rows: &[&Omitted],
) -> Result<ArrayRef> {
    let mut new = new.clone();
    if let Some(parent) = new.as_struct_opt().filter(|_| !field.is_blob()) {
        let pairs = parent.columns().iter().zip(old.as_struct().flatten().1);
        let below = field.children.iter().zip(pairs);
        let below = below.map(|(field, (new, old))| filled(field, new, &old, rows));
        let (fields, nulls) = (parent.fields().clone(), parent.nulls().cloned());
        let below = below.collect::<Result<_>>()?;
        new = Arc::new(StructArray::try_new_with_length(fields, below, nulls, rows.len())?);
    }
    let keeps = rows.iter().map(|omitted| usize::from(omitted.ids.contains(&field.id)));
    let picks: Vec<_> = keeps.zip(0..).collect();
    match picks.iter().filter(|(side, _)| *side == 1).count() {
        0 => Ok(new),
        kept if kept == rows.len() => Ok(old.clone()),
        _ => interleave(&[&new, old], &picks),
    }
}
