//! A schema that a caller gives for a table that keeps its files.

use std::collections::{HashMap, HashSet};

use pennon_format::{Field, Schema};

use crate::{Error, Result, manifest::Manifest};

/// A field, after those that it lies within.
pub(super) type Chain<'a> = Vec<&'a Field>;

/// Every field that is not inside a single column, parents first.
pub(super) fn chains(schema: &Schema) -> Vec<Chain<'_>> {
    fn add<'a>(fields: &'a [Field], above: &[&'a Field], all: &mut Vec<Chain<'a>>) {
        for field in fields {
            let chain = [above, &[field]].concat();
            all.push(chain.clone());
            if !field.is_single_column() {
                add(&field.children, &chain, all);
            }
        }
    }
    let mut all = Vec::new();
    add(&schema.fields, &[], &mut all);
    all
}

/// What decides how a field's own values are stored, in a table's schema or in a file's.
pub(crate) fn storage(field: &Field) -> (&str, bool, Option<i32>) {
    match field.logical_type.trim_end_matches(".struct") {
        _ if field.is_blob_v1() => ("blob", false, None),
        _ if field.is_blob_v2() => ("blob v2", false, None),
        name => (name, field.is_packed(), field.list_width()),
    }
}

pub(super) fn is_stored_alike(a: &Field, b: &Field) -> bool {
    let has_parts = a.is_packed() && !a.is_blob();
    storage(a) == storage(b) && (!has_parts || a.walk().map(storage).eq(b.walk().map(storage)))
}

/// Fails unless every field of `new` either means what it did, or has an id that nothing stored
/// has. Gives the columns in which something no longer takes nulls, or is new and takes none.
pub(super) fn stricter_columns(base: &Manifest, new: &Schema) -> Result<HashSet<i32>> {
    if new.fields.is_empty() {
        return Err(Error::invalid("a table needs at least one column"));
    }
    let ids = |chain: &Chain| chain.iter().map(|field| field.id).collect::<Vec<_>>();
    let old = chains(&base.schema);
    let old: HashMap<_, _> = old.iter().map(|chain| (chain[chain.len() - 1].id, chain)).collect();
    let (first_free, mut stricter) = (base.next_field_id(), HashSet::new());
    for chain in chains(new) {
        let field = chain[chain.len() - 1];
        let refuse = |why: &str| {
            Err(Error::invalid(format!(
                "the schema gives {:?} the id {}, {why}. Start from the table's own schema with \
                 its ids, or from the one that a fragment's new columns came with",
                field.name, field.id
            )))
        };
        let is_stricter = match old.get(&field.id) {
            None if field.id < first_free => return refuse("which another field has had"),
            None => {
                !field.nullable && chain.iter().rev().nth(1).is_none_or(|it| it.id < first_free)
            }
            Some(before) => {
                let was = before[before.len() - 1];
                let is_same = ids(before) == ids(&chain) && is_stored_alike(was, field);
                if !is_same || was.categories() != field.categories() {
                    return refuse("which is that of a field of another type or place");
                }
                let depth = if field.is_single_column() { usize::MAX } else { 1 };
                was.walk().zip(field.walk()).take(depth).any(|(a, b)| a.nullable && !b.nullable)
            }
        };
        stricter.extend(is_stricter.then_some(chain[0].id));
    }
    Ok(stricter)
}
