//! An Arrow schema as JSON, with Lance's names for its types.

use std::{collections::BTreeMap, sync::Arc};

use arrow_schema::{DataType, Field, FieldRef, Schema};
use serde::{Deserialize, Serialize};

use super::logical_type;
use crate::{Error, Result};

type Metadata = Option<BTreeMap<String, String>>;

#[derive(Serialize, Deserialize)]
struct JsonSchema {
    fields: Vec<JsonField>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Metadata,
}

#[derive(Serialize, Deserialize)]
struct JsonField {
    name: String,
    r#type: JsonType,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Metadata,
}

#[derive(Serialize, Deserialize)]
struct JsonType {
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<JsonField>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<i32>,
}

pub fn to_json(schema: &Schema) -> Result<String> {
    let schema = JsonSchema { fields: spell(schema.fields())?, metadata: some(schema.metadata()) };
    serde_json::to_string(&schema).map_err(|error| Error::invalid(error.to_string()))
}

pub fn from_json(text: &str) -> Result<Schema> {
    let JsonSchema { fields, metadata } = serde_json::from_str(text)
        .map_err(|error| Error::invalid(format!("this JSON is not a schema: {error}")))?;
    Ok(Schema::new_with_metadata(read(fields)?, metadata.unwrap_or_default()))
}

fn some<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Metadata {
    let pairs = pairs.into_iter().map(|(key, value)| (key.clone(), value.clone()));
    Some(pairs.collect::<BTreeMap<_, _>>()).filter(|all| !all.is_empty())
}

fn spell(fields: &[FieldRef]) -> Result<Vec<JsonField>> {
    let one = |field: &FieldRef| {
        let within = |error: Error| error.within(format_args!("field {:?}", field.name()));
        Ok(JsonField {
            name: field.name().clone(),
            r#type: spell_type(field.data_type()).map_err(within)?,
            nullable: field.is_nullable(),
            metadata: some(field.metadata()),
        })
    };
    fields.iter().map(one).collect()
}

fn spell_type(data_type: &DataType) -> Result<JsonType> {
    let only = |item| spell(std::slice::from_ref(item)).map(Some);
    let (name, fields, length) = match data_type {
        DataType::Struct(fields) => ("struct".into(), Some(spell(fields)?), None),
        DataType::List(item) => ("list".into(), only(item)?, None),
        DataType::LargeList(item) => ("large_list".into(), only(item)?, None),
        DataType::Map(entries, false) => ("map".into(), only(entries)?, None),
        DataType::FixedSizeList(item, size) => ("fixed_size_list".into(), only(item)?, Some(*size)),
        DataType::FixedSizeBinary(size) => ("fixed_size_binary".into(), None, Some(*size)),
        other => {
            let unknown = || Error::unsupported(format!("Lance has no name for the type {other}"));
            (logical_type::name(other).ok_or_else(unknown)?, None, None)
        }
    };
    Ok(JsonType { r#type: name, fields, length })
}

fn read(fields: Vec<JsonField>) -> Result<Vec<FieldRef>> {
    let one = |JsonField { name, r#type, nullable, metadata }| {
        let data_type = read_type(r#type).map_err(|e| e.within(format_args!("field {name:?}")))?;
        let field = Field::new(name, data_type, nullable);
        Ok(Arc::new(field.with_metadata(metadata.unwrap_or_default())))
    };
    fields.into_iter().map(one).collect()
}

fn read_type(JsonType { r#type: name, fields, length }: JsonType) -> Result<DataType> {
    let is_pair = |entries: &FieldRef| super::children(entries.data_type()).len() == 2;
    let unknown = || Error::invalid(format!("the type {name:?} is unknown or incomplete"));
    Ok(match (name.as_str(), &read(fields.unwrap_or_default())?[..], length) {
        ("struct", fields, _) => DataType::Struct(fields.into()),
        ("list", [item], _) => DataType::List(item.clone()),
        ("large_list", [item], _) => DataType::LargeList(item.clone()),
        ("map", [entries], _) if is_pair(entries) => DataType::Map(entries.clone(), false),
        ("fixed_size_list", [item], Some(size @ 0..)) => {
            DataType::FixedSizeList(item.clone(), size)
        }
        ("fixed_size_binary", [], Some(size @ 0..)) => DataType::FixedSizeBinary(size),
        (name, ..) => logical_type::parse(name).ok_or_else(unknown)?,
    })
}
