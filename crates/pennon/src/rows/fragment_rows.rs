//! Some rows of one fragment.
//!
//! It is a bitmap in words of 64 rows, in which a word that repeats is kept once. So it is as good
//! as a list of ranges where rows come in runs, and as a bitmap where they do not; and each stretch
//! knows how many rows come before it, so that rows are counted and picked by a search.

use std::{
    ops::{BitAnd, BitOr, Range, Sub},
    sync::Arc,
};

use roaring::RoaringBitmap;

use super::containers::{Container, containers};
use crate::{Result, error::check_count, manifest::deletions::bitmap_bytes};

/// The number of words that 32 bits of rows make.
const WORDS: u64 = 1 << 26;

/// Equal words, up to the next stretch. Rows are counted in 32 bits, and so these are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Stretch {
    first_word: u32,
    members_before: u32,
    word: u64,
}

impl Stretch {
    fn start(&self) -> u64 {
        64 * u64::from(self.first_word)
    }

    /// The number of members ahead of `row`, which is in this stretch or at its end.
    fn before(&self, row: u64) -> u64 {
        let whole = (row - self.start()) / 64 * u64::from(self.word.count_ones());
        let part = (self.word & !(u64::MAX << (row % 64))).count_ones();
        u64::from(self.members_before) + whole + u64::from(part)
    }

    fn others_before(&self) -> u64 {
        self.start() - u64::from(self.members_before)
    }

    /// The row of the set bit that has `rest` others ahead of it, if `word` were its word.
    fn pick(&self, word: u64, rest: u64) -> u64 {
        let each = u64::from(word.count_ones());
        let left = (0..rest % each).fold(word, |left, _| left & (left - 1));
        self.start() + rest / each * 64 + u64::from(left.trailing_zeros())
    }
}

/// The first stretch begins at row 0, neighbours differ, and the last has no member and no end.
/// Clones share them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FragmentRows(Arc<Vec<Stretch>>);

impl FragmentRows {
    /// As much of `rows` as a fragment can have.
    pub(crate) fn range(rows: Range<u64>) -> Self {
        Self::of_runs([rows])
    }

    /// From runs that ascend.
    pub(crate) fn of_runs(runs: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut builder = Builder::default();
        let runs = runs.into_iter().map(|run| run.start..run.end.min(u32::MAX.into()));
        runs.filter(|run| !run.is_empty()).for_each(|run| builder.set_run(run.start, run.end - 1));
        builder.finish()
    }

    /// From the form that deletion files have.
    pub(crate) fn of_bitmap(rows: &RoaringBitmap) -> Result<Self> {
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
        let own = builder.finish();
        check_count("a deletion file as it was loaded", own.len(), rows.len()).map(|()| own)
    }

    pub(crate) fn to_bitmap(&self) -> RoaringBitmap {
        let mixed = self.stretches().filter(|(_, word)| !matches!(*word, 0 | u64::MAX));
        let mixed =
            mixed.flat_map(|(rows, word)| rows.step_by(64).flat_map(move |at| bits(at, word)));
        let mut bitmap = RoaringBitmap::from_sorted_iter(mixed).expect("stretches ascend");
        for (rows, _) in self.stretches().filter(|(_, word)| *word == u64::MAX) {
            bitmap.insert_range(rows.start as u32..=(rows.end - 1) as u32);
        }
        bitmap
    }

    pub(crate) fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub(crate) fn len(&self) -> u64 {
        self.0[self.0.len() - 1].members_before.into()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    /// The stretch that has `row`, and those after it.
    fn from(&self, row: u64) -> &[Stretch] {
        &self.0[self.0.partition_point(|stretch| stretch.start() <= row) - 1..]
    }

    /// The rows and the word of each stretch but the last.
    fn stretches(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        self.0.array_windows().map(|[own, next]| (own.start()..next.start(), own.word))
    }

    pub(crate) fn contains(&self, row: u32) -> bool {
        self.from(row.into())[0].word >> (row % 64) & 1 == 1
    }

    /// The number of members ahead of `row`.
    pub(crate) fn rank(&self, row: u64) -> u64 {
        self.from(row)[0].before(row)
    }

    /// The member that has `rank` others ahead of it.
    pub(crate) fn nth(&self, rank: u64) -> Option<u64> {
        // A stretch without a member ties with the next, and so is never the last of these.
        let after = self.0.partition_point(|stretch| u64::from(stretch.members_before) <= rank);
        let stretch = self.0[after - 1];
        let rest = rank - u64::from(stretch.members_before);
        (after < self.0.len()).then(|| stretch.pick(stretch.word, rest))
    }

    /// Like [`nth`](Self::nth), among the rows that are not members.
    pub(crate) fn nth_other(&self, rank: u64) -> u64 {
        let stretch = self.0[self.0.partition_point(|stretch| stretch.others_before() <= rank) - 1];
        stretch.pick(!stretch.word, rank - stretch.others_before())
    }

    /// From the first member to the last.
    pub(crate) fn bounds(&self) -> Range<u64> {
        let last = self.len().checked_sub(1).and_then(|last| self.nth(last));
        self.nth(0).unwrap_or(0)..last.map_or(0, |last| last + 1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        let held = self.stretches().filter(|(_, word)| *word != 0);
        held.flat_map(|(rows, word)| rows.step_by(64).flat_map(move |first| bits(first, word)))
    }

    /// A bit for each row, up to the word of the last member.
    pub(crate) fn words(&self) -> Vec<u64> {
        let mut words = Vec::with_capacity(self.0[self.0.len() - 1].first_word as usize);
        self.0.windows(2).for_each(|pair| words.resize(pair[1].first_word as usize, pair[0].word));
        words
    }

    /// The runs of consecutive members.
    pub(crate) fn runs(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let (rows, mut rank) = (self.clone(), 0);
        std::iter::from_fn(move || {
            let start = rows.nth(rank)?;
            let end = rows.nth_other(start - rank);
            rank += end - start;
            Some(start..end)
        })
    }

    /// Ranges that cover the members. One ends at each gap of `long` rows, if it is as long.
    pub(crate) fn clusters(&self, long: u64) -> Vec<Range<u64>> {
        let (mut clusters, mut rest) = (Vec::new(), self.bounds());
        for (gap, _) in
            self.stretches().filter(|(rows, word)| *word == 0 && rows.end - rows.start >= long)
        {
            let rank = self.rank(gap.start);
            if rank - self.rank(rest.start) >= long
                && let Some((last, next)) = self.nth(rank - 1).zip(self.nth(rank))
            {
                clusters.push(rest.start..last + 1);
                rest.start = next;
            }
        }
        clusters.extend((!rest.is_empty()).then_some(rest));
        clusters
    }

    /// The members among `rows`, or `None` if all are.
    pub(crate) fn among(&self, rows: &Range<u64>) -> Option<Vec<u32>> {
        let count = self.rank(rows.end) - self.rank(rows.start);
        if count == rows.end - rows.start {
            return None;
        }
        let (mut found, mut row) = (Vec::with_capacity(count as usize), rows.start);
        let mut stretches = self.from(row).iter().peekable();
        while row < rows.end
            && let Some(stretch) = stretches.next()
        {
            let end = stretches.peek().map_or(rows.end, |next| next.start().min(rows.end));
            match stretch.word {
                0 => {}
                u64::MAX => found.extend(row as u32..end as u32),
                word => (row / 64 * 64..end).step_by(64).for_each(|first| {
                    let from = u64::MAX << row.saturating_sub(first);
                    found.extend(bits(
                        first,
                        word & from & u64::MAX >> (first + 64).saturating_sub(end),
                    ))
                }),
            }
            row = end;
        }
        Some(found)
    }

    /// Each word is `join` of the two sets' words, and that of two zeros is zero.
    fn combine(&self, other: &Self, join: impl Fn(u64, u64) -> u64) -> Self {
        let (mut ours, mut theirs, mut builder) = (&self.0[..], &other.0[..], Builder::default());
        let end_of = |rest: &[Stretch]| rest.get(1).map_or(WORDS, |next| next.first_word.into());
        let advance = |rest: &mut &[Stretch], to: u64| {
            let passed = match rest.get(2).is_some_and(|far| u64::from(far.first_word) <= to) {
                true => rest.partition_point(|stretch| u64::from(stretch.first_word) <= to) - 1,
                false => usize::from(rest.len() > 1 && end_of(rest) <= to),
            };
            *rest = &rest[passed..];
        };
        while builder.at < WORDS {
            let (a, b) = (ours[0].word, theirs[0].word);
            // Where one side settles the answer, the other's stretches are skipped.
            let end = match (join(a, 0) == join(a, u64::MAX), join(0, b) == join(u64::MAX, b)) {
                (true, true) => end_of(ours).max(end_of(theirs)),
                (true, false) => end_of(ours),
                (false, true) => end_of(theirs),
                (false, false) => end_of(ours).min(end_of(theirs)),
            };
            builder.fill(join(a, b), end);
            advance(&mut ours, end);
            advance(&mut theirs, end);
        }
        builder.finish()
    }
}

impl BitOr for &FragmentRows {
    type Output = FragmentRows;

    fn bitor(self, other: Self) -> FragmentRows {
        self.combine(other, |a, b| a | b)
    }
}

impl BitAnd for &FragmentRows {
    type Output = FragmentRows;

    fn bitand(self, other: Self) -> FragmentRows {
        self.combine(other, |a, b| a & b)
    }
}

impl Sub for &FragmentRows {
    type Output = FragmentRows;

    fn sub(self, other: Self) -> FragmentRows {
        self.combine(other, |a, b| a & !b)
    }
}

/// The rows whose bits are set in the word that begins at row `first`.
fn bits(first: u64, mut word: u64) -> impl Iterator<Item = u32> {
    (0..word.count_ones()).map(move |_| {
        let row = first as u32 + word.trailing_zeros();
        word &= word - 1;
        row
    })
}

/// Takes rows in ascending order.
#[derive(Default)]
pub(super) struct Builder {
    done: Vec<Stretch>,
    /// The number of the word that later rows may still add to, its bits, and the members ahead.
    at: u64,
    word: u64,
    members: u64,
}

impl Builder {
    /// Says whether `row` came in time.
    pub(super) fn try_add(&mut self, row: u32) -> bool {
        let at = u64::from(row / 64);
        (at >= self.at).then(|| self.set(at, 1 << (row % 64))).is_some()
    }

    fn set(&mut self, at: u64, bits: u64) {
        if at > self.at {
            self.fill(self.word, self.at + 1);
            self.fill(0, at);
        }
        self.word |= bits;
    }

    fn set_run(&mut self, first: u64, last: u64) {
        let (from_first, to_last) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
        if first / 64 == last / 64 {
            return self.set(first / 64, from_first & to_last);
        }
        self.set(first / 64, from_first);
        self.fill(self.word, self.at + 1);
        self.fill(u64::MAX, last / 64);
        self.word = to_last;
    }

    /// Makes `word` every word from the open one up to number `end`.
    fn fill(&mut self, word: u64, end: u64) {
        if end > self.at && self.done.last().is_none_or(|last| last.word != word) {
            let (first_word, members_before) = (self.at as u32, self.members as u32);
            self.done.push(Stretch { first_word, members_before, word });
        }
        self.members += (end - self.at) * u64::from(word.count_ones());
        (self.at, self.word) = (end, 0);
    }

    pub(super) fn finish(mut self) -> FragmentRows {
        self.set(WORDS + 2, 0);
        FragmentRows(Arc::new(self.done))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs of every density, which end on both sides of words and containers.
    fn flags(random: &mut fastrand::Rng, least: usize) -> Vec<bool> {
        let mut flags = Vec::new();
        while flags.len() < least {
            let edge = [1, 64, 4096, 65_536][random.usize(..4)];
            let end = (flags.len() + 1).next_multiple_of(edge) + random.usize(..3) - 1;
            let share = [0, 0, 1, 50, 99, 100, 100][random.usize(..7)];
            flags.resize_with(end, || random.u32(..100) < share);
        }
        flags
    }

    fn rows_that_are(wanted: bool, flags: &[bool]) -> impl Iterator<Item = u32> {
        (0..).zip(flags).filter(move |(_, flag)| **flag == wanted).map(|(row, _)| row)
    }

    #[test]
    fn every_answer_agrees_with_a_list_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..40 {
            let flags = flags(&mut random, round * 10_000 + 1);
            let [members, others] =
                [true, false].map(|it| Vec::from_iter(rows_that_are(it, &flags)));
            let mut bitmap = RoaringBitmap::from_iter(&members);
            if round % 3 == 1 {
                bitmap.optimize();
            } else if round % 3 == 2 {
                bitmap.insert_range(0..flags.len() as u32);
                bitmap -= RoaringBitmap::from_iter(&others);
            }
            let rows = FragmentRows::of_bitmap(&bitmap).unwrap();
            assert!(rows.iter().eq(members.iter().copied()) && rows.to_bitmap().iter().eq(&bitmap));
            assert_eq!(FragmentRows::of_runs(rows.runs()), rows);
            let clusters = FragmentRows::of_runs(rows.clusters(1000));
            assert_eq!((&clusters & &rows, clusters.bounds()), (rows.clone(), rows.bounds()));
            for _ in 0..20 {
                let start = random.usize(..flags.len());
                let end = flags.len().min(start + random.usize(..70_000));
                let [first, after] =
                    [start, end].map(|at| members.partition_point(|&r| r < at as u32));
                let found = rows.among(&(start as u64..end as u64));
                let all = || (start as u32..end as u32).collect();
                assert_eq!(found.unwrap_or_else(all), members[first..after]);
                assert_eq!(rows.rank(start as u64), first as u64);
                assert_eq!(rows.contains(start as u32), flags[start]);
                assert_eq!(rows.nth(first as u64), members.get(first).map(|&row| row.into()));
                let other = others.get(start - first).map_or(flags.len() as u64, |&row| row.into());
                assert_eq!(rows.nth_other((start - first) as u64), other);
            }
        }
    }

    #[test]
    fn set_algebra_agrees_with_that_of_bitmaps() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..60 {
            let [a, b] = [round * 5000, random.usize(..300_000)].map(|least| {
                RoaringBitmap::from_iter(rows_that_are(true, &flags(&mut random, least)))
            });
            let of = |bitmap: &RoaringBitmap| FragmentRows::of_bitmap(bitmap).unwrap();
            assert!(&of(&a) | &of(&b) == of(&(&a | &b)), "{round}");
            assert!(&of(&a) & &of(&b) == of(&(&a & &b)), "{round}");
            assert!(&of(&a) - &of(&b) == of(&(&a - &b)), "{round}");
        }
    }

    #[test]
    fn containers_on_either_side_of_a_change_of_form() {
        for count in [0, 1, 4095, 4096, 4097] {
            let mut rows: RoaringBitmap = (0..count).map(|row| 2 * row).collect();
            rows.insert(70_000);
            assert!(FragmentRows::of_bitmap(&rows).unwrap().iter().eq(&rows));
        }
        assert!(FragmentRows::of_bitmap(&RoaringBitmap::new()).unwrap().is_empty());
    }

    #[test]
    fn the_longest_run_takes_a_few_bytes() {
        let mut bitmap = RoaringBitmap::new();
        bitmap.insert_range(1..u32::MAX - 1);
        let rows = FragmentRows::of_bitmap(&bitmap).unwrap();
        let others = &FragmentRows::range(0..u64::MAX) - &rows;
        assert_eq!(others.among(&(0..u32::MAX.into())), Some(vec![0, u32::MAX - 1]));
        assert_eq!((rows.nth_other(1), rows.memory() < 100), (u64::from(u32::MAX - 1), true));
    }
}
