//! Gathering the terms of documents into one partition, in steps that its caller can give to threads.
//!
//! Passages of text are read apart, and then absorbed by shards that each have some of the terms. The
//! result depends on the order of the passages alone.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use foldhash::fast::RandomState;

use crate::{
    Corpus, Dictionary, Documents, Fuzzy, Positions, Postings, Stored, Tokenizer,
    postings::{Plain, numbers},
};

const SHARDS: usize = 8;
/// A reader forgets the words that it has met when they take so many bytes.
const REMEMBERED_BYTES: usize = 16 << 20;
/// What an entry of a map costs beside its text.
const ENTRY_BYTES: usize = 64;
/// In place of a term's number: the word has none, or its term is only counted.
const DROPPED: u32 = u32::MAX;
const UNWANTED: u32 = u32::MAX - 1;

/// Numbers for texts.
#[derive(Default)]
struct Numbers {
    of: HashMap<Box<str>, u32, RandomState>,
    bytes: usize,
}

impl Numbers {
    fn insert(&mut self, text: &str, number: u32) -> u32 {
        self.bytes += ENTRY_BYTES + text.len();
        self.of.insert(text.into(), number);
        number
    }
}

/// The terms of the words that one reader has met, so that few are stemmed twice.
#[derive(Default)]
struct Words {
    /// By their length and their bytes, which then need no second fetch from memory.
    short: HashMap<[u32; 3], u32, RandomState>,
    long: Numbers,
}

impl Words {
    /// That of a word of `text`. `learn` gives it the first time.
    #[inline]
    fn term(&mut self, text: &str, span: Range<usize>, learn: impl FnOnce(&str) -> u32) -> u32 {
        if span.len() >= size_of::<[u32; 3]>() {
            let (word, long) = (&text[span], &mut self.long);
            return long.of.get(word).copied().unwrap_or_else(|| long.insert(word, learn(word)));
        }
        let rest = &text.as_bytes()[span.start..];
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let bytes = u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
        let key = (bytes & !(u128::MAX << (8 * span.len()))) << 8 | span.len() as u128;
        let key = [key as u32, (key >> 32) as u32, (key >> 64) as u32];
        *self.short.entry(key).or_insert_with(|| learn(&text[span]))
    }

    fn bytes(&self) -> usize {
        self.long.bytes + 2 * size_of::<[u32; 4]>() * self.short.len()
    }
}

/// Where one term has been met: varints for the gap to a new document, doubled and odd, and for each
/// position the gap to that, doubled.
#[derive(Default)]
struct Occurrences {
    bytes: Vec<u8>,
    /// The one after the last.
    document: u32,
    position: u32,
}

impl Occurrences {
    #[inline]
    fn push(&mut self, document: u32, position: u32) {
        if self.document != document + 1 {
            numbers::put_varint(u64::from(document - self.document) << 1 | 1, &mut self.bytes);
            (self.document, self.position) = (document + 1, 0);
        }
        numbers::put_varint(u64::from(position - self.position) << 1, &mut self.bytes);
        self.position = position;
    }

    fn expand(&self, has_positions: bool, plain: &mut Plain) {
        let Plain { documents, frequencies, gaps } = plain;
        [&mut *documents, frequencies, gaps].into_iter().for_each(Vec::clear);
        let mut bytes = &self.bytes[..];
        while let Some(number) = numbers::varint(&mut bytes) {
            let gap = (number >> 1) as u32;
            if number & 1 == 1 {
                documents.push(documents.last().map_or(0, |last| last + 1) + gap);
                frequencies.push(0);
            } else {
                *frequencies.last_mut().expect("a document comes first") += 1;
                gaps.extend(has_positions.then_some(gap));
            }
        }
    }
}

#[derive(Default)]
struct Shard {
    terms: Vec<Occurrences>,
    bytes: usize,
}

/// What a search of rows that have no index needs of them.
#[derive(Default)]
pub struct Wanted {
    pub terms: HashSet<String, RandomState>,
    /// And the terms that any of these accepts.
    pub near: Vec<Fuzzy>,
    /// Whether documents that have none of those are kept too.
    pub all_documents: bool,
}

impl Wanted {
    fn has(&self, term: &str) -> bool {
        self.terms.contains(term) || self.near.iter().any(|own| own.distance(term).is_some())
    }

    /// For each first byte, whether its words are sure to have terms, and none that is wanted.
    fn strangers(&self, tokenizer: &Tokenizer) -> [bool; 256] {
        let is_known = tokenizer.keeps_initials() && self.near.is_empty();
        let is_wanted =
            |byte: u8| self.terms.iter().any(|term| term.as_bytes().first() == Some(&byte));
        std::array::from_fn(|byte| {
            is_known && byte < 128 && !is_wanted((byte as u8).to_ascii_lowercase())
        })
    }
}

/// Some documents that have been read.
#[derive(Default)]
pub struct Passage {
    rows: Vec<u64>,
    lengths: Vec<u32>,
    /// With those that are not kept.
    corpus: Corpus,
    /// For each shard: a term's place there, a document, and a position.
    occurrences: [Vec<[u32; 3]>; SHARDS],
}

pub struct Builder<'a> {
    tokenizer: &'a Tokenizer,
    has_positions: bool,
    wanted: Option<Wanted>,
    /// The first bytes of words that need only be counted.
    strangers: [bool; 256],
    terms: Mutex<Numbers>,
    /// Those of the readers that are not at work.
    words: Mutex<Vec<Words>>,
    shards: [Shard; SHARDS],
    rows: Vec<u64>,
    lengths: Vec<u32>,
    corpus: Corpus,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Builder<'a> {
    pub fn new(tokenizer: &'a Tokenizer, has_positions: bool, wanted: Option<Wanted>) -> Self {
        let (terms, words, shards, rows, lengths, corpus) = Default::default();
        let strangers = wanted.as_ref().map_or([false; 256], |own| own.strangers(tokenizer));
        Self {
            tokenizer,
            has_positions,
            wanted,
            strangers,
            terms,
            words,
            shards,
            rows,
            lengths,
            corpus,
        }
    }

    #[cold]
    fn learn(&self, word: &str, term: &mut String) -> u32 {
        if !self.tokenizer.term(word, term) {
            DROPPED
        } else if self.wanted.as_ref().is_some_and(|wanted| !wanted.has(term)) {
            UNWANTED
        } else {
            let mut terms = lock(&self.terms);
            let (known, next) = (terms.of.get(term.as_str()).copied(), terms.of.len() as u32);
            known.unwrap_or_else(|| terms.insert(term, next))
        }
    }

    /// Reads rows, each with its id. `None` if one has more tokens than 31 bits count.
    pub fn read<'t>(&self, rows: impl Iterator<Item = (u64, &'t str)>) -> Option<Passage> {
        let mut words = lock(&self.words).pop().unwrap_or_default();
        let (mut passage, mut term) = (Passage::default(), String::new());
        let (keeps_all, mask) = (
            self.wanted.as_ref().is_none_or(|it| it.all_documents),
            u32::MAX * u32::from(self.has_positions),
        );
        for (row, text) in rows {
            let (document, mut length, mut is_kept) = (passage.rows.len() as u32, 0u64, keeps_all);
            self.tokenizer.words(text, |span, position| {
                let number = match text.as_bytes().get(span.start) {
                    Some(first) if self.strangers[usize::from(*first)] => UNWANTED,
                    _ => words.term(text, span, |word| self.learn(word, &mut term)),
                };
                length += u64::from(number != DROPPED);
                if number < UNWANTED {
                    let shard = &mut passage.occurrences[number as usize % SHARDS];
                    shard.push([number / SHARDS as u32, document, position & mask]);
                    is_kept = true;
                }
            });
            passage.corpus += Corpus { documents: length.min(1), tokens: length };
            if is_kept && length > 0 {
                passage.rows.push(row);
                passage.lengths.push(i32::try_from(length).ok()? as u32);
            }
        }
        lock(&self.words).extend(Some(words).filter(|own| own.bytes() < REMEMBERED_BYTES));
        Some(passage)
    }

    /// The jobs that add `passages`, all of which have to be run. `None` if that would make more
    /// documents than 32 bits count.
    pub fn absorb(
        &mut self,
        passages: &[Passage],
    ) -> Option<impl Iterator<Item = impl FnOnce() + Send>> {
        let (first, terms) = (self.rows.len() as u32, lock(&self.terms).of.len());
        for passage in passages {
            self.rows.extend(&passage.rows);
            self.lengths.extend(&passage.lengths);
            self.corpus += passage.corpus;
        }
        u32::try_from(self.rows.len()).ok()?;
        Some(self.shards.iter_mut().enumerate().map(move |(number, shard)| {
            move || {
                let mut first = first;
                shard.terms.resize_with(terms.div_ceil(SHARDS), Occurrences::default);
                for passage in passages {
                    for [term, document, position] in &passage.occurrences[number] {
                        let own = &mut shard.terms[*term as usize];
                        let before = own.bytes.capacity();
                        own.push(first + document, *position);
                        shard.bytes += own.bytes.capacity() - before;
                    }
                    first += passage.rows.len() as u32;
                }
            }
        }))
    }

    /// The bytes that it holds, roughly, and that `finish` adds.
    pub fn memory(&self) -> usize {
        let lists: usize = self.shards.iter().map(|shard| shard.bytes).sum();
        lists + 2 * lock(&self.terms).bytes + 24 * self.rows.len()
    }

    pub fn finish(self) -> Terms {
        let Self { terms, mut shards, rows, lengths, corpus, has_positions, .. } = self;
        let mut own = |number: u32| {
            let shard = &mut shards[number as usize % SHARDS];
            std::mem::take(&mut shard.terms[number as usize / SHARDS])
        };
        let terms = std::mem::take(&mut lock(&terms).of).into_iter();
        let mut terms: Vec<_> = terms.map(|(term, number)| (term, own(number))).collect();
        terms.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let documents = Documents::new(&lengths, false);
        Terms { terms, has_positions, rows, documents, corpus }
    }
}

/// A partition that is whole. Its terms are numbered in ascending order.
pub struct Terms {
    terms: Vec<(Box<str>, Occurrences)>,
    has_positions: bool,
    /// Of each document.
    pub rows: Vec<u64>,
    pub documents: Documents,
    /// With the documents that were not wanted.
    pub corpus: Corpus,
}

impl Terms {
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        self.terms.iter().map(|(term, _)| &**term)
    }

    pub fn dictionary(&self) -> Dictionary {
        Dictionary::new(self.texts().zip(0..)).expect("they are sorted")
    }

    /// All the terms, in runs that take about so many bytes.
    pub fn runs(&self, bytes: usize) -> Vec<Range<usize>> {
        let (mut ends, mut filled) = (vec![0], 0);
        for (end, (_, own)) in (1..).zip(&self.terms) {
            filled += ENTRY_BYTES + own.bytes.len();
            if filled >= bytes || end == self.terms.len() {
                ends.push(end);
                filled = 0;
            }
        }
        ends.windows(2).map(|two| two[0]..two[1]).collect()
    }

    /// `None` if the positions of one take more bytes than 32 bits count.
    pub fn stored(&self, terms: Range<usize>) -> Option<Stored> {
        let (mut stored, mut plain) = (Stored::default(), Plain::default());
        for (_, own) in &self.terms[terms] {
            own.expand(self.has_positions, &mut plain);
            stored.push(&plain, &self.documents)?;
        }
        Some(stored)
    }

    pub fn list(&self, term: &str) -> Option<(Postings, Option<Positions>)> {
        let number = self.terms.binary_search_by(|(own, _)| (**own).cmp(term)).ok()?;
        let mut plain = Plain::default();
        self.terms[number].1.expand(self.has_positions, &mut plain);
        let positions = self.has_positions.then(|| Positions::new(&plain));
        Some((Postings::new(&plain, &self.documents), positions))
    }
}
