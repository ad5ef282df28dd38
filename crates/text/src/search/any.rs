//! Parts of which any may match, pruned by MaxScore: those whose bounds together stay below the floor
//! find no documents of their own, and are only asked about those of the others.

use super::{Node, WINDOW};

struct Part<'a> {
    node: Node<'a>,
    bound: f64,
    /// With those of the parts before it.
    bounds: f64,
}

pub(super) struct Any<'a> {
    /// By ascending bound.
    parts: Vec<Part<'a>>,
    /// Whether the highest score counts, and not the sum.
    is_best: bool,
    /// The end of the window for which the rest holds.
    window: Option<u32>,
    /// How many of the parts are only asked.
    asked: usize,
    /// What the others have found that may reach the floor, with their share of each score; and how
    /// many of those have been gone through.
    found: Vec<(u32, f64)>,
    done: usize,
    /// Room to add up their scores.
    sums: Vec<f64>,
}

impl<'a> Any<'a> {
    pub(super) fn node(nodes: impl Iterator<Item = Node<'a>>, is_best: bool) -> Option<Node<'a>> {
        let mut parts = Vec::new();
        for node in nodes {
            match node {
                Node::Any(inner) if inner.is_best == is_best => parts.extend(inner.parts),
                node => parts.push(Part { node, bound: 0.0, bounds: 0.0 }),
            }
        }
        if parts.len() < 2 {
            return parts.pop().map(|only| only.node);
        }
        let (window, asked, found, done, sums) = Default::default();
        Some(Node::Any(Box::new(Self { parts, is_best, window, asked, found, done, sums })))
    }

    fn join(is_best: bool, a: f64, b: f64) -> f64 {
        if is_best { a.max(b) } else { a + b }
    }

    pub(super) fn count(&self) -> usize {
        self.parts.iter().map(|part| part.node.count()).sum()
    }

    pub(super) fn may_be_negative(&self) -> bool {
        self.parts.iter().any(|part| part.node.may_be_negative())
    }

    pub(super) fn bound(&mut self, from: u32, to: u32) -> f64 {
        let bounds = self.parts.iter_mut().map(|part| part.node.bound(from, to));
        bounds.fold(0.0, |a, b| Self::join(self.is_best, a, b))
    }

    pub(super) fn at(&mut self, document: u32) -> Option<f64> {
        let scores = self.parts.iter_mut().filter_map(|part| part.node.at(document));
        scores.reduce(|a, b| Self::join(self.is_best, a, b))
    }

    fn begin(&mut self, from: u32, to: u32, floor: f64) {
        (self.window, self.done) = (Some(to), 0);
        self.found.clear();
        self.parts.iter_mut().for_each(|part| part.bound = part.node.bound(from, to));
        self.parts.sort_unstable_by(|a, b| a.bound.total_cmp(&b.bound));
        let mut all = 0.0;
        for part in &mut self.parts {
            all += part.bound;
            part.bounds = all;
        }
        let is_asked = |part: &Part| !self.is_best && part.bounds < floor;
        self.asked = self.parts.partition_point(is_asked);
        let least = floor - self.parts[..self.asked].last().map_or(0.0, |part| part.bounds);
        let Self { parts, found, sums, is_best, asked, .. } = self;
        if let [only] = &mut parts[*asked..] {
            return only
                .node
                .drain(from, to, least, |document, score| found.push((document, score)));
        } else if *asked == parts.len() {
            return;
        }
        sums.resize(WINDOW, 0.0);
        // A bit for each document that was met, and one for each of those words that has any.
        let (mut met, mut words) = ([0u64; WINDOW / 64], 0u64);
        for part in &mut parts[*asked..] {
            // A document that this makes it miss stays below the floor, unless a penalty was missed.
            let own = if *is_best { floor } else { floor - (all - part.bound) };
            let own = if own > 0.0 { own } else { f64::NEG_INFINITY };
            part.node.drain(from, to, own, |document, score| {
                let place = document as usize % WINDOW;
                let (word, bit, sum) = (&mut met[place / 64], 1 << (place % 64), &mut sums[place]);
                *sum = if *is_best && *word & bit == 0 {
                    score
                } else {
                    Self::join(*is_best, *sum, score)
                };
                (*word, words) = (*word | bit, words | 1 << (place / 64));
            });
        }
        while words != 0 {
            let at = words.trailing_zeros() as usize;
            let place = 64 * at + met[at].trailing_zeros() as usize;
            met[at] &= met[at] - 1;
            words ^= u64::from(met[at] == 0) << at;
            let sum = std::mem::take(&mut sums[place]);
            // A branch here would often be guessed wrong.
            found.push((to - to % WINDOW as u32 + place as u32, sum));
            found.truncate(found.len() - usize::from(sum < least));
        }
    }

    pub(super) fn next(&mut self, from: u32, to: u32, floor: f64) -> Option<(u32, f64)> {
        if self.window != Some(to) {
            self.begin(from, to, floor);
        }
        loop {
            let (document, mut score) = *self.found.get(self.done)?;
            self.done += 1;
            for part in self.parts[..self.asked].iter_mut().rev() {
                if score + part.bounds < floor {
                    break;
                }
                score += part.node.at(document).unwrap_or(0.0);
            }
            if score >= floor {
                return Some((document, score));
            }
        }
    }
}
