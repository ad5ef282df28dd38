//! The best documents of a partition.
//!
//! Documents are gone through a window at a time. In each, every part of a query knows a bound on its
//! scores from the blocks of its lists, and is told the floor below which they are of no use; so most
//! blocks are never unpacked. Terms are scored in f32 and summed in f64, where the order does not show.

mod all;
mod any;
mod top;

use crate::{Corpus, Documents, Positions, Postings, postings::Cursor};
use all::{All, Phrase};
use any::Any;
pub use top::{Hit, Top};

const WINDOW: usize = 4096;

/// A query whose terms are known by their places in a [`Source`].
#[derive(Debug, Clone)]
pub enum Plan {
    Term {
        term: usize,
        boost: f32,
    },
    /// Terms and their positions. Up to `slop` more words may lie between each and the next.
    Phrase {
        terms: Vec<(usize, u32)>,
        slop: u32,
    },
    /// Ascending documents with their scores.
    Scored(Vec<(u32, f32)>),
    /// The sum of those that match.
    Sum(Vec<Plan>),
    /// The highest of those that match.
    Best(Vec<Plan>),
    /// The sum of the `required`, and of `factor` times the `optional` if that matches.
    All {
        required: Vec<Plan>,
        optional: Box<Plan>,
        factor: f32,
        excluded: Box<Plan>,
    },
}

impl Plan {
    pub const NOTHING: Self = Self::Sum(Vec::new());

    /// It matches nothing if nothing is required.
    pub fn all(required: Vec<Self>) -> Self {
        let (optional, excluded) = (Self::NOTHING.into(), Self::NOTHING.into());
        Self::All { required, optional, factor: 1.0, excluded }
    }
}

/// What a partition has of the terms of a [`Plan`].
pub struct Source<'a> {
    pub documents: &'a Documents,
    /// With positions, for those in a phrase.
    pub lists: &'a [Option<(&'a Postings, Option<&'a Positions>)>],
    /// Those of all the partitions together.
    pub corpus: Corpus,
    pub weights: &'a [f32],
}

/// Offers `top` the documents that match, unless they cannot be among its best. `admit` gives the row
/// of a document, if it may be found.
pub fn search(plan: &Plan, source: &Source, top: &mut Top, admit: &dyn Fn(u32) -> Option<u64>) {
    let Some(mut root) = Node::new(plan, source) else { return };
    let count = source.documents.lengths.len();
    for first in (0..count).step_by(WINDOW) {
        let (mut from, to) = (first as u32, (count.min(first + WINDOW) - 1) as u32);
        while let Some((document, score)) = root.next(from, to, top.floor) {
            if let Some(row) = admit(document) {
                top.offer(Hit { score: score as f32, row });
            }
            from = document + 1;
        }
    }
}

/// A part of a plan at work. It only moves on, and within a window either by `next` or by `at`.
enum Node<'a> {
    Term(Box<Cursor<'a>>),
    Scored(&'a [(u32, f32)]),
    Any(Box<Any<'a>>),
    All(Box<All<'a>>),
}

impl<'a> Node<'a> {
    /// `None` if nothing can match.
    fn new(plan: &'a Plan, source: &Source<'a>) -> Option<Self> {
        let cursor = |term: usize, boost: f32| {
            let (list, weight) = (source.lists[term]?, source.weights[term] * boost);
            Some(Self::Term(Box::new(Cursor::new(
                list,
                (source.documents.corpus, source.corpus),
                weight,
            ))))
        };
        let node = |plan: &'a Plan| Self::new(plan, source);
        match plan {
            Plan::Term { term, boost } => cursor(*term, *boost),
            Plan::Scored(all) => Some(Self::Scored(all)),
            Plan::Sum(parts) => Any::node(parts.iter().filter_map(node), false),
            Plan::Best(parts) => Any::node(parts.iter().filter_map(node), true),
            Plan::Phrase { terms, slop } => {
                let required = terms.iter().map(|(term, _)| cursor(*term, 1.0));
                let phrase = Phrase::new(terms.iter().map(|(_, position)| *position), *slop);
                All::node(required.collect::<Option<_>>()?, None, None, phrase)
            }
            Plan::All { required, optional, factor, excluded } => {
                let required = required.iter().map(node).collect::<Option<_>>()?;
                let optional = node(optional).map(|own| (own, f64::from(*factor)));
                All::node(required, optional, node(excluded), None)
            }
        }
    }

    /// No more documents match.
    fn count(&self) -> usize {
        match self {
            Self::Term(cursor) => cursor.count(),
            Self::Scored(all) => all.len(),
            Self::Any(any) => any.count(),
            Self::All(all) => all.count(),
        }
    }

    fn may_be_negative(&self) -> bool {
        match self {
            Self::Term(_) => false,
            Self::Scored(all) => all.iter().any(|(_, score)| *score < 0.0),
            Self::Any(any) => any.may_be_negative(),
            Self::All(all) => all.may_be_negative(),
        }
    }

    /// No document from `from` to `to` has a higher score. It is not negative.
    fn bound(&mut self, from: u32, to: u32) -> f64 {
        match self {
            Self::Term(cursor) => cursor.bound(from, to),
            Self::Scored(all) => {
                let own = onward(all, from).iter().take_while(|(document, _)| *document <= to);
                own.fold(0.0, |best, (_, score)| best.max((*score).into()))
            }
            Self::Any(any) => any.bound(from, to),
            Self::All(all) => all.bound(from, to),
        }
    }

    /// The first document from `from` on that matches with a score that reaches `floor`, and that
    /// score. `to` is the last of the window, within which the floor never falls.
    #[inline]
    fn next(&mut self, from: u32, to: u32, floor: f64) -> Option<(u32, f64)> {
        match self {
            Self::Term(cursor) => cursor.find((from, to), floor, |_, _| true),
            Self::Scored(all) => {
                let own = onward(all, from).iter().take_while(|(document, _)| *document <= to);
                own.map(|(document, score)| (*document, (*score).into())).find(|it| it.1 >= floor)
            }
            Self::Any(any) => any.next(from, to, floor),
            Self::All(all) => all.next(from, to, floor),
        }
    }

    /// Calls `each` with all that `next` would give.
    #[inline]
    fn drain(&mut self, mut from: u32, to: u32, floor: f64, mut each: impl FnMut(u32, f64)) {
        if let Self::Term(cursor) = self {
            cursor.find((from, to), floor, |document, score| {
                each(document, score);
                false
            });
            return;
        }
        while let Some((document, score)) = self.next(from, to, floor) {
            each(document, score);
            from = document + 1;
        }
    }

    /// The score of `document`, if it matches.
    #[inline]
    fn at(&mut self, document: u32) -> Option<f64> {
        match self {
            Self::Term(cursor) => cursor.at(document),
            Self::Scored(all) => {
                onward(all, document).first().filter(|it| it.0 == document).map(|it| it.1.into())
            }
            Self::Any(any) => any.at(document),
            Self::All(all) => all.at(document),
        }
    }
}

/// Drops the documents before `from`, and gives the others.
fn onward<'a>(all: &mut &'a [(u32, f32)], from: u32) -> &'a [(u32, f32)] {
    *all = &all[all.iter().take_while(|(document, _)| *document < from).count()..];
    all
}
