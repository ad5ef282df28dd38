//! A schema as manifests and files record it: a flat, depth-first list of fields.

use std::collections::BTreeMap;

use super::{EXTENSION_NAME, Field, MAX_DEPTH, Schema};
use crate::{Error, Result};

/// One field of the flat, depth-first list in a file or a manifest.
#[derive(Clone, PartialEq, prost::Message)]
pub struct FieldMessage {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(int32, tag = "3")]
    pub id: i32,
    /// -1 at the top level.
    #[prost(int32, tag = "4")]
    pub parent_id: i32,
    #[prost(string, tag = "5")]
    pub logical_type: String,
    #[prost(bool, tag = "6")]
    pub nullable: bool,
    /// A hint that follows from the type.
    #[prost(int32, tag = "7")]
    pub encoding: i32,
    /// Where version 0.1 kept a dictionary's values. Old readers want it present, if empty.
    #[prost(message, optional, tag = "8")]
    pub dictionary: Option<()>,
    /// A copy of the name in the metadata.
    #[prost(string, tag = "9")]
    pub extension_name: String,
    #[prost(btree_map = "string, bytes", tag = "10")]
    pub metadata: BTreeMap<String, Vec<u8>>,
    #[prost(bool, tag = "12")]
    pub primary_key: bool,
    #[prost(uint32, tag = "13")]
    pub primary_key_position: u32,
    #[prost(uint32, tag = "15")]
    pub clustering_key_position: u32,
}

impl Schema {
    /// Builds the tree. Fields with a negative id, which only a file's schema has, are left out.
    pub fn from_messages(
        mut messages: Vec<FieldMessage>,
        metadata: BTreeMap<String, Vec<u8>>,
    ) -> Result<Self> {
        messages.retain(|message| message.id >= 0);
        if !messages.is_sorted_by(|a, b| a.id < b.id) {
            let mut ids: Vec<i32> = messages.iter().map(|message| message.id).collect();
            ids.sort_unstable();
            if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::corrupt(format!("two fields have the id {}", pair[0])));
            }
        }
        let mut fields = Vec::with_capacity(messages.len());
        let mut rest = messages.into_iter();
        adopt(&mut fields, -1, &mut rest, MAX_DEPTH)?;
        match rest.next() {
            None => Ok(Self { fields, metadata }),
            Some(FieldMessage { name, parent_id, .. }) => Err(Error::corrupt(format!(
                "field {name:?} does not follow its parent, field {parent_id}"
            ))),
        }
    }

    pub fn to_messages(&self) -> Vec<FieldMessage> {
        let mut messages = Vec::with_capacity(self.fields.len());
        self.fields.iter().for_each(|field| flatten(field, -1, &mut messages));
        messages
    }
}

/// Moves the leading children of `parent`, with their descendants, from `rest` to `family`.
fn adopt(
    family: &mut Vec<Field>,
    parent: i32,
    rest: &mut std::vec::IntoIter<FieldMessage>,
    levels: usize,
) -> Result<()> {
    while rest.as_slice().first().is_some_and(|next| next.parent_id == parent) {
        let Some(message) = rest.next().filter(|_| levels > 0) else {
            return Err(Error::unsupported(format!("nesting is limited to {MAX_DEPTH} levels")));
        };
        let (primary, clustering) = (message.primary_key_position, message.clustering_key_position);
        let mut field = Field {
            id: message.id,
            name: message.name,
            logical_type: message.logical_type,
            nullable: message.nullable,
            metadata: message.metadata,
            children: Vec::new(),
            primary_key: (message.primary_key || primary > 0).then_some(primary),
            clustering_key: (clustering > 0).then_some(clustering),
        };
        if !message.extension_name.is_empty() {
            field.set(EXTENSION_NAME, &message.extension_name);
        }
        adopt(&mut field.children, field.id, rest, levels - 1)?;
        field.restore_descriptor();
        family.push(field);
    }
    Ok(())
}

fn flatten(field: &Field, parent_id: i32, messages: &mut Vec<FieldMessage>) {
    // A file's schema names a v1 blob by its declared type.
    let blob_v1 = field.is_blob_v1() && field.is_struct();
    let logical_type = if blob_v1 { "large_binary" } else { &field.logical_type };
    messages.push(FieldMessage {
        name: field.name.clone(),
        id: field.id,
        parent_id,
        logical_type: logical_type.into(),
        nullable: field.nullable,
        encoding: match logical_type {
            "struct" | "null" => 0,
            "string" | "large_string" | "binary" | "large_binary" | "json" | "blob" => 2,
            name if name.starts_with("dict:") => 3,
            _ => 1,
        },
        dictionary: logical_type.starts_with("dict:").then_some(()),
        extension_name: field.setting(EXTENSION_NAME).unwrap_or_default().into(),
        metadata: field.metadata.clone(),
        primary_key: field.primary_key.is_some(),
        primary_key_position: field.primary_key.unwrap_or(0),
        clustering_key_position: field.clustering_key.unwrap_or(0),
    });
    if !blob_v1 {
        field.children.iter().for_each(|child| flatten(child, field.id, messages));
    }
}
