//! Lance schemas: fields with ids, and how they correspond to Arrow's.

mod blob;
mod from_arrow;
mod json;
mod logical_type;
mod message;
mod nesting;
mod path;
#[cfg(test)]
mod tests;
mod to_arrow;

use std::collections::BTreeMap;

pub use json::{from_json, to_json};
pub use message::FieldMessage;
pub use nesting::{children, given_children, given_item, item, retype_children, with_children};
pub use path::{join_path, quote_name, split_path};

use crate::FileVersion;

/// The most levels that a field and its descendants may have.
pub const MAX_DEPTH: usize = 64;
/// The metadata key that names a field's Arrow extension type.
pub const EXTENSION_NAME: &str = "ARROW:extension:name";
const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
/// On a list that stands in for a fixed-size list which Lance cannot hold: the width.
const LIST_WIDTH: &str = "pennon:fixed-size-list";
/// On an ordered dictionary: all its values in their order, as a JSON array of their texts.
pub const CATEGORIES: &str = "pennon:categories";
const PACKED: &str = "lance-encoding:packed";

/// The fields of a table or a file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schema {
    pub fields: Vec<Field>,
    pub metadata: BTreeMap<String, Vec<u8>>,
}

/// A field and its descendants.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub logical_type: String,
    pub nullable: bool,
    pub metadata: BTreeMap<String, Vec<u8>>,
    pub children: Vec<Field>,
    /// The position in the unenforced primary key, from 1; or 0 to be ordered by id.
    pub primary_key: Option<u32>,
    /// The position in the unenforced clustering key, from 1.
    pub clustering_key: Option<u32>,
}

impl Schema {
    /// The top-level field of exactly this name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The field with this id, at any depth.
    pub fn field_by_id(&self, id: i32) -> Option<&Field> {
        self.walk().find(|field| field.id == id)
    }

    /// The field with this id, at any depth.
    pub fn field_by_id_mut(&mut self, id: i32) -> Option<&mut Field> {
        self.fields.iter_mut().find_map(|field| field.descendant_mut(id))
    }

    /// Every field, parents ahead of their children.
    pub fn walk(&self) -> impl Iterator<Item = &Field> {
        walk(&self.fields)
    }

    /// The highest id, or -1 if there are no fields.
    pub fn max_id(&self) -> i32 {
        self.walk().map(|field| field.id).max().unwrap_or(-1)
    }

    /// Renumbers every field from `first`, and returns the next free id.
    pub fn assign_ids(&mut self, first: i32) -> i32 {
        self.fields.iter_mut().fold(first, |next, field| field.assign_ids(next))
    }

    /// The schema as a data file holds it; see [`Field::in_file`].
    pub fn in_file(&self) -> Schema {
        let fields = self.fields.iter().map(Field::in_file).collect();
        Schema { fields, metadata: self.metadata.clone() }
    }

    /// The ids of the fields that own a column in a file of `version`, in column order.
    pub fn column_owners(&self, version: FileVersion) -> Vec<i32> {
        self.fields.iter().flat_map(|field| field.column_owners(version)).collect()
    }
}

impl Field {
    /// This field and its descendants, parents ahead of their children.
    pub fn walk(&self) -> impl Iterator<Item = &Field> {
        walk(std::slice::from_ref(self))
    }

    /// This field or the descendant that has this id.
    pub fn descendant_mut(&mut self, id: i32) -> Option<&mut Field> {
        if self.id == id {
            return Some(self);
        }
        self.children.iter_mut().find_map(|child| child.descendant_mut(id))
    }

    /// Renumbers this field and its descendants from `first`, and returns the next free id.
    pub fn assign_ids(&mut self, first: i32) -> i32 {
        self.id = first;
        self.children.iter_mut().fold(first.saturating_add(1), |next, child| child.assign_ids(next))
    }

    /// The metadata value under `key`, if it is text.
    pub fn setting(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.metadata.get(key)?).ok()
    }

    fn flag(&self, key: &str) -> bool {
        self.setting(key).is_some_and(|value| {
            ["true", "1", "on", "yes", "y"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
        })
    }

    fn set(&mut self, key: &str, value: &str) {
        self.metadata.insert(key.into(), value.into());
    }

    pub fn is_struct(&self) -> bool {
        self.logical_type == "struct"
    }

    /// Whether this is stored as a list with offsets: a list, a large list or a map.
    pub fn is_list(&self) -> bool {
        matches!(
            self.logical_type.as_str(),
            "list" | "list.struct" | "large_list" | "large_list.struct" | "map"
        )
    }

    /// The width, if this is a fixed-size list stored as a plain list.
    pub fn list_width(&self) -> Option<i32> {
        let width = self.setting(LIST_WIDTH)?.parse().ok()?;
        (self.logical_type.starts_with("list") && width >= 0).then_some(width)
    }

    /// Whether values are JSON: text to users, and JSONB in a file.
    pub fn is_json(&self) -> bool {
        self.logical_type == "json"
    }

    /// Whether this or a descendant is of an Arrow dictionary type.
    pub fn has_dictionaries(&self) -> bool {
        self.walk().any(|field| field.logical_type.starts_with("dict:"))
    }

    /// The recorded [`CATEGORIES`], if this is an ordered dictionary.
    pub fn categories(&self) -> Option<&str> {
        self.setting(CATEGORIES).filter(|_| self.logical_type.starts_with("dict:"))
    }

    /// Whether this struct is stored as a single column. True of blob descriptors too.
    pub fn is_packed(&self) -> bool {
        self.is_struct() && (self.flag(PACKED) || self.flag("packed") || self.is_blob_descriptor())
    }

    /// Whether one column holds the whole of this field.
    pub fn is_single_column(&self) -> bool {
        self.children.is_empty() || self.is_packed() || self.is_blob()
    }

    /// The ids of the fields that own a column in a file of `version`, in column order.
    pub fn column_owners(&self, version: FileVersion) -> Vec<i32> {
        if self.is_single_column() {
            return vec![self.id];
        }
        let own = (version == FileVersion::V2_0).then_some(self.id);
        let below = self.children.iter().flat_map(|child| child.column_owners(version));
        own.into_iter().chain(below).collect()
    }
}

fn walk(fields: &[Field]) -> impl Iterator<Item = &Field> {
    let (mut level, mut above) = (fields.iter(), Vec::new());
    std::iter::from_fn(move || {
        loop {
            let Some(field) = level.next() else {
                level = above.pop()?;
                continue;
            };
            if !field.children.is_empty() {
                above.push(std::mem::replace(&mut level, field.children.iter()));
            }
            return Some(field);
        }
    })
}
