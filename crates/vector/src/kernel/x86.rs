//! The kernels for AVX2, and for the AVX-512 of Ice Lake and Zen 4 or later.

use std::{arch::x86_64::*, is_x86_feature_detected as has};

use bytemuck::cast;

use super::{BLOCK, plain};

#[inline(always)]
pub(super) fn has_avx2() -> bool {
    has!("avx2") && has!("popcnt")
}

#[inline(always)]
pub(super) fn has_avx512() -> bool {
    has_avx2() && has!("avx512bw") && has!("avx512vl") && has!("avx512vnni") && has!("avx512vbmi")
}

/// Asks for what lies a little after `bytes`. The processor's own guesses stop at each page.
#[inline]
#[target_feature(enable = "avx2")]
fn read_ahead(bytes: &[u8]) {
    _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(2048).cast());
}

/// The totals of four vectors of 32-bit sums.
#[inline]
#[target_feature(enable = "avx2")]
fn totals([a, b, c, d]: [__m256i; 4]) -> [i32; 4] {
    let pairs = |a, b| _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (ab, cd) = (pairs(a, b), pairs(c, d));
    let [low, high]: [__m128i; 2] =
        cast(_mm256_add_epi32(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd)));
    cast(_mm_add_epi32(low, high))
}

/// The sums of a block's rows. Entries were added in pairs, as 16 bits, and the odd ones also apart.
#[inline]
#[target_feature(enable = "avx2")]
fn unpaired([early, early_odd, late, late_odd]: [__m256i; 4]) -> [u16; BLOCK] {
    let rows = |both, odd| {
        let even = _mm256_sub_epi16(both, _mm256_slli_epi16::<8>(odd));
        let low = _mm256_permute2x128_si256::<0x20>(even, odd);
        _mm256_add_epi16(low, _mm256_permute2x128_si256::<0x31>(even, odd))
    };
    cast([rows(early, early_odd), rows(late, late_odd)])
}

pub(super) mod avx2 {
    use super::*;

    #[target_feature(enable = "avx2,popcnt")]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx2")]
    pub fn byte_products<const Q: usize>(
        queries: [&[i8]; Q],
        rows: &[u8],
        picks: &[u32],
        products: &mut [[i32; Q]],
    ) {
        let add = |sum, row: [u8; 32], query: [i8; 32]| {
            let pairs = _mm256_maddubs_epi16(cast(row), cast(query));
            _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
        };
        let given = (queries, rows, picks, products);
        plain::byte_products_by(given, _mm256_setzero_si256(), add, |sums| totals(sums));
    }

    #[target_feature(enable = "avx2")]
    pub fn nibble_sums(blocks: &[u8], tables: &[u8], sums: &mut [[u32; BLOCK]]) {
        plain::nibble_sums_by((blocks, tables, sums), |codes, tables| {
            let (mut sums, low) = ([_mm256_setzero_si256(); 4], _mm256_set1_epi8(15));
            for (codes, table) in codes.as_chunks::<32>().0.iter().zip(tables.as_chunks::<32>().0) {
                read_ahead(codes);
                let codes = cast(*codes);
                for (at, codes) in [(0, codes), (2, _mm256_srli_epi16::<4>(codes))] {
                    let found = _mm256_shuffle_epi8(cast(*table), _mm256_and_si256(codes, low));
                    sums[at] = _mm256_add_epi16(sums[at], found);
                    sums[at + 1] = _mm256_add_epi16(sums[at + 1], _mm256_srli_epi16::<8>(found));
                }
            }
            unpaired(sums)
        });
    }

    #[target_feature(enable = "avx2")]
    pub fn byte_sums(codes: &[u8], tables: &[[u8; 256]], sums: &mut [u32]) {
        plain::byte_sums_by((codes, tables, sums), |table, codes: [u8; 32]| {
            let (mut found, mut codes) = (_mm256_setzero_si256(), cast(codes));
            for part in table.as_chunks::<16>().0 {
                // A code of 16 or more gets its top bit set, and so selects zero.
                let own = _mm256_adds_epu8(codes, _mm256_set1_epi8(0x70));
                let part = _mm256_broadcastsi128_si256(cast(*part));
                found = _mm256_or_si256(found, _mm256_shuffle_epi8(part, own));
                codes = _mm256_sub_epi8(codes, _mm256_set1_epi8(16));
            }
            cast(found)
        });
    }

    #[target_feature(enable = "avx2")]
    pub fn positions_within(values: &[f32], bar: f32, positions: &mut Vec<u32>) {
        plain::positions_within_by((values, bar, positions), |values: [f32; 8]| {
            _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(cast(values), _mm256_set1_ps(bar))) as _
        });
    }
}

pub(super) mod avx512 {
    use super::*;

    #[target_feature(enable = "avx512bw,avx512vl,popcnt")]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx512bw,avx512vl,avx512vnni")]
    pub fn byte_products<const Q: usize>(
        queries: [&[i8]; Q],
        rows: &[u8],
        picks: &[u32],
        products: &mut [[i32; Q]],
    ) {
        if queries[0].len() < 64 {
            return avx2::byte_products(queries, rows, picks, products);
        }
        let add =
            |sum, row: [u8; 64], query: [i8; 64]| _mm512_dpbusd_epi32(sum, cast(row), cast(query));
        let halved = |sum: __m512i| {
            _mm256_add_epi32(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64::<1>(sum))
        };
        let total = |[a, b, c, d]: [_; 4]| totals([halved(a), halved(b), halved(c), halved(d)]);
        let given = (queries, rows, picks, products);
        plain::byte_products_by(given, _mm512_setzero_si512(), add, total);
    }

    #[target_feature(enable = "avx512bw,avx512vl")]
    pub fn nibble_sums(blocks: &[u8], tables: &[u8], sums: &mut [[u32; BLOCK]]) {
        if !tables.len().is_multiple_of(64) {
            return avx2::nibble_sums(blocks, tables, sums);
        }
        plain::nibble_sums_by((blocks, tables, sums), |codes, tables| {
            let (mut sums, low) = ([_mm512_setzero_si512(); 4], _mm512_set1_epi8(15));
            for (codes, table) in codes.as_chunks::<64>().0.iter().zip(tables.as_chunks::<64>().0) {
                read_ahead(codes);
                let codes = cast(*codes);
                for (at, codes) in [(0, codes), (2, _mm512_srli_epi16::<4>(codes))] {
                    let found = _mm512_shuffle_epi8(cast(*table), _mm512_and_si512(codes, low));
                    sums[at] = _mm512_add_epi16(sums[at], found);
                    sums[at + 1] = _mm512_add_epi16(sums[at + 1], _mm512_srli_epi16::<8>(found));
                }
            }
            let halved = |sum: __m512i| {
                _mm256_add_epi16(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64::<1>(sum))
            };
            unpaired([halved(sums[0]), halved(sums[1]), halved(sums[2]), halved(sums[3])])
        });
    }

    #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi")]
    pub fn byte_sums(codes: &[u8], tables: &[[u8; 256]], sums: &mut [u32]) {
        plain::byte_sums_by((codes, tables, sums), |table, codes: [u8; 64]| {
            let ([a, b, c, d], codes): ([__m512i; 4], _) = (cast(*table), cast(codes));
            let (low, high) =
                (_mm512_permutex2var_epi8(a, codes, b), _mm512_permutex2var_epi8(c, codes, d));
            cast(_mm512_mask_blend_epi8(_mm512_movepi8_mask(codes), low, high))
        });
    }

    #[target_feature(enable = "avx512bw,avx512vl")]
    pub fn positions_within(values: &[f32], bar: f32, positions: &mut Vec<u32>) {
        plain::positions_within_by((values, bar, positions), |values: [f32; 16]| {
            _mm512_cmp_ps_mask::<_CMP_GT_OQ>(cast(values), _mm512_set1_ps(bar)).into()
        });
    }
}
