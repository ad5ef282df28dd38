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

/// A row of one of several arrays. Rows of equal values keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::index) struct Entry {
    word: u64,
    pub array: u32,
    pub row: u32,
}

/// The rows of `arrays`, which are of one type, in ascending order.
pub(in crate::index) fn order(arrays: &[ArrayRef]) -> Result<Vec<Entry>> {
    let mut entries = Vec::with_capacity(arrays.iter().map(|values| values.len()).sum());
    for (array, values) in (0..).zip(arrays).filter(|(_, values)| values.null_count() > 0) {
        let nulls = (0..values.len() as u32).filter(|row| values.is_null(*row as usize));
        entries.extend(nulls.map(|row| Entry { word: 0, array, row }));
    }
    let (nulls, mut texts) = (entries.len(), Vec::new());
    for (array, values) in (0..).zip(arrays) {
        let mut add = |words: &mut dyn Iterator<Item = u64>| {
            let all = (0..).zip(words).map(|(row, word)| Entry { word, array, row });
            match values.nulls() {
                Some(valid) => entries.extend(all.filter(|it| valid.is_valid(it.row as usize))),
                None => entries.extend(all),
            }
        };
        match values.data_type().primitive_width() {
            Some(width @ ..=8) => {
                let data = values.to_data();
                let bytes = &data.buffers()[0][data.offset() * width..][..data.len() * width];
                add(&mut bytes.chunks_exact(width).map(number_word(values.data_type())));
            }
            _ => {
                let text = as_bytes(values)?;
                add(&mut (0..text.len()).map(|row| text_word(text.value(row))));
                texts.push(text);
            }
        }
    }
    let mut unsorted = vec![(&mut entries[nulls..], 0)];
    while let Some((entries, depth)) = unsorted.pop() {
        if depth > 0 {
            for entry in entries.iter_mut() {
                let text = texts[entry.array as usize].value(entry.row as usize);
                entry.word = text_word(&text[depth..]);
            }
        }
        sort(entries, Pool::Compute.threads())?;
        if !texts.is_empty() {
            let ties = entries.chunk_by_mut(|a, b| a.word == b.word);
            let open = ties.filter(|tie| tie.len() > 1 && tie[0].word & 0xFF == GOES_ON);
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
