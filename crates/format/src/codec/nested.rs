//! Fixed-size lists and packed structs, whose values are made of other codecs' values.
//!
//! A fixed-size list has a bitmap for each layer that has null items, outermost first, and then
//! its items: as a chunk's buffers, or back to back within one zipped value. A packed struct has
//! each field's zipped value in turn.

use super::{Codec, Frame, Runs, flat, mismatch, wrong_size};
use crate::{
    Result,
    bytes::{ByteBuf, Cursor},
    decode::{Sink, scratch},
};

fn scaled(runs: Runs, size: usize) -> Vec<std::ops::Range<usize>> {
    runs.iter().map(|run| run.start * size..run.end * size).collect()
}

pub(super) fn decode_lists(
    codec: &Codec,
    buffers: &[&[u8]],
    count: usize,
    runs: Runs,
    sink: &mut Sink,
) -> Result<()> {
    let (Codec::FixedList { size, nulls, item }, Sink::FixedList(list)) = (codec, sink) else {
        return Err(mismatch());
    };
    let count = count.checked_mul(*size).filter(|_| *size == list.size).ok_or_else(mismatch)?;
    let runs = scaled(runs, *size);
    let mut buffers = buffers;
    if *nulls {
        let bitmap = buffers.split_off_first().ok_or_else(mismatch)?;
        list.pad_validity();
        scratch::with(|flags| {
            flat::decode_bits(bitmap, count, &runs, flags)?;
            list.validity.extend(flags.as_slice().iter().map(|&flag| flag != 0))
        })?;
    }
    item.decode_chunk(buffers, count, &runs, &mut list.items)
}

pub(super) fn decode_list(codec: &Codec, value: &[u8], sink: &mut Sink) -> Result<()> {
    let (mut value, mut buffers, mut items, mut layer) = (Cursor(value), Vec::new(), 1usize, codec);
    while let Codec::FixedList { size, nulls, item } = layer {
        items = items.saturating_mul(*size);
        if *nulls {
            buffers.push(value.take(items.div_ceil(8))?);
        }
        layer = item;
    }
    buffers.push(value.0);
    decode_lists(codec, &buffers, 1, std::slice::from_ref(&(0..1)), sink)
}

pub(super) fn verbatim<'s>(
    codec: &Codec,
    value_len: usize,
    sink: &'s mut Sink,
) -> Option<&'s mut ByteBuf> {
    match (codec, sink) {
        (Codec::FixedList { size, nulls: false, item }, Sink::FixedList(list))
            if *size == list.size && value_len.is_multiple_of(*size) =>
        {
            item.verbatim(value_len / size, &mut list.items)
        }
        _ => None,
    }
}

pub(super) fn decode_structs(
    fields: &[(Codec, Frame)],
    bytes: &[u8],
    count: usize,
    runs: Runs,
    sink: &mut Sink,
) -> Result<()> {
    let width = |(_, frame): &(Codec, Frame)| match frame {
        Frame::Fixed(width) => Some(*width),
        Frame::Prefixed(_) => None,
    };
    let width = fields
        .iter()
        .map(width)
        .sum::<Option<usize>>()
        .filter(|&width| width > 0)
        .ok_or_else(mismatch)?;
    if bytes.len() / width < count {
        return Err(wrong_size());
    }
    let mut rows =
        runs.iter().flat_map(|run| bytes[run.start * width..run.end * width].chunks(width));
    rows.try_for_each(|row| decode_struct(fields, row, sink))
}

pub(super) fn decode_struct(
    fields: &[(Codec, Frame)],
    value: &[u8],
    sink: &mut Sink,
) -> Result<()> {
    let children = match sink {
        Sink::Struct(children) if children.len() == fields.len() => children,
        _ => return Err(mismatch()),
    };
    let mut value = Cursor(value);
    for ((codec, frame), child) in fields.iter().zip(children) {
        let len = match *frame {
            Frame::Fixed(width) => width,
            Frame::Prefixed(width) => value.size(width)?,
        };
        codec.decode_value(value.take(len)?, child)?;
    }
    if value.0.is_empty() { Ok(()) } else { Err(wrong_size()) }
}
