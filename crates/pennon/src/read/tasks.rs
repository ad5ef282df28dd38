//! Cutting a scan into tasks of a bounded size, opening fragments as it comes to them.
//!
//! Sizes are guessed from the pages that the rows are in, and corrected by what tasks find.

use std::{collections::VecDeque, iter::Peekable, sync::Arc};

use super::{
    bound::{Bound, bind},
    task::{Outcome, Reading, Span, Visit},
};
use crate::{Result, file::KEPT_OPEN, interrupt, rows::FragmentRows, snapshot::Snapshot};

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

/// Runs of candidates and gaps between them of this many rows are worth a span of their own.
const LONG_RUN: u64 = 1024;

/// Candidates that are fewer than one in so many rows are fetched one by one, as in a take.
const SCATTERED: u64 = 16;
/// So many of those make a task. Where each costs a request, all of a task's are made at once.
const PICKS: u64 = 256;
const REMOTE_PICKS: u64 = 4096;
/// Fetching this many scattered values repays waking another thread.
const WORTH_A_THREAD: u64 = 400;

/// How many fragments to open together: one round's worth, or as many as will stay open.
pub(crate) fn fragments_at_once(snapshot: &Snapshot) -> usize {
    if snapshot.root.store.is_remote() { 128 } else { KEPT_OPEN / 4 }
}

/// What a caller chose of the size of batches.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BatchBounds {
    pub rows: Option<usize>,
    pub bytes: Option<usize>,
}

impl BatchBounds {
    /// The most bytes in a batch of several rows, if it is read from so many columns.
    pub(crate) fn most_bytes(self, columns: usize) -> u64 {
        match (self.bytes, self.rows) {
            (Some(bytes), _) => bytes as u64,
            (None, Some(_)) => CHOSEN_BATCH_BYTES,
            (None, None) => (columns as u64 * COLUMN_BYTES).clamp(BATCH_BYTES, WIDE_BATCH_BYTES),
        }
    }

    pub(crate) fn most_rows(self) -> u64 {
        self.rows.map_or(BATCH_ROWS, |rows| rows as u64)
    }
}

/// Rows to go through in one fragment. They lie within it, and may have been deleted.
#[derive(Debug, Clone)]
pub(crate) struct Stop {
    /// In the manifest.
    pub position: usize,
    pub rows: FragmentRows,
}

impl Stop {
    pub(crate) fn whole(snapshot: &Snapshot, position: usize) -> Self {
        let rows = FragmentRows::range(0..snapshot.manifest.fragments[position].physical_rows);
        Self { position, rows }
    }

    /// How many will be read, if no deletion file is needed to tell. For a whole fragment the
    /// manifest knows, and is believed.
    pub(crate) fn known_count(&self, snapshot: &Snapshot, with_deleted: bool) -> Option<u64> {
        let fragment = &snapshot.manifest.fragments[self.position];
        match with_deleted || fragment.deletion_file.is_none() {
            true => Some(self.rows.len()),
            false => (self.rows.len() == fragment.physical_rows).then(|| fragment.live_rows()),
        }
    }
}

pub(super) type Stops = Box<dyn Iterator<Item = Stop> + Send>;
/// Leaves rows out of the stops that are about to be opened.
pub(super) type Narrow = Box<dyn Fn(Vec<Stop>) -> Result<Vec<Stop>> + Send>;

#[derive(Clone)]
pub(super) struct Task {
    pub spans: Vec<Span>,
    /// The size of its result by the pages alone, and as corrected.
    guess: u64,
    pub bytes: u64,
}

impl Task {
    /// Whether threads should share its columns, if there is no other task for them.
    pub(super) fn is_large(&self) -> bool {
        let values =
            |span: &Span| span.picks().unwrap_or(0) * span.visit.output.holders.len() as u64;
        self.bytes > 256 << 10 || self.spans.iter().map(values).sum::<u64>() >= WORTH_A_THREAD
    }

    /// The size at which it gives up on decoding its rows together.
    pub(super) fn budget(&self) -> usize {
        self.bytes.max(BATCH_BYTES).saturating_mul(LEEWAY) as usize
    }
}

pub(super) struct Tasks {
    bounds: BatchBounds,
    pub reading: Arc<Reading>,
    unopened: Peekable<Stops>,
    narrow: Option<Narrow>,
    open: VecDeque<Span>,
    /// How many fragments to open next.
    stride: usize,
    /// How many times larger than guessed the last task's rows were.
    swell: u64,
    /// The live rows of the fragments opened so far, by the manifest, less those pruned.
    pub rows_due: u64,
}

impl Tasks {
    pub(super) fn new(
        reading: Reading,
        stops: Stops,
        narrow: Option<Narrow>,
        bounds: BatchBounds,
        stride: usize,
    ) -> Self {
        let (reading, unopened, open) = (Arc::new(reading), stops.peekable(), VecDeque::new());
        Self { bounds, reading, unopened, narrow, open, stride, swell: 1, rows_due: 0 }
    }

    pub(super) fn is_done(&mut self) -> bool {
        self.open.is_empty() && self.unopened.peek().is_none()
    }

    fn open_more(&mut self) -> Result<()> {
        let Reading { snapshot, outputs, filter, with_deleted, .. } = &*self.reading;
        let mut stops: Vec<_> = self.unopened.by_ref().take(self.stride).collect();
        self.stride = fragments_at_once(snapshot).min(4 * self.stride);
        if let Some(narrow) = &self.narrow {
            stops = narrow(stops)?;
        }
        let positions: Vec<_> = stops.iter().map(|stop| stop.position).collect();
        let is_scattered = |stop: &Stop| {
            stop.rows.len() * SCATTERED <= snapshot.manifest.fragments[stop.position].physical_rows
        };
        let to_take =
            stops.iter().all(|stop| is_scattered(stop) && stop.rows.len() <= REMOTE_PICKS);
        let outputs = bind(snapshot, &outputs.inputs, &positions, to_take)?;
        let firsts = match filter {
            Some(filter) => bind(snapshot, &filter.inputs, &positions, false)?,
            None => outputs.clone(),
        };
        let deleted = match with_deleted {
            true => vec![None; positions.len()],
            false => snapshot.deleted(&positions)?,
        };
        for (stop, ((output, first), deleted)) in
            stops.iter().zip(outputs.into_iter().zip(firsts).zip(deleted))
        {
            let rows = deleted.map_or_else(|| stop.rows.clone(), |deleted| &stop.rows - &deleted);
            self.rows_due += stop.known_count(snapshot, *with_deleted).unwrap_or(rows.len());
            let (reading, is_scattered) = (self.reading.clone(), is_scattered(stop));
            let visit = Arc::new(Visit { reading, output, first, rows, is_scattered });
            let spans = stop.rows.clusters(LONG_RUN).into_iter();
            self.open.extend(spans.map(|rows| Span { visit: visit.clone(), rows }));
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
        let most_bytes = self.bounds.most_bytes(output.holders.len());
        let batch = self.fitting(span, &[output], self.bounds.most_rows(), most_bytes);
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
            // A scattered row takes the room of several that lie together.
            let each =
                (room / if span.visit.output.is_remote() { REMOTE_PICKS } else { PICKS }).max(1);
            let weight =
                |span: &Span| span.picks().map_or(span.len(), |it| span.len().min(it * each));
            if rows + weight(&span) > room {
                if !spans.is_empty() {
                    self.open.push_front(span);
                    break;
                }
                let Visit { rows: live, is_scattered, .. } = &*span.visit;
                let far = is_scattered.then(|| live.nth(live.rank(span.rows.start) + room / each));
                let cut = (span.rows.start + room).max(far.flatten().unwrap_or(0));
                let rest = resumption(&span, cut, room)..span.rows.end;
                if !rest.is_empty() {
                    self.open.push_front(Span { visit: span.visit.clone(), rows: rest });
                }
                span.rows.end = cut;
            }
            rows += weight(&span);
            spans.push(span);
        }
        let guess = guess(&spans);
        Ok((!spans.is_empty()).then(|| Task {
            spans,
            guess,
            bytes: guess.saturating_mul(self.swell),
        }))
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
    let own = |span: &Span| {
        let all = span.visit.output.bytes(&span.rows);
        span.picks().map_or(all, |picks| all.div_ceil(span.len()).saturating_mul(picks))
    };
    spans.iter().map(own).fold(0, u64::saturating_add)
}

/// Where to go on in `span` after `cut`: past any whole steps that have no row to read.
fn resumption(span: &Span, cut: u64, step: u64) -> u64 {
    let rows = &span.visit.rows;
    rows.nth(rows.rank(cut)).map_or(span.rows.end, |next| cut + (next - cut) / step * step)
}
