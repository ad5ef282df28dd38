//! The order of values in memory: nulls first, and floats from -NaN to NaN with -0 ahead of 0.
//!
//! Each value gives a word that sorts as it does. Text gives seven bytes at a time, and only rows
//! that tie are asked for more.

use arrow_array::{Array, ArrayRef, LargeBinaryArray, cast::AsArray};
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

/// A word, and a row of one of several arrays, as one number: that sorts without a branch. Rows of
/// equal values keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::index) struct Entry(u128);

impl Entry {
    fn new(word: u64, array: usize, row: usize) -> Self {
        // Neither has more than 32 bits in what is sorted at once.
        Self(u128::from(word) << 64 | (array as u128) << 32 | row as u128)
    }

    fn word(self) -> u64 {
        (self.0 >> 64) as u64
    }

    /// Which array, and which of its rows.
    pub(in crate::index) fn place(self) -> (usize, usize) {
        ((self.0 >> 32) as u32 as usize, self.0 as u32 as usize)
    }
}

/// The rows of `arrays`, which are of one type, in ascending order.
pub(in crate::index) fn order(arrays: &[ArrayRef]) -> Result<Vec<Entry>> {
    let mut entries = Vec::with_capacity(arrays.iter().map(|values| values.len()).sum());
    for (array, values) in (0..).zip(arrays).filter(|(_, values)| values.null_count() > 0) {
        let nulls = (0..values.len()).filter(|row| values.is_null(*row));
        entries.extend(nulls.map(|row| Entry::new(0, array, row)));
    }
    let (nulls, mut texts) = (entries.len(), Vec::new());
    for (array, values) in (0..).zip(arrays) {
        let (entry, valid) = (|(row, word)| Entry::new(word, array, row), values.nulls());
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
                *entry = Entry::new(text_word(&texts[array].value(row)[depth..]), array, row);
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
    const SIGN: u64 = 1 << 63;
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
