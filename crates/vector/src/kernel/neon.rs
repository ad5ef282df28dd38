//! The kernels for NEON.

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{BLOCK, plain};

#[target_feature(enable = "neon")]
pub(super) fn run<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[target_feature(enable = "neon")]
pub(super) fn byte_products<const Q: usize>(
    queries: [&[i8]; Q],
    rows: &[u8],
    picks: &[u32],
    products: &mut [[i32; Q]],
) {
    let add = |sum, row: [u8; 16], query: [i8; 16]| {
        let (row, query): (uint8x16_t, int8x16_t) = (cast(row), cast(query));
        let low = vmulq_s16(cast(vmovl_u8(vget_low_u8(row))), vmovl_s8(vget_low_s8(query)));
        vpadalq_s16(sum, vmlaq_s16(low, cast(vmovl_high_u8(row)), vmovl_high_s8(query)))
    };
    let total = |[a, b, c, d]: [_; 4]| cast(vpaddq_s32(vpaddq_s32(a, b), vpaddq_s32(c, d)));
    plain::byte_products_by((queries, rows, picks, products), vdupq_n_s32(0), add, total);
}

#[target_feature(enable = "neon")]
pub(super) fn nibble_sums(blocks: &[u8], tables: &[u8], sums: &mut [[u32; BLOCK]]) {
    plain::nibble_sums_by((blocks, tables, sums), |codes, tables| {
        let mut sums = [vdupq_n_u16(0); 4];
        for (codes, table) in codes.as_chunks::<16>().0.iter().zip(tables.as_chunks::<16>().0) {
            let codes = cast(*codes);
            for (at, codes) in [(0, vandq_u8(codes, vdupq_n_u8(15))), (2, vshrq_n_u8::<4>(codes))] {
                // Entries are added in pairs, as 16 bits, and the odd ones also apart.
                let found: uint16x8_t = cast(vqtbl1q_u8(cast(*table), codes));
                sums[at] = vaddq_u16(sums[at], found);
                sums[at + 1] = vsraq_n_u16::<8>(sums[at + 1], found);
            }
        }
        let even = |at: usize| vsubq_u16(sums[at], vshlq_n_u16::<8>(sums[at + 1]));
        cast([even(0), sums[1], even(2), sums[3]])
    });
}

#[target_feature(enable = "neon")]
pub(super) fn byte_sums(codes: &[u8], tables: &[[u8; 256]], sums: &mut [u32]) {
    plain::byte_sums_by((codes, tables, sums), |table, codes: [u8; 16]| {
        let (mut found, mut codes) = (vdupq_n_u8(0), cast(codes));
        for part in table.as_chunks::<64>().0 {
            found = vqtbx4q_u8(found, cast(*part), codes);
            codes = vsubq_u8(codes, vdupq_n_u8(64));
        }
        cast(found)
    });
}

#[target_feature(enable = "neon")]
pub(super) fn positions_within(values: &[f32], bar: f32, positions: &mut Vec<u32>) {
    plain::positions_within_by((values, bar, positions), |values: [f32; 4]| {
        vaddvq_u32(vandq_u32(vcgtq_f32(cast(values), vdupq_n_f32(bar)), cast([1u32, 2, 4, 8])))
    });
}
