//! The one plan of every scan, count and change: candidate rows, a residual filter, an order and a
//! limit.
//!
//! The residual filter has the last word on every candidate that no index has settled.

use std::{iter::from_fn, ops::Range, sync::Arc};

use super::{Filter, candidates::Candidates};
use crate::{
    Result,
    error::check_count,
    index::ZoneSearch,
    read::{
        self, BatchBounds, BatchStream, Condition, Projection, ScanRequest, Stop, fragments_at_once,
    },
    rows::{FragmentRows, RowSet, RowSetBuilder, address},
    snapshot::Snapshot,
};

/// What is left to test in the rows themselves: a condition, and then a caller's functions.
pub(super) struct Residual {
    pub condition: Option<Arc<Condition>>,
    pub functions: Option<Filter>,
}

/// Within a fragment, rows come as they are stored.
pub(super) enum Order {
    Table,
    /// Positions in the manifest. One may come twice, and others not at all.
    Fragments(Vec<usize>),
}

/// Counted among the rows that pass.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Limit {
    pub skip: u64,
    pub rows: Option<u64>,
}

impl Limit {
    /// Which of the next `rows` rows are wanted.
    pub(super) fn pass(&mut self, rows: u64) -> Range<u64> {
        let end = self.rows.map_or(rows, |left| self.skip.saturating_add(left).min(rows));
        let wanted = self.skip.min(rows)..end;
        self.skip -= wanted.start;
        self.rows = self.rows.map(|left| left - (wanted.end - wanted.start));
        wanted
    }

    /// How many rows pass before the last that is wanted has.
    pub(super) fn end(&self) -> Option<u64> {
        self.rows.map(|rows| rows.saturating_add(self.skip))
    }

    pub(super) fn is_none(&self) -> bool {
        self.skip == 0 && self.rows.is_none()
    }

    pub(super) fn is_reached(&self) -> bool {
        self.rows == Some(0)
    }
}

pub(super) struct Plan {
    pub snapshot: Snapshot,
    pub candidates: Candidates,
    pub residual: Residual,
    pub order: Order,
    pub limit: Limit,
}

/// `stops`, with only the rows that `search` leaves.
fn searched(snapshot: &Snapshot, search: &ZoneSearch, stops: Vec<Stop>) -> Result<Vec<Stop>> {
    let id = |stop: &Stop| snapshot.manifest.fragments[stop.position].short_id();
    let rows = search.narrow(RowSet::of_parts(stops.iter().map(|it| (id(it), it.rows.clone()))))?;
    let left = |stop: Stop| Some(Stop { rows: rows.of(id(&stop))?.clone(), ..stop });
    Ok(stops.into_iter().filter_map(left).collect())
}

impl Plan {
    /// The candidates of each fragment that has any, in order, before any search.
    pub(super) fn stops(&mut self) -> impl Iterator<Item = Stop> + Send + use<> {
        let (manifest, rows) = (self.snapshot.manifest.clone(), self.candidates.rows.take());
        let positions: Box<dyn Iterator<Item = usize> + Send> = match (&self.order, &rows) {
            (Order::Table, Some(rows))
                if rows.fragments().count() * 8 < manifest.fragments.len() =>
            {
                Box::new(manifest.positions_of(rows.fragments()).into_iter())
            }
            (Order::Table, _) => Box::new(0..manifest.fragments.len()),
            (Order::Fragments(positions), _) => Box::new(positions.clone().into_iter()),
        };
        positions.filter_map(move |position| {
            let fragment = &manifest.fragments[position];
            let all = || FragmentRows::range(0..fragment.physical_rows);
            let rows = match &rows {
                Some(rows) => rows.of(fragment.short_id())? & &all(),
                None => all(),
            };
            (!rows.is_empty()).then_some(Stop { position, rows })
        })
    }

    /// The rows of a fragment that the scan leaves out as deleted.
    fn deleted(&self, stop: &Stop) -> Result<FragmentRows> {
        let deleted = match self.candidates.with_deleted {
            true => None,
            false => self.snapshot.deleted(&[stop.position])?.remove(0),
        };
        Ok(deleted.unwrap_or_else(|| FragmentRows::range(0..0)))
    }

    fn count_live(&self, stop: &Stop) -> Result<u64> {
        let known = stop.known_count(&self.snapshot, self.candidates.with_deleted);
        known.map_or_else(|| Ok((&stop.rows - &self.deleted(stop)?).len()), Ok)
    }

    /// The part of `stop` that holds the `wanted` ones of its live rows.
    fn slice(&self, stop: &Stop, wanted: Range<u64>) -> Result<FragmentRows> {
        let (deleted, bounds) = (self.deleted(stop)?, stop.rows.bounds());
        let ranks = [wanted.start, wanted.end];
        let [first, after] = if stop.rows.len() == bounds.end - bounds.start {
            // A search of the deleted rows, where subtracting would go through them all.
            ranks.map(|rank| deleted.nth_other(bounds.start - deleted.rank(bounds.start) + rank))
        } else {
            let live = &stop.rows - &deleted;
            ranks.map(|rank| live.nth(rank).unwrap_or(bounds.end))
        };
        let slice = &stop.rows & &FragmentRows::range(first..after);
        let found = (&slice - &deleted).len();
        check_count("a slice of a fragment", found, wanted.end - wanted.start).map(|()| slice)
    }

    /// Where nothing is left to test, the limit says which rows to read.
    fn limited_stops(&mut self) -> Result<Vec<Stop>> {
        let (mut limit, mut kept, mut stops) = (self.limit, Vec::new(), self.stops());
        while !limit.is_reached()
            && let Some(mut stop) = stops.next()
        {
            let count = self.count_live(&stop)?;
            let wanted = limit.pass(count);
            if wanted.is_empty() {
                continue;
            } else if wanted != (0..count) {
                stop.rows = self.slice(&stop, wanted)?;
            }
            kept.push(stop);
        }
        Ok(kept)
    }

    /// The candidates that zones leave.
    pub(super) fn pruned_stops(mut self) -> Result<Vec<Stop>> {
        let stops: Vec<_> = self.stops().collect();
        let Some(search) = &self.candidates.search else { return Ok(stops) };
        let groups = stops.chunks(fragments_at_once(&self.snapshot));
        let groups = groups.map(|group| searched(&self.snapshot, search, group.to_vec()));
        Ok(groups.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The positions of the fragments in which a row may match.
    pub(super) fn fragments(self) -> Result<Vec<usize>> {
        let mut positions: Vec<_> = self.pruned_stops()?.iter().map(|it| it.position).collect();
        positions.dedup();
        Ok(positions)
    }

    pub(super) fn count(mut self) -> Result<u64> {
        if self.residual.condition.is_some() || self.residual.functions.is_some() {
            let mut counted = 0;
            if let (None, Limit { skip: 0, rows: None }) = (&self.residual.functions, self.limit)
                && let Some((settled, others)) = self.candidates.parted()
            {
                self.candidates.rows = Some(settled);
                counted = self.stops().map(|stop| self.count_live(&stop)).sum::<Result<u64>>()?;
                self.candidates.rows = Some(others);
            }
            let mut batches = self.run(&Projection::none(), BatchBounds::default())?;
            return batches.try_fold(counted, |rows, batch| Ok(rows + batch?.num_rows() as u64));
        }
        let rows = match (&self.order, &self.candidates) {
            (Order::Table, Candidates { rows: None, with_deleted: false, .. }) => {
                self.snapshot.manifest.live_rows()
            }
            _ => self.stops().map(|stop| self.count_live(&stop)).sum::<Result<u64>>()?,
        };
        let wanted = self.limit.pass(rows);
        Ok(wanted.end - wanted.start)
    }

    /// The rows that pass, and perhaps deleted ones, in the table's order. The limit is left aside.
    pub(super) fn passing(mut self) -> Result<Vec<Stop>> {
        self.limit = Limit::default();
        if self.residual.condition.is_some() || self.residual.functions.is_some() {
            let (manifest, rows) = (self.snapshot.manifest.clone(), self.row_set()?);
            let stop = |(id, rows): (u32, &FragmentRows)| {
                Some(Stop { position: manifest.position(id.into())?, rows: rows.clone() })
            };
            return Ok(rows.parts().filter_map(stop).collect());
        }
        let mut stops: Vec<_> = self.stops().collect();
        stops.sort_by_key(|stop| stop.position);
        stops.dedup_by_key(|stop| stop.position);
        Ok(stops)
    }

    pub(super) fn row_set(self) -> Result<RowSet> {
        let mut rows = RowSetBuilder::default();
        for batch in self.run(&Projection::none().with_row_address(), BatchBounds::default())? {
            rows.add(address::column(&batch?));
        }
        Ok(rows.finish())
    }

    /// Blobs come as descriptors.
    pub(super) fn run(
        mut self,
        projection: &Projection,
        bounds: BatchBounds,
    ) -> Result<BatchStream> {
        if let Some(functions) = self.residual.functions.take() {
            return self.run_functions(functions, projection, bounds);
        }
        let (snapshot, with_deleted) = (self.snapshot.clone(), self.candidates.with_deleted);
        let mut request = ScanRequest {
            bounds,
            with_deleted,
            ..ScanRequest::of(&snapshot, projection, self.stops_to_read()?)?
        };
        if let Some(search) = self.candidates.search {
            request.narrow = Some(Box::new(move |stops| searched(&snapshot, &search, stops)));
        }
        if let Some(condition) = self.residual.condition {
            (request.skip, request.limit) = (self.limit.skip, self.limit.rows);
            request.condition = Some(condition);
        }
        Ok(request.start())
    }

    fn stops_to_read(&mut self) -> Result<Box<dyn Iterator<Item = Stop> + Send>> {
        Ok(match (&self.residual.condition, self.limit) {
            (Some(_), _) | (_, Limit { skip: 0, rows: None }) => Box::new(self.stops()),
            _ => Box::new(self.limited_stops()?.into_iter()),
        })
    }

    /// A caller's functions run on the caller's thread, so the rows that they keep of each batch are
    /// then read by a scan of their own.
    fn run_functions(
        mut self,
        functions: Filter,
        projection: &Projection,
        bounds: BatchBounds,
    ) -> Result<BatchStream> {
        let (snapshot, with_deleted) = (self.snapshot.clone(), self.candidates.with_deleted);
        let (mut limit, outputs) =
            (std::mem::take(&mut self.limit), read::outputs(&snapshot, projection)?);
        let mut tested =
            self.run(&functions.function_inputs(with_deleted), BatchBounds::default())?;
        let mut read_kept = move || {
            let Some(batch) = (!limit.is_reached()).then(|| tested.next()).flatten().transpose()?
            else {
                return Ok(None);
            };
            let (passed, addresses) = (functions.call_functions(&batch)?, address::column(&batch));
            let kept: Vec<_> = passed.set_indices().map(|row| addresses[row]).collect();
            let wanted = limit.pass(kept.len() as u64);
            let stops = stops_at(&snapshot, &kept[wanted.start as usize..wanted.end as usize]);
            let request = ScanRequest::of_outputs(&snapshot, outputs.clone(), stops);
            Ok(Some(ScanRequest { bounds, with_deleted, ..request }.start()))
        };
        let scans = from_fn(move || read_kept().transpose());
        Ok(Box::new(scans.flat_map(|scan: Result<BatchStream>| {
            scan.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        })))
    }
}

/// The rows with these addresses, which a scan of `snapshot` gave, in that order.
fn stops_at(snapshot: &Snapshot, addresses: &[u64]) -> Vec<Stop> {
    let rising = addresses.chunk_by(|a, b| a < b && address::fragment(*a) == address::fragment(*b));
    let stop = |run: &[u64]| {
        let position = snapshot.manifest.position(address::fragment(run[0]).into());
        let rows = run.iter().map(|&at| u64::from(address::offset(at))).map(|row| row..row + 1);
        Stop { position: position.expect("a scan gave it"), rows: FragmentRows::of_runs(rows) }
    };
    rising.map(stop).collect()
}
