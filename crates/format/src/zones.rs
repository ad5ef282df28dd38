//! Zone statistics: the bounds and null count of every few thousand rows of a column.
//!
//! ```text
//! per zone: u32 rows, u32 nulls, u32 NaNs, then the minimum and the maximum, each a u8 length
//!           (255 if unknown) and the value's bytes
//! ```

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use crate::{
    Error, Result,
    bytes::{Cursor, put_number, words},
    decode::{Sink, Validity},
    encode::{Values, slots::Valid},
    simd::vectorised,
};

const ZONE_ROWS: usize = 8192;
const UNKNOWN: usize = 255;
/// Longer strings are cut to about this many bytes, which loosens their bounds.
const MOST_STRING_BYTES: usize = 32;

/// Statistics of consecutive runs of rows. Bounds leave NaN out, and a null bound is unknown.
/// String bounds may be looser than any stored value.
#[derive(Debug, Clone)]
pub struct Zones {
    /// The row after each zone's last.
    pub ends: Vec<u64>,
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub null_counts: Vec<u32>,
    pub nan_counts: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    Text,
    Bytes,
}

impl Order {
    fn of(data_type: &DataType) -> Option<Self> {
        let width = data_type.primitive_width().unwrap_or(1);
        Some(match data_type {
            DataType::Utf8 | DataType::LargeUtf8 => Self::Text,
            DataType::Binary | DataType::LargeBinary => Self::Bytes,
            DataType::Float32 | DataType::Float64 => Self::Float(width),
            DataType::Boolean => Self::Unsigned(1),
            DataType::Decimal128(..) => Self::Signed(16),
            other if other.is_unsigned_integer() => Self::Unsigned(width),
            other if other.is_signed_integer() || other.is_temporal() => Self::Signed(width),
            _ => return None,
        })
    }
}

#[derive(Default)]
struct Bounds {
    min: Option<Vec<u8>>,
    max: Option<Vec<u8>>,
    nans: usize,
}

/// The statistics of a page's `count` values, or nothing for a type that has none. With
/// `indices`, `values` are the items of a dictionary of strings.
pub(crate) fn describe(
    data_type: &DataType,
    count: usize,
    valid: Valid,
    values: &Values,
    indices: Option<&[u32]>,
) -> Vec<u8> {
    let (Some(order), mut out) = (Order::of(data_type), Vec::new()) else { return Vec::new() };
    for start in (0..count).step_by(ZONE_ROWS) {
        let zone = start..count.min(start + ZONE_ROWS);
        let valid = valid.map(|valid| valid.slice(start, zone.len()));
        let present = valid.as_ref().map_or(zone.len(), |valid| valid.count_set_bits());
        let rows = || -> Box<dyn Iterator<Item = usize>> {
            match &valid {
                Some(valid) => Box::new(valid.set_indices().map(move |i| start + i)),
                None => Box::new(zone.clone()),
            }
        };
        let bounds = match (values, indices, order) {
            _ if present == 0 => Bounds::default(),
            (Values::Strings { values, .. }, Some(indices), _) if values.len() <= 4 * ZONE_ROWS => {
                let mut used = vec![false; values.len()];
                match valid {
                    None => {
                        indices[zone.clone()].iter().for_each(|&index| used[index as usize] = true)
                    }
                    Some(_) => rows().for_each(|row| used[indices[row] as usize] = true),
                }
                strings(
                    values.iter().zip(used).filter(|(_, used)| *used).map(|(value, _)| *value),
                    order,
                )
            }
            (Values::Strings { values, .. }, Some(indices), _) => {
                strings(rows().map(|row| values[indices[row] as usize]), order)
            }
            (Values::Strings { values, .. }, None, _) if valid.is_none() => {
                strings(values[zone.clone()].iter().copied(), order)
            }
            (Values::Strings { values, .. }, None, _) => {
                strings(rows().map(|row| values[row]), order)
            }
            (Values::Booleans(_), ..) if valid.is_some() => {
                numbers(&rows().map(|row| values.bytes(row..row + 1)[0]).collect::<Vec<_>>(), order)
            }
            _ => {
                // A null repeats the value before it, so only those at the start are strangers.
                let mut bounds =
                    numbers(values.bytes(rows().next().unwrap_or(start)..zone.end), order);
                if bounds.nans > 0 && valid.is_some() {
                    bounds.nans =
                        rows().map(|row| numbers(values.bytes(row..row + 1), order).nans).sum();
                }
                bounds
            }
        };
        bounds.put(zone, present, &mut out);
    }
    out
}

fn numbers(bytes: &[u8], order: Order) -> Bounds {
    macro_rules! integers {
        ($T:ty) => {{
            let widen = |(min, max): ($T, $T), value: $T| (min.min(value), max.max(value));
            let (min, max) = vectorised(
                #[inline(always)]
                || words::<$T>(bytes).fold((<$T>::MAX, <$T>::MIN), widen),
            );
            Bounds {
                min: Some(min.to_le_bytes().into()),
                max: Some(max.to_le_bytes().into()),
                nans: 0,
            }
        }};
    }
    macro_rules! floats {
        ($F:ty, $T:ty) => {{
            // With a negative's other bits flipped, floats are ordered as their integers are.
            let flip = |bits: $T| bits ^ (bits >> (<$T>::BITS - 1) & <$T>::MAX);
            let widen = |(min, max, nans): ($T, $T, $T), bits: $T| {
                let nan = bits & <$T>::MAX > <$F>::INFINITY.to_bits() as $T;
                let (low, high) =
                    if nan { (<$T>::MAX, <$T>::MIN) } else { (flip(bits), flip(bits)) };
                (min.min(low), max.max(high), nans + <$T>::from(nan))
            };
            let (min, max, nans) = vectorised(
                #[inline(always)]
                || words::<$T>(bytes).fold((<$T>::MAX, <$T>::MIN, 0), widen),
            );
            let bound = |key| (min <= max).then(|| flip(key).to_le_bytes().into());
            Bounds { min: bound(min), max: bound(max), nans: nans as usize }
        }};
    }
    match order {
        Order::Signed(1) => integers!(i8),
        Order::Signed(2) => integers!(i16),
        Order::Signed(4) => integers!(i32),
        Order::Signed(8) => integers!(i64),
        Order::Signed(16) => integers!(i128),
        Order::Unsigned(1) => integers!(u8),
        Order::Unsigned(2) => integers!(u16),
        Order::Unsigned(4) => integers!(u32),
        Order::Unsigned(8) => integers!(u64),
        Order::Float(4) => floats!(f32, i32),
        Order::Float(8) => floats!(f64, i64),
        _ => Bounds::default(),
    }
}

fn strings<'a>(values: impl Iterator<Item = &'a [u8]>, order: Order) -> Bounds {
    // The first eight bytes, as a number, settle most comparisons.
    let mut keyed = values.map(|value| match value.first_chunk() {
        Some(&head) => (u64::from_be_bytes(head), value),
        None => (
            value
                .iter()
                .zip((0..8).rev())
                .fold(0, |key, (&byte, place)| key | u64::from(byte) << (8 * place)),
            value,
        ),
    });
    let Some(first) = keyed.next() else { return Bounds::default() };
    let (mut min, mut max) = (first, first);
    for value in keyed {
        if value.0 <= min.0 || value.0 >= max.0 {
            (min, max) = (min.min(value), max.max(value));
        }
    }
    let (min, max) = (min.1, max.1);
    let cut = |value: &[u8]| {
        let starts_char = |at: &usize| {
            order == Order::Bytes || value.get(*at).is_none_or(|&byte| byte as i8 >= -0x40)
        };
        (0..=value.len().min(MOST_STRING_BYTES)).rfind(starts_char).unwrap_or(0)
    };
    // What is cut from the maximum is replaced by the highest character, if that is higher.
    let (kept, rest) = max.split_at(cut(max));
    let highest: &[u8] = if order == Order::Text { "\u{10FFFF}".as_bytes() } else { &[0xFF] };
    let max = if rest.is_empty() {
        Some(kept.to_vec())
    } else {
        (rest < highest).then(|| [kept, highest].concat())
    };
    Bounds { min: Some(min[..cut(min)].to_vec()), max, nans: 0 }
}

impl Bounds {
    fn put(self, zone: Range<usize>, present: usize, out: &mut Vec<u8>) {
        [zone.len(), zone.len() - present, self.nans]
            .into_iter()
            .for_each(|count| put_number(out, count, 4));
        for bound in [self.min, self.max] {
            put_number(out, bound.as_ref().map_or(UNKNOWN, Vec::len), 1);
            out.extend(bound.unwrap_or_default());
        }
    }
}

impl Zones {
    /// Heap bytes held, roughly.
    pub fn memory(&self) -> usize {
        2 * self.min.get_array_memory_size() + 16 * self.ends.len()
    }

    /// The statistics of a column of `rows` rows; `None` for a type that has none.
    pub(crate) fn parse(bytes: &[u8], data_type: &DataType, rows: u64) -> Result<Option<Self>> {
        if Order::of(data_type).is_none() {
            return Ok(None);
        }
        let (mut bytes, mut ends, mut null_counts, mut nan_counts) =
            (Cursor(bytes), Vec::new(), Vec::new(), Vec::new());
        let mut bounds = [
            (Sink::new(data_type)?, Validity::default()),
            (Sink::new(data_type)?, Validity::default()),
        ];
        while !bytes.0.is_empty() {
            ends.push(ends.last().unwrap_or(&0) + bytes.number(4)?);
            null_counts.push(bytes.number(4)? as u32);
            nan_counts.push(bytes.number(4)? as u32);
            for (sink, validity) in &mut bounds {
                let len = bytes.size(1)?;
                validity.extend([len != UNKNOWN].into_iter())?;
                match sink {
                    _ if len == UNKNOWN => sink.push_blanks(1)?,
                    Sink::Strings(strings) => strings.push(bytes.take(len)?)?,
                    _ => sink.push_flat(bytes.take(len)?, len)?,
                }
            }
        }
        if ends.last().copied().unwrap_or(0) != rows {
            return Err(Error::corrupt("they do not cover the file's rows"));
        }
        let [min, max] =
            bounds.map(|(sink, validity)| sink.finish(data_type, ends.len(), validity.finish()?));
        Ok(Some(Self { ends, min: min?, max: max?, null_counts, nan_counts }))
    }
}
