//! Byte-stream split: byte 0 of every value, then byte 1, and so on. It is no smaller by itself,
//! but compresses far better where the high bytes change slowly.

use super::{Runs, mismatch, wrong_size};
use crate::{Result, bytes::ByteBuf, simd::vectorised};

pub(super) fn decode(
    bytes: &[u8],
    width: usize,
    count: usize,
    runs: Runs,
    out: &mut ByteBuf,
) -> Result<()> {
    if bytes.len() != count.saturating_mul(width) {
        return Err(wrong_size());
    }
    runs.iter().try_for_each(|run| {
        let plane = |byte: usize| &bytes[byte * count..][run.clone()];
        let half = |first: usize| {
            let planes = plane(first)
                .iter()
                .zip(plane(first + 1))
                .zip(plane(first + 2))
                .zip(plane(first + 3));
            planes.map(|(((&a, &b), &c), &d)| {
                u32::from(a) | u32::from(b) << 8 | u32::from(c) << 16 | u32::from(d) << 24
            })
        };
        vectorised(
            #[inline(always)]
            || match width {
                4 => out.extend(half(0)),
                8 => out.extend(
                    half(0).zip(half(4)).map(|(low, high)| u64::from(low) | u64::from(high) << 32),
                ),
                _ => Err(mismatch()),
            },
        )
    })
}

pub(super) fn encode(values: &[u8], width: usize, out: &mut Vec<u8>) {
    vectorised(
        #[inline(always)]
        || {
            for shift in (0..8 * width).step_by(8) {
                if width == 4 {
                    out.extend(
                        values
                            .as_chunks()
                            .0
                            .iter()
                            .map(|&value| (u32::from_le_bytes(value) >> shift) as u8),
                    );
                } else {
                    out.extend(
                        values
                            .as_chunks()
                            .0
                            .iter()
                            .map(|&value| (u64::from_le_bytes(value) >> shift) as u8),
                    );
                }
            }
        },
    );
}
