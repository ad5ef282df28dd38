//! The slots of one field that go into a page, as runs of the input arrays.
//!
//! This is the one place that knows Arrow's forms of strings and lists. Nothing is cast or
//! concatenated, and what lies under a null is never looked at, so every form of the same values
//! gives the same bytes.

use std::ops::Range;

use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericByteViewArray, OffsetSizeTrait,
    cast::AsArray,
    downcast_primitive_array,
    types::{ByteArrayType, ByteViewType},
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, Buffer};
use arrow_schema::DataType;

use crate::{Error, Result, bytes::number};

/// Which slots hold a value; `None` if all do.
pub(crate) type Valid<'v> = Option<&'v BooleanBuffer>;

#[derive(Debug, Clone)]
pub(crate) struct Run<'a> {
    /// `None` for slots that the input does not have, under a null.
    pub array: Option<&'a dyn Array>,
    pub range: Range<usize>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Slots<'a> {
    pub runs: Vec<Run<'a>>,
    pub len: usize,
}

pub(crate) fn unexpected(array: &dyn Array, wanted: &str) -> Error {
    Error::invalid(format!("the data has type {} where {wanted} is due", array.data_type()))
}

fn out_of_bounds() -> Error {
    Error::invalid("the Arrow data is not valid: an offset, view or key is out of bounds")
}

/// The values of an array of fixed-width values other than booleans.
pub(crate) fn fixed_bytes(array: &dyn Array) -> Option<&Buffer> {
    downcast_primitive_array!(
        array => Some(array.values().inner()),
        DataType::FixedSizeBinary(_) => Some(array.as_fixed_size_binary().values()),
        _ => None
    )
}

/// The place in its dictionary of each slot of `range`, or `None` for a null key.
pub(crate) fn keys(
    array: &dyn Array,
    range: Range<usize>,
) -> Result<impl Iterator<Item = Result<Option<usize>>>> {
    let dictionary =
        array.as_any_dictionary_opt().ok_or_else(|| unexpected(array, "a dictionary"))?;
    let (keys, count, nulls) = (dictionary.keys(), dictionary.values().len(), array.nulls());
    let (bytes, width) =
        fixed_bytes(keys).zip(keys.data_type().primitive_width()).ok_or_else(out_of_bounds)?;
    Ok(range.map(move |i| match number(&bytes[i * width..][..width]) as usize {
        _ if nulls.is_some_and(|nulls| nulls.is_null(i)) => Ok(None),
        key if key < count => Ok(Some(key)),
        _ => Err(out_of_bounds()),
    }))
}

impl<'a> Slots<'a> {
    pub fn of(arrays: &'a [ArrayRef]) -> Self {
        let mut slots = Self::default();
        arrays.iter().for_each(|array| slots.push(Some(array.as_ref()), 0..array.len()));
        slots
    }

    pub fn push(&mut self, array: Option<&'a dyn Array>, range: Range<usize>) {
        self.len += range.len();
        match self.runs.last_mut() {
            _ if range.is_empty() => {}
            Some(last)
                if last.range.end == range.start
                    && last.array.zip(array).is_some_and(|(a, b)| std::ptr::addr_eq(a, b)) =>
            {
                last.range.end = range.end;
            }
            _ => self.runs.push(Run { array, range }),
        }
    }

    /// Which slots are valid here and in `above`.
    pub fn validity(&self, above: Valid) -> Result<Option<BooleanBuffer>> {
        if self.runs.iter().all(|run| run.array.is_some_and(|array| !array.is_nullable())) {
            return Ok(above.cloned());
        }
        let mut bits = BooleanBufferBuilder::new(self.len);
        for Run { array, range } in &self.runs {
            let Some(array) = array.filter(|array| !array.data_type().is_null()) else {
                bits.append_n(range.len(), false);
                continue;
            };
            let entries = array.as_any_dictionary_opt().map(|dictionary| dictionary.values());
            if let Some(entries) = entries.filter(|entries| entries.is_nullable()) {
                let is_valid = |key: usize| !entries.data_type().is_null() && entries.is_valid(key);
                keys(array, range.clone())?
                    .try_for_each(|key| key.map(|key| bits.append(key.is_some_and(is_valid))))?;
            } else if let Some(nulls) = array.nulls() {
                bits.append_packed_range(
                    nulls.offset() + range.start..nulls.offset() + range.end,
                    nulls.validity(),
                );
            } else {
                bits.append_n(range.len(), true);
            }
        }
        let own = bits.finish();
        let both = above.map_or_else(|| own.clone(), |above| above & &own);
        Ok(Some(both).filter(|both| both.count_set_bits() < both.len()))
    }

    /// Calls `visit` with stretches that are all valid (with their array) or all null (without).
    pub fn stretches(
        &self,
        valid: Valid,
        mut visit: impl FnMut(Option<&'a dyn Array>, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut first = 0;
        for Run { array, range } in &self.runs {
            let Some(valid) = valid else {
                visit(*array, range.clone())?;
                continue;
            };
            let mut done = 0;
            for (start, end) in
                valid.slice(first, range.len()).set_slices().chain([(range.len(), range.len())])
            {
                for (array, part) in [(None, done..start), (*array, start..end)] {
                    if !part.is_empty() {
                        visit(array, range.start + part.start..range.start + part.end)?;
                    }
                }
                done = end;
            }
            first += range.len();
        }
        Ok(())
    }

    /// The same slots of child `index` of a struct.
    pub fn field(&self, index: usize) -> Result<Self> {
        let child = |array: &'a dyn Array| {
            let column = array.as_struct_opt().and_then(|parent| parent.columns().get(index));
            column.map(AsRef::as_ref).ok_or_else(|| unexpected(array, "a struct"))
        };
        let run = |run: &Run<'a>| {
            Ok(Run { array: run.array.map(child).transpose()?, range: run.range.clone() })
        };
        Ok(Self { runs: self.runs.iter().map(run).collect::<Result<_>>()?, len: self.len })
    }

    /// The items of the valid lists. `ends`, if given, gets the end of each list among them.
    pub fn items(&self, valid: Valid, mut ends: Option<&mut Vec<usize>>) -> Result<Self> {
        let mut items = Self::default();
        self.stretches(valid, |array, range| match (array, ends.as_deref_mut()) {
            (Some(array), ends) => items.push_lists(array, range, ends),
            (None, ends) => {
                ends.into_iter().for_each(|ends| ends.resize(ends.len() + range.len(), items.len));
                Ok(())
            }
        })?;
        Ok(items)
    }

    /// The items of lists of exactly `size`, with blank slots for those of null lists.
    pub fn fixed_items(&self, valid: Valid, size: usize) -> Result<Self> {
        let (mut items, mut ends) = (Self::default(), Vec::new());
        self.stretches(valid, |array, range| {
            let Some(array) = array else {
                items.push(None, 0..range.len() * size);
                return Ok(());
            };
            if array
                .as_fixed_size_list_opt()
                .is_some_and(|list| list.value_length() as usize == size)
            {
                return items.push_lists(array, range, None);
            }
            ends.clear();
            ends.push(items.len);
            items.push_lists(array, range, Some(&mut ends))?;
            match ends.windows(2).map(|pair| pair[1] - pair[0]).find(|&len| len != size) {
                Some(len) => {
                    Err(Error::invalid(format!("a list has {len} items where {size} are due")))
                }
                None => Ok(()),
            }
        })?;
        Ok(items)
    }

    fn push_lists(
        &mut self,
        array: &'a dyn Array,
        range: Range<usize>,
        ends: Option<&mut Vec<usize>>,
    ) -> Result<()> {
        macro_rules! views {
            ($list:expr) => {{
                let spans =
                    $list.value_offsets()[range.clone()].iter().zip(&$list.value_sizes()[range]);
                self.push_spans(
                    $list.values(),
                    spans.map(|(start, len)| (start.as_usize(), len.as_usize())),
                    ends,
                )
            }};
        }
        match array.data_type() {
            DataType::List(_) => self.push_offsets(
                array.as_list::<i32>().values(),
                array.as_list::<i32>().offsets(),
                range,
                ends,
            ),
            DataType::LargeList(_) => self.push_offsets(
                array.as_list::<i64>().values(),
                array.as_list::<i64>().offsets(),
                range,
                ends,
            ),
            DataType::Map(..) => {
                self.push_offsets(array.as_map().entries(), array.as_map().offsets(), range, ends)
            }
            DataType::ListView(_) => views!(array.as_list_view::<i32>()),
            DataType::LargeListView(_) => views!(array.as_list_view::<i64>()),
            DataType::FixedSizeList(_, size) => {
                let (size, base) = (*size as usize, self.len);
                ends.into_iter()
                    .for_each(|ends| ends.extend((1..=range.len()).map(|row| base + row * size)));
                self.push_spans(
                    array.as_fixed_size_list().values(),
                    [(range.start * size, range.len() * size)].into_iter(),
                    None,
                )
            }
            _ => Err(unexpected(array, "a list")),
        }
    }

    fn push_offsets<O: OffsetSizeTrait>(
        &mut self,
        items: &'a dyn Array,
        offsets: &[O],
        range: Range<usize>,
        ends: Option<&mut Vec<usize>>,
    ) -> Result<()> {
        let offsets = &offsets[range.start..=range.end];
        let (start, base) = (offsets[0].as_usize(), self.len);
        self.push_spans(
            items,
            [(start, offsets[range.len()].as_usize().wrapping_sub(start))].into_iter(),
            None,
        )?;
        let Some(ends) = ends else { return Ok(()) };
        if !offsets.is_sorted() {
            return Err(out_of_bounds());
        }
        ends.extend(offsets[1..].iter().map(|end| base + end.as_usize() - start));
        Ok(())
    }

    fn push_spans(
        &mut self,
        items: &'a dyn Array,
        spans: impl Iterator<Item = (usize, usize)>,
        mut ends: Option<&mut Vec<usize>>,
    ) -> Result<()> {
        let count = items.len();
        for (start, len) in spans {
            if len > 0 {
                let end =
                    start.checked_add(len).filter(|&end| end <= count).ok_or_else(out_of_bounds)?;
                self.push(Some(items), start..end);
            }
            ends.iter_mut().for_each(|ends| ends.push(self.len));
        }
        Ok(())
    }

    /// Each slot's bytes, borrowed from the input; those of nulls are empty.
    pub fn strings(&self, valid: Valid) -> Result<Vec<&'a [u8]>> {
        let mut values: Vec<&[u8]> = Vec::with_capacity(self.len);
        self.stretches(valid, |array, range| {
            let Some(array) = array else {
                values.resize(values.len() + range.len(), &[]);
                return Ok(());
            };
            match array.data_type() {
                DataType::Utf8 => push_plain(array.as_string::<i32>(), range, &mut values),
                DataType::LargeUtf8 => push_plain(array.as_string::<i64>(), range, &mut values),
                DataType::Binary => push_plain(array.as_binary::<i32>(), range, &mut values),
                DataType::LargeBinary => push_plain(array.as_binary::<i64>(), range, &mut values),
                DataType::Utf8View => push_viewed(array.as_string_view(), range, &mut values),
                DataType::BinaryView => push_viewed(array.as_binary_view(), range, &mut values),
                _ => Err(unexpected(array, "a string or binary")),
            }
        })?;
        Ok(values)
    }

    /// The total length of the valid strings.
    pub fn string_bytes(&self, valid: Valid) -> Result<usize> {
        fn plain<O: OffsetSizeTrait>(offsets: &[O], range: Range<usize>) -> usize {
            offsets[range.end].as_usize().saturating_sub(offsets[range.start].as_usize())
        }
        let viewed = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum();
        let mut total = 0usize;
        self.stretches(valid, |array, range| {
            let Some(array) = array else { return Ok(()) };
            total = total.saturating_add(match array.data_type() {
                DataType::Utf8 => plain(array.as_string::<i32>().offsets(), range),
                DataType::LargeUtf8 => plain(array.as_string::<i64>().offsets(), range),
                DataType::Binary => plain(array.as_binary::<i32>().offsets(), range),
                DataType::LargeBinary => plain(array.as_binary::<i64>().offsets(), range),
                DataType::Utf8View => viewed(&array.as_string_view().views()[range]),
                DataType::BinaryView => viewed(&array.as_binary_view().views()[range]),
                _ => return Err(unexpected(array, "a string or binary")),
            });
            Ok(())
        })?;
        Ok(total)
    }
}

/// Appends what `find` gives for each of `places`, failing afterwards if any had nothing. A loop
/// without an exit is much the faster.
fn push_found<'a, P>(
    places: impl Iterator<Item = P>,
    find: impl Fn(P) -> Option<&'a [u8]>,
    values: &mut Vec<&'a [u8]>,
) -> Result<()> {
    let mut sound = true;
    values.extend(places.map(|place| {
        find(place).unwrap_or_else(|| {
            sound = false;
            &[]
        })
    }));
    if sound { Ok(()) } else { Err(out_of_bounds()) }
}

fn push_plain<'a, T: ByteArrayType>(
    array: &'a GenericByteArray<T>,
    range: Range<usize>,
    values: &mut Vec<&'a [u8]>,
) -> Result<()> {
    let (bytes, spans) =
        (array.value_data(), array.value_offsets()[range.start..=range.end].windows(2));
    push_found(spans, |span| bytes.get(span[0].as_usize()..span[1].as_usize()), values)
}

fn push_viewed<'a, T: ByteViewType>(
    array: &'a GenericByteViewArray<T>,
    range: Range<usize>,
    values: &mut Vec<&'a [u8]>,
) -> Result<()> {
    let buffers = array.data_buffers();
    let find =
        |view: &'a u128| match bytemuck::cast::<u128, [u32; 4]>(*view).map(|word| word as usize) {
            [len @ ..=12, ..] => Some(&bytemuck::bytes_of(view)[4..4 + len]),
            [len, _, buffer, start] => buffers.get(buffer)?.get(start..start + len),
        };
    push_found(array.views()[range].iter(), find, values)
}

/// Each bit `times` over.
pub(crate) fn repeated(bits: &BooleanBuffer, times: usize) -> BooleanBuffer {
    let mut out = BooleanBufferBuilder::new(bits.len() * times);
    bits.iter().for_each(|bit| out.append_n(times, bit));
    out.finish()
}
