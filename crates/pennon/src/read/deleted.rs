//! A fragment's deleted rows, in the form that reads search.

use std::ops::Range;

use roaring::RoaringBitmap;

use crate::{Error, Result};

/// A few bytes of bitmap can name billions of rows, and each costs four bytes here.
const MOST_ROWS: u64 = 1 << 27;

/// Physical offsets, ascending.
#[derive(Debug, Default)]
pub(super) struct Deleted(Vec<u32>);

impl Deleted {
    pub(super) fn new(rows: &RoaringBitmap) -> Result<Self> {
        if rows.len() > MOST_ROWS {
            let message = format!("a fragment has more than {MOST_ROWS} deleted rows");
            return Err(Error::unsupported(message));
        }
        let mut offsets = vec![0; rows.len() as usize];
        _ = rows.iter().next_many(&mut offsets);
        Ok(Self(offsets))
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub(super) fn contains(&self, row: u32) -> bool {
        self.0.binary_search(&row).is_ok()
    }

    fn before(&self, row: u64) -> usize {
        self.0.partition_point(|&deleted| u64::from(deleted) < row)
    }

    /// The number of live rows ahead of the physical offset `row`.
    pub(super) fn live_before(&self, row: u64) -> u64 {
        row - self.before(row) as u64
    }

    /// The physical offset of the live row that has `live` others ahead of it.
    pub(super) fn physical(&self, live: u64) -> u64 {
        let (mut low, mut high) = (0, self.0.len());
        while low < high {
            let middle = low.midpoint(high);
            match u64::from(self.0[middle]) - middle as u64 <= live {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        live + low as u64
    }

    /// The live rows among `rows`, or `None` if all are.
    pub(super) fn live_in(&self, rows: &Range<u64>) -> Option<Vec<u32>> {
        let deleted = &self.0[self.before(rows.start)..self.before(rows.end)];
        if deleted.is_empty() {
            return None;
        }
        let mut live = Vec::with_capacity((rows.end - rows.start) as usize - deleted.len());
        let mut next = rows.start;
        for end in deleted.iter().map(|&row| u64::from(row)).chain([rows.end]) {
            live.extend((next..end).map(|row| row as u32));
            next = end + 1;
        }
        Some(live)
    }
}
