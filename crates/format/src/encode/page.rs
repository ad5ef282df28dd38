//! Encoding one leaf's rows as one page, in whichever layout suits them.

use arrow_schema::DataType;

use super::{
    Values, WriterOptions,
    choose::{self, Choice, Effort},
    dictionary::Dictionary,
    full_zip,
    levels::Levels,
    mini_block,
    slots::{Slots, Valid},
    values::null_count,
};
use crate::{
    Error, ErrorKind, Field, FileVersion, Result,
    bytes::put_number,
    codec::Codec,
    container::{NewBuffer, NewColumn, NewPage},
    limits::{CONSTANT_LEVELS, exceeded},
    page::{
        Layers, Meaning,
        message::{BlobLayout, ConstantLayout, LayoutKind, PageLayout},
    },
    zones,
};

/// A page's layout message and its buffers.
pub(super) type Laid = (LayoutKind, Vec<NewBuffer>);

pub(super) struct LeafPage<'p, 'a> {
    pub field: &'p Field,
    pub rows: usize,
    /// The plain size of those rows in all the file's columns.
    pub row_bytes: usize,
    /// Whether each of the file's rows has one slot.
    pub is_flat: bool,
    /// Whether an `Overflow` error would be answered with fewer rows.
    pub may_split: bool,
    pub levels: Levels,
    pub slots: &'p Slots<'a>,
    pub valid: Valid<'p>,
}

pub(super) fn encode(page: LeafPage, options: WriterOptions) -> Result<NewColumn> {
    let stored = page.field.stored_type()?;
    let (effort, count) = (Effort::of(&page, &stored, options), page.slots.len);
    let mut zones = Vec::new();
    let mut describe = |values: &Values, indices: Option<&[u32]>| {
        if page.is_flat {
            zones = zones::describe(&stored, count, page.valid, values, indices);
        }
    };
    let (kind, buffers) = match &stored {
        DataType::Struct(fields) if fields.is_empty() => hollow(&page.levels)?,
        _ if null_count(page.valid) == count && !page.field.is_blob_v1() => {
            describe(&Values::Nothing, None);
            valueless(&page.levels, effort)?
        }
        DataType::Dictionary(key, values) => {
            let dictionary =
                Dictionary::of_categories(page.slots, page.valid, (key, values), page.may_split)?;
            let choice = choose::indexed(dictionary, key.primitive_width(), effort)?;
            mini_block::encode(&choice, count, &page.levels, effort)?
        }
        _ => {
            let values = Values::gather(page.slots, page.valid, &stored)?;
            if page.field.is_blob_v1() {
                blob(values, count, &page.levels, effort)?
            } else {
                with_values(values, &page, effort, describe)?
            }
        }
    };
    let page = NewPage { rows: page.rows as u64, encoding: kind.into_bytes(), buffers };
    Ok(NewColumn { pages: vec![page], zones, encoding: None })
}

fn with_values(
    mut values: Values,
    page: &LeafPage,
    effort: Effort,
    describe: impl FnOnce(&Values, Option<&[u32]>),
) -> Result<Laid> {
    let (count, levels) = (page.slots.len, &page.levels);
    if matches!(values, Values::Fixed { width: ..choose::WIDE, .. }) {
        values.join();
    }
    if let Some(laid) = constant(&values, count, levels, effort) {
        describe(&values, None);
        return Ok(laid);
    }
    let choice = choose::encoding(values, count, levels, effort, describe)?;
    if choice.chunk_log.is_none() {
        return full_zip::encode(choice, page.rows, levels);
    }
    match mini_block::encode(&choice, count, levels, effort) {
        // One row has more null or empty lists in a stretch than a chunk has levels.
        Err(error) if error.kind() == ErrorKind::Overflow && !page.may_split => {
            let values = Values::gather(page.slots, page.valid, &page.field.stored_type()?)?;
            full_zip::encode(Choice::plain(values, None)?, page.rows, levels)
        }
        laid => laid,
    }
}

fn all_null() -> Laid {
    let layers = Layers::new([Meaning { nulls: true, ..Meaning::default() }]).numbers();
    (LayoutKind::Constant(ConstantLayout { layers, ..Default::default() }), Vec::new())
}

/// Structs without fields, which the format records as a column of nulls.
fn hollow(levels: &Levels) -> Result<Laid> {
    if levels.rep.is_empty() && levels.def.is_empty() {
        return Ok(all_null());
    }
    Err(Error::unsupported("Lance cannot hold a struct without fields that is null or in a list"))
}

fn valueless(levels: &Levels, effort: Effort) -> Result<Laid> {
    if levels.layers.layers.len() == 1 {
        return Ok(all_null());
    } else if levels.rep.len().max(levels.def.len()) as u64 > CONSTANT_LEVELS {
        return Err(exceeded("over 2^28 items in its lists, and no value among them"));
    }
    let mut layout = ConstantLayout { layers: levels.layers.numbers(), ..Default::default() };
    let mut buffers = Vec::new();
    let streams = [
        (&levels.rep, &mut layout.rep, &mut layout.rep_count),
        (&levels.def, &mut layout.def, &mut layout.def_count),
    ];
    for (stream, message, count) in streams {
        let (mut codec, mut block) = (Codec::Flat(2), Vec::new());
        if effort.version >= FileVersion::V2_2 && !stream.is_empty() {
            codec = choose::levels(stream, stream.len(), effort)?;
            (*message, *count) = (Some(codec.message()), stream.len() as u64);
        }
        codec.encode_fixed_block(bytemuck::cast_slice(stream), &mut block)?;
        buffers.push(NewBuffer::whole(block));
    }
    Ok((LayoutKind::Constant(layout), buffers))
}

/// The page, if all its values are the same short one. With levels a dictionary is smaller,
/// since a constant page keeps them uncompressed.
fn constant(values: &Values, count: usize, levels: &Levels, effort: Effort) -> Option<Laid> {
    if effort.version < FileVersion::V2_2 || !levels.rep.is_empty() || !levels.def.is_empty() {
        return None;
    }
    let mut layout = ConstantLayout { layers: levels.layers.numbers(), ..Default::default() };
    let mut buffers = Vec::new();
    match values {
        Values::Booleans(_) | Values::Fixed { width: ..=32, .. }
            if values.bytes(1..count) == values.bytes(0..count - 1) =>
        {
            layout.inline = Some(values.bytes(0..1).to_vec());
        }
        Values::Strings { width, values }
            if values[0].len() <= 1024 && values.iter().all(|value| *value == values[0]) =>
        {
            let (mut scalar, len) = (Vec::new(), values[0].len());
            for (number, width) in [(2, 4), (2 * width, 4), (len, 4), (0, *width), (len, *width)] {
                put_number(&mut scalar, number, width);
            }
            scalar.extend(values[0]);
            buffers.push(NewBuffer::whole(scalar));
        }
        _ => return None,
    }
    Some((LayoutKind::Constant(layout), buffers))
}

/// Version 1 blob descriptors, whose positions carry the levels of nulls.
fn blob(mut values: Values, count: usize, levels: &Levels, effort: Effort) -> Result<Laid> {
    values.join();
    let (Values::Struct(fields), []) = (&mut values, &levels.rep[..]) else {
        return Err(Error::unsupported(
            "version 1 blobs cannot be inside lists; use file version 2.2",
        ));
    };
    let number = |field: &Values, i: usize| crate::bytes::number(field.bytes(i..i + 1));
    let descriptor = |i: usize| match (levels.def.get(i), number(&fields[1], i)) {
        (Some(&def @ 1..), _) => (u64::from(def) << 16, 0),
        (_, 0) => (0, 0),
        (_, size) => (number(&fields[0], i), size),
    };
    let (positions, sizes): (Vec<u64>, Vec<u64>) = (0..count).map(descriptor).unzip();
    *fields = vec![Values::of_width(8, positions), Values::of_width(8, sizes)];
    let plain =
        Levels { layers: Layers::new([Meaning::default()]), rep: Vec::new(), def: Vec::new() };
    let (inner, buffers) =
        mini_block::encode(&Choice::plain(values, Some(8))?, count, &plain, effort)?;
    let inner = Some(Box::new(PageLayout { kind: Some(inner) }));
    Ok((LayoutKind::Blob(BlobLayout { inner, layers: levels.layers.numbers() }), buffers))
}
