//! Makes an array from another library safe for arrow-rs, which trusts offsets, views and keys.
//!
//! pyarrow builds arrays without checking them, and Arrow lets the view of a null hold anything.
//! The work follows the rows of the batch and not the size of whatever it was sliced from, so
//! lists are cut down to the items that they refer to. Values are never copied.

use std::collections::VecDeque;

use arrow_array::{OffsetSizeTrait, make_array};
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;

/// What is wrong with an array.
type Result<T> = std::result::Result<T, String>;

/// The dictionaries of a batch, as given and as checked. The next batch often has the same ones,
/// which are then not checked again. Holding them keeps their addresses from being used for others.
#[derive(Default)]
pub(crate) struct Dictionaries {
    last: VecDeque<(ArrayData, ArrayData)>,
    met: VecDeque<(ArrayData, ArrayData)>,
}

impl Dictionaries {
    /// Goes on to the next batch.
    pub(crate) fn rewind(&mut self) {
        self.last = std::mem::take(&mut self.met);
    }

    fn checked(&mut self, given: ArrayData) -> Result<ArrayData> {
        let sound = match self.last.pop_front().filter(|(last, _)| last.ptr_eq(&given)) {
            Some((_, sound)) => sound,
            None => checked(given.clone(), &mut Self::default())?,
        };
        self.met.push_back((given, sound.clone()));
        Ok(sound)
    }
}

pub(crate) fn checked(data: ArrayData, known: &mut Dictionaries) -> Result<ArrayData> {
    // This moves the offset of a slice into the buffers, and into the children of a struct.
    let data = make_array(data).to_data();
    let (mut buffers, mut children) = (data.buffers().to_vec(), data.child_data().to_vec());
    match data.data_type() {
        DataType::Utf8 => check_text::<i32>(&data)?,
        DataType::LargeUtf8 => check_text::<i64>(&data)?,
        DataType::Binary => _ = offsets::<i32>(&data, buffers[1].len())?,
        DataType::LargeBinary => _ = offsets::<i64>(&data, buffers[1].len())?,
        DataType::Utf8View | DataType::BinaryView => buffers[0] = checked_views(&data)?,
        DataType::List(_) | DataType::Map(..) => (buffers, children) = trimmed::<i32>(&data)?,
        DataType::LargeList(_) => (buffers, children) = trimmed::<i64>(&data)?,
        DataType::ListView(_) => (buffers, children) = trimmed_views::<i32>(&data)?,
        DataType::LargeListView(_) => (buffers, children) = trimmed_views::<i64>(&data)?,
        _ => data.validate_values().map_err(|error| error.to_string())?,
    }
    let children = children.into_iter().map(|child| match data.data_type() {
        DataType::Dictionary(..) => known.checked(child),
        _ => checked(child, known),
    });
    let children = children.collect::<Result<_>>()?;
    let builder = data.into_builder().buffers(buffers).child_data(children);
    // SAFETY: checked above. Arrow's own check would also demand UTF-8 of the bytes under nulls.
    Ok(unsafe { builder.build_unchecked() })
}

/// The offsets of strings or lists, which must ascend within `0..=end`.
fn offsets<O: OffsetSizeTrait>(data: &ArrayData, end: usize) -> Result<&[O]> {
    let offsets = &data.buffer::<O>(0)[..=data.len()];
    let ascend = offsets.iter().zip(&offsets[1..]).fold(true, |all, (a, b)| all & (a <= b));
    let within = offsets[0] >= O::zero() && offsets[data.len()].as_usize() <= end;
    if ascend && within { Ok(offsets) } else { Err("its offsets are out of order or range".into()) }
}

fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}

fn not_utf8() -> String {
    "a string is not UTF-8; write such values as binary".into()
}

fn check_text<O: OffsetSizeTrait>(data: &ArrayData) -> Result<()> {
    let bytes = data.buffers()[1].as_slice();
    let offsets = offsets::<O>(data, bytes.len())?;
    let between =
        |first: usize, end: usize| &bytes[offsets[first].as_usize()..offsets[end].as_usize()];
    let is_start = |offset: &O| bytes.get(offset.as_usize()).is_none_or(|&it| it as i8 >= -0x40);
    let is_sound = between(0, data.len()).is_ascii()
        || is_utf8(between(0, data.len())) && offsets.iter().all(is_start)
        || (0..data.len()).all(|row| data.is_null(row) || is_utf8(between(row, row + 1)));
    is_sound.then_some(()).ok_or_else(not_utf8)
}

/// The buffer of views, or a copy in which those of nulls are empty.
fn checked_views(data: &ArrayData) -> Result<Buffer> {
    const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);
    let (views, is_text) =
        (&data.buffer::<u128>(0)[..data.len()], *data.data_type() == DataType::Utf8View);
    let buffers: Vec<_> = data.buffers()[1..].iter().map(Buffer::as_slice).collect();
    // One sweep of the buffers beats one of each value, unless the views use little of them.
    let used: usize = views.iter().map(|&view| view as u32 as usize).sum();
    let all_ascii = is_text
        && buffers.iter().map(|buffer| buffer.len()).sum::<usize>() <= 4 * used
        && buffers.iter().all(|buffer| buffer.is_ascii());
    let mut copy = None;
    for (row, &view) in views.iter().enumerate() {
        let ByteView { length, buffer_index, offset, .. } = view.into();
        let is_sound = if data.is_null(row) {
            if view != 0 {
                copy.get_or_insert_with(|| views.to_vec())[row] = 0;
            }
            true
        } else if length <= MAX_INLINE_VIEW_LEN {
            !is_text
                || view & HIGH_BITS == 0
                || is_utf8(&view.to_le_bytes()[4..][..length as usize])
        } else {
            let range = offset as usize..offset as usize + length as usize;
            let value = buffers.get(buffer_index as usize).and_then(|buffer| buffer.get(range));
            let value = value.ok_or("a view is out of range")?;
            !is_text || all_ascii || is_utf8(value)
        };
        if !is_sound {
            return Err(not_utf8());
        }
    }
    Ok(copy.map_or_else(|| data.buffers()[0].clone(), Buffer::from_vec))
}

/// The buffers and the child of lists, without the items before the first and after the last.
fn trimmed<O: OffsetSizeTrait>(data: &ArrayData) -> Result<(Vec<Buffer>, Vec<ArrayData>)> {
    let items = &data.child_data()[0];
    let offsets = offsets::<O>(data, items.len())?;
    let (first, end) = (offsets[0], offsets[data.len()]);
    let rebased = match first.as_usize() {
        0 => data.buffers()[0].clone(),
        _ => offsets.iter().map(|&offset| offset - first).collect(),
    };
    Ok((vec![rebased], vec![items.slice(first.as_usize(), (end - first).as_usize())]))
}

/// Like [`trimmed`], for list views. Nulls become empty.
fn trimmed_views<O: OffsetSizeTrait>(data: &ArrayData) -> Result<(Vec<Buffer>, Vec<ArrayData>)> {
    let (items, starts, sizes) = (&data.child_data()[0], data.buffer::<O>(0), data.buffer::<O>(1));
    let size = |row| if data.is_null(row) { O::zero() } else { sizes[row] };
    let (mut first, mut end) = (items.len(), 0);
    for row in (0..data.len()).filter(|&row| size(row) != O::zero()) {
        let range = starts[row].to_usize().zip(size(row).to_usize());
        let range = range.filter(|&(start, size)| start.saturating_add(size) <= items.len());
        let (start, size) = range.ok_or("a list view is out of range")?;
        (first, end) = (first.min(start), end.max(start + size));
    }
    let start =
        |row| if size(row) == O::zero() { O::zero() } else { starts[row] - O::usize_as(first) };
    let buffers = vec![(0..data.len()).map(start).collect(), (0..data.len()).map(size).collect()];
    Ok((buffers, vec![items.slice(first, end.saturating_sub(first))]))
}
