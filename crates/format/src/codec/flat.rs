//! Values back to back. Booleans are bits, lowest first; in memory they are a byte each.

use super::{Runs, selected, wrong_size};
use crate::{
    Result,
    bytes::{ByteBuf, words},
    simd::by_width,
};

pub(super) fn decode(
    bytes: &[u8],
    width: usize,
    count: usize,
    runs: Runs,
    out: &mut ByteBuf,
) -> Result<()> {
    if bytes.len() / width < count {
        return Err(wrong_size());
    }
    copy_runs(bytes, width, runs, out)
}

/// Appends `runs` of the values in `bytes`, which must hold them.
pub(super) fn copy_runs(bytes: &[u8], width: usize, runs: Runs, out: &mut ByteBuf) -> Result<()> {
    out.reserve(selected(runs) * width)?;
    let values = |run: &std::ops::Range<usize>| &bytes[run.start * width..run.end * width];
    if runs.len() > 1 {
        // Scattered runs are short, and a typed loop beats a call to `memcpy` for each.
        by_width!(width, T => return runs.iter().try_for_each(|run| out.extend(words::<T>(values(run)))), else ());
    }
    runs.iter().try_for_each(|run| out.push(values(run)))
}

pub(super) fn decode_bits(bits: &[u8], count: usize, runs: Runs, out: &mut ByteBuf) -> Result<()> {
    if bits.len() < count.div_ceil(8) {
        return Err(wrong_size());
    }
    let bit = |i: usize| bits[i / 8] >> (i % 8) & 1;
    for run in runs {
        let first = run.start.next_multiple_of(8).min(run.end);
        let whole = &bits[first / 8..][..(run.end - first) / 8];
        out.extend((run.start..first).map(bit))?;
        out.extend(whole.iter().map(|&byte| spread(byte)))?;
        out.extend((first + 8 * whole.len()..run.end).map(bit))?;
    }
    Ok(())
}

/// Each bit as a byte of 0 or 1.
fn spread(bits: u8) -> [u8; 8] {
    let picked = (u64::from(bits) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
    ((picked + 0x7F7F_7F7F_7F7F_7F7F) >> 7 & 0x0101_0101_0101_0101).to_le_bytes()
}

/// The inverse of `spread`.
#[inline(always)]
pub(crate) fn pack_eight(flags: [u8; 8]) -> u8 {
    (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// Appends bytes of 0 or 1 as bits.
pub fn pack_bits(flags: &[u8], out: &mut Vec<u8>) {
    let (whole, rest) = flags.as_chunks();
    out.extend(whole.iter().map(|&eight| pack_eight(eight)));
    if !rest.is_empty() {
        out.push(pack_eight(std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0))));
    }
}
