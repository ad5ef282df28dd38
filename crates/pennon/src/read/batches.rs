//! Running a scan: cutting it into tasks, keeping a bounded number ahead of the consumer, and
//! handing out their rows in order.

use std::{collections::VecDeque, iter::from_fn, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;

use super::{
    Scan,
    decode::Spread,
    descriptors,
    scan::Extent,
    task::{Reading, Span, Visit},
};
use crate::{
    Dataset, Result,
    blob::Conversion,
    interrupt,
    pool::{Ordered, Pool},
};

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
/// The decoded bytes that may be ahead of the consumer.
const READ_AHEAD: usize = 192 << 20;

impl Dataset {
    /// How many fragments to open together: one round's worth, or as many as will stay open.
    pub(super) fn fragments_at_once(&self) -> usize {
        if self.root.store.is_remote() { 128 } else { descriptors::KEPT / 4 }
    }
}

struct Task {
    spans: Vec<Span>,
    batch_rows: usize,
    bytes: usize,
}

/// Cuts a scan into tasks, opening fragments as it comes to them.
struct Tasks {
    scan: Scan,
    reading: Arc<Reading>,
    unopened: VecDeque<Extent>,
    open: VecDeque<Span>,
    /// How many fragments to open next.
    stride: usize,
}

impl Tasks {
    fn is_done(&self) -> bool {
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
        let deleted = match self.scan.with_deleted_rows {
            true => vec![None; positions.len()],
            false => dataset.deleted(&positions)?,
        };
        for (group, ((output, first), deleted)) in
            groups.iter().zip(outputs.into_iter().zip(firsts).zip(deleted))
        {
            let visit = Arc::new(Visit { reading: self.reading.clone(), output, first, deleted });
            self.open.extend(
                group.iter().map(|(_, rows)| Span { visit: visit.clone(), rows: rows.clone() }),
            );
        }
        Ok(())
    }

    /// The rows of a batch and of a task. Powers of two, by default, end where chunks do.
    fn sizes(&self, visit: &Visit) -> (u64, u64) {
        let rows_in = |bytes: u64, row_bytes: u64| (bytes / row_bytes).max(1);
        let rounded = |rows: u64| 1 << rows.min(BATCH_ROWS).ilog2();
        let (row_bytes, bytes) =
            (visit.output.row_bytes, self.scan.batch_bytes.map(|bytes| bytes as u64));
        let columns = visit.output.homes.len() as u64;
        let default = (columns * COLUMN_BYTES).clamp(BATCH_BYTES, WIDE_BATCH_BYTES);
        let batch = match self.scan.batch_size {
            Some(rows) => rows_in(bytes.unwrap_or(CHOSEN_BATCH_BYTES), row_bytes).min(rows as u64),
            None => rounded(rows_in(bytes.unwrap_or(default), row_bytes)),
        };
        let large = self.reading.filter.is_some() || visit.output.is_remote();
        let task = rounded(rows_in(BATCH_BYTES, row_bytes.max(visit.first.row_bytes)));
        let task: u64 = if large { LARGE_TASK * task } else { task };
        (batch, task.max(batch) / batch * batch)
    }

    /// The next task: part of one span, or several small ones whole.
    fn next(&mut self) -> Result<Option<Task>> {
        while self.open.is_empty() && !self.is_done() {
            interrupt::check()?;
            self.open_more()?;
        }
        let (mut task, mut rows) =
            (Task { spans: Vec::new(), batch_rows: usize::MAX, bytes: 0 }, 0);
        let mut room = u64::MAX;
        while let Some(mut span) = self.open.pop_front() {
            let (batch_rows, task_rows) = self.sizes(&span.visit);
            room = room.min(task_rows);
            if rows + (span.rows.end - span.rows.start) > room {
                if rows > 0 {
                    self.open.push_front(span);
                    break;
                }
                let cut = span.rows.start + room;
                self.open.push_front(Span { visit: span.visit.clone(), rows: cut..span.rows.end });
                span.rows.end = cut;
            }
            let count = span.rows.end - span.rows.start;
            rows += count;
            task.bytes +=
                count.saturating_mul(span.visit.output.row_bytes).min(READ_AHEAD as u64) as usize;
            task.batch_rows = task.batch_rows.min(batch_rows as usize);
            task.spans.push(span);
        }
        Ok((rows > 0).then_some(task))
    }
}

/// A scan under way.
struct Running {
    /// First, so that it is dropped first: it waits for the tasks that have begun.
    ahead: Ordered<(Vec<RecordBatch>, usize)>,
    tasks: Tasks,
    /// How many tasks may be ahead now, and at most.
    window: usize,
    widest_window: usize,
    decoded: VecDeque<RecordBatch>,
    batch_rows: usize,
    skip: u64,
    left: u64,
}

impl Running {
    fn new(scan: &Scan) -> Result<Self> {
        let (dataset, filter) = (scan.dataset.clone(), scan.plan_filter()?);
        let (extents, skip, limit) = match filter {
            Some(_) => (scan.extents()?, scan.offset, scan.limit),
            None => (scan.limited_extents()?, 0, None),
        };
        let pool = if dataset.root.store.is_remote() { Pool::Waiting } else { Pool::Compute };
        let widest_window = 2 * pool.threads() + 2;
        // A filter with a limit may be satisfied at once, so it starts small.
        let (window, stride) =
            limit.map_or((widest_window, dataset.fragments_at_once()), |_| (1, 1));
        let left = limit.unwrap_or(u64::MAX);
        let most_rows = usize::try_from(left.saturating_add(skip)).unwrap_or(usize::MAX);
        let reading =
            Arc::new(Reading { plan: dataset.plan(&scan.projection)?, dataset, filter, most_rows });
        let tasks = Tasks {
            scan: scan.clone(),
            reading,
            unopened: extents.into(),
            open: VecDeque::new(),
            stride,
        };
        let (ahead, decoded) = (Ordered::new(pool), VecDeque::new());
        Ok(Self { ahead, tasks, window, widest_window, decoded, batch_rows: 0, skip, left })
    }

    /// The batches of the next task, and the size to slice them to.
    fn advance(&mut self) -> Result<Option<(Vec<RecordBatch>, usize)>> {
        self.ahead.check_process()?;
        interrupt::check()?;
        while self.ahead.len() < self.window
            && self.ahead.weight() < READ_AHEAD
            && let Some(Task { spans, batch_rows, bytes }) = self.tasks.next()?
        {
            let reading = self.tasks.reading.clone();
            if self.ahead.len() == 0 && self.tasks.is_done() {
                let spread = if bytes > 256 << 10 { Spread::OverColumns } else { Spread::Here };
                return Ok(Some((reading.run(&spans, spread)?, batch_rows)));
            }
            self.ahead.push(bytes, move || Ok((reading.run(&spans, Spread::Here)?, batch_rows)));
        }
        self.window = self.widest_window.min(2 * self.window);
        self.ahead.pop()
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.left > 0 {
            let Some(batch) = self.decoded.pop_front() else {
                let Some((batches, batch_rows)) = self.advance()? else { break };
                (self.decoded, self.batch_rows) = (batches.into(), batch_rows);
                continue;
            };
            let rows = batch.num_rows();
            let start = self.skip.min(rows as u64) as usize;
            let count = self.left.min((rows - start).min(self.batch_rows) as u64) as usize;
            (self.skip, self.left) = (self.skip - start as u64, self.left - count as u64);
            if start + count < rows {
                self.decoded.push_front(batch.slice(start + count, rows - start - count));
            }
            if count > 0 {
                return Ok(Some(if count == rows { batch } else { batch.slice(start, count) }));
            }
        }
        Ok(None)
    }
}

/// The batches of a scan, decoded a little ahead of the consumer. It ends after an error.
pub struct Batches {
    schema: SchemaRef,
    running: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
}

impl Batches {
    pub(super) fn new(scan: &Scan) -> Result<Self> {
        let start = |scan| {
            Running::new(scan).map(|mut running| from_fn(move || running.next().transpose()))
        };
        let Some(conversion) = Conversion::new(&scan.dataset, &scan.projection)? else {
            return Ok(Self { schema: scan.schema()?, running: Some(Box::new(start(scan)?)) });
        };
        let default = if scan.batch_size.is_some() { CHOSEN_BATCH_BYTES } else { BATCH_BYTES };
        let bytes = scan.batch_bytes.map_or(default, |bytes| bytes as u64);
        let descriptors = scan.clone().project(conversion.descriptors.clone());
        let schema = conversion.schema.clone();
        Ok(Self { schema, running: Some(Box::new(conversion.stream(start(&descriptors)?, bytes))) })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The same batches behind Arrow's trait.
    pub fn into_reader(self) -> Box<dyn RecordBatchReader + Send> {
        let schema = self.schema();
        Box::new(RecordBatchIterator::new(self.map(|batch| Ok(batch?)), schema))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.running.as_mut()?.next();
        if !matches!(next, Some(Ok(_))) {
            self.running = None;
        }
        next
    }
}
