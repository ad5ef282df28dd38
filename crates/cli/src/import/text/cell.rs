//! The ways in which one cell's text can be read as a value.

use std::{borrow::Cow, fmt::Write, sync::LazyLock};

use arrow_array::types::Date32Type;
use arrow_cast::parse::Parser;
use chrono::{
    Datelike, NaiveDate, Timelike,
    format::{self, Item, Parsed, StrftimeItems},
};

/// What a file holds in one place. Only JSON has anything but text.
#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Text(&'a str),
    Bool(bool),
    /// As it is written.
    Number(&'a str),
}

impl<'a> Cell<'a> {
    pub fn is_missing(self) -> bool {
        matches!(self, Self::Null) || matches!(self, Self::Text(text) if is_missing(text))
    }

    /// What a text column holds for this cell.
    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::Null => None,
            Self::Text(text) | Self::Number(text) => Some(text),
            Self::Bool(value) => Some(if value { "true" } else { "false" }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// Days from 1970.
    Date(i64),
    /// Nanoseconds from 1970, in UTC if `zoned`.
    Timestamp {
        nanoseconds: i128,
        zoned: bool,
    },
    /// Nanoseconds from midnight.
    Time(i64),
}

pub(super) const DAY: i128 = 86_400_000_000_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

/// One way to read text. A column takes the first that suits all of its cells.
#[derive(Clone, PartialEq)]
pub(super) enum Reading {
    /// Only the values that JSON itself has typed.
    Typed,
    Bool,
    /// With a mark, thousands may be grouped.
    Number(Option<DecimalMark>),
    /// A date, in ISO form or in this one, and perhaps a time and an offset.
    Date(Option<Cow<'static, str>>),
    Time,
}

pub(super) const DATE_FORMATS: [&str; 9] = [
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
];

impl Reading {
    pub fn read(&self, cell: Cell) -> Option<Value> {
        let text = match cell {
            Cell::Text(text) => text.trim(),
            Cell::Bool(value) if *self == Self::Typed => return Some(Value::Bool(value)),
            Cell::Number(digits) if *self == Self::Typed => return number(digits),
            _ => return None,
        };
        match self {
            Self::Typed => None,
            Self::Bool if text.eq_ignore_ascii_case("true") => Some(Value::Bool(true)),
            Self::Bool => text.eq_ignore_ascii_case("false").then_some(Value::Bool(false)),
            Self::Number(mark) => number(&plain_number(text, *mark)?),
            Self::Date(format) => date(text, format.as_deref()),
            Self::Time => match time(text)? {
                (time, "") if text.len() >= 8 => Some(Value::Time(time)),
                _ => None,
            },
        }
    }
}

/// Whether the text stands for a missing value, where the others are not text.
pub(super) fn is_missing(text: &str) -> bool {
    let words = ["NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "NaT", "\\N"];
    let text = text.trim();
    text.is_empty() || (text.len() <= 4 && words.contains(&text))
}

/// Whether the text is plainly a number, a date or a truth value, rather than a name.
pub(super) fn is_typed(text: &str) -> bool {
    let [point, comma] = [DecimalMark::Point, DecimalMark::Comma].map(|m| Reading::Number(Some(m)));
    let readings = [point, comma, Reading::Date(None), Reading::Bool];
    readings.iter().any(|reading| reading.read(Cell::Text(text)).is_some())
}

/// Whether the text is like `2.5 kg`, `40%` or `$12`.
pub(super) fn has_unit(text: &str) -> bool {
    let is_unit = |unit: &str| unit.len() <= 4 && !unit.contains(|c: char| c.is_ascii_digit());
    let number = text.split_once(' ').filter(|(_, unit)| is_unit(unit)).map(|(number, _)| number);
    let number = number.or(text.strip_suffix('%')).or(text.strip_prefix(['$', '€', '£', '¥']));
    number.is_some_and(|number| {
        Reading::Number(Some(DecimalMark::Point)).read(Cell::Text(number)).is_some()
    })
}

/// Whether digits would be spoilt as a number: a postcode, a telephone number, a long serial.
pub(super) fn is_identifier(text: &str) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
    matches!(digits, [b'0', b'0'..=b'9', ..])
        || (digits.len() >= 7
            && (text.starts_with('+') || (digits.len() >= 19 && text.parse::<i64>().is_err()))
            && digits.iter().all(u8::is_ascii_digit))
}

fn number(text: &str) -> Option<Value> {
    if is_identifier(text) {
        return None;
    }
    if let Ok(integer) = text.parse() {
        return Some(Value::Integer(integer));
    }
    // A code such as 12E4567 is no number, though it parses as infinity.
    let spelt_out = || !text.ends_with(|c: char| c.is_ascii_digit());
    let float = text.parse().ok().filter(|float: &f64| float.is_finite() || spelt_out());
    float.filter(|_| !is_beyond_floats(text)).map(Value::Float)
}

/// Whether a number has more digits than a double keeps, and is not just one printed at length.
pub(super) fn is_beyond_floats(text: &str) -> bool {
    const KEPT: usize = 17;
    fn digits(text: &str) -> impl Iterator<Item = u8> {
        let plain = text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
        plain.filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0')
    }
    if text.len() <= KEPT + 1 {
        return false;
    }
    let significant = digits(text).zip(1..).filter(|(digit, _)| *digit != b'0').last();
    let Some((_, length)) = significant.filter(|(_, length)| *length > KEPT) else { return false };
    text.parse::<f64>().is_ok_and(|float| {
        // No double has more digits than 767.
        length > 800 || !digits(&format!("{float:.*e}", length - 1)).eq(digits(text).take(length))
    })
}

/// The number with a decimal point and no grouping. `None` if the groups are not of three.
pub(super) fn plain_number(text: &str, mark: Option<DecimalMark>) -> Option<Cow<'_, str>> {
    let (decimal, grouping) = match mark {
        None => return Some(text.into()),
        Some(DecimalMark::Point) => ('.', ','),
        Some(DecimalMark::Comma) => (',', '.'),
    };
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        return Some(text.into());
    }
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(w, f)| (w, Some(f)));
    let mut groups = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'']);
    let first = groups.next()?;
    if first.len() == whole.len() && (decimal == '.' || fraction.is_none()) {
        return Some(text.into());
    }
    let lead = first.trim_start_matches(['-', '+']);
    let may_group = (1..=3).contains(&lead.len()) && !lead.starts_with('0');
    let mut plain = first.to_string();
    for group in groups {
        (may_group && group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit()))
            .then_some(())?;
        plain.push_str(group);
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(plain.into())
}

pub(super) fn date_format(format: &str) -> Result<String, String> {
    // A date cannot fill in a time of day, which reading would drop.
    let mut written = String::new();
    let example = NaiveDate::from_ymd_opt(2024, 3, 14).unwrap_or_default();
    match write!(written, "{}", example.format(format)) {
        Ok(()) if NaiveDate::parse_from_str(&written, format) == Ok(example) => Ok(format.into()),
        _ => Err("expected the form of the date alone, such as %d/%m/%Y".into()),
    }
}

fn date(text: &str, format: Option<&str>) -> Option<Value> {
    let (days, rest) = match format {
        Some(format) => {
            let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
            // %Y takes "24" for the year 24.
            ((1000..=9999).contains(&date.year()).then(|| date.to_epoch_days())?, rest)
        }
        // Arrow also takes 20240314, 2024-3-4 and signed years, which may as well be codes.
        None if text.starts_with(['+', '-']) => return None,
        None => {
            let (date, rest) = text.split_at_checked("YYYY-MM-DD".len())?;
            (Date32Type::parse(date)?, rest)
        }
    };
    if rest.is_empty() {
        return Some(Value::Date(days.into()));
    }
    let (time, zone) = time(rest.strip_prefix(['T', ' '])?)?;
    let zone = zone.trim_start();
    let nanoseconds = i128::from(days) * DAY + i128::from(time - offset(zone)? * 1_000_000_000);
    Some(Value::Timestamp { nanoseconds, zoned: !zone.is_empty() })
}

/// A format of chrono's, which is slow to take apart for each cell.
type Pattern = Vec<Item<'static>>;

fn pattern(format: &'static str) -> Pattern {
    StrftimeItems::new(format).collect()
}

/// Nanoseconds from midnight, and the rest of the text.
fn time(text: &str) -> Option<(i64, &str)> {
    static HOURS_12: LazyLock<[Pattern; 2]> =
        LazyLock::new(|| ["%I:%M:%S%.f %p", "%I:%M %p"].map(pattern));
    static HOURS_24: LazyLock<[Pattern; 2]> =
        LazyLock::new(|| ["%H:%M:%S%.f", "%H:%M"].map(pattern));

    let patterns = if text.ends_with(['M', 'm']) { &HOURS_12 } else { &HOURS_24 };
    let (time, rest) = patterns.iter().find_map(|pattern| {
        let mut parsed = Parsed::new();
        let rest = format::parse_and_remainder(&mut parsed, text, pattern.iter()).ok()?;
        Some((parsed.to_naive_time().ok()?, rest))
    })?;
    let leap_second = time.nanosecond() >= 1_000_000_000;
    // chrono passes over the digits after the ninth.
    let fraction = text[..text.len() - rest.len()].bytes().skip_while(|&byte| byte != b'.');
    let too_fine = fraction.skip(1 + 9).any(|byte| matches!(byte, b'1'..=b'9'));
    let seconds = i64::from(time.num_seconds_from_midnight());
    let nanoseconds = seconds * 1_000_000_000 + i64::from(time.nanosecond());
    (!leap_second && !too_fine).then_some((nanoseconds, rest))
}

/// Seconds east of UTC.
fn offset(zone: &str) -> Option<i64> {
    static OFFSET: LazyLock<Pattern> = LazyLock::new(|| pattern("%#z"));

    if matches!(zone, "" | "UTC") {
        return Some(0);
    }
    let mut parsed = Parsed::new();
    format::parse(&mut parsed, zone, OFFSET.iter()).ok()?;
    Some(parsed.to_fixed_offset().ok()?.local_minus_utc().into())
}
