//! Tables that give what each value of a code adds to a product, and the layouts that go with them.

use crate::kernel::{self, BLOCK};

/// Entries of a byte each. Those of one row add up to `(product - base) / step`.
#[derive(Clone)]
pub(super) struct Tables {
    pub entries: Vec<u8>,
    pub base: f32,
    pub step: f32,
}

impl Tables {
    /// Rounds tables of `N` floats each.
    pub(super) fn of<const N: usize>(tables: &[[f32; N]]) -> Self {
        let least = |table: &[f32; N]| table[kernel::least_at(table)];
        let (mut entries, mut above) = (vec![0; N * tables.len()], tables.to_vec());
        kernel::vectorised(
            #[inline(always)]
            || {
                let mut base = 0.0;
                for table in &mut above {
                    let least = least(table);
                    table.iter_mut().for_each(|entry| *entry -= least);
                    base += least;
                }
                let step = (kernel::largest(above.as_flattened()) / 255.0).max(f32::MIN_POSITIVE);
                let scale = 1.0 / step;
                for (entry, above) in entries.iter_mut().zip(above.as_flattened()) {
                    *entry = kernel::nearest_byte(above * scale);
                }
                Self { entries, base, step }
            },
        )
    }

    /// What rounding left out, if these are [`of_bits`](Self::of_bits) of `values`.
    pub(super) fn remainder_of_bits(&self, values: &[f32]) -> Self {
        let lost = |(four, entries): (&[f32; 4], &[u8; 16])| {
            let least: f32 = four.iter().map(|value| value.min(0.0)).sum();
            let mut sums = [-least; 16];
            for code in 1..16usize {
                sums[code] = sums[code & (code - 1)] + four[code.trailing_zeros() as usize];
            }
            std::array::from_fn(|code| sums[code] - self.step * f32::from(entries[code]))
        };
        let each = values.as_chunks().0.iter().zip(self.entries.as_chunks().0);
        Self::of::<16>(&each.map(lost).collect::<Vec<_>>())
    }

    /// For the product of `values` with bits, four to a nibble.
    pub(super) fn of_bits(values: &[f32]) -> Self {
        const SET: [[f32; 16]; 4] = {
            let (mut set, mut at) = ([[0.0; 16]; 4], 0);
            while at < 64 {
                set[at / 16][at % 16] = ((at % 16) >> (at / 16) & 1) as f32;
                at += 1;
            }
            set
        };
        let (fours, mut entries) = (values.as_chunks::<4>().0, vec![0; 4 * values.len()]);
        kernel::vectorised(
            #[inline(always)]
            || {
                let mut widest = 0;
                for [a, b, c, d] in fours {
                    widest = widest.max((a.abs() + b.abs() + c.abs() + d.abs()).to_bits());
                }
                let step = (f32::from_bits(widest) / 255.0).max(f32::MIN_POSITIVE);
                let scale = 1.0 / step;
                for (four, entries) in fours.iter().zip(entries.as_chunks_mut::<16>().0) {
                    let mut sums = [0.0; 16];
                    for bit in 0..4 {
                        let value = four[bit] * scale;
                        for code in 0..16 {
                            sums[code] += SET[bit][code] * value - value.min(0.0);
                        }
                    }
                    *entries = sums.map(kernel::nearest_byte);
                }
                Self { entries, base: kernel::sum(values, values, |it, _| it.min(0.0)), step }
            },
        )
    }
}

/// From rows of `width` bytes: every row's first byte, then every row's second, and so on.
pub(super) fn transposed(rows: &[u8], width: usize) -> Vec<u8> {
    let (count, mut columns) = (rows.len() / width, vec![0; rows.len()]);
    for (row, bytes) in rows.chunks_exact(width).enumerate() {
        for (at, byte) in bytes.iter().enumerate() {
            columns[at * count + row] = *byte;
        }
    }
    columns
}

/// From rows of `width` bytes: blocks for [`kernel::nibble_sums`], and the last few rows transposed.
pub(super) fn packed(rows: &[u8], width: usize) -> Vec<u8> {
    let blocks = rows.chunks(BLOCK * width).map(|rows| transposed(rows, width));
    let pack = |own: Vec<u8>| if own.len() == BLOCK * width { block(&own, width) } else { own };
    blocks.map(pack).collect::<Vec<_>>().concat()
}

/// One block, from its rows transposed. There is at least one, and any that lack are zeros.
pub(super) fn block(columns: &[u8], width: usize) -> Vec<u8> {
    let mut block = vec![0; BLOCK * width];
    let columns = columns.chunks_exact(columns.len() / width);
    for (column, block) in columns.zip(block.as_chunks_mut::<BLOCK>().0) {
        let mut bytes = [0; BLOCK];
        bytes[..column.len()].copy_from_slice(column);
        for at in 0..16 {
            let row = at / 2 + 8 * (at % 2);
            block[at] = bytes[row] & 15 | bytes[row + 16] << 4;
            block[at + 16] = bytes[row] >> 4 | bytes[row + 16] & 0xf0;
        }
    }
    block
}
