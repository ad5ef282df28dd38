//! One buffer of a page: bounded reads, verified where the file has checksums.

use std::{ops::Range, sync::OnceLock};

use super::checksum;
use crate::{Error, Fetched, Result, Source, bytes::ByteBuf, decode::scratch, lazy::get_or_load};

/// Long reads are verified in pieces that are still in the processor's cache.
const PIECE: u64 = 256 << 10;
/// Copying this many unwanted bytes costs about as much as another system call.
const GAP: u64 = 4 << 10;

/// A range of a file, already checked to lie within it.
#[derive(Debug)]
pub(crate) struct PageBuffer {
    position: u64,
    len: u64,
    sums: Sums,
}

#[derive(Debug)]
enum Sums {
    None,
    Whole(u32),
    Blocks {
        size: u64,
        position: u64,
        loaded: OnceLock<ByteBuf>,
    },
    /// The page's layout knows where the chunks lie, and verifies them itself.
    Chunks {
        position: u64,
    },
}

fn within(position: u64, len: u64, size: u64) -> Result<()> {
    match position.checked_add(len) {
        Some(end) if end <= size => Ok(()),
        _ => Err(Error::corrupt(format!("{len} bytes at {position} lie outside the file"))),
    }
}

/// Adds `range` to `wanted` unless it is at hand, and says whether it is.
fn want(range: Range<u64>, fetched: &dyn Fetched, wanted: &mut Vec<Range<u64>>) -> bool {
    let held = range.is_empty() || fetched.holds(&range);
    if !held {
        wanted.push(range);
    }
    held
}

/// Groups spans that are cheaper to read together than apart: which they are, and their extent.
pub(crate) fn neighbours(spans: &[Range<u64>]) -> impl Iterator<Item = (Range<usize>, Range<u64>)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (first, mut range) = (next, spans.get(next)?.clone());
        next += 1;
        while let Some(span) = spans.get(next)
            && range.start <= range.end
            && (range.start..=span.end).contains(&span.start)
            && span.start <= range.end.saturating_add(GAP)
            && span.end - range.start <= PIECE
        {
            (range.end, next) = (range.end.max(span.end), next + 1);
        }
        Some((first..next, range))
    })
}

impl PageBuffer {
    pub(crate) fn new(position: u64, len: u64, sums: Option<[u64; 2]>, size: u64) -> Result<Self> {
        within(position, len, size)?;
        let sums = match sums {
            None => Sums::None,
            Some([0, position]) => within(position, 0, size).map(|()| Sums::Chunks { position })?,
            Some([grain, sum]) if grain >= len => Sums::Whole(sum as u32),
            Some([grain, position]) => {
                within(position, len.div_ceil(grain) * 4, size)?;
                Sums::Blocks { size: grain, position, loaded: OnceLock::new() }
            }
        };
        Ok(Self { position, len, sums })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn place(&self) -> Range<u64> {
        self.position..self.position + self.len
    }

    /// Whether a part can be read, and verified, without the rest.
    pub fn is_divisible(&self) -> bool {
        matches!(self.sums, Sums::None | Sums::Blocks { .. })
    }

    /// Where the checksums of `chunks` chunks lie, if there is one per chunk.
    pub fn chunk_sums(&self, chunks: usize) -> Option<Self> {
        let Sums::Chunks { position } = self.sums else { return None };
        Some(Self { position, len: chunks as u64 * 4, sums: Sums::None })
    }

    /// The heap bytes that this buffer holds once it has been read from.
    pub fn memory(&self) -> usize {
        match self.sums {
            Sums::Blocks { size, .. } => self.len.div_ceil(size) as usize * 4,
            _ => 0,
        }
    }

    /// `range` widened to what must be read to verify it.
    fn covering(&self, range: &Range<u64>) -> Result<Range<u64>> {
        if range.start > range.end || range.end > self.len {
            return Err(Error::corrupt("a page refers to bytes outside its buffer"));
        }
        Ok(match self.sums {
            _ if range.is_empty() => range.clone(),
            Sums::None | Sums::Chunks { .. } => range.clone(),
            Sums::Whole(_) => 0..self.len,
            Sums::Blocks { size, .. } => {
                range.start / size * size..range.end.next_multiple_of(size).min(self.len)
            }
        })
    }

    /// Adds to `wanted` what reading `range` needs and `fetched` lacks. True if that is nothing.
    pub fn plan(
        &self,
        range: Range<u64>,
        fetched: &dyn Fetched,
        wanted: &mut Vec<Range<u64>>,
    ) -> Result<bool> {
        let range = self.covering(&range)?;
        let mut ready = true;
        if let Sums::Blocks { size, position, loaded } = &self.sums
            && loaded.get().is_none()
        {
            ready = want(*position..position + self.len.div_ceil(*size) * 4, fetched, wanted);
        }
        Ok(want(self.position + range.start..self.position + range.end, fetched, wanted) && ready)
    }

    /// Appends `range` of this buffer to `out`.
    pub fn read(&self, source: &dyn Source, range: Range<u64>, out: &mut ByteBuf) -> Result<()> {
        let covering = self.covering(&range)?;
        match self.sums {
            _ if covering == range => self.read_covering(source, covering, out),
            // Only the blocks at the two ends are copied; the rest lands where it belongs.
            Sums::Blocks { size, .. } if range.end - range.start > (2 * size).max(32 << 10) => {
                let middle = range.start.next_multiple_of(size)..range.end / size * size;
                out.reserve((range.end - range.start) as usize)?;
                self.read(source, range.start..middle.start, out)?;
                self.read_covering(source, middle.clone(), out)?;
                self.read(source, middle.end..range.end, out)
            }
            _ => self.read_spans(source, &[range], |_, bytes| out.push(bytes)),
        }
    }

    /// Calls `visit` with the number and the bytes of each span. Spans must not decrease, and
    /// those that lie close together are read at once.
    pub fn read_spans(
        &self,
        source: &dyn Source,
        spans: &[Range<u64>],
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        scratch::with(|bytes| {
            for (members, range) in neighbours(spans) {
                let covering = self.covering(&range)?;
                bytes.clear();
                self.read_covering(source, covering.clone(), bytes)?;
                for i in members {
                    let [start, end] =
                        [spans[i].start, spans[i].end].map(|at| (at - covering.start) as usize);
                    visit(i, &bytes.as_slice()[start..end])?;
                }
            }
            Ok(())
        })
    }

    /// Plans what `read_spans` would read.
    pub fn plan_spans(
        &self,
        spans: &[Range<u64>],
        fetched: &dyn Fetched,
        wanted: &mut Vec<Range<u64>>,
    ) -> Result<bool> {
        neighbours(spans)
            .try_fold(true, |ready, (_, range)| Ok(self.plan(range, fetched, wanted)? && ready))
    }

    fn read_covering(
        &self,
        source: &dyn Source,
        range: Range<u64>,
        out: &mut ByteBuf,
    ) -> Result<()> {
        let len = (range.end - range.start) as usize;
        match &self.sums {
            _ if len == 0 => Ok(()),
            Sums::None | Sums::Chunks { .. } => {
                out.read(source, self.position + range.start, len).map(drop)
            }
            Sums::Whole(sum) => self.verify(out.read(source, self.position, len)?, 0, *sum),
            Sums::Blocks { size, position, loaded } => {
                let sums = get_or_load(loaded, || {
                    let mut sums = ByteBuf::default();
                    sums.read(source, *position, self.memory())?;
                    Ok(sums)
                })?;
                self.read_blocks(source, range, *size, sums.typed(), out)
            }
        }
    }

    fn read_blocks(
        &self,
        source: &dyn Source,
        range: Range<u64>,
        size: u64,
        sums: &[u32],
        out: &mut ByteBuf,
    ) -> Result<()> {
        out.reserve((range.end - range.start) as usize)?;
        let (mut at, mut block) = (range.start, (range.start / size) as usize);
        while at < range.end {
            let len = (range.end - at).min(PIECE.next_multiple_of(size)) as usize;
            for bytes in out.read(source, self.position + at, len)?.chunks(size as usize) {
                self.verify(bytes, at, sums[block])?;
                (at, block) = (at + bytes.len() as u64, block + 1);
            }
        }
        Ok(())
    }

    pub fn plan_all(&self, fetched: &dyn Fetched, wanted: &mut Vec<Range<u64>>) -> Result<bool> {
        self.plan(0..self.len, fetched, wanted)
    }

    pub fn read_all(&self, source: &dyn Source) -> Result<ByteBuf> {
        let mut out = ByteBuf::default();
        self.read(source, 0..self.len, &mut out).map(|()| out)
    }

    /// Checks `bytes`, which lie at `offset` in this buffer.
    #[inline]
    pub fn verify(&self, bytes: &[u8], offset: u64, sum: u32) -> Result<()> {
        if checksum(bytes) == sum {
            return Ok(());
        }
        let (len, position) = (bytes.len(), self.position + offset);
        Err(Error::corrupt(format!("the {len} bytes at {position} fail their checksum")))
    }
}
