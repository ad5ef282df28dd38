//! The schema that holds the columns of several files, whatever their order.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, FieldRef, Fields};
use pennon::Result;
use pennon_expr::common_type;
use pennon_format::schema::{children, given_item};

use crate::{failure::invalid, retype, type_name};

/// Every field of either, in a type that both convert to. The write checks each value.
pub(super) fn fields(known: &Fields, more: &Fields) -> Result<Fields> {
    if known == more {
        return Ok(known.clone());
    }
    let nullable = |field: &FieldRef| Arc::new(field.as_ref().clone().with_nullable(true));
    let mut others: HashMap<_, _> = more.iter().map(|field| (field.name(), field)).collect();
    let both = known.iter().map(|own| match others.remove(own.name()) {
        Some(other) => field(own, other).map_err(|e| e.within(format_args!("'{}'", own.name()))),
        None => Ok(nullable(own)),
    });
    let mut all = both.collect::<Result<Vec<_>>>()?;
    all.extend(more.iter().filter(|field| others.contains_key(field.name())).map(nullable));
    Ok(all.into())
}

fn field(a: &FieldRef, b: &FieldRef) -> Result<FieldRef> {
    // An extension type, such as JSON, holds only if no file has plain values.
    let is_plainer = b.extension_type_name().is_none() && a.extension_type_name().is_some();
    let like = match (a.data_type(), b.data_type()) {
        (DataType::Null, _) => b,
        (own, other) if is_plainer && own.is_string() && other.is_string() => b,
        _ => a,
    };
    let widened = Field::clone(like).with_name(a.name());
    let widened = widened.with_data_type(data_type(a.data_type(), b.data_type())?);
    Ok(Arc::new(widened.with_nullable(a.is_nullable() || b.is_nullable())))
}

fn data_type(a: &DataType, b: &DataType) -> Result<DataType> {
    use DataType::*;
    let clash = || {
        invalid(format!(
            "it is {} here, but {} in an earlier file; import them one by one",
            type_name::of(b),
            type_name::of(a)
        ))
    };
    let is_bytes = |it: &DataType| it.is_binary() || matches!(it, FixedSizeBinary(_));
    Ok(match (a, b) {
        _ if a == b || b.is_null() => a.clone(),
        (Null, _) => b.clone(),
        (Dictionary(key, values), Dictionary(other_key, other_values)) => Dictionary(
            data_type(key, other_key).ok().filter(DataType::is_integer).unwrap_or(Int64).into(),
            data_type(values, other_values)?.into(),
        ),
        (Dictionary(..), _) | (_, Dictionary(..)) => {
            data_type(&retype::expanded(a.clone()), &retype::expanded(b.clone()))?
        }
        (Struct(own), Struct(other)) => Struct(fields(own, other)?),
        (Map(own, sorted), Map(other, _)) => {
            let pairs = children(own.data_type()).iter().zip(children(other.data_type()));
            let pair = pairs.map(|(own, other)| field(own, other)).collect::<Result<_>>()?;
            Map(Arc::new(Field::clone(own).with_data_type(Struct(pair))), *sorted)
        }
        _ if let (Some(own), Some(other)) = (given_item(a), given_item(b)) => match (a, b) {
            (FixedSizeList(_, n), FixedSizeList(_, m)) if n == m => {
                FixedSizeList(field(own, other)?, *n)
            }
            (LargeList(_) | LargeListView(_), _) | (_, LargeList(_) | LargeListView(_)) => {
                LargeList(field(own, other)?)
            }
            _ => List(field(own, other)?),
        },
        (LargeUtf8, other) | (other, LargeUtf8) if other.is_string() => LargeUtf8,
        _ if a.is_string() && b.is_string() => Utf8,
        (LargeBinary, other) | (other, LargeBinary) if is_bytes(other) => LargeBinary,
        _ if is_bytes(a) && is_bytes(b) => Binary,
        _ if a.is_string() || b.is_string() => return Err(clash()),
        (Float16, Float32) | (Float32, Float16) => Float32,
        (Date32, Date64) | (Date64, Date32) => Date64,
        (Timestamp(unit, Some(zone)), Timestamp(other, Some(elsewhere))) if zone != elsewhere => {
            Timestamp(*unit.max(other), Some("UTC".into()))
        }
        _ => common_type(a, b).ok_or_else(clash)?,
    })
}
