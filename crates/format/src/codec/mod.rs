//! The codecs of file versions 2.1 and 2.2, one to a file.
//!
//! A codec is framed in one of three ways: as the value buffers of a *chunk*, as a *block* (levels
//! and dictionaries), or as one *zipped* value. This module dispatches on codec and framing.

pub(crate) mod bitpack;
mod encode;
mod flat;
pub(crate) mod fsst;
pub(crate) mod fsst_encode;
mod fsst_train;
pub(crate) mod general;
mod message;
mod nested;
mod rle;
mod split;
#[cfg(test)]
mod tests;
pub(crate) mod variable;

use std::{fmt, ops::Range, sync::Arc};

pub use flat::pack_bits;
pub(crate) use flat::pack_eight;
pub(crate) use general::Scheme;
pub(crate) use message::CodecMessage;

use crate::{
    Error, Result,
    bytes::ByteBuf,
    decode::{Sink, scratch},
};

/// Ascending, disjoint ranges of the values or levels in one chunk or block.
pub(crate) type Runs<'a> = &'a [Range<usize>];

/// Widths are in bytes, but for `Bits`.
#[derive(Debug, Clone)]
pub(crate) enum Codec {
    /// Booleans, lowest bit first.
    Bits,
    Flat(usize),
    /// Offsets of this width, and bytes.
    Variable(usize),
    /// No bytes: the items of a fixed-size list that are all null.
    Nothing,
    /// Bit-packing with the width in each chunk.
    Packed(usize),
    /// Bit-packing with one width for the page.
    PackedTo {
        width: usize,
        bits: usize,
    },
    Rle(usize),
    Split(usize),
    Fsst(Arc<fsst::Symbols>, usize),
    General(Scheme, Box<Codec>),
    FixedList {
        size: usize,
        nulls: bool,
        item: Box<Codec>,
    },
    /// Each field's codec and framing.
    Struct(Vec<(Codec, Frame)>),
}

/// How a zipped value's end is known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Frame {
    Fixed(usize),
    /// A length of this many bytes comes first.
    Prefixed(usize),
}

pub(crate) fn selected(runs: Runs) -> usize {
    runs.iter().map(Range::len).sum()
}

pub(crate) fn mismatch() -> Error {
    Error::corrupt("the page's encoding does not fit the column's type")
}

fn wrong_size() -> Error {
    Error::corrupt("a buffer's size does not match its number of values")
}

impl Codec {
    /// The number of value buffers in a chunk.
    pub fn buffers(&self) -> usize {
        match self {
            Self::Rle(_) => 2,
            Self::General(_, inner) => inner.buffers(),
            Self::FixedList { nulls, item, .. } => usize::from(*nulls) + item.buffers(),
            _ => 1,
        }
    }

    /// The width of a decoded value, if values are plain fixed-width ones.
    pub fn width(&self) -> Option<usize> {
        match *self {
            Self::Flat(width) | Self::Packed(width) | Self::Rle(width) | Self::Split(width) => {
                Some(width)
            }
            Self::PackedTo { width, .. } => Some(width),
            Self::General(_, ref inner) => inner.width(),
            _ => None,
        }
    }

    /// A guess at how many bytes each stored byte becomes.
    pub fn expansion(&self) -> u64 {
        match self {
            Self::Fsst(..) => 2,
            Self::General(_, inner) => 4 * inner.expansion(),
            _ => 1,
        }
    }

    /// Appends `runs` of the `count` values in a chunk's buffers.
    pub fn decode_chunk(
        &self,
        buffers: &[&[u8]],
        count: usize,
        runs: Runs,
        sink: &mut Sink,
    ) -> Result<()> {
        match (self, buffers) {
            (Self::Bits, [bits]) => flat::decode_bits(bits, count, runs, sink.booleans()?),
            (Self::Nothing, _) => sink.push_blanks(selected(runs)),
            (Self::Variable(width), [bytes]) => {
                variable::Chunk::new(bytes, *width, count)?.copy(runs, sink.strings()?)
            }
            (Self::Fsst(symbols, width), [bytes]) => {
                symbols.decode(&variable::Chunk::new(bytes, *width, count)?, runs, sink.strings()?)
            }
            (Self::General(scheme, inner), _) => general::around(*scheme, buffers, |plain| {
                inner.decode_chunk(plain, count, runs, sink)
            }),
            (Self::FixedList { .. }, _) => nested::decode_lists(self, buffers, count, runs, sink),
            (Self::Struct(fields), [bytes]) => {
                nested::decode_structs(fields, bytes, count, runs, sink)
            }
            _ => self.decode_fixed(
                buffers,
                count,
                runs,
                sink.fixed(self.width().ok_or_else(mismatch)?)?,
            ),
        }
    }

    /// The same for a codec that has a [`width`](Self::width), into plain bytes.
    pub fn decode_fixed(
        &self,
        buffers: &[&[u8]],
        count: usize,
        runs: Runs,
        out: &mut ByteBuf,
    ) -> Result<()> {
        match (self, buffers) {
            (Self::Flat(width), [bytes]) => flat::decode(bytes, *width, count, runs, out),
            (Self::Packed(width), [bytes]) => {
                bitpack::decode_inline(bytes, *width, count, runs, out)
            }
            (Self::PackedTo { width, bits }, [bytes]) => {
                bitpack::decode_out_of_line(bytes, *width, *bits, count, runs, out)
            }
            (Self::Rle(width), [values, lengths]) => {
                rle::decode(values, lengths, *width, count, runs, out)
            }
            (Self::Split(width), [bytes]) => split::decode(bytes, *width, count, runs, out),
            (Self::General(scheme, inner), _) => general::around(*scheme, buffers, |plain| {
                inner.decode_fixed(plain, count, runs, out)
            }),
            _ => Err(mismatch()),
        }
    }

    /// Appends `runs` of the `count` fixed-width values in a block.
    pub fn decode_fixed_block(
        &self,
        block: &[u8],
        count: usize,
        runs: Runs,
        out: &mut ByteBuf,
    ) -> Result<()> {
        match self {
            Self::Rle(_) => self.decode_fixed(&rle::unframe(block)?, count, runs, out),
            Self::General(scheme, inner) => general::around(*scheme, &[block], |plain| {
                inner.decode_fixed_block(plain[0], count, runs, out)
            }),
            _ => self.decode_fixed(&[block], count, runs, out),
        }
    }

    /// The number of values in a block, if the block itself says.
    pub fn block_count(&self, block: &[u8]) -> Option<usize> {
        let [_, lengths] = rle::unframe(block).ok().filter(|_| matches!(self, Self::Rle(_)))?;
        Some(rle::total(lengths))
    }

    /// Appends all `count` values of a block.
    pub fn decode_block(&self, block: &[u8], count: usize, sink: &mut Sink) -> Result<()> {
        let all = [Range { start: 0, end: count }];
        match self {
            Self::Variable(width) => {
                variable::Chunk::of_block(block, *width, count)?.copy(&all, sink.strings()?)
            }
            Self::General(scheme, inner) => general::around(*scheme, &[block], |plain| {
                inner.decode_block(plain[0], count, sink)
            }),
            Self::Rle(_) => self.decode_chunk(&rle::unframe(block)?, count, &all, sink),
            _ => self.decode_chunk(&[block], count, &all, sink),
        }
    }

    /// Appends one zipped value.
    pub fn decode_value(&self, value: &[u8], sink: &mut Sink) -> Result<()> {
        match self {
            Self::Flat(width) if value.len() == *width => sink.push_flat(value, *width),
            Self::Variable(_) => sink.strings()?.push(value),
            Self::Fsst(symbols, _) => symbols.decode_one(value, sink.strings()?),
            Self::General(scheme, inner) if matches!(**inner, Self::Variable(_)) => {
                let strings = sink.strings()?;
                strings.make_room(value.len().saturating_mul(4).min(1 << 20))?;
                general::decompress(*scheme, value, &mut strings.bytes)?;
                strings.close()
            }
            Self::General(scheme, inner) => scratch::with(|plain| {
                general::decompress(*scheme, value, plain)?;
                inner.decode_value(plain.as_slice(), sink)
            }),
            Self::FixedList { .. } => nested::decode_list(self, value, sink),
            Self::Struct(fields) => nested::decode_struct(fields, value, sink),
            _ => Err(mismatch()),
        }
    }

    /// Where zipped values are exactly the bytes that Arrow keeps, the buffer to read them into.
    pub fn verbatim<'s>(&self, value_len: usize, sink: &'s mut Sink) -> Option<&'s mut ByteBuf> {
        match self {
            Self::Flat(width) if *width == value_len => sink.fixed(*width).ok(),
            Self::FixedList { .. } => nested::verbatim(self, value_len, sink),
            _ => None,
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bits | Self::Flat(_) => f.write_str("flat"),
            Self::Variable(_) => f.write_str("variable"),
            Self::Nothing => f.write_str("null"),
            Self::Packed(_) | Self::PackedTo { .. } => f.write_str("bit-packed"),
            Self::Rle(_) => f.write_str("run-length"),
            Self::Split(_) => f.write_str("byte-stream-split"),
            Self::Fsst(..) => f.write_str("fsst"),
            Self::General(Scheme::Lz4, inner) => write!(f, "{inner} lz4"),
            Self::General(Scheme::Zstd, inner) => write!(f, "{inner} zstd"),
            Self::FixedList { item, .. } => write!(f, "fixed-size-list {item}"),
            Self::Struct(_) => f.write_str("packed-struct"),
        }
    }
}
