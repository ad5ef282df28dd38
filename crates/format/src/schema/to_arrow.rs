//! Lance fields to Arrow's, as users get them and as files store them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow_schema::{DataType, Field as ArrowField};

use super::{
    CATEGORIES, EXTENSION_METADATA, EXTENSION_NAME, Field, LIST_WIDTH, Schema, logical_type,
};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Returned,
    Stored,
}

impl Schema {
    /// The schema as users get it back.
    pub fn to_arrow(&self) -> Result<arrow_schema::Schema> {
        let fields = self.fields.iter().map(Field::to_arrow).collect::<Result<Vec<_>>>()?;
        Ok(arrow_schema::Schema::new_with_metadata(fields, as_text(&self.metadata)))
    }
}

impl Field {
    /// The field as users get it back.
    pub fn to_arrow(&self) -> Result<ArrowField> {
        self.arrow_field(Form::Returned)
    }

    /// The field with its [`stored_type`](Self::stored_type).
    pub fn stored_field(&self) -> Result<ArrowField> {
        self.arrow_field(Form::Stored)
    }

    /// The Arrow type that the logical type names, descendants included. It differs from
    /// `to_arrow` where a fixed-size list is stored as a plain list, and for JSON, which is
    /// stored as large binary.
    pub fn stored_type(&self) -> Result<DataType> {
        self.arrow_type(Form::Stored)
    }

    fn arrow_field(&self, form: Form) -> Result<ArrowField> {
        let field = ArrowField::new(&self.name, self.arrow_type(form)?, self.nullable);
        if self.metadata.is_empty() && !self.is_json() {
            return Ok(field);
        }
        let mut metadata = as_text(&self.metadata);
        if form == Form::Returned {
            metadata.remove(LIST_WIDTH);
            metadata.remove(CATEGORIES);
            if self.is_json() {
                metadata.insert(EXTENSION_NAME.into(), "arrow.json".into());
                metadata.entry(EXTENSION_METADATA.into()).or_default();
            }
        }
        Ok(field.with_metadata(metadata).with_dict_is_ordered(self.categories().is_some()))
    }

    fn arrow_type(&self, form: Form) -> Result<DataType> {
        let unknown = || {
            let Self { name, logical_type, children, .. } = self;
            Error::unsupported(format!(
                "field {name:?} has the unknown type {logical_type:?} with {} children",
                children.len()
            ))
        };
        Ok(match (self.logical_type.as_str(), &self.children[..]) {
            ("struct", children) => {
                let children = children.iter().map(|child| child.arrow_field(form));
                DataType::Struct(children.collect::<Result<_>>()?)
            }
            ("json", []) if form == Form::Returned => DataType::Utf8,
            ("json" | "blob", []) => DataType::LargeBinary,
            (name, []) => logical_type::parse(name).ok_or_else(unknown)?,
            (name, [child]) => {
                let item = Arc::new(child.arrow_field(form)?);
                match (name, self.list_width().filter(|_| form == Form::Returned)) {
                    (_, Some(width)) => DataType::FixedSizeList(item, width),
                    ("list" | "list.struct", _) => DataType::List(item),
                    ("large_list" | "large_list.struct", _) => DataType::LargeList(item),
                    ("map", _) if child.is_struct() && child.children.len() == 2 => {
                        DataType::Map(item, false)
                    }
                    _ => {
                        let width = name.strip_prefix("fixed_size_list:struct:");
                        let width = width.and_then(|text| text.parse().ok());
                        let width = width.filter(|width| *width > 0 && child.is_struct());
                        DataType::FixedSizeList(item, width.ok_or_else(unknown)?)
                    }
                }
            }
            _ => return Err(unknown()),
        })
    }
}

fn as_text(metadata: &BTreeMap<String, Vec<u8>>) -> HashMap<String, String> {
    let text = |value| String::from_utf8_lossy(value).into_owned();
    metadata.iter().map(|(key, value)| (key.clone(), text(value))).collect()
}
