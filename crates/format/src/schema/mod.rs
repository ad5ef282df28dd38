//! Lance schemas: fields with ids, and how they correspond to Arrow's.

use std::collections::BTreeMap;

use crate::{FileVersion, Result};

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
}

/// One field of the flat, depth-first list in a file or a manifest.
#[derive(Clone, PartialEq, prost::Message)]
pub struct FieldMessage {}

#[allow(unused_variables)]
impl Schema {
    /// Numbers the fields from 0, and refuses by name what `version` cannot hold.
    pub fn from_arrow(schema: &arrow_schema::Schema, version: FileVersion) -> Result<Self> {
        todo!()
    }
    pub fn to_arrow(&self) -> Result<arrow_schema::Schema> {
        todo!()
    }
    pub fn from_messages(fields: &[FieldMessage], metadata: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        todo!()
    }
    pub fn to_messages(&self) -> Vec<FieldMessage> {
        todo!()
    }
}

#[allow(unused_variables)]
impl Field {
    /// The field as users get it back.
    pub fn to_arrow(&self) -> Result<arrow_schema::Field> {
        todo!()
    }
    /// The Arrow type that the logical type names, descendants included. It differs from
    /// `to_arrow` where a fixed-size list is stored as a plain list.
    pub fn stored_type(&self) -> Result<arrow_schema::DataType> {
        todo!()
    }
    /// The field as a data file holds it: blob columns, at any depth, become descriptor structs.
    pub fn in_file(&self) -> Field {
        todo!()
    }
    /// Whether this struct is stored as a single column. True of blob descriptors too.
    pub fn is_packed(&self) -> bool {
        todo!()
    }
    pub fn is_blob_v1(&self) -> bool {
        todo!()
    }
    pub fn is_blob_v2(&self) -> bool {
        todo!()
    }
    /// The ids of the fields that own a column in a file of `version`, in column order.
    pub fn column_owners(&self, version: FileVersion) -> Vec<i32> {
        todo!()
    }
}
