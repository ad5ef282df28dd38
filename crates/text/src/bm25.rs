//! Okapi BM25, with Lance's constants.

use std::ops::AddAssign;

const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The documents among which scores are comparable. Rows without a term are none.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Corpus {
    pub documents: u64,
    pub tokens: u64,
}

impl AddAssign for Corpus {
    fn add_assign(&mut self, other: Self) {
        self.documents += other.documents;
        self.tokens += other.tokens;
    }
}

impl Corpus {
    /// The score that ever more repeats of a term would approach, if `holders` documents have it.
    pub fn weight(&self, holders: u64) -> f32 {
        let (all, holders) = (self.documents as f32, holders as f32);
        ((all - holders + 0.5) / (holders + 0.5) + 1.0).ln() * (K1 + 1.0)
    }

    /// What each token of a document adds to its [`damping`].
    pub(crate) fn slope(&self) -> f32 {
        K1 * B * self.documents.max(1) as f32 / self.tokens.max(1) as f32
    }
}

/// The frequency at which a document gets half of a term's weight.
#[inline]
pub(crate) fn damping(length: f32, slope: f32) -> f32 {
    K1 * (1.0 - B) + slope * length
}

/// The share of a term's weight for having it so often, in a document of so many times the mean length.
pub fn share(frequency: f32, relative_length: f32) -> f32 {
    frequency / (frequency + damping(relative_length, K1 * B))
}

/// A length in a byte: below 8 it is itself, and otherwise its number of bits and its next three.
pub(crate) fn length_code(length: u32) -> u8 {
    match length.checked_ilog2() {
        Some(top @ 3..) => ((top - 2) << 3 | length >> (top - 3) & 7) as u8,
        _ => length as u8,
    }
}

/// The documents of a partition, which are known by their places.
pub struct Documents {
    /// In tokens, as far as 31 bits count.
    pub(crate) lengths: Vec<u32>,
    pub(crate) corpus: Corpus,
}

impl Documents {
    /// If they are `rounded`, scores see only the first four bits of each length.
    pub fn new(lengths: &[u32], rounded: bool) -> Self {
        let tokens = lengths.iter().copied().map(u64::from).sum();
        let corpus = Corpus { documents: lengths.len() as u64, tokens };
        let mut lengths = lengths.to_vec();
        lengths.iter_mut().for_each(|length| *length = (*length).min(i32::MAX as u32));
        for length in lengths.iter_mut().take_while(|_| rounded) {
            let cut = (u32::BITS - length.leading_zeros()).saturating_sub(4);
            *length = *length >> cut << cut;
        }
        Self { lengths, corpus }
    }

    pub fn lengths(&self) -> &[u32] {
        &self.lengths
    }

    pub fn corpus(&self) -> Corpus {
        self.corpus
    }
}
