//! Sets of values, kept as the points where membership changes.
//!
//! `x >= 3 AND x < 7` is the cuts `[3, 7]`; `x IN (1, 5)` is `[1, 2, 5, 6]`. Numbers, times and
//! booleans are keyed by the integer that stores them, floats by their rank, and text by its bytes.

use std::{
    collections::HashSet,
    hash::Hash,
    ops::Range,
    sync::{Arc, OnceLock},
};

use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow_schema::DataType;
use foldhash::fast::RandomState;

use crate::{Error, Result};

/// Up to this many cuts, a pass over the values for each beats a search for each value.
const FEW_CUTS: usize = 12;

pub(crate) const INFINITY_KEY: i128 = f64::INFINITY.to_bits() as i128;
pub(crate) const NAN_KEY: i128 = INFINITY_KEY + 1;

/// Numbers the doubles consecutively in order, with one zero, and one NaN above the rest.
pub(crate) fn float_key(value: f64) -> i128 {
    let magnitude = i128::from(value.abs().to_bits());
    match value {
        _ if value.is_nan() => NAN_KEY,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Cuts<K> {
    /// Whether values below the first cut are members.
    below: bool,
    /// Strictly ascending. Each is the first value of a run of members or of others.
    cuts: Arc<[K]>,
    /// If the cuts are many and the values between their pairs few, those values. Looking one up is
    /// several times quicker than a search of the cuts.
    listed: Arc<OnceLock<Option<HashSet<K, RandomState>>>>,
}

impl<K: Ord + Clone + Hash> Cuts<K> {
    fn new(below: bool, cuts: impl IntoIterator<Item = K>) -> Self {
        Self { below, cuts: cuts.into_iter().collect(), listed: Arc::default() }
    }

    /// The keys from `start` up to but excluding `end`; `None` is unbounded.
    pub fn between(start: Option<K>, end: Option<K>) -> Self {
        match (start, end) {
            (Some(start), Some(end)) if start >= end => Self::new(false, []),
            (start, end) => Self::new(start.is_none(), start.into_iter().chain(end)),
        }
    }

    /// Just the `keys`, which ascend. `next` gives the least key above one.
    fn of_keys(keys: impl Iterator<Item = K>, next: impl Fn(&K) -> K) -> Self {
        let mut cuts = Vec::new();
        for key in keys {
            let end = next(&key);
            match cuts.last_mut() {
                Some(last) if *last >= key => *last = end,
                _ => cuts.extend([key, end]),
            }
        }
        Self::new(false, cuts)
    }

    fn combine(all: bool, mut sets: Vec<Self>) -> Self {
        if sets.len() == 1 {
            return sets.remove(0);
        }
        let needed = if all { sets.len() } else { 1 } as isize;
        let mut holders = sets.iter().filter(|set| set.below).count() as isize;
        let mut steps = Vec::new();
        for set in sets {
            let signs = if set.below { [-1, 1] } else { [1, -1] };
            steps.extend(set.cuts.iter().cloned().zip(signs.into_iter().cycle()));
        }
        steps.sort_unstable();
        let (below, mut cuts) = (holders >= needed, Vec::new());
        let mut steps = steps.into_iter().peekable();
        while let Some((key, step)) = steps.next() {
            holders += step;
            let settled = steps.peek().is_none_or(|(next, _)| *next != key);
            if settled && (holders >= needed) != (below ^ (cuts.len() % 2 == 1)) {
                cuts.push(key);
            }
        }
        Self::new(below, cuts)
    }

    /// The number of runs of members.
    pub fn intervals(&self) -> usize {
        (self.cuts.len() + usize::from(self.below)).div_ceil(2)
    }

    /// One of those, as [`between`](Self::between) takes it.
    pub fn interval(&self, number: usize) -> (Option<&K>, Option<&K>) {
        let end = 2 * number + usize::from(!self.below);
        (end.checked_sub(1).map(|start| &self.cuts[start]), self.cuts.get(end))
    }

    /// Whether the run that follows `run` cuts is of members.
    fn holds_run(&self, run: usize) -> bool {
        self.below ^ (run % 2 == 1)
    }
}

impl Cuts<i128> {
    fn run_of(&self, key: i128) -> usize {
        self.cuts.partition_point(|cut| *cut <= key)
    }

    fn list(&self) -> Option<HashSet<i128, RandomState>> {
        let (pairs, open) = self.cuts.as_chunks();
        let count = pairs.iter().map(|[start, end]| end.abs_diff(*start));
        let count = count.fold(0, u128::saturating_add);
        (open.is_empty() && count <= 4 * self.cuts.len() as u128).then(|| {
            let mut listed = HashSet::with_capacity_and_hasher(count as usize, Default::default());
            listed.extend(pairs.iter().flat_map(|[start, end]| *start..*end));
            listed
        })
    }

    /// `at_least` marks the values whose key is at least a cut.
    fn test<T: Copy>(
        &self,
        values: &[T],
        key: impl Fn(T) -> i128,
        at_least: impl Fn(i128) -> BooleanBuffer,
    ) -> BooleanBuffer {
        if self.cuts.len() > FEW_CUTS {
            if let Some(listed) = self.listed.get_or_init(|| self.list()) {
                let holds = |row: usize| self.below ^ listed.contains(&key(values[row]));
                return BooleanBuffer::collect_bool(values.len(), holds);
            }
            let holds = |row: usize| self.holds_run(self.run_of(key(values[row])));
            return BooleanBuffer::collect_bool(values.len(), holds);
        }
        let odd = self.cuts.iter().map(|cut| at_least(*cut)).reduce(|a, b| &a ^ &b);
        let odd = odd.unwrap_or_else(|| BooleanBuffer::new_unset(values.len()));
        if self.below { !&odd } else { odd }
    }

    fn test_integers<T>(&self, array: &ArrayRef) -> BooleanBuffer
    where
        T: ArrowNativeTypeOp + Into<i128> + TryFrom<i128>,
    {
        let values = stored::<T>(array);
        self.test(&values, T::into, |cut| match T::try_from(cut) {
            Ok(cut) => mark(&values, |value| value >= cut),
            Err(_) => mark(&values, |_| cut < 0),
        })
    }

    /// `round_up` gives the least `T` that is not below a double.
    fn test_floats<T>(&self, values: &[T], round_up: impl Fn(f64) -> T) -> BooleanBuffer
    where
        T: Copy + PartialOrd + Into<f64>,
    {
        let at_least = |cut: i128| match cut {
            NAN_KEY => mark(values, |value| value.into().is_nan()),
            _ if cut.abs() > INFINITY_KEY => mark(values, |_| cut < 0),
            _ => {
                let bound = f64::from_bits(cut.unsigned_abs() as u64).copysign(cut as f64);
                let bound = round_up(bound);
                !&mark(values, |value| value < bound)
            }
        };
        self.test(values, |value| float_key(value.into()), at_least)
    }
}

impl Cuts<Vec<u8>> {
    fn run_of(&self, key: &[u8]) -> usize {
        self.cuts.partition_point(|cut| cut.as_slice() <= key)
    }

    fn test<'a>(&self, rows: usize, value: impl Fn(usize) -> &'a [u8]) -> BooleanBuffer {
        let is_point =
            |pair: &[Vec<u8>]| pair.len() == 2 && pair[1].strip_suffix(&[0]) == Some(&pair[0]);
        let are_points = || self.cuts.chunks(2).all(is_point);
        let list = || are_points().then(|| self.cuts.iter().step_by(2).cloned().collect());
        if self.cuts.len() > FEW_CUTS
            && let Some(listed) = self.listed.get_or_init(list)
        {
            return BooleanBuffer::collect_bool(rows, |row| {
                self.below ^ listed.contains(value(row))
            });
        } else if self.cuts.len() > FEW_CUTS || !are_points() {
            return BooleanBuffer::collect_bool(rows, |row| {
                self.holds_run(self.run_of(value(row)))
            });
        }
        // Most values differ from a wanted one in length or first byte, which saves a call.
        let points: Vec<&[u8]> = self.cuts.iter().step_by(2).map(Vec::as_slice).collect();
        let same = |a: &[u8], b: &[u8]| {
            a.len() == b.len() && a.first() == b.first() && (a.len() < 2 || a == b)
        };
        BooleanBuffer::collect_bool(rows, |row| {
            self.below ^ points.iter().any(|p| same(value(row), p))
        })
    }
}

/// The values of a primitive array as the integers that store them.
pub(crate) fn stored<T: ArrowNativeTypeOp>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// One bit per value. Testing into bytes and then packing them lets the compiler vectorise.
fn mark<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let mut bits = Vec::with_capacity(values.len().div_ceil(64) * 8);
    for block in values.chunks(1024) {
        let mut bytes = [0u8; 1024];
        pennon_format::vectorised(
            #[inline(always)]
            || bytes.iter_mut().zip(block).for_each(|(byte, value)| *byte = test(*value).into()),
        );
        pennon_format::pack_bits(&bytes[..block.len()], &mut bits);
    }
    BooleanBuffer::new(Buffer::from_vec(bits), 0, values.len())
}

/// Calls `$then` with the integer type that stores `$type`, or gives `$otherwise`.
macro_rules! by_storage {
    ($type:expr, $then:ident, $otherwise:expr) => {
        match $type {
            DataType::Int8 => $then!(i8),
            DataType::Int16 => $then!(i16),
            DataType::Int32 | DataType::Date32 | DataType::Time32(_) => $then!(i32),
            DataType::Int64 | DataType::Date64 | DataType::Time64(_) => $then!(i64),
            DataType::Timestamp(..) | DataType::Duration(_) => $then!(i64),
            DataType::UInt8 => $then!(u8),
            DataType::UInt16 => $then!(u16),
            DataType::UInt32 => $then!(u32),
            DataType::UInt64 => $then!(u64),
            DataType::Decimal128(..) => $then!(i128),
            _ => $otherwise,
        }
    };
}

/// Calls `$then` with a function from a row of `$array` to its bytes, or gives `$otherwise`.
macro_rules! by_bytes {
    ($array:expr, $then:expr, $otherwise:expr) => {
        match $array.data_type() {
            DataType::Utf8 => by_bytes!(@ $array.as_string::<i32>(), $then),
            DataType::LargeUtf8 => by_bytes!(@ $array.as_string::<i64>(), $then),
            DataType::Binary => by_bytes!(@ $array.as_binary::<i32>(), $then),
            DataType::LargeBinary => by_bytes!(@ $array.as_binary::<i64>(), $then),
            DataType::FixedSizeBinary(_) => by_bytes!(@ $array.as_fixed_size_binary(), $then),
            _ => $otherwise,
        }
    };
    (@ $typed:expr, $then:expr) => {{
        let typed = $typed;
        $then(|row| AsRef::<[u8]>::as_ref(typed.value(row)))
    }};
}

pub(crate) use {by_bytes, by_storage};

/// The key of every value, if the array's type has integer keys.
pub(crate) fn integer_keys(array: &ArrayRef) -> Option<Vec<i128>> {
    macro_rules! keys {
        ($native:ty) => {
            stored::<$native>(array).iter().map(|value| i128::from(*value)).collect()
        };
    }
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i128::from).collect(),
        DataType::Float32 => stored::<f32>(array).iter().map(|v| float_key((*v).into())).collect(),
        DataType::Float64 => stored::<f64>(array).iter().map(|v| float_key(*v)).collect(),
        other => by_storage!(other, keys, return None),
    })
}

/// The bytes of every value, if the array holds strings or binaries.
pub(crate) fn byte_keys(array: &ArrayRef) -> Option<Vec<&[u8]>> {
    by_bytes!(array, |value| Some((0..array.len()).map(value).collect()), None)
}

#[derive(Debug, Clone)]
pub(crate) enum Set {
    Integers(Cuts<i128>),
    Bytes(Cuts<Vec<u8>>),
}

impl Set {
    pub fn integers_from(start: i128) -> Self {
        Self::Integers(Cuts::between(Some(start), None))
    }

    /// The values of `array` that are not null, if its type has keys.
    pub fn of(array: &ArrayRef) -> Option<Self> {
        fn sorted<K: Ord>(array: &ArrayRef, mut keys: Vec<K>) -> std::vec::IntoIter<K> {
            let mut rows = 0..;
            keys.retain(|_| rows.next().is_some_and(|row| array.is_valid(row)));
            keys.sort_unstable();
            keys.into_iter()
        }
        if let Some(keys) = integer_keys(array) {
            return Some(Self::Integers(Cuts::of_keys(sorted(array, keys), |key| key + 1)));
        }
        let keys = sorted(array, byte_keys(array)?).map(<[u8]>::to_vec);
        Some(Self::Bytes(Cuts::of_keys(keys, |key| [key, &[0][..]].concat())))
    }

    /// The members of a set of unsigned integers, as ascending runs. The greatest is left out.
    pub fn unsigned_runs(&self) -> Option<Vec<Range<u64>>> {
        let Self::Integers(Cuts { below, cuts, .. }) = self else { return None };
        let edges = cuts.iter().map(|cut| (*cut).clamp(0, u64::MAX.into()) as u64);
        let edges: Vec<_> = below.then_some(0).into_iter().chain(edges).chain([u64::MAX]).collect();
        let runs = edges.as_chunks().0.iter().map(|[start, end]| *start..*end);
        Some(runs.filter(|run| !run.is_empty()).collect())
    }

    pub fn starting_with(prefix: &[u8]) -> Self {
        let last = prefix.iter().rposition(|byte| *byte < u8::MAX);
        let end = last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self::Bytes(Cuts::between(Some(prefix.to_vec()), end))
    }

    pub fn complement(mut self) -> Self {
        let (Self::Integers(Cuts { below, .. }) | Self::Bytes(Cuts { below, .. })) = &mut self;
        *below = !*below;
        self
    }

    /// The intersection if `all`, or else the union, of sets over one type.
    pub fn combine(all: bool, sets: Vec<Self>) -> Self {
        let (mut integers, mut bytes) = (Vec::new(), Vec::new());
        for set in sets {
            match set {
                Self::Integers(cuts) => integers.push(cuts),
                Self::Bytes(cuts) => bytes.push(cuts),
            }
        }
        match bytes.is_empty() {
            true => Self::Integers(Cuts::combine(all, integers)),
            false => Self::Bytes(Cuts::combine(all, bytes)),
        }
    }

    /// Which values are members. The answer for a null is arbitrary.
    pub fn contains(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let mismatch = || Err(Error::evaluation(format!("cannot compare {}", array.data_type())));
        let cuts = match self {
            Self::Integers(cuts) => cuts,
            Self::Bytes(cuts) => {
                return by_bytes!(array, |value| Ok(cuts.test(array.len(), value)), mismatch());
            }
        };
        macro_rules! test {
            ($native:ty) => {
                cuts.test_integers::<$native>(array)
            };
        }
        Ok(match array.data_type() {
            DataType::Boolean => {
                let bits = array.as_boolean().values();
                match [0, 1].map(|key| cuts.holds_run(cuts.run_of(key))) {
                    [false, false] => BooleanBuffer::new_unset(bits.len()),
                    [false, true] => bits.clone(),
                    [true, false] => !bits,
                    [true, true] => BooleanBuffer::new_set(bits.len()),
                }
            }
            DataType::Float32 => {
                cuts.test_floats(array.as_primitive::<Float32Type>().values(), |bound| {
                    let near = bound as f32;
                    if f64::from(near) < bound { near.next_up() } else { near }
                })
            }
            DataType::Float64 => {
                cuts.test_floats(array.as_primitive::<Float64Type>().values(), |bound| bound)
            }
            other => by_storage!(other, test, return mismatch()),
        })
    }

    pub fn contains_nan(&self) -> bool {
        matches!(self, Self::Integers(cuts) if cuts.holds_run(cuts.run_of(NAN_KEY)))
    }

    /// For each pair of bounds, whether a value between them could be a member if `member`, or
    /// else not one. A null bound is unknown.
    pub fn may_hold(&self, member: bool, min: &ArrayRef, max: &ArrayRef) -> Option<Vec<bool>> {
        let runs = |bounds: &ArrayRef| -> Option<Vec<usize>> {
            Some(match self {
                Self::Integers(cuts) => {
                    integer_keys(bounds)?.iter().map(|k| cuts.run_of(*k)).collect()
                }
                Self::Bytes(cuts) => byte_keys(bounds)?.iter().map(|k| cuts.run_of(k)).collect(),
            })
        };
        let (below, last) = match self {
            Self::Integers(cuts) => (cuts.below, cuts.cuts.len()),
            Self::Bytes(cuts) => (cuts.below, cuts.cuts.len()),
        };
        let zones =
            runs(min)?.into_iter().zip(runs(max)?).enumerate().map(|(zone, (low, high))| {
                let low = if min.is_valid(zone) { low } else { 0 };
                let high = if max.is_valid(zone) { high } else { last };
                low != high || (below ^ (low % 2 == 1)) == member
            });
        Some(zones.collect())
    }
}
