//! What a namespace says of a table, beyond where it is.

use arrow_schema::{DataType, Field, Metadata, Schema, TimeUnit};
use pennon::{At, Dataset, ErrorKind, OpenOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Code, Error, Location, Properties, Result};

/// What to find out about a table.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Describe {
    /// The version and the schema.
    pub details: bool,
    /// Whether it has any version yet. `details` implies it.
    pub check_declared: bool,
    /// The version to describe, or else the tag's, or else the latest.
    pub version: Option<u64>,
    pub tag: Option<String>,
    /// Whether a server is to hand out credentials. By default it chooses.
    pub vend_credentials: Option<bool>,
}

/// The protocol's reply, less the location. What was not asked for may be absent.
#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct TableDetails {
    pub table_uri: Option<String>,
    pub version: Option<u64>,
    /// In the protocol's JSON form.
    pub schema: Option<Value>,
    pub properties: Option<Properties>,
    pub metadata: Option<Properties>,
    pub is_only_declared: Option<bool>,
}

impl TableDetails {
    /// Asks the table itself.
    pub(crate) fn of(location: &Location, wanted: &Describe) -> Result<Self> {
        let known = Self { table_uri: Some(location.uri.clone()), ..Self::default() };
        if !(wanted.details || wanted.check_declared) {
            return Ok(known);
        }
        let at = wanted.version.map(At::Version).or_else(|| wanted.tag.clone().map(At::Tag));
        let mut options = OpenOptions::from(at.clone().unwrap_or_default());
        options.storage_options = location.storage_options.clone();
        let table = match Dataset::open_with(&location.uri, &options) {
            Err(error) if error.kind() == ErrorKind::NotFound => match at {
                None => return Ok(Self { is_only_declared: Some(true), ..known }),
                Some(At::Tag(_)) => return Err(Error::caused_by(Code::TableTagNotFound, error)),
                Some(_) => return Err(Error::caused_by(Code::TableVersionNotFound, error)),
            },
            table => Some(table?).filter(|_| wanted.details),
        };
        Ok(Self {
            version: table.as_ref().map(Dataset::version),
            schema: table.map(|table| schema(&table.schema())),
            is_only_declared: Some(false),
            ..known
        })
    }
}

fn schema(schema: &Schema) -> Value {
    let fields: Vec<_> = schema.fields().iter().map(|it| field(it)).collect();
    json!({ "fields": fields, "metadata": metadata(schema.metadata()) })
}

fn metadata(pairs: &Metadata) -> Option<Value> {
    (!pairs.is_empty()).then(|| pairs.iter().map(|(key, value)| (key, value.as_str())).collect())
}

fn field(field: &Field) -> Value {
    let (name, nullable, own) = (field.name(), field.is_nullable(), metadata(field.metadata()));
    json!({ "name": name, "nullable": nullable, "type": kind(field.data_type()), "metadata": own })
}

/// The protocol has no place for the unit of a time of day, or for a dictionary's keys.
fn kind(data_type: &DataType) -> Value {
    use DataType::*;
    let digits =
        |precision: &u8, scale: &i8| Some(1000 * i32::from(*precision) + i32::from(*scale));
    let unit = |unit: &TimeUnit| ["s", "ms", "us", "ns"][*unit as usize];
    let only = |item: &Field| Some(vec![field(item)]);
    let (name, fields, length) = match data_type {
        Dictionary(_, values) => return kind(values),
        Timestamp(TimeUnit::Microsecond, None) => ("timestamp", None, None),
        Timestamp(of, zone) => {
            let zone = zone.as_deref().unwrap_or("-");
            return json!({ "type": format!("timestamp:{}:{zone}", unit(of)) });
        }
        Duration(of) => return json!({ "type": format!("duration:{}", unit(of)) }),
        Boolean => ("bool", None, None),
        LargeUtf8 => ("large_utf8", None, None),
        LargeBinary => ("large_binary", None, None),
        Time32(_) => ("time32", None, None),
        Time64(_) => ("time64", None, None),
        Decimal128(precision, scale) => ("decimal128", None, digits(precision, scale)),
        Decimal256(precision, scale) => ("decimal256", None, digits(precision, scale)),
        FixedSizeBinary(size) => ("fixed_size_binary", None, Some(*size)),
        FixedSizeList(item, size) => ("fixed_size_list", only(item), Some(*size)),
        List(item) => ("list", only(item), None),
        LargeList(item) => ("large_list", only(item), None),
        Map(entries, _) => ("map", only(entries), None),
        Struct(fields) => ("struct", Some(fields.iter().map(|it| field(it)).collect()), None),
        other => return json!({ "type": other.to_string().to_lowercase() }),
    };
    json!({ "type": name, "fields": fields, "length": length })
}
