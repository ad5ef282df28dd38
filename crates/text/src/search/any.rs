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
    /// If several find documents: a bit for each that they have found, and its score so far.
    found: [u64; WINDOW / 64],
    scores: Vec<f64>,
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
        let (found, scores) = ([0; WINDOW / 64], Vec::new());
        Some(Node::Any(Box::new(Self { parts, is_best, window: None, asked: 0, found, scores })))
    }

    fn join(is_best: bool, a: f64, b: f64) -> f64 {
        if is_best { a.max(b) } else { a + b }
    }

    pub(super) fn count(&self) -> usize {
        self.parts.iter().map(|part| part.node.count()).sum()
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
        self.window = Some(to);
        self.parts.iter_mut().for_each(|part| part.bound = part.node.bound(from, to));
        self.parts.sort_unstable_by(|a, b| a.bound.total_cmp(&b.bound));
        let mut all = 0.0;
        for part in &mut self.parts {
            all += part.bound;
            part.bounds = all;
        }
        let is_asked = |part: &Part| !self.is_best && part.bounds < floor;
        self.asked = self.parts.partition_point(is_asked);
        if self.parts.len() - self.asked < 2 {
            return;
        }
        self.scores.resize(WINDOW, 0.0);
        for part in &mut self.parts[self.asked..] {
            // A document that this makes it miss stays below the floor, unless a penalty was missed.
            let own = if self.is_best { floor } else { floor - (all - part.bound) };
            let (own, mut from) = (if own > 0.0 { own } else { f64::NEG_INFINITY }, from);
            while let Some((document, score)) = part.node.next(from, to, own) {
                let place = document as usize % WINDOW;
                let (word, bit, sum) =
                    (&mut self.found[place / 64], 1 << (place % 64), &mut self.scores[place]);
                *sum = if *word & bit == 0 { score } else { Self::join(self.is_best, *sum, score) };
                (*word, from) = (*word | bit, document + 1);
            }
        }
    }

    /// The next document of the parts that find them, with their share of its score.
    #[inline]
    fn candidate(&mut self, from: u32, to: u32, floor: f64) -> Option<(u32, f64)> {
        match &mut self.parts[self.asked..] {
            [] => None,
            [only] => only.node.next(from, to, floor - (only.bounds - only.bound)),
            _ => {
                let first = to - to % WINDOW as u32;
                let at =
                    ((from - first) as usize / 64..WINDOW / 64).find(|at| self.found[*at] != 0)?;
                let place = 64 * at + self.found[at].trailing_zeros() as usize;
                self.found[at] &= self.found[at] - 1;
                Some((first + place as u32, self.scores[place]))
            }
        }
    }

    pub(super) fn next(&mut self, mut from: u32, to: u32, floor: f64) -> Option<(u32, f64)> {
        if self.window != Some(to) {
            self.begin(from, to, floor);
        }
        loop {
            let (document, mut score) = self.candidate(from, to, floor)?;
            for part in self.parts[..self.asked].iter_mut().rev() {
                if score + part.bounds < floor {
                    break;
                }
                score += part.node.at(document).unwrap_or(0.0);
            }
            if score >= floor {
                return Some((document, score));
            }
            from = document + 1;
        }
    }
}
