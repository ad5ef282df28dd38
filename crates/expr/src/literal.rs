//! Literals, and their exact values.

use std::cmp::Ordering;

use arrow_array::{
    Array, ArrayRef, Decimal128Array, Decimal256Array, Float64Array, Int64Array, StringArray,
    Time64NanosecondArray, TimestampMicrosecondArray, TimestampNanosecondArray, UInt64Array,
    cast::AsArray,
    timezone::Tz,
    types::{Decimal256Type, IntervalMonthDayNanoType},
};
use arrow_buffer::i256;
use arrow_cast::parse::{string_to_datetime, string_to_time_nanoseconds};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use chrono::{DateTime, FixedOffset, Offset, TimeDelta, TimeZone, Utc};

use crate::{Error, Result, node::Node, set::integer_keys};

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

/// `digits / 10^scale`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Exact {
    digits: i256,
    scale: i32,
}

impl Exact {
    /// `None` for what is no number, or has more than 76 digits.
    pub fn parse(text: &str) -> Option<Self> {
        let (plain, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
        let digits = format!("{whole}{fraction}");
        let unsigned = digits.strip_prefix('-').unwrap_or(&digits);
        if unsigned.trim_start_matches('0').len() > 76
            || !unsigned.bytes().all(|b| b.is_ascii_digit())
        {
            return None;
        }
        let scale = i32::try_from(fraction.len()).ok()? - i32::from(exponent.parse::<i16>().ok()?);
        Some(Self { digits: digits.parse().ok()?, scale })
    }

    /// The value of an integer or decimal constant.
    pub fn of(value: &ArrayRef) -> Option<Self> {
        let (digits, scale) = match value.data_type() {
            DataType::Decimal256(_, scale) => {
                (value.as_primitive::<Decimal256Type>().value(0), *scale)
            }
            DataType::Decimal128(_, scale) => (i256::from_i128(integer_keys(value)?[0]), *scale),
            other if other.is_integer() => (i256::from_i128(integer_keys(value)?[0]), 0),
            _ => return None,
        };
        Some(Self { digits, scale: scale.into() })
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        format!("{}e{}", self.digits, -self.scale).parse().unwrap_or(f64::NAN)
    }

    /// How a whole number compares with its nearest double. A fraction stands for that double.
    pub fn against_nearest(self) -> Ordering {
        let nearest = Self::parse(&format!("{:.0}", self.to_f64()));
        match nearest {
            Some(nearest) if self.scale == 0 => self.digits.cmp(&nearest.digits),
            _ => Ordering::Equal,
        }
    }

    /// The greatest count of `10^-scale` not above the value, and whether it is the value.
    /// Beyond any that a column can hold, it is an inexact count that is beyond them too.
    pub fn floor(self, scale: i8) -> (i128, bool) {
        let shift = i32::from(scale) - self.scale;
        let power = i256::from_i128(10).checked_pow(shift.unsigned_abs());
        let negative = self.digits.is_negative();
        let (count, exact) = match power {
            _ if self.digits == i256::ZERO => (Some(i256::ZERO), true),
            power if shift >= 0 => (power.and_then(|power| self.digits.checked_mul(power)), true),
            power => {
                let whole = power.map_or(i256::ZERO, |power| self.digits / power);
                let exact = power.is_some_and(|power| whole * power == self.digits);
                (Some(whole - i256::from_i128((negative && !exact).into())), exact)
            }
        };
        match count.and_then(i256::to_i128) {
            Some(count) if count < i128::MAX => (count, exact),
            _ => (if negative { i128::MIN } else { i128::MAX - 1 }, false),
        }
    }
}

/// An integer if it fits 64 bits, a double if it has an exponent, and otherwise a decimal.
pub(crate) fn number(text: &str) -> Result<Node> {
    let exact = Exact::parse(text).filter(|exact| !text.contains(['e', 'E']) && exact.scale <= 76);
    let node = if let Ok(value) = text.parse::<i64>() {
        Node::constant(Int64Array::from_value(value, 1))
    } else if let Ok(value) = text.parse::<u64>() {
        Node::constant(UInt64Array::from_value(value, 1))
    } else if let Some(Exact { digits, scale }) = exact {
        let precision = digits.wrapping_abs().to_string().len().max(scale as usize) as u8;
        match digits.to_i128().filter(|_| precision <= 38) {
            Some(digits) => Node::constant(
                Decimal128Array::from_value(digits, 1)
                    .with_precision_and_scale(precision, scale as i8)?,
            ),
            None => Node::constant(
                Decimal256Array::from_value(digits, 1)
                    .with_precision_and_scale(precision, scale as i8)?,
            ),
        }
    } else {
        let value =
            text.parse().map_err(|_| Error::invalid(format!("{text:?} is not a number")))?;
        Node::constant(Float64Array::from_value(value, 1))
    };
    Ok(node.with_untyped(true))
}

pub(crate) fn string(text: &str) -> Node {
    Node::constant(StringArray::from(vec![text])).with_untyped(true)
}

/// The text of a string constant.
pub(crate) fn text_of(node: &Node) -> Option<&str> {
    node.as_constant()?.as_string_opt::<i32>()?.iter().next()?
}

pub(crate) fn hexadecimal(text: &str) -> Result<Node> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let bytes =
        text.as_bytes().chunks(2).map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?));
    let bytes: Option<Vec<u8>> = bytes.collect();
    let bytes = bytes
        .ok_or_else(|| Error::invalid(format!("{text:?} is not pairs of hexadecimal digits")))?;
    Ok(Node::constant(arrow_array::BinaryArray::from_vec(vec![&bytes])))
}

/// A date, a time or a length of time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    nanoseconds: i128,
    /// Whether it is an instant, rather than what some clock shows.
    zoned: bool,
}

/// The nanoseconds in one step of a temporal type.
fn tick(data_type: &DataType) -> Option<i128> {
    use DataType::{Date32, Date64, Duration, Time32, Time64, Timestamp};
    Some(match data_type {
        Date32 => DAY,
        Date64 => 1_000_000,
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        _ => return None,
    })
}

fn check_fraction(text: &str) -> Result<()> {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    match fraction.bytes().take_while(u8::is_ascii_digit).skip(9).all(|digit| digit == b'0') {
        true => Ok(()),
        false => Err(Error::invalid(format!("{text:?} is finer than a nanosecond"))),
    }
}

impl Moment {
    /// An ISO date, with or without a time and a zone.
    pub fn parse(text: &str) -> Result<Self> {
        check_fraction(text)?;
        let bad = || {
            Error::invalid(format!("{text:?} is not a date or time such as '2024-01-31 12:00:00'"))
        };
        let time = string_to_datetime(&Utc, text).map_err(|_| bad())?;
        let elsewhere = FixedOffset::east_opt(3600).ok_or_else(bad)?;
        Ok(Self {
            nanoseconds: i128::from(time.timestamp()) * SECOND
                + i128::from(time.timestamp_subsec_nanos()),
            zoned: string_to_datetime(&elsewhere, text).is_ok_and(|other| other == time),
        })
    }

    pub fn of(value: &ArrayRef) -> Option<Self> {
        let nanoseconds = match value.data_type() {
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                let interval = value.as_primitive::<IntervalMonthDayNanoType>().value(0);
                (interval.months == 0)
                    .then(|| i128::from(interval.days) * DAY + i128::from(interval.nanoseconds))?
            }
            other => tick(other)? * integer_keys(value)?[0],
        };
        Some(Self {
            nanoseconds,
            zoned: matches!(value.data_type(), DataType::Timestamp(_, Some(_))),
        })
    }

    /// The last step of `column` that is not after this, and whether it is this. A time without
    /// a zone is read in the column's; one that its clocks skip or repeat, by the earlier offset.
    pub fn floor(self, column: &DataType) -> Result<(i128, bool)> {
        let bad = || Error::invalid(format!("the time is outside the range of {column}"));
        let mut nanoseconds = self.nanoseconds;
        if let (DataType::Timestamp(_, Some(zone)), false) = (column, self.zoned) {
            let zone: Tz = zone.parse()?;
            let seconds = i64::try_from(nanoseconds.div_euclid(SECOND)).map_err(|_| bad())?;
            let clock = DateTime::from_timestamp(seconds, 0).ok_or_else(bad)?.naive_utc();
            let day_before = clock.checked_sub_signed(TimeDelta::days(1)).ok_or_else(bad)?;
            let offset = zone.offset_from_local_datetime(&clock).earliest();
            let offset = offset.unwrap_or_else(|| zone.offset_from_utc_datetime(&day_before));
            nanoseconds -= i128::from(offset.fix().local_minus_utc()) * SECOND;
        }
        let tick = tick(column).ok_or_else(bad)?;
        Ok((nanoseconds.div_euclid(tick), nanoseconds % tick == 0))
    }
}

/// In microseconds, or in nanoseconds if it needs them.
pub(crate) fn timestamp(text: &str, zoned: bool) -> Result<Node> {
    let moment = Moment::parse(text)?;
    let zone = (zoned || moment.zoned).then_some("UTC");
    let count = |tick: i128| {
        let far =
            |_| Error::invalid(format!("{text:?} is too far from 1970 to count in nanoseconds"));
        i64::try_from(moment.nanoseconds / tick).map_err(far)
    };
    Ok(match moment.nanoseconds % 1_000 {
        0 => Node::constant(
            TimestampMicrosecondArray::from_value(count(1_000)?, 1).with_timezone_opt(zone),
        ),
        _ => Node::constant(
            TimestampNanosecondArray::from_value(count(1)?, 1).with_timezone_opt(zone),
        ),
    })
}

pub(crate) fn time(text: &str) -> Result<Node> {
    check_fraction(text)?;
    let bad = |_| Error::invalid(format!("{text:?} is not a time such as '12:30:00'"));
    let nanoseconds = string_to_time_nanoseconds(text).map_err(bad)?;
    Ok(Node::constant(Time64NanosecondArray::from_value(nanoseconds, 1)))
}

/// A quoted literal read as the kind of value that `other` is, with nothing rounded away.
pub(crate) fn read_like(node: Node, other: &DataType) -> Result<Node> {
    let Some(text) = text_of(&node).filter(|_| node.untyped) else { return Ok(node) };
    match other {
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => timestamp(text, false),
        DataType::Time32(_) | DataType::Time64(_) => time(text),
        DataType::Duration(_) => node.cast(&DataType::Interval(IntervalUnit::MonthDayNano)),
        DataType::Boolean => node.cast(other),
        other if other.is_numeric() => number(text.trim()),
        _ => Ok(node),
    }
}
