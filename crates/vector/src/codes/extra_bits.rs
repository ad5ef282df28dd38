//! Where the bits of an element's code lie, other than its sign.
//!
//! One list of pieces serves writing and reading. A query is spread out so that it lines up with the
//! stored bytes, which are then multiplied as they are, under a mask for each piece of a byte.

use crate::kernel;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExtraLayout {
    /// In blocks of 64 elements, arranged for vector instructions.
    Blocked,
    /// One element after another, from the lowest bit.
    Stream,
}

/// Some bits of one element, from its `low` one, at `shift` in a byte.
#[derive(Debug, Clone, Copy)]
struct Piece {
    element: u32,
    byte: u32,
    low: u8,
    shift: u8,
    /// Its position among the masks.
    plane: u8,
}

#[derive(Debug, Clone)]
pub(super) struct ExtraBits {
    /// In a row.
    pub bytes: usize,
    pieces: Vec<Piece>,
    masks: Vec<u8>,
}

/// The byte, the shift and the size of each piece of element `at` of a block, the lowest first.
fn blocked(bits: usize, at: usize) -> Vec<(usize, usize, usize)> {
    let (run, lane) = (at / 16, at % 16);
    let mut pieces = match bits {
        1 => return vec![(at / 8, at % 8, 1)],
        2 | 3 => vec![(lane, 2 * run, 2)],
        4 => vec![(8 * run + lane % 8, 4 * (lane / 8), 4)],
        5 => vec![(16 * (run / 2) + lane, 4 * (run % 2), 4)],
        6 | 7 if run < 3 => vec![(at, 0, 6)],
        6 | 7 => (0..3).map(|piece| (16 * piece + lane, 6, 2)).collect(),
        _ => vec![(at, 0, 8)],
    };
    pieces.extend((bits % 2 == 1).then_some((8 * (bits - 1) + lane % 8, 2 * run + lane / 8, 1)));
    pieces
}

fn streamed(bits: usize, at: usize) -> Vec<(usize, usize, usize)> {
    let (byte, shift) = (at * bits / 8, at * bits % 8);
    let first = bits.min(8 - shift);
    [(byte, shift, first), (byte + 1, 0, bits - first)].into_iter().filter(|it| it.2 > 0).collect()
}

impl ExtraBits {
    /// For 1 to 8 bits.
    pub(super) fn new(width: usize, bits: usize, layout: ExtraLayout) -> Self {
        let (place, bytes): (fn(_, _) -> _, _) = match layout {
            ExtraLayout::Blocked => (blocked, width.div_ceil(64) * 8 * bits),
            ExtraLayout::Stream => (streamed, width * bits / 8),
        };
        let block: Vec<_> = (0..64).map(|at| place(bits, at)).collect();
        let (mut pieces, mut masks) = (Vec::new(), Vec::new());
        for element in 0..width {
            let mut low = 0;
            for &(byte, shift, size) in &block[element % 64] {
                let mask = (((1u32 << size) - 1) << shift) as u8;
                masks.extend((!masks.contains(&mask)).then_some(mask));
                let plane = masks.iter().position(|it| *it == mask).expect("it was added") as u8;
                let (byte, element) = ((element / 64 * 8 * bits + byte) as u32, element as u32);
                pieces.push(Piece { element, byte, low, shift: shift as u8, plane });
                low += size as u8;
            }
        }
        Self { bytes, pieces, masks }
    }

    /// Appends a row, from the low bits of `codes`.
    pub(super) fn write(&self, codes: &[u8], record: &mut Vec<u8>) {
        let first = record.len();
        record.resize(first + self.bytes, 0);
        let row = &mut record[first..];
        for Piece { element, byte, low, shift, plane } in &self.pieces {
            let bits = codes[*element as usize] >> low << shift;
            row[*byte as usize] |= bits & self.masks[usize::from(*plane)];
        }
    }

    /// For [`product`](Self::product).
    pub(super) fn spread(&self, query: &[f32]) -> Vec<f32> {
        let mut weights = vec![0.0; self.masks.len() * self.bytes];
        for Piece { element, byte, low, shift, plane } in &self.pieces {
            let power = f32::from_bits((127 + u32::from(*low) - u32::from(*shift)) << 23);
            weights[usize::from(*plane) * self.bytes + *byte as usize] =
                query[*element as usize] * power;
        }
        weights
    }

    /// Of a row's numbers and a query.
    pub(super) fn product(&self, row: &[u8], weights: &[f32]) -> f32 {
        kernel::vectorised(
            #[inline(always)]
            || {
                let mut total = 0.0;
                for (mask, weights) in self.masks.iter().zip(weights.chunks_exact(self.bytes)) {
                    total +=
                        kernel::sum(row, weights, |byte, weight| f32::from(byte & mask) * weight);
                }
                total
            },
        )
    }
}
