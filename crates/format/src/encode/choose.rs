//! Choosing a page's layout and codecs.
//!
//! Candidates are tried on a sample. The smallest wins, after a surcharge for those that are
//! slower to read. Chunks are kept to a few kilobytes, because a take reads a whole one.

use std::{ops::Range, sync::Arc};

use arrow_schema::DataType;

use super::{
    Values, WriterOptions,
    categories::LARGEST_DICTIONARY,
    dictionary::Dictionary,
    levels::Levels,
    page::LeafPage,
    values::{is_text, null_count},
};
use crate::{
    Error, FileVersion, Result,
    codec::{Codec, Frame, Scheme, bitpack, fsst_encode::Encoder, general},
    limits::{EXPANDED_BYTES, SHORT_OFFSET},
};

/// Fixed-width values from this size up are zipped, not chunked.
pub(super) const WIDE: usize = 128;
/// The stored size that chunks aim at.
const CHUNK: usize = 2 << 10;
/// The plain size of chunks under Zstandard, which needs more to work with.
const ZSTD_CHUNK: usize = 64 << 10;
/// LZ4 must save this much over the lighter codecs, which pick a value without decoding the rest.
const LZ4_SURCHARGE: f64 = 1.3;
/// It must also save this share of the whole row, or takes would pay for a gain that nobody sees.
const LZ4_ROW_SHARE: f64 = 0.004;
/// Plain values are read straight into place, which is worth a few per cent of their size.
const FLAT_DISCOUNT: f64 = 0.95;
/// A dictionary must be read and kept before the rows of its page can be scanned.
const DICTIONARY_SURCHARGE: f64 = 1.5;
const MOST_ITEMS: usize = 1 << 17;
/// A larger dictionary must earn its loading by values that repeat, not by nulls alone.
const SMALL_DICTIONARY: f64 = 32e3;
/// A larger one is better left uncompressed, so that a take can read just its own item.
pub(super) const QUICK_DICTIONARY: usize = 16 << 10;

#[derive(Debug, Clone, Copy)]
pub(super) struct Effort {
    pub version: FileVersion,
    pub small: bool,
    pub zipped: bool,
    /// Whether strings are left as they are.
    pub verbatim: bool,
    pub is_text: bool,
    /// The plain size of the page's rows in all the file's columns.
    pub row_bytes: f64,
    /// The page's values that are not null.
    pub present: usize,
}

impl Effort {
    /// The file's options, and those of pylance's field hints that have a counterpart here.
    pub fn of(page: &LeafPage, stored: &DataType, options: WriterOptions) -> Self {
        let hint = |key, value: &str| {
            page.field.setting(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
        };
        Self {
            version: options.version,
            small: options.favour_size || hint("lance-encoding:compression", "zstd"),
            zipped: hint("lance-encoding:structural-encoding", "fullzip"),
            verbatim: hint("lance-encoding:compression", "none"),
            is_text: is_text(stored),
            row_bytes: page.row_bytes as f64,
            present: page.slots.len - null_count(page.valid),
        }
    }
}

pub(super) struct Choice<'a> {
    /// What `codec` is given: the values, their dictionary indices, or coded strings.
    pub values: Values<'a>,
    pub codec: Codec,
    /// log2 of the values in a chunk, or `None` for the full-zip layout.
    pub chunk_log: Option<u32>,
    /// The dictionary's codec, number of items and block.
    pub dictionary: Option<(Codec, usize, Vec<u8>)>,
    /// The expected size, with surcharges.
    cost: f64,
}

impl<'a> Choice<'a> {
    /// The values as they are.
    pub fn plain(mut values: Values<'a>, chunk_log: Option<u32>) -> Result<Self> {
        if chunk_log.is_some() {
            values.join();
        }
        Ok(Self { codec: plain_codec(&values)?, values, chunk_log, dictionary: None, cost: 0.0 })
    }
}

fn plain_codec(values: &Values) -> Result<Codec> {
    Ok(match values {
        Values::Booleans(_) => Codec::Bits,
        Values::Fixed { width, .. } => Codec::Flat(*width),
        Values::Strings { width, .. } => Codec::Variable(*width),
        Values::FixedList { size, valid, items } => Codec::FixedList {
            size: *size,
            nulls: valid.is_some(),
            item: Box::new(plain_codec(items)?),
        },
        Values::Struct(fields) => {
            let framed = |field| plain_codec(field).map(|codec| (codec.clone(), codec.frame()));
            Codec::Struct(fields.iter().map(framed).collect::<Result<_>>()?)
        }
        Values::Nothing | Values::Coded { .. } => {
            return Err(Error::unsupported("these values cannot be stored"));
        }
    })
}

/// log2 of the most values of `width` bytes that fit `bytes`.
fn fitting(bytes: usize, width: f64) -> u32 {
    ((bytes as f64 / width.max(0.25)) as usize).clamp(2, 1 << 14).ilog2()
}

/// Evenly spread stretches of `len` values: a few per cent of a large page.
fn sample(count: usize, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let windows = (count / len.max(1) / 32).clamp(2, 8).min(count / len.max(1)).max(1);
    (0..windows)
        .map(move |i| (count / len.max(1) * (2 * i + 1) / (2 * windows)) * len)
        .map(move |start| start..count.min(start + len))
}

/// The size that `count` values would have, to judge by what `encode` makes of a sample.
fn estimate(
    count: usize,
    len: usize,
    mut encode: impl FnMut(Range<usize>, &mut Vec<u8>) -> Result<()>,
) -> Result<f64> {
    /// A chunk's header, word and checksum.
    const OVERHEAD: usize = 16;
    let (mut out, mut stored, mut tried) = (Vec::new(), 0, 0);
    for window in sample(count, len) {
        out.clear();
        tried += window.len();
        encode(window, &mut out)?;
        stored += out.len() + OVERHEAD;
    }
    Ok(stored as f64 * count as f64 / tried.max(1) as f64)
}

/// The cheapest of `candidates`, each a codec, its chunk size and its surcharge.
fn cheapest<'a>(
    values: Values<'a>,
    count: usize,
    candidates: Vec<(Codec, u32, f64)>,
    effort: Effort,
) -> Result<Choice<'a>> {
    let mut best = Choice {
        values,
        codec: Codec::Nothing,
        chunk_log: None,
        dictionary: None,
        cost: f64::INFINITY,
    };
    for (codec, log, surcharge) in candidates {
        let cost = surcharge
            * estimate(count, 1 << log, |range, out| {
                codec.encode_chunk(&best.values, range, out, &mut Vec::new())
            })?;
        let cost = match codec {
            Codec::General(Scheme::Lz4, _) if !effort.small => {
                cost + LZ4_ROW_SHARE * effort.row_bytes
            }
            _ => cost,
        };
        if cost < best.cost {
            (best.codec, best.chunk_log, best.cost) = (codec, Some(log), cost);
        }
    }
    Ok(best)
}

fn fixed(values: Values, width: usize, count: usize, effort: Effort) -> Result<Choice> {
    let fit = |bytes| fitting(bytes, width as f64);
    let discount = if effort.small { 1.0 } else { FLAT_DISCOUNT };
    let mut candidates = vec![(Codec::Flat(width), fit(2 * CHUNK), discount)];
    if width.is_power_of_two() && width <= 8 {
        candidates.push((Codec::Packed(width), bitpack::BLOCK.ilog2(), 1.0));
        candidates.push((Codec::Rle(width), 12, 1.0));
    }
    let general = |scheme, inner| Codec::General(scheme, Box::new(inner));
    let splits = matches!(width, 4 | 8);
    if count * width >= CHUNK {
        candidates.push(match splits {
            true => (general(Scheme::Lz4, Codec::Split(width)), fit(2 * CHUNK), LZ4_SURCHARGE),
            false => (general(Scheme::Lz4, Codec::Flat(width)), fit(CHUNK), LZ4_SURCHARGE),
        });
    }
    if effort.small {
        candidates.push((general(Scheme::Zstd, Codec::Flat(width)), fit(ZSTD_CHUNK), 1.02));
        candidates.extend(
            splits.then(|| (general(Scheme::Zstd, Codec::Split(width)), fit(ZSTD_CHUNK), 1.02)),
        );
    }
    let mut best = cheapest(values, count, candidates, effort)?;
    if matches!(best.codec, Codec::Rle(_)) && !effort.small {
        best.chunk_log = best.chunk_log.min(Some(fitting(2 * CHUNK, best.cost / count as f64)));
    }
    Ok(best)
}

/// A page of dictionary indices, of `width` bytes if the column's type dictates that.
pub(super) fn indexed<'a>(
    dictionary: Dictionary,
    width: Option<usize>,
    effort: Effort,
) -> Result<Choice<'a>> {
    let Dictionary { items, count, indices } = dictionary;
    let is_read_whole = effort.small || width.is_some();
    let width = width.unwrap_or(match count {
        _ if effort.version < FileVersion::V2_2 => 4,
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    });
    let rows = indices.len();
    let narrowed = crate::simd::by_width!(width, T => {
        Values::of_width(width, indices.iter().map(|&index| index as T).collect::<Vec<T>>())
    }, else Values::Nothing);
    let mut choice = fixed(narrowed, width, rows, effort)?;

    let (mut codec, mut block) = (plain_codec(&items)?, Vec::new());
    codec.encode_block(&items, count, &mut block)?;
    let plain_len = block.len();
    if effort.version >= FileVersion::V2_2 && (256..=LARGEST_DICTIONARY).contains(&plain_len) {
        let (scheme, mut compressed) =
            (if effort.small { Scheme::Zstd } else { Scheme::Lz4 }, Vec::new());
        general::compress(scheme, &block, &mut compressed)?;
        let least_saved = match is_read_whole || plain_len <= QUICK_DICTIONARY {
            true => plain_len / 8,
            false => (choice.cost as usize + plain_len) / 3,
        };
        if compressed.len() + least_saved < plain_len {
            (codec, block) = (Codec::General(scheme, Box::new(codec)), compressed);
        }
    }
    choice.cost += block.len() as f64 * if effort.small { 1.0 } else { DICTIONARY_SURCHARGE };
    choice.dictionary = Some((codec, count, block));
    Ok(choice)
}

/// A dictionary for `values`, if a sample says that it would cost less than `rival`.
fn promising<'a>(
    values: &Values<'a>,
    count: usize,
    item_bytes: f64,
    rival: f64,
    effort: Effort,
) -> Option<Dictionary<'a>> {
    // The most items that would still cost less. The guess is low for skewed values, so the
    // search for items also stops there.
    let affordable = |bits: u32| {
        ((rival - count as f64 * f64::from(bits) / 8.0) / item_bytes).min(f64::from(1 << bits))
            as usize
    };
    let repeating = if effort.small { count } else { effort.present } / 2;
    let allowed = repeating.max((SMALL_DICTIONARY / item_bytes) as usize).min(count / 2);
    let most = (0..=MOST_ITEMS.ilog2()).map(affordable).max()?.min(allowed);
    (count >= 32 && most > 0 && Dictionary::guess_count(values, count) <= 1.2 * most as f64)
        .then(|| Dictionary::of(values, count, most))?
}

/// Chooses for `count` values. `describe` is shown them, or their dictionary and its indices.
pub(super) fn encoding<'a>(
    values: Values<'a>,
    count: usize,
    levels: &Levels,
    effort: Effort,
    describe: impl FnOnce(&Values, Option<&[u32]>),
) -> Result<Choice<'a>> {
    let codec = plain_codec(&values)?;
    if let Values::Strings { width, .. } = values {
        return strings(values, width, effort, describe);
    }
    describe(&values, None);
    let has_levels = !levels.rep.is_empty() || !levels.def.is_empty();
    match (codec.frame(), &values) {
        (_, Values::Booleans(_)) => Choice::plain(values, Some(if has_levels { 12 } else { 14 })),
        (Frame::Fixed(width), _) if codec.has_bits() && width < 8 << 10 => {
            Choice::plain(values, Some(fitting(CHUNK, width as f64)))
        }
        (Frame::Prefixed(_) | Frame::Fixed(WIDE..), _) => Choice::plain(values, None),
        _ if effort.zipped => Choice::plain(values, None),
        (Frame::Fixed(width), Values::Fixed { .. }) => {
            let mut best = fixed(values, width, count, effort)?;
            if (effort.version >= FileVersion::V2_2 && width > 1 || width == 16)
                && let Some(dictionary) =
                    promising(&best.values, count, width as f64, best.cost, effort)
            {
                let rival = indexed(dictionary, None, effort)?;
                best = if rival.cost < best.cost { rival } else { best };
            }
            // Without chunk headers in between, plain values are read straight into place.
            if matches!(best.codec, Codec::Flat(4..)) && best.dictionary.is_none() && !has_levels {
                best.chunk_log = None;
            }
            Ok(best)
        }
        (Frame::Fixed(_), Values::FixedList { .. }) if !has_levels && !values.has_null_items() => {
            Choice::plain(values, None)
        }
        (Frame::Fixed(width), _) => Choice::plain(values, Some(fitting(CHUNK, width as f64))),
    }
}

fn strings<'a>(
    values: Values<'a>,
    width: usize,
    effort: Effort,
    describe: impl FnOnce(&Values, Option<&[u32]>),
) -> Result<Choice<'a>> {
    let Values::Strings { values: strings, .. } = &values else {
        return Choice::plain(values, None);
    };
    let count = strings.len();
    let (bytes, longest) = strings
        .iter()
        .fold((0, 0), |(sum, most), value| (sum + value.len(), value.len().max(most)));
    let (mean, offsets) = (bytes as f64 / count as f64, (count * width) as f64);
    // FSST seldom does better than half, so a dictionary that beats that need not wait for it.
    if !effort.zipped
        && longest < 32 << 10
        && let Some(dictionary) =
            promising(&values, count, mean + width as f64, offsets + bytes as f64 / 2.0, effort)
    {
        describe(&dictionary.items, Some(&dictionary.indices));
        return indexed(dictionary, None, effort);
    }
    describe(&values, None);
    // Two values make the smallest chunk, and version 2.1 limits a chunk to 32 KiB.
    let chunked = !effort.zipped
        && mean <= CHUNK as f64
        && longest <= if effort.version < FileVersion::V2_2 { 8 << 10 } else { 32 << 10 };
    let chunks = |target: usize, bytes: usize| {
        chunked.then(|| fitting(target, (bytes as f64 + offsets) / count as f64))
    };
    let general = |scheme| Codec::General(scheme, Box::new(Codec::Variable(width)));
    let coded = |values, codec, chunk_log| {
        Ok(Choice { values, codec, chunk_log, dictionary: None, cost: 0.0 })
    };
    if effort.verbatim {
        return Choice::plain(values, chunks(CHUNK, bytes));
    } else if effort.small && chunked {
        return coded(values, general(Scheme::Zstd), chunks(2 * ZSTD_CHUNK, bytes));
    }
    if (longest > 32 << 10 || effort.small)
        && longest <= EXPANDED_BYTES
        && pays_singly(Scheme::Zstd, strings)?
    {
        return coded(compressed_singly(Scheme::Zstd, strings)?, general(Scheme::Zstd), None);
    }
    // Escapes can double a value, whose length must still fit its 32 bits.
    if bytes < 16 << 10 || !(3..=SHORT_OFFSET).contains(&longest) {
        return Choice::plain(values, chunks(CHUNK, bytes));
    }
    let is_textual = effort.is_text || Encoder::suits(strings, bytes);
    if is_textual && let Some(encoder) = Encoder::train(strings, bytes) {
        let (bytes, ends) = encoder.encode(strings);
        let chunk_log = chunks(CHUNK, bytes.len());
        return coded(
            Values::Coded { bytes, ends },
            Codec::Fsst(Arc::new(encoder.symbols), width),
            chunk_log,
        );
    }
    let lz4 = general(Scheme::Lz4);
    match chunks(2 * CHUNK, bytes) {
        _ if is_textual => {}
        Some(log) => {
            let encode =
                |range, out: &mut _| lz4.encode_chunk(&values, range, out, &mut Vec::new());
            if estimate(count, 1 << log, encode)? < 0.9 * (bytes as f64 + offsets) {
                return coded(values, lz4, Some(log));
            }
        }
        None if longest <= 32 << 10 && pays_singly(Scheme::Lz4, strings)? => {
            return coded(compressed_singly(Scheme::Lz4, strings)?, lz4, None);
        }
        None => {}
    }
    Choice::plain(values, chunks(CHUNK, bytes))
}

fn compressed_singly<'a>(scheme: Scheme, strings: &[&[u8]]) -> Result<Values<'a>> {
    let (mut bytes, mut ends) = (Vec::new(), vec![0]);
    for value in strings {
        general::compress_strings(scheme, value, &mut bytes)?;
        ends.push(bytes.len());
    }
    Ok(Values::Coded { bytes, ends })
}

/// Whether compressing each value by itself saves a tenth, to judge by the longest few.
fn pays_singly(scheme: Scheme, strings: &[&[u8]]) -> Result<bool> {
    let (mut plain, mut out) = (0, Vec::new());
    for part in strings.chunks(strings.len().div_ceil(4)) {
        let longest = part.iter().copied().max_by_key(|value| value.len()).unwrap_or_default();
        let middle =
            &longest[longest.len().saturating_sub(32 << 10) / 2..][..longest.len().min(32 << 10)];
        plain += middle.len();
        general::compress_strings(scheme, middle, &mut out)?;
    }
    // A frame adds about 20 bytes, which the short values among long ones pay too.
    let bytes: usize = strings.iter().map(|value| value.len()).sum();
    Ok(out.len() as f64 / plain.max(1) as f64 * bytes as f64 + 20.0 * (strings.len() as f64)
        < 0.9 * bytes as f64)
}

/// The codec for levels that are stored in blocks of about `block`.
pub(super) fn levels(levels: &[u16], block: usize, effort: Effort) -> Result<Codec> {
    let bytes: &[u8] = bytemuck::cast_slice(levels);
    let packed = Codec::PackedTo { width: 2, bits: bitpack::bits_needed(bytes, 2).max(1) };
    let size = |codec: &Codec| {
        estimate(levels.len(), block.min(1 << 14), |range, out| {
            codec.encode_fixed_block(&bytes[2 * range.start..2 * range.end], out)
        })
    };
    let by_runs = effort.version >= FileVersion::V2_2 && size(&Codec::Rle(2))? < size(&packed)?;
    Ok(if by_runs { Codec::Rle(2) } else { packed })
}
