//! The tree of encodings of one leaf page, and reading chosen rows through it.

use std::{
    ops::Range,
    slice,
    sync::{Arc, OnceLock},
};

use arrow_schema::DataType;

use super::{
    messages::{ArrayEncoding, Kind, Nullable},
    stored::{Ends, Flat, Input, Plan, Runs, count, new_offsets, scale},
};
use crate::{
    Error, Result,
    bytes::number,
    codec::{fsst::Symbols, mismatch},
    container::Page,
    decode::{Items, Sink, Validity},
    lazy::get_or_load,
};

#[derive(Debug)]
pub(super) enum Encoding {
    AllNull,
    /// A validity bitmap over values that have no nulls of their own.
    Masked(Flat, Box<Encoding>),
    Flat(Flat),
    /// Rows of a struct, and the width of each field in them.
    Packed(Flat, Vec<usize>),
    Lists(u64, Box<Encoding>),
    Binary(Binary),
    /// Strings that all have the same length.
    EqualStrings(u64, Flat),
    Fsst(Box<Symbols>, Binary),
    Dictionary(Box<Dictionary>),
}

#[derive(Debug)]
pub(super) struct Binary {
    ends: Ends,
    bytes: Flat,
}

#[derive(Debug)]
pub(super) struct Dictionary {
    keys: Flat,
    /// 1 where the column is of plain strings, for which the key 0 is null.
    first_key: usize,
    items: Encoding,
    count: u64,
    /// The items that are not null, and the place among them that each key stands for.
    loaded: OnceLock<(Arc<Items>, Vec<Option<u32>>)>,
}

/// The bytes in a value of a packed struct, or of one of its fields.
fn packed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::FixedSizeBinary(width) => Some(*width as usize),
        DataType::FixedSizeList(item, width) => {
            Some(packed_width(item.data_type())? * *width as usize)
        }
        _ => data_type.primitive_width(),
    }
}

impl Encoding {
    /// Parses the encoding of values of `data_type`.
    pub fn parse(
        message: Option<Box<ArrayEncoding>>,
        data_type: &DataType,
        page: &Page,
    ) -> Result<Self> {
        let Some(kind) = message.and_then(|message| message.kind) else {
            return Err(Error::unsupported("the page has an encoding that 2.0 writers do not use"));
        };
        Ok(match (kind, data_type) {
            (Kind::Nullable(Nullable { none: Some(none), .. }), _) => {
                Self::parse(none.values, data_type, page)?
            }
            (Kind::Nullable(Nullable { some: Some(some), .. }), _) => {
                let values = Self::parse(some.values, data_type, page)?;
                Self::Masked(Flat::parse(some.validity, &[1], page)?, Box::new(values))
            }
            (Kind::Nullable(Nullable { all: Some(()), .. }), _) => Self::AllNull,
            (flat @ Kind::Flat(_), _) => Self::Flat(Flat::parse(flat.inner(), &[], page)?),
            (Kind::PackedStruct(packed), DataType::Struct(fields))
                if packed.children.len() == fields.len() =>
            {
                let widths = fields.iter().map(|field| packed_width(field.data_type()));
                let widths = widths.collect::<Option<Vec<_>>>().ok_or_else(mismatch)?;
                Self::Packed(
                    Flat::new(8 * widths.iter().sum::<usize>() as u64, packed.buffer, page)?,
                    widths,
                )
            }
            (Kind::FixedSizeList(list), DataType::FixedSizeList(item, _)) => {
                let items = Self::parse(list.items, item.data_type(), page)?;
                Self::Lists(list.width.into(), Box::new(items))
            }
            (Kind::Binary(binary), _) => {
                let flat = Flat::parse(binary.ends, &[64], page)?;
                let ends = Ends::new(flat, binary.null_adjustment)?;
                Self::Binary(Binary { ends, bytes: Flat::parse(binary.bytes, &[8], page)? })
            }
            (Kind::FixedSizeBinary(equal), _) => {
                Self::EqualStrings(equal.width.into(), Flat::parse(equal.bytes, &[], page)?)
            }
            (Kind::Fsst(fsst), _) => match Self::parse(fsst.codes, data_type, page)? {
                Self::Binary(codes) => match Symbols::parse(&fsst.table)? {
                    Some(symbols) => Self::Fsst(Box::new(symbols), codes),
                    None => Self::Binary(codes),
                },
                _ => return Err(mismatch()),
            },
            (Kind::Dictionary(_), DataType::Dictionary(_, values)) if values.is_null() => {
                Self::AllNull
            }
            (Kind::Dictionary(dictionary), _) => {
                let (first_key, item_type) = match data_type {
                    DataType::Dictionary(_, values) => (0, values.as_ref()),
                    plain => (1, plain),
                };
                let items = Self::parse(dictionary.items, item_type, page)?;
                if matches!(items, Self::Dictionary(_)) {
                    return Err(mismatch());
                }
                Self::Dictionary(Box::new(Dictionary {
                    keys: Flat::parse(dictionary.keys, &[8, 16, 32, 64], page)?,
                    first_key,
                    items,
                    count: dictionary.count.into(),
                    loaded: OnceLock::new(),
                }))
            }
            _ => return Err(mismatch()),
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::AllNull => "constant",
            Self::Masked(_, inner) | Self::Lists(_, inner) => inner.name(),
            Self::Flat(_) | Self::EqualStrings(..) => "flat",
            Self::Packed(..) => "packed",
            Self::Binary(binary) if binary.bytes.compression.is_some() => "variable compressed",
            Self::Binary(_) => "variable",
            Self::Fsst(..) => "FSST",
            Self::Dictionary(_) => "dictionary",
        }
    }

    /// Asks for the next ranges that reading `runs` needs.
    pub fn plan(&self, input: Input, runs: &Runs, plan: &mut Plan) -> Result<()> {
        match self {
            Self::AllNull => Ok(()),
            Self::Masked(validity, values) => {
                validity.plan(input.page, runs, plan)?;
                values.plan(input, runs, plan)
            }
            Self::Flat(flat) | Self::Packed(flat, _) => flat.plan(input.page, runs, plan).map(drop),
            Self::Lists(width, items) => items.plan(input, &scale(runs, *width)?, plan),
            Self::EqualStrings(width, bytes) => {
                bytes.plan(input.page, &equal_runs(runs, *width, bytes)?, plan).map(drop)
            }
            Self::Binary(binary) | Self::Fsst(_, binary) => {
                if binary.ends.plan(input.page, runs, plan)? {
                    let spans = binary.ends.read(
                        input,
                        runs,
                        &mut new_offsets()?,
                        &mut Validity::default(),
                    )?;
                    binary.bytes.plan(input.page, &spans, plan)?;
                }
                Ok(())
            }
            Self::Dictionary(dictionary) => {
                if dictionary.loaded.get().is_none() {
                    dictionary.items.plan(input, slice::from_ref(&(0..dictionary.count)), plan)?;
                }
                dictionary.keys.plan(input.page, runs, plan).map(drop)
            }
        }
    }

    /// Appends the values of `runs`, and their validity.
    pub fn read(
        &self,
        input: Input,
        runs: &Runs,
        out: &mut Sink,
        validity: &mut Validity,
    ) -> Result<()> {
        match self {
            Self::AllNull => push_nulls(count(runs)?, out, validity),
            Self::Dictionary(dictionary) => dictionary.read(input, runs, out, validity),
            Self::Binary(binary) => {
                let strings = out.strings()?;
                let spans = binary.ends.read(input, runs, &mut strings.ends, validity)?;
                binary.bytes.read(input, &spans, &mut strings.bytes)
            }
            Self::Fsst(symbols, binary) => {
                let (mut offsets, strings) = (new_offsets()?, out.strings()?);
                let codes = binary
                    .bytes
                    .read_new(input, &binary.ends.read(input, runs, &mut offsets, validity)?)?;
                offsets.typed::<u64>().windows(2).try_for_each(|span| {
                    symbols
                        .decode_one(&codes.as_slice()[span[0] as usize..span[1] as usize], strings)
                })
            }
            Self::Masked(mask, values) => {
                validity.extend(mask.read_bits(input, runs)?.into_iter())?;
                values.read_unmasked(input, runs, out)
            }
            _ => {
                validity.push_valid(count(runs)?);
                self.read_unmasked(input, runs, out)
            }
        }
    }

    /// Appends values, and leaves their validity to the caller.
    fn read_unmasked(&self, input: Input, runs: &Runs, out: &mut Sink) -> Result<()> {
        match (self, out) {
            (Self::Flat(flat), out) if flat.bits == 1 => {
                out.booleans()?.extend(flat.read_bits(input, runs)?.into_iter().map(u8::from))
            }
            (Self::Flat(flat), out) => flat.read(input, runs, out.fixed(flat.bits as usize / 8)?),
            (Self::Lists(width, items), Sink::FixedList(list)) if *width == list.size as u64 => {
                list.pad_validity();
                items.read(input, &scale(runs, *width)?, &mut list.items, &mut list.validity)
            }
            (Self::Packed(flat, widths), Sink::Struct(fields)) if fields.len() == widths.len() => {
                let (rows, mut at) = (flat.read_new(input, runs)?, 0);
                for (field, &width) in fields.iter_mut().zip(widths) {
                    let mut rows = rows.as_slice().chunks_exact(flat.bits as usize / 8);
                    rows.try_for_each(|row| field.push_flat(&row[at..at + width], width))?;
                    at += width;
                }
                Ok(())
            }
            (Self::EqualStrings(width, flat), out) => {
                let (bytes, strings) =
                    (flat.read_new(input, &equal_runs(runs, *width, flat)?)?, out.strings()?);
                bytes
                    .as_slice()
                    .chunks_exact(*width as usize)
                    .try_for_each(|value| strings.push(value))
            }
            _ => Err(mismatch()),
        }
    }
}

fn push_nulls(count: usize, out: &mut Sink, validity: &mut Validity) -> Result<()> {
    out.push_blanks(count)?;
    validity.extend(std::iter::repeat_n(false, count))
}

/// Runs of strings of `width` bytes, in the units of `flat`: bytes or whole strings.
fn equal_runs(runs: &Runs, width: u64, flat: &Flat) -> Result<Vec<Range<u64>>> {
    match flat.bits {
        8 if width > 0 => scale(runs, width),
        bits if bits == 8 * width => Ok(runs.to_vec()),
        _ => Err(mismatch()),
    }
}

impl Dictionary {
    fn load(&self, input: Input, like: &Sink) -> Result<(Arc<Items>, Vec<Option<u32>>)> {
        let (mut all, mut validity) = (like.for_items()?, Validity::default());
        // Null items take no room in a file, so their number cannot be trusted.
        let count = if matches!(self.items, Encoding::AllNull) { 0 } else { self.count };
        self.items.read(input, slice::from_ref(&(0..count)), &mut all, &mut validity)?;
        let (mut kept, mut items) = (Vec::new(), Arc::new(all.into_items()?));
        let mut places = vec![None; self.first_key];
        // The message counts its items in 32 bits.
        for item in 0..items.count() {
            places.push(validity.get(item).then_some(kept.len() as u32));
            kept.extend(validity.get(item).then_some(item as u32));
        }
        if kept.len() < items.count() {
            let mut present = like.for_items()?;
            present.gather(&items, &kept)?;
            items = Arc::new(present.into_items()?);
        }
        input.file.note_memory(items.memory(like) + size_of_val(&places[..]));
        Ok((items, places))
    }

    fn read(
        &self,
        input: Input,
        runs: &Runs,
        out: &mut Sink,
        validity: &mut Validity,
    ) -> Result<()> {
        let (items, places) = get_or_load(&self.loaded, || self.load(input, out))?;
        let keys = self.keys.read_new(input, runs)?;
        let keys = keys.as_slice().chunks_exact(self.keys.bits as usize / 8);
        if items.count() == 0 {
            return push_nulls(keys.len(), out, validity);
        }
        let (mut indices, mut inside) = (Vec::with_capacity(keys.len()), true);
        validity.extend(keys.map(|key| {
            let place = places.get(number(key) as usize).copied();
            inside &= place.is_some();
            indices.push(place.flatten().unwrap_or(0));
            place.flatten().is_some()
        }))?;
        if inside {
            out.gather(items, &indices)
        } else {
            Err(Error::corrupt("a key lies outside its dictionary"))
        }
    }
}
