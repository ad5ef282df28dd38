//! Finding a page's distinct values, and each slot's index among them.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

use super::Values;
use crate::{bytes::words, simd::by_width};

pub(crate) struct Dictionary<'a> {
    /// In the order of their first appearance.
    pub items: Values<'a>,
    pub count: usize,
    pub indices: Vec<u32>,
}

/// Slots in the table of recent keys that is looked at before the hash map.
const RECENT: usize = 1 << 13;

/// Numbers `keys`, unless more than `most` are distinct. Returns where each first appears, and
/// the numbers. `spread` needs to be quick, not good. `most` is at most 2^31.
#[inline(always)]
fn intern<K: Copy + Eq + Hash>(
    keys: impl ExactSizeIterator<Item = K> + Clone,
    spread: impl Fn(K) -> u64,
    most: usize,
) -> Option<(Vec<usize>, Vec<u32>)> {
    let (mut firsts, mut indices, mut numbers) = (vec![0], vec![0; keys.len()], HashMap::new());
    let first = keys.clone().next()?;
    numbers.insert(first, 0);
    let mut recent = vec![(first, 0); RECENT.min(keys.len().next_power_of_two())];
    let mask = recent.len() - 1;
    for (i, (key, index)) in keys.zip(&mut indices).enumerate() {
        let slot = &mut recent[(spread(key).wrapping_mul(0x9E37_79B9_7F4A_7C15)
            >> (64 - RECENT.ilog2())) as usize
            & mask];
        if slot.0 != key {
            let number = *numbers.entry(key).or_insert_with(|| {
                firsts.push(i);
                firsts.len() as u32 - 1
            });
            if firsts.len() > most {
                return None;
            }
            *slot = (key, number);
        }
        *index = slot.1;
    }
    Some((firsts, indices))
}

/// A string as its length and its first and last bytes, which is all of one up to 16 bytes long.
#[derive(Clone, Copy)]
struct Key<'a>(u64, u64, &'a [u8]);

impl<'a> Key<'a> {
    #[inline(always)]
    fn of(value: &'a [u8]) -> Self {
        let (head, tail) = if let Some((&head, &tail)) = value.first_chunk().zip(value.last_chunk())
        {
            (u64::from_le_bytes(head), u64::from_le_bytes(tail))
        } else if let Some((&head, &tail)) = value.first_chunk().zip(value.last_chunk()) {
            (u32::from_le_bytes(head).into(), u32::from_le_bytes(tail).into())
        } else if let Some((&head, &tail)) = value.first().zip(value.last()) {
            (u64::from(head) | u64::from(value[value.len() / 2]) << 8, tail.into())
        } else {
            (0, 0)
        };
        Self(head, tail, value)
    }
}

impl PartialEq for Key<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (self.0 == other.0) & (self.1 == other.1) & (self.2.len() == other.2.len())
            && (self.2.len() <= 16 || self.2 == other.2)
    }
}

impl Eq for Key<'_> {}

impl Hash for Key<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        // A short one is hashed without going back to its bytes, which have left the cache.
        match self.2.len() {
            len @ ..=16 => {
                state.write_u128(u128::from(self.0) << 64 | u128::from(self.1 ^ len as u64))
            }
            _ => state.write(self.2),
        }
    }
}

impl<'a> Dictionary<'a> {
    /// The dictionary of `count` joined values, unless it has more than `most` items.
    pub fn of(values: &Values<'a>, count: usize, most: usize) -> Option<Self> {
        let spread = |key: Key| key.0 ^ key.1.rotate_left(29) ^ key.2.len() as u64;
        let (firsts, indices) = match values {
            Values::Strings { values, .. } => {
                intern(values.iter().map(|value| Key::of(value)), spread, most)
            }
            Values::Booleans(bytes) => intern(bytes.iter().copied(), u64::from, most),
            Values::Fixed { width, .. } => {
                let bytes = values.bytes(0..count);
                by_width!(*width, T => intern(words::<T>(bytes), u64::from, most), else match width {
                    16 => intern(words::<[u64; 2]>(bytes), |[low, high]| low ^ high.rotate_left(29), most),
                    _ => intern(bytes.chunks_exact(*width).map(Key::of), spread, most),
                })
            }
            _ => None,
        }?;
        let bytes =
            || firsts.iter().flat_map(|&i| values.bytes(i..i + 1)).copied().collect::<Vec<u8>>();
        let items = match values {
            Values::Strings { width, values } => Values::Strings {
                width: *width,
                values: firsts.iter().map(|&i| values[i]).collect(),
            },
            Values::Fixed { width, .. } => Values::of_width(*width, bytes()),
            _ => Values::Booleans(bytes()),
        };
        Some(Self { items, count: firsts.len(), indices })
    }

    /// Guesses the number of distinct values from how often a scattered sample repeats itself
    /// (Chao's estimator).
    pub fn guess_count(values: &Values, count: usize) -> f64 {
        let size = (4 * count.isqrt()).min(count);
        let mut state = 0x9E37_79B9_7F4A_7C15u64;
        let mut next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (((state >> 32) * count as u64) >> 32) as usize
        };
        let mut places: Vec<usize> = (0..size).map(|_| next()).collect();
        places.sort_unstable();
        places.dedup();
        let mut seen = HashMap::<&[u8], u32>::with_capacity(places.len());
        places.iter().for_each(|&i| *seen.entry(values.bytes(i..i + 1)).or_default() += 1);
        let times = |times| seen.values().filter(|&&seen| seen == times).count() as f64;
        (seen.len() as f64 + times(1) * (times(1) - 1.0) / (2.0 * times(2) + 2.0)).min(count as f64)
    }
}
