//! A file with the rows of each key, as bitmaps, label lists and n-grams have it.
//!
//! It has a column of keys and one of bytes, in either form:
//!
//! ```text
//! row set   u32 count, then for each fragment: u32 id, u32 length, a Roaring bitmap of offsets
//! treemap   u64 count, then for each fragment: u32 id, a Roaring bitmap of offsets
//! ```

mod build;

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_ord::sort::sort_to_indices;
use arrow_schema::DataType;
use arrow_select::take::take;
use pennon_expr::Values;
use pennon_format::Rows;
use roaring::{MultiOps, RoaringBitmap, RoaringTreemap};

use super::{
    file::{FileColumn, SegmentFile},
    segment::Reach,
};
use crate::{Error, Result, interrupt, session::Cached};
pub(super) use build::{Grouped, grouped, write};

/// The cost of each list that is used, and of each of its bytes.
const LIST_COST: u64 = 300;
const BYTE_COST: u64 = 2;
/// About so many bytes of lists are in memory at once, whatever the session keeps.
const BYTES_AT_ONCE: u64 = 16 << 20;

/// What sets one such file apart from another.
pub(super) struct Layout {
    pub file: &'static str,
    pub keys: &'static str,
    pub lists: &'static str,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    RowSet,
    Treemap,
}

impl Form {
    pub(super) fn encode(self, rows: &RoaringTreemap) -> Vec<u8> {
        let count = (rows.bitmaps().count() as u64).to_le_bytes();
        let mut bytes = Vec::with_capacity(2 * rows.serialized_size());
        bytes.extend(&count[..if self == Self::RowSet { 4 } else { 8 }]);
        for (fragment, offsets) in rows.bitmaps() {
            bytes.extend(fragment.to_le_bytes());
            if self == Self::RowSet {
                bytes.extend((offsets.serialized_size() as u32).to_le_bytes());
            }
            offsets.serialize_into(&mut bytes).expect("a Vec takes any bytes");
        }
        bytes
    }

    pub(super) fn decode(self, mut bytes: &[u8]) -> Result<RoaringTreemap> {
        let damaged = || Error::corrupt("a list of rows is damaged");
        let number = |bytes: &mut &[u8]| {
            let (own, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
            *bytes = rest;
            Ok::<_, Error>(u32::from_le_bytes(*own))
        };
        let (count, mut parts) = (number(&mut bytes)?, Vec::new());
        if self == Self::Treemap && number(&mut bytes)? > 0 {
            return Err(damaged());
        }
        for _ in 0..count {
            let fragment = number(&mut bytes)?;
            if self == Self::RowSet && number(&mut bytes)? == 0 {
                return Err(Error::unsupported("it lists whole fragments"));
            }
            let offsets = RoaringBitmap::deserialize_from(&mut bytes).map_err(|_| damaged())?;
            parts.extend((!offsets.is_empty()).then_some((fragment, offsets)));
        }
        Ok(RoaringTreemap::from_bitmaps(parts))
    }
}

/// The rows of one key.
pub(super) struct List(pub RoaringTreemap);

impl Cached for List {
    fn memory(&self) -> usize {
        let containers = |offsets: &RoaringBitmap| offsets.statistics().n_containers as usize;
        self.0.bitmaps().map(|(_, it)| 64 + 48 * containers(it) + it.serialized_size()).sum()
    }
}

pub(super) struct Postings {
    pub file: SegmentFile,
    /// Comparable, and in order.
    keys: ArrayRef,
    /// The file's row for each of those.
    rows: Vec<u32>,
    lists: FileColumn,
    form: Form,
}

impl Postings {
    pub(super) fn open(reach: Reach, layout: &Layout, key_type: &DataType) -> Result<Self> {
        let file = SegmentFile::open(reach, layout.file)?;
        let [keys] = file.read_all(reach, [&file.column_like(layout.keys, key_type)?])?;
        let keys = Values::comparable(&keys)?;
        let order = sort_to_indices(&keys, None, None)?;
        let (keys, rows) = (take(&keys, &order, None)?, order.values().to_vec());
        let lists = file.column_of(layout.lists, &DataType::Binary)?;
        Ok(Self { file, keys, rows, lists, form: layout.form })
    }

    pub(super) fn memory(&self) -> usize {
        self.file.memory() + self.keys.get_array_memory_size() + size_of_val(&self.rows[..])
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// The ranks of the null keys.
    pub(super) fn nulls(&self) -> Range<usize> {
        0..self.keys.null_count()
    }

    /// The ranks of the keys that are among `values`, ascending.
    pub(super) fn locate(&self, values: &Values) -> Result<Vec<Range<usize>>> {
        Ok(values.locate(0..values.intervals(), &self.keys)?)
    }

    fn list_bytes(&self) -> u64 {
        self.lists.stored_bytes() / self.file.rows().max(1) + 1
    }

    /// Of using so many lists.
    pub(super) fn cost(&self, lists: usize) -> u64 {
        (lists as u64).saturating_mul(LIST_COST + BYTE_COST * self.list_bytes())
    }

    /// Shows `visit` the lists of the keys with these ranks, some at a time.
    pub(super) fn visit(
        &self,
        reach: Reach,
        ranks: &[Range<usize>],
        mut visit: impl FnMut(Vec<Arc<List>>),
    ) -> Result<()> {
        let mut rows: Vec<u32> =
            ranks.iter().flat_map(|it| &self.rows[it.clone()]).copied().collect();
        rows.sort_unstable();
        let read = |missing: &[u32]| {
            let [lists] = self.file.read(reach, [&self.lists], &[Rows::Picked(missing)])?.remove(0);
            let decode =
                |bytes: Option<&[u8]>| self.form.decode(bytes.unwrap_or_default()).map(List);
            let lists = lists.as_binary::<i32>().iter().map(decode).collect::<Result<_>>();
            lists.map_err(|error| self.file.blame(error))
        };
        for group in rows.chunks((BYTES_AT_ONCE / self.list_bytes()).clamp(1, 4096) as usize) {
            interrupt::check()?;
            visit(reach.parts(group, read)?);
        }
        Ok(())
    }

    /// The rows that have any of the keys with these ranks.
    pub(super) fn union(&self, reach: Reach, ranks: &[Range<usize>]) -> Result<RoaringTreemap> {
        let mut all = RoaringTreemap::new();
        self.visit(reach, ranks, |lists| all |= lists.iter().map(|list| &list.0).union())?;
        Ok(all)
    }

    pub(super) fn warm(&self, reach: Reach) -> Result<()> {
        self.visit(reach, std::slice::from_ref(&(0..self.len())), drop)
    }
}
