//! Strings and binaries as offsets and bytes.
//!
//! ```text
//! chunk  n + 1 offsets, measured from the buffer's start; the bytes; padding to an offset
//! block  the bits in an offset; the position of the bytes; n + 1 offsets from 0; the bytes
//! ```

use std::ops::Range;

use super::Runs;
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor, number, put_number, words},
    decode::Strings,
    simd::vectorised,
};

/// Offsets, not yet checked, and the bytes that they index.
pub(crate) struct Chunk<'a> {
    offsets: &'a [u8],
    width: usize,
    bytes: &'a [u8],
}

fn disordered() -> Error {
    Error::corrupt("string offsets are out of order or out of bounds")
}

impl<'a> Chunk<'a> {
    pub fn new(buffer: &'a [u8], width: usize, count: usize) -> Result<Self> {
        let offsets = Cursor(buffer).take(count.saturating_add(1).saturating_mul(width))?;
        if number(&offsets[..width]) < offsets.len() as u64 {
            return Err(disordered());
        }
        Ok(Self { offsets, width, bytes: buffer })
    }

    pub fn of_block(block: &'a [u8], width: usize, count: usize) -> Result<Self> {
        let mut header = Cursor(block);
        // Early 2.1 writers began a block with one byte for the width, and then the count.
        let early = header.0.get(1..4).is_some_and(|high| high != [0; 3]);
        let bits = header.size(if early { 1 } else { width })?;
        if bits != 8 * width || early && header.size(width)? != count {
            return Err(Error::corrupt("a dictionary's header does not match its encoding"));
        }
        let bytes = block.get(header.size(width)?..).ok_or_else(disordered)?;
        let offsets = header.take(count.saturating_add(1).saturating_mul(width))?;
        Ok(Self { offsets, width, bytes })
    }

    /// The bytes of a run of values, and the offset at which they start.
    #[inline]
    pub fn span(&self, run: &Range<usize>) -> Result<(&'a [u8], u64)> {
        let offset = |i: usize| number(&self.offsets[i * self.width..][..self.width]);
        let (start, end) = (offset(run.start), offset(run.end));
        Ok((self.bytes.get(start as usize..end as usize).ok_or_else(disordered)?, start))
    }

    /// Appends where each value of a run ends, as moved by `place`, which is given offsets within
    /// the run's [`span`](Self::span).
    #[inline(always)]
    pub fn ends(
        &self,
        run: &Range<usize>,
        place: impl Fn(usize) -> i64,
        out: &mut ByteBuf,
    ) -> Result<()> {
        let offsets = &self.offsets[run.start * self.width..(run.end + 1) * self.width];
        macro_rules! ends_of {
            ($T:ty) => {{
                let (starts, ends) = (words::<$T>(offsets), words::<$T>(&offsets[self.width..]));
                if !starts
                    .zip(ends.clone())
                    .fold(true, |ordered, (start, end)| ordered & (start <= end))
                {
                    return Err(disordered());
                }
                let first = number(&offsets[..self.width]) as $T;
                out.extend(ends.map(|end| place((end - first) as usize)))
            }};
        }
        if self.width == 4 { ends_of!(u32) } else { ends_of!(u64) }
    }

    pub fn copy(&self, runs: Runs, strings: &mut Strings) -> Result<()> {
        for run in runs {
            let (bytes, base) = (self.span(run)?.0, strings.bytes.len());
            strings.make_room(bytes.len())?;
            strings.bytes.push(bytes)?;
            vectorised(
                #[inline(always)]
                || self.ends(run, |end| (base + end) as i64, &mut strings.ends),
            )?;
        }
        Ok(())
    }
}

/// Appends a chunk of values, given their lengths and a function that appends their bytes.
pub(super) fn encode(
    lengths: impl ExactSizeIterator<Item = usize>,
    width: usize,
    out: &mut Vec<u8>,
    bytes: impl FnOnce(&mut Vec<u8>),
) {
    let (start, first) = (out.len(), (lengths.len() + 1) * width);
    put_offsets(lengths, first, width, out);
    bytes(out);
    out.resize(start + (out.len() - start).next_multiple_of(width), 0);
}

pub(super) fn encode_block(values: &[&[u8]], width: usize, out: &mut Vec<u8>) {
    put_number(out, 8 * width, width);
    put_number(out, (values.len() + 3) * width, width);
    put_offsets(values.iter().map(|value| value.len()), 0, width, out);
    values.iter().for_each(|value| out.extend_from_slice(value));
}

fn put_offsets(
    lengths: impl ExactSizeIterator<Item = usize>,
    mut offset: usize,
    width: usize,
    out: &mut Vec<u8>,
) {
    put_number(out, offset, width);
    let start = out.len();
    out.resize(start + lengths.len() * width, 0);
    let ends = lengths.map(|len| {
        offset += len;
        offset
    });
    if width == 4 {
        out[start..]
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(ends)
            .for_each(|(slot, end)| *slot = (end as u32).to_le_bytes());
    } else {
        out[start..]
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(ends)
            .for_each(|(slot, end)| *slot = (end as u64).to_le_bytes());
    }
}
