//! A survey of all the values of one column, which chooses its type.

use std::borrow::Cow;

use arrow_schema::{DataType, TimeUnit};

use super::{
    args::TextArgs,
    cell::{self, Cell, DAY, DecimalMark, Reading, Value},
    plan::{ColumnPlan, Conversion},
};
use crate::terminal::{excerpt, note};

/// What the values of one reading have been so far.
#[derive(Clone, Copy, Default)]
struct ValueKinds {
    bool: bool,
    integer: bool,
    /// An integer that a float would round.
    large_integer: bool,
    float: bool,
    date: bool,
    local_time: bool,
    zoned_time: bool,
    time_of_day: bool,
    nanoseconds: bool,
    /// A time too far off to count in nanoseconds.
    distant: bool,
}

impl ValueKinds {
    /// Returns whether one type still holds all the values.
    fn add(&mut self, value: Value) -> bool {
        match value {
            Value::Bool(_) => self.bool = true,
            Value::Integer(integer) => {
                self.integer = true;
                self.large_integer |= integer as f64 as i128 != i128::from(integer);
            }
            Value::Float(_) => self.float = true,
            Value::Date(days) => {
                self.date = true;
                self.distant |= i64::try_from(i128::from(days) * DAY).is_err();
            }
            Value::Timestamp { nanoseconds, zoned } => {
                *(if zoned { &mut self.zoned_time } else { &mut self.local_time }) = true;
                self.nanoseconds |= nanoseconds % 1000 != 0;
                self.distant |= i64::try_from(nanoseconds).is_err();
            }
            Value::Time(nanoseconds) => {
                self.time_of_day = true;
                self.nanoseconds |= nanoseconds % 1000 != 0;
            }
        }
        !((self.bool && (self.integer || self.float))
            || (self.large_integer && self.float)
            || (self.zoned_time && (self.local_time || self.date))
            || (self.nanoseconds && self.distant))
    }

    fn data_type(&self) -> DataType {
        let unit = if self.nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            Self { bool: true, .. } => DataType::Boolean,
            Self { float: true, .. } => DataType::Float64,
            Self { integer: true, .. } => DataType::Int64,
            Self { zoned_time: true, .. } => DataType::Timestamp(unit, Some("UTC".into())),
            Self { local_time: true, .. } => DataType::Timestamp(unit, None),
            Self { time_of_day: true, .. } => DataType::Time64(unit),
            _ => DataType::Date32,
        }
    }
}

/// Whether a column of this type takes bytes, as binaries and blobs do.
fn holds_bytes(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(parts) => parts.iter().map(|it| it.name()).take(2).eq(["data", "uri"]),
        // These may be UUIDs, which the write reads from text.
        DataType::FixedSizeBinary(16) => false,
        other => other.is_binary(),
    }
}

/// A value and where it stands, for a message.
#[derive(Clone, Default)]
struct Example {
    file_and_line: String,
    shown: String,
    is_first: bool,
}

/// The readings that every value so far has suited.
#[derive(Clone)]
pub(super) struct Survey {
    readings: Vec<(Reading, ValueKinds)>,
    values: u64,
    /// Among the values looked at, those that are plainly not text.
    typed: u64,
    untyped: u64,
    with_units: u64,
    has_identifiers: bool,
    first_too_precise: Option<Example>,
    /// The last value to rule out a reading.
    decisive: Example,
    first_untyped: Option<Example>,
}

/// How many values of a text column are looked at, to tell whether it was meant to be numbers.
const TEXT_SAMPLE: u64 = 200;

impl Survey {
    pub fn of_csv(args: &TextArgs) -> Self {
        let marks = match args.csv.decimal_mark {
            None => vec![None, Some(DecimalMark::Point), Some(DecimalMark::Comma)],
            given => vec![given],
        };
        Self::new(marks.into_iter().map(Reading::Number).chain([Reading::Bool]), args)
    }

    pub fn of_json(args: &TextArgs) -> Self {
        Self::new([Reading::Typed].into_iter(), args)
    }

    fn new(readings: impl Iterator<Item = Reading>, args: &TextArgs) -> Self {
        let formats: Vec<Cow<str>> = match &args.date_format {
            Some(format) => vec![format.clone().into()],
            None => cell::DATE_FORMATS.map(Cow::from).into(),
        };
        let dates = formats.into_iter().map(Some).chain([None]).map(Reading::Date);
        let readings = readings.chain(dates).chain([Reading::Time]);
        Self {
            readings: readings.map(|reading| (reading, ValueKinds::default())).collect(),
            values: 0,
            typed: 0,
            untyped: 0,
            with_units: 0,
            has_identifiers: false,
            first_too_precise: None,
            decisive: Example::default(),
            first_untyped: None,
        }
    }

    /// `file_and_line` is called only if the value is kept for a message.
    pub fn observe(&mut self, cell: Cell, file_and_line: impl Fn() -> String) {
        if cell.is_missing() {
            return;
        }
        self.values += 1;
        let is_first = self.values == 1;
        let example = || Example {
            is_first,
            file_and_line: file_and_line(),
            shown: excerpt(cell.text().unwrap_or_default()),
        };
        let before = self.readings.len();
        self.readings.retain_mut(|(reading, seen)| reading.read(cell).is_some_and(|v| seen.add(v)));
        if self.readings.len() < before {
            self.decisive = example();
        }
        if !self.readings.is_empty() {
            self.typed += 1;
        } else if before > 0 || self.values <= TEXT_SAMPLE {
            match cell {
                Cell::Text(text) | Cell::Number(text) if cell::is_identifier(text.trim()) => {
                    self.has_identifiers = true
                }
                Cell::Text(text) | Cell::Number(text) if cell::is_beyond_floats(text.trim()) => {
                    self.first_too_precise.get_or_insert_with(example);
                }
                Cell::Text(text) if !cell::is_typed(text) => {
                    self.untyped += 1;
                    self.with_units += u64::from(cell::has_unit(text.trim()));
                    self.first_untyped.get_or_insert_with(example);
                }
                _ => self.typed += 1,
            }
        }
    }

    fn suits(&self, reading: &Reading) -> Option<&ValueKinds> {
        self.readings.iter().find(|(candidate, _)| candidate == reading).map(|(_, seen)| seen)
    }

    /// Whether the values are numbers with this decimal mark, and not with the other.
    pub fn proves(&self, mark: DecimalMark) -> bool {
        let marked = self.readings.iter().filter(|(r, _)| matches!(r, Reading::Number(Some(_))));
        marked.map(|(reading, _)| reading).eq([&Reading::Number(Some(mark))])
    }

    /// Whether the values are numbers with a decimal point, but only if thousands may be grouped.
    pub fn groups_thousands(&self) -> bool {
        self.suits(&Reading::Number(None)).is_none()
            && self.suits(&Reading::Number(Some(DecimalMark::Point))).is_some()
    }

    /// Says so if the numbers would be others with a decimal comma, as 1.250 would.
    pub fn doubt_decimal_point(&self, name: &str) {
        let has_points = self.suits(&Reading::Number(None)).is_some_and(|seen| seen.float);
        if has_points
            && self.suits(&Reading::Number(Some(DecimalMark::Comma))).is_some_and(|s| !s.float)
        {
            let Example { file_and_line, .. } = &self.decisive;
            note(format_args!(
                "{file_and_line}: column '{name}' was read with a decimal point; if its points group \
                 thousands, pass --decimal-mark comma"
            ));
        }
    }

    /// Chooses the column's type. `wanted` is from a flag, or from the table being appended to.
    pub fn plan(
        &self,
        name: &str,
        wanted: Option<&DataType>,
        mark: Option<DecimalMark>,
    ) -> ColumnPlan {
        let plan = |conversion, data_type| ColumnPlan { name: name.into(), conversion, data_type };
        let wanted = wanted.map(|wanted| match wanted {
            DataType::Dictionary(_, values) => values,
            other => other,
        });
        match wanted {
            Some(wanted) if wanted.is_string() => return plan(Conversion::Text, DataType::Utf8),
            Some(wanted) if holds_bytes(wanted) => {
                return plan(Conversion::Hex, DataType::LargeBinary);
            }
            Some(_) if self.values == 0 => return plan(Conversion::Null, DataType::Null),
            Some(wanted) if wanted.is_numeric() => {
                return plan(Conversion::Parse(mark), wanted.clone());
            }
            None if self.values == 0 => return plan(Conversion::Text, DataType::Utf8),
            _ => {}
        }
        let usable = |(reading, _): &&(Reading, ValueKinds)| match reading {
            Reading::Number(reading) => *reading == mark,
            _ => true,
        };
        let usable: Vec<_> = self.readings.iter().filter(usable).collect();
        match usable[..] {
            // Only --date-format makes a date of what is also a number or an ISO date.
            [(reading, seen)]
            | [(Reading::Number(_), _), (reading, seen)]
            | [(reading, seen), (Reading::Date(None), _)] => {
                plan(Conversion::Read(reading.clone()), seen.data_type())
            }
            _ => {
                self.explain_text(name, usable.len() > 1);
                plan(Conversion::Text, DataType::Utf8)
            }
        }
    }

    /// Says why a column that looks typed is text, and what would change that.
    fn explain_text(&self, name: &str, ambiguous_dates: bool) {
        let (example, why) = if ambiguous_dates {
            (&self.decisive, "could have the day or the month first; choose with --date-format")
        } else if !self.readings.is_empty() {
            (&self.decisive, "may be a number; if so, pass --decimal-mark point or comma")
        } else if self.has_identifiers {
            return;
        } else if let Some(example) = self.first_too_precise.as_ref().filter(|_| self.untyped == 0)
        {
            (example, "has more digits than a float; --type can make it a decimal or a float")
        } else if self.with_units > 0 && self.with_units == self.untyped {
            (self.first_untyped.as_ref().unwrap_or(&self.decisive), "has a unit beside its number")
        } else if self.untyped == 0 && self.decisive.is_first {
            (&self.decisive, "is in quotes; --type can make it a number")
        } else if self.typed > self.untyped {
            let example = self.first_untyped.as_ref().unwrap_or(&self.decisive);
            (example, "is not like its other values; see --null, --skip-lines and --type")
        } else {
            return;
        };
        let Example { file_and_line, shown, .. } = example;
        note(format_args!("{file_and_line}: column '{name}' stays text, because {shown} {why}"));
    }
}
