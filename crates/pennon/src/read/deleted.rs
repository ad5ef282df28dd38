//! A fragment's deleted rows, in the form that reads search.
//!
//! It is a bitmap in words of 64 rows, in which a word that repeats is kept once. So its size
//! follows that of the deletion file, however many rows a run has.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::containers::{Container, containers};
use crate::{Result, error::check_count, manifest::deletions::bitmap_bytes};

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
        let mut builder = Builder::default();
        for (first, container) in containers(&bitmap_bytes(rows)) {
            let row = |low: &[u8; 2]| first + u64::from(u16::from_le_bytes(*low));
            match container {
                Container::Rows(rows) => {
                    rows.iter().map(row).for_each(|row| builder.set(row / 64, 1 << (row % 64)))
                }
                Container::Words(words) => (first / 64..)
                    .zip(words)
                    .for_each(|(at, word)| builder.set(at, u64::from_le_bytes(*word))),
                Container::Runs(runs) => runs.iter().for_each(|[start, more]| {
                    builder.set_run(row(start), row(start) + row(more) - first)
                }),
            }
        }
        builder.advance(u64::MAX, 0);
        let deleted = builder.done;
        check_count("a deletion file as it was loaded", deleted.before(1 << 32), rows.len())?;
        Ok(deleted)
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

/// Takes rows in ascending order.
#[derive(Default)]
struct Builder {
    done: Deleted,
    /// The number of the word that later rows may still add to, its bits, and the rows ahead of it.
    at: u64,
    word: u64,
    deleted_before: u64,
}

impl Builder {
    fn set(&mut self, at: u64, bits: u64) {
        if at > self.at {
            self.advance(at, 0);
        }
        self.word |= bits;
    }

    fn set_run(&mut self, first: u64, last: u64) {
        let (from_first, to_last) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
        if first / 64 == last / 64 {
            return self.set(first / 64, from_first & to_last);
        }
        self.set(first / 64, from_first);
        self.advance(last / 64, u64::MAX);
        self.word = to_last;
    }

    /// Goes on to word number `next`. Those on the way are `filler`, which is all one bit.
    fn advance(&mut self, next: u64, filler: u64) {
        self.push(self.at, self.word);
        self.deleted_before += u64::from(self.word.count_ones());
        if next > self.at + 1 {
            self.push(self.at + 1, filler);
            self.deleted_before += (next - self.at - 1) * (filler & 64);
        }
        (self.at, self.word) = (next, 0);
    }

    fn push(&mut self, at: u64, word: u64) {
        if self.done.0.last().is_none_or(|last| last.word != word) {
            let (first_word, deleted_before) = (at as u32, self.deleted_before as u32);
            self.done.0.push(Stretch { first_word, deleted_before, word });
        }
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
        for round in 0..60 {
            let mut flags = Vec::new();
            while flags.len() < round * 10_000 + 1 {
                let edge = [1, 64, 4096, 65_536][random.usize(..4)];
                let end = (flags.len() + 1).next_multiple_of(edge) + random.usize(..3) - 1;
                let share = [0, 0, 1, 50, 99, 100, 100][random.usize(..7)];
                flags.resize_with(end, || random.u32(..100) < share);
            }
            let rows = |deleted| (0..).zip(&flags).filter(move |r| *r.1 == deleted).map(|r| r.0);
            let (mut bitmap, live): (RoaringBitmap, Vec<u32>) =
                (rows(true).collect(), rows(false).collect());
            if round % 3 == 1 {
                bitmap.optimize();
            } else if round % 3 == 2 {
                bitmap.insert_range(0..flags.len() as u32);
                bitmap -= rows(false).collect::<RoaringBitmap>();
            }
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
    fn containers_on_either_side_of_a_change_of_form() {
        for count in [0, 1, 4095, 4096, 4097] {
            let mut rows: RoaringBitmap = (0..count).map(|row| 2 * row).collect();
            rows.insert(70_000);
            let live = (0..70_001).filter(|&row| !rows.contains(row)).collect();
            assert_eq!(Deleted::new(&rows).unwrap().live_in(&(0..70_001)), Some(live));
        }
        assert_eq!(Deleted::new(&RoaringBitmap::new()).unwrap().live_in(&(0..100)), None);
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
