//! Mini-block pages: finding and fetching the chunks that hold some rows.
//!
//! ```text
//! buffer 0  a word per chunk, u16 or (from 2.2) u32: (bytes / 8 - 1) << 4 | log2(values);
//!           the last chunk holds whatever values remain
//! buffer 1  the chunks
//! then      the dictionary, if any
//! last      with lists, two u64 per chunk: the rows that end in it, and the levels at its end
//!           whose row goes on in the next
//! ```

use std::{ops::Range, sync::OnceLock};

use super::{
    Few, Layers, Planning, Reading, dictionary::Dictionary, expect_buffers,
    message::MiniBlockLayout, mini_chunk::Wanted,
};
use crate::{
    Error, Fetched, Result, Source,
    bytes::{ByteBuf, number},
    codec::Codec,
    container::PageBuffer,
    decode::Leaf,
    lazy::get_or_load,
    limits::LAST_CHUNK_VALUES,
};

#[derive(Debug)]
pub(crate) struct MiniBlock {
    pub(super) layers: Layers,
    pub(super) rep: Option<Codec>,
    pub(super) def: Option<Codec>,
    pub codec: Codec,
    pub dictionary: Option<Dictionary>,
    pub values: u64,
    /// The width of a chunk word, and of a value buffer's size in a chunk's header.
    pub(super) word: usize,
    rows: u32,
    index_depth: usize,
    index: OnceLock<Index>,
}

#[derive(Debug)]
struct Index {
    /// One more than there are chunks; the extra one marks the end.
    chunks: Vec<Chunk>,
    rows: u32,
    last_values: usize,
    has_sums: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Chunk {
    /// In units of 8 bytes.
    offset: u32,
    /// The first row with anything in this chunk.
    row: u32,
    sum: u32,
    log_values: u8,
    /// Whether that row began in an earlier chunk.
    continues: bool,
}

fn bad_index() -> Error {
    Error::corrupt("the chunk table does not add up to the page")
}

/// Fills in a chunk for each word. Returns where they end, and the values ahead of the last.
/// Both only grow, so the caller's check of those two covers every cast here.
fn lay_out<T: Copy + Into<u64>>(words: &[T], chunks: &mut [Chunk]) -> (u64, u64) {
    let (mut offset, mut values, mut before_last) = (0u64, 0u64, 0);
    for (chunk, word) in chunks.iter_mut().zip(words.iter().map(|&word| word.into())) {
        (chunk.offset, chunk.row, chunk.log_values) =
            (offset as u32, values as u32, word as u8 & 15);
        (offset, before_last, values) =
            (offset + (word >> 4) + 1, values, values + (1 << (word & 15)));
    }
    (offset, before_last)
}

impl MiniBlock {
    pub(super) fn new(message: MiniBlockLayout, rows: u64, buffers: &[PageBuffer]) -> Result<Self> {
        let optional = |codec: Option<_>| codec.is_some().then(|| Codec::parse(codec)).transpose();
        let page = Self {
            layers: Layers::parse(&message.layers)?,
            rep: optional(message.rep)?,
            def: optional(message.def)?,
            codec: Codec::parse(message.codec)?,
            dictionary: optional(message.dictionary)?
                .map(|codec| Dictionary::new(codec, message.dictionary_items as usize)),
            values: message.values,
            word: if message.large_chunks { 4 } else { 2 },
            rows: rows.try_into().map_err(|_| bad_index())?,
            index_depth: message.index_depth as usize,
            index: OnceLock::new(),
        };
        let lists = page.layers.max_rep > 0;
        expect_buffers(
            buffers.len(),
            2 + usize::from(page.dictionary.is_some()) + usize::from(lists),
        )?;
        let consistent = lists == page.rep.is_some()
            && if lists { page.index_depth > 0 } else { page.values == rows }
            && [&page.rep, &page.def].into_iter().flatten().all(|codec| codec.width() == Some(2))
            && message.value_buffers == page.codec.buffers() as u64
            && message.dictionary_items < 1 << 31;
        if consistent {
            Ok(page)
        } else {
            Err(Error::corrupt("the page's layout contradicts itself"))
        }
    }

    fn chunk_count(&self, buffers: &[PageBuffer]) -> usize {
        buffers[0].len() as usize / self.word
    }

    fn index(&self, from: Reading) -> Result<&Index> {
        get_or_load(&self.index, || {
            let index = self.load_index(from.buffers, from.source)?;
            from.file.note_memory(size_of_val(&index.chunks[..]));
            Ok(index)
        })
    }

    fn load_index(&self, buffers: &[PageBuffer], source: &dyn Source) -> Result<Index> {
        let (count, mut words) = (self.chunk_count(buffers), buffers[0].read_all(source)?);
        words.truncate(count * self.word);
        let sums = buffers[1].chunk_sums(count).map(|sums| sums.read_all(source)).transpose()?;
        let mut chunks = vec![Chunk::default(); count + 1];
        let (offset, before_last) = match self.word {
            2 => lay_out(words.typed::<u16>(), &mut chunks),
            _ => lay_out(words.typed::<u32>(), &mut chunks),
        };
        let chunk_sums = sums.as_ref().map_or(&[][..], ByteBuf::typed::<u32>);
        chunks.iter_mut().zip(chunk_sums).for_each(|(chunk, &sum)| chunk.sum = sum);
        let last_values = self.values.checked_sub(before_last).ok_or_else(bad_index)?;
        if count == 0 || offset > (buffers[1].len() / 8).min(u32::MAX.into()) {
            return Err(bad_index());
        } else if last_values > LAST_CHUNK_VALUES {
            return Err(Error::unsupported("a page's last chunk has more than 2^24 values"));
        }
        chunks[count] = Chunk { offset: offset as u32, row: self.rows, ..Chunk::default() };
        if let (Some(_), Some(buffer)) = (&self.rep, buffers.last()) {
            self.place_rows(&mut chunks, buffer.read_all(source)?.as_slice())?;
        }
        Ok(Index {
            chunks,
            rows: self.rows,
            last_values: last_values as usize,
            has_sums: sums.is_some(),
        })
    }

    fn place_rows(&self, chunks: &mut [Chunk], index: &[u8]) -> Result<()> {
        let stride = 8 * (self.index_depth + 1);
        if index.len() / stride != chunks.len() - 1 {
            return Err(bad_index());
        }
        let mut rows = 0u64;
        for (next, entry) in chunks[1..].iter_mut().zip(index.chunks_exact(stride)) {
            let ended = number(&entry[..8]);
            rows = rows.saturating_add(ended);
            // The count only grows, and is compared with the page's 32-bit one at the end.
            (next.row, next.continues) = (rows as u32, number(&entry[8..16]) > 0);
            if ended == 0 && !next.continues || next.continues && rows >= self.rows.into() {
                return Err(bad_index());
            }
        }
        if rows == u64::from(self.rows) { Ok(()) } else { Err(bad_index()) }
    }

    pub(super) fn read(
        &self,
        from: Reading,
        mut runs: &[Range<u64>],
        leaf: &mut Leaf,
    ) -> Result<()> {
        leaf.check(&self.layers)?;
        let (index, mut rows) = (self.index(from)?, Few::new());
        index.fetch(from, runs, |number, bytes| {
            let held = index.rows_of(number);
            runs = &runs[runs.iter().take_while(|run| run.end <= held.start).count()..];
            let within = |run: &Range<u64>| {
                (run.start.max(held.start) - held.start) as usize
                    ..(run.end.min(held.end) - held.start) as usize
            };
            rows.clear();
            rows.extend(runs.iter().take_while(|run| run.start < held.end).map(within));
            let wanted = Wanted {
                values: index.values_of(number),
                rows: (held.end - held.start) as usize,
                continues: index.chunks[number].continues,
                runs: &rows,
                from,
            };
            self.read_chunk(bytes, &wanted, leaf)
        })
    }

    pub(super) fn verify(&self, from: Reading) -> Result<()> {
        self.index(from)?.fetch(from, std::slice::from_ref(&(0..self.rows.into())), |_, _| Ok(()))
    }

    /// Where `runs` probably lie among `len` bytes of chunks, unless a guess would be wasteful.
    fn likely_bytes(
        &self,
        runs: &[Range<u64>],
        len: u64,
        fetched: &dyn Fetched,
    ) -> Option<Range<u64>> {
        const SMALL: u64 = 64 << 10;
        let (all, rows) = (u64::from(self.rows), runs.iter().map(|run| run.end - run.start));
        match runs {
            _ if 2 * rows.sum::<u64>() >= all || len <= SMALL && fetched.may_waste(len) => {
                Some(0..len)
            }
            [run] if 32 * (run.end - run.start) >= all => {
                let (place, margin) = (|row| len / all * row + len % all * row / all, len / 32);
                Some(place(run.start).saturating_sub(margin)..len.min(place(run.end) + margin))
            }
            _ => None,
        }
    }

    pub(super) fn plan(&self, plan: &mut Planning, runs: &[Range<u64>]) -> Result<()> {
        let buffers = plan.reading.buffers;
        if let Some(dictionary) = &self.dictionary {
            dictionary.plan(plan)?;
        }
        if self.index.get().is_none() {
            let sums = buffers[1].chunk_sums(self.chunk_count(buffers));
            let mut ready = true;
            for buffer in [Some(&buffers[0]), sums.as_ref(), self.rep.as_ref().and(buffers.last())]
                .into_iter()
                .flatten()
            {
                ready &= buffer.plan_all(plan.fetched, plan.wanted)?;
            }
            if !ready {
                // Waiting for the table would cost a round, which is dearer than some waste.
                if let Some(range) = self.likely_bytes(runs, buffers[1].len(), plan.fetched) {
                    buffers[1].plan(range, plan.fetched, plan.wanted)?;
                }
                return Ok(());
            }
        }
        let spans = self.index(plan.reading)?.touched(runs).1;
        buffers[1].plan_spans(&spans, plan.fetched, plan.wanted).map(drop)
    }
}

impl Index {
    fn rows_of(&self, chunk: usize) -> Range<u64> {
        let next = self.chunks[chunk + 1];
        self.chunks[chunk].row.into()..u64::from(next.row) + u64::from(next.continues)
    }

    fn values_of(&self, chunk: usize) -> usize {
        if chunk + 2 == self.chunks.len() {
            self.last_values
        } else {
            1 << self.chunks[chunk].log_values
        }
    }

    /// The first chunk with a part of `row`.
    fn find(&self, row: u64) -> usize {
        // Chunks hold about as many rows each, so the search starts where the row should be and
        // widens from there. Halving the whole table would miss the cache at every step.
        let ends = &self.chunks[1..];
        let is_before = |end: &Chunk| u64::from(end.row) + u64::from(end.continues) <= row;
        let guess =
            ((row * ends.len() as u64 / u64::from(self.rows).max(1)) as usize).min(ends.len());
        let mut reach = 2;
        loop {
            let (low, high) = (guess.saturating_sub(reach), ends.len().min(guess + reach));
            if (low == 0 || is_before(&ends[low - 1])) && !ends.get(high).is_some_and(is_before) {
                return low + ends[low..high].partition_point(is_before);
            }
            reach *= 4;
        }
    }

    /// Calls `visit` with the number and the verified bytes of each chunk that holds `runs`.
    fn fetch(
        &self,
        from: Reading,
        runs: &[Range<u64>],
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (numbers, spans) = self.touched(runs);
        from.buffers[1].read_spans(from.source, &spans, |i, bytes| {
            if self.has_sums {
                from.buffers[1].verify(bytes, spans[i].start, self.chunks[numbers[i]].sum)?;
            }
            visit(numbers[i], bytes)
        })
    }

    /// The chunks that hold `runs`, and their bytes.
    fn touched(&self, runs: &[Range<u64>]) -> (Few<usize>, Few<Range<u64>>) {
        let (mut numbers, mut spans, mut next) = (Few::new(), Few::new(), 0);
        for run in runs {
            if u64::from(self.chunks[next].row) < run.start {
                next = next.max(self.find(run.start));
            }
            while let [chunk, after, ..] = self.chunks[next..]
                && u64::from(chunk.row) < run.end
            {
                numbers.push(next);
                spans.push(8 * u64::from(chunk.offset)..8 * u64::from(after.offset));
                next += 1;
            }
        }
        (numbers, spans)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Our own chunks are far smaller, so this page is laid out by hand: one word, and one chunk.
    #[test]
    fn the_last_chunk_may_hold_2_to_the_24_values() {
        let buffers = [(0, 2), (8, 8)].map(|(at, len)| PageBuffer::new(at, len, None, 16).unwrap());
        let last_values = |values: u64| {
            let (codec, layers) = (Some(Codec::Flat(8).message()), vec![1]);
            let message =
                MiniBlockLayout { codec, layers, values, value_buffers: 1, ..Default::default() };
            let index =
                MiniBlock::new(message, values, &buffers)?.load_index(&buffers, &vec![0; 16]);
            index.map(|index| index.last_values)
        };
        assert_eq!(last_values(1 << 24).unwrap(), 1 << 24);
        assert_eq!(last_values((1 << 24) + 1).unwrap_err().kind(), crate::ErrorKind::Unsupported);
    }
}
