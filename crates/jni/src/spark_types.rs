//! Spark's types, in its JSON: which one shows each Arrow type, and the layout in which each crosses.

use std::collections::HashMap;

use arrow_schema::{
    DataType, Field, Fields,
    TimeUnit::{Microsecond, Nanosecond},
};
use pennon::{Result, is_blob_field};
use pennon_format::schema::{children, item};
use serde_json::{Map, Value, json};

use crate::{decode, invalid, unsupported};

/// Field metadata in Spark. The width's key is lance-spark's.
pub const WIDTH: &str = "arrow.fixed-size-list.size";
pub const BLOB: &str = "lance-encoding:blob-v2";
pub const COMMENT: &str = "comment";

/// Field metadata in a table: the name of a duration's type in Spark, and as a JSON object the
/// column's metadata in Spark whose values are not text.
pub const INTERVAL: &str = "pennon:spark-interval";
pub const TYPED: &str = "pennon:spark-metadata";

const INTERVAL_UNITS: [&str; 4] = ["day", "hour", "minute", "second"];

/// Whether a key of a column's metadata means nothing to Spark, Arrow or Lance, and so is kept.
pub fn is_users(key: &str) -> bool {
    const PREFIXES: [&str; 7] =
        ["__", "identity.", "ARROW:", "PARQUET:", "lance-", "lance:", "pennon:"];
    const KEYS: [&str; 5] =
        [WIDTH, "packed", "CURRENT_DEFAULT", "EXISTS_DEFAULT", "GENERATION_EXPRESSION"];
    !PREFIXES.iter().any(|prefix| key.starts_with(prefix)) && !KEYS.contains(&key)
}

/// Whether `name` is one of Spark's day-time intervals, such as `interval hour to second`.
fn is_interval(name: &str) -> bool {
    let rank = |unit| INTERVAL_UNITS.iter().position(|known| *known == unit);
    match name.strip_prefix("interval ").map(|units| (units, units.split_once(" to "))) {
        Some((_, Some((first, last)))) => rank(first).is_some() && rank(first) < rank(last),
        Some((unit, None)) => rank(unit).is_some(),
        None => false,
    }
}

/// The fields of a descriptor in Spark, and the one that a lazy blob has after them.
const DESCRIPTOR: [(&str, &str); 5] = [
    ("kind", "short"),
    ("position", "long"),
    ("size", "long"),
    ("blob_id", "long"),
    (BLOB_URI, "string"),
];
pub const BLOB_URI: &str = "blob_uri";
const REFERENCE: &str = "reference";

/// Whether a layout is that of a descriptor, or of a lazy blob.
pub fn is_described_blob(layout: &DataType) -> bool {
    let DataType::Struct(fields) = layout else { return false };
    let lazy = DESCRIPTOR.into_iter().chain([(REFERENCE, "string")]);
    matches!(fields.len(), 5 | 6)
        && fields.iter().zip(lazy).all(|(field, (name, kind))| {
            field.name() == name && leaf_layout(kind).as_ref() == Some(field.data_type())
        })
}

/// The field of a blob, read with these fields, that carries its reference, if any does.
pub fn carrier(wanted: &Fields) -> Option<&'static str> {
    let is_whole = wanted.len() == DESCRIPTOR.len();
    wanted.find(REFERENCE).map(|_| REFERENCE).or(is_whole.then_some(BLOB_URI))
}

/// Whether a field is a blob, or a list of them at any depth.
pub fn holds_blobs(field: &Field) -> bool {
    is_blob_field(field) || item(field.data_type()).is_some_and(|item| holds_blobs(item))
}

/// The struct type that Spark shows for a table's fields.
pub fn show(fields: &Fields) -> Value {
    let fields = fields.iter().map(|field| {
        let typed = field.metadata().get(TYPED).and_then(|text| serde_json::from_str(text).ok());
        let mut metadata: Map<String, Value> = typed.unwrap_or_default();
        metadata.extend(field.metadata().iter().map(|(key, value)| (key.clone(), json!(value))));
        metadata.retain(|key, _| is_users(key));
        if let DataType::FixedSizeList(_, width) = field.data_type() {
            metadata.insert(WIDTH.into(), json!(width));
        }
        if holds_blobs(field) {
            metadata.insert(BLOB.into(), json!("true"));
        }
        let (name, nullable) = (field.name(), field.is_nullable());
        json!({"name": name, "type": show_field(field), "nullable": nullable, "metadata": metadata})
    });
    json!({"type": "struct", "fields": fields.collect::<Vec<_>>()})
}

fn show_field(field: &Field) -> Value {
    if let (DataType::Duration(_), Some(name)) = (field.data_type(), field.metadata().get(INTERVAL))
        && is_interval(name)
    {
        return json!(name);
    } else if !is_blob_field(field) {
        return show_type(field.data_type());
    }
    let fields = DESCRIPTOR
        .map(|(name, kind)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}}));
    json!({"type": "struct", "fields": fields})
}

fn show_type(data_type: &DataType) -> Value {
    use DataType::*;
    let name = match data_type {
        Struct(fields) => return show(fields),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let nullable = item.is_nullable();
            return json!({"type": "array", "elementType": show_field(item), "containsNull": nullable});
        }
        Map(entry, _) => {
            let Struct(pair) = entry.data_type() else { return json!("string") };
            return json!({
                "type": "map",
                "keyType": show_field(&pair[0]),
                "valueType": show_field(&pair[1]),
                "valueContainsNull": pair[1].is_nullable(),
            });
        }
        Dictionary(_, values) => return show_type(values),
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale)
            if *digits <= 38 && *scale >= 0 =>
        {
            return json!(format!("decimal({digits},{scale})"));
        }
        Null => "void",
        Boolean => "boolean",
        Int8 => "byte",
        Int16 | UInt8 => "short",
        Int32 | UInt16 => "integer",
        Int64 | UInt32 | Time32(_) | Time64(_) => "long",
        UInt64 => "decimal(20,0)",
        Float16 | Float32 => "float",
        Float64 => "double",
        Date32 | Date64 => "date",
        Timestamp(_, Some(_)) => "timestamp",
        Timestamp(_, None) => "timestamp_ntz",
        Duration(_) => "interval day to second",
        Binary | LargeBinary | FixedSizeBinary(_) => "binary",
        _ => "string",
    };
    json!(name)
}

/// The fields whose stored values compare otherwise than the values that Spark is shown.
pub fn inexact_paths(fields: &Fields) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for field in fields.iter().filter(|field| !is_blob_field(field)) {
        let below = match field.data_type() {
            DataType::Struct(children) => inexact_paths(children),
            other if is_exact(other) && field.extension_type_name().is_none() => continue,
            _ => vec![Vec::new()],
        };
        paths.extend(below.into_iter().map(|rest| [vec![field.name().clone()], rest].concat()));
    }
    paths
}

/// Whether Spark is shown some part of such values rounded.
pub fn is_rounded(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Timestamp(Nanosecond, _) | Duration(Nanosecond) | Date64 => true,
        Dictionary(_, values) => is_rounded(values),
        other => children(other).iter().any(|child| is_rounded(child.data_type())),
    }
}

pub fn rounded_columns(fields: &Fields) -> Vec<String> {
    fields.iter().filter(|it| is_rounded(it.data_type())).map(|it| it.name().clone()).collect()
}

/// Whether a field has a blob anywhere inside.
pub fn has_blobs(field: &Field) -> bool {
    is_blob_field(field) || children(field.data_type()).iter().any(|child| has_blobs(child))
}

fn is_exact(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => is_exact(values),
        Float16 | Date64 | Time32(_) | Time64(_) | FixedSizeBinary(_) => false,
        _ => !data_type.is_decimal() || show_type(data_type) != "string",
    }
}

/// The Arrow fields in which a Spark struct crosses, as `ArrowLayout.java` describes them.
pub fn parse(json: &str) -> Result<Fields> {
    parse_fields(&decode(json)?)
}

fn parse_fields(spark: &Value) -> Result<Fields> {
    let fields = spark["fields"].as_array().ok_or_else(|| invalid("a schema must be a struct"))?;
    let parse = |field: &Value| {
        let name = field["name"].as_str().unwrap_or_default();
        let given = field["metadata"].as_object().cloned().unwrap_or_default();
        let is_plain = |name: &Value| name.as_str().is_some_and(|it| it.ends_with(".UTF8_BINARY"));
        let collations = given.get("__COLLATIONS").and_then(Value::as_object);
        let parsed = match collations.is_some_and(|all| !all.values().all(is_plain)) {
            true => Err(unsupported("Lance has no collations; cast it to a plain STRING")),
            false => field_of(name, &field["type"], field["nullable"] != false),
        };
        let mut parsed = parsed.map_err(|error| error.within(format_args!("column {name:?}")))?;
        let (metadata, mut typed) = (parsed.metadata_mut(), Map::new());
        for (key, value) in given.into_iter().filter(|(key, _)| !key.starts_with("pennon:")) {
            match value {
                Value::String(text) => drop(metadata.insert(key, text)),
                other if is_users(&key) => drop(typed.insert(key, other)),
                other => drop(metadata.insert(key, other.to_string())),
            }
        }
        if !typed.is_empty() {
            metadata.insert(TYPED.to_owned(), Value::from(typed).to_string());
        }
        Ok(parsed)
    };
    fields.iter().map(parse).collect()
}

fn field_of(name: &str, spark: &Value, nullable: bool) -> Result<Field> {
    let unit = spark.as_str().filter(|it| is_interval(it) && *it != "interval day to second");
    let metadata: HashMap<String, String> =
        unit.map(|it| (INTERVAL.into(), it.into())).into_iter().collect();
    Ok(Field::new(name, layout(spark)?, nullable).with_metadata(metadata))
}

fn layout(spark: &Value) -> Result<DataType> {
    let name = spark.as_str().or(spark["type"].as_str()).unwrap_or_default();
    Ok(match name {
        "struct" => DataType::Struct(parse_fields(spark)?),
        "array" => DataType::List(field_of("item", &spark["elementType"], true)?.into()),
        "map" => {
            let key = field_of("key", &spark["keyType"], false)?;
            let value = field_of("value", &spark["valueType"], true)?;
            DataType::Map(Field::new_struct("entries", vec![key, value], false).into(), false)
        }
        _ => leaf_layout(name).ok_or_else(|| {
            let name = spark["pyClass"].as_str().unwrap_or(name);
            unsupported(format!("Lance has no type for Spark's {name}; cast it to another"))
        })?,
    })
}

fn leaf_layout(name: &str) -> Option<DataType> {
    use DataType::*;
    let (name, arguments) =
        name.strip_suffix(')').and_then(|n| n.split_once('(')).unwrap_or((name, ""));
    Some(match name {
        "void" => Null,
        "boolean" => Boolean,
        "byte" => Int8,
        "short" => Int16,
        "integer" => Int32,
        "long" => Int64,
        "float" => Float32,
        "double" => Float64,
        "string" | "string collate UTF8_BINARY" | "char" | "varchar" => LargeUtf8,
        "binary" => LargeBinary,
        "date" => Date32,
        "timestamp" => Timestamp(Microsecond, Some("UTC".into())),
        "timestamp_ntz" if arguments.is_empty() => Timestamp(Microsecond, None),
        "decimal" => {
            let (digits, scale) = arguments.split_once(',')?;
            Decimal128(digits.parse().ok()?, scale.parse().ok()?)
        }
        _ if is_interval(name) => Duration(Microsecond),
        _ => return None,
    })
}
