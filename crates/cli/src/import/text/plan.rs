//! Builds a column's arrays from its cells, once its type is chosen.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, LargeBinaryArray, NullArray, PrimitiveArray,
    StringArray, types::*,
};
use arrow_schema::{DataType, TimeUnit::Nanosecond};
use pennon::{Error, Result};

use super::cell::{self, Cell, DAY, DecimalMark, Reading, Value};
use crate::{failure::invalid, terminal::excerpt};

pub(super) struct ColumnPlan {
    pub name: String,
    pub conversion: Conversion,
    pub data_type: DataType,
}

pub(super) enum Conversion {
    Null,
    Text,
    /// Bytes, as an export writes them.
    Hex,
    /// The survey has shown that this suits every cell.
    Read(Reading),
    /// The type was asked for, so a cell may not suit it.
    Parse(Option<DecimalMark>),
}

impl ColumnPlan {
    /// Each cell comes with its line.
    pub fn build(&self, cells: &[(u64, Cell)]) -> Result<ArrayRef> {
        match &self.conversion {
            Conversion::Null => Ok(Arc::new(NullArray::new(cells.len()))),
            Conversion::Text => {
                let texts = cells.iter().map(|(_, cell)| cell.text());
                Ok(Arc::new(texts.collect::<StringArray>()))
            }
            Conversion::Hex => {
                let bytes = cells.iter().map(|&(line, cell)| {
                    let decoded = cell.text().map(hex::decode).transpose();
                    decoded.map_err(|_| self.misfit(line, cell).within("bytes are hexadecimal"))
                });
                Ok(Arc::new(bytes.collect::<Result<LargeBinaryArray>>()?))
            }
            Conversion::Read(reading) => self.read(reading, cells),
            Conversion::Parse(mark) => self.parse(*mark, cells),
        }
    }

    fn read(&self, reading: &Reading, cells: &[(u64, Cell)]) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(cells.len());
        for &(line, cell) in cells {
            let value = reading.read(cell);
            // Only if the file has changed since the survey.
            if value.is_none() && !cell.is_missing() {
                return Err(self.misfit(line, cell));
            }
            values.push(value);
        }
        let ticks = |per_tick: i128| {
            move |value| match value {
                Value::Date(days) => (i128::from(days) * DAY / per_tick) as i64,
                Value::Timestamp { nanoseconds, .. } => (nanoseconds / per_tick) as i64,
                Value::Time(nanoseconds) => nanoseconds / per_tick as i64,
                Value::Integer(integer) => integer,
                Value::Bool(_) | Value::Float(_) => 0,
            }
        };
        Ok(match self.data_type {
            DataType::Boolean => {
                let bools = values.iter().map(|value| value.map(|v| v == Value::Bool(true)));
                Arc::new(bools.collect::<BooleanArray>())
            }
            DataType::Float64 => self.array::<Float64Type>(&values, |value| match value {
                Value::Float(float) => float,
                integer => ticks(1)(integer) as f64,
            }),
            // The days of any date that parses fit 32 bits.
            DataType::Date32 => self.array::<Date32Type>(&values, |date| ticks(DAY)(date) as i32),
            DataType::Timestamp(Nanosecond, _) => {
                self.array::<TimestampNanosecondType>(&values, ticks(1))
            }
            DataType::Timestamp(..) => self.array::<TimestampMicrosecondType>(&values, ticks(1000)),
            DataType::Time64(Nanosecond) => self.array::<Time64NanosecondType>(&values, ticks(1)),
            DataType::Time64(_) => self.array::<Time64MicrosecondType>(&values, ticks(1000)),
            _ => self.array::<Int64Type>(&values, ticks(1)),
        })
    }

    fn array<T: ArrowPrimitiveType>(
        &self,
        values: &[Option<Value>],
        native: impl Fn(Value) -> T::Native,
    ) -> ArrayRef {
        let array: PrimitiveArray<T> = values.iter().map(|value| value.map(&native)).collect();
        Arc::new(array.with_data_type(self.data_type.clone()))
    }

    fn parse(&self, mark: Option<DecimalMark>, cells: &[(u64, Cell)]) -> Result<ArrayRef> {
        let texts = cells.iter().map(|(_, cell)| {
            let text = cell.text().filter(|_| !cell.is_missing())?;
            self.exact(&cell::plain_number(text.trim(), mark)?).map(str::to_string)
        });
        let numbers = arrow_cast::cast(&texts.collect::<StringArray>(), &self.data_type)?;
        let lost =
            |(row, (_, cell)): &(usize, &(u64, Cell))| numbers.is_null(*row) && !cell.is_missing();
        match cells.iter().enumerate().find(lost) {
            Some((_, &(line, cell))) => Err(self.misfit(line, cell)),
            None => Ok(numbers),
        }
    }

    /// The number as Arrow parses it. `None` if it would be rounded to an integer, a decimal or
    /// infinity.
    fn exact<'a>(&self, number: &'a str) -> Option<&'a str> {
        let within = |most: f64| {
            let spelt_out = !number.ends_with(|c: char| c.is_ascii_digit());
            (number.parse::<f64>().ok()?.abs() <= most || spelt_out).then_some(number)
        };
        let scale = match self.data_type {
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => scale,
            _ if self.data_type.is_integer() => 0,
            DataType::Float16 => return within(65_504.0),
            DataType::Float32 => return within(3.402_823_5e38),
            _ => return within(f64::MAX),
        };
        let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let places = fraction.trim_end_matches('0').len() as i64;
        let exponent = i64::from(exponent.parse::<i16>().ok()?);
        let kept = if self.data_type.is_integer() && exponent == 0 { whole } else { number };
        (places - exponent <= i64::from(scale)).then_some(kept)
    }

    fn misfit(&self, line: u64, cell: Cell) -> Error {
        invalid(format!(
            "line {line}, column '{}': {} does not fit the type {}; see --null and --skip-lines",
            self.name,
            excerpt(cell.text().unwrap_or_default()),
            crate::type_name::of(&self.data_type)
        ))
    }
}
