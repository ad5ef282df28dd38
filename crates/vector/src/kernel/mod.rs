//! The inner loops, with vector instructions chosen at run time.
//!
//! Every choice gives the same bits: sums of floats keep their order and fuse nothing. Those are
//! plain code that is compiled for each choice; sums of bytes are written for each.

#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

/// Rows of nibbles are looked up so many at a time.
pub(crate) const BLOCK: usize = 32;
/// The largest size of a signed byte that may be multiplied by any unsigned one. AVX2 adds two such
/// products in 16 bits. If the unsigned bytes are below 128, the signed may be any.
pub(crate) const SIGNED_LIMIT: f32 = 63.0;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Instructions {
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// Those that this processor has, the best first.
#[inline(always)]
fn available() -> impl Iterator<Item = Instructions> {
    #[cfg(target_arch = "x86_64")]
    let own = [(Instructions::Avx512, x86::has_avx512()), (Instructions::Avx2, x86::has_avx2())];
    #[cfg(target_arch = "aarch64")]
    let own = [(Instructions::Neon, std::arch::is_aarch64_feature_detected!("neon"))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let own: [(Instructions, bool); 0] = [];
    own.into_iter().filter_map(|(choice, is_here)| is_here.then_some(choice))
}

#[inline(always)]
fn chosen() -> Instructions {
    #[cfg(test)]
    if let Some(forced) = tests::FORCED.get() {
        return forced;
    }
    available().next().unwrap_or(Instructions::Plain)
}

/// Calls the function of this name that was written for the chosen instructions. With AVX2, products
/// of bytes are 12 times as fast as in plain code, and sums of nibbles 24 times.
macro_rules! dispatch {
    ($name:ident($($argument:expr),*)) => {
        match chosen() {
            Instructions::Plain => plain::$name($($argument),*),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only instructions that the processor has are chosen.
            Instructions::Avx2 => unsafe { x86::avx2::$name($($argument),*) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Instructions::Avx512 => unsafe { x86::avx512::$name($($argument),*) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above.
            Instructions::Neon => unsafe { neon::$name($($argument),*) },
        }
    };
}

/// Runs `work` compiled for the chosen instructions. It and what it calls must be inlined always.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    dispatch!(run(work))
}

/// The products of each of `queries` with the picked ones of `rows`, which are as wide as they.
pub(crate) fn byte_products<const Q: usize>(
    queries: [&[i8]; Q],
    rows: &[u8],
    picks: &[u32],
    products: &mut [[i32; Q]],
) {
    assert_eq!(picks.len(), products.len());
    dispatch!(byte_products(queries, rows, picks, products))
}

/// For each row, adds up what its nibbles select of `tables`: 16 bytes for the low nibble of its
/// first byte, 16 for the high one, and so on.
///
/// A block of 32 rows has 32 bytes for each byte of a row: the low nibbles, then the high ones. In
/// either half, byte `j` holds row `j / 2 + 8 * (j % 2)` below the row that is 16 later.
pub(crate) fn nibble_sums(blocks: &[u8], tables: &[u8], sums: &mut [[u32; BLOCK]]) {
    assert_eq!(blocks.len(), tables.len() * sums.len());
    dispatch!(nibble_sums(blocks, tables, sums))
}

/// For each row, adds up what its bytes select of `tables`. `codes` has every row's first byte, then
/// every row's second, and so on.
pub(crate) fn byte_sums(codes: &[u8], tables: &[[u8; 256]], sums: &mut [u32]) {
    assert_eq!(codes.len(), tables.len() * sums.len());
    sums.fill(0);
    if !sums.is_empty() {
        dispatch!(byte_sums(codes, tables, sums))
    }
}

/// Asks for memory that will soon be read. It halves the time of scoring scattered codes singly.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in items.chunks(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every such processor has the instruction, and it touches nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = items;
}

/// The sum of `term` over two slices of one length. Call it within [`vectorised`].
#[inline(always)]
pub(crate) fn sum<A: Copy, B: Copy>(a: &[A], b: &[B], term: impl Fn(A, B) -> f32) -> f32 {
    let ((wide_a, a), (wide_b, b)) = (a.as_chunks::<32>(), b[..a.len()].as_chunks::<32>());
    let mut wide = [0.0f32; 32];
    for (a, b) in wide_a.iter().zip(wide_b) {
        for lane in 0..32 {
            wide[lane] += term(a[lane], b[lane]);
        }
    }
    // Seeing the halving below, the compiler would make the loop above as narrow as its end.
    let wide = std::hint::black_box(wide);
    let mut narrow: [f32; 8] =
        std::array::from_fn(|at| (wide[at] + wide[at + 16]) + (wide[at + 8] + wide[at + 24]));
    let ((narrow_a, a), (narrow_b, b)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    for (a, b) in narrow_a.iter().zip(narrow_b) {
        for lane in 0..8 {
            narrow[lane] += term(a[lane], b[lane]);
        }
    }
    let four: [f32; 4] = std::array::from_fn(|at| narrow[at] + narrow[at + 4]);
    let mut total = (four[0] + four[2]) + (four[1] + four[3]);
    for (a, b) in a.iter().zip(b) {
        total += term(*a, *b);
    }
    total
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    vectorised(
        #[inline(always)]
        || sum(a, b, |a, b| a * b),
    )
}

pub(crate) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    vectorised(
        #[inline(always)]
        || sum(a, b, |a, b| (a - b) * (a - b)),
    )
}

pub(crate) fn differing_bits(a: &[u8], b: &[u8]) -> u32 {
    vectorised(
        #[inline(always)]
        || {
            let ((long_a, a), (long_b, b)) = (a.as_chunks(), b.as_chunks());
            let mut total = 0;
            for (a, b) in long_a.iter().zip(long_b) {
                total += (u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b)).count_ones();
            }
            total + a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>()
        },
    )
}

/// The low byte of the whole number nearest to a small `value`. A cast would not be vectorised.
#[inline(always)]
pub(crate) fn nearest_byte(value: f32) -> u8 {
    (value + 12_582_912.0).to_bits() as u8
}

/// The largest size among `values`, as floats order by their bits.
#[inline(always)]
pub(crate) fn largest(values: &[f32]) -> f32 {
    let mut most = 0;
    for value in values {
        most = most.max(value.abs().to_bits());
    }
    f32::from_bits(most)
}

/// Rounds `values` to multiples of the step that it returns, of which none is above `limit`.
pub(crate) fn to_signed(values: &[f32], limit: f32, bytes: &mut [i8]) -> f32 {
    vectorised(
        #[inline(always)]
        || {
            let step = (largest(values) / limit).max(f32::MIN_POSITIVE);
            let scale = 1.0 / step;
            for (byte, value) in bytes.iter_mut().zip(values) {
                *byte = nearest_byte(value * scale) as i8;
            }
            step
        },
    )
}

/// The position of the first of the least of `values`. There is one, and none is NaN.
#[inline(always)]
pub(crate) fn least_at(values: &[f32]) -> usize {
    // As whole numbers, whose least the compiler may find in any order.
    let key = |value: &f32| {
        let bits = value.to_bits() as i32;
        bits ^ ((bits >> 31) & i32::MAX)
    };
    let mut least = i32::MAX;
    for value in values {
        least = least.min(key(value));
    }
    let mut first = u32::MAX;
    for (at, value) in (0..).zip(values) {
        first = first.min(if key(value) == least { at } else { u32::MAX });
    }
    first as usize
}

/// Adds the positions of the `values` that are not above `bar`, NaN included.
pub(crate) fn positions_within(values: &[f32], bar: f32, positions: &mut Vec<u32>) {
    dispatch!(positions_within(values, bar, positions))
}
