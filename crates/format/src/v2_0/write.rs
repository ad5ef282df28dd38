//! Writing 2.0 pages, in the version's plain encodings.

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::DataType;
use prost::Message;

use super::{
    NULL_BLOB_POSITION,
    messages::{self, ArrayEncoding, BufferName, Kind, NoNulls, Nullable, SomeNulls},
};
use crate::{
    Error, ErrorKind, Field, Result,
    bytes::put_number,
    codec::pack_bits,
    container::{Grain, NewBuffer, NewColumn, NewPage},
    decode::key_capacity,
    encode::{
        Values,
        dictionary::Dictionary,
        slots::{Slots, Valid},
    },
    zones,
};

/// A `ColumnEncoding` of `blob` around the plain one.
const BLOB_COLUMN: [u8; 6] = [0x1A, 4, 0x0A, 2, 0x0A, 0];

/// The next pages of each of the field's `column_owners`, from slices of the input.
pub(crate) fn encode(field: &Field, arrays: &[ArrayRef]) -> Result<Vec<NewColumn>> {
    let mut columns = Vec::new();
    descend(field, &Slots::of(arrays), true, &mut columns).map(|()| columns)
}

/// `is_flat` says that each of the file's rows has one slot.
fn descend(
    field: &Field,
    slots: &Slots,
    is_flat: bool,
    columns: &mut Vec<NewColumn>,
) -> Result<()> {
    let (valid, stored, name) = (slots.validity(None)?, field.stored_type()?, &field.name);
    let (valid, mut page) = (valid.as_ref(), PageWriter::default());
    if valid.is_some() && !field.nullable {
        return Err(Error::invalid(format!("{name:?} is not nullable, but has nulls")));
    }
    if valid.is_some() && field.is_struct() && !field.is_blob_v1() {
        return Err(Error::unsupported(format!(
            "struct {name:?} has a null, which file version 2.0 cannot store; use 2.1 or later"
        )));
    }
    let column = |pages| NewColumn { pages, ..NewColumn::default() };
    match &stored {
        DataType::Struct(_) if field.is_packed() => {
            let kind = page.packed(Values::gather(slots, valid, &stored)?, slots.len, valid)?;
            let encoding = field.is_blob_v1().then(|| BLOB_COLUMN.to_vec());
            columns.push(NewColumn { encoding, ..column(vec![page.finish(kind, slots.len)]) });
        }
        DataType::Struct(_) => {
            columns.push(column(vec![page.finish(Kind::Struct(()), slots.len)]));
            for (index, child) in field.children.iter().enumerate() {
                descend(child, &slots.field(index)?, is_flat, columns)?;
            }
        }
        DataType::List(_) | DataType::LargeList(_) => {
            let mut ends = Vec::with_capacity(slots.len);
            let items = slots.items(valid, Some(&mut ends))?;
            let (ends, null_adjustment) = page.ends(ends.into_iter(), items.len, valid);
            let kind = Kind::List(messages::Offsets {
                ends: ends.inner(),
                null_adjustment,
                items: items.len as u64,
            });
            columns.push(column(vec![page.finish(kind, slots.len)]));
            descend(&field.children[0], &items, false, columns)?;
        }
        _ if slots.len == 0 => columns.push(column(Vec::new())),
        DataType::Dictionary(key, values) => {
            columns.push(column(dictionary_pages(slots, key, values)?))
        }
        _ => {
            let mut values = Values::gather(slots, valid, &stored)?;
            if matches!(values, Values::Fixed { .. }) {
                values.join();
            }
            let zones = is_flat.then(|| zones::describe(&stored, slots.len, valid, &values, None));
            let kind = page.values(values, valid)?;
            let pages = vec![page.finish(kind, slots.len)];
            columns.push(NewColumn { zones: zones.unwrap_or_default(), ..column(pages) });
        }
    }
    Ok(())
}

/// One page if the keys can number all the items, and a null after them; else several.
fn dictionary_pages(slots: &Slots, key: &DataType, stored: &DataType) -> Result<Vec<NewPage>> {
    let valid = slots.validity(None)?;
    let (has_null, width) = (valid.is_some(), key.primitive_width().unwrap_or(8));
    let Dictionary { mut items, mut count, mut indices } = match valid.as_ref() {
        Some(valid) if valid.count_set_bits() == 0 => {
            let items = Values::gather(&Slots::default(), None, stored)?;
            Dictionary { items, count: 0, indices: vec![0; slots.len] }
        }
        valid => match Dictionary::of_categories(slots, valid, (key, stored), slots.len > 1) {
            Ok(dictionary) if dictionary.count + usize::from(has_null) <= key_capacity(key) => {
                dictionary
            }
            Err(error) if error.kind() != ErrorKind::Overflow || slots.len == 1 => {
                return Err(error);
            }
            _ => {
                let pages = halves(slots).map(|half| dictionary_pages(&half, key, stored));
                return Ok(pages
                    .into_iter()
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect());
            }
        },
    };
    // From here `count` is within `key_capacity`, and so fits 32 bits.
    if let Some(valid) = &valid {
        (!valid).set_indices().for_each(|slot| indices[slot] = count as u32);
        match &mut items {
            Values::Booleans(bytes) => bytes.push(0),
            Values::Fixed { width, parts } => parts.push(vec![0u8; *width].into()),
            Values::Strings { values, .. } => values.push(&[]),
            _ => {}
        }
        count += 1;
    }
    let (mut keys, mut page) = (Vec::with_capacity(slots.len * width), PageWriter::default());
    indices.into_iter().for_each(|index| put_number(&mut keys, index as usize, width));
    let valid_items = has_null.then(|| BooleanBuffer::collect_bool(count, |item| item + 1 < count));
    let kind = Kind::Dictionary(messages::Dictionary {
        keys: no_nulls(page.flat(vec![keys.into()], 8 * width)).inner(),
        items: page.values(items, valid_items.as_ref())?.inner(),
        count: count as u32,
    });
    Ok(vec![page.finish(kind, slots.len)])
}

fn halves<'a>(slots: &Slots<'a>) -> [Slots<'a>; 2] {
    let [mut first, mut second] = [Slots::default(), Slots::default()];
    for run in &slots.runs {
        let cut = run.range.start + run.range.len().min(slots.len / 2 - first.len);
        first.push(run.array, run.range.start..cut);
        second.push(run.array, cut..run.range.end);
    }
    [first, second]
}

fn no_nulls(values: Kind) -> Kind {
    Kind::Nullable(Nullable {
        none: Some(NoNulls { values: values.inner() }),
        ..Nullable::default()
    })
}

/// The width and the bytes of one field of a packed struct.
fn packed_field<'v>(values: &'v Values) -> Result<(usize, &'v [u8])> {
    match values {
        Values::Fixed { width, parts } => Ok((*width, &parts[0])),
        Values::FixedList { size, items, .. } => {
            packed_field(items).map(|(width, bytes)| (size * width, bytes))
        }
        _ => Err(Error::unsupported("file version 2.0 packs only fields of a fixed width")),
    }
}

#[derive(Default)]
struct PageWriter {
    buffers: Vec<NewBuffer>,
}

impl PageWriter {
    fn finish(self, kind: Kind, rows: usize) -> NewPage {
        let encoding = ArrayEncoding::from(kind).encode_to_vec();
        NewPage { rows: rows as u64, encoding, buffers: self.buffers }
    }

    fn buffer(&mut self, parts: Vec<Buffer>, stride: usize) -> Option<BufferName> {
        self.buffers.push(NewBuffer::new(parts, Grain::of_values(stride)));
        Some(BufferName { index: self.buffers.len() as u32 - 1, scope: 0 })
    }

    fn flat(&mut self, parts: Vec<Buffer>, bits: usize) -> Kind {
        let buffer = self.buffer(parts, bits / 8);
        Kind::Flat(messages::Flat { bits: bits as u64, buffer, compression: None })
    }

    /// End offsets that finish at `total`, and the adjustment that marks the nulls among them.
    fn ends(
        &mut self,
        ends: impl Iterator<Item = usize>,
        total: usize,
        valid: Valid,
    ) -> (Kind, u64) {
        let (adjustment, mut ends) =
            (total as u64 + 1, ends.map(|end| end as u64).collect::<Vec<_>>());
        if let Some(valid) = valid {
            (!valid).set_indices().for_each(|slot| ends[slot] += adjustment);
        }
        (no_nulls(self.flat(vec![Buffer::from_vec(ends)], 64)), adjustment)
    }

    fn strings(&mut self, values: &[&[u8]], valid: Valid) -> Kind {
        let (bytes, mut end) = (values.concat(), 0);
        let ends = values.iter().map(|value| {
            end += value.len();
            end
        });
        let (ends, null_adjustment) = self.ends(ends, bytes.len(), valid);
        let bytes = self.flat(vec![bytes.into()], 8).inner();
        Kind::Binary(messages::Binary { ends: ends.inner(), bytes, null_adjustment })
    }

    fn values(&mut self, values: Values, valid: Valid) -> Result<Kind> {
        let all_null = Kind::Nullable(Nullable { all: Some(()), ..Nullable::default() });
        let values = match values {
            Values::Strings { values, .. } => return Ok(self.strings(&values, valid)),
            Values::Nothing => return Ok(all_null),
            _ if valid.is_some_and(|valid| valid.count_set_bits() == 0) => return Ok(all_null),
            Values::Booleans(flags) => {
                let mut bits = Vec::new();
                pack_bits(&flags, &mut bits);
                self.flat(vec![bits.into()], 1)
            }
            Values::Fixed { width, parts } => self.flat(parts, 8 * width),
            Values::FixedList { size, valid, items } => {
                let items = self.values(*items, valid.as_ref())?.inner();
                Kind::FixedSizeList(messages::FixedSizeList { width: size as u32, items })
            }
            Values::Coded { .. } | Values::Struct(_) => {
                return Err(Error::unsupported("file version 2.0 cannot store this type"));
            }
        };
        let Some(valid) = valid else { return Ok(no_nulls(values)) };
        let validity = self.flat(vec![valid.sliced()], 1).inner();
        let some = Some(SomeNulls { validity, values: values.inner() });
        Ok(Kind::Nullable(Nullable { some, ..Nullable::default() }))
    }

    /// Only the descriptors of blobs can have nulls.
    fn packed(&mut self, mut values: Values, rows: usize, valid: Valid) -> Result<Kind> {
        values.join();
        let Values::Struct(fields) = &values else {
            return Err(Error::unsupported("a packed struct must have fields"));
        };
        let fields = fields.iter().map(packed_field).collect::<Result<Vec<_>>>()?;
        let stride: usize = fields.iter().map(|(width, _)| width).sum();
        let mut bytes = Vec::<u8>::with_capacity(rows * stride);
        for row in 0..rows {
            match valid.is_none_or(|valid| valid.value(row)) {
                true => fields
                    .iter()
                    .for_each(|&(width, field)| bytes.extend(&field[row * width..][..width])),
                false => bytes.extend([NULL_BLOB_POSITION, 0].map(u64::to_le_bytes).as_flattened()),
            }
        }
        let child = |(width, _): &(usize, &[u8])| {
            let buffer = Some(BufferName::default());
            no_nulls(Kind::Flat(messages::Flat {
                bits: 8 * *width as u64,
                buffer,
                compression: None,
            }))
            .into()
        };
        let (children, buffer) =
            (fields.iter().map(child).collect(), self.buffer(vec![bytes.into()], stride));
        Ok(Kind::PackedStruct(messages::PackedStruct { children, buffer }))
    }
}
