//! Each kernel in plain code, and the loops that its vectorised twins share.

use std::array::from_fn;

use super::BLOCK;

#[inline(always)]
pub(super) fn run<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline(always)]
pub(super) fn byte_products<const Q: usize>(
    queries: [&[i8]; Q],
    rows: &[u8],
    picks: &[u32],
    products: &mut [[i32; Q]],
) {
    let width = queries[0].len();
    for (pick, products) in picks.iter().zip(products) {
        let row = &rows[*pick as usize * width..][..width];
        for (query, product) in queries.iter().zip(products) {
            let terms = query.iter().zip(row).map(|(a, b)| i32::from(*a) * i32::from(*b));
            *product = terms.fold(0, i32::wrapping_add);
        }
    }
}

/// The arguments of [`byte_products`].
type Products<'a, const Q: usize> = ([&'a [i8]; Q], &'a [u8], &'a [u32], &'a mut [[i32; Q]]);

/// The queries that take their steps together. More sums would not fit the registers of AVX2.
const TOGETHER: usize = 2;

/// Four rows at a time, `N` bytes at a step. `add` takes a step, and `total` ends four sums. `Q` is 1 or
/// even.
#[inline(always)]
pub(super) fn byte_products_by<const N: usize, const Q: usize, Sum: Copy>(
    (queries, rows, picks, products): Products<Q>,
    zero: Sum,
    add: impl Fn(Sum, [u8; N], [i8; N]) -> Sum,
    total: impl Fn([Sum; 4]) -> [i32; 4],
) {
    let width = queries[0].len();
    if width < N {
        return byte_products(queries, rows, picks, products);
    }
    let (steps, rest) = (width / N, width % N);
    // A last step overlaps the one before, where its queries are zero.
    let mut ends = [[0; N]; Q];
    let mut whole: [&[[i8; N]]; Q] = [&[]; Q];
    for at in 0..Q {
        if rest > 0 {
            let last = queries[at].last_chunk::<N>().expect("it is wide enough");
            ends[at] = from_fn(|lane| if lane < N - rest { 0 } else { last[lane] });
        }
        whole[at] = &queries[at].as_chunks().0[..steps];
    }
    for (picks, products) in picks.chunks(4).zip(products.chunks_mut(4)) {
        let row = |at: usize| &rows[picks[at.min(picks.len() - 1)] as usize * width..][..width];
        let own = [row(0), row(1), row(2), row(3)];
        let chunks = |at: usize| &own[at].as_chunks::<N>().0[..steps];
        let chunks = [chunks(0), chunks(1), chunks(2), chunks(3)];
        for first in (0..Q).step_by(TOGETHER) {
            let (mut sums, together) = ([[zero; 4]; TOGETHER], TOGETHER.min(Q));
            let whole: [_; TOGETHER] = from_fn(|at| &whole[(first + at).min(Q - 1)][..steps]);
            for step in 0..steps {
                for row in 0..4 {
                    for query in 0..together {
                        sums[query][row] =
                            add(sums[query][row], chunks[row][step], whole[query][step]);
                    }
                }
            }
            for query in 0..together {
                for row in 0..if rest > 0 { 4 } else { 0 } {
                    let last = own[row].last_chunk().expect("it is wide enough");
                    sums[query][row] = add(sums[query][row], *last, ends[first + query]);
                }
                for (products, total) in products.iter_mut().zip(total(sums[query])) {
                    products[first + query] = total;
                }
            }
        }
    }
}

pub(super) fn nibble_sums(blocks: &[u8], tables: &[u8], sums: &mut [[u32; BLOCK]]) {
    for (block, sums) in blocks.chunks_exact(tables.len()).zip(sums) {
        *sums = [0; BLOCK];
        for (codes, table) in block.as_chunks::<16>().0.iter().zip(tables.as_chunks::<16>().0) {
            for (at, code) in codes.iter().enumerate() {
                let row = at / 2 + 8 * (at % 2);
                sums[row] += u32::from(table[usize::from(code & 15)]);
                sums[row + 16] += u32::from(table[usize::from(code >> 4)]);
            }
        }
    }
}

/// `part` is given so few codes of a block, and their tables, that its sums fit 16 bits.
#[inline(always)]
pub(super) fn nibble_sums_by(
    (blocks, tables, sums): (&[u8], &[u8], &mut [[u32; BLOCK]]),
    part: impl Fn(&[u8], &[u8]) -> [u16; BLOCK],
) {
    for (block, sums) in blocks.chunks_exact(tables.len()).zip(sums) {
        let mut own = [0; BLOCK];
        for (codes, tables) in block.chunks(256 * 16).zip(tables.chunks(256 * 16)) {
            let part = part(codes, tables);
            for row in 0..BLOCK {
                own[row] += u32::from(part[row]);
            }
        }
        *sums = own;
    }
}

#[inline(always)]
pub(super) fn byte_sums(codes: &[u8], tables: &[[u8; 256]], sums: &mut [u32]) {
    for (codes, table) in codes.chunks_exact(sums.len()).zip(tables) {
        for (sum, code) in sums.iter_mut().zip(codes) {
            *sum += u32::from(table[usize::from(*code)]);
        }
    }
}

/// `look_up` gives the entries of `N` codes.
#[inline(always)]
pub(super) fn byte_sums_by<const N: usize>(
    (codes, tables, sums): (&[u8], &[[u8; 256]], &mut [u32]),
    look_up: impl Fn(&[u8; 256], [u8; N]) -> [u8; N],
) {
    let rows = sums.len();
    if rows < N {
        return byte_sums(codes, tables, sums);
    }
    let add = |sums: &mut [u32; N], found: [u8; N]| {
        for lane in 0..N {
            sums[lane] += u32::from(found[lane]);
        }
    };
    let mut last = [0; N];
    for (codes, table) in codes.chunks_exact(rows).zip(tables) {
        for (sums, codes) in sums.as_chunks_mut().0.iter_mut().zip(codes.as_chunks().0) {
            add(sums, look_up(table, *codes));
        }
        add(&mut last, look_up(table, *codes.last_chunk().expect("there are enough rows")));
    }
    sums[rows - N..].copy_from_slice(&last);
}

pub(super) fn positions_within(values: &[f32], bar: f32, positions: &mut Vec<u32>) {
    positions_within_by((values, bar, positions), |[value]: [f32; 1]| u32::from(value > bar));
}

/// `above` gives a bit for each of `N` values.
#[inline(always)]
pub(super) fn positions_within_by<const N: usize>(
    (values, bar, positions): (&[f32], f32, &mut Vec<u32>),
    above: impl Fn([f32; N]) -> u32,
) {
    let (runs, rest) = values.as_chunks::<N>();
    let mut add = |first: usize, mut marks: u32| {
        while marks != 0 {
            positions.push(first as u32 + marks.trailing_zeros());
            marks &= marks - 1;
        }
    };
    for (number, run) in runs.iter().enumerate() {
        add(N * number, above(*run) ^ ((1 << N) - 1));
    }
    add(N * runs.len(), !rest.iter().rev().fold(!0, |marks, it| marks << 1 | u32::from(*it > bar)));
}
