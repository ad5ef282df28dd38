//! The types that expressions compute in, their SQL names, and the type in which two meet.

use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};

use crate::{Error, Result, cast::cast_exactly, literal, node::Node, stored};

/// Types whose values can be compared with each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Boolean,
    Number,
    Text,
    Binary,
    Instant,
    TimeOfDay,
    Span,
    List,
    Other,
}

impl Family {
    pub fn of(data_type: &DataType) -> Self {
        use DataType as T;
        match data_type {
            T::Boolean => Self::Boolean,
            T::Utf8 | T::LargeUtf8 | T::Utf8View => Self::Text,
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => Self::Binary,
            T::Date32 | T::Date64 | T::Timestamp(..) => Self::Instant,
            T::Time32(_) | T::Time64(_) => Self::TimeOfDay,
            T::Duration(_) | T::Interval(_) => Self::Span,
            T::List(_) | T::LargeList(_) | T::FixedSizeList(..) => Self::List,
            other if other.is_numeric() => Self::Number,
            _ => Self::Other,
        }
    }
}

/// The type in which values of `data_type` are computed.
pub(crate) fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        DataType::Float16 => DataType::Float32,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        other => other.clone(),
    }
}

pub(crate) fn item(list: &DataType) -> Option<&DataType> {
    pennon_format::schema::item(list).map(|item| item.data_type())
}

pub(crate) fn list_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new_list_field(item, true)))
}

/// The digits before and after the point of an integer or decimal type.
fn digits(data_type: &DataType) -> (i16, i16) {
    match data_type {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            (i16::from(*precision) - i16::from(*scale), i16::from(*scale).max(0))
        }
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        _ => (20, 0),
    }
}

/// The decimal type that holds all values of two integer or decimal types.
pub(crate) fn decimal_for(a: &DataType, b: &DataType) -> DataType {
    let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a), digits(b));
    let scale = scale_a.max(scale_b);
    match (whole_a.max(whole_b) + scale).clamp(1, 76) as u8 {
        precision @ ..=38 => DataType::Decimal128(precision, scale as i8),
        precision => DataType::Decimal256(precision, scale as i8),
    }
}

fn common_number(a: &DataType, b: &DataType) -> DataType {
    let width = |data_type: &DataType| data_type.primitive_width().unwrap_or(8);
    if a.is_floating() || b.is_floating() {
        return DataType::Float64;
    } else if a.is_decimal() || b.is_decimal() {
        return decimal_for(a, b);
    } else if a.is_signed_integer() == b.is_signed_integer() {
        return if width(a) >= width(b) { a.clone() } else { b.clone() };
    }
    let signed_width = |t: &DataType| width(t) << u8::from(t.is_unsigned_integer());
    match signed_width(a).max(signed_width(b)) {
        2 => DataType::Int16,
        4 => DataType::Int32,
        8 => DataType::Int64,
        _ => decimal_for(a, b),
    }
}

fn unit(data_type: &DataType) -> TimeUnit {
    match data_type {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => *unit,
        DataType::Date32 => TimeUnit::Second,
        DataType::Date64 => TimeUnit::Millisecond,
        _ => TimeUnit::Nanosecond,
    }
}

/// The type that values of `a` and of `b` both convert to.
pub fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    let zone =
        |t: &DataType| if let DataType::Timestamp(_, zone) = t { zone.clone() } else { None };
    Some(match (Family::of(a), Family::of(b)) {
        _ if a == b || b.is_null() => a.clone(),
        _ if a.is_null() => b.clone(),
        (Family::Number, Family::Number) => common_number(a, b),
        (Family::Text, Family::Text) => DataType::LargeUtf8,
        (Family::Binary | Family::Text, Family::Binary | Family::Text) => DataType::LargeBinary,
        (Family::Instant, Family::Instant) => {
            DataType::Timestamp(unit(a).max(unit(b)), zone(a).or(zone(b)))
        }
        (Family::TimeOfDay, Family::TimeOfDay) => DataType::Time64(TimeUnit::Nanosecond),
        (Family::Span, Family::Span) => DataType::Duration(unit(a).max(unit(b))),
        (Family::List, Family::List) => list_of(common(&plain(item(a)?), &plain(item(b)?))?),
        _ => return None,
    })
}

/// A literal in the type `other`, if that holds it. `2.0` is never an integer: it is written so
/// to keep a quotient's fraction.
pub(crate) fn adopt(node: Node, other: &DataType) -> Result<Node> {
    let node = literal::read_like(node, other)?;
    let alike = Family::of(&node.data_type) == Family::of(other);
    let Some(value) = node.as_constant().filter(|_| alike) else { return Ok(node) };
    if other.is_floating() && node.untyped {
        return node.cast(other);
    } else if other.is_integer() && !node.data_type.is_integer() {
        return node.settled();
    }
    match cast_exactly(value, other) {
        Ok(value) if node.untyped || other.is_temporal() => Ok(Node::constant(value)),
        _ if other.is_decimal() => Ok(node),
        _ => node.settled(),
    }
}

/// The values converted to one type. Literals follow the others where they can.
pub(crate) fn unify(nodes: Vec<Node>) -> Result<Vec<Node>> {
    fn meet<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<DataType> {
        nodes.into_iter().try_fold(DataType::Null, |so_far, node| {
            let mixed = || Error::invalid(format!("cannot mix {so_far} with {}", node.data_type));
            common(&so_far, &node.data_type).ok_or_else(mixed)
        })
    }
    let typed = meet(nodes.iter().filter(|node| !node.untyped))?;
    let has_uuids = nodes.iter().any(|node| node.stored == stored::Stored::Uuid);
    let adopted = |node: Node| match node.untyped {
        true if typed.is_null() || node.data_type.is_nested() => node.settled(),
        true if has_uuids && node.data_type.is_string() => node.cast(&stored::UUID),
        true => adopt(node, &typed),
        false => Ok(node),
    };
    let nodes = nodes.into_iter().map(adopted).collect::<Result<Vec<_>>>()?;
    let data_type = meet(&nodes)?;
    nodes.into_iter().map(|node| node.cast(&data_type)).collect()
}

/// The type that a SQL name such as `DECIMAL(9,2)` stands for.
pub(crate) fn named(sql: &str) -> Result<DataType> {
    let unknown = || Error::unsupported(format!("the type {sql}"));
    let lower = sql.to_ascii_lowercase();
    let (head, rest) = lower.split_once('(').unwrap_or((&lower, ")"));
    let (sizes, tail) = rest.split_once(')').ok_or_else(unknown)?;
    let sizes = sizes
        .split(',')
        .filter(|size| !size.is_empty())
        .map(|size| size.trim().parse().map(|size: u64| size.min(u8::MAX.into()) as u8));
    let sizes: Vec<u8> = sizes.collect::<Result<_, _>>().map_err(|_| unknown())?;
    let unit = match sizes.first() {
        Some(0) => TimeUnit::Second,
        Some(1..=3) => TimeUnit::Millisecond,
        Some(4..=6) | None => TimeUnit::Microsecond,
        Some(_) => TimeUnit::Nanosecond,
    };
    Ok(match format!("{head}{tail}").as_str() {
        "boolean" | "bool" => DataType::Boolean,
        "tinyint" => DataType::Int8,
        "smallint" | "int16" => DataType::Int16,
        "int" | "integer" | "int32" => DataType::Int32,
        "bigint" | "int64" | "long" => DataType::Int64,
        "tinyint unsigned" | "utinyint" | "uint8" => DataType::UInt8,
        "smallint unsigned" | "usmallint" | "uint16" => DataType::UInt16,
        "int unsigned" | "integer unsigned" | "uinteger" | "uint32" => DataType::UInt32,
        "bigint unsigned" | "ubigint" | "uint64" => DataType::UInt64,
        "float" | "real" | "float32" => DataType::Float32,
        "double" | "double precision" | "float64" => DataType::Float64,
        "string" | "varchar" | "text" | "char" => DataType::Utf8,
        "binary" | "varbinary" | "blob" | "bytea" => DataType::Binary,
        "uuid" => stored::UUID,
        "date" => DataType::Date32,
        "time" => DataType::Time64(unit.max(TimeUnit::Microsecond)),
        "timestamp" | "datetime" | "timestamp without time zone" => DataType::Timestamp(unit, None),
        "timestamptz" | "timestamp with time zone" => DataType::Timestamp(unit, Some("UTC".into())),
        "interval" => DataType::Interval(IntervalUnit::MonthDayNano),
        "decimal" | "numeric" => match (sizes.first().copied(), sizes.get(1).copied().unwrap_or(0))
        {
            (None, _) => DataType::Decimal128(38, 10),
            (Some(precision @ 1..=38), scale) if scale <= precision => {
                DataType::Decimal128(precision, scale as i8)
            }
            (Some(precision @ 39..=76), scale) if scale <= precision => {
                DataType::Decimal256(precision, scale as i8)
            }
            _ => return Err(unknown()),
        },
        _ => return Err(unknown()),
    })
}

/// The name that SQL has for a type, if it has one.
pub(crate) fn sql_name(data_type: &DataType) -> Option<String> {
    const NAMES: &str = "BOOLEAN,TINYINT,SMALLINT,INT,BIGINT,UINT8,UINT16,UINT32,UINT64,FLOAT,\
        DOUBLE,STRING,BINARY,UUID,DATE,TIME,TIME(9),TIMESTAMP,TIMESTAMP(0),TIMESTAMP(3),\
        TIMESTAMP(9),TIMESTAMPTZ,INTERVAL";
    let decimal = match data_type {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some(format!("DECIMAL({precision},{scale})"))
        }
        _ => None,
    };
    let mut names = decimal.into_iter().chain(NAMES.split(',').map(String::from));
    names.find(|name| named(name).is_ok_and(|own| own == *data_type))
}

/// `data_type`, if values can be cast to it.
pub(crate) fn checked(data_type: &DataType) -> Result<&DataType> {
    match values_in(data_type) {
        Some(..=MAX_WIDTH) => Ok(data_type),
        _ => Err(Error::unsupported(format!("a cast to {data_type}"))),
    }
}

/// The most values or bytes that a fixed size may ask for in each row.
const MAX_WIDTH: u64 = 1 << 16;

/// How many values or bytes even a null of this type takes, if values can be cast to it. Arrow can
/// also spell types of which there are no arrays.
fn values_in(data_type: &DataType) -> Option<u64> {
    use arrow_schema::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    match data_type {
        DataType::Time32(Microsecond | Nanosecond) | DataType::Time64(Second | Millisecond) => None,
        DataType::FixedSizeBinary(width @ 1..) => Some(*width as u64),
        DataType::FixedSizeList(item, width @ 1..) => {
            values_in(item.data_type())?.checked_mul(*width as u64)
        }
        DataType::FixedSizeBinary(_) | DataType::FixedSizeList(..) => None,
        DataType::List(item) | DataType::LargeList(item) => values_in(item.data_type()),
        other => (Family::of(other) != Family::Other).then_some(1),
    }
}
