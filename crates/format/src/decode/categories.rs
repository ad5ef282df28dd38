//! Columns of an Arrow dictionary type. Every page has a dictionary of its own; they are merged
//! into one that has each value once, in the order in which they were written.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, cast::AsArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use foldhash::{HashMap, HashMapExt};

use super::{Items, Sink};
use crate::{
    Result,
    bytes::{ByteBuf, too_large},
    simd::by_width,
};

/// The key of a null.
const BLANK: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct Categories {
    /// Pages' dictionaries, and the values of pages that have none, perhaps with repeats.
    pub values: Sink,
    keys: Vec<u32>,
    /// How many of `values` are accounted for; each later one is a row of its own.
    keyed: usize,
    /// The dictionaries within `values`, and where each begins.
    pages: Vec<(Arc<Items>, u32)>,
    expected: usize,
}

/// The number of values that keys of this type can tell apart.
pub(crate) fn key_capacity(key: &DataType) -> usize {
    let bits = 8 * key.primitive_width().unwrap_or(4) - usize::from(key.is_signed_integer());
    1 << bits.min(31)
}

impl Categories {
    pub fn new(values: &DataType) -> Result<Self> {
        Ok(Self {
            values: Sink::new(values)?,
            keys: Vec::new(),
            keyed: 0,
            pages: Vec::new(),
            expected: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.keys.len() + self.values.len() - self.keyed
    }

    pub fn expect(&mut self, count: usize) -> Result<()> {
        self.expected = self.expected.max(self.len() + count);
        self.keys.try_reserve(count).map_err(|_| too_large())
    }

    fn key_plain_values(&mut self) -> Result<()> {
        let end = u32::try_from(self.values.len())
            .ok()
            .filter(|&end| end < 1 << 31)
            .ok_or_else(too_large)?;
        self.keys.extend(self.keyed as u32..end);
        self.keyed = end as usize;
        Ok(())
    }

    pub fn push_blanks(&mut self, count: usize) -> Result<()> {
        self.key_plain_values()?;
        self.expect(count)?;
        self.keys.resize(self.keys.len() + count, BLANK);
        Ok(())
    }

    pub fn gather(&mut self, items: &Arc<Items>, indices: &[u32]) -> Result<()> {
        let count = items.count();
        // A few rows are not worth a large dictionary: they get just their own values.
        if count > 1024.max(16 * self.expected) {
            return self.values.gather(items, indices);
        }
        self.key_plain_values()?;
        let base = match self.pages.iter().rfind(|(page, _)| Arc::ptr_eq(page, items)) {
            Some(&(_, base)) => base,
            None => {
                let base = self.keyed as u32;
                self.values.gather(items, &(0..count as u32).collect::<Vec<_>>())?;
                self.keyed += count;
                self.pages.push((items.clone(), base));
                base
            }
        };
        self.keys.extend(indices.iter().map(|index| base + index));
        Ok(())
    }

    pub fn finish(
        mut self,
        key: &DataType,
        value_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let mut wanted = vec![false; self.values.len()];
        self.key_plain_values()?;
        if let Some(nulls) = &nulls {
            self.keys
                .iter_mut()
                .zip(nulls)
                .filter(|(_, valid)| !valid)
                .for_each(|(key, _)| *key = BLANK);
        }
        let values = self.values.finish(value_type, wanted.len(), None)?;
        for &key in self.keys.iter().filter(|&&key| key != BLANK) {
            wanted[key as usize] = true;
        }
        // Unused entries of a page's dictionary are kept, unless the keys cannot number them.
        let mut with_unused = wanted.clone();
        for (items, base) in &self.pages {
            with_unused[*base as usize..][..items.count()].fill(true);
        }
        let fits = |merged: &(Vec<u32>, Vec<u32>)| merged.0.len() <= key_capacity(key);
        let (kept, renumbered) = Some(distinct(&values, &with_unused))
            .filter(fits)
            .or_else(|| Some(distinct(&values, &wanted)).filter(fits))
            .ok_or_else(too_large)?;
        let values = match kept.len() == values.len() {
            true => values,
            false => arrow_select::take::take(&values, &UInt32Array::from(kept), None)?,
        };
        let keys = self.keys.iter().map(|&key| renumbered.get(key as usize).copied().unwrap_or(0));
        keyed(key, keys, &values, nulls)
    }
}

/// The first place of each distinct wanted value, and for every place its number among those.
fn distinct(values: &ArrayRef, wanted: &[bool]) -> (Vec<u32>, Vec<u32>) {
    let data = values.to_data();
    let bytes = |i: usize| -> &[u8] {
        match values.data_type() {
            DataType::Boolean => {
                if values.as_boolean().value(i) {
                    &[1]
                } else {
                    &[0]
                }
            }
            DataType::Utf8 => values.as_string::<i32>().value(i).as_bytes(),
            DataType::LargeUtf8 => values.as_string::<i64>().value(i).as_bytes(),
            DataType::Utf8View => values.as_string_view().value(i).as_bytes(),
            DataType::Binary => values.as_binary::<i32>().value(i),
            DataType::LargeBinary => values.as_binary::<i64>().value(i),
            DataType::BinaryView => values.as_binary_view().value(i),
            DataType::FixedSizeBinary(_) => values.as_fixed_size_binary().value(i),
            other => match (other.primitive_width(), data.buffers()) {
                (Some(width), [buffer]) => &buffer[i * width..][..width],
                _ => &[],
            },
        }
    };
    let (mut kept, mut numbers) = (Vec::new(), HashMap::new());
    let number = |(i, &wanted): (usize, &bool)| match wanted {
        true => *numbers.entry(bytes(i)).or_insert_with(|| {
            kept.push(i as u32);
            kept.len() as u32 - 1
        }),
        false => 0,
    };
    let renumbered = wanted.iter().enumerate().map(number).collect();
    (kept, renumbered)
}

/// `array` with each value once in each of its dictionaries.
pub(super) fn without_repeats(array: ArrayRef) -> Result<ArrayRef> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let values = dictionary.values();
        let (kept, renumbered) = distinct(values, &vec![true; values.len()]);
        if kept.len() == values.len() || values.null_count() > 0 {
            return Ok(array);
        }
        let values = arrow_select::take::take(values, &UInt32Array::from(kept), None)?;
        let keys = dictionary.normalized_keys().into_iter().map(|key| renumbered[key]);
        return keyed(dictionary.keys().data_type(), keys, &values, array.nulls().cloned());
    }
    if !array.data_type().is_nested() {
        return Ok(array);
    }
    let data = array.to_data();
    let children: Vec<_> = data.child_data().iter().cloned().map(make_array).collect();
    let merged = children.iter().cloned().map(without_repeats).collect::<Result<Vec<_>>>()?;
    if children.iter().zip(&merged).all(|(old, new)| Arc::ptr_eq(old, new)) {
        return Ok(array);
    }
    Ok(make_array(
        data.into_builder()
            .child_data(merged.iter().map(|child| child.to_data()).collect())
            .build()?,
    ))
}

fn keyed(
    key: &DataType,
    keys: impl ExactSizeIterator<Item = u32>,
    values: &ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (len, mut bytes) = (keys.len(), ByteBuf::default());
    by_width!(key.primitive_width().unwrap_or(0), T => bytes.extend(keys.map(|key| key as T))?, else ());
    let data = ArrayData::builder(DataType::Dictionary(
        key.clone().into(),
        values.data_type().clone().into(),
    ));
    Ok(make_array(
        data.len(len)
            .nulls(nulls)
            .add_buffer(bytes.into_buffer())
            .add_child_data(values.to_data())
            .build()?,
    ))
}
