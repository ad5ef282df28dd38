//! Run-length encoding: a buffer of values and a buffer of one-byte run lengths.
//!
//! As a block, a u64 gives the size of the values, and the two buffers follow.

use std::mem::MaybeUninit;

use super::{Runs, bitpack::Word, mismatch, wrong_size};
use crate::{
    Result,
    bytes::{ByteBuf, Cursor, words},
    simd::{by_width, vectorised},
};

pub(super) fn unframe(block: &[u8]) -> Result<[&[u8]; 2]> {
    let mut block = Cursor(block);
    let size = block.size(8)?;
    Ok([block.take(size)?, block.0])
}

pub(super) fn total(lengths: &[u8]) -> usize {
    let sum = |part: &[u8]| part.iter().map(|&length| u16::from(length)).sum::<u16>();
    lengths.chunks(256).map(|part| usize::from(sum(part))).sum()
}

pub(super) fn decode(
    values: &[u8],
    lengths: &[u8],
    width: usize,
    count: usize,
    runs: Runs,
    out: &mut ByteBuf,
) -> Result<()> {
    // Some writers let the last run reach past the chunk's end.
    if values.len() != lengths.len() * width || total(lengths) < count {
        return Err(wrong_size());
    }
    by_width!(width, T => match runs {
        [run] if run.len() == count && out.room() >= count * width => {
            vectorised(#[inline(always)] || expand::<T>(values, lengths, count, out))
        }
        _ => pick::<T>(values, lengths, runs, out),
    }, else Err(mismatch()))
}

#[inline(always)]
fn expand<T: Word>(values: &[u8], lengths: &[u8], count: usize, out: &mut ByteBuf) -> Result<()> {
    /// Short runs are written this long, and the next run overwrites the excess.
    const STEP: usize = 16;
    let (slots, mut at) = (out.spare::<T>(count)?, 0);
    for (value, &length) in words::<T>(values).zip(lengths) {
        let (value, end) = (MaybeUninit::new(value), count.min(at + usize::from(length)));
        match slots.get_mut(at..at + STEP) {
            Some(step) if usize::from(length) <= STEP => step.fill(value),
            _ => slots[at..end].fill(value),
        }
        at = end;
    }
    // SAFETY: the runs wrote every slot below `at`.
    unsafe { out.advance(at * size_of::<T>()) };
    Ok(())
}

fn pick<T: Word>(values: &[u8], lengths: &[u8], runs: Runs, out: &mut ByteBuf) -> Result<()> {
    // `next` runs have been entered, and they end at `end`.
    let (mut next, mut end) = (0, 0);
    for run in runs {
        while let Some(skipped) = lengths.get(next..next + 32).map(total)
            && end + skipped <= run.start
        {
            (next, end) = (next + 32, end + skipped);
        }
        let mut at = run.start;
        while at < run.end {
            while end <= at {
                (next, end) = (next + 1, end + usize::from(lengths[next]));
            }
            let value: T = bytemuck::pod_read_unaligned(
                &values[(next - 1) * size_of::<T>()..][..size_of::<T>()],
            );
            out.repeat(value, end.min(run.end) - at)?;
            at = end;
        }
    }
    Ok(())
}

/// Appends the values and then the lengths, and returns the size of the values.
pub(super) fn encode(values: &[u8], width: usize, out: &mut Vec<u8>) -> usize {
    by_width!(width, T => vectorised(#[inline(always)] || encode_words::<T>(values, out)), else 0)
}

#[inline(always)]
fn encode_words<T: Word>(mut values: &[u8], out: &mut Vec<u8>) -> usize {
    let (start, mut lengths) = (out.len(), Vec::with_capacity(256));
    while let Some(value) = words::<T>(values).next() {
        let window = &values[..values.len().min(255 * size_of::<T>())];
        let same =
            |part: &&[u8]| words::<T>(part).fold(true, |same, other| same & (other == value));
        let skipped = 32 * window.chunks_exact(32).take_while(same).count();
        let more = words::<T>(&window[skipped..]).take_while(|&other| other == value).count();
        let length = skipped / size_of::<T>() + more;
        out.extend_from_slice(bytemuck::bytes_of(&value));
        lengths.push(length as u8);
        values = &values[length * size_of::<T>()..];
    }
    let size = out.len() - start;
    out.extend(lengths);
    size
}
