//! Parts that must all match. The rarest finds documents, and the others are asked about those.

use super::Node;

pub(super) struct Phrase {
    /// Of the required parts, in their order.
    positions: Vec<i64>,
    slop: i64,
    /// Where the phrase would begin, by each match of its first so many terms; and room for the next.
    starts: Vec<i64>,
    further: Vec<i64>,
}

impl Phrase {
    /// One term needs none.
    pub(super) fn new(positions: impl Iterator<Item = u32>, slop: u32) -> Option<Self> {
        let (positions, slop) = (positions.map(i64::from).collect::<Vec<_>>(), slop.into());
        (positions.len() > 1).then(|| Self { positions, slop, starts: vec![], further: vec![] })
    }

    /// Whether it is in the document that all of `terms` have just found.
    fn is_in(&mut self, terms: &mut [Node]) -> bool {
        for (number, (term, offset)) in terms.iter_mut().zip(&self.positions).enumerate() {
            let Node::Term(cursor) = term else { unreachable!("a phrase is of terms") };
            let mut earlier = self.starts.iter().peekable();
            let follows = |start: &i64| {
                while earlier.next_if(|own| **own < start - self.slop).is_some() {}
                number == 0 || earlier.peek().is_some_and(|own| *own <= start)
            };
            self.further.clear();
            self.further.extend(cursor.positions().map(|own| own - offset).filter(follows));
            std::mem::swap(&mut self.starts, &mut self.further);
            if self.starts.is_empty() {
                return false;
            }
        }
        true
    }
}

pub(super) struct All<'a> {
    required: Vec<Node<'a>>,
    /// Their places, the rarest first.
    order: Vec<usize>,
    /// With what its score is multiplied by.
    optional: Option<(Node<'a>, f64)>,
    /// Whether that takes away what may be negative, and so adds what has no bound.
    is_unbounded: bool,
    excluded: Option<Node<'a>>,
    phrase: Option<Phrase>,
    /// The end of a window, and a bound there on all but the rarest.
    rest: Option<(u32, f64)>,
}

impl<'a> All<'a> {
    pub(super) fn node(
        mut required: Vec<Node<'a>>,
        optional: Option<(Node<'a>, f64)>,
        excluded: Option<Node<'a>>,
        phrase: Option<Phrase>,
    ) -> Option<Node<'a>> {
        if required.is_empty() || required.len() == 1 && optional.is_none() && excluded.is_none() {
            return required.pop();
        }
        let mut order: Vec<_> = (0..required.len()).collect();
        order.sort_by_cached_key(|at| required[*at].count());
        let is_unbounded =
            optional.as_ref().is_some_and(|(node, by)| *by < 0.0 && node.may_be_negative());
        Some(Node::All(Box::new(Self {
            required,
            order,
            optional,
            is_unbounded,
            excluded,
            phrase,
            rest: None,
        })))
    }

    pub(super) fn count(&self) -> usize {
        self.required[self.order[0]].count()
    }

    pub(super) fn may_be_negative(&self) -> bool {
        self.required.iter().any(Node::may_be_negative)
            || self.optional.as_ref().is_some_and(|(node, by)| *by < 0.0 || node.may_be_negative())
    }

    fn bound_of_rest(&mut self, from: u32, to: u32) -> f64 {
        if self.is_unbounded {
            return f64::INFINITY;
        }
        let optional = self.optional.iter_mut().filter(|(_, factor)| *factor > 0.0);
        let optional: f64 = optional.map(|(node, factor)| node.bound(from, to) * *factor).sum();
        optional + self.order[1..].iter().map(|at| self.required[*at].bound(from, to)).sum::<f64>()
    }

    pub(super) fn bound(&mut self, from: u32, to: u32) -> f64 {
        self.required[self.order[0]].bound(from, to) + self.bound_of_rest(from, to)
    }

    /// The whole score of a document to which the rarest gives `score`, if it reaches `floor`.
    #[inline]
    fn complete(&mut self, document: u32, mut score: f64, floor: f64) -> Option<f64> {
        for at in &self.order[1..] {
            score += self.required[*at].at(document)?;
        }
        if let Some((node, factor)) = &mut self.optional {
            score += node.at(document).map_or(0.0, |own| own * *factor);
        }
        let matches = score >= floor
            && self.excluded.as_mut().is_none_or(|node| node.at(document).is_none())
            && self.phrase.as_mut().is_none_or(|phrase| phrase.is_in(&mut self.required));
        matches.then_some(score)
    }

    pub(super) fn at(&mut self, document: u32) -> Option<f64> {
        let score = self.required[self.order[0]].at(document)?;
        self.complete(document, score, f64::NEG_INFINITY)
    }

    pub(super) fn next(&mut self, mut from: u32, to: u32, floor: f64) -> Option<(u32, f64)> {
        let rest = match self.rest {
            Some((window, rest)) if window == to => rest,
            _ => self.bound_of_rest(from, to),
        };
        self.rest = Some((to, rest));
        loop {
            let (document, score) = self.required[self.order[0]].next(from, to, floor - rest)?;
            if let Some(score) = self.complete(document, score, floor) {
                return Some((document, score));
            }
            from = document + 1;
        }
    }
}
