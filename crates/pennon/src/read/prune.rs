//! Skipping rows that statistics show cannot match a filter: first by `ZONEMAP` indices, which
//! spare opening a fragment, and then by the zones that Pennon keeps in its data files.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::DataType;
use arrow_select::take::take;
use pennon_expr::{ColumnPath, Expr, ZoneStats};
use pennon_format::Zones;

use super::{bound::FileColumns, scan::Extent, source};
use crate::{Dataset, Result};

/// A column whose statistics a filter can use.
struct Prunable {
    path: ColumnPath,
    id: i32,
    data_type: DataType,
}

/// For each extent, the zones of each prunable column that has any.
type Statistics = Vec<Vec<Option<Arc<Zones>>>>;

impl Dataset {
    /// The parts of `extents` in which a row may match.
    pub(super) fn prune(&self, filter: &Expr, extents: Vec<Extent>) -> Result<Vec<Extent>> {
        let (scope, mut columns) = (self.scope()?, Vec::new());
        for path in filter.prunable_columns() {
            if let Some((field, true)) = self.field_at(&scope, &path)
                && field.children.is_empty()
                && !field.is_json()
                && !field.is_blob()
            {
                columns.push(Prunable { id: field.id, data_type: field.stored_type()?, path });
            }
        }
        if columns.is_empty() {
            return Ok(extents);
        }
        let mut kept = Vec::new();
        for (extent, zones) in extents.iter().zip(self.index_statistics(&columns, &extents)?) {
            kept.push((extent.0, narrow(filter, &columns, &zones, vec![extent.1.clone()])?));
        }
        kept.retain(|(_, ranges)| !ranges.is_empty());
        let positions: Vec<_> = kept.iter().map(|(position, _)| *position).collect();
        let mut extents = Vec::new();
        for ((position, ranges), zones) in
            kept.into_iter().zip(self.file_statistics(&columns, &positions)?)
        {
            extents.extend(
                narrow(filter, &columns, &zones, ranges)?.into_iter().map(|rows| (position, rows)),
            );
        }
        Ok(extents)
    }

    fn index_statistics(&self, columns: &[Prunable], extents: &[Extent]) -> Result<Statistics> {
        let maps = columns.iter().map(|column| self.zone_map(column.id, &column.data_type));
        let maps = maps.collect::<Result<Vec<_>>>()?;
        let of = |(position, _): &Extent| {
            maps.iter()
                .map(|map| map.get(&self.manifest.fragments[*position].id).cloned())
                .collect()
        };
        Ok(extents.iter().map(of).collect())
    }

    fn file_statistics(&self, columns: &[Prunable], positions: &[usize]) -> Result<Statistics> {
        // Each file that holds some of the columns, with the fragment's index and which they are.
        let (mut files, mut held) = (Vec::new(), Vec::new());
        for (at, &position) in positions.iter().enumerate() {
            let fragment = &self.manifest.fragments[position];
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
        let files = self.open_files(&files)?;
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
        source::fetch(&mut sources, &mut ranges)?;
        for (open, source, column, data_type) in unread {
            open.read_zones(&sources[source], column, data_type)?;
        }
        let mut statistics = vec![vec![None; columns.len()]; positions.len()];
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

/// The parts of the ascending `ranges` of one fragment in which a row may match.
fn narrow(
    filter: &Expr,
    columns: &[Prunable],
    zones: &[Option<Arc<Zones>>],
    ranges: Vec<Range<u64>>,
) -> Result<Vec<Range<u64>>> {
    let known =
        || columns.iter().zip(zones).filter_map(|(column, zones)| Some((column, zones.as_ref()?)));
    let Some(covered) = known().map(|(_, zones)| zones.ends.last().copied().unwrap_or(0)).min()
    else {
        return Ok(ranges);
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
    let runs: Vec<_> = possible
        .set_slices()
        .map(|(first, after)| start(first)..start(after))
        .chain(std::iter::once(covered..u64::MAX))
        .collect();
    let mut kept = Vec::new();
    for range in ranges {
        let overlapping = runs[runs.partition_point(|run| run.end <= range.start)..]
            .iter()
            .take_while(|run| run.start < range.end);
        kept.extend(overlapping.map(|run| run.start.max(range.start)..run.end.min(range.end)));
    }
    Ok(kept)
}
