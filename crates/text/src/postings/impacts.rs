//! The bounds that pylance prunes by: for some documents, the pairs of a frequency and a length's code
//! that no other pair beats on both.
//!
//! ```text
//! varint last document | varint pairs | for each, ascending and from (0, 0):
//!     varint (frequency's step - 1) << 1 | flag,  and if flagged a byte for the code's step, else 1
//! ```

use super::numbers::put_varint;

#[derive(Default)]
pub(super) struct Impacts(Vec<(u32, u8)>);

impl Impacts {
    #[inline]
    pub(super) fn add(&mut self, pair: (u32, u8)) {
        let beats = |a: (u32, u8), b: (u32, u8)| a.0 >= b.0 && a.1 <= b.1;
        if !self.0.iter().any(|own| beats(*own, pair)) {
            self.0.retain(|own| !beats(pair, *own));
            self.0.push(pair);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|pair| self.add(*pair));
    }

    /// Leaves it empty.
    pub(super) fn write(&mut self, last_document: u32, out: &mut Vec<u8>) {
        self.0.sort_unstable();
        put_varint(last_document.into(), out);
        put_varint(self.0.len() as u64, out);
        let mut before = (0, 0);
        for pair in self.0.drain(..) {
            let step = Some(pair.1 - before.1).filter(|step| *step != 1);
            put_varint(u64::from(pair.0 - before.0 - 1) << 1 | u64::from(step.is_some()), out);
            out.extend(step);
            before = pair;
        }
    }
}
