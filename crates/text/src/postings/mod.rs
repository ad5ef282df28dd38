//! The documents that have a term, and how often, in packed blocks.
//!
//! ```text
//! a block of 128:   f32 best score | u32 first document | width, gaps | width, frequencies
//! the last, if not: f32 best score | varint gaps, the first from 0 | varint frequencies
//! ```
//!
//! In memory a block has no score, and ends with the lengths of its documents: looking those up was half
//! the time of a search. A short one is of plain u32.

mod cursor;
mod impacts;
pub(crate) mod numbers;
mod positions;
mod stored;

use bitpacking::{BitPacker4x, BitPacker8x};

use crate::{Corpus, Documents, bm25::damping};
pub(crate) use cursor::Cursor;
pub use positions::Positions;
pub use stored::{Stored, StoredLists};

pub(crate) const BLOCK: usize = 128;

/// How a file has its lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Blocks of 256 have no score, eight lanes, and patched frequencies.
    pub has_wide_blocks: bool,
    /// A short block has its documents and frequencies as plain u32.
    pub has_plain_tails: bool,
}

impl Layout {
    pub const WRITTEN: Self = Self { has_wide_blocks: false, has_plain_tails: false };

    fn block(self) -> usize {
        if self.has_wide_blocks { 2 * BLOCK } else { BLOCK }
    }

    fn read(self, mut bytes: &[u8], documents: &mut [u32], frequencies: &mut [u32]) -> Option<()> {
        let bytes = &mut bytes;
        bytes.split_off(..if self.has_wide_blocks { 0 } else { 4 })?;
        if documents.len() == 2 * BLOCK {
            numbers::ascending::<BitPacker8x>(bytes, documents)?;
            numbers::patched::<BitPacker8x>(bytes, frequencies)
        } else if documents.len() == self.block() {
            numbers::ascending::<BitPacker4x>(bytes, documents)?;
            numbers::packed(bytes, frequencies)
        } else if self.has_plain_tails {
            numbers::words(bytes, documents).and_then(|()| numbers::words(bytes, frequencies))
        } else {
            read_gaps(bytes, documents).and_then(|()| numbers::varints(bytes, frequencies))
        }
    }
}

fn read_gaps(bytes: &mut &[u8], documents: &mut [u32]) -> Option<()> {
    let mut last = 0u32;
    for document in documents {
        last = last.wrapping_add(numbers::varint(bytes)? as u32);
        *document = last;
    }
    Some(())
}

/// The greatest ratio of a frequency to its document's damping.
fn peak(frequencies: &[u32], lengths: &[u32], corpus: Corpus) -> f32 {
    let (slope, pairs) = (corpus.slope(), frequencies.iter().zip(lengths));
    let ratios = pairs.map(|(own, length)| *own as f32 / damping(*length as f32, slope));
    // They are not negative, so their bits are in order, and compare sooner.
    f32::from_bits(ratios.map(f32::to_bits).max().unwrap_or(0))
}

/// Those of a block's documents.
fn lengths<'a>(all: &Documents, documents: &[u32], room: &'a mut [u32; BLOCK]) -> &'a [u32] {
    room.iter_mut().zip(documents).for_each(|(own, at)| *own = all.lengths[*at as usize]);
    &room[..documents.len()]
}

/// Takes one part of a block in memory off `bytes`.
#[inline]
fn unpack(bytes: &mut &[u8], are_documents: bool, numbers: &mut [u32]) {
    let read = match numbers.len() {
        BLOCK if are_documents => numbers::ascending::<BitPacker4x>(bytes, numbers),
        BLOCK => numbers::packed(bytes, numbers),
        _ => numbers::words(bytes, numbers),
    };
    read.expect("it was packed here")
}

/// One term's documents, with no packing.
#[derive(Default)]
pub(crate) struct Plain {
    pub documents: Vec<u32>,
    pub frequencies: Vec<u32>,
    /// For each document its first position, and the gaps to its others.
    pub gaps: Vec<u32>,
}

impl Plain {
    fn blocks(&self) -> impl Iterator<Item = (&[u32], &[u32])> {
        self.documents.chunks(BLOCK).zip(self.frequencies.chunks(BLOCK))
    }
}

/// A term's list, checked and ready to search.
#[derive(Default)]
pub struct Postings {
    count: usize,
    bytes: Vec<u8>,
    /// Of each block: where it starts, its last document, and its [`peak`] in its own partition. Those are worked out from
    /// the list itself, since a wrong bound in a file would lose rows.
    starts: Vec<usize>,
    lasts: Vec<u32>,
    peaks: Vec<f32>,
}

impl Postings {
    pub(crate) fn new(plain: &Plain, all: &Documents) -> Self {
        let mut own = Self::default();
        plain.blocks().for_each(|(documents, frequencies)| own.push(all, documents, frequencies));
        own
    }

    /// From the `blocks` of a list of `count` documents. `None` if it is damaged.
    pub fn read<'a>(
        mut blocks: impl Iterator<Item = &'a [u8]>,
        count: usize,
        layout: Layout,
        all: &Documents,
    ) -> Option<Self> {
        let (mut own, [mut documents, mut frequencies]) = (Self::default(), [[0; 2 * BLOCK]; 2]);
        while own.count < count {
            let size = layout.block().min(count - own.count);
            let (documents, frequencies) = (&mut documents[..size], &mut frequencies[..size]);
            layout.read(blocks.next()?, documents, frequencies)?;
            let is_sound = documents.windows(2).fold(true, |all, two| all & (two[0] < two[1]))
                && own.lasts.last() < documents.first()
                && (documents[size - 1] as usize) < all.lengths.len()
                && frequencies.iter().fold(true, |all, own| all & (*own as i32 > 0));
            is_sound.then_some(())?;
            let narrow = documents.chunks(BLOCK).zip(frequencies.chunks(BLOCK));
            narrow.for_each(|(documents, frequencies)| own.push(all, documents, frequencies));
        }
        own.bytes.shrink_to_fit();
        blocks.next().is_none().then_some(own)
    }

    fn push(&mut self, all: &Documents, documents: &[u32], frequencies: &[u32]) {
        self.count += documents.len();
        self.starts.push(self.bytes.len());
        self.lasts.push(documents[documents.len() - 1]);
        let room = &mut [0; BLOCK];
        let (lengths, out) = (lengths(all, documents, room), &mut self.bytes);
        self.peaks.push(peak(frequencies, lengths, all.corpus));
        if documents.len() == BLOCK {
            numbers::put_ascending(documents, out);
            [frequencies, lengths].into_iter().for_each(|own| numbers::put_packed(own, out));
        } else {
            out.extend(
                [documents, frequencies, lengths]
                    .into_iter()
                    .flatten()
                    .flat_map(|it| it.to_le_bytes()),
            );
        }
    }

    /// The number of its documents.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + 16 * self.starts.capacity()
    }

    /// The bytes of a block and those after, and the number of its documents.
    fn block(&self, number: usize) -> (&[u8], usize) {
        (&self.bytes[self.starts[number]..], BLOCK.min(self.count - number * BLOCK))
    }

    /// Each document and its frequency, in order.
    pub fn entries(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..self.starts.len()).flat_map(|number| {
            let ((mut bytes, size), [mut documents, mut frequencies]) =
                (self.block(number), [[0; BLOCK]; 2]);
            unpack(&mut bytes, true, &mut documents[..size]);
            unpack(&mut bytes, false, &mut frequencies[..size]);
            documents.into_iter().zip(frequencies).take(size)
        })
    }
}
