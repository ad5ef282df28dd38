//! Dispatch on codec and framing, for writing.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use super::{Codec, Frame, bitpack, general, pack_bits, rle, split, variable};
use crate::{Error, Result, bytes::put_number, encode::Values};

fn unfit() -> Error {
    Error::unsupported("these values cannot be stored in the layout that their size calls for")
}

/// Ends the buffer that began at `start`: notes its size, and pads it.
fn close(start: usize, out: &mut Vec<u8>, sizes: &mut Vec<usize>) {
    sizes.push(out.len() - start);
    out.resize(out.len().next_multiple_of(8), 0);
}

fn put_bitmap(bits: &BooleanBuffer, range: Range<usize>, out: &mut Vec<u8>) {
    let (end, bits) = (out.len() + range.len().div_ceil(8), bits.slice(range.start, range.len()));
    out.extend(bits.bit_chunks().iter_padded().flat_map(u64::to_le_bytes));
    out.truncate(end);
}

impl Codec {
    /// How this codec's values are zipped.
    pub fn frame(&self) -> Frame {
        match self {
            Self::Variable(width) | Self::Fsst(_, width) => Frame::Prefixed(*width),
            Self::General(_, inner) => inner.frame(),
            Self::Struct(fields) => {
                fields.iter().fold(Frame::Fixed(0), |all, (_, field)| match (all, *field) {
                    (Frame::Fixed(before), Frame::Fixed(width)) => Frame::Fixed(before + width),
                    (Frame::Prefixed(8), _) | (_, Frame::Prefixed(8)) => Frame::Prefixed(8),
                    _ => Frame::Prefixed(4),
                })
            }
            _ => Frame::Fixed(self.zipped_bytes(1)),
        }
    }

    fn zipped_bytes(&self, count: usize) -> usize {
        match self {
            Self::FixedList { size, nulls, item } => {
                usize::from(*nulls) * (count * size).div_ceil(8) + item.zipped_bytes(count * size)
            }
            Self::Bits => count.div_ceil(8),
            _ => count * self.width().unwrap_or(0),
        }
    }

    /// Whether the innermost values are booleans.
    pub fn has_bits(&self) -> bool {
        matches!(self, Self::Bits)
            || matches!(self, Self::FixedList { item, .. } if item.has_bits())
    }

    /// Appends the value buffers of a chunk to `out`, which is padded to 8 before and after each,
    /// and their sizes to `sizes`.
    pub fn encode_chunk(
        &self,
        values: &Values,
        range: Range<usize>,
        out: &mut Vec<u8>,
        sizes: &mut Vec<usize>,
    ) -> Result<()> {
        let start = out.len();
        match (self, values) {
            (Self::Bits, _) => pack_bits(values.bytes(range), out),
            (Self::Variable(width), Values::Strings { values, .. }) => {
                let values = &values[range];
                let bytes = |out: &mut Vec<u8>| {
                    values.iter().for_each(|value| out.extend_from_slice(value))
                };
                variable::encode(values.iter().map(|value| value.len()), *width, out, bytes);
            }
            (Self::Fsst(_, width), Values::Coded { ends, .. }) => {
                let lengths =
                    ends[range.start..=range.end].windows(2).map(|pair| pair[1] - pair[0]);
                variable::encode(lengths, *width, out, |out| {
                    out.extend_from_slice(values.bytes(range))
                });
            }
            (Self::Rle(width), _) => {
                let size = rle::encode(values.bytes(range), *width, out);
                let lengths = out.split_off(start + size);
                close(start, out, sizes);
                let start = out.len();
                out.extend(lengths);
                close(start, out, sizes);
                return Ok(());
            }
            (Self::General(scheme, inner), _) => {
                let (mut plain, mut size) = (Vec::new(), Vec::new());
                inner.encode_chunk(values, range, &mut plain, &mut size)?;
                let [size] = size[..] else { return Err(unfit()) };
                match **inner {
                    Self::Variable(_) => general::compress_strings(*scheme, &plain[..size], out)?,
                    _ => general::compress(*scheme, &plain[..size], out)?,
                }
            }
            (Self::FixedList { item, .. }, Values::FixedList { size, valid, items }) => {
                let range = range.start * size..range.end * size;
                if let Some(valid) = valid {
                    put_bitmap(valid, range.clone(), out);
                    close(start, out, sizes);
                }
                return item.encode_chunk(items, range, out, sizes);
            }
            (Self::Struct(_), _) => {
                range.into_iter().try_for_each(|i| self.encode_values(values, i..i + 1, out))?
            }
            (Self::Split(width), _) => split::encode(values.bytes(range), *width, out),
            (Self::Packed(width), _) => bitpack::encode_inline(values.bytes(range), *width, out),
            _ => self.encode_fixed_block(values.bytes(range), out)?,
        }
        close(start, out, sizes);
        Ok(())
    }

    /// Appends fixed-width values as a block.
    pub fn encode_fixed_block(&self, values: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match *self {
            Self::Flat(_) => out.extend_from_slice(values),
            Self::PackedTo { width, bits } => bitpack::encode_out_of_line(values, width, bits, out),
            Self::Rle(width) => {
                let start = out.len();
                out.extend([0; 8]);
                let size = rle::encode(values, width, out) as u64;
                out[start..start + 8].copy_from_slice(&size.to_le_bytes());
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }

    /// Appends `count` values as a block.
    pub fn encode_block(&self, values: &Values, count: usize, out: &mut Vec<u8>) -> Result<()> {
        match (self, values) {
            (Self::Variable(width), Values::Strings { values, .. }) => {
                variable::encode_block(values, *width, out)
            }
            (Self::Bits, _) => pack_bits(values.bytes(0..count), out),
            _ => return self.encode_fixed_block(values.bytes(0..count), out),
        }
        Ok(())
    }

    /// Appends one zipped value with its length, if it has one. `range` is that value, or, within
    /// a fixed-size list, its items.
    pub fn encode_values(
        &self,
        values: &Values,
        range: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match (self, values) {
            (Self::Bits, _) => pack_bits(values.bytes(range), out),
            (Self::Flat(_), _) => out.extend_from_slice(values.bytes(range)),
            (Self::FixedList { item, .. }, Values::FixedList { size, valid, items }) => {
                let range = range.start * size..range.end * size;
                valid.iter().for_each(|valid| put_bitmap(valid, range.clone(), out));
                item.encode_values(items, range, out)?;
            }
            (Self::Struct(codecs), Values::Struct(fields)) => {
                let prefix = if let Frame::Prefixed(width) = self.frame() { width } else { 0 };
                let start = out.len() + prefix;
                out.resize(start, 0);
                codecs.iter().zip(fields).try_for_each(|((codec, _), field)| {
                    codec.encode_values(field, range.clone(), out)
                })?;
                let len = (out.len() - start) as u64;
                if prefix == 4 && len > u32::MAX.into() {
                    return Err(unfit());
                }
                out[start - prefix..start].copy_from_slice(&len.to_le_bytes()[..prefix]);
            }
            _ => {
                let Frame::Prefixed(width) = self.frame() else { return Err(unfit()) };
                put_number(out, values.bytes(range.clone()).len(), width);
                out.extend_from_slice(values.bytes(range));
            }
        }
        Ok(())
    }
}
