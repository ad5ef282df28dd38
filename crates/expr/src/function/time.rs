//! The functions of dates and times. A timestamp with a zone is read on that zone's clock.

use std::sync::Arc;

use arrow_arith::temporal::{DatePart, date_part};
use arrow_array::{
    ArrayRef, Int64Array, TimestampMicrosecondArray, cast::AsArray, timezone::Tz, types::Int64Type,
};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, Days, NaiveDateTime, Offset, TimeZone, Timelike, Utc};

use super::{Arithmetic, Call, expect, math::arithmetic};
use crate::{Error, Result, cast::convert, literal, node::Node, types::Family};

const MICROSECONDS: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// The value at `now` of a function that reads the clock, if `name` is one.
pub(crate) fn clock(name: &str, args: &[Node], now: DateTime<Utc>) -> Result<Option<Node>> {
    let is_date = match name {
        "now" | "current_timestamp" => false,
        "current_date" | "today" => true,
        _ => return Ok(None),
    };
    Call { name, args: args.to_vec() }.count(0..=0)?;
    let now = TimestampMicrosecondArray::from_value(now.timestamp_micros(), 1);
    let now = Node::constant(now.with_timezone("UTC"));
    Ok(Some(if is_date { now.cast(&DataType::Date32)? } else { now }))
}

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    let only = || call.exactly().map(|[value]| value);
    let second = || call.exactly().map(|[_, value]| value);
    Ok(Some(match call.name {
        "to_date" | "date" => only()?.cast(&DataType::Date32)?,
        "to_timestamp" => match only()? {
            seconds if seconds.data_type.is_numeric() => {
                let count =
                    arithmetic(Arithmetic::Multiply, seconds, literal::number("1000000")?, true)?;
                count.cast(&DataType::Int64)?.cast(&MICROSECONDS)?
            }
            other => other.cast(&MICROSECONDS)?,
        },
        "to_timestamp_seconds" | "from_unixtime" => {
            only()?.cast(&DataType::Timestamp(TimeUnit::Second, None))?
        }
        "to_timestamp_millis" => only()?.cast(&DataType::Timestamp(TimeUnit::Millisecond, None))?,
        "to_timestamp_micros" => only()?.cast(&MICROSECONDS)?,
        "to_timestamp_nanos" => only()?.cast(&DataType::Timestamp(TimeUnit::Nanosecond, None))?,
        "year" | "quarter" | "month" | "week" | "day" | "hour" | "minute" | "second"
        | "dayofweek" | "dayofyear" | "epoch" => part(call.name, only()?)?,
        "date_part" | "datepart" => part(&call.constant_text(0)?.to_lowercase(), second()?)?,
        "date_trunc" | "datetrunc" => truncate(
            &call.constant_text(0)?.to_lowercase(),
            expect(call.name, second()?, Family::Instant)?,
        )?,
        _ => return Ok(None),
    }))
}

fn part(name: &str, value: Node) -> Result<Node> {
    let value = match Family::of(&value.data_type) {
        Family::TimeOfDay => value,
        _ => expect(name, value, Family::Instant)?,
    };
    let part = match name {
        "epoch" => {
            let count = value.cast(&MICROSECONDS)?.cast(&DataType::Int64)?;
            return arithmetic(Arithmetic::Divide, count, literal::number("1e6")?, true);
        }
        "millisecond" | "milliseconds" | "microsecond" | "microseconds" => {
            // As in PostgreSQL, these count from the start of the minute.
            let (unit, per_second) = match name.starts_with("milli") {
                true => (DatePart::Millisecond, "1000"),
                false => (DatePart::Microsecond, "1000000"),
            };
            let seconds = extract(DatePart::Second, value.clone())?;
            let whole =
                arithmetic(Arithmetic::Multiply, seconds, literal::number(per_second)?, false)?;
            return arithmetic(Arithmetic::Add, whole, extract(unit, value)?, false);
        }
        other => {
            other.parse().map_err(|_| Error::unsupported(format!("the date part {other:?}")))?
        }
    };
    extract(part, value)
}

fn extract(part: DatePart, value: Node) -> Result<Node> {
    Ok(Node::call(vec![value], move |args| Ok(date_part(&args.array(0)?, part)?))?
        .with_nullable(true))
}

fn truncate(name: &str, value: Node) -> Result<Node> {
    let start: fn(NaiveDateTime) -> Option<NaiveDateTime> = match name {
        "year" => |t| Some(t.date().with_ordinal(1)?.into()),
        "quarter" => |t| Some(t.date().with_day(1)?.with_month0(t.month0() / 3 * 3)?.into()),
        "month" => |t| Some(t.date().with_day(1)?.into()),
        "week" => |t| {
            Some(
                t.date()
                    .checked_sub_days(Days::new(t.weekday().num_days_from_monday().into()))?
                    .into(),
            )
        },
        "day" => |t| Some(t.date().into()),
        "hour" => |t| t.with_minute(0)?.with_second(0),
        "minute" => |t| t.with_second(0),
        "second" => Some,
        other => return Err(Error::unsupported(format!("truncating to {other:?}"))),
    };
    let value = if matches!(value.data_type, DataType::Timestamp(..)) {
        value
    } else {
        value.cast(&MICROSECONDS)?
    };
    let data_type = value.data_type.clone();
    let (per_second, zone) = match &data_type {
        DataType::Timestamp(unit, zone) => (1000_i64.pow(*unit as u32), zone.as_deref()),
        _ => (1, None),
    };
    let zone: Tz = zone.unwrap_or("+00:00").parse()?;
    let truncated = move |count: i64| {
        let time = DateTime::from_timestamp(count.div_euclid(per_second), 0)?.with_timezone(&zone);
        let clock = start(time.naive_utc().checked_add_offset(time.offset().fix())?)?;
        // Of a time that the clock shows twice, the one that is not after the value.
        let starts = zone.from_local_datetime(&clock);
        let start = starts.latest().filter(|start| *start <= time).or(starts.earliest());
        let skipped = || zone.from_local_datetime(&clock.with_hour(1)?).earliest();
        start.or_else(skipped)?.timestamp().checked_mul(per_second)
    };
    Node::fallible_call(vec![value], move |args| {
        let out_of_range = || Error::evaluation("date_trunc was given a time that is out of range");
        let counts = args.array_as(0, &DataType::Int64)?;
        let counts: Int64Array = counts
            .as_primitive::<Int64Type>()
            .try_unary(|count| truncated(count).ok_or_else(out_of_range))?;
        convert(&(Arc::new(counts) as ArrayRef), &data_type)
    })
}
