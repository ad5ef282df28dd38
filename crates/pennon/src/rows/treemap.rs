//! Addresses and ids as Roaring bitmaps, which is how indices store them.

use std::ops::Range;

use roaring::{RoaringBitmap, RoaringTreemap};

use super::address;

/// From numbers in any order and with repeats.
pub(crate) fn treemap_of(mut numbers: Vec<u64>) -> RoaringTreemap {
    numbers.sort_unstable();
    numbers.dedup();
    let parts = numbers.chunk_by(|a, b| address::fragment(*a) == address::fragment(*b));
    RoaringTreemap::from_bitmaps(parts.map(|own| {
        let offsets = RoaringBitmap::from_sorted_iter(own.iter().map(|at| address::offset(*at)));
        (address::fragment(own[0]), offsets.expect("they were sorted"))
    }))
}

/// Its members as ascending runs.
pub(crate) fn runs_of(numbers: &RoaringTreemap) -> Vec<Range<u64>> {
    let mut runs = Vec::new();
    for (high, lows) in numbers.bitmaps() {
        let (at, mut lows) = (|low: &u32| address::of(high.into(), *low), lows.iter());
        while let Some(run) = lows.next_range() {
            runs.push(at(run.start())..at(run.end()).saturating_add(1));
        }
    }
    runs
}
