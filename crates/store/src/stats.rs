//! Counts of requests and bytes, per store and for the whole process.

use std::{
    ops::Sub,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Totals so far. Subtract an earlier reading to measure one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IoStats {
    /// Reads of file contents: system calls on a disk, requests on an object store.
    pub reads: u64,
    /// Bytes those reads asked for.
    pub read_bytes: u64,
    /// Writes of file contents.
    pub writes: u64,
    /// Bytes written.
    pub written_bytes: u64,
    /// Listings, look-ups and deletions.
    pub other_requests: u64,
}

impl Sub for IoStats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            reads: self.reads - earlier.reads,
            read_bytes: self.read_bytes - earlier.read_bytes,
            writes: self.writes - earlier.writes,
            written_bytes: self.written_bytes - earlier.written_bytes,
            other_requests: self.other_requests - earlier.other_requests,
        }
    }
}

/// The totals of every store in this process.
pub fn process_stats() -> IoStats {
    PROCESS.iter().fold(IoStats::default(), |total, shard| shard.add_to(total))
}

/// Threads count in different cache lines: a shared one would cost a tenth of a warm read.
const SHARDS: usize = 8;

static PROCESS: [Shard; SHARDS] = [const { Shard::new() }; SHARDS];

#[derive(Default)]
#[repr(align(64))]
struct Shard([AtomicU64; 5]);

impl Shard {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 5])
    }

    fn add_to(&self, total: IoStats) -> IoStats {
        IoStats {
            reads: total.reads + self.0[0].load(Relaxed),
            read_bytes: total.read_bytes + self.0[1].load(Relaxed),
            writes: total.writes + self.0[2].load(Relaxed),
            written_bytes: total.written_bytes + self.0[3].load(Relaxed),
            other_requests: total.other_requests + self.0[4].load(Relaxed),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters([Shard; SHARDS]);

impl Counters {
    pub fn read(&self, bytes: u64) {
        self.add(&[(0, 1), (1, bytes)]);
    }

    pub fn write(&self, bytes: u64) {
        self.add(&[(2, 1), (3, bytes)]);
    }

    pub fn other(&self) {
        self.add(&[(4, 1)]);
    }

    pub fn stats(&self) -> IoStats {
        self.0.iter().fold(IoStats::default(), |total, shard| shard.add_to(total))
    }

    fn add(&self, amounts: &[(usize, u64)]) {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) as usize % SHARDS);
        let shard = SHARD.with(|shard| *shard);
        for &(counter, amount) in amounts {
            self.0[shard].0[counter].fetch_add(amount, Relaxed);
            PROCESS[shard].0[counter].fetch_add(amount, Relaxed);
        }
    }
}
