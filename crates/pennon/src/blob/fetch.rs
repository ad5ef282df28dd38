//! Reading many ranges of blobs: in few requests, in parallel, and verified.

use std::{mem::MaybeUninit, ops::Range, sync::Arc};

use pennon_store::{Bytes, prefault, read_ranges};

use super::checksums::{self, BLOCK};
use crate::{
    Error, Result,
    file::SharedFile,
    pool::{self, Pool},
};

/// Longer reads are cut up, so that bytes are verified and copied while they are in cache.
const PIECE: u64 = 1 << 20;
/// The most bytes that one thread has in flight.
const ROUND: u64 = 32 << 20;
/// Ranges closer than this share a read.
const NEAR: u64 = 16 << 10;

/// A blob that claims more is checked against its file before memory is set aside for it.
pub(super) const TRUSTED_SIZE: u64 = 1 << 30;

/// Where a blob's bytes are.
#[derive(Debug, Clone)]
pub(super) struct Extent {
    pub file: Arc<SharedFile>,
    pub bytes: Range<u64>,
    pub guard: Option<Guard>,
}

/// The checksums of `region`, a part of the blob's file that contains it.
#[derive(Debug, Clone)]
pub(super) struct Guard {
    pub region: Range<u64>,
    pub file: Arc<SharedFile>,
    pub position: u64,
}

type FileRange<'a> = (&'a SharedFile, Range<u64>);

/// A part of a request, and what must be read to serve it.
struct Piece<'a> {
    position: u64,
    into: &'a mut [MaybeUninit<u8>],
    /// The whole blocks around the bytes.
    blocks: FileRange<'a>,
    sums: Option<FileRange<'a>>,
}

fn order((file, range): &FileRange) -> (*const SharedFile, u64) {
    (*file, range.start)
}

impl<'a> Piece<'a> {
    fn new(extent: &'a Extent, position: u64, into: &'a mut [MaybeUninit<u8>]) -> Self {
        let (mut blocks, mut sums) = (position..position + into.len() as u64, None);
        if let Some(Guard { region, file, position }) = &extent.guard {
            let first = (blocks.start - region.start) / BLOCK;
            let last = (blocks.end - region.start).div_ceil(BLOCK);
            blocks = region.start + first * BLOCK..region.end.min(region.start + last * BLOCK);
            sums = Some((
                &**file,
                position.saturating_add(4 * first)..position.saturating_add(4 * last),
            ));
        }
        Self { position, into, blocks: (&extent.file, blocks), sums }
    }

    /// The checksums of an inline blob follow it, and are read with it if they are near.
    fn sums_follow(&self) -> Option<u64> {
        let ((file, sums), (own, blocks)) = (self.sums.as_ref()?, &self.blocks);
        (std::ptr::eq(*file, *own) && sums.start.checked_sub(blocks.end)? <= NEAR)
            .then_some(sums.end)
    }

    fn to_read(&self) -> FileRange<'a> {
        (self.blocks.0, self.blocks.1.start..self.sums_follow().unwrap_or(self.blocks.1.end))
    }

    /// Verifies and copies the bytes from `read`, which begins at `start`.
    fn fill(&mut self, start: u64, read: &[u8], apart: &[(FileRange, Bytes)]) -> Result<()> {
        let part =
            |range: &Range<u64>| (range.start - start) as usize..(range.end - start) as usize;
        if let Some(place @ (_, range)) = &self.sums {
            let sums = if self.sums_follow().is_some() {
                &read[part(range)]
            } else {
                let found = apart.partition_point(|(held, _)| order(held) <= order(place)) - 1;
                let ((_, held), bytes) = &apart[found];
                &bytes[(range.start - held.start) as usize..]
            };
            checksums::verify(&read[part(&self.blocks.1)], sums, self.blocks.1.start)
                .map_err(|error| error.within(self.blocks.0.location()))?;
        }
        prefault(self.into);
        self.into.write_copy_of_slice(
            &read[part(&(self.position..self.position + self.into.len() as u64))],
        );
        Ok(())
    }
}

/// Fills each buffer whole from an offset in a blob. The ranges must lie within their blobs.
pub(super) fn fetch<'a>(
    requests: impl IntoIterator<Item = (&'a Extent, u64, &'a mut [MaybeUninit<u8>])>,
) -> Result<()> {
    let (mut pieces, mut total) = (Vec::new(), 0);
    for (extent, offset, into) in requests {
        total += into.len() as u64;
        let positions = (extent.bytes.start + offset..).step_by(PIECE as usize);
        let parts = into.chunks_mut(PIECE as usize).zip(positions);
        pieces.extend(parts.map(|(into, position)| Piece::new(extent, position, into)));
    }
    pieces.sort_by_key(|piece| order(&piece.blocks));
    if total <= PIECE {
        return read_round(&mut pieces);
    }
    let rounds = total.div_ceil(ROUND).next_multiple_of(Pool::Compute.threads() as u64);
    let (share, mut filled) = (total.div_ceil(rounds).max(PIECE), 0);
    let rounds = pieces.chunk_by_mut(|piece, _| {
        filled += piece.into.len() as u64;
        filled < share || std::mem::take(&mut filled) == 0
    });
    pool::map(rounds, read_round).map(drop)
}

/// Joins neighbours among sorted `places`, and counts how many each result stands for.
fn join<'a>(
    places: impl Iterator<Item = FileRange<'a>>,
    alone: u64,
) -> Vec<(FileRange<'a>, usize)> {
    let mut joined: Vec<(FileRange, usize)> = Vec::new();
    for (file, range) in places {
        match joined.last_mut() {
            Some(((last_file, last), count))
                if std::ptr::eq(*last_file, file)
                    && range.start.saturating_sub(last.end) <= NEAR
                    && range.end - range.start < alone
                    && range.end - last.start <= 2 * ROUND =>
            {
                (last.end, *count) = (last.end.max(range.end), *count + 1);
            }
            _ => joined.push(((file, range), 1)),
        }
    }
    joined
}

fn read_round(mut pieces: &mut [Piece]) -> Result<()> {
    let apart = pieces.iter().filter(|piece| piece.sums_follow().is_none());
    let mut sums: Vec<_> = apart.filter_map(|piece| piece.sums.clone()).collect();
    sums.sort_by_key(order);
    let (sums, spans) =
        (join(sums.into_iter(), u64::MAX), join(pieces.iter().map(Piece::to_read), PIECE));
    let places: Vec<_> = sums.iter().chain(&spans).map(|(place, _)| place).collect();
    let mut reads = read_all(&places)?;
    let sums = sums.iter().zip(&mut reads).map(|((place, _), bytes)| Ok((place.clone(), bytes?)));
    let sums = sums.collect::<Result<Vec<_>>>()?;
    for (((_, span), count), bytes) in spans.iter().zip(reads) {
        let (bytes, served) = (bytes?, pieces.split_off_mut(..*count).unwrap_or_default());
        served.iter_mut().try_for_each(|piece| piece.fill(span.start, &bytes, &sums))?;
    }
    Ok(())
}

/// The bytes of each place. Requests to an object store go out together. A disk is read as the
/// results are taken, so that few files are open at once.
fn read_all<'a>(places: &'a [&FileRange]) -> Result<impl Iterator<Item = Result<Bytes>> + 'a> {
    let (remote, local): (Vec<&FileRange>, Vec<&FileRange>) =
        places.iter().partition(|(file, _)| file.is_remote());
    let files = remote.iter().map(|(file, _)| file.get()).collect::<Result<Vec<_>>>()?;
    let ranges = files.iter().zip(&remote).map(|(file, (_, range))| (&**file, range.clone()));
    let mut fetched = read_ranges(&ranges.collect::<Vec<_>>())?.into_iter();
    if let [_, _, .., (file, range)] = &local[..]
        && !file.get()?.is_cached(range.start)
    {
        for (file, range) in local {
            file.get()?.prefetch(range.clone());
        }
    }
    Ok(places.iter().map(move |(file, range)| match file.is_remote() {
        true => fetched.next().ok_or_else(|| Error::corrupt("a range was not returned")),
        false => Ok(file.get()?.read(range.clone())?),
    }))
}
