//! Cutting a scan into tasks of a bounded size, opening fragments as it comes to them.
//!
//! Sizes are guessed from the pages that the rows are in, and corrected by what tasks find.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Scan,
    bound::Bound,
    descriptors,
    scan::Extent,
    task::{Outcome, Reading, Span, Visit},
};
use crate::{Dataset, Result, interrupt};

/// A batch's default bounds. Larger ones fall out of the processor's caches as they are built.
const BATCH_ROWS: u64 = 1 << 16;
const BATCH_BYTES: u64 = 8 << 20;
/// A wide table's batches may have this much for each column, since each array has a fixed cost.
const COLUMN_BYTES: u64 = 128 << 10;
const WIDE_BATCH_BYTES: u64 = 48 << 20;
/// The bound in bytes when the caller chose the number of rows.
const CHOSEN_BATCH_BYTES: u64 = 256 << 20;
/// A task is this many batches where it drops most rows, or pays for round trips.
const LARGE_TASK: u64 = 4;
/// How many times its guessed size a task may turn out to be.
const LEEWAY: u64 = 4;

impl Dataset {
    /// How many fragments to open together: one round's worth, or as many as will stay open.
    pub(super) fn fragments_at_once(&self) -> usize {
        if self.root.store.is_remote() { 128 } else { descriptors::KEPT / 4 }
    }
}

impl Scan {
    /// The most bytes in a batch of several rows, if it is read from so many columns.
    pub(super) fn most_bytes(&self, columns: usize) -> u64 {
        match (self.batch_bytes, self.batch_size) {
            (Some(bytes), _) => bytes as u64,
            (None, Some(_)) => CHOSEN_BATCH_BYTES,
            (None, None) => (columns as u64 * COLUMN_BYTES).clamp(BATCH_BYTES, WIDE_BATCH_BYTES),
        }
    }

    /// The most rows in a batch.
    pub(super) fn most_rows(&self) -> u64 {
        self.batch_size.map_or(BATCH_ROWS, |rows| rows as u64)
    }
}

#[derive(Clone)]
pub(super) struct Task {
    pub spans: Vec<Span>,
    /// The size of its result by the pages alone, and as corrected.
    guess: u64,
    pub bytes: u64,
}

impl Task {
    /// The size at which it gives up on decoding its rows together.
    pub(super) fn budget(&self) -> usize {
        self.bytes.max(BATCH_BYTES).saturating_mul(LEEWAY) as usize
    }
}

pub(super) struct Tasks {
    scan: Scan,
    pub reading: Arc<Reading>,
    unopened: VecDeque<Extent>,
    open: VecDeque<Span>,
    /// How many fragments to open next.
    stride: usize,
    /// How many times larger than guessed the last task's rows were.
    swell: u64,
    /// The live rows of the fragments opened so far, by the manifest, less those pruned.
    pub rows_due: u64,
}

impl Tasks {
    pub(super) fn new(scan: &Scan, reading: Reading, extents: Vec<Extent>, stride: usize) -> Self {
        let (scan, reading, unopened) = (scan.clone(), Arc::new(reading), extents.into());
        Self { scan, reading, unopened, open: VecDeque::new(), stride, swell: 1, rows_due: 0 }
    }

    pub(super) fn is_done(&self) -> bool {
        self.open.is_empty() && self.unopened.is_empty()
    }

    fn open_more(&mut self) -> Result<()> {
        let Reading { dataset, plan, filter, .. } = &*self.reading;
        let mut extents: Vec<_> =
            self.unopened.drain(..self.stride.min(self.unopened.len())).collect();
        self.stride = dataset.fragments_at_once().min(4 * self.stride);
        if let Some(filter) = filter.as_ref().filter(|_| self.scan.pruning) {
            extents = dataset.prune(&filter.expr, extents)?;
        }
        let groups: Vec<_> = extents.chunk_by(|a, b| a.0 == b.0).collect();
        let positions: Vec<_> = groups.iter().map(|group| group[0].0).collect();
        let outputs = dataset.bind(&plan.inputs, &positions, false)?;
        let firsts = match filter {
            Some(filter) => dataset.bind(&filter.inputs, &positions, false)?,
            None => outputs.clone(),
        };
        let deleted = self.scan.left_out(&positions)?;
        for (group, ((output, first), deleted)) in
            groups.iter().zip(outputs.into_iter().zip(firsts).zip(deleted))
        {
            let visit = Arc::new(Visit { reading: self.reading.clone(), output, first, deleted });
            for extent in *group {
                self.rows_due += self.scan.rows_in(extent, || Ok(visit.deleted.clone()))?;
                self.open.push_back(Span { visit: visit.clone(), rows: extent.1.clone() });
            }
        }
        Ok(())
    }

    /// `most` if so many rows from the start of `span` fit in `bytes`, and else the largest power
    /// of two that does: those end where chunks do. Past its end, rows count as its own do.
    fn fitting(&self, span: &Span, bounds: &[&Bound], most: u64, bytes: u64) -> u64 {
        let fits = |rows: u64| {
            let own = span.rows.start..span.rows.start + rows.min(span.len());
            let guess = bounds.iter().map(|bound| bound.bytes(&own)).fold(0, u64::max);
            let corrected = u128::from(guess.saturating_mul(self.swell));
            corrected * u128::from(rows) <= u128::from(bytes) * u128::from(own.end - own.start)
        };
        if fits(most) {
            return most;
        }
        let powers: Vec<u64> = (1..=most.ilog2()).map(|log| 1 << log).collect();
        1 << powers.partition_point(|&rows| fits(rows))
    }

    /// The rows of a task that begins with `span`: a whole number of batches.
    fn task_rows(&self, span: &Span) -> u64 {
        let Visit { output, first, .. } = &*span.visit;
        let most_bytes = self.scan.most_bytes(output.homes.len());
        let batch = self.fitting(span, &[output], self.scan.most_rows(), most_bytes);
        let bounds: &[&Bound] =
            if Arc::ptr_eq(output, first) { &[output] } else { &[output, first] };
        let task = self.fitting(span, bounds, BATCH_ROWS, BATCH_BYTES);
        let large = self.reading.filter.is_some() || output.is_remote();
        (if large { LARGE_TASK * task } else { task }).max(batch) / batch * batch
    }

    /// The next task: part of one span, or several small ones whole.
    pub(super) fn next(&mut self) -> Result<Option<Task>> {
        while self.open.is_empty() && !self.is_done() {
            interrupt::check()?;
            self.open_more()?;
        }
        let (mut spans, mut rows, mut room) = (Vec::new(), 0, u64::MAX);
        while let Some(mut span) = self.open.pop_front() {
            room = room.min(self.task_rows(&span));
            if rows + span.len() > room {
                if rows > 0 {
                    self.open.push_front(span);
                    break;
                }
                let cut = span.rows.start + room;
                let rest = resumption(&span, cut, room)..span.rows.end;
                if !rest.is_empty() {
                    self.open.push_front(Span { visit: span.visit.clone(), rows: rest });
                }
                span.rows.end = cut;
            }
            rows += span.len();
            spans.push(span);
        }
        let guess = guess(&spans);
        Ok((rows > 0).then(|| Task { spans, guess, bytes: guess.saturating_mul(self.swell) }))
    }

    /// Corrects later guesses by what `task` came to.
    pub(super) fn learn(&mut self, task: &Task, outcome: &Outcome) {
        let guessed = task.guess.saturating_sub(guess(&outcome.rest));
        self.swell = (outcome.bytes() / guessed.max(1)).max(1);
    }

    /// Makes `spans` the next to be cut.
    pub(super) fn put_back(&mut self, spans: impl DoubleEndedIterator<Item = Span>) {
        spans.rev().for_each(|span| self.open.push_front(span));
    }
}

fn guess(spans: &[Span]) -> u64 {
    spans.iter().map(|span| span.visit.output.bytes(&span.rows)).fold(0, u64::saturating_add)
}

/// Where to go on in `span` after `cut`: past any whole steps that have no live row.
fn resumption(span: &Span, cut: u64, step: u64) -> u64 {
    let Some(deleted) = &span.visit.deleted else { return cut };
    cut + (deleted.physical(deleted.live_before(cut)) - cut) / step * step
}
