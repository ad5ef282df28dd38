//! Full-zip pages, where a row is one stretch of bytes.
//!
//! ```text
//! buffer 0  per entry: a control word of 0, 1, 2 or 4 bytes, rep << def_bits | def; then
//!           fixed width: the value, also for a null
//!           variable width: a length and the value, or nothing for a null
//!           null or empty list: nothing
//! buffer 1  with lists or variable width: rows + 1 offsets into buffer 0
//! ```

use std::ops::Range;

use super::{Few, Layers, Planning, Reading, expect_buffers, message::FullZipLayout};
use crate::{
    Error, Result,
    bytes::{Cursor, number},
    codec::{Codec, Frame},
    container::{PageBuffer, neighbours},
    decode::Leaf,
};

/// Long runs of rows are decoded in spans of about this size, which stay in the cache.
const SPAN: u64 = 128 << 10;

#[derive(Debug)]
pub(crate) struct FullZip {
    layers: Layers,
    pub codec: Codec,
    pub values: u64,
    frame: Frame,
    def_bits: u32,
    control: usize,
    rows: RowPlaces,
}

#[derive(Debug, Clone, Copy)]
enum RowPlaces {
    Every(u64),
    /// The width of an offset in buffer 1.
    Indexed(u64),
}

/// The width of a control word.
pub(crate) fn control_width(bits: u32) -> usize {
    if bits == 0 { 0 } else { bits.div_ceil(8).next_power_of_two() as usize }
}

fn misplaced() -> Error {
    Error::corrupt("the rows' offsets do not match their contents")
}

impl FullZip {
    pub(super) fn new(message: FullZipLayout, rows: u64, buffers: &[PageBuffer]) -> Result<Self> {
        let layers = Layers::parse(&message.layers)?;
        if message.rep_bits > 16
            || message.def_bits > 16
            || (message.rep_bits > 0) != (layers.max_rep > 0)
        {
            return Err(Error::corrupt("the page's control words do not fit its layers"));
        }
        let frame = Frame::parse(message.value_bits, message.length_bits)?;
        let control = control_width(message.rep_bits + message.def_bits);
        let places = match frame {
            Frame::Fixed(width) if layers.max_rep == 0 => {
                expect_buffers(buffers.len(), 1)?;
                let stride = (control + width) as u64;
                (buffers[0].len() / stride >= rows).then_some(RowPlaces::Every(stride))
            }
            _ => {
                expect_buffers(buffers.len(), 2)?;
                let width = buffers[1].len() / (rows + 1);
                [1, 2, 4, 8].contains(&width).then_some(RowPlaces::Indexed(width))
            }
        };
        Ok(Self {
            layers,
            codec: Codec::parse(message.codec)?,
            values: message.values.into(),
            frame,
            def_bits: message.def_bits,
            control,
            rows: places.ok_or_else(misplaced)?,
        })
    }

    /// The bytes of `runs` in spans, and the number of rows in each span.
    fn spans(&self, from: Reading, runs: &[Range<u64>]) -> Result<(Few<Range<u64>>, Few<usize>)> {
        let (mut spans, mut counts) =
            (Few::with_capacity(runs.len()), Few::with_capacity(runs.len()));
        match self.rows {
            RowPlaces::Every(stride) => {
                let step = (SPAN / stride).max(1);
                for run in runs {
                    for row in run.clone().step_by(step as usize) {
                        spans.push(row * stride..run.end.min(row + step) * stride);
                        counts.push((run.end - row).min(step) as usize);
                    }
                }
            }
            RowPlaces::Indexed(width) => {
                from.buffers[1].read_spans(from.source, &scaled(runs, width, 1), |_, bytes| {
                    let mut offsets = bytes.chunks_exact(width as usize).map(number);
                    let (mut start, mut count) = (offsets.next().unwrap_or(0), 0);
                    while let Some(end) = offsets.next() {
                        count += 1;
                        if offsets.len() == 0 || end.wrapping_sub(start) >= SPAN {
                            spans.push(start..end);
                            counts.push(count);
                            (start, count) = (end, 0);
                        }
                    }
                    Ok(())
                })?
            }
        }
        Ok((spans, counts))
    }

    pub(super) fn read(&self, from: Reading, runs: &[Range<u64>], leaf: &mut Leaf) -> Result<()> {
        leaf.check(&self.layers)?;
        let data = &from.buffers[0];
        if let (RowPlaces::Every(stride), 0) = (self.rows, self.control)
            && let Some(out) = self.codec.verbatim(stride as usize, leaf.sink)
        {
            let spans = scaled(runs, stride, 0);
            for (members, range) in neighbours(&spans) {
                match &spans[members] {
                    [_] => data.read(from.source, range, out)?,
                    several => data.read_spans(from.source, several, |_, bytes| out.push(bytes))?,
                }
            }
            let rows: u64 = runs.iter().map(|run| run.end - run.start).sum();
            return leaf.unravel(&self.layers, &[], &[], rows as usize);
        }
        let (spans, counts) = self.spans(from, runs)?;
        let (mut rep, mut def) = (Vec::new(), Vec::new());
        data.read_spans(from.source, &spans, |i, bytes| {
            rep.clear();
            def.clear();
            self.unzip(bytes, &mut rep, &mut def, leaf)?;
            self.layers.check(&rep, &def)?;
            let opens_row = |level: &u16| *level == self.layers.max_rep;
            if rep.iter().filter(|level| opens_row(level)).count() != counts[i]
                || !rep.first().is_some_and(opens_row)
            {
                return Err(misplaced());
            }
            leaf.unravel(&self.layers, &rep, &def, def.len())
        })
    }

    fn unzip(
        &self,
        bytes: &[u8],
        rep: &mut Vec<u16>,
        def: &mut Vec<u16>,
        leaf: &mut Leaf,
    ) -> Result<()> {
        let (mut bytes, max_visible) = (Cursor(bytes), self.layers.max_visible());
        while !bytes.0.is_empty() {
            let control = bytes.number(self.control)?;
            // Each half has at most 16 bits; `Layers::check` sees them next.
            let level = (control & ((1 << self.def_bits) - 1)) as u16;
            rep.push((control >> self.def_bits) as u16);
            def.push(level);
            let len = match self.frame {
                _ if level > max_visible => continue,
                Frame::Fixed(width) => width,
                Frame::Prefixed(width) if level == 0 => bytes.size(width)?,
                Frame::Prefixed(_) => 0,
            };
            let value = bytes.take(len)?;
            if level == 0 {
                self.codec.decode_value(value, leaf.sink)?
            } else {
                leaf.sink.push_blanks(1)?
            }
        }
        Ok(())
    }

    pub(super) fn plan(&self, plan: &mut Planning, runs: &[Range<u64>]) -> Result<()> {
        let buffers = plan.reading.buffers;
        if let RowPlaces::Indexed(width) = self.rows
            && !buffers[1].plan_spans(&scaled(runs, width, 1), plan.fetched, plan.wanted)?
        {
            let whole = runs[0].end - runs[0].start + 1 == buffers[1].len() / width;
            if whole || buffers[0].len() <= 64 << 10 && plan.fetched.may_waste(buffers[0].len()) {
                buffers[0].plan_all(plan.fetched, plan.wanted)?;
            }
            return Ok(());
        }
        buffers[0]
            .plan_spans(&self.spans(plan.reading, runs)?.0, plan.fetched, plan.wanted)
            .map(drop)
    }
}

/// Runs of things of `width` bytes as byte ranges, each `extra` things longer.
fn scaled(runs: &[Range<u64>], width: u64, extra: u64) -> Few<Range<u64>> {
    runs.iter().map(|run| run.start * width..(run.end + extra) * width).collect()
}
