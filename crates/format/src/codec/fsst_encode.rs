//! Compressing with an FSST table.
//!
//! This is the largest part of writing text, and a plain loop mispredicts a branch at most
//! symbols. Here values are copied into a block, and several parts of the block are coded in
//! turn without a branch: a byte beside each position says how long a symbol may be there, which
//! keeps symbols from crossing the end of a value.

use std::hint::select_unpredictable;

use super::fsst::Symbols;

/// As many as stay in registers.
const LANES: usize = 4;
/// Not a power of two, so that the lanes do not compete for the same lines of the cache.
const BLOCK: usize = LANES * 1600;
/// Room before a block's first byte, for the limits of a value that ends there.
const FRONT: usize = 8;
/// Arrays of this size need no bounds check for a u16 index.
const SPAN: usize = (1 << 16) + 8;
pub(super) const LONG_SLOTS: usize = 4096;

/// A code in the low byte; above it the bytes consumed; and in bit 15, whether it is the escape.
type Step = u16;
const ESCAPE: Step = 0x8000 | 1 << 8 | 255;

/// What a step's high byte adds to a lane: the bytes read and, shifted by 16, the bytes written.
static STRIDES: [u32; 256] = {
    let (mut strides, mut high) = ([0; 256], 0);
    while high < 256 {
        strides[high as usize] = high & 15 | (1 + (high >> 7)) << 16;
        high += 1;
    }
    strides
};

/// A symbol of three bytes or more.
#[derive(Clone, Copy)]
struct Long {
    bytes: u64,
    /// The bits of a word that lie past the symbol and, from bit 16, its step. With a field of its
    /// own, the compiler would branch on whether to load the step.
    ignored_and_step: u32,
}

pub(crate) struct Encoder {
    pub symbols: Symbols,
    long: Box<[Long; LONG_SLOTS]>,
    /// The best symbol for each two bytes, and then for each last byte of a value.
    short: Box<[Step; (1 << 16) + 256]>,
}

/// Values, or parts of them, that are coded together.
struct Block {
    text: Box<[u8; SPAN]>,
    /// The bytes from each position to the end of its value, up to 8.
    limits: Box<[u8; SPAN]>,
    /// Each lane's codes start at twice its position in `text`.
    codes: Box<[u8; SPAN]>,
    /// Where in `codes` each symbol of `text` went.
    places: Box<[u16; SPAN]>,
    len: usize,
    value_ends: Vec<usize>,
}

fn filled<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].into_boxed_slice().try_into().unwrap_or_else(|_| unreachable!("the length is N"))
}

/// Where a symbol of three bytes or more is looked for. A table has one in each slot at most.
#[inline(always)]
pub(super) fn long_slot(word: u64) -> usize {
    ((word as u32).wrapping_mul(0x3779_B100) >> (32 - LONG_SLOTS.ilog2())) as usize
}

impl Encoder {
    pub fn new(symbols: Symbols) -> Self {
        let mut long: Box<[Long; LONG_SLOTS]> =
            filled(Long { bytes: 0, ignored_and_step: u32::from(ESCAPE) << 16 });
        let steps = || {
            symbols
                .iter()
                .zip(0..)
                .map(|((bytes, len), code)| (bytes, len, u16::from(len) << 8 | code))
        };
        let mut single = [ESCAPE; 256];
        steps()
            .filter(|&(_, len, _)| len == 1)
            .for_each(|(bytes, _, step)| single[usize::from(bytes as u8)] = step);
        let mut short = filled(ESCAPE);
        short.as_chunks_mut().0.fill(single);
        for (bytes, len, step) in steps() {
            match len {
                2 => short[usize::from(bytes as u16)] = step,
                3.. => {
                    let ignored_and_step = u32::from(64 - 8 * len) | u32::from(step) << 16;
                    long[long_slot(bytes)] = Long { bytes, ignored_and_step };
                }
                _ => {}
            }
        }
        Self { symbols, long, short }
    }

    /// The codes of all values, and where each value's end, after a leading 0.
    pub fn encode(&self, values: &[&[u8]]) -> (Vec<u8>, Vec<usize>) {
        let bytes: usize = values.iter().map(|value| value.len()).sum();
        let (mut codes, mut ends) =
            (Vec::with_capacity(bytes / 2 + bytes / 8), Vec::with_capacity(values.len() + 1));
        ends.push(0);
        let mut block = Block {
            text: filled(0),
            limits: filled(0),
            codes: filled(0),
            places: filled(0),
            len: FRONT,
            value_ends: Vec::new(),
        };
        for &(mut value) in values {
            while let Some(part) = value.split_off(..BLOCK - block.len) {
                block.text[block.len..BLOCK].copy_from_slice(part);
                block.len = BLOCK;
                self.flush(&mut block, &mut codes, &mut ends);
            }
            block.text[block.len..][..value.len()].copy_from_slice(value);
            block.len += value.len();
            block.value_ends.push(block.len);
        }
        self.flush(&mut block, &mut codes, &mut ends);
        (codes, ends)
    }

    fn flush(&self, block: &mut Block, codes: &mut Vec<u8>, ends: &mut Vec<usize>) {
        const COUNTDOWN: [u8; 8] = [8, 7, 6, 5, 4, 3, 2, 1];
        let cuts: [usize; LANES + 1] =
            std::array::from_fn(|lane| FRONT + (block.len - FRONT) * lane / LANES);
        block.limits[..block.len].fill(8);
        for &end in block.value_ends.iter().rev() {
            block.limits[end - 8..end].copy_from_slice(&COUNTDOWN);
        }
        for cut in cuts {
            block.limits[cut - 8..cut]
                .iter_mut()
                .zip(COUNTDOWN)
                .for_each(|(limit, left)| *limit = left.min(*limit));
        }
        let written = crate::simd::vectorised(
            #[inline(always)]
            || self.code_lanes(block, cuts),
        );
        let mut value_ends = block.value_ends.drain(..).peekable();
        for lane in 0..LANES {
            while let Some(end) = value_ends.next_if(|&end| end < cuts[lane + 1]) {
                ends.push(codes.len() + usize::from(block.places[end]) - 2 * cuts[lane]);
            }
            codes.extend_from_slice(&block.codes[2 * cuts[lane]..written[lane]]);
        }
        ends.extend(value_ends.map(|_| codes.len()));
        block.len = FRONT;
    }

    /// Returns where each lane's codes end.
    #[inline(always)]
    fn code_lanes(&self, block: &mut Block, cuts: [usize; LANES + 1]) -> [usize; LANES] {
        let (text, limits, codes, places) =
            (&*block.text, &*block.limits, &mut *block.codes, &mut *block.places);
        let (long, short) = (&*self.long, &*self.short);
        // A lane is its place in the text and, above that, its place in the codes.
        let mut advance = |lane: &mut u32| {
            let (read, written) = (usize::from(*lane as u16), usize::from((*lane >> 16) as u16));
            let (word, limit): (u64, u8) =
                (bytemuck::pod_read_unaligned(&text[read..read + 8]), limits[read]);
            let Long { bytes, ignored_and_step: ignored } = long[long_slot(word)];
            // An empty slot has the escape's step, whose high byte passes every limit.
            let (step, len) = ((ignored >> 16) as Step, ignored >> 24);
            // One number to test: the compiler would turn a second condition into a branch.
            let misfit =
                (word ^ bytes) << (ignored & 63) | u64::from(limit).wrapping_sub(len.into()) >> 8;
            let (pair, last) = (usize::from(word as u16), (1 << 16) + usize::from(word as u8));
            let other = short[select_unpredictable(limit > 1, pair, last)];
            let step = select_unpredictable(misfit == 0, step, other);
            places[read] = written as u16;
            codes[written..written + 2].copy_from_slice(&[step as u8, word as u8]);
            *lane += STRIDES[usize::from(step >> 8)];
        };
        let mut lanes: [u32; LANES] =
            std::array::from_fn(|lane| ((2 * cuts[lane]) << 16 | cuts[lane]) as u32);
        let left =
            |lanes: &[u32; LANES], lane: usize| cuts[lane + 1] - usize::from(lanes[lane] as u16);
        while let Some(steps @ 1..) = (0..LANES).map(|lane| left(&lanes, lane) / 8).min() {
            let [first, second, third, fourth] = &mut lanes;
            for _ in 0..steps {
                advance(first);
                advance(second);
                advance(third);
                advance(fourth);
            }
        }
        for lane in 0..LANES {
            while left(&lanes, lane) > 0 {
                advance(&mut lanes[lane]);
            }
        }
        lanes.map(|lane| (lane >> 16) as usize)
    }
}
