//! The dictionary of a mini-block page: decoded whole and kept, or read an item at a time.
//!
//! Decoding a large one would cost the first take from its page several times all else. So items
//! are read singly until that has cost as much.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use super::{Planning, Reading};
use crate::{
    Result,
    bytes::{ByteBuf, number},
    codec::Codec,
    decode::{Items, Sink, scratch},
    lazy::get_or_load,
};

/// Its place among the page's buffers.
const BUFFER: usize = 2;
/// Decoding this many bytes of a dictionary costs about as much as reading one item.
const ITEM_COST: u64 = 16 << 10;

#[derive(Debug)]
pub(crate) struct Dictionary {
    pub codec: Codec,
    pub count: usize,
    whole: OnceLock<Arc<Items>>,
    /// How many items have been asked for.
    asked: AtomicU64,
    /// Slow storage is asked for all of it, and must not be asked again.
    planned: AtomicBool,
}

impl Dictionary {
    pub(super) fn new(codec: Codec, count: usize) -> Self {
        Self { codec, count, whole: OnceLock::new(), asked: 0.into(), planned: false.into() }
    }

    pub(super) fn plan(&self, plan: &mut Planning) -> Result<()> {
        if self.whole.get().is_none() {
            self.planned.store(true, Relaxed);
            plan.reading.buffers[BUFFER].plan_all(plan.fetched, plan.wanted)?;
        }
        Ok(())
    }

    /// Items that `indices` then refer to. One that was out of range still is.
    pub(super) fn items_for(
        &self,
        from: Reading,
        indices: &mut [u32],
        sink: &Sink,
    ) -> Result<Cow<'_, Arc<Items>>> {
        let mut find = || -> Result<_> {
            if self.whole.get().is_none()
                && self.is_worth_picking(from, indices.len() as u64, sink)
                && let Some(picked) = self.pick(from, indices, sink)?
            {
                return Ok(Cow::Owned(Arc::new(picked)));
            }
            get_or_load(&self.whole, || self.load(from, sink)).map(Cow::Borrowed)
        };
        find().map_err(|error| error.within("dictionary"))
    }

    fn load(&self, from: Reading, sink: &Sink) -> Result<Arc<Items>> {
        let (block, mut items) = (from.buffers[BUFFER].read_all(from.source)?, sink.for_items()?);
        self.codec.decode_block(block.as_slice(), self.count, &mut items)?;
        let items = items.into_items()?;
        from.file.note_memory(items.memory(sink));
        Ok(Arc::new(items))
    }

    /// A column of a dictionary type is given all its categories.
    fn is_worth_picking(&self, from: Reading, more: u64, sink: &Sink) -> bool {
        let buffer = &from.buffers[BUFFER];
        !self.planned.load(Relaxed)
            && !matches!(sink, Sink::Categories(_))
            && buffer.is_divisible()
            && self.asked.fetch_add(more, Relaxed) + more <= buffer.len() / ITEM_COST
    }

    /// `None`, with `indices` unchanged, if the block is not laid out for it.
    fn pick(&self, from: Reading, indices: &mut [u32], sink: &Sink) -> Result<Option<Items>> {
        let buffer = &from.buffers[BUFFER];
        let read = |range: Range<u64>, out: &mut ByteBuf| buffer.read(from.source, range, out);
        let pair = |at: u64, width: usize| {
            scratch::with(|bytes| {
                read(at..at + 2 * width as u64, bytes)?;
                let (first, second) = bytes.as_slice().split_at(width);
                Result::Ok([number(first), number(second)])
            })
        };
        // `codec::variable` draws the block of strings.
        let first_byte = |width: usize| (self.count as u64 + 3) * width as u64;
        let width = match self.codec {
            Codec::Flat(width) if buffer.len() == self.count as u64 * width as u64 => width,
            Codec::Variable(width) if pair(0, width)? == [8 * width as u64, first_byte(width)] => {
                width
            }
            _ => return Ok(None),
        };
        let mut items = sink.for_items()?;
        for index in indices {
            if *index as usize >= self.count {
                *index = u32::MAX;
                continue;
            }
            let at = u64::from(*index) * width as u64;
            let [start, end] = match self.codec {
                Codec::Flat(_) => [at, at + width as u64],
                _ => pair(at + 2 * width as u64, width)?
                    .map(|offset| offset.saturating_add(first_byte(width))),
            };
            *index = items.len() as u32;
            scratch::with(|value| {
                read(start..end, value)?;
                self.codec.decode_value(value.as_slice(), &mut items)
            })?;
        }
        items.into_items().map(Some)
    }
}
