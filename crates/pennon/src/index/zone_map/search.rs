//! Skipping rows that statistics show cannot match a filter: first by `ZONEMAP` indices, which
//! spare opening a fragment, and then by the zones that Pennon keeps in its data files.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::DataType;
use arrow_select::take::take;
use pennon_expr::{BoundExpr, ColumnPath, ZoneStats};
use pennon_format::Zones;
use roaring::RoaringBitmap;

use super::ZoneMap;
use crate::{
    Result, file,
    index::{IndexKind, Lookup},
    read::{self, FileColumns},
    rows::{FragmentRows, RowSet},
    snapshot::Snapshot,
};

/// A column whose statistics a filter can use.
struct Prunable {
    path: ColumnPath,
    id: i32,
    data_type: DataType,
    /// Each with the fragments that it covers.
    indices: Vec<(Arc<ZoneMap>, RoaringBitmap)>,
}

/// For each fragment, the zones of each prunable column that has any.
type Statistics = Vec<Vec<Option<Arc<Zones>>>>;

pub(crate) struct Search {
    snapshot: Snapshot,
    condition: Arc<BoundExpr>,
    columns: Vec<Prunable>,
}

impl Search {
    /// `None` if no statistics could narrow the rows of `condition`. Zone maps are among the
    /// indices of `lookup`.
    pub(crate) fn new(
        snapshot: &Snapshot,
        condition: &Arc<BoundExpr>,
        lookup: Option<&Lookup>,
    ) -> Result<Option<Self>> {
        let (scope, mut columns) = (read::scope(snapshot)?, Vec::new());
        for path in condition.prunable_columns() {
            if let Some((field, true)) = read::field_at(snapshot, &scope, &path)
                && field.children.is_empty()
                && !field.is_json()
                && !field.is_blob()
            {
                let (id, data_type) = (field.id, field.stored_type()?);
                let mut indices = Vec::new();
                for (lookup, segment) in
                    lookup.iter().flat_map(|it| it.on(id).map(move |s| (it, s)))
                {
                    if segment.kind == Ok(IndexKind::ZoneMap) {
                        let zones = segment.reach(snapshot).load(ZoneMap::open);
                        let Some(zones) = lookup.unless_unusable(segment, zones)? else { continue };
                        lookup.note_zones(segment, &path);
                        indices.push((zones, segment.fragments.clone()));
                    }
                }
                columns.push(Prunable { path, id, data_type, indices });
            }
        }
        let (snapshot, condition) = (snapshot.clone(), condition.clone());
        Ok((!columns.is_empty()).then_some(Self { snapshot, condition, columns }))
    }

    /// The paths of those whose zones are asked.
    pub(crate) fn columns(&self) -> Vec<String> {
        self.columns.iter().map(|it| it.path.to_string().escape_debug().to_string()).collect()
    }

    /// Those of `candidates` that may match. A scan asks for a few fragments at a time, so that one
    /// with a limit opens no more than it reads.
    pub(crate) fn narrow(&self, mut candidates: RowSet) -> Result<RowSet> {
        if self.columns.iter().any(|column| !column.indices.is_empty()) {
            let indexed = candidates.fragments().map(|id| self.index_statistics(id)).collect();
            candidates = self.narrow_by(&candidates, indexed)?;
        }
        self.narrow_by(&candidates, self.file_statistics(&candidates)?)
    }

    fn narrow_by(&self, candidates: &RowSet, statistics: Statistics) -> Result<RowSet> {
        let narrow = |((id, rows), zones): ((u32, &FragmentRows), Vec<_>)| {
            let possible = possible_rows(&self.condition, &self.columns, &zones)?;
            Ok((id, possible.map_or_else(|| rows.clone(), |possible| rows & &possible)))
        };
        let parts = candidates.parts().zip(statistics).map(narrow);
        Ok(RowSet::of_parts(parts.collect::<Result<Vec<_>>>()?))
    }

    fn index_statistics(&self, fragment: u32) -> Vec<Option<Arc<Zones>>> {
        let of = |column: &Prunable| {
            let mut covering = column.indices.iter().filter(|(_, own)| own.contains(fragment));
            covering.find_map(|(index, _)| {
                index.zones_of(self.snapshot.manifest.fragment(fragment.into())?)
            })
        };
        self.columns.iter().map(of).collect()
    }

    fn file_statistics(&self, candidates: &RowSet) -> Result<Statistics> {
        let Self { snapshot, columns, .. } = self;
        // Each file that holds some of the columns, with the fragment's index and which they are.
        let (mut files, mut held) = (Vec::new(), Vec::new());
        for (at, id) in candidates.fragments().enumerate() {
            let Some(fragment) = snapshot.manifest.fragment(id.into()) else { continue };
            for file in &fragment.files {
                let held_here = FileColumns::new(file);
                let find = |(index, column): (usize, &Prunable)| {
                    Some((index, held_here.column_of(column.id)?))
                };
                let found: Vec<_> = columns.iter().enumerate().filter_map(find).collect();
                if !found.is_empty() {
                    files.push((fragment, file));
                    held.push((at, found));
                }
            }
        }
        let files = read::open_files(snapshot, &files)?;
        let (mut unread, mut sources, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
        for (open, (_, found)) in files.iter().zip(&held) {
            let mut wanted = Vec::new();
            for &(index, column) in
                found.iter().filter(|(_, column)| open.known_zones(*column).is_none())
            {
                let range = open.reader.zones_range(column);
                if let Some(range) = range.map_err(|error| open.blame(error))? {
                    wanted.push(range);
                    unread.push((open, sources.len(), column, &columns[index].data_type));
                }
            }
            if !wanted.is_empty() {
                sources.push(open.source()?);
                ranges.push(if open.file.is_remote() { wanted } else { Vec::new() });
            }
        }
        file::fetch(&mut sources, &mut ranges)?;
        for (open, source, column, data_type) in unread {
            open.read_zones(&sources[source], column, data_type)?;
        }
        let mut statistics = vec![vec![None; columns.len()]; candidates.fragments().count()];
        for (open, (at, found)) in files.iter().zip(held) {
            found.into_iter().for_each(|(index, column)| {
                statistics[at][index] = open.known_zones(column).flatten()
            });
        }
        Ok(statistics)
    }
}

/// A column's statistics repeated over finer zones. What holds of a zone holds of each part.
struct Refined {
    min: ArrayRef,
    max: ArrayRef,
    null_counts: Vec<u32>,
    nan_counts: Vec<u32>,
    row_counts: Vec<u64>,
}

impl Refined {
    /// `ends` includes those of `zones`, as far as it goes, and goes no further.
    fn new(zones: &Zones, ends: &[u64]) -> Result<Self> {
        // A fragment has no more zones than rows.
        let owners = ends.iter().map(|end| zones.ends.partition_point(|own| own < end) as u32);
        let owners = UInt32Array::from_iter_values(owners);
        let each = || owners.values().iter().map(|&owner| owner as usize);
        let start = |zone: usize| zone.checked_sub(1).map_or(0, |before| zones.ends[before]);
        Ok(Self {
            min: take(&zones.min, &owners, None)?,
            max: take(&zones.max, &owners, None)?,
            null_counts: each().map(|zone| zones.null_counts[zone]).collect(),
            nan_counts: each().map(|zone| zones.nan_counts[zone]).collect(),
            row_counts: each().map(|zone| zones.ends[zone] - start(zone)).collect(),
        })
    }

    fn stats(&self) -> ZoneStats<'_> {
        let Self { min, max, null_counts, nan_counts, row_counts } = self;
        ZoneStats { min, max, null_counts, nan_counts, row_counts }
    }
}

/// The rows of a fragment that may match, if anything is known of them.
fn possible_rows(
    filter: &BoundExpr,
    columns: &[Prunable],
    zones: &[Option<Arc<Zones>>],
) -> Result<Option<FragmentRows>> {
    let known =
        || columns.iter().zip(zones).filter_map(|(column, zones)| Some((column, zones.as_ref()?)));
    let Some(covered) = known().map(|(_, zones)| zones.ends.last().copied().unwrap_or(0)).min()
    else {
        return Ok(None);
    };
    let mut ends: Vec<u64> =
        known().flat_map(|(_, zones)| &zones.ends).copied().filter(|&end| end <= covered).collect();
    ends.sort_unstable();
    ends.dedup();
    let refined = known().map(|(column, zones)| Ok((&column.path, Refined::new(zones, &ends)?)));
    let refined = refined.collect::<Result<Vec<_>>>()?;
    let stats = |path: &ColumnPath| {
        refined.iter().find(|(own, _)| *own == path).map(|(_, zones)| zones.stats())
    };
    let possible = filter.may_match(ends.len(), &stats);
    let start = |zone: usize| zone.checked_sub(1).map_or(0, |before| ends[before]);
    let runs = possible.set_slices().map(|(first, after)| start(first)..start(after));
    Ok(Some(FragmentRows::of_runs(runs.chain(std::iter::once(covered..u64::MAX)))))
}
