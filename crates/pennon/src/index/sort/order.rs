//! The order of values in memory: nulls first, and floats from -NaN to NaN with -0 ahead of 0.
//!
//! Each value gives a word that sorts as it does. Text gives seven bytes at a time, and only rows
//! that tie are asked for more.

use arrow_array::{Array, ArrayRef, LargeBinaryArray, UInt64Array, cast::AsArray, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;

use crate::{
    Result, interrupt,
    pool::{self, Pool},
};

/// Sorting this many rows repays another thread.
const WORTH_A_THREAD: usize = 1 << 18;
/// The last byte of a word of text that goes on. That of any other is its length.
const GOES_ON: u64 = 8;
const SIGN: u64 = 1 << 63;

/// A word and a tag as one number, which sorts without a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::index) struct Entry(u128);

impl Entry {
    fn new(word: u64, tag: u64) -> Self {
        Self(u128::from(word) << 64 | u128::from(tag))
    }

    fn word(self) -> u64 {
        (self.0 >> 64) as u64
    }

    pub(super) fn tag(self) -> u64 {
        self.0 as u64
    }

    /// Which array, and which of its rows, if it is from [`order`].
    pub(in crate::index) fn place(self) -> (usize, usize) {
        ((self.tag() >> 32) as usize, self.tag() as u32 as usize)
    }
}

/// Whether a word holds the whole of a value of `data_type`.
pub(super) fn fits_a_word(data_type: &DataType) -> bool {
    data_type.primitive_width().is_some_and(|width| width <= 8)
}

/// The rows of `arrays`, which are of one type, in ascending order. Rows of equal values keep theirs.
pub(in crate::index) fn order(arrays: &[ArrayRef]) -> Result<Vec<Entry>> {
    // Neither has more than 32 bits in what is sorted at once.
    tagged_order(arrays, |array, row| (array as u64) << 32 | row as u64)
}

/// With any `tag` for each row of each array, if the values fit a word.
pub(super) fn tagged_order(
    arrays: &[ArrayRef],
    tag: impl Fn(usize, usize) -> u64,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::with_capacity(arrays.iter().map(|values| values.len()).sum());
    for (array, values) in (0..).zip(arrays).filter(|(_, values)| values.null_count() > 0) {
        let nulls = (0..values.len()).filter(|row| values.is_null(*row));
        entries.extend(nulls.map(|row| Entry::new(0, tag(array, row))));
    }
    let (nulls, mut texts) = (entries.len(), Vec::new());
    for (array, values) in (0..).zip(arrays) {
        let (entry, valid) = (|(row, word)| Entry::new(word, tag(array, row)), values.nulls());
        let is_valid = |(row, _): &(usize, u64)| valid.is_none_or(|valid| valid.is_valid(*row));
        match values.data_type().primitive_width() {
            Some(width @ ..=8) => {
                let data = values.to_data();
                let bytes = &data.buffers()[0][data.offset() * width..][..data.len() * width];
                let words = bytes.chunks_exact(width).map(number_word(values.data_type()));
                entries.extend(words.enumerate().filter(is_valid).map(entry));
            }
            _ => {
                let text = as_bytes(values)?;
                let words = (0..text.len()).map(|row| text_word(text.value(row)));
                entries.extend(words.enumerate().filter(is_valid).map(entry));
                texts.push(text);
            }
        }
    }
    let mut unsorted = vec![(&mut entries[nulls..], 0)];
    while let Some((entries, depth)) = unsorted.pop() {
        if depth > 0 {
            for entry in entries.iter_mut() {
                let (array, row) = entry.place();
                *entry = Entry::new(text_word(&texts[array].value(row)[depth..]), entry.tag());
            }
        }
        sort(entries, Pool::Compute.threads())?;
        if !texts.is_empty() {
            let ties = entries.chunk_by_mut(|a, b| a.word() == b.word());
            let open = ties.filter(|tie| tie.len() > 1 && tie[0].word() & 0xFF == GOES_ON);
            unsorted.extend(open.map(|tie| (tie, depth + 7)));
        }
    }
    Ok(entries)
}

/// The words of `values`, if those hold them whole. What is under a null is any.
pub(crate) fn words(values: &dyn Array, descending: bool) -> Option<UInt64Array> {
    let width = values.data_type().primitive_width().filter(|width| *width <= 8)?;
    let (data, flip) = (values.to_data(), if descending { u64::MAX } else { 0 });
    let bytes = &data.buffers()[0][data.offset() * width..][..data.len() * width];
    let words = bytes.chunks_exact(width).map(number_word(values.data_type()));
    Some(UInt64Array::from_iter_values(words.map(|word| word ^ flip)))
}

fn sort(entries: &mut [Entry], threads: usize) -> Result<()> {
    if entries.len() >= WORTH_A_THREAD {
        interrupt::check()?;
        if threads > 1 && !entries.is_sorted() {
            let (before, _, after) = entries.select_nth_unstable(entries.len() / 2);
            return pool::map([before, after], |half| sort(half, threads / 2)).map(drop);
        }
    }
    entries.sort_unstable();
    Ok(())
}

/// From the little-endian bytes of a number of `data_type`.
fn number_word(data_type: &DataType) -> impl Fn(&[u8]) -> u64 {
    let (is_unsigned, is_float) = (data_type.is_unsigned_integer(), data_type.is_floating());
    move |bytes| {
        let bits = match *bytes {
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            _ => bytes.iter().fold(0, |bits, byte| bits >> 8 | u64::from(*byte) << 56),
        };
        match bits {
            _ if is_unsigned => bits,
            SIGN.. if is_float => !bits,
            _ => bits ^ SIGN,
        }
    }
}

/// The values that `entries` were made of, which fit a word. The first so many are null.
pub(super) fn numbers(data_type: &DataType, entries: &[Entry], nulls: usize) -> Result<ArrayRef> {
    let (is_unsigned, is_float) = (data_type.is_unsigned_integer(), data_type.is_floating());
    let bits = entries.iter().map(|entry| match entry.word() {
        word if is_unsigned => word,
        word @ ..SIGN if is_float => !word,
        word => word ^ SIGN,
    });
    let values: Buffer = match data_type.primitive_width() {
        Some(1) => bits.map(|bits| (bits >> 56) as u8).collect(),
        Some(2) => bits.map(|bits| (bits >> 48) as u16).collect(),
        Some(4) => bits.map(|bits| (bits >> 32) as u32).collect(),
        _ => bits.collect(),
    };
    let valid = (nulls > 0).then(|| (0..entries.len()).map(|row| row >= nulls).collect());
    let data = ArrayData::builder(data_type.clone()).len(entries.len()).add_buffer(values);
    Ok(make_array(data.nulls(valid).build()?))
}

fn text_word(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(first) => u64::from_be_bytes(*first) & !0xFF | GOES_ON,
        None => (text.iter().zip((8..64).step_by(8).rev()))
            .fold(text.len() as u64, |word, (byte, shift)| word | u64::from(*byte) << shift),
    }
}

/// Bytes that sort as the values do.
fn as_bytes(values: &ArrayRef) -> Result<LargeBinaryArray> {
    if values.data_type().is_string() || values.data_type().is_binary() {
        return Ok(arrow_cast::cast(values, &DataType::LargeBinary)?.as_binary().clone());
    }
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(values))?;
    Ok(LargeBinaryArray::from_iter_values(rows.iter().map(|row| row.data())))
}
