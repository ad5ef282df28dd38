//! The best few of many rows.

use std::{cmp::Ordering, collections::BinaryHeap};

/// They order by distance, and then by row.
#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    pub distance: f32,
    pub row: u64,
    /// Where a search came upon it.
    pub place: u32,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.distance.total_cmp(&other.distance).then(self.row.cmp(&other.row))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

#[derive(Debug, Clone)]
pub struct Shortlist {
    kept: BinaryHeap<Candidate>,
    most: usize,
    bar: f32,
}

impl Shortlist {
    /// It keeps at least one.
    pub fn new(most: usize) -> Self {
        Self {
            kept: BinaryHeap::with_capacity(most.min(512)),
            most: most.max(1),
            bar: f32::INFINITY,
        }
    }

    /// One with the same bar, for rows that will then be offered to this.
    pub(crate) fn emptied(&self) -> Self {
        Self { bar: self.bar, ..Self::new(self.most) }
    }

    /// No row that is farther would be kept.
    #[inline]
    pub fn bar(&self) -> f32 {
        self.bar
    }

    pub fn is_full(&self) -> bool {
        self.kept.len() == self.most
    }

    /// Says whether it is kept for now. One whose distance is NaN is not.
    pub fn offer(&mut self, new: Candidate) -> bool {
        if new.distance > self.bar || new.distance.is_nan() {
            return false;
        } else if !self.is_full() {
            self.kept.push(new);
        } else if let Some(mut worst) = self.kept.peek_mut().filter(|worst| new < **worst) {
            *worst = new;
        } else {
            return false;
        }
        self.bar = self.kept.peek().filter(|_| self.is_full()).map_or(self.bar, |it| it.distance);
        true
    }

    /// The best first.
    pub fn sorted(&self) -> Vec<Candidate> {
        let mut all = self.kept.as_slice().to_vec();
        all.sort_unstable();
        all
    }
}
