//! Writing a mini-block page. `page::mini_block` and `page::mini_chunk` draw its bytes.

use std::ops::Range;

use arrow_buffer::Buffer;

use super::{
    choose::{self, Choice, Effort},
    levels::Levels,
    page::Laid,
};
use crate::{
    Error, ErrorKind, FileVersion, Result,
    bytes::put_number,
    checksum,
    codec::Codec,
    container::{Grain, NewBuffer},
    page::message::{LayoutKind, MiniBlockLayout},
};

/// Chunks are halved while they have more levels or bytes than this, for the sake of takes.
const FAIR_LEVELS: usize = 1 << 14;
const FAIR_BYTES: usize = 32 << 10;

struct Chunks<'c> {
    choice: &'c Choice<'c>,
    levels: &'c Levels,
    /// The levels that the page has, each with its codec.
    streams: [Option<(&'c [u16], Codec)>; 2],
    word: usize,
    bytes: Vec<u8>,
    sizes: Vec<usize>,
}

pub(super) fn encode(
    choice: &Choice,
    count: usize,
    levels: &Levels,
    effort: Effort,
) -> Result<Laid> {
    let (page_log, large) = (choice.chunk_log.unwrap_or(1), effort.version >= FileVersion::V2_2);
    let stream = |stream| -> Result<_> {
        let block = (<[u16]>::len(stream) << page_log).div_ceil(count);
        Ok(if block == 0 { None } else { Some((stream, choose::levels(stream, block, effort)?)) })
    };
    let streams = [stream(&levels.rep[..])?, stream(&levels.def[..])?];
    let mut chunks = Chunks {
        choice,
        levels,
        streams,
        word: if large { 4 } else { 2 },
        bytes: Vec::new(),
        sizes: Vec::new(),
    };
    let (mut words, mut sums, mut index) = (Vec::new(), Vec::new(), Vec::new());
    let (mut value, mut level) = (0, 0);
    while value < count {
        let start = chunks.bytes.len();
        let (values, entries) = chunks.push_next(
            value..count,
            level,
            page_log,
            if effort.small && large { 1 << 20 } else { FAIR_BYTES },
        )?;
        let log = if values.end == count { 0 } else { values.len().ilog2() as usize };
        put_number(&mut words, ((chunks.bytes.len() - start) / 8 - 1) << 4 | log, chunks.word);
        sums.push(checksum(&chunks.bytes[start..]));
        if !levels.rep.is_empty() {
            index_entry(levels, entries.clone())
                .into_iter()
                .for_each(|number| put_number(&mut index, number, 8));
        }
        if value == 0 {
            // Bounded, as the first values may be far longer than the rest.
            let expected = chunks.bytes.len().saturating_mul(count / values.len()).min(16 << 20);
            chunks.bytes.reserve(expected + expected / 8);
        }
        (value, level) = (values.end, entries.end);
    }
    let [rep, def] = chunks.streams.map(|stream| stream.map(|(_, codec)| codec.message()));
    let layout = MiniBlockLayout {
        index_depth: rep.is_some().into(),
        rep,
        def,
        codec: Some(choice.codec.message()),
        dictionary: choice.dictionary.as_ref().map(|(codec, ..)| codec.message()),
        dictionary_items: choice.dictionary.as_ref().map_or(0, |(_, items, _)| *items as u64),
        layers: levels.layers.numbers(),
        value_buffers: choice.codec.buffers() as u64,
        values: count as u64,
        large_chunks: large,
    };
    let mut buffers = vec![
        NewBuffer::whole(words),
        NewBuffer::new(vec![Buffer::from_vec(chunks.bytes)], Grain::Chunks(sums)),
    ];
    buffers.extend(choice.dictionary.as_ref().map(|(codec, _, block)| {
        let picked = block.len() > choose::QUICK_DICTIONARY && !matches!(codec, Codec::General(..));
        let grain = if picked { Grain::Blocks(1 << 10) } else { Grain::Whole };
        NewBuffer::new(vec![Buffer::from_vec(block.clone())], grain)
    }));
    buffers.extend((!index.is_empty()).then(|| NewBuffer::whole(index)));
    Ok((LayoutKind::MiniBlock(layout), buffers))
}

/// The rows that end among `entries`, and the entries at their end whose row goes on.
fn index_entry(levels: &Levels, entries: Range<usize>) -> [usize; 2] {
    let opens_row = |level: &u16| *level == levels.layers.max_rep;
    let (rep, ends_row) =
        (&levels.rep[entries.clone()], levels.rep.get(entries.end).is_none_or(opens_row));
    let ended = usize::from(rep[1..].iter().map(|level| u16::from(opens_row(level))).sum::<u16>());
    if ends_row {
        [ended + 1, 0]
    } else {
        [ended, rep.len() - rep.iter().rposition(opens_row).unwrap_or(0)]
    }
}

impl Chunks<'_> {
    /// Appends the largest acceptable chunk from the start of `left`, whose levels start at
    /// `level`. Returns its values and its levels.
    fn push_next(
        &mut self,
        left: Range<usize>,
        level: usize,
        page_log: u32,
        fair_bytes: usize,
    ) -> Result<(Range<usize>, Range<usize>)> {
        let (start, most_bytes) =
            (self.bytes.len(), if self.word == 2 { 32 << 10 } else { 1 << 30 });
        for log in (1..=page_log).rev() {
            let values = left.start..left.end.min(left.start + (1 << log));
            let entries = level..self.level_after(level, values.len(), values.end == left.end);
            let (levels, bytes) =
                if log > 1 { (FAIR_LEVELS, fair_bytes) } else { (u16::MAX.into(), most_bytes) };
            if entries.len() <= levels
                && self.push(values.clone(), entries.clone())?
                && self.bytes.len() - start <= bytes
            {
                return Ok((values, entries));
            }
            self.bytes.truncate(start);
        }
        Err(Error::new(ErrorKind::Overflow, "a row has too many null or empty lists in a stretch"))
    }

    /// The level after those of `values` values from `level` on. The last chunk takes the rest.
    fn level_after(&self, level: usize, values: usize, is_last: bool) -> usize {
        let Levels { layers, rep, def } = self.levels;
        let total = rep.len().max(def.len());
        if is_last || total == 0 {
            return total;
        }
        let (mut end, mut missing) = (level, values);
        while missing > 0 {
            let seen = layers.visible(def.get(end..end + missing).unwrap_or_default(), missing);
            (end, missing) = (end + missing, missing - seen);
        }
        end
    }

    /// Appends a chunk, and says whether its sizes fit its header.
    fn push(&mut self, values: Range<usize>, entries: Range<usize>) -> Result<bool> {
        let (start, streams) = (self.bytes.len(), self.streams.iter().flatten());
        let stream_count = streams.clone().count();
        self.bytes.resize(
            start
                + (2 + 2 * stream_count + self.word * self.choice.codec.buffers())
                    .next_multiple_of(8),
            0,
        );
        self.sizes.clear();
        self.sizes.push(entries.len());
        for (levels, codec) in streams {
            let before = self.bytes.len();
            codec.encode_fixed_block(
                bytemuck::cast_slice(&levels[entries.clone()]),
                &mut self.bytes,
            )?;
            self.sizes.push(self.bytes.len() - before);
            self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        }
        self.choice.codec.encode_chunk(
            &self.choice.values,
            values,
            &mut self.bytes,
            &mut self.sizes,
        )?;
        let mut at = start;
        for (i, &size) in self.sizes.iter().enumerate() {
            let width = if i <= stream_count { 2 } else { self.word };
            if size as u64 >> (8 * width) > 0 {
                return Ok(false);
            }
            self.bytes[at..at + width].copy_from_slice(&size.to_le_bytes()[..width]);
            at += width;
        }
        Ok(true)
    }
}
