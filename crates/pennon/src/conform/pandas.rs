//! What pyarrow notes of a pandas frame in a schema's metadata: each column's dtype, and which
//! are the index. `to_pandas` obeys it, so it must follow every change to the columns.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

pub(crate) const KEY: &str = "pandas";

/// What has become of a column.
pub(crate) enum Fate<'a> {
    Same,
    Renamed(&'a str),
    Retyped,
    Gone,
}

/// The note as it holds after a change, or `None` if it cannot be read.
pub(crate) fn follow<'a>(
    text: &str,
    fate: impl Fn(&str) -> Fate<'a>,
    has_new_names: bool,
) -> Option<String> {
    let before: Value = serde_json::from_str(text).ok()?;
    let mut note = before.clone();
    note.get_mut("columns")?.as_array_mut()?.retain_mut(|column| {
        let name = column.get("field_name").or(column.get("name")).and_then(Value::as_str);
        let changes = match name.map_or(Fate::Same, &fate) {
            Fate::Same => return true,
            Fate::Gone => return false,
            Fate::Renamed(name) => json!({"name": name, "field_name": name}),
            Fate::Retyped => {
                json!({"pandas_type": "object", "numpy_type": "object", "metadata": null})
            }
        };
        if let (Value::Object(column), Value::Object(changes)) = (column, changes) {
            column.extend(changes);
        }
        true
    });
    note.get_mut("index_columns")?.as_array_mut()?.retain_mut(|level| {
        match level.as_str().map_or(Fate::Same, &fate) {
            Fate::Gone => return false,
            Fate::Renamed(name) => *level = name.into(),
            Fate::Same | Fate::Retyped => {}
        }
        true
    });
    // Labels that were numbers or tuples are parsed back from the names, and a new name is neither.
    let are_texts = |levels: &Vec<Value>| match &levels[..] {
        [level] => ["unicode", "string", "object"].iter().any(|text| level["pandas_type"] == *text),
        _ => false,
    };
    if let Some(levels) = note.get_mut("column_indexes").and_then(Value::as_array_mut)
        && has_new_names
        && !are_texts(levels)
    {
        levels.clear();
    }
    Some(if note == before { text.into() } else { note.to_string() })
}

/// Brings the note of `new` up to date. It is the schema that a change has made of `old`.
pub(crate) fn carry(old: &pennon_format::Schema, new: &mut pennon_format::Schema) {
    let Some(text) = new.metadata.remove(KEY) else { return };
    let (old_names, new_names) = (old.by_name(), new.by_name());
    let new_ids: HashMap<_, _> = new.fields.iter().map(|field| (field.id, field)).collect();
    let old_ids: HashSet<_> = old.fields.iter().map(|field| field.id).collect();
    let fate = |name: &str| {
        let Some(was) = old_names.get(name) else { return Fate::Gone };
        match (new_ids.get(&was.id), new_names.get(name)) {
            (Some(now), _) if now.children != was.children && now.name == name => Fate::Retyped,
            (Some(now), _) if now.children != was.children => Fate::Gone,
            (Some(now), _) if now.name == name => Fate::Same,
            (Some(now), _) => Fate::Renamed(&now.name),
            (None, Some(now)) if !old_ids.contains(&now.id) => Fate::Retyped,
            (None, _) => Fate::Gone,
        }
    };
    let has_new_names = new_names.keys().any(|name| !old_names.contains_key(name));
    let note = str::from_utf8(&text).ok().and_then(|text| follow(text, fate, has_new_names));
    new.metadata.extend(note.map(|note| (KEY.into(), note.into_bytes())));
}
