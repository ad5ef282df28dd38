//! From row indices, ids and addresses to places in fragments.

use std::sync::Arc;

use super::{deleted::Deleted, id_index::IdIndex};
use crate::{Dataset, Error, ErrorKind, Result, address, manifest::RowIds};

/// Rows to take, in any order and with repeats.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum RowKeys<'a> {
    /// Positions among the rows that a scan returns. One past the end is an error.
    Indices(&'a [u64]),
    /// Values of `_rowid`. Without stable row ids these are addresses.
    Ids(&'a [u64]),
    /// Values of `_rowaddr`. One outside the table's fragments is an error.
    Addresses(&'a [u64]),
}

/// A stored row. Places sort in table order. A manifest is checked to have no more fragments, nor
/// a fragment more rows, than 32 bits count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// The fragment's position in the manifest.
    pub fragment: u32,
    pub offset: u32,
}

/// The distinct fragments among some places, and a value for each.
pub(super) struct Touched<T> {
    /// Ascending.
    pub positions: Vec<usize>,
    pub values: Vec<T>,
}

impl<T> Touched<T> {
    pub(super) fn new<'a>(
        places: impl IntoIterator<Item = &'a Place>,
        look_up: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Self> {
        let mut positions: Vec<_> =
            places.into_iter().map(|place| place.fragment as usize).collect();
        positions.sort_unstable();
        positions.dedup();
        Ok(Self { values: look_up(&positions)?, positions })
    }

    pub(super) fn of(&self, place: &Place) -> &T {
        &self.values[self.positions.partition_point(|&other| other < place.fragment as usize)]
    }
}

impl Dataset {
    /// The address of each row named; `None` for an id or address that no live row has.
    pub(crate) fn addresses(&self, rows: RowKeys) -> Result<Vec<Option<u64>>> {
        let address = |place: Place| {
            address::of(self.manifest.fragments[place.fragment as usize].id, place.offset)
        };
        Ok(self.locate(rows)?.into_iter().map(|place| place.map(address)).collect())
    }

    pub(super) fn locate(&self, rows: RowKeys) -> Result<Vec<Option<Place>>> {
        self.check_counted()?;
        match rows {
            RowKeys::Indices(indices) => self.locate_indices(indices),
            RowKeys::Ids(ids) if self.has_stable_row_ids() => self.locate_ids(ids),
            RowKeys::Ids(addresses) | RowKeys::Addresses(addresses) => {
                let places = addresses.iter().map(|&address| self.place_of(address));
                let places = places.collect::<Result<Vec<_>>>()?;
                let deleted = self.deleted_among(&places)?;
                Ok(places
                    .into_iter()
                    .map(|place| is_live(&deleted, &place).then_some(place))
                    .collect())
            }
        }
    }

    fn locate_indices(&self, indices: &[u64]) -> Result<Vec<Option<Place>>> {
        let fragments = &self.manifest.fragments;
        let ends = self.memo().row_ends.get_or_init(|| {
            let mut end = 0;
            let ends = fragments.iter().map(|fragment| {
                end += fragment.live_rows();
                end
            });
            ends.collect()
        });
        let among_live = |&index: &u64| {
            let position = ends.partition_point(|&end| end <= index);
            let Some(end) = ends.get(position) else {
                let rows = ends.last().unwrap_or(&0);
                let message =
                    format!("row index {index} is out of range: the table has {rows} rows");
                return Err(Error::new(ErrorKind::OutOfRange, message));
            };
            let offset = fragments[position].live_rows() - (end - index);
            Ok(Place { fragment: position as u32, offset: offset as u32 })
        };
        let mut places = indices.iter().map(among_live).collect::<Result<Vec<_>>>()?;
        if places.iter().any(|place| fragments[place.fragment as usize].deletion_file.is_some()) {
            let deleted = self.deleted_among(&places)?;
            for place in &mut places {
                if let Some(deleted) = deleted.of(place) {
                    place.offset = deleted.physical(place.offset.into()) as u32;
                }
            }
        }
        Ok(places.into_iter().map(Some).collect())
    }

    fn place_of(&self, address: u64) -> Result<Place> {
        let (id, offset) = (u64::from(address::fragment(address)), address::offset(address));
        let why = match self.manifest.position(id) {
            None => format!("there is no fragment {id}"),
            Some(position) => match self.manifest.fragments[position].physical_rows {
                rows if u64::from(offset) < rows => {
                    return Ok(Place { fragment: position as u32, offset });
                }
                rows => format!("fragment {id} has {rows} rows"),
            },
        };
        Err(Error::new(
            ErrorKind::OutOfRange,
            format!("row address {address} is out of range: {why}"),
        ))
    }

    /// A moved row leaves its id behind on a deleted one, so an id may have several candidates.
    fn locate_ids(&self, ids: &[u64]) -> Result<Vec<Option<Place>>> {
        let (index, mut candidates) = (self.id_index()?, Vec::with_capacity(ids.len()));
        for (request, &id) in ids.iter().enumerate() {
            index.find(id, &mut |place| candidates.push((request, place)));
        }
        let deleted = self.deleted_among(candidates.iter().map(|(_, place)| place))?;
        let mut places = vec![None; ids.len()];
        for (request, place) in candidates.into_iter().filter(|(_, place)| is_live(&deleted, place))
        {
            if places[request].replace(place).is_some() {
                return Err(Error::corrupt(format!("two rows have the id {}", ids[request])));
            }
        }
        Ok(places)
    }

    fn id_index(&self) -> Result<&IdIndex> {
        if let Some(index) = self.memo().id_index.get() {
            return Ok(index);
        }
        let fragments = (0..self.manifest.fragments.len()).map(|position| self.row_ids(position));
        let index = IdIndex::new(&fragments.collect::<Result<Vec<_>>>()?);
        Ok(self.memo().id_index.get_or_init(|| index))
    }

    /// The stable row ids of the fragment at `position`, if the table has them.
    pub(super) fn row_ids(&self, position: usize) -> Result<Option<&RowIds>> {
        let fragments = &self.manifest.fragments;
        let cells = self
            .memo()
            .row_ids
            .get_or_init(|| fragments.iter().map(|_| Default::default()).collect());
        if let Some(known) = cells[position].get() {
            return Ok(known.as_ref());
        }
        let ids = self.manifest.row_ids(&fragments[position])?;
        Ok(cells[position].get_or_init(|| ids).as_ref())
    }

    fn deleted_among<'a>(
        &self,
        places: impl IntoIterator<Item = &'a Place>,
    ) -> Result<Touched<Option<Arc<Deleted>>>> {
        Touched::new(places, |positions| self.deleted(positions))
    }
}

fn is_live(deleted: &Touched<Option<Arc<Deleted>>>, place: &Place) -> bool {
    deleted.of(place).as_ref().is_none_or(|deleted| !deleted.contains(place.offset))
}
