//! The values in Spark's filters, as `Literals.java` sends them.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int64Array, StringArray, TimestampMicrosecondArray,
};
use pennon::Result;
use serde::Deserialize;

use crate::invalid;

/// Exact values of one type. Bits are signed, as Java's integers are.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Literals {
    Booleans { values: Vec<Option<bool>> },
    Integers { values: Vec<Option<i64>> },
    Floats { bits: Vec<Option<i32>> },
    Doubles { bits: Vec<Option<i64>> },
    Decimals { unscaled: Vec<Option<i128>>, precision: u8, scale: i8 },
    Strings { values: Vec<Option<String>> },
    Binaries { hex: Vec<Option<String>> },
    Dates { days: Vec<Option<i32>> },
    Timestamps { micros: Vec<Option<i64>> },
}

impl Literals {
    /// Timestamps get `zone`, which is that of the field that they meet.
    pub fn to_array(&self, zone: Option<Arc<str>>) -> Result<ArrayRef> {
        Ok(match self {
            Self::Booleans { values } => Arc::new(BooleanArray::from_iter(values)),
            Self::Integers { values } => Arc::new(Int64Array::from_iter(values)),
            Self::Floats { bits } => Arc::new(Float32Array::from_iter(
                bits.iter().map(|it| it.map(|bits| f32::from_bits(bits as u32))),
            )),
            Self::Doubles { bits } => Arc::new(Float64Array::from_iter(
                bits.iter().map(|it| it.map(|bits| f64::from_bits(bits as u64))),
            )),
            Self::Decimals { unscaled, precision, scale } => Arc::new(
                Decimal128Array::from_iter(unscaled)
                    .with_precision_and_scale(*precision, *scale)?,
            ),
            Self::Strings { values } => Arc::new(StringArray::from_iter(values)),
            Self::Binaries { hex } => {
                let values = hex.iter().map(|it| it.as_deref().map(bytes_of).transpose());
                Arc::new(values.collect::<Result<BinaryArray>>()?)
            }
            Self::Dates { days } => Arc::new(Date32Array::from_iter(days)),
            Self::Timestamps { micros } => {
                Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone_opt(zone))
            }
        })
    }
}

fn bytes_of(hex: &str) -> Result<Vec<u8>> {
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<_> = (0..hex.len()).step_by(2).map(byte).collect();
    bytes.ok_or_else(|| invalid("a binary value is not pairs of hexadecimal digits"))
}
