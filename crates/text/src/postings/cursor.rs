//! A place in a list, which only moves on. A block is unpacked when one of its documents is wanted.

use super::{BLOCK, Positions, Postings, unpack};
use crate::{Corpus, bm25::damping};

/// Covers the rounding in a bound, and in the scores that it bounds.
const SLACK: f32 = 1.0 + 16.0 * f32::EPSILON;

pub(crate) struct Cursor<'a> {
    list: &'a Postings,
    positions: Option<&'a Positions>,
    weight: f32,
    slope: f32,
    /// No damping is smaller than this times that in the list's own partition.
    shrinkage: f32,
    block: usize,
    /// Of the block, once it is unpacked, or else 0; and the place in it.
    size: usize,
    place: usize,
    documents: [u32; BLOCK],
    /// The rest of the block's bytes, until they are unpacked and scored.
    packed: Option<&'a [u8]>,
    frequencies: [u32; BLOCK],
    scores: [f32; BLOCK],
    /// The block's positions, or none yet.
    gaps: Vec<u32>,
}

impl<'a> Cursor<'a> {
    /// The list is of the first corpus, which is a part of the second.
    pub(crate) fn new(
        (list, positions): (&'a Postings, Option<&'a Positions>),
        (own, corpus): (Corpus, Corpus),
        weight: f32,
    ) -> Self {
        Self {
            list,
            positions,
            weight,
            slope: corpus.slope(),
            shrinkage: (corpus.slope() / own.slope()).min(1.0),
            block: 0,
            size: 0,
            place: 0,
            documents: [0; BLOCK],
            packed: None,
            frequencies: [0; BLOCK],
            scores: [0.0; BLOCK],
            gaps: Vec::new(),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.list.count
    }

    /// Moves to the first block that ends at `from` or later, and gives its last document.
    #[inline]
    fn reach(&mut self, from: u32) -> Option<u32> {
        loop {
            match *self.list.lasts.get(self.block)? {
                last if last < from => (self.block, self.size) = (self.block + 1, 0),
                last => return Some(last),
            }
        }
    }

    fn unpack(&mut self) {
        let (mut bytes, size) = self.list.block(self.block);
        unpack(&mut bytes, true, &mut self.documents[..size]);
        self.documents[size..].fill(u32::MAX);
        (self.size, self.place, self.packed) = (size, 0, Some(bytes));
        self.gaps.clear();
    }

    /// Moves to the first document from `from` on, which this block has.
    #[inline]
    fn seek(&mut self, from: u32) -> u32 {
        if self.size == 0 {
            self.unpack();
        }
        // Counting twice has no branch to guess wrong.
        let sixteens = self.documents.as_chunks::<16>().0;
        let passed = sixteens[..sixteens.len() - 1].iter().filter(|own| own[15] < from).count();
        let within: u32 = sixteens[passed].iter().map(|own| u32::from(*own < from)).sum();
        self.place = 16 * passed + within as usize;
        self.documents[self.place]
    }

    fn score_block(&mut self, mut bytes: &[u8]) {
        let (lengths, weight, slope) = (&mut [0; BLOCK][..self.size], self.weight, self.slope);
        unpack(&mut bytes, false, &mut self.frequencies[..self.size]);
        unpack(&mut bytes, false, lengths);
        // Processors convert signed numbers several at a time.
        let float = |number: &u32| (number & i32::MAX as u32) as i32 as f32;
        for ((score, own), length) in self.scores.iter_mut().zip(&self.frequencies).zip(&*lengths) {
            *score = weight * (float(own) / (float(own) + damping(float(length), slope)));
        }
    }

    #[inline]
    fn scores(&mut self) -> &[f32] {
        self.packed.take().into_iter().for_each(|bytes| self.score_block(bytes));
        &self.scores[..self.size]
    }

    #[inline]
    fn bound_of(&self, peak: f32) -> f64 {
        (self.weight * (peak / (peak + self.shrinkage)) * SLACK).into()
    }

    /// No document from `from` to `to` has a higher score.
    pub(crate) fn bound(&mut self, from: u32, to: u32) -> f64 {
        if self.reach(from).is_none() || self.size > 0 && self.seek(from) > to {
            return 0.0;
        }
        let mut peak = 0f32;
        for (last, own) in self.list.lasts[self.block..].iter().zip(&self.list.peaks[self.block..])
        {
            peak = peak.max(*own);
            if *last >= to {
                break;
            }
        }
        self.bound_of(peak)
    }

    /// Shows `stops` each document from `from` to `to` whose score reaches `floor`, and gives the first
    /// at which it does.
    #[inline]
    pub(crate) fn find(
        &mut self,
        (mut from, to): (u32, u32),
        floor: f64,
        mut stops: impl FnMut(u32, f64) -> bool,
    ) -> Option<(u32, f64)> {
        while from <= to {
            let last = self.reach(from)?;
            if self.bound_of(self.list.peaks[self.block]) >= floor {
                self.seek(from);
                let size = self.scores().len();
                for place in self.place..size {
                    let (document, score) = (self.documents[place], f64::from(self.scores[place]));
                    if document > to || score >= floor && stops(document, score) {
                        self.place = place;
                        return (document <= to).then_some((document, score));
                    }
                }
            }
            from = last + 1;
        }
        None
    }

    /// The score of `document`, if the list has it.
    #[inline]
    pub(crate) fn at(&mut self, document: u32) -> Option<f64> {
        self.reach(document)?;
        let (is_there, place) = (self.seek(document) == document, self.place);
        is_there.then(|| self.scores()[place].into())
    }

    /// Those of the document that was last found, ascending.
    pub(crate) fn positions(&mut self) -> impl Iterator<Item = i64> {
        let frequencies = &self.frequencies[..self.size];
        if self.gaps.is_empty() {
            self.positions.expect("a phrase has them").run(self.block, frequencies, &mut self.gaps);
        }
        let start: usize = frequencies[..self.place].iter().map(|own| *own as usize).sum();
        self.gaps[start..][..frequencies[self.place] as usize].iter().scan(0, |position, gap| {
            *position += i64::from(*gap);
            Some(*position)
        })
    }
}
