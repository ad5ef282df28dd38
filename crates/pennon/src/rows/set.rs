//! Any rows of a table.

use std::{
    collections::BTreeMap,
    fmt,
    ops::{BitAnd, BitOr, Range, Sub},
};

use super::{FragmentRows, address, fragment_rows::Builder};

/// Rows of a table, by their addresses. `&a | &b`, `&a & &b` and `&a - &b` are the union, the
/// intersection and the difference. A run of rows takes a few bytes however long it is.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RowSet(BTreeMap<u32, FragmentRows>);

impl RowSet {
    /// These physical rows of one fragment.
    pub fn of_fragment(id: u32, rows: Range<u64>) -> Self {
        Self::of_parts([(id, FragmentRows::range(rows))])
    }

    /// The rows that are in any of `sets`.
    pub fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        Self::of_parts(sets.into_iter().flat_map(|set| set.0))
    }

    /// Rows that are given for one fragment twice are joined.
    pub(crate) fn of_parts(parts: impl IntoIterator<Item = (u32, FragmentRows)>) -> Self {
        let mut set = BTreeMap::new();
        for (id, rows) in parts.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            set.entry(id).and_modify(|known| *known = &*known | &rows).or_insert(rows);
        }
        Self(set)
    }

    pub fn len(&self) -> u64 {
        self.0.values().map(FragmentRows::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, address: u64) -> bool {
        let rows = self.0.get(&address::fragment(address));
        rows.is_some_and(|rows| rows.contains(address::offset(address)))
    }

    /// In ascending order.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.parts().flat_map(|(id, rows)| rows.iter().map(move |row| address::of(id.into(), row)))
    }

    /// The ids of the fragments that have any of the rows, in ascending order.
    pub fn fragments(&self) -> impl Iterator<Item = u32> {
        self.0.keys().copied()
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (u32, &FragmentRows)> {
        self.0.iter().map(|(id, rows)| (*id, rows))
    }

    pub(crate) fn to_treemap(&self) -> roaring::RoaringTreemap {
        roaring::RoaringTreemap::from_bitmaps(self.parts().map(|(id, rows)| (id, rows.to_bitmap())))
    }

    /// Its rows in one fragment, if it has any.
    pub(crate) fn of(&self, id: u32) -> Option<&FragmentRows> {
        self.0.get(&id)
    }
}

impl BitOr for &RowSet {
    type Output = RowSet;

    fn bitor(self, other: Self) -> RowSet {
        RowSet::of_parts(self.parts().chain(other.parts()).map(|(id, rows)| (id, rows.clone())))
    }
}

impl BitAnd for &RowSet {
    type Output = RowSet;

    fn bitand(self, other: Self) -> RowSet {
        RowSet::of_parts(self.parts().filter_map(|(id, rows)| Some((id, rows & other.of(id)?))))
    }
}

impl Sub for &RowSet {
    type Output = RowSet;

    fn sub(self, other: Self) -> RowSet {
        let left = |(id, rows): (u32, &FragmentRows)| {
            (id, other.of(id).map_or_else(|| rows.clone(), |theirs| rows - theirs))
        };
        RowSet::of_parts(self.parts().map(left))
    }
}

/// From addresses, in any order and with repeats.
impl FromIterator<u64> for RowSet {
    fn from_iter<I: IntoIterator<Item = u64>>(addresses: I) -> Self {
        let (mut addresses, mut builder) = (Vec::from_iter(addresses), RowSetBuilder::default());
        addresses.sort_unstable();
        builder.add(&addresses);
        builder.finish()
    }
}

impl fmt::Debug for RowSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RowSet({} rows of {} fragments)", self.len(), self.0.len())
    }
}

/// Gathers addresses in any order. Those that come as a scan gives them cost least.
#[derive(Default)]
pub(crate) struct RowSetBuilder {
    fragments: BTreeMap<u32, Builder>,
    /// Addresses below one that came earlier.
    late: Vec<u64>,
}

impl RowSetBuilder {
    pub(crate) fn add(&mut self, addresses: &[u64]) {
        for run in addresses.chunk_by(|a, b| address::fragment(*a) == address::fragment(*b)) {
            let rows = self.fragments.entry(address::fragment(run[0])).or_default();
            self.late
                .extend(run.iter().filter(|&&address| !rows.try_add(address::offset(address))));
        }
    }

    pub(crate) fn finish(self) -> RowSet {
        let set =
            RowSet::of_parts(self.fragments.into_iter().map(|(id, rows)| (id, rows.finish())));
        if self.late.is_empty() { set } else { &set | &RowSet::from_iter(self.late) }
    }
}
