//! Writing a full-zip page. `page::full_zip` draws its bytes.

use arrow_buffer::Buffer;

use super::{Values, choose::Choice, levels::Levels, page::Laid};
use crate::{
    Result,
    bytes::put_number,
    codec::{Codec, Frame},
    container::{Grain, NewBuffer},
    limits::{BUFFER_BYTES, exceeded},
    page::{
        control_width,
        message::{FullZipLayout, LayoutKind},
    },
};

/// The input's own buffers, where they are already what the page would hold.
fn verbatim<'v>(values: &'v Values) -> Option<&'v [Buffer]> {
    match values {
        Values::Fixed { parts, .. } => Some(parts),
        Values::FixedList { valid: None, items, .. } => verbatim(items),
        _ => None,
    }
}

pub(super) fn encode(choice: Choice, rows: usize, levels: &Levels) -> Result<Laid> {
    let Choice { mut values, mut codec, .. } = choice;
    if let Codec::Bits = codec {
        codec = Codec::Flat(1);
    }
    let bits = |max: u16| u16::BITS - max.leading_zeros();
    let (rep_bits, def_bits, frame) =
        (bits(levels.layers.max_rep), bits(levels.layers.max_def), codec.frame());
    let (control, entries) = (control_width(rep_bits + def_bits), rows.max(levels.rep.len()));
    let too_many = |_| exceeded("over 2^32 values");
    let (value_bits, length_bits) = frame.bits();
    let layout = FullZipLayout {
        rep_bits,
        def_bits,
        value_bits,
        length_bits,
        entries: entries.try_into().map_err(too_many)?,
        values: levels.layers.visible(&levels.def, entries).try_into().map_err(too_many)?,
        codec: Some(codec.message()),
        layers: levels.layers.numbers(),
    };
    if let (Some(parts), 0, Frame::Fixed(width)) = (verbatim(&values), control, frame) {
        return Ok((
            LayoutKind::FullZip(layout),
            vec![NewBuffer::new(parts.to_vec(), Grain::of_values(width))],
        ));
    }
    values.join();
    let (mut bytes, mut starts, mut value) = (Vec::new(), Vec::with_capacity(rows + 1), 0);
    if let Frame::Fixed(width) = frame {
        bytes.reserve(entries * control + layout.values as usize * width);
    }
    for entry in 0..entries {
        let [rep, def] =
            [&levels.rep, &levels.def].map(|levels| levels.get(entry).copied().unwrap_or(0));
        if rep == levels.layers.max_rep {
            starts.push(bytes.len());
        }
        put_number(&mut bytes, usize::from(rep) << def_bits | usize::from(def), control);
        if def <= levels.layers.max_visible() {
            if def == 0 || matches!(frame, Frame::Fixed(_)) {
                codec.encode_values(&values, value..value + 1, &mut bytes)?;
            }
            value += 1;
        }
    }
    starts.push(bytes.len());
    if bytes.len() > BUFFER_BYTES {
        return Err(exceeded("over 8 GiB in one field, as it would be stored"));
    }
    let buffers = match frame {
        Frame::Fixed(width) if levels.rep.is_empty() => {
            vec![NewBuffer::new(vec![Buffer::from_vec(bytes)], Grain::of_values(control + width))]
        }
        _ => indexed(bytes, &starts),
    };
    Ok((LayoutKind::FullZip(layout), buffers))
}

fn indexed(bytes: Vec<u8>, starts: &[usize]) -> Vec<NewBuffer> {
    let width =
        [1, 2, 4].into_iter().find(|width| bytes.len() as u64 >> (8 * width) == 0).unwrap_or(8);
    let mut index = Vec::with_capacity(starts.len() * width);
    starts.iter().for_each(|&start| put_number(&mut index, start, width));
    // A take reads whole blocks, so they are a fraction of a typical row.
    let block = (bytes.len() / starts.len() / 4).next_power_of_two().clamp(1 << 10, 32 << 10);
    let buffer =
        |bytes: Vec<u8>, block| NewBuffer::new(vec![Buffer::from_vec(bytes)], Grain::Blocks(block));
    vec![buffer(bytes, block), buffer(index, 1 << 10)]
}
