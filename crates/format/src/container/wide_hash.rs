//! The 64-bit XXH3 of long inputs, on AVX-512. `twox-hash` stops at AVX2, which is half as fast,
//! and that shows in reads that do little but copy.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

/// XXH3 has other rules for inputs up to this long.
const SHORT: usize = 240;
const STRIPE: usize = 64;
const BLOCK: usize = 16 * STRIPE;

// The constants of the XXH3 specification.
const PRIME_32: u64 = 0x9e3779b1;
const PRIME_64: u64 = 0x9e3779b185ebca87;
const PRIME_MIX: u64 = 0x165667919e3779f9;
#[rustfmt::skip]
const START: [u64; 8] = [
    0xc2b2ae3d, PRIME_64, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9,
    0x85ebca77c2b2ae63, 0x85ebca77, 0x27d4eb2f165667c5, PRIME_32,
];
#[rustfmt::skip]
static SECRET: [u64; 24] = [
    0xbe4ba423396cfeb8, 0x1cad21f72c81017c, 0xdb979083e96dd4de, 0x1f67b3b7a4a44072,
    0x78e5c0cc4ee679cb, 0x2172ffcc7dd05a82, 0x8e2443f7744608b8, 0x4c263a81e69035e0,
    0xcb00c391bb52283c, 0xa32e531b8b65d088, 0x4ef90da297486471, 0xd8acdea946ef1938,
    0x3f349ce33f76faa8, 0x1d4f0bc7c7bbdcf9, 0x3159b4cd4be0518a, 0x647378d9c97e9fc8,
    0xc3ebd33483acc5ea, 0xeb6313faffa081c5, 0x49daf0b751dd0d17, 0x9e68d429265516d3,
    0xfca1477d58be162b, 0xce31d07ad1b8f88f, 0x280416958f3acb45, 0x7e404bbbcafbd7af,
];

/// The hash, unless the input is short or the processor unsuited.
#[inline]
pub(super) fn hash(bytes: &[u8]) -> Option<u64> {
    use std::is_x86_feature_detected as has;
    // Processors older than VBMI2 lower their clock for wide multiplications.
    let suited = bytes.len() > SHORT && has!("avx512f") && has!("avx512vbmi2");
    // SAFETY: the processor has the feature that `long` is compiled for.
    suited.then(|| unsafe { long(bytes) })
}

#[target_feature(enable = "avx512f")]
fn long(bytes: &[u8]) -> u64 {
    let (blocks, rest) = bytes[..bytes.len() - 1].as_chunks::<BLOCK>();
    let mut state = cast(START);
    for block in blocks {
        state = absorb(state, block.as_chunks().0, 0);
        state = _mm512_xor_si512(state, _mm512_srli_epi64::<47>(state));
        state = _mm512_xor_si512(state, key(128));
        state = _mm512_mullox_epi64(state, cast([PRIME_32; 8]));
    }
    state = absorb(state, rest.as_chunks().0, 0);
    state = absorb(state, bytes[bytes.len() - STRIPE..].as_chunks().0, 121);

    let mut sum = (bytes.len() as u64).wrapping_mul(PRIME_64);
    for [left, right] in cast::<_, [[u64; 2]; 4]>(_mm512_xor_si512(state, key(11))) {
        let product = u128::from(left) * u128::from(right);
        sum = sum.wrapping_add(product as u64 ^ (product >> 64) as u64);
    }
    sum = (sum ^ (sum >> 37)).wrapping_mul(PRIME_MIX);
    sum ^ (sum >> 32)
}

/// Adds stripes to the state. Neighbouring lanes exchange their inputs once, not for each stripe.
#[inline]
#[target_feature(enable = "avx512f")]
fn absorb(state: __m512i, stripes: &[[u8; STRIPE]], first_key: usize) -> __m512i {
    let (mut products, mut inputs) = (_mm512_setzero_si512(), _mm512_setzero_si512());
    for (number, &stripe) in stripes.iter().enumerate() {
        let keyed = _mm512_xor_si512(cast(stripe), key(first_key + 8 * number));
        let product = _mm512_mul_epu32(keyed, _mm512_srli_epi64::<32>(keyed));
        products = _mm512_add_epi64(products, product);
        inputs = _mm512_add_epi64(inputs, cast(stripe));
    }
    _mm512_add_epi64(state, _mm512_add_epi64(products, _mm512_shuffle_epi32::<0x4e>(inputs)))
}

#[inline(always)]
fn key(offset: usize) -> __m512i {
    pod_read_unaligned(&cast_slice(&SECRET)[offset..offset + STRIPE])
}
