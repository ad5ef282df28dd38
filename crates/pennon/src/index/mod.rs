//! Indices: which a table has, and what they say of a condition.
//!
//! An index is only ever a faster way to the answer that a scan gives. Each [`Kind`] has a folder
//! that builds a segment from the batches that it is handed, loads one, and narrows a row set.

mod catalogue;
mod zone_map;

use std::sync::Arc;

use arrow_array::ArrayRef;
use pennon_expr::BoundExpr;
use pennon_format::Field;

use crate::{
    Error, Result,
    manifest::{Fragment, Index, IndexFile},
    rows::RowSet,
    snapshot::Snapshot,
};
pub(crate) use catalogue::new_segment;

/// The values of the indexed field in a fragment, for every physical row, in batches of the size
/// asked for.
pub(crate) type ReadValues<'a> =
    dyn Fn(&Fragment, usize) -> Result<Box<dyn Iterator<Item = Result<ArrayRef>>>> + 'a;

/// The kinds of index that can be built and used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    ZoneMap,
}

impl Kind {
    const ALL: [Self; 1] = [Self::ZoneMap];

    /// Its name for users, the type of its details in a manifest, and the version that is written.
    fn marks(self) -> (&'static str, &'static str, i32) {
        match self {
            Self::ZoneMap => ("ZONEMAP", Index::ZONE_MAP, 1),
        }
    }

    pub(crate) fn named(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|kind| kind.marks().0.eq_ignore_ascii_case(name)).ok_or_else(
            || {
                Error::unsupported(format!(
                    "a {name} index cannot be built: the only kind is ZONEMAP"
                ))
            },
        )
    }

    /// `None` for a segment of an unknown kind, or of a later version.
    pub(crate) fn of(segment: &Index) -> Option<Self> {
        let (details, version) = (segment.details.as_ref()?, segment.index_version.unwrap_or(0));
        Self::ALL.into_iter().find(|kind| {
            let (_, type_url, newest) = kind.marks();
            details.type_url.eq_ignore_ascii_case(type_url) && version <= newest
        })
    }

    /// Whether the file of this name in a segment is a Lance file.
    pub(crate) fn is_lance_file(self, name: &str) -> bool {
        match self {
            Self::ZoneMap => name == zone_map::FILE,
        }
    }

    /// Refuses the last of `chain`, the fields along `path`, unless it can be indexed.
    pub(crate) fn check_field(self, chain: &[&Field], path: &str) -> Result<()> {
        match self {
            Self::ZoneMap => zone_map::check_field(chain, path),
        }
    }

    /// Writes a segment of all fragments into `folder`.
    fn build(
        self,
        snapshot: &Snapshot,
        field: &Field,
        values: &ReadValues,
        folder: &str,
    ) -> Result<Vec<IndexFile>> {
        match self {
            Self::ZoneMap => zone_map::build(snapshot, field, values, folder),
        }
    }
}

/// What the indices of a version can say of one condition.
pub(crate) struct Search {
    zones: zone_map::Search,
}

impl Search {
    /// Loads the indices that bear on `condition`. `None` if nothing could narrow its rows.
    pub(crate) fn new(snapshot: &Snapshot, condition: &Arc<BoundExpr>) -> Result<Option<Self>> {
        Ok(zone_map::Search::new(snapshot, condition)?.map(|zones| Self { zones }))
    }

    /// Those of `candidates` that may match. A scan asks for a few fragments at a time, so that one
    /// with a limit opens no more than it reads.
    pub(crate) fn narrow(&self, candidates: RowSet) -> Result<RowSet> {
        self.zones.narrow(candidates)
    }
}
