//! The random rotation that spreads a vector evenly over its elements, before their signs are taken.

use crate::kernel;

const ROUNDS: usize = 4;

#[derive(Debug, Clone)]
pub enum Rotation {
    /// Rounds of changes of sign, each followed by a Walsh-Hadamard transform. It holds 1 or -1 for
    /// each element in each round.
    Fast(Vec<f32>),
    /// Row by row, and square.
    Matrix(Vec<f32>),
}

impl Rotation {
    /// From a bit for each element in each round, which negates if it is set.
    pub fn of_signs(bytes: &[u8]) -> Self {
        let signs = |byte: u8| (0..8).map(move |bit| if byte >> bit & 1 == 1 { -1.0 } else { 1.0 });
        Self::Fast(bytes.iter().copied().flat_map(signs).collect())
    }

    /// For a width that is a multiple of 8.
    pub fn random(width: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self::of_signs(&(0..ROUNDS * width / 8).map(|_| rng.u8(..)).collect::<Vec<_>>())
    }

    /// The reverse of [`of_signs`](Self::of_signs).
    pub fn signs(&self) -> Option<Vec<u8>> {
        let Self::Fast(signs) = self else { return None };
        let byte = |signs: &[f32]| signs.iter().rfold(0, |all, it| all << 1 | u8::from(*it < 0.0));
        Some(signs.chunks(8).map(byte).collect())
    }

    /// The number of elements in what it gives.
    pub fn width(&self) -> usize {
        match self {
            Self::Fast(signs) => signs.len() / ROUNDS,
            Self::Matrix(matrix) => matrix.len().isqrt(),
        }
    }

    /// A shorter vector is followed by zeros.
    pub(super) fn apply(&self, mut vector: Vec<f32>) -> Vec<f32> {
        vector.resize(self.width(), 0.0);
        match self {
            Self::Matrix(matrix) => {
                matrix.chunks_exact(vector.len()).map(|row| kernel::dot(row, &vector)).collect()
            }
            Self::Fast(signs) => {
                kernel::vectorised(
                    #[inline(always)]
                    || rounds(signs, &mut vector),
                );
                vector
            }
        }
    }

    pub(super) fn memory(&self) -> usize {
        let (Self::Fast(floats) | Self::Matrix(floats)) = self;
        4 * floats.len()
    }
}

/// A width that is no power of two has its start and its end transformed in turn, and its halves mixed.
#[inline(always)]
fn rounds(signs: &[f32], vector: &mut [f32]) {
    let (width, power) = (vector.len(), 1 << vector.len().ilog2());
    for (round, signs) in signs.chunks_exact(width).enumerate() {
        vector.iter_mut().zip(signs).for_each(|(value, sign)| *value *= sign);
        hadamard(&mut vector[round % 2 * (width - power)..][..power]);
        if power < width {
            mix_halves(vector);
        }
    }
    if power < width {
        vector.iter_mut().for_each(|value| *value *= 0.25);
    }
}

#[inline(always)]
fn mix_halves(values: &mut [f32]) {
    let (first, second) = values.split_at_mut(values.len() / 2);
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks_mut::<8>(), second.as_chunks_mut::<8>());
    for (first, second) in first.iter_mut().zip(second) {
        let (a, b) = (*first, *second);
        *first = std::array::from_fn(|lane| a[lane] + b[lane]);
        *second = std::array::from_fn(|lane| a[lane] - b[lane]);
    }
    for (a, b) in first_rest.iter_mut().zip(second_rest) {
        (*a, *b) = (*a + *b, *a - *b);
    }
}

/// Of at least 8 values. It keeps their length.
#[inline(always)]
fn hadamard(values: &mut [f32]) {
    let scale = 1.0 / (values.len() as f32).sqrt();
    for eight in values.as_chunks_mut::<8>().0 {
        let mut own = eight.map(|value| value * scale);
        for gap in [1, 2, 4] {
            let sign = |lane: usize| if lane & gap == 0 { 1.0 } else { -1.0 };
            own = std::array::from_fn(|lane| own[lane ^ gap] + sign(lane) * own[lane]);
        }
        *eight = own;
    }
    let mut size = 16;
    while size <= values.len() {
        for run in values.chunks_exact_mut(size) {
            mix_halves(run);
        }
        size *= 2;
    }
}
