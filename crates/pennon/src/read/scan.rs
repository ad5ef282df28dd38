//! Running a scan: keeping a bounded number of tasks ahead of the consumer, and handing out their
//! rows in order.

use std::{collections::VecDeque, iter::from_fn, sync::Arc};

use arrow_array::RecordBatch;
use pennon_format::Sizes;

use super::{
    Projection,
    decode::{Effort, Spread},
    outputs::{Condition, Outputs, outputs},
    task::{Outcome, Reading},
    tasks::{BatchBounds, Narrow, Stop, Stops, Task, Tasks, fragments_at_once},
};
use crate::{
    Result,
    error::check_count,
    interrupt,
    pool::{Ordered, Pool},
    snapshot::Snapshot,
};

/// The decoded bytes that may be ahead of the consumer.
const READ_AHEAD: usize = 192 << 20;

/// None of its batches is empty. It is not to be asked again after an error.
pub(crate) type BatchStream = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// What to read.
pub(crate) struct ScanRequest {
    pub snapshot: Snapshot,
    pub outputs: Arc<Outputs>,
    pub stops: Stops,
    pub narrow: Option<Narrow>,
    pub with_deleted: bool,
    pub condition: Option<Arc<Condition>>,
    /// Among the rows that pass the condition.
    pub skip: u64,
    pub limit: Option<u64>,
    pub bounds: BatchBounds,
}

impl ScanRequest {
    /// All the live rows of `stops`.
    pub(crate) fn of(
        snapshot: &Snapshot,
        projection: &Projection,
        stops: impl IntoIterator<Item = Stop, IntoIter: Send + 'static>,
    ) -> Result<Self> {
        snapshot.check_counted()?;
        Ok(Self::of_outputs(snapshot, outputs(snapshot, projection)?, stops))
    }

    pub(crate) fn of_outputs(
        snapshot: &Snapshot,
        outputs: Arc<Outputs>,
        stops: impl IntoIterator<Item = Stop, IntoIter: Send + 'static>,
    ) -> Self {
        let (narrow, with_deleted, condition, skip, limit, bounds) = Default::default();
        let (snapshot, stops) = (snapshot.clone(), Box::new(stops.into_iter()));
        Self { snapshot, outputs, stops, narrow, with_deleted, condition, skip, limit, bounds }
    }

    pub(crate) fn start(self) -> BatchStream {
        let Self { snapshot, outputs, with_deleted, skip, limit, bounds, .. } = self;
        let pool = if snapshot.root.store.is_remote() { Pool::Waiting } else { Pool::Compute };
        // A filter with a limit may be satisfied at once, so it starts small.
        let (window, stride) =
            limit.map_or((widest_window(pool), fragments_at_once(&snapshot)), |_| (1, 1));
        let (left, most_bytes) =
            (limit.unwrap_or(u64::MAX), bounds.most_bytes(outputs.inputs.stored.len()));
        let most_rows = left.saturating_add(skip) as usize;
        let reading =
            Reading { snapshot, outputs, filter: self.condition, with_deleted, most_rows };
        let mut running = Running {
            ahead: Ordered::new(pool),
            begun: VecDeque::new(),
            tasks: Tasks::new(reading, self.stops, self.narrow, bounds, stride),
            pool,
            window,
            decoded: VecDeque::new(),
            most_rows: bounds.most_rows(),
            most_bytes,
            rows_read: 0,
            skip,
            left,
        };
        Box::new(from_fn(move || running.next().transpose()))
    }
}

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
                let spread = if task.is_large() { Spread::OverColumns } else { Spread::Here };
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
            let scan = format_args!("a scan of {}", self.tasks.reading.snapshot.root.store.uri());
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
