//! The best rows so far.

use std::{cmp::Ordering, collections::BinaryHeap};

/// They are ordered by falling score, and then by row, so that every page of a ranking agrees.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hit {
    pub score: f32,
    pub row: u64,
}

impl Eq for Hit {}

impl Ord for Hit {
    fn cmp(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(self.row.cmp(&other.row))
    }
}

impl PartialOrd for Hit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Top {
    most: usize,
    hits: BinaryHeap<Hit>,
    /// No lower score is wanted.
    pub(super) floor: f64,
}

impl Top {
    pub fn new(most: usize) -> Self {
        let floor = if most == 0 { f64::INFINITY } else { f64::NEG_INFINITY };
        Self { most, hits: BinaryHeap::new(), floor }
    }

    pub fn offer(&mut self, hit: Hit) {
        if self.hits.len() < self.most {
            self.hits.push(hit);
        } else if let Some(mut worst) = self.hits.peek_mut().filter(|worst| hit < **worst) {
            *worst = hit;
        }
        if let Some(worst) = self.hits.peek().filter(|_| self.hits.len() == self.most) {
            // What rounds to the same score may be of an earlier row.
            self.floor = worst.score.next_down().into();
        }
    }

    /// The best first.
    pub fn sorted(self) -> Vec<Hit> {
        let mut hits = self.hits.into_vec();
        hits.sort_unstable();
        hits
    }
}
