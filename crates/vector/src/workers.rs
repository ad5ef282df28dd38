//! How a caller lends its threads, and an order in which to go through many things.

use std::sync::Mutex;

/// The caller gave the work up. It knows why.
#[derive(Debug)]
pub struct Stopped;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// Calls a job with each number below a count, in any order and on any threads.
#[derive(Clone, Copy)]
pub struct Workers<'a>(pub &'a dyn Fn(usize, Job) -> Result<(), Stopped>);

impl Workers<'_> {
    /// `work` on each run of `size` numbers below `count`. The results are in order, so they do not
    /// depend on the number of threads.
    pub(crate) fn map<T: Send>(
        self,
        count: usize,
        size: usize,
        work: impl Fn(std::ops::Range<usize>) -> Vec<T> + Sync,
    ) -> Result<Vec<T>, Stopped> {
        let done: Vec<_> = (0..count.div_ceil(size)).map(|_| Mutex::new(Vec::new())).collect();
        (self.0)(done.len(), &|run| {
            let own = work(run * size..count.min((run + 1) * size));
            *done[run].lock().expect("no other job has it") = own;
        })?;
        Ok(done.into_iter().flat_map(|own| own.into_inner().expect("no job panicked")).collect())
    }
}

/// Every number below `count` once, from `first` on. Any start of it is spread evenly over them.
pub fn scattered(count: u64, first: u64) -> impl Iterator<Item = u64> {
    fn common_factor(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { common_factor(b, a % b) }
    }
    let golden = (count as f64 * 0.618_033_988_75) as u64;
    let stride = (golden..=count).find(|it| common_factor(count, *it) == 1).unwrap_or(1);
    (0..count).scan(first % count.max(1), move |next, _| {
        Some(std::mem::replace(next, (*next + stride) % count))
    })
}
