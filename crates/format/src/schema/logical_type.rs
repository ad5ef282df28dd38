//! The names that Lance gives to types without child fields, such as `timestamp:us:UTC`.

use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField, TimeUnit};

use super::{EXTENSION_METADATA, EXTENSION_NAME, MAX_DEPTH};

const BFLOAT16: &str = "lance.bfloat16";

static SIMPLE: [(&str, DataType); 23] = [
    ("int64", DataType::Int64),
    ("double", DataType::Float64),
    ("string", DataType::Utf8),
    ("float", DataType::Float32),
    ("int32", DataType::Int32),
    ("bool", DataType::Boolean),
    ("null", DataType::Null),
    ("int8", DataType::Int8),
    ("int16", DataType::Int16),
    ("uint8", DataType::UInt8),
    ("uint16", DataType::UInt16),
    ("uint32", DataType::UInt32),
    ("uint64", DataType::UInt64),
    ("halffloat", DataType::Float16),
    ("large_string", DataType::LargeUtf8),
    ("binary", DataType::Binary),
    ("large_binary", DataType::LargeBinary),
    ("date32:day", DataType::Date32),
    ("date64:ms", DataType::Date64),
    ("time32:s", DataType::Time32(TimeUnit::Second)),
    ("time32:ms", DataType::Time32(TimeUnit::Millisecond)),
    ("time64:us", DataType::Time64(TimeUnit::Microsecond)),
    ("time64:ns", DataType::Time64(TimeUnit::Nanosecond)),
];

const UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];

/// The name of `data_type`, if Lance holds it in one field.
pub(super) fn name(data_type: &DataType) -> Option<String> {
    let unit = |unit: &TimeUnit| UNITS.iter().find(|(_, u)| u == unit).map(|(name, _)| name);
    let name = match data_type {
        DataType::Utf8View => "string".into(),
        DataType::BinaryView => "binary".into(),
        DataType::Decimal128(precision, scale) => format!("decimal:128:{precision}:{scale}"),
        DataType::Decimal256(precision, scale) => format!("decimal:256:{precision}:{scale}"),
        DataType::Duration(u) => format!("duration:{}", unit(u)?),
        DataType::Timestamp(u, zone) => {
            let zone = zone.as_deref().filter(|zone| !zone.is_empty()).unwrap_or("-");
            format!("timestamp:{}:{zone}", unit(u)?)
        }
        DataType::FixedSizeBinary(width) => format!("fixed_size_binary:{width}"),
        DataType::Dictionary(key, value) => format!("dict:{}:{}:false", name(value)?, name(key)?),
        // No codec holds items of the null type, so those are left to a plain list.
        DataType::FixedSizeList(item, width) if !item.data_type().is_null() => {
            let item = match item.extension_type_name() {
                None => name(item.data_type())?,
                Some(BFLOAT16) if item.data_type() == &DataType::FixedSizeBinary(2) => {
                    BFLOAT16.into()
                }
                Some(_) => return None,
            };
            format!("fixed_size_list:{item}:{width}")
        }
        _ => return SIMPLE.iter().find(|(_, t)| t == data_type).map(|(name, _)| (*name).into()),
    };
    parse(&name).map(|_| name)
}

/// The type that `name` stands for, if it is a valid one without child fields.
pub(super) fn parse(name: &str) -> Option<DataType> {
    parse_within(name, MAX_DEPTH)
}

fn simple(name: &str) -> Option<DataType> {
    SIMPLE.iter().find(|(n, _)| *n == name).map(|(_, data_type)| data_type.clone())
}

fn parse_within(name: &str, depth: usize) -> Option<DataType> {
    let unit = |name: &str| UNITS.iter().find(|(n, _)| *n == name).map(|(_, unit)| *unit);
    let positive = |text: &str| text.parse::<i32>().ok().filter(|width| *width > 0);
    if let Some(data_type) = simple(name) {
        return Some(data_type);
    }
    Some(match name.split_once(':')? {
        ("duration", rest) => DataType::Duration(unit(rest)?),
        ("timestamp", rest) => {
            let (u, zone) = rest.split_once(':').unwrap_or((rest, "-"));
            DataType::Timestamp(unit(u)?, (zone != "-").then(|| zone.into()))
        }
        ("fixed_size_binary", rest) => DataType::FixedSizeBinary(positive(rest)?),
        ("decimal", rest) => {
            let (bits, rest) = rest.split_once(':')?;
            let (precision, scale) = rest.split_once(':')?;
            match (bits, precision.parse().ok()?, scale.parse().ok()?) {
                ("128", precision @ 1..=38, scale) => DataType::Decimal128(precision, scale),
                ("256", precision @ 1..=76, scale) => DataType::Decimal256(precision, scale),
                _ => return None,
            }
        }
        ("dict", rest) => {
            let [value, key, _ordered] = rest.split(':').collect::<Vec<_>>()[..] else {
                return None;
            };
            let key = simple(key).filter(DataType::is_dictionary_key_type)?;
            DataType::Dictionary(key.into(), simple(value)?.into())
        }
        ("fixed_size_list", rest) => {
            let (item, width) = rest.rsplit_once(':')?;
            let item = match item {
                BFLOAT16 => bfloat16_item(),
                _ => ArrowField::new_list_field(parse_within(item, depth.checked_sub(1)?)?, true),
            };
            let list = DataType::FixedSizeList(Arc::new(item), positive(width)?);
            fixed_width(&list).map(|_| list)?
        }
        _ => return None,
    })
}

fn bfloat16_item() -> ArrowField {
    let metadata = [(EXTENSION_NAME, BFLOAT16), (EXTENSION_METADATA, "")];
    let metadata = metadata.map(|(key, value)| (key.to_string(), value.to_string()));
    ArrowField::new_list_field(DataType::FixedSizeBinary(2), true)
        .with_metadata(std::collections::HashMap::from(metadata))
}

/// The most bytes that a value takes, if all take the same and that is under 2 GiB.
pub(super) fn fixed_width(data_type: &DataType) -> Option<i32> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => Some(*width),
        DataType::FixedSizeList(item, width) => fixed_width(item.data_type())?.checked_mul(*width),
        _ => data_type.primitive_width().map(|width| width as i32),
    }
}
