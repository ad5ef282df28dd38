//! One leaf's values for one page, in the few shapes that codecs know.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer};
use arrow_schema::DataType;

use super::slots::{Run, Slots, Valid, fixed_bytes, repeated, unexpected};
use crate::{Error, Result, simd::by_width};

#[derive(Debug)]
pub(crate) enum Values<'a> {
    /// Of the null type, or structs without fields.
    Nothing,
    /// A byte each.
    Booleans(Vec<u8>),
    /// Slices of the input where possible. Codecs need them [joined](Self::join).
    Fixed {
        width: usize,
        parts: Vec<Buffer>,
    },
    /// `width` is that of an offset.
    Strings {
        width: usize,
        values: Vec<&'a [u8]>,
    },
    /// Strings after FSST or general compression. `ends` starts with 0.
    Coded {
        bytes: Vec<u8>,
        ends: Vec<usize>,
    },
    /// `valid` is that of the items, and is absent unless a list that is itself valid has a null.
    FixedList {
        size: usize,
        valid: Option<BooleanBuffer>,
        items: Box<Values<'a>>,
    },
    Struct(Vec<Values<'a>>),
}

pub(super) fn null_count(valid: Valid) -> usize {
    valid.map_or(0, |valid| valid.len() - valid.count_set_bits())
}

pub(super) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

impl<'a> Values<'a> {
    /// The values of `slots` as the type `stored`, which is not a dictionary.
    pub fn gather(slots: &Slots<'a>, valid: Valid, stored: &DataType) -> Result<Self> {
        Ok(match stored {
            DataType::Null => Self::Nothing,
            DataType::Struct(fields) if fields.is_empty() => Self::Nothing,
            DataType::Boolean => Self::Booleans(booleans(slots, valid)?),
            DataType::Utf8 | DataType::Binary | DataType::LargeUtf8 | DataType::LargeBinary => {
                let mut arrays = slots.runs.iter().filter_map(|run| run.array);
                if let Some(bytes) = arrays.find(|array| {
                    is_text(stored) && !is_text(array.data_type()) && !array.data_type().is_null()
                }) {
                    return Err(unexpected(bytes, "a string"));
                }
                let width = if matches!(stored, DataType::Utf8 | DataType::Binary) { 4 } else { 8 };
                Self::Strings { width, values: slots.strings(valid)? }
            }
            DataType::FixedSizeList(item, size) => {
                let size = *size as usize;
                let (slots, above) =
                    (slots.fixed_items(valid, size)?, valid.map(|valid| repeated(valid, size)));
                let own = slots.validity(above.as_ref())?;
                let items = Box::new(Self::gather(&slots, own.as_ref(), item.data_type())?);
                Self::FixedList {
                    size,
                    valid: own.filter(|own| null_count(Some(own)) > null_count(above.as_ref())),
                    items,
                }
            }
            DataType::Struct(fields) => {
                let field = |(i, field): (usize, &arrow_schema::FieldRef)| {
                    let slots = slots.field(i)?;
                    let values = Self::gather(&slots, valid, field.data_type())?;
                    if null_count(slots.validity(valid)?.as_ref()) > null_count(valid)
                        || values.has_null_items()
                    {
                        let name = field.name();
                        return Err(Error::invalid(format!(
                            "{name:?} has nulls, which a packed struct cannot hold"
                        )));
                    }
                    Ok(values)
                };
                Self::Struct(fields.iter().enumerate().map(field).collect::<Result<_>>()?)
            }
            _ => fixed(slots, valid, stored)?,
        })
    }

    pub fn of_width(width: usize, bytes: impl Into<Buffer>) -> Self {
        Self::Fixed { width, parts: vec![bytes.into()] }
    }

    pub fn has_null_items(&self) -> bool {
        matches!(self, Self::FixedList { valid, items, .. } if valid.is_some() || items.has_null_items())
    }

    /// Makes fixed-width values contiguous.
    pub fn join(&mut self) {
        match self {
            Self::Fixed { parts, .. } if parts.len() != 1 => {
                let mut whole = MutableBuffer::new(parts.iter().map(Buffer::len).sum());
                parts.iter().for_each(|part| whole.extend_from_slice(part.as_slice()));
                *parts = vec![whole.into()];
            }
            Self::FixedList { items, .. } => items.join(),
            Self::Struct(fields) => fields.iter_mut().for_each(Self::join),
            _ => {}
        }
    }

    /// The bytes of a range of booleans, of joined fixed-width values or of coded strings, or of
    /// a single string.
    #[inline]
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        match self {
            Self::Booleans(bytes) => &bytes[range],
            Self::Fixed { width, parts } => &parts[0][range.start * width..range.end * width],
            Self::Strings { values, .. } => values[range.start],
            Self::Coded { bytes, ends } => &bytes[ends[range.start]..ends[range.end]],
            _ => &[],
        }
    }
}

fn booleans(slots: &Slots, valid: Valid) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(slots.len);
    slots.stretches(valid, |array, range| {
        match array {
            None => bytes.resize(bytes.len() + range.len(), 0),
            Some(array) => {
                let bits =
                    array.as_boolean_opt().ok_or_else(|| unexpected(array, "a boolean"))?.values();
                bytes.extend(range.map(|i| u8::from(bits.value(i))));
            }
        }
        Ok(())
    })?;
    Ok(bytes)
}

fn fixed<'a>(slots: &Slots, valid: Valid, stored: &DataType) -> Result<Values<'a>> {
    let width = match stored {
        DataType::FixedSizeBinary(width) => Some(*width as usize),
        other => other.primitive_width(),
    };
    let width = width
        .filter(|&width| width > 0)
        .ok_or_else(|| Error::unsupported(format!("the type {stored} cannot be stored")))?;
    let part = |Run { array, range }: &Run| match array.filter(|array| !array.data_type().is_null())
    {
        None => Ok(MutableBuffer::from_len_zeroed(range.len() * width).into()),
        Some(array) => match fixed_bytes(array).filter(|_| array.data_type() == stored) {
            Some(bytes) => Ok(bytes.slice_with_length(range.start * width, range.len() * width)),
            None => Err(unexpected(array, &stored.to_string())),
        },
    };
    let parts: Vec<Buffer> = slots.runs.iter().map(part).collect::<Result<_>>()?;
    let Some(valid) = valid else { return Ok(Values::Fixed { width, parts }) };
    let mut bytes = MutableBuffer::new(slots.len * width);
    parts.iter().for_each(|part| bytes.extend_from_slice(part.as_slice()));
    by_width!(width, T => fill_nulls::<T>(bytes.typed_data_mut(), valid), else match width {
        16 => fill_nulls::<i128>(bytes.typed_data_mut(), valid),
        _ => (!valid).set_slices().for_each(|(start, end)| bytes[start * width..end * width].fill(0)),
    });
    Ok(Values::of_width(width, bytes))
}

/// Gives each null the value before it, which costs no codec a bit, a run or an entry.
fn fill_nulls<T: Copy + Default>(values: &mut [T], valid: &BooleanBuffer) {
    let mut last = valid.set_indices().next().map_or_else(T::default, |first| values[first]);
    for (values, bits) in values.chunks_mut(64).zip(valid.bit_chunks().iter_padded()) {
        for (i, value) in values.iter_mut().enumerate() {
            last = std::hint::select_unpredictable(bits >> i & 1 == 1, *value, last);
            *value = last;
        }
    }
}
