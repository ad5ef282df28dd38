//! A set of values as ascending intervals, and where those lie in a sorted array.
//!
//! Indices sort as Arrow does: nulls, then NaNs with a sign, then the rest with -0 ahead of 0. One
//! value of SQL's can so be two intervals' worth, or an interval of several stored values.

use std::{fmt, ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_schema::DataType;

use crate::{
    Error, Result,
    cast::convert,
    compare::have_like_keys,
    set::{Cuts, INFINITY_KEY, NAN_KEY, Set, by_bytes, by_storage, float_key, stored},
    types::plain,
};

/// Values of one column, none of them null.
#[derive(Debug, Clone)]
pub struct Values(Intervals);

#[derive(Debug, Clone)]
enum Intervals {
    All,
    Integers(Arc<[Range<i128>]>),
    Bytes(Cuts<Vec<u8>>),
}

fn sorted_key(value: f64) -> i128 {
    if value.is_nan() && value.is_sign_negative() { -NAN_KEY } else { float_key(value) }
}

/// The first of `rows` that is not `below`, as all that are come first.
pub fn first_not(mut rows: Range<usize>, below: impl Fn(usize) -> bool) -> usize {
    while !rows.is_empty() {
        let middle = rows.start.midpoint(rows.end);
        rows = if below(middle) { middle + 1..rows.end } else { rows.start..middle };
    }
    rows.start
}

/// The rows whose keys are in each interval. `None` is no bound.
fn locate<K: Ord>(
    intervals: impl Iterator<Item = (Option<K>, Option<K>)>,
    mut rows: Range<usize>,
    key: impl Fn(usize) -> K,
) -> Vec<Range<usize>> {
    let find = |(start, end): (Option<K>, Option<K>)| {
        let first = start.map_or(rows.start, |at| first_not(rows.clone(), |row| key(row) < at));
        rows.start = end.map_or(rows.end, |end| {
            // Most intervals are one key, which one row has at most.
            let near = rows.end.min(first + 2);
            let last = if first < near && key(near - 1) >= end { near } else { rows.end };
            first_not(first..last, |row| key(row) < end)
        });
        first..rows.start
    };
    intervals.map(find).collect()
}

impl Values {
    pub(crate) fn all() -> Self {
        Self(Intervals::All)
    }

    pub(crate) fn new(set: Set, data_type: &DataType) -> Self {
        let (has_nan, is_float) = (set.contains_nan(), data_type.is_floating());
        let cuts = match set {
            Set::Bytes(cuts) => return Self(Intervals::Bytes(cuts)),
            Set::Integers(cuts) => cuts,
        };
        let least = if is_float { -INFINITY_KEY } else { i128::MIN };
        let own = (0..cuts.intervals()).map(|number| {
            let (start, end) = cuts.interval(number);
            start.map_or(least, |start| least.max(*start))..end.map_or(i128::MAX, |end| *end)
        });
        let signed_nans = (is_float && has_nan).then_some(-NAN_KEY..least);
        let intervals = signed_nans.into_iter().chain(own).filter(|it| !it.is_empty());
        Self(Intervals::Integers(intervals.collect()))
    }

    /// The values of `array`, if its type is one that can be looked up.
    pub fn of(array: &ArrayRef) -> Option<Self> {
        Some(Self::new(Set::of(array)?, array.data_type()))
    }

    /// Whether what is asked of a column of type `column` can be looked up among `stored` values.
    pub fn can_search(column: &DataType, stored: &DataType) -> bool {
        have_like_keys(&plain(column), &plain(stored))
    }

    /// `array` in the type in which it is compared, which keeps its order.
    pub fn comparable(array: &ArrayRef) -> Result<ArrayRef> {
        convert(array, &plain(array.data_type()))
    }

    pub fn intervals(&self) -> usize {
        match &self.0 {
            Intervals::All => 1,
            Intervals::Integers(intervals) => intervals.len(),
            Intervals::Bytes(cuts) => cuts.intervals(),
        }
    }

    /// For each of the intervals with these numbers, the rows of `sorted` that are in it. Where
    /// none is, the range is empty and lies where they would be. `sorted` is comparable.
    pub fn locate(&self, numbers: Range<usize>, sorted: &ArrayRef) -> Result<Vec<Range<usize>>> {
        let rows = sorted.null_count()..sorted.len();
        let mismatch = || Err(Error::evaluation(format!("cannot search {}", sorted.data_type())));
        let intervals = match &self.0 {
            Intervals::All => return Ok(vec![rows; numbers.len()]),
            Intervals::Integers(intervals) => &intervals[numbers],
            Intervals::Bytes(cuts) => {
                let bounds = numbers.map(|number| cuts.interval(number));
                let bounds = bounds.map(|(a, b)| (a.map(Vec::as_slice), b.map(Vec::as_slice)));
                return by_bytes!(sorted, |key| Ok(locate(bounds, rows, key)), mismatch());
            }
        };
        let bounds = intervals.iter().map(|it| (Some(it.start), Some(it.end)));
        macro_rules! search {
            ($native:ty) => {
                search!($native, i128::from)
            };
            ($native:ty, $key:expr) => {{
                let values = stored::<$native>(sorted);
                locate(bounds, rows, |row| $key(values[row]))
            }};
        }
        Ok(match sorted.data_type() {
            DataType::Boolean => locate(bounds, rows, |row| sorted.as_boolean().value(row).into()),
            DataType::Float32 => search!(f32, |value: f32| match value.is_nan() {
                true => sorted_key(f64::NAN.copysign(1f32.copysign(value).into())),
                false => sorted_key(value.into()),
            }),
            DataType::Float64 => search!(f64, sorted_key),
            other => by_storage!(other, search, return mismatch()),
        })
    }

    /// The bytes of every stored value of `data_type` that is one of these, and perhaps of others,
    /// unless they are more than `most`.
    pub fn listed(&self, data_type: &DataType, most: usize) -> Option<Vec<Vec<u8>>> {
        let keys = match &self.0 {
            _ if self.intervals() > most => return None,
            Intervals::All => return None,
            Intervals::Integers(intervals) => intervals.iter().cloned().flatten(),
            Intervals::Bytes(cuts) => {
                let point = |number| match cuts.interval(number) {
                    (Some(key), Some(end)) if end.strip_suffix(&[0]) == Some(key) => {
                        Some(key.clone())
                    }
                    _ => None,
                };
                return (0..cuts.intervals()).map(point).collect();
            }
        };
        let (width, mut listed) = (data_type.primitive_width()?, Vec::new());
        for key in keys {
            let float = f64::from_bits(key.unsigned_abs() as u64).copysign(key as f64);
            let floats = [float, -float].into_iter().take(if key == 0 { 2 } else { 1 });
            match data_type {
                // A NaN can be stored in too many ways.
                _ if data_type.is_floating() && key.unsigned_abs() >= NAN_KEY as u128 => {
                    return None;
                }
                _ if listed.len() >= most => return None,
                DataType::Float32 => {
                    listed.extend(floats.map(|it| (it as f32).to_le_bytes().into()))
                }
                DataType::Float64 => listed.extend(floats.map(|it| it.to_le_bytes().into())),
                _ => listed.push(key.to_le_bytes().get(..width)?.to_vec()),
            }
        }
        Some(listed)
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.intervals() {
            1 => f.write_str("1 range"),
            count => write!(f, "{count} ranges"),
        }
    }
}
