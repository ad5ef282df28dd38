//! Training an FSST table, and compressing with it.

use fsst::Compressor;

use super::fsst::Symbols;

pub(crate) struct Encoder {
    compressor: Compressor,
    pub symbols: Symbols,
}

impl Encoder {
    /// An encoder for `values`, which total `bytes`, if it would save a twentieth of them.
    pub fn train(values: &[&[u8]], bytes: usize) -> Option<Self> {
        let step = (bytes / (64 << 10)).clamp(1, values.len());
        let sample: Vec<&[u8]> =
            values.iter().step_by(step).map(|value| &value[..value.len().min(16 << 10)]).collect();
        let compressor = Compressor::train(&sample);
        let count = compressor.n_symbols();
        let symbols = compressor.symbol_table().iter().map(|symbol| symbol.to_u64());
        let encoder = Self {
            symbols: Symbols::new(symbols.take(count), &compressor.symbol_lengths()[..count]),
            compressor,
        };
        let plain: usize = sample.iter().map(|value| value.len()).sum();
        let ratio = encoder.encode(&sample).0.len() as f64 / plain as f64;
        (ratio * bytes as f64 + 2312.0 < 0.95 * bytes as f64).then_some(encoder)
    }

    /// The codes of all values, and where each value's end, after a leading 0.
    pub fn encode(&self, values: &[&[u8]]) -> (Vec<u8>, Vec<usize>) {
        let (mut codes, mut ends) = (Vec::new(), Vec::with_capacity(values.len() + 1));
        ends.push(0);
        for value in values {
            codes.reserve(2 * value.len() + 8);
            // SAFETY: there is room for the worst case, and that many bytes are then written.
            unsafe {
                let len = self.compressor.compress_into(value, codes.spare_capacity_mut());
                codes.set_len(codes.len() + len);
            }
            ends.push(codes.len());
        }
        (codes, ends)
    }
}
