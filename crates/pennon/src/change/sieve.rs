//! A quick first test of whether a key may be among the caller's.
//!
//! Most rows of a table match nothing, and encoding a row's key and looking it up costs far more
//! than reading the key did. The sieve has one bit for each of the caller's keys.

use std::hash::{BuildHasher, Hash};

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array, cast::AsArray};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_schema::DataType;
use foldhash::fast::RandomState;

/// About one key in this many passes the sieve by chance.
const BITS_PER_KEY: usize = 32;

pub(super) struct Sieve<'a> {
    names: &'a [String],
    hasher: RandomState,
    /// A power of two of them.
    words: Vec<u64>,
}

impl<'a> Sieve<'a> {
    /// For the keys in the columns `names` of `batches`.
    pub fn new(names: &'a [String], batches: &[RecordBatch]) -> Self {
        let keys: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let words = vec![0; (keys * BITS_PER_KEY / 64).next_power_of_two()];
        let mut sieve = Self { names, hasher: RandomState::default(), words };
        for batch in batches {
            for hash in sieve.hashes(batch) {
                let (word, bit) = sieve.place(hash);
                sieve.words[word] |= bit;
            }
        }
        sieve
    }

    /// The rows whose key may be one of those.
    pub fn candidates(&self, batch: &RecordBatch) -> UInt32Array {
        let passes = |(_, hash): &(u32, u64)| {
            let (word, bit) = self.place(*hash);
            self.words[word] & bit != 0
        };
        (0..).zip(self.hashes(batch)).filter(passes).map(|(row, _)| row).collect::<Vec<_>>().into()
    }

    fn place(&self, hash: u64) -> (usize, u64) {
        ((hash / 64) as usize & (self.words.len() - 1), 1 << (hash % 64))
    }

    /// Columns of the less usual types play no part, which only lets more rows through.
    fn hashes(&self, batch: &RecordBatch) -> Vec<u64> {
        let mut hashes = vec![0; batch.num_rows()];
        for column in self.names.iter().map(|name| &batch[name.as_str()]) {
            let into = hashes.as_mut_slice();
            match (column.data_type(), column.data_type().primitive_width()) {
                (DataType::Utf8, _) => self.mix(into, column.as_string::<i32>().iter()),
                (DataType::LargeUtf8, _) => self.mix(into, column.as_string::<i64>().iter()),
                (DataType::Binary, _) => self.mix(into, column.as_binary::<i32>().iter()),
                (DataType::FixedSizeBinary(_), _) => {
                    self.mix(into, column.as_fixed_size_binary().iter())
                }
                (DataType::Float32 | DataType::Float64, _) => {}
                (_, Some(4)) => self.mix_words::<u32>(into, column),
                (_, Some(8)) => self.mix_words::<u64>(into, column),
                _ => {}
            }
        }
        hashes
    }

    fn mix_words<T: ArrowNativeType + Hash>(&self, hashes: &mut [u64], column: &ArrayRef) {
        let data = column.to_data();
        let words = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        match data.nulls() {
            Some(nulls) => self
                .mix(hashes, nulls.iter().zip(&words).map(|(valid, word)| valid.then_some(word))),
            None => self.mix(hashes, words.iter().map(Some)),
        }
    }

    fn mix(&self, hashes: &mut [u64], values: impl Iterator<Item = Option<impl Hash>>) {
        for (hash, value) in hashes.iter_mut().zip(values) {
            *hash = value.map_or(*hash, |value| self.hasher.hash_one((*hash, value)));
        }
    }
}
