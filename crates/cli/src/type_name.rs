//! The names of Arrow types, as the command prints and accepts them.

use arrow_schema::{DataType, Field, TimeUnit};

const NUMBERS: [DataType; 11] = [
    DataType::Int8,
    DataType::Int16,
    DataType::Int32,
    DataType::Int64,
    DataType::UInt8,
    DataType::UInt16,
    DataType::UInt32,
    DataType::UInt64,
    DataType::Float16,
    DataType::Float32,
    DataType::Float64,
];

pub(crate) fn of_field(field: &Field) -> String {
    match field.extension_type_name() {
        _ if pennon::is_blob_field(field) => "blob".into(),
        Some("arrow.json") => "json".into(),
        Some(extension) => format!("{extension}<{}>", of(field.data_type())),
        None => of(field.data_type()),
    }
}

pub(crate) fn of(data_type: &DataType) -> String {
    use DataType::*;
    let unit = |unit: &TimeUnit| unit.to_string().replace('µ', "u");
    match data_type {
        Boolean => "bool".into(),
        Utf8 => "string".into(),
        LargeUtf8 => "large_string".into(),
        LargeBinary => "large_binary".into(),
        FixedSizeBinary(width) => format!("binary[{width}]"),
        Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        Timestamp(ticks, None) => format!("timestamp[{}]", unit(ticks)),
        Timestamp(ticks, Some(zone)) => format!("timestamp[{}, {zone}]", unit(ticks)),
        Time32(ticks) | Time64(ticks) => format!("time[{}]", unit(ticks)),
        Duration(ticks) => format!("duration[{}]", unit(ticks)),
        List(item) => format!("list<{}>", of_field(item)),
        LargeList(item) => format!("large_list<{}>", of_field(item)),
        FixedSizeList(item, width) => format!("{}[{width}]", of_field(item)),
        Dictionary(keys, values) => format!("dictionary<{}, {}>", of(keys), of(values)),
        Map(entries, _) => of_field(entries).replacen("struct", "map", 1),
        Struct(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|f| format!("{}: {}", f.name(), of_field(f))).collect();
            format!("struct<{}>", fields.join(", "))
        }
        other => other.to_string().to_lowercase(),
    }
}

/// The types that text can be asked to have.
pub(crate) fn parse(name: &str) -> Result<DataType, String> {
    let decimal = || {
        let (precision, scale) =
            name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let (precision, scale): (u8, u8) =
            (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=38).contains(&precision) && scale <= precision)
            .then_some(DataType::Decimal128(precision, scale as i8))
    };
    let text = match name {
        "text" | "string" => Some(DataType::Utf8),
        "binary" => Some(DataType::LargeBinary),
        "blob" => Some(pennon::blob_field("").data_type().clone()),
        _ => None,
    };
    (text.or_else(decimal).or_else(|| NUMBERS.into_iter().find(|number| of(number) == name)))
        .ok_or_else(|| {
            "expected string, binary, blob, int8 to int64, uint8 to uint64, float16 to float64 or \
             decimal(P,S)"
                .into()
        })
}
