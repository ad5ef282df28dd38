//! One round of reads: neighbouring ranges joined, long ones split, all requested at once.

use std::ops::Range;

use bytes::Bytes;
use object_store::{GetOptions, path::Path};

use super::{Bucket, runtime::Task};
use crate::{Error, File, Result};

/// Ranges this close share a request: the bytes between cost less than another would.
const MAX_GAP: u64 = 256 << 10;
/// But all the gaps of a round hold no more than one such, and this many times the wanted bytes.
const MAX_WASTE: u64 = 8;
/// One connection is slow, so anything longer is spread over several.
const MAX_REQUEST: u64 = 8 << 20;

/// A file in a bucket.
pub(crate) struct Object {
    pub(super) bucket: Bucket,
    pub(super) path: Path,
}

/// A range to read.
pub(crate) struct Wanted<'a> {
    pub file: &'a File,
    pub object: &'a Object,
    pub range: Range<u64>,
}

struct Request<'a> {
    first: &'a Wanted<'a>,
    range: Range<u64>,
    /// The parts to keep, each with the index of the wanted range that it belongs to.
    pieces: Vec<(usize, Range<u64>)>,
}

pub(crate) fn fetch(wanted: &[Wanted]) -> Result<Vec<Bytes>> {
    let requests = plan(wanted);
    let tasks = requests.iter().map(start).collect::<Result<Vec<_>>>()?;
    let mut parts = vec![Vec::new(); wanted.len()];
    for (request, task) in requests.iter().zip(tasks) {
        let pieces = task.wait().flatten().map_err(|e| e.at(request.first.file.location()))?;
        for ((index, _), piece) in request.pieces.iter().zip(pieces) {
            parts[*index].push(piece);
        }
    }
    let whole = |mut parts: Vec<Bytes>| match parts.len() {
        1 => parts.remove(0),
        _ => parts.concat().into(),
    };
    Ok(parts.into_iter().map(whole).collect())
}

fn plan<'a>(wanted: &'a [Wanted]) -> Vec<Request<'a>> {
    let mut pieces = Vec::new();
    for (index, Wanted { range, .. }) in wanted.iter().enumerate() {
        let starts = range.clone().step_by(MAX_REQUEST as usize);
        pieces.extend(starts.map(|at| (index, at..range.end.min(at.saturating_add(MAX_REQUEST)))));
    }
    pieces.sort_by_key(|(index, range)| (wanted[*index].file.location(), range.start));
    let (mut requests, widest) = (Vec::<Request>::new(), widest_gap(wanted, &pieces));
    for (index, range) in pieces {
        match requests.last_mut() {
            Some(last)
                if last.first.file.location() == wanted[index].file.location()
                    && range.start.saturating_sub(last.range.end) <= widest
                    && range.end - last.range.start <= MAX_REQUEST =>
            {
                last.range.end = last.range.end.max(range.end);
                last.pieces.push((index, range));
            }
            _ => requests.push(Request {
                first: &wanted[index],
                range: range.clone(),
                pieces: vec![(index, range)],
            }),
        }
    }
    requests
}

/// The widest gap among the sorted `pieces` that can be bridged, along with all narrower ones.
fn widest_gap(wanted: &[Wanted], pieces: &[(usize, Range<u64>)]) -> u64 {
    let gap = |[(a, before), (b, after)]: &[(usize, Range<u64>); 2]| {
        let same_file = wanted[*a].file.location() == wanted[*b].file.location();
        Some(after.start.saturating_sub(before.end)).filter(|&gap| same_file && gap <= MAX_GAP)
    };
    let mut gaps: Vec<u64> = pieces.array_windows().filter_map(gap).collect();
    gaps.sort_unstable();
    let bytes: u64 = pieces.iter().map(|(_, range)| range.end - range.start).sum();
    let mut waste = 0;
    let too_wide = gaps.into_iter().find(|gap| {
        waste += gap;
        waste > MAX_GAP + MAX_WASTE * bytes
    });
    too_wide.map_or(MAX_GAP, |gap| gap - 1)
}

fn start(request: &Request) -> Result<Task<Result<Vec<Bytes>>>> {
    let (object, range) = (request.first.object, request.range.clone());
    let len = range.end - range.start;
    request.first.file.count_read(len);
    let within = |at: u64| (at - range.start) as usize;
    let pieces: Vec<_> =
        request.pieces.iter().map(|(_, at)| within(at.start)..within(at.end)).collect();
    let path = object.path.clone();
    object.bucket.start(|link| async move {
        let (bytes, _) = link.get(&path, GetOptions::new().with_range(Some(range.clone()))).await?;
        if bytes.len() as u64 != len {
            return Err(Error::truncated(range.end));
        }
        // Slices would keep the gaps in memory too.
        let sparse = pieces.iter().map(Range::len).sum::<usize>() < bytes.len() / 2;
        let cut = |piece: &Range<usize>| match sparse {
            true => Bytes::copy_from_slice(&bytes[piece.clone()]),
            false => bytes.slice(piece.clone()),
        };
        Ok(pieces.iter().map(cut).collect())
    })
}
