//! Decoding rows from one chunk of a mini-block page.
//!
//! ```text
//! u16 level count, u16 size of rep (if any), u16 size of def (if any),
//! the size of each value buffer (u16, or u32 from 2.2), padding to 8;
//! then rep, def and the value buffers, each padded to 8
//! ```

use std::{ops::Range, sync::Arc};

use super::{Few, Reading, mini_block::MiniBlock};
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor},
    codec::{Codec, Runs, mismatch, selected},
    decode::{Items, Leaf, positions, scratch},
    simd::{by_width, vectorised},
};

/// A bitmap for each layer of a fixed-size list, and the values.
const MOST_BUFFERS: usize = 8;

/// What the chunk table says of a chunk, and which of its rows are wanted.
pub(super) struct Wanted<'a> {
    pub values: usize,
    /// The rows that have anything in the chunk.
    pub rows: usize,
    pub continues: bool,
    pub runs: Runs<'a>,
    pub from: Reading<'a>,
}

struct Parts<'a> {
    levels: usize,
    rep: &'a [u8],
    def: &'a [u8],
    buffers: [&'a [u8]; MOST_BUFFERS],
    buffer_count: usize,
}

fn miscounted() -> Error {
    Error::corrupt("a chunk's levels do not match its rows and values")
}

impl MiniBlock {
    #[inline]
    fn split<'a>(&self, chunk: &'a [u8]) -> Result<Parts<'a>> {
        let (level_buffers, buffer_count) = (
            usize::from(self.rep.is_some()) + usize::from(self.def.is_some()),
            self.codec.buffers(),
        );
        let mut body = Cursor(chunk);
        let mut header = Cursor(
            body.take((2 + 2 * level_buffers + self.word * buffer_count).next_multiple_of(8))?,
        );
        let levels = header.size(2)?;
        let mut next = |width: usize| {
            let len = header.size(width)?;
            Ok::<_, Error>(&body.take(len.next_multiple_of(8))?[..len])
        };
        let rep = if self.rep.is_some() { next(2)? } else { &[] };
        let def = if self.def.is_some() { next(2)? } else { &[] };
        let mut buffers = [&[][..]; MOST_BUFFERS];
        for buffer in buffers.get_mut(..buffer_count).ok_or_else(mismatch)? {
            *buffer = next(self.word)?;
        }
        Ok(Parts { levels, rep, def, buffers, buffer_count })
    }

    pub(super) fn read_chunk(&self, chunk: &[u8], wanted: &Wanted, leaf: &mut Leaf) -> Result<()> {
        let parts = self.split(chunk)?;
        let count = selected(wanted.runs);
        match (&self.rep, &self.def) {
            (None, None) => leaf.unravel(&self.layers, &[], &[], count)?,
            (None, Some(codec)) => scratch::with(|def| {
                def.reserve(2 * wanted.values.max(1024))?;
                codec.decode_fixed_block(parts.def, wanted.values, wanted.runs, def)?;
                self.layers.check(&[], def.typed())?;
                leaf.unravel(&self.layers, &[], def.typed(), count)
            })?,
            (Some(codec), _) => {
                let runs = scratch::with(|rep| {
                    scratch::with(|def| self.read_lists(codec, &parts, wanted, [rep, def], leaf))
                })?;
                return self.read_values(&parts, wanted, &runs, leaf);
            }
        }
        self.read_values(&parts, wanted, wanted.runs, leaf)
    }

    /// Unravels the wanted rows' levels, and returns the runs of their values.
    fn read_lists(
        &self,
        rep_codec: &Codec,
        parts: &Parts,
        wanted: &Wanted,
        [rep, def]: [&mut ByteBuf; 2],
        leaf: &mut Leaf,
    ) -> Result<Few<Range<usize>>> {
        // Some old files let the count wrap around, but run lengths still tell it.
        let told =
            rep_codec.block_count(parts.rep).or_else(|| self.def.as_ref()?.block_count(parts.def));
        let count = told.filter(|told| told % (1 << 16) == parts.levels).unwrap_or(parts.levels);
        for (codec, block, out) in
            [(Some(rep_codec), parts.rep, &mut *rep), (self.def.as_ref(), parts.def, &mut *def)]
        {
            if let Some(codec) = codec {
                out.reserve(2 * count.max(1024))?;
                codec.decode_fixed_block(block, count, std::slice::from_ref(&(0..count)), out)?;
            }
        }
        let (rep, def, layers) = (rep.typed::<u16>(), def.typed::<u16>(), &self.layers);
        layers.check(rep, def)?;
        if rep.first().is_none_or(|&first| (first == layers.max_rep) == wanted.continues)
            || layers.visible(def, count) != wanted.values
        {
            return Err(miscounted());
        }
        scratch::with(|starts| {
            starts.repeat(0u32, wanted.continues.into())?;
            positions(rep, layers.max_rep, starts)?;
            starts.repeat(count as u32, 1)?;
            let starts = starts.typed::<u32>();
            if starts.len() != wanted.rows + 1 {
                return Err(miscounted());
            }
            let def_of = |levels: Range<usize>| def.get(levels).unwrap_or_default();
            let (mut level, mut value, mut values) = (0, 0, Few::with_capacity(wanted.runs.len()));
            for run in wanted.runs {
                let (start, end) = (starts[run.start] as usize, starts[run.end] as usize);
                leaf.unravel(layers, &rep[start..end], def_of(start..end), end - start)?;
                let first = value + layers.visible(def_of(level..start), start - level);
                (level, value) = (end, first + layers.visible(def_of(start..end), end - start));
                values.extend(Some(first..value).filter(|run| !run.is_empty()));
            }
            Ok(values)
        })
    }

    fn read_values(
        &self,
        parts: &Parts,
        wanted: &Wanted,
        runs: Runs,
        leaf: &mut Leaf,
    ) -> Result<()> {
        let buffers = &parts.buffers[..parts.buffer_count];
        let Some(dictionary) = &self.dictionary else {
            return self.codec.decode_chunk(buffers, wanted.values, runs, leaf.sink);
        };
        let width = self.codec.width().ok_or_else(mismatch)?;
        scratch::with(|indices| {
            indices.reserve(4 * wanted.values.max(1024))?;
            if width == 4 {
                self.codec.decode_fixed(buffers, wanted.values, runs, indices)?;
            } else {
                scratch::with(|narrow| {
                    narrow.reserve(width * wanted.values.max(1024))?;
                    self.codec.decode_fixed(buffers, wanted.values, runs, narrow)?;
                    widen(narrow, width, indices)
                })?;
            }
            let indices = bytemuck::cast_slice_mut(indices.as_mut_slice());
            gather(&*dictionary.items_for(wanted.from, indices, leaf.sink)?, indices, leaf)
        })
    }
}

fn widen(narrow: &ByteBuf, width: usize, out: &mut ByteBuf) -> Result<()> {
    fn each<T: bytemuck::Pod + Into<u64>>(narrow: &[T], out: &mut ByteBuf) -> Result<()> {
        vectorised(
            #[inline(always)]
            || out.extend(narrow.iter().map(|&index| index.into().min(u32::MAX.into()) as u32)),
        )
    }
    by_width!(width, T => each::<T>(narrow.typed(), out), else Err(mismatch()))
}

fn gather(items: &Arc<Items>, indices: &mut [u32], leaf: &mut Leaf) -> Result<()> {
    let count = items.count() as u32;
    if vectorised(
        #[inline(always)]
        || indices.iter().fold(0, |highest, &index| index.max(highest)),
    ) < count
    {
        return leaf.sink.gather(items, indices);
    }
    // Under a null, an index may be anything.
    for (slot, index) in
        (leaf.sink.len()..).zip(indices.iter_mut()).filter(|(_, index)| **index >= count)
    {
        if leaf.is_valid(slot) {
            return Err(Error::corrupt("a dictionary index is out of range"));
        }
        *index = 0;
    }
    if count == 0 { leaf.sink.push_blanks(indices.len()) } else { leaf.sink.gather(items, indices) }
}
