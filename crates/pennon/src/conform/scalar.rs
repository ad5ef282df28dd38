//! Conversions between flat types that keep every value: numbers, times and binaries.

use std::sync::Arc;

use crate::Result;
use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, Int64Array,
    cast::AsArray,
    types::{Float64Type, Int64Type},
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, TimeUnit};

use super::target::{Fitted, Target, present};

/// `None` if the types have nothing in common.
pub(super) fn convert(target: &Target, array: &ArrayRef) -> Result<Option<Fitted>> {
    let (from, to) = (array.data_type(), target.data_type());
    if target.passes(from) {
        return Ok(Some(array.clone().into()));
    }
    let converted = match (from, to) {
        (DataType::FixedSizeBinary(_), _) if is_bytes(to) => {
            target.cast(array, &DataType::LargeBinary)?
        }
        (_, DataType::FixedSizeBinary(_)) if is_bytes(from) => {
            target.cast(&target.cast(array, &DataType::LargeBinary)?, to)?
        }
        _ if from.is_string() && target.field.extension_type_name() == Some("arrow.uuid") => {
            uuids(target, array)?
        }
        _ if from.is_numeric() && to.is_numeric() => number(target, array)?,
        _ => match (clock(from), clock(to)) {
            (Some((a, from)), Some((b, to))) if a == b => time(target, array, from, to)?,
            _ => return Ok(None),
        },
    };
    let lost = &present(array) & &!&present(&converted);
    let mut fitted = Fitted::from(converted);
    fitted.mark(target, lost, || {
        format!("the value would change on its way from {from} to the table's {to}; cast it first")
    });
    Ok(Some(fitted))
}

pub(super) fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// DuckDB hands UUIDs over as text. Other text becomes null.
fn uuids(target: &Target, array: &ArrayRef) -> Result<ArrayRef> {
    let texts = target.cast(array, &DataType::Utf8View)?;
    let parsed = texts.as_string_view().iter().map(|text| uuid::Uuid::try_parse(text?).ok());
    let bytes = FixedSizeBinaryArray::try_from_sparse_iter_with_size(parsed, 16);
    Ok(Arc::new(bytes.map_err(|error| target.failed(error))?))
}

/// Casts, with a null for each number that does not come back the same.
fn number(target: &Target, array: &ArrayRef) -> Result<ArrayRef> {
    let there = cast_number(target, array, target.data_type())?;
    let back = cast_number(target, &there, array.data_type())?;
    let changed = if array.data_type().is_floating() {
        let [a, b] = [array, &back].map(|floats| target.cast(floats, &DataType::Float64));
        let (a, b) = (a?, b?);
        let [a, b] = [&a, &b].map(|floats| floats.as_primitive::<Float64Type>().values());
        BooleanBuffer::collect_bool(a.len(), |i| a[i] != b[i] && !(a[i].is_nan() && b[i].is_nan()))
    } else {
        arrow_ord::cmp::neq(array, &back).map_err(|error| target.failed(error))?.into_parts().0
    };
    let changed = &changed | &!&present(&back);
    arrow_select::nullif::nullif(&there, &changed.into()).map_err(|error| target.failed(error))
}

/// Arrow has no cast between half floats and decimals.
fn cast_number(target: &Target, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if arrow_cast::can_cast_types(array.data_type(), to) {
        return target.cast(array, to);
    }
    target.cast(&target.cast(array, &DataType::Float64)?, to)
}

/// What a temporal type counts. Types convert only within one of these.
#[derive(PartialEq)]
enum Clock {
    /// The zone only says how to show an instant.
    Instant,
    Calendar,
    TimeOfDay,
    Duration,
}

/// The type's clock, and the nanoseconds in one of its ticks.
fn clock(data_type: &DataType) -> Option<(Clock, i64)> {
    let tick = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Some(match data_type {
        DataType::Timestamp(unit, Some(_)) => (Clock::Instant, tick(unit)),
        DataType::Timestamp(unit, None) => (Clock::Calendar, tick(unit)),
        DataType::Date32 => (Clock::Calendar, MILLISECONDS_PER_DAY * 1_000_000),
        DataType::Date64 => (Clock::Calendar, 1_000_000),
        DataType::Time32(unit) | DataType::Time64(unit) => (Clock::TimeOfDay, tick(unit)),
        DataType::Duration(unit) => (Clock::Duration, tick(unit)),
        _ => return None,
    })
}

const MILLISECONDS_PER_DAY: i64 = 86_400_000;

/// Rescales ticks, with a null for each that overflows or falls between two of the new ones.
fn time(target: &Target, array: &ArrayRef, from: i64, to: i64) -> Result<ArrayRef> {
    let integer = |data_type: &DataType| match data_type.primitive_width() {
        Some(4) => DataType::Int32,
        _ => DataType::Int64,
    };
    let ticks = target.cast(&target.cast(array, &integer(array.data_type()))?, &DataType::Int64)?;
    let step = if target.data_type() == &DataType::Date64 { MILLISECONDS_PER_DAY } else { 1 };
    let (times, over) = ((from / to).max(1), (to / from).max(1));
    let scaled: Int64Array = ticks.as_primitive::<Int64Type>().unary_opt(|tick| {
        let scaled = (tick / over).checked_mul(times)?;
        (tick % over == 0 && scaled % step == 0).then_some(scaled)
    });
    let scaled: ArrayRef = Arc::new(scaled);
    // From an integer, a cast to a zoned timestamp would read the ticks as local time.
    let narrowed = target.cast(&scaled, &integer(target.data_type()))?.into_data().into_builder();
    let retyped = narrowed.data_type(target.data_type().clone()).build();
    Ok(arrow_array::make_array(retyped.map_err(|error| target.failed(error))?))
}
