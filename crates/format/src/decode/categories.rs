//! Columns of an Arrow dictionary type. Every page has a dictionary of its own. Batches from one
//! page share that; for others they are merged into one that has each value once.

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
    lazy::get_or_load,
    simd::by_width,
};

/// Keys below this are places in `values`, and those from here up are entries of `pages`.
const PAGED: u32 = 1 << 31;
/// The key of a null.
const BLANK: u32 = u32::MAX;
/// Entries that no row uses are copied along only from a dictionary of at most this size.
pub(crate) const SMALL_DICTIONARY_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Categories {
    /// The values of pages that have no dictionary, perhaps with repeats.
    pub values: Sink,
    keys: Vec<u32>,
    /// How many of `values` are accounted for; each later one is a row of its own.
    keyed: usize,
    /// The dictionaries met, each with the key of its first entry.
    pages: Vec<(Arc<Items>, u32)>,
    /// Those keys, by the address of the dictionary.
    firsts: HashMap<usize, u32>,
}

/// A page's dictionary as an array with each value once, and each entry's place in that.
pub(super) type Shared = (ArrayRef, Vec<u32>);

/// The number of values that keys of this type can tell apart.
pub(crate) fn key_capacity(key: &DataType) -> usize {
    let bits = 8 * key.primitive_width().unwrap_or(4) - usize::from(key.is_signed_integer());
    1 << bits.min(31)
}

impl Categories {
    pub fn new(values: &DataType) -> Result<Self> {
        let (keys, pages, firsts) = Default::default();
        Ok(Self { values: Sink::new(values)?, keys, keyed: 0, pages, firsts })
    }

    pub fn len(&self) -> usize {
        self.keys.len() + self.values.len() - self.keyed
    }

    pub fn expect(&mut self, count: usize) -> Result<()> {
        self.keys.try_reserve(count).map_err(|_| too_large())
    }

    /// The place in `values` of the next one.
    fn next_place(&self) -> Result<u32> {
        u32::try_from(self.values.len()).ok().filter(|&end| end < PAGED).ok_or_else(too_large)
    }

    fn key_plain_values(&mut self) -> Result<()> {
        let end = self.next_place()?;
        self.keys.extend(self.keyed as u32..end); // An earlier `end`.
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
        self.key_plain_values()?;
        let end = |(items, first): (&Items, u32)| {
            u32::try_from(first as usize + items.count()).map_err(|_| too_large())
        };
        let next = self.pages.last().map_or(Ok(PAGED), |(last, first)| end((last, *first)))?;
        let first = *self.firsts.entry(Arc::as_ptr(items).addr()).or_insert_with(|| {
            self.pages.push((items.clone(), next));
            next
        });
        end((items, first))?;
        self.keys.extend(indices.iter().map(|index| first + index));
        Ok(())
    }

    /// A few rows are not worth a long dictionary: they get just their own values.
    fn is_worth_all(&self, items: &Items) -> bool {
        items.count() <= 1024.max(16 * self.keys.len())
    }

    pub fn finish(
        mut self,
        key: &DataType,
        value_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        self.key_plain_values()?;
        if let Some(nulls) = &nulls {
            self.keys
                .iter_mut()
                .zip(nulls)
                .filter(|(_, valid)| !valid)
                .for_each(|(key, _)| *key = BLANK);
        }
        // A null has no place among `renumbered`, and any key will do for it.
        let number = |renumbered: &[u32], at: u32| renumbered.get(at as usize).map_or(0, |&n| n);
        if let ([(items, _)], 0) = (&self.pages[..], self.keyed)
            && self.is_worth_all(items)
            && let (values, renumbered) = shared(items, value_type)?
            && values.len() <= key_capacity(key)
        {
            let keys = self.keys.iter().map(|key| number(renumbered, key - PAGED));
            return keyed(key, keys, values, nulls);
        }
        self.copy_entries()?;
        let mut used = vec![false; self.values.len()];
        for &key in self.keys.iter().filter(|&&key| key != BLANK) {
            used[key as usize] = true;
        }
        // Unused entries of a page's dictionary are kept, unless the keys cannot number them.
        let mut with_unused = used.clone();
        with_unused[self.keyed..].fill(true);
        let values = self.values.finish(value_type, used.len(), None)?;
        let fits = |merged: &(Vec<u32>, Vec<u32>)| merged.0.len() <= key_capacity(key);
        let (kept, renumbered) = Some(distinct(&values, &with_unused))
            .filter(fits)
            .or_else(|| Some(distinct(&values, &used)).filter(fits))
            .ok_or_else(too_large)?;
        let keys = self.keys.iter().map(|&key| number(&renumbered, key));
        keyed(key, keys, &only(values, kept)?, nulls)
    }

    /// Appends to `values` the small dictionaries whole and the used entries of the others, and
    /// makes every key a place there.
    fn copy_entries(&mut self) -> Result<()> {
        let mut places = Vec::with_capacity(self.pages.len());
        for (items, _) in &self.pages {
            let whole =
                self.is_worth_all(items) && items.memory(&self.values) <= SMALL_DICTIONARY_BYTES;
            places.push(whole.then(|| self.next_place()).transpose()?);
            if whole {
                self.values.gather(items, &(0..).take(items.count()).collect::<Vec<_>>())?;
            }
        }
        let mut copied = HashMap::new();
        for row in 0..self.keys.len() {
            let key = self.keys[row];
            if key < PAGED || key == BLANK {
                continue;
            }
            let page = self.pages.partition_point(|(_, first)| *first <= key) - 1;
            let (items, entry) = (&self.pages[page].0, key - self.pages[page].1);
            self.keys[row] = match (places[page], copied.get(&key)) {
                (Some(place), _) => place + entry,
                (None, Some(&place)) => place,
                (None, None) => {
                    let place = self.next_place()?;
                    self.values.gather(items, &[entry])?;
                    copied.insert(key, place);
                    place
                }
            };
        }
        self.next_place().map(drop)
    }
}

fn shared<'a>(items: &'a Arc<Items>, value_type: &DataType) -> Result<&'a Shared> {
    let is_view = matches!(value_type, DataType::Utf8View | DataType::BinaryView);
    get_or_load(&items.shared[usize::from(is_view)], || {
        let mut all = Sink::new(value_type)?;
        all.gather(items, &(0..).take(items.count()).collect::<Vec<_>>())?;
        let all = all.finish(value_type, items.count(), None)?;
        let (kept, renumbered) = distinct(&all, &vec![true; all.len()]);
        Ok((only(all, kept)?, renumbered))
    })
}

/// The values at the ascending places `kept`.
fn only(values: ArrayRef, kept: Vec<u32>) -> Result<ArrayRef> {
    match kept.len() == values.len() {
        true => Ok(values),
        false => Ok(arrow_select::take::take(&values, &UInt32Array::from(kept), None)?),
    }
}

/// The first place of each distinct wanted value, and for every place its number among those.
/// There are fewer than 2^31 places, as `key_capacity` and `Categories::next_place` see to.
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
        let values = only(values.clone(), kept)?;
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

/// The `keys` are below the `key_capacity` of `key`.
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
