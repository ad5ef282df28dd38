//! A fragment's deleted rows, in the form that reads search.
//!
//! It is a bitmap in words of 64 rows, in which a word that repeats is kept once. So its size
//! follows that of the deletion file, however many rows a run has.

use std::ops::Range;

use roaring::RoaringBitmap;

use crate::{Result, error::check_count, manifest::deletions::runs};

/// Equal words, up to the next stretch. Rows are counted in 32 bits, and so these are.
#[derive(Debug, Clone, Copy, Default)]
struct Stretch {
    first_word: u32,
    deleted_before: u32,
    word: u64,
}

impl Stretch {
    fn start(&self) -> u64 {
        64 * u64::from(self.first_word)
    }

    /// The number of deleted rows ahead of `row`, which is in this stretch or at its end.
    fn before(&self, row: u64) -> u64 {
        let whole = (row - self.start()) / 64 * u64::from(self.word.count_ones());
        let part = (self.word & !(u64::MAX << (row % 64))).count_ones();
        u64::from(self.deleted_before) + whole + u64::from(part)
    }

    fn live_before(&self) -> u64 {
        self.start() - u64::from(self.deleted_before)
    }
}

/// The first stretch begins at row 0, and the last has no deleted row and no end.
#[derive(Debug)]
pub(super) struct Deleted(Vec<Stretch>);

impl Default for Deleted {
    fn default() -> Self {
        Self(vec![Stretch::default()])
    }
}

impl Deleted {
    pub(super) fn new(rows: &RoaringBitmap) -> Result<Self> {
        // `word` is number `at`, which later runs may add to.
        let (mut deleted, mut at, mut word) = (Self::default(), 0, 0);
        for run in runs(rows) {
            let (first, last) = (run.start / 64, (run.end - 1) / 64);
            if first > at {
                deleted.push(at, word, first, 0);
                (at, word) = (first, 0);
            }
            let mut own = u64::MAX << (run.start % 64);
            if last > at {
                deleted.push(at, word | own, last, u64::MAX);
                (at, word, own) = (last, 0, u64::MAX);
            }
            word |= own & u64::MAX >> (63 - (run.end - 1) % 64);
        }
        deleted.push(at, word, u64::MAX, 0);
        check_count("a deletion file as it was loaded", deleted.before(1 << 32), rows.len())?;
        Ok(deleted)
    }

    /// Sets word number `at`, and those after it and before `next` to `filler`.
    fn push(&mut self, at: u64, word: u64, next: u64, filler: u64) {
        for (at, word) in [(at, word), (at + 1, filler)].into_iter().filter(|(at, _)| *at < next) {
            let last = self.0[self.0.len() - 1];
            if last.word != word {
                let deleted_before = last.before(64 * at) as u32;
                self.0.push(Stretch { first_word: at as u32, deleted_before, word });
            }
        }
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// The stretch that has `row`, and those after it.
    fn from(&self, row: u64) -> &[Stretch] {
        &self.0[self.0.partition_point(|stretch| stretch.start() <= row) - 1..]
    }

    pub(super) fn contains(&self, row: u32) -> bool {
        self.from(row.into())[0].word >> (row % 64) & 1 == 1
    }

    fn before(&self, row: u64) -> u64 {
        self.from(row)[0].before(row)
    }

    /// The number of live rows ahead of the physical offset `row`.
    pub(super) fn live_before(&self, row: u64) -> u64 {
        row - self.before(row)
    }

    /// The number of live rows among `rows`.
    pub(super) fn count_live(&self, rows: &Range<u64>) -> u64 {
        self.live_before(rows.end) - self.live_before(rows.start)
    }

    /// The physical offset of the live row that has `live` others ahead of it.
    pub(super) fn physical(&self, live: u64) -> u64 {
        // A stretch without a live row ties with the next, and so is never the last of these.
        let stretch = self.0[self.0.partition_point(|stretch| stretch.live_before() <= live) - 1];
        let (rest, each) = (live - stretch.live_before(), u64::from(stretch.word.count_zeros()));
        let left = (0..rest % each).fold(!stretch.word, |left, _| left & (left - 1));
        stretch.start() + rest / each * 64 + u64::from(left.trailing_zeros())
    }

    /// The live rows among `rows`, or `None` if all are.
    pub(super) fn live_in(&self, rows: &Range<u64>) -> Option<Vec<u32>> {
        let count = self.count_live(rows);
        if count == rows.end - rows.start {
            return None;
        }
        let (mut live, mut row) = (Vec::with_capacity(count as usize), rows.start);
        let mut stretches = self.from(row).iter().peekable();
        while row < rows.end
            && let Some(stretch) = stretches.next()
        {
            let end = stretches.peek().map_or(rows.end, |next| next.start().min(rows.end));
            match stretch.word {
                0 => live.extend(row as u32..end as u32),
                u64::MAX => {}
                word => push_zeros(word, row..end, &mut live),
            }
            row = end;
        }
        Some(live)
    }
}

/// Appends those of `rows` whose bit is not set in `word`, which repeats every 64 rows.
fn push_zeros(word: u64, rows: Range<u64>, out: &mut Vec<u32>) {
    for first in (rows.start / 64 * 64..rows.end).step_by(64) {
        let from = u64::MAX << rows.start.saturating_sub(first);
        let mut left = !word & from & u64::MAX >> (first + 64).saturating_sub(rows.end);
        out.extend((0..left.count_ones()).map(|_| {
            let row = first as u32 + left.trailing_zeros();
            left &= left - 1;
            row
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_answer_agrees_with_a_list_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let mut flags = Vec::new();
            while flags.len() < 200_000 {
                let edge = [1, 64, 4096, 65_536][random.usize(..4)];
                let end = (flags.len() + 1).next_multiple_of(edge) + random.usize(..3) - 1;
                let share = [0, 0, 1, 50, 99, 100, 100][random.usize(..7)];
                flags.resize_with(end, || random.u32(..100) < share);
            }
            let rows = |deleted| (0..).zip(&flags).filter(move |r| *r.1 == deleted).map(|r| r.0);
            let (mut bitmap, live): (RoaringBitmap, Vec<u32>) =
                (rows(true).collect(), rows(false).collect());
            bitmap.optimize();
            let deleted = Deleted::new(&bitmap).unwrap();
            for _ in 0..20 {
                let start = random.usize(..flags.len());
                let end = flags.len().min(start + random.usize(..70_000));
                let [first, after] =
                    [start, end].map(|at| live.partition_point(|&r| r < at as u32));
                let found = deleted.live_in(&(start as u64..end as u64));
                let all = || (start as u32..end as u32).collect();
                assert_eq!(found.unwrap_or_else(all), live[first..after]);
                assert_eq!(deleted.live_before(start as u64), first as u64);
                assert_eq!(deleted.contains(start as u32), flags[start]);
                let physical = live.get(first).map_or(flags.len() as u64, |&row| row.into());
                assert_eq!(deleted.physical(first as u64), physical);
            }
        }
    }

    #[test]
    fn the_longest_run_takes_a_few_bytes() {
        let mut rows = RoaringBitmap::new();
        rows.insert_range(1..u32::MAX - 1);
        let deleted = Deleted::new(&rows).unwrap();
        assert_eq!(deleted.live_in(&(0..u32::MAX.into())), Some(vec![0, u32::MAX - 1]));
        assert_eq!((deleted.physical(1), deleted.memory() < 100), (u64::from(u32::MAX - 1), true));
    }
}
