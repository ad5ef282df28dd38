//! The library's threads, and the ways in which work is given to them.
//!
//! A caller never waits for work that no thread has begun: it does that work itself. So small
//! jobs cost no hop between threads, and nested use cannot deadlock.

use std::{
    collections::VecDeque,
    mem,
    num::NonZero,
    panic::{self, AssertUnwindSafe},
    process,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use pennon_store::PerProcess;
use pennon_vector::{Stopped, Workers};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{
    Error, Result,
    interrupt::{self, CancelToken},
};

/// Requests that are kept in flight to an object store or a syncing disk.
const WAITING_THREADS: usize = 16;

/// A helper's last item is often done sooner than a thread falls asleep and wakes.
const BRIEF_WAIT: Duration = Duration::from_micros(60);

/// What the work is bound by.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Pool {
    /// One thread per core, or `PENNON_THREADS`.
    Compute,
    /// More threads than that, since they mostly wait.
    Waiting,
}

impl Pool {
    pub(crate) fn threads(self) -> usize {
        static CORES: PerProcess<usize> = PerProcess::new();
        let cores = *CORES.get_or(|| {
            let chosen = std::env::var("PENNON_THREADS").ok().and_then(|text| text.parse().ok());
            chosen.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get)
        });
        match self {
            Self::Compute => cores,
            Self::Waiting => cores.max(WAITING_THREADS),
        }
    }

    /// `None` if the system refuses threads, which leaves all work to callers.
    fn started(self) -> Option<&'static ThreadPool> {
        static POOLS: [PerProcess<Option<ThreadPool>>; 2] = [const { PerProcess::new() }; 2];
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads());
            builder.thread_name(|index| format!("pennon-{index}")).build().ok()
        };
        POOLS[self as usize].get_or(start).as_ref()
    }

    /// `work` on each item, in parallel, with the results in order. Stops at an error.
    pub(crate) fn map<I: Send, T: Send>(
        self,
        items: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let items: Vec<I> = items.into_iter().collect();
        let count = items.len();
        let helpers = if count > 1 { count.min(self.threads()) - 1 } else { 0 };
        let work = |item| interrupt::check().and_then(|()| work(item));
        if helpers == 0 {
            return items.into_iter().map(work).collect();
        }
        let queue = Mutex::new(items.into_iter().enumerate());
        let results = Mutex::new(Vec::with_capacity(count));
        let next = || lock(&queue).next();
        let drain = || {
            while let Some((index, item)) = next() {
                let result = work(item).inspect_err(|_| lock(&queue).by_ref().for_each(drop))?;
                lock(&results).push((index, result));
            }
            Ok(())
        };
        type Drain<'a> = &'a (dyn Fn() -> Result<()> + Sync);
        // SAFETY: only the jobs of `jobs` get the reference. It is dropped before `drain`, also on
        // a panic, and then no job is running or can begin. A safe scope waits for its helpers to
        // be scheduled, which made a take beside two slow filters six times slower.
        let shared = unsafe { mem::transmute::<Drain<'_>, Drain<'static>>(&drain) };
        let mut jobs = Ordered::new(self);
        (0..helpers).for_each(|_| jobs.push(0, shared));
        drain()?;
        let began = Instant::now();
        while jobs.is_running() && began.elapsed() < BRIEF_WAIT {
            std::hint::spin_loop();
        }
        while jobs.pop()?.is_some() {}
        let mut results = mem::take(&mut *lock(&results));
        results.sort_unstable_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// [`Pool::map`] on the compute threads.
pub(crate) fn map<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    Pool::Compute.map(items, work)
}

/// Two pieces of work, in parallel on the compute threads.
pub(crate) fn both<A: Send, B: Send>(
    first: impl Fn() -> Result<A> + Sync,
    second: impl Fn() -> Result<B> + Sync,
) -> Result<(A, B)> {
    let one = |is_first: bool| {
        Ok((is_first.then(&first).transpose()?, (!is_first).then(&second).transpose()?))
    };
    let mut results = map([true, false], one)?;
    Ok(results[0].0.take().zip(results[1].1.take()).expect("each was done"))
}

/// `work` on each of `items`, which are taken on this thread, a few ahead of the results. Those are
/// in order. It is not to be asked again after an error.
pub(crate) fn stream<I: Send + 'static, T: Send + 'static>(
    items: impl Iterator<Item = Result<I>>,
    work: impl Fn(I) -> Result<T> + Clone + Send + 'static,
) -> impl Iterator<Item = Result<T>> {
    let (mut items, mut jobs) = (items.fuse(), Ordered::new(Pool::Compute));
    let mut next = move || {
        interrupt::check()?;
        while jobs.len() <= Pool::Compute.threads()
            && let Some(item) = items.next().transpose()?
        {
            let work = work.clone();
            jobs.push(0, move || work(item));
        }
        jobs.pop()
    };
    std::iter::from_fn(move || next().transpose())
}

/// Lends the library's threads to `work`.
pub(crate) fn with_workers<T>(
    work: impl FnOnce(Workers) -> std::result::Result<T, Stopped>,
) -> Result<T> {
    let failure = Mutex::new(None);
    let each = |count: usize, job: &(dyn Fn(usize) + Sync)| {
        let done = map(0..count, |number| {
            job(number);
            Ok(())
        });
        done.map(drop).map_err(|error| *lock(&failure) = Some(error)).map_err(|()| Stopped)
    };
    work(Workers(&each)).map_err(|Stopped| lock(&failure).take().expect("something stopped it"))
}

/// Locks whether or not a thread panicked there: nothing guarded here is left half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

enum Stage<T> {
    Queued(Box<dyn FnOnce() -> Result<T> + Send>),
    Running,
    Done(thread::Result<Result<T>>),
    Gone,
}

struct Job<T> {
    stage: Mutex<Stage<T>>,
    done: Condvar,
    /// What interrupts it on a thread of the pool.
    token: CancelToken,
    weight: usize,
}

impl<T> Job<T> {
    /// Does the work, unless another thread has claimed it.
    fn run(&self) {
        let mut stage = lock(&self.stage);
        match mem::replace(&mut *stage, Stage::Running) {
            Stage::Queued(work) => {
                drop(stage);
                let outcome = panic::catch_unwind(AssertUnwindSafe(work));
                *lock(&self.stage) = Stage::Done(outcome);
                self.done.notify_one();
            }
            other => *stage = other,
        }
    }

    /// Waits a little while if the job is running, and says whether it still is.
    fn wait(&self) -> bool {
        let running = |stage: &mut Stage<T>| matches!(stage, Stage::Running);
        let waited = self.done.wait_timeout_while(lock(&self.stage), interrupt::INTERVAL, running);
        running(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }
}

/// Jobs that run in the background, and whose results are taken in the order they were added.
/// Dropping it cancels those not begun, and interrupts and waits for the others.
pub(crate) struct Ordered<T> {
    pool: Pool,
    jobs: VecDeque<Arc<Job<T>>>,
    weight: usize,
    process: u32,
}

impl<T: Send + 'static> Ordered<T> {
    pub(crate) fn new(pool: Pool) -> Self {
        Self { pool, jobs: VecDeque::new(), weight: 0, process: process::id() }
    }

    /// Adds a job that holds about `weight` bytes.
    pub(crate) fn push(
        &mut self,
        weight: usize,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) {
        let stage = Mutex::new(Stage::Queued(Box::new(work)));
        let job = Arc::new(Job { stage, done: Condvar::new(), token: CancelToken::new(), weight });
        self.jobs.push_back(job.clone());
        self.weight += weight;
        if let Some(pool) = self.pool.started() {
            pool.spawn_fifo(interrupt::handed_over(job.token.clone(), move || job.run()));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    /// Whether [`Ordered::pop`] has a result to give without waiting.
    pub(crate) fn is_ready(&self) -> bool {
        self.jobs.front().is_some_and(|job| matches!(*lock(&job.stage), Stage::Done(_)))
    }

    fn is_running(&self) -> bool {
        self.jobs
            .iter()
            .any(|job| job.stage.try_lock().is_ok_and(|it| matches!(*it, Stage::Running)))
    }

    /// Fails in a forked child, which lacks the threads that have the jobs.
    pub(crate) fn check_process(&self) -> Result<()> {
        match self.process == process::id() {
            true => Ok(()),
            false => {
                Err(Error::invalid("a scan cannot continue in a forked process; start another"))
            }
        }
    }

    /// The oldest job's result.
    pub(crate) fn pop(&mut self) -> Result<Option<T>> {
        let Some(job) = self.jobs.front() else { return Ok(None) };
        job.run();
        while job.wait() {
            interrupt::check()?;
        }
        let stage = mem::replace(&mut *lock(&job.stage), Stage::Gone);
        self.weight -= job.weight;
        self.jobs.pop_front();
        match stage {
            Stage::Done(Ok(result)) => result.map(Some),
            Stage::Done(Err(payload)) => panic::resume_unwind(payload),
            _ => unreachable!("a job that was run and waited for is done"),
        }
    }
}

impl<T> Drop for Ordered<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            return mem::forget(mem::take(&mut self.jobs));
        }
        let cancel = |job: &Job<T>| {
            job.token.cancel();
            let mut stage = lock(&job.stage);
            if !matches!(*stage, Stage::Running) {
                *stage = Stage::Gone;
            }
        };
        self.jobs.iter().for_each(|job| cancel(job));
        for job in &self.jobs {
            while job.wait() {}
            cancel(job);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use super::*;

    #[test]
    fn a_map_does_not_wait_for_threads_that_are_busy_with_other_work() {
        let (gate, mut others) = (Arc::new(RwLock::new(())), Ordered::new(Pool::Waiting));
        let closed = gate.write().unwrap();
        for gate in vec![gate.clone(); 2 * Pool::Waiting.threads()] {
            others.push(0, move || Ok(gate.read().is_ok()));
        }
        let (sender, receiver) = std::sync::mpsc::channel();
        thread::spawn(move || sender.send(Pool::Waiting.map(0..100, |n| Ok(2 * n)).unwrap()));
        let doubled = receiver.recv_timeout(std::time::Duration::from_secs(60));
        drop(closed);
        assert_eq!(doubled, Ok((0..200).step_by(2).collect()));
    }

    #[test]
    fn a_token_stops_a_worker_while_the_caller_is_elsewhere() {
        let (token, mut jobs) = (CancelToken::new(), Ordered::new(Pool::Compute));
        let (sender, receiver) = std::sync::mpsc::channel();
        let until_stopped = move || {
            sender.send("begun").unwrap();
            while interrupt::check().is_ok() {
                thread::yield_now();
            }
            Ok(sender.send("stopped"))
        };
        token.run(|| jobs.push(0, until_stopped));
        let next = || receiver.recv_timeout(std::time::Duration::from_secs(60));
        assert_eq!(next(), Ok("begun"));
        token.cancel();
        assert_eq!(next(), Ok("stopped"));
    }
}
