//! Running a scan: keeping a bounded number of tasks ahead of the consumer, and handing out their
//! rows in order.

use std::{collections::VecDeque, iter::from_fn};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;
use pennon_format::Sizes;

use super::{
    Scan,
    decode::{Effort, Spread},
    task::{Outcome, Reading},
    tasks::{Task, Tasks},
};
use crate::{
    Result,
    blob::Conversion,
    error::check_count,
    interrupt,
    pool::{Ordered, Pool},
};

/// The decoded bytes that may be ahead of the consumer.
const READ_AHEAD: usize = 192 << 20;

/// What a task decoded, while it is being handed out.
struct Decoded {
    batch: RecordBatch,
    /// Only if it is too large for one batch.
    sizes: Option<Sizes>,
    done: usize,
}

/// A scan under way.
struct Running {
    /// First, so that it is dropped first: it waits for the tasks that have begun.
    ahead: Ordered<Outcome>,
    /// The tasks of `ahead`.
    begun: VecDeque<Task>,
    tasks: Tasks,
    pool: Pool,
    /// How many tasks may be ahead now.
    window: usize,
    decoded: VecDeque<Decoded>,
    /// The bounds on a batch.
    most_rows: u64,
    most_bytes: u64,
    rows_read: u64,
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
        // A filter with a limit may be satisfied at once, so it starts small.
        let (window, stride) =
            limit.map_or((widest_window(pool), dataset.fragments_at_once()), |_| (1, 1));
        let left = limit.unwrap_or(u64::MAX);
        let plan = dataset.plan(&scan.projection)?;
        let most_bytes = scan.most_bytes(plan.inputs.stored.len());
        let reading =
            Reading { plan, dataset, filter, most_rows: left.saturating_add(skip) as usize };
        Ok(Self {
            ahead: Ordered::new(pool),
            begun: VecDeque::new(),
            tasks: Tasks::new(scan, reading, extents, stride),
            pool,
            window,
            decoded: VecDeque::new(),
            most_rows: scan.most_rows(),
            most_bytes,
            rows_read: 0,
            skip,
            left,
        })
    }

    /// The next task, and what it came to.
    fn next_outcome(&mut self) -> Result<Option<(Task, Outcome)>> {
        self.ahead.check_process()?;
        interrupt::check()?;
        while self.ahead.len() < self.window
            && self.ahead.weight() < READ_AHEAD
            && let Some(task) = self.tasks.next()?
        {
            let (reading, spans) = (self.tasks.reading.clone(), task.spans.clone());
            let effort = Effort { spread: Spread::Here, budget: task.budget() };
            if self.ahead.len() == 0 && self.tasks.is_done() {
                let spread =
                    if task.bytes > 256 << 10 { Spread::OverColumns } else { Spread::Here };
                return Ok(Some((task, reading.run(&spans, Effort { spread, ..effort })?)));
            }
            self.ahead
                .push(READ_AHEAD.min(task.bytes as usize), move || reading.run(&spans, effort));
            self.begun.push_back(task);
        }
        self.window = widest_window(self.pool).min(2 * self.window);
        Ok(self.begun.pop_front().zip(self.ahead.pop()?))
    }

    /// Takes in the batches of the next task, and says whether there was one.
    fn advance(&mut self) -> Result<bool> {
        let Some((task, outcome)) = self.next_outcome()? else {
            let scan = format_args!("a scan of {}", self.tasks.reading.dataset.uri());
            return check_count(scan, self.rows_read, self.tasks.rows_due).map(|()| false);
        };
        self.rows_read += outcome.rows_read;
        self.tasks.learn(&task, &outcome);
        if !outcome.rest.is_empty() {
            // The tasks behind it were cut by the same wrong guess, and must come after its rest.
            self.ahead = Ordered::new(self.pool);
            self.tasks.put_back(self.begun.drain(..).flat_map(|task| task.spans));
            self.tasks.put_back(outcome.rest.into_iter());
        }
        self.decoded.extend(outcome.batches.into_iter().map(|(batch, bytes)| {
            let sizes = (bytes > self.most_bytes).then(|| Sizes::of(&batch));
            Decoded { batch, sizes, done: 0 }
        }));
        Ok(true)
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.left > 0 && (!self.decoded.is_empty() || self.advance()?) {
            let Some(Decoded { batch, sizes, done }) = self.decoded.pop_front() else { continue };
            let rows = batch.num_rows();
            let start = done + self.skip.min((rows - done) as u64) as usize;
            let most = self.left.min(self.most_rows).min((rows - start) as u64) as usize;
            let count =
                sizes.as_ref().map_or(most, |of| of.fitting(start..start + most, self.most_bytes));
            (self.skip, self.left) = (self.skip - (start - done) as u64, self.left - count as u64);
            if count == rows {
                return Ok(Some(batch));
            }
            let part = (count > 0).then(|| batch.slice(start, count));
            if start + count < rows {
                self.decoded.push_front(Decoded { batch, sizes, done: start + count });
            }
            if part.is_some() {
                return Ok(part);
            }
        }
        Ok(None)
    }
}

fn widest_window(pool: Pool) -> usize {
    2 * pool.threads() + 2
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
        let bytes = scan.most_bytes(1);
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
