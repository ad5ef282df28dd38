//! The functions of dates and times. A timestamp with a zone is read on that zone's clock.

use std::sync::Arc;

use arrow_arith::temporal::{DatePart, date_part};
use arrow_array::{
    Array, ArrayRef, Date32Array, Int64Array, TimestampMicrosecondArray,
    cast::AsArray,
    timezone::Tz,
    types::{Date32Type, Int64Type},
};
use arrow_cast::display::{ArrayFormatter, DurationFormat, FormatOptions};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveDateTime, Offset, TimeZone, Timelike, Utc};

use super::{
    Arithmetic, Call, expect,
    math::arithmetic,
    rows::{Row, Texts, for_rows},
};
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
        "to_char" | "date_format" => to_char(call)?,
        "make_date" => make_date(call)?,
        _ => return Ok(None),
    }))
}

fn make_date(call: &Call) -> Result<Node> {
    let whole = |part: Node| match &part.data_type {
        given if given.is_integer() || given.is_string() || given.is_null() => {
            part.cast(&DataType::Int64)
        }
        given => Err(Error::invalid(format!("make_date takes integers, not {given}"))),
    };
    let parts = call.exactly::<3>()?.into_iter().map(whole).collect::<Result<_>>()?;
    Node::fallible_call(parts, |args| {
        let mut days = Date32Array::builder(args.rows);
        let day = |row: Row| {
            let [year, month, day] = [0, 1, 2].map(|index| row.number(index).unwrap_or(0));
            let date = || {
                let (month, day) = (month.try_into().ok()?, day.try_into().ok()?);
                NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)
            };
            let missing = || Error::evaluation(format!("there is no date {year}-{month}-{day}"));
            date().map(Date32Type::from_naive_date).ok_or_else(missing)
        };
        for_rows(args, |row| row.map(day).transpose().map(|day| days.append_option(day)))?;
        Ok(Arc::new(days.finish()))
    })
}

/// The format is that of `strftime`. A duration is in words, unless its format is `ISO8601`.
fn to_char(call: &Call) -> Result<Node> {
    let [value, format] = call.exactly()?;
    let value = match &value.data_type {
        DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) => value,
        DataType::Date32 | DataType::Date64 => {
            value.cast(&DataType::Timestamp(TimeUnit::Millisecond, None))?
        }
        _ => expect(call.name, value, Family::Instant)?,
    };
    Node::fallible_call(vec![value, expect(call.name, format, Family::Text)?], |args| {
        let (values, formats) = (args.array(0)?, args.array_as(1, &DataType::LargeUtf8)?);
        let (mut texts, mut last) = (Texts::new(args.rows), None);
        for (row, format) in formats.as_string::<i64>().iter().enumerate() {
            let Some(format) = format.filter(|_| values.is_valid(row)) else {
                texts.push(None)?;
                continue;
            };
            let known = last.take().filter(|(known, _)| *known == format).map(|(_, it)| Ok(it));
            let current = known.unwrap_or_else(|| formatter(&values, format))?;
            let (_, formatter) = last.insert((format, current));
            let text = formatter.value(row).try_to_string().map_err(|_| {
                let of = values.data_type();
                Error::evaluation(format!("a value of {of} cannot be written as {format:?}"))
            })?;
            texts.push(Some(&text))?;
        }
        texts.finish(&DataType::Utf8)
    })
}

fn formatter<'a>(values: &'a ArrayRef, format: &'a str) -> Result<ArrayFormatter<'a>> {
    let span = if format == "ISO8601" { DurationFormat::ISO8601 } else { DurationFormat::Pretty };
    let options = FormatOptions::new()
        .with_display_error(false)
        .with_timestamp_format(Some(format))
        .with_timestamp_tz_format(Some(format))
        .with_time_format(Some(format))
        .with_duration_format(span);
    Ok(ArrayFormatter::try_new(values, &options)?)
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
