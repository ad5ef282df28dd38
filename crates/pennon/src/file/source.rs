//! A file as the decoder sees it, with ranges fetched ahead where reads would wait.

use std::{
    mem::MaybeUninit,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use pennon_format::{Fetched, Source};
use pennon_store::{Bytes, File, read_ranges};

use crate::Result;

/// A disk is simply made to wait for a read this long. Asking ahead fills the page cache in
/// small pages, which measured half as fast.
const LONG_READ: u64 = 256 << 10;

/// What one read may fetch from a file on guesses. A wide table would be guessed whole.
const MOST_GUESSED: u64 = 1 << 20;

/// The bytes of one file, for the length of one read.
pub(crate) struct FileSource<'a> {
    file: Arc<File>,
    /// Ascending in both starts and ends. A disk's ranges wait in the page cache, without bytes.
    held: Vec<(Range<u64>, Bytes)>,
    /// If given, a short read that would wait for a disk fails instead, and sets this.
    cold: Option<&'a AtomicBool>,
    guessed: AtomicU64,
}

impl<'a> FileSource<'a> {
    pub(crate) fn new(file: Arc<File>) -> Self {
        Self { file, held: Vec::new(), cold: None, guessed: AtomicU64::new(0) }
    }

    pub(crate) fn unless_cold(self, cold: Option<&'a AtomicBool>) -> Self {
        Self { cold, ..self }
    }

    /// With the file's last bytes already at hand.
    pub(super) fn with_tail(mut self, tail: &Bytes) -> Self {
        if !tail.is_empty() {
            let size = self.file.size();
            self.held.push((size - tail.len() as u64..size, tail.clone()));
        }
        self
    }

    fn hold(&mut self, ranges: impl Iterator<Item = (Range<u64>, Bytes)>) {
        self.held.extend(ranges);
        self.held.sort_by_key(|(range, _)| (range.start, u64::MAX - range.end));
        self.held.dedup_by(|next, kept| next.0.end <= kept.0.end);
    }

    /// Shows `visit` the held ranges that cover `range`, each with the part of `range` that it
    /// has. Returns whether they cover it all.
    fn cover(&self, range: Range<u64>, mut visit: impl FnMut(&Bytes, Range<usize>)) -> bool {
        let mut at = range.start;
        let first = self.held.partition_point(|(held, _)| held.end <= at);
        for (held, bytes) in &self.held[first..] {
            if at >= range.end || held.start > at {
                break;
            }
            let end = held.end.min(range.end);
            visit(bytes, (at - held.start) as usize..(end - held.start) as usize);
            at = end;
        }
        at >= range.end
    }

    fn copy_held(&self, position: u64, mut into: &mut [MaybeUninit<u8>]) -> bool {
        self.cover(position..position.saturating_add(into.len() as u64), |bytes, part| {
            let (now, later) = std::mem::take(&mut into).split_at_mut(part.len());
            now.write_copy_of_slice(&bytes[part]);
            into = later;
        }) && into.is_empty()
    }
}

// SAFETY: each path that returns `Ok` has filled `into`: the store's calls promise so, and
// `copy_held` is true only if nothing is left of it.
unsafe impl Source for FileSource<'_> {
    fn read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> pennon_format::Result<()> {
        let read = match self.cold {
            _ if self.file.is_remote() && self.copy_held(position, into) => Ok(true),
            Some(_) if (into.len() as u64) < LONG_READ => self.file.try_read_into(position, into),
            _ => self.file.read_into(position, into).map(|()| true),
        };
        match read {
            Ok(true) => Ok(()),
            Ok(false) => {
                self.cold.inspect(|cold| cold.store(true, Ordering::Relaxed));
                Err(pennon_format::Error::io(std::io::Error::from(std::io::ErrorKind::WouldBlock)))
            }
            Err(error) if error.kind() == pennon_store::ErrorKind::Truncated => {
                Err(pennon_format::Error::corrupt(error.to_string()))
            }
            Err(error) => Err(pennon_format::Error::io(error)),
        }
    }
}

impl Fetched for FileSource<'_> {
    fn holds(&self, range: &Range<u64>) -> bool {
        self.cover(range.clone(), |_, _| ())
    }

    fn may_waste(&self, bytes: u64) -> bool {
        self.guessed.fetch_add(bytes, Ordering::Relaxed) + bytes <= MOST_GUESSED
    }
}

/// One round of reads: asks at once for the ranges `wanted` of each source, and empties the
/// lists. Returns whether there were any.
pub(crate) fn fetch(sources: &mut [FileSource], wanted: &mut [Vec<Range<u64>>]) -> Result<bool> {
    let mut requests = Vec::new();
    for (source, ranges) in sources.iter().zip(&mut *wanted) {
        ranges.retain(|range| !source.holds(range));
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        match source.file.is_remote() {
            true => requests.extend(ranges.iter().map(|range| (&*source.file, range.clone()))),
            false => {
                let short = ranges.iter().filter(|range| range.end - range.start < LONG_READ);
                short.for_each(|range| source.file.prefetch(range.clone()));
            }
        }
    }
    let mut fetched = read_ranges(&requests)?.into_iter();
    let any = wanted.iter().any(|ranges| !ranges.is_empty());
    for (source, ranges) in sources.iter_mut().zip(wanted) {
        let remote = source.file.is_remote();
        // `read_ranges` gives bytes for every request, and a disk's ranges have none.
        let mut bytes = || remote.then(|| fetched.next()).flatten().unwrap_or_default();
        source.hold(ranges.drain(..).map(|range| (range, bytes())));
    }
    Ok(any)
}
