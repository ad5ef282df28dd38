//! Training an FSST table: code a sample, keep the symbols and the pairs of neighbouring symbols
//! that cover the most bytes, and go round again.
//!
//! The `fsst-rs` crate's tables made prose larger than pylance's. These, from a larger sample, make
//! it 2% to 12% smaller than that crate's.

use foldhash::{HashMap, HashMapExt};

use super::{
    fsst::Symbols,
    fsst_encode::{Encoder, LONG_SLOTS, long_slot},
};

/// The sample of each round in KiB. Early rounds only need to find the shorter symbols.
const ROUNDS: [usize; 7] = [4, 8, 8, 16, 16, 32, 64];
/// Long values are sampled in pieces of this size.
const PIECE: usize = 256;

/// A symbol's bytes and their number.
type Symbol = (u64, u8);

/// About `size` bytes from places spread evenly over `values`, which total `bytes`.
fn sample<'a>(values: &[&'a [u8]], bytes: usize, size: usize, round: usize) -> Vec<&'a [u8]> {
    if bytes <= size {
        return values.to_vec();
    }
    let mean = (bytes / values.len()).clamp(1, PIECE);
    let pieces = size / mean;
    let piece = |i: usize| {
        let scatter = (i + round * pieces).wrapping_mul(0x9E37_79B9) >> 8;
        let value = values[(i * values.len() + scatter % values.len()) / pieces];
        let start = scatter % (value.len().saturating_sub(PIECE) + 1);
        &value[start..value.len().min(start + PIECE)]
    };
    (0..pieces).map(piece).collect()
}

/// The table that suits `sample` best, to judge by how `encoder` codes it.
fn improve(encoder: &Encoder, sample: &[&[u8]], may_join: bool) -> Symbols {
    // A token is a code, or 256 plus an escaped byte.
    let mut tokens: Vec<Symbol> = encoder.symbols.iter().collect();
    tokens.resize(256, (0, 0));
    tokens.extend((0..256).map(|byte| (byte, 1)));
    let (codes, ends) = encoder.encode(sample);
    let (mut counts, mut pairs) =
        ([0usize; 512], HashMap::<u32, usize>::with_capacity(codes.len() / 4));
    for span in ends.windows(2) {
        let (mut codes, mut previous) =
            (codes[span[0]..span[1]].iter().map(|&code| usize::from(code)), None);
        while let Some(code) = codes.next() {
            let token = if code == 255 { 256 + codes.next().unwrap_or(0) } else { code };
            counts[token] += 1;
            if let Some(previous) = previous.replace(token).filter(|_| may_join) {
                *pairs.entry((previous << 9 | token) as u32).or_default() += 1;
                // A symbol may also grow by just the next byte.
                if let (bytes, 2..) = tokens[token] {
                    *pairs
                        .entry((previous << 9 | 256 | usize::from(bytes as u8)) as u32)
                        .or_default() += 1;
                }
            }
        }
    }
    let mut gains = HashMap::<Symbol, usize>::with_capacity(1024);
    // Without a symbol of its own a byte costs two, so single bytes are favoured.
    let mut add = |symbol: Symbol, count: usize| {
        *gains.entry(symbol).or_default() +=
            count * if symbol.1 == 1 { 2 } else { usize::from(symbol.1) }
    };
    tokens
        .iter()
        .zip(counts)
        .filter(|(_, count)| *count > 0)
        .for_each(|(&symbol, count)| add(symbol, count));
    for (pair, count) in pairs.into_iter().filter(|&(_, count)| count > 1 + codes.len() / 8192) {
        let ((head, head_len), (tail, tail_len)) =
            (tokens[pair as usize >> 9], tokens[pair as usize & 511]);
        if head_len < 8 {
            add((head | tail << (8 * head_len), 8.min(head_len + tail_len)), count);
        }
    }
    let mut ranked: Vec<_> = gains.into_iter().map(|(symbol, gain)| (gain, symbol)).collect();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    let mut taken = [false; LONG_SLOTS];
    let has_room =
        |&(bytes, len): &Symbol| len < 3 || !std::mem::replace(&mut taken[long_slot(bytes)], true);
    let (symbols, lengths): (Vec<u64>, Vec<u8>) =
        ranked.into_iter().map(|(_, symbol)| symbol).filter(has_room).take(255).unzip();
    Symbols::new(symbols.into_iter(), &lengths)
}

impl Encoder {
    /// Whether `values` use few enough different bytes to leave codes for longer symbols. Pixels,
    /// say, do not: they need nearly a code for each byte, and the time goes by the codes.
    pub fn suits(values: &[&[u8]], bytes: usize) -> bool {
        let (sample, mut counts) = (sample(values, bytes, 16 << 10, 0).concat(), [0; 256]);
        sample.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts.iter().filter(|&&count| count > sample.len() / 4096).count() <= 192
    }

    /// An encoder for `values`, which total `bytes`, if it would save a twentieth of them.
    pub fn train(values: &[&[u8]], bytes: usize) -> Option<Self> {
        let mut encoder = Self::new(Symbols::new(std::iter::empty(), &[]));
        for (round, kib) in ROUNDS.into_iter().enumerate() {
            let sample = sample(values, bytes, (kib << 10).min(bytes / 8).max(4 << 10), round);
            encoder = Self::new(improve(&encoder, &sample, round + 1 < ROUNDS.len()));
        }
        let sample = sample(values, bytes, 16 << 10, ROUNDS.len());
        let plain: usize = sample.iter().map(|value| value.len()).sum();
        let ratio = encoder.encode(&sample).0.len() as f64 / plain as f64;
        (ratio * bytes as f64 + 2312.0 < 0.95 * bytes as f64).then_some(encoder)
    }
}
