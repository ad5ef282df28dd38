//! Reading chosen rows of one buffer: bytes, bits and end offsets.

use std::{ops::Range, sync::OnceLock};

use super::messages::{ArrayEncoding, BufferName, Kind, NoNulls, Nullable};
use crate::{
    Error, Fetched, FileReader, Result, Source,
    bytes::{ByteBuf, too_large, words},
    codec::{Scheme, general::decompress},
    container::Page,
    decode::Validity,
    lazy::get_or_load,
};

/// Ranges closer than this share a read, which then stays under `LONGEST_SHARED` bytes.
const NEAR: u64 = 4 << 10;
const LONGEST_SHARED: u64 = 256 << 10;

/// Ascending ranges of rows, items or bytes.
pub(super) type Runs = [Range<u64>];

/// One page of a file, to read from.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub file: &'a FileReader,
    pub page: &'a Page,
    pub source: &'a dyn Source,
}

/// What is at hand, and what a read still needs.
pub(super) struct Plan<'a> {
    pub fetched: &'a dyn Fetched,
    pub wanted: &'a mut Vec<Range<u64>>,
}

pub(super) fn count(runs: &Runs) -> Result<usize> {
    usize::try_from(runs.iter().map(|run| run.end - run.start).sum::<u64>())
        .map_err(|_| too_large())
}

/// `runs` of values, as runs of their `width` parts.
pub(super) fn scale(runs: &Runs, width: u64) -> Result<Vec<Range<u64>>> {
    match runs.last().map_or(Some(0), |last| last.end.checked_mul(width)) {
        Some(_) => Ok(runs.iter().map(|run| run.start * width..run.end * width).collect()),
        None => Err(Error::corrupt("a page has too many values")),
    }
}

/// Groups of neighbouring ranges, each with the one read that serves it.
fn reads(mut ranges: &Runs) -> impl Iterator<Item = (Range<u64>, &Runs)> {
    std::iter::from_fn(move || {
        let mut span = ranges.first()?.clone();
        let mut joined = 1;
        while let Some(next) = ranges.get(joined)
            && next.start.saturating_sub(span.end) <= NEAR
            && next.end - span.start <= LONGEST_SHARED
        {
            (span.end, joined) = (next.end, joined + 1);
        }
        Some((span, ranges.split_off(..joined)?))
    })
}

/// Values of equal width, back to back in one buffer that may be compressed whole.
#[derive(Debug)]
pub(super) struct Flat {
    pub bits: u64,
    buffer: usize,
    pub compression: Option<Scheme>,
    expanded: OnceLock<ByteBuf>,
}

impl Flat {
    pub fn new(bits: u64, name: Option<BufferName>, page: &Page) -> Result<Self> {
        let name =
            name.filter(|name| name.scope == 0 && (name.index as usize) < page.buffers.len());
        let name = name.ok_or_else(|| Error::corrupt("an encoding names a missing buffer"))?;
        if bits != 1 && (bits == 0 || !bits.is_multiple_of(8)) {
            return Err(Error::corrupt(format!("values cannot be {bits} bits wide")));
        }
        Ok(Self { bits, buffer: name.index as usize, compression: None, expanded: OnceLock::new() })
    }

    /// Parses an encoding that must be flat, without nulls, and of one of `widths` if any is given.
    pub fn parse(message: Option<Box<ArrayEncoding>>, widths: &[u64], page: &Page) -> Result<Self> {
        match message.and_then(|message| message.kind) {
            Some(Kind::Nullable(Nullable { none: Some(NoNulls { values }), .. })) => {
                Self::parse(values, widths, page)
            }
            Some(Kind::Flat(flat)) if widths.is_empty() || widths.contains(&flat.bits) => {
                let compression = match flat.compression.as_ref().map(|c| c.scheme.as_str()) {
                    None | Some("none") => None,
                    Some("zstd") => Some(Scheme::Zstd),
                    Some("lz4") => Some(Scheme::Lz4),
                    Some(other) => {
                        return Err(Error::unsupported(format!("the compression {other:?}")));
                    }
                };
                Ok(Self { compression, ..Self::new(flat.bits, flat.buffer, page)? })
            }
            _ => Err(Error::corrupt("flat values were expected")),
        }
    }

    fn byte_ranges(&self, runs: &Runs) -> Result<Vec<Range<u64>>> {
        match self.bits {
            1 => Ok(runs.iter().map(|run| run.start / 8..run.end.div_ceil(8)).collect()),
            bits => scale(runs, bits / 8),
        }
    }

    /// Asks for what reading `runs` needs, and says whether it is all at hand.
    pub fn plan(&self, page: &Page, runs: &Runs, plan: &mut Plan) -> Result<bool> {
        let buffer = &page.buffers[self.buffer];
        if self.compression.is_some() {
            let expanded = runs.is_empty() || self.expanded.get().is_some();
            return Ok(expanded || buffer.plan(0..buffer.len(), plan.fetched, plan.wanted)?);
        }
        let mut ready = true;
        for (span, _) in reads(&self.byte_ranges(runs)?) {
            ready &= buffer.plan(span, plan.fetched, plan.wanted)?;
        }
        Ok(ready)
    }

    /// Appends the bytes that hold the values of `runs`.
    pub fn read(&self, input: Input, runs: &Runs, out: &mut ByteBuf) -> Result<()> {
        let (buffer, ranges) = (&input.page.buffers[self.buffer], self.byte_ranges(runs)?);
        if let Some(compression) = self.compression.filter(|_| !runs.is_empty()) {
            let bytes = get_or_load(&self.expanded, || {
                let mut bytes = ByteBuf::default();
                decompress(compression, buffer.read_all(input.source)?.as_slice(), &mut bytes)?;
                input.file.note_memory(bytes.len());
                Ok(bytes)
            })?;
            return pick(bytes.as_slice(), 0, &ranges, out);
        }
        let mut shared = ByteBuf::default();
        for (span, group) in reads(&ranges) {
            if group.len() == 1 {
                buffer.read(input.source, span, out)?;
            } else {
                shared.clear();
                buffer.read(input.source, span.clone(), &mut shared)?;
                pick(shared.as_slice(), span.start, group, out)?;
            }
        }
        Ok(())
    }

    pub fn read_new(&self, input: Input, runs: &Runs) -> Result<ByteBuf> {
        let mut out = ByteBuf::default();
        self.read(input, runs, &mut out).map(|()| out)
    }

    /// One-bit values.
    pub fn read_bits(&self, input: Input, runs: &Runs) -> Result<Vec<bool>> {
        let (bytes, mut at, mut bits) = (self.read_new(input, runs)?, 0, Vec::new());
        for run in runs {
            let (first, len) = (at + (run.start % 8) as usize, (run.end - run.start) as usize);
            bits.extend(
                (first..first + len).map(|bit| bytes.as_slice()[bit / 8] >> (bit % 8) & 1 == 1),
            );
            at = (first + len).next_multiple_of(8);
        }
        Ok(bits)
    }
}

/// Appends `ranges` of a buffer, of which `bytes` is the part from `start` on.
fn pick(bytes: &[u8], start: u64, ranges: &Runs, out: &mut ByteBuf) -> Result<()> {
    ranges.iter().try_for_each(|range| {
        let part = bytes.get((range.start - start) as usize..(range.end - start) as usize);
        out.push(part.ok_or_else(|| Error::corrupt("a buffer ends too soon"))?)
    })
}

/// Where each list or string of a page ends, as u64. A null has `null_adjustment` added.
#[derive(Debug)]
pub(super) struct Ends {
    flat: Flat,
    null_adjustment: u64,
}

/// Offsets of no lists or strings yet, for [`Ends::read`] to add to.
pub(super) fn new_offsets() -> Result<ByteBuf> {
    let mut offsets = ByteBuf::default();
    offsets.repeat(0i64, 1).map(|()| offsets)
}

impl Ends {
    pub fn new(flat: Flat, null_adjustment: u64) -> Result<Self> {
        match null_adjustment {
            // Every row would read as null.
            0 => Err(Error::corrupt("a page of offsets does not say how its nulls are marked")),
            _ => Ok(Self { flat, null_adjustment }),
        }
    }

    /// Each run with the row before it, whose end is the run's start.
    fn widened(runs: &Runs) -> Vec<Range<u64>> {
        runs.iter().map(|run| run.start.saturating_sub(1)..run.end).collect()
    }

    pub fn plan(&self, page: &Page, runs: &Runs, plan: &mut Plan) -> Result<bool> {
        self.flat.plan(page, &Self::widened(runs), plan)
    }

    /// Appends the i64 offsets and the validity of `runs`, and returns the runs of items or bytes
    /// that they span.
    pub fn read(
        &self,
        input: Input,
        runs: &Runs,
        offsets: &mut ByteBuf,
        validity: &mut Validity,
    ) -> Result<Vec<Range<u64>>> {
        let stored = self.flat.read_new(input, &Self::widened(runs))?;
        let (mut stored, adjustment) = (stored.as_slice(), self.null_adjustment);
        let end_of = |word: u64| if word >= adjustment { word - adjustment } else { word };
        let (mut spans, mut floor) = (Vec::<Range<u64>>::new(), 0);
        for run in runs {
            let (before, ends);
            (before, stored) = stored.split_at(8 * usize::from(run.start > 0));
            (ends, stored) = stored.split_at(8 * (run.end - run.start) as usize);
            let start = words(before).next().map_or(0, end_of);
            let total = offsets.typed::<u64>().last().copied().unwrap_or(0);
            let (mut end, mut ordered, mut any_null) = (start, start >= floor, false);
            offsets.extend(words::<u64>(ends).map(|word| {
                ordered &= end_of(word) >= end;
                any_null |= word >= adjustment;
                end = end_of(word);
                total.wrapping_add(end).wrapping_sub(start)
            }))?;
            if !ordered || (end | total) >= 1 << 56 {
                return Err(Error::corrupt("offsets are out of order or out of range"));
            }
            match any_null {
                true => validity.extend(words::<u64>(ends).map(|word| word < adjustment))?,
                false => validity.push_valid(ends.len() / 8),
            }
            push_run(&mut spans, start..end);
            floor = end;
        }
        Ok(spans)
    }
}

/// Adds `run` unless it is empty, joined to the last if they touch.
pub(super) fn push_run(runs: &mut Vec<Range<u64>>, run: Range<u64>) {
    match runs.last_mut() {
        _ if run.is_empty() => {}
        Some(last) if last.end == run.start => last.end = run.end,
        _ => runs.push(run),
    }
}
