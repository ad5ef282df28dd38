//! Compressing with FSST. The `fsst-rs` crate trains the table.
//!
//! Its compressor spends most of its time on mispredicted branches, and was the larger part of
//! writing text. Here values are copied into a block, and four parts of the block are coded in
//! step without a branch: a byte beside each position says how long a symbol may be there, which
//! keeps symbols from crossing the end of a value.

use std::hint::select_unpredictable;

use fsst::Compressor;

use super::fsst::Symbols;

const BLOCK: usize = 16 << 10;
const LANES: usize = 4;
/// Room before a block's first byte, for the limits of a value that ends there.
const FRONT: usize = 8;
/// Arrays of this size need no bounds check for a u16 index.
const SPAN: usize = (1 << 16) + 8;
const LONG_SLOTS: usize = 2048;

/// A code in the low byte; above it the bytes consumed; and in bit 15, whether it is the escape.
type Step = u16;
const ESCAPE: Step = 0x8000 | 1 << 8 | 255;

/// A symbol of three bytes or more.
#[derive(Clone, Copy)]
struct Long {
    bytes: u64,
    /// The bits of a word that lie past the symbol.
    ignored: u8,
    len: u8,
    step: Step,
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

/// FSST's own hash of three bytes, under which a trained table has no two symbols in one slot.
#[inline(always)]
fn long_slot(word: u64) -> usize {
    let prefix = word & 0xFF_FFFF;
    (prefix.wrapping_mul(2_971_215_073) ^ prefix >> 15) as usize % LONG_SLOTS
}

impl Encoder {
    /// An encoder for `values`, which total `bytes`, if it would save a twentieth of them.
    pub fn train(values: &[&[u8]], bytes: usize) -> Option<Self> {
        let step = (bytes / (64 << 10)).clamp(1, values.len());
        let sample: Vec<&[u8]> =
            values.iter().step_by(step).map(|value| &value[..value.len().min(16 << 10)]).collect();
        let trained = Compressor::train(&sample);
        let symbols = trained.symbol_table().iter().map(|symbol| symbol.to_u64());
        let encoder =
            Self::new(Symbols::new(symbols, &trained.symbol_lengths()[..trained.n_symbols()]));
        let plain: usize = sample.iter().map(|value| value.len()).sum();
        let ratio = encoder.encode(&sample).0.len() as f64 / plain as f64;
        (ratio * bytes as f64 + 2312.0 < 0.95 * bytes as f64).then_some(encoder)
    }

    fn new(symbols: Symbols) -> Self {
        let mut long: Box<[Long; LONG_SLOTS]> =
            filled(Long { bytes: 0, ignored: 0, len: u8::MAX, step: ESCAPE });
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
                3.. => long[long_slot(bytes)] = Long { bytes, ignored: 64 - 8 * len, len, step },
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
        // A lane's place in the text, and above it its place in the codes: one register a lane.
        let mut advance = |lane: &mut u32| {
            let (read, written) = (usize::from(*lane as u16), usize::from((*lane >> 16) as u16));
            let (word, limit): (u64, u8) =
                (bytemuck::pod_read_unaligned(&text[read..read + 8]), limits[read]);
            let candidate = &long[long_slot(word)];
            let fits = ((word ^ candidate.bytes) << (candidate.ignored & 63) == 0)
                & (candidate.len <= limit);
            let pair = select_unpredictable(
                limit > 1,
                usize::from(word as u16),
                (1 << 16) + usize::from(word as u8),
            );
            let step = u32::from(select_unpredictable(fits, candidate.step, short[pair]));
            places[read] = written as u16;
            (codes[written], codes[written + 1]) = (step as u8, word as u8);
            *lane += (step >> 8 & 15) + (1 << 16) + (step >> 15 << 16);
        };
        let mut lanes: [u32; LANES] =
            std::array::from_fn(|lane| ((2 * cuts[lane]) << 16 | cuts[lane]) as u32);
        let left =
            |lanes: &[u32; LANES], lane: usize| cuts[lane + 1] - usize::from(lanes[lane] as u16);
        while let Some(steps @ 1..) = (0..LANES).map(|lane| left(&lanes, lane) / 8).min() {
            let [mut a, mut b, mut c, mut d] = lanes;
            for _ in 0..steps {
                advance(&mut a);
                advance(&mut b);
                advance(&mut c);
                advance(&mut d);
            }
            lanes = [a, b, c, d];
        }
        for lane in 0..LANES {
            while left(&lanes, lane) > 0 {
                advance(&mut lanes[lane]);
            }
        }
        lanes.map(|lane| (lane >> 16) as usize)
    }
}
