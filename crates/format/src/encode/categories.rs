//! Columns of an Arrow dictionary type: the input's dictionaries become one for each page.

use arrow_array::{Array, cast::AsArray};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::{
    Values,
    dictionary::Dictionary,
    shred::measure,
    slots::{Slots, Valid, keys},
    writer::PAGE_BYTES,
};
use crate::{
    Error, ErrorKind, Result,
    decode::{SMALL_DICTIONARY_BYTES, key_capacity},
    limits::{SHORT_OFFSET, exceeded},
};

/// The place of a null.
const NOWHERE: usize = usize::MAX;
/// A page whose rows need more of a dictionary than this is halved, whatever its halves share.
pub(super) const LARGEST_DICTIONARY: usize = 1 << 30;

/// Entries of the input's dictionaries, and each slot's place among them.
struct Entries<'a> {
    entries: Slots<'a>,
    places: Vec<usize>,
}

/// The dictionaries within `array`, at any depth.
pub(super) fn dictionaries(array: &ArrayData) -> Vec<ArrayData> {
    match array.data_type() {
        DataType::Dictionary(..) => array.child_data().to_vec(),
        _ => array.child_data().iter().flat_map(dictionaries).collect(),
    }
}

impl<'a> Dictionary<'a> {
    /// The dictionary of a column of an Arrow dictionary type, in the order of the input's.
    /// Entries that no row uses are kept if they are few and small, and the keys can number them.
    ///
    /// If the caller `may_split` the rows, `Overflow` also says that two pages would be better.
    pub fn of_categories(
        slots: &Slots<'a>,
        valid: Valid,
        (key, stored): (&DataType, &DataType),
        may_split: bool,
    ) -> Result<Self> {
        let (all, most) = (Entries::all(slots, valid)?, key_capacity(key));
        if all.are_few(stored)?
            && let Some(dictionary) = all.merge(stored, most)?
        {
            return Ok(dictionary);
        }
        let (used, in_both_halves) = all.used();
        let bytes = measure(&used.entries, None, stored)?;
        // A take loads a page's whole dictionary, so it is divided unless that repeats much of it.
        let divides = bytes > PAGE_BYTES && measure(&in_both_halves, None, stored)? <= bytes / 4;
        if bytes > SHORT_OFFSET || may_split && (divides || bytes > LARGEST_DICTIONARY) {
            return Err(exceeded("over 2 GiB of distinct values in a dictionary"));
        }
        used.merge(stored, most)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Overflow,
                format!("a row has more distinct values than {key} keys can number"),
            )
        })
    }
}

impl<'a> Entries<'a> {
    fn all(slots: &Slots<'a>, valid: Valid) -> Result<Self> {
        let (mut entries, mut places) = (Slots::default(), Vec::with_capacity(slots.len));
        let mut last: Option<(&dyn Array, usize)> = None;
        slots.stretches(valid, |array, range| {
            let Some(array) = array else {
                places.resize(places.len() + range.len(), NOWHERE);
                return Ok(());
            };
            let keys = keys(array, range)?;
            let values = array.as_any_dictionary().values().as_ref();
            let same = |(seen, _): &(&dyn Array, usize)| {
                std::ptr::addr_eq(*seen, values) || seen.to_data().ptr_eq(&values.to_data())
            };
            let first = last.filter(same).map_or(entries.len, |(_, first)| first);
            if first == entries.len {
                entries.push(Some(values), 0..values.len());
            }
            last = Some((values, first));
            for key in keys {
                places.push(key?.map_or(NOWHERE, |key| first + key));
            }
            Ok(())
        })?;
        Ok(Self { entries, places })
    }

    fn are_few(&self, stored: &DataType) -> Result<bool> {
        let few = self.entries.len <= 1024.max(4 * self.places.len());
        self.entries.runs.iter().try_fold(few, |few, run| {
            let one = Slots { runs: vec![run.clone()], len: run.range.len() };
            Ok(few && measure(&one, None, stored)? <= SMALL_DICTIONARY_BYTES)
        })
    }

    /// Only the entries that some slot uses; and those that both halves of the slots do.
    fn used(mut self) -> (Self, Slots<'a>) {
        let mut uses: Vec<(usize, usize)> = self.places.iter().copied().zip(0..).collect();
        uses.retain(|(place, _)| *place != NOWHERE);
        uses.sort_unstable();
        let (mut entries, mut in_both) = (Slots::default(), Slots::default());
        let (mut runs, mut first, half) = (&self.entries.runs[..], 0, self.places.len() / 2);
        for uses in uses.chunk_by(|a, b| a.0 == b.0) {
            let (place, earliest, latest) = (uses[0].0, uses[0].1, uses[uses.len() - 1].1);
            while place >= first + runs[0].range.len() {
                (first, runs) = (first + runs[0].range.len(), &runs[1..]);
            }
            uses.iter().for_each(|(_, slot)| self.places[*slot] = entries.len);
            let entry = place - first..place - first + 1;
            if earliest < half && half <= latest {
                in_both.push(runs[0].array, entry.clone());
            }
            entries.push(runs[0].array, entry);
        }
        (Self { entries, places: self.places }, in_both)
    }

    /// A dictionary with each value once, unless there are more than `most`.
    fn merge(&self, stored: &DataType, most: usize) -> Result<Option<Dictionary<'a>>> {
        // Null entries are left out; rows that use them are null by now.
        let (mut present, mut ranks) = (Slots::default(), Vec::with_capacity(self.entries.len));
        self.entries.stretches(self.entries.validity(None)?.as_ref(), |array, range| {
            ranks.extend(range.clone().map(|i| array.map_or(0, |_| present.len + i - range.start)));
            present.push(array, if array.is_some() { range } else { 0..0 });
            Ok(())
        })?;
        let mut values = Values::gather(&present, None, stored)?;
        if matches!(values, Values::FixedList { .. } | Values::Struct(_)) {
            return Err(Error::unsupported(format!("a dictionary of {stored} cannot be stored")));
        }
        values.join();
        Ok(Dictionary::of(&values, present.len, most).map(|merged| {
            let index = |&place: &usize| ranks.get(place).map_or(0, |&rank| merged.indices[rank]);
            Dictionary { indices: self.places.iter().map(index).collect(), ..merged }
        }))
    }
}
