//! True distances.

use crate::{Element, Vectors, kernel, vectors};

/// How far apart two vectors are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The square of the Euclidean distance.
    L2,
    /// One less the cosine of the angle.
    Cosine,
    /// One less the dot product.
    Dot,
    /// The number of bits that differ, in vectors of bytes.
    Hamming,
}

impl Metric {
    pub const ALL: [Self; 4] = [Self::L2, Self::Cosine, Self::Dot, Self::Hamming];

    pub fn name(self) -> &'static str {
        ["l2", "cosine", "dot", "hamming"][self as usize]
    }
}

/// Case does not matter, and `euclidean` is `l2`.
impl std::str::FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let alias = name.eq_ignore_ascii_case("euclidean").then_some(Self::L2);
        let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name)).or(alias);
        found.ok_or_else(|| {
            format!("the metric {name:?} is not supported; use l2, cosine, dot or hamming")
        })
    }
}

/// A vector from which distances are measured.
#[derive(Debug, Clone)]
pub struct Target {
    metric: Metric,
    /// Of length 1 for cosine.
    doubles: Vec<f64>,
    bytes: Vec<u8>,
    point: Vec<f32>,
    /// Whether `point` is as good as `doubles`.
    is_ordinary: bool,
}

impl Target {
    /// Or what is wrong with it.
    pub fn new(values: &[f64], metric: Metric) -> Result<Self, &'static str> {
        let (mut doubles, mut bytes) = (values.to_vec(), Vec::new());
        let mut point = vec![0.0; values.len()];
        if !values.iter().fold(true, |all, value| all & value.is_finite()) {
            return Err("holds NaN or infinity");
        } else if metric == Metric::Hamming {
            bytes = values.iter().map(|value| *value as u8).collect();
            if bytes.iter().zip(values).any(|(byte, value)| f64::from(*byte) != *value) {
                return Err("must hold whole numbers from 0 to 255, each of which is eight bits");
            }
            point.resize(8 * bytes.len(), 0.0);
            vectors::spread_bits(&bytes, &mut point);
        } else {
            if metric == Metric::Cosine {
                let length = vectors::length(values);
                if length == 0.0 {
                    return Err("is all zeros, and so has no cosine with any other");
                }
                doubles.iter_mut().for_each(|value| *value /= length);
            }
            vectors::point_of(&doubles, Metric::L2, &mut point);
        }
        Ok(Self { metric, doubles, bytes, is_ordinary: kernel::dot(&point, &point) < 1e29, point })
    }

    /// As an index sees it.
    pub fn point(&self) -> &[f32] {
        &self.point
    }

    /// To one of `vectors`, which are as wide as it and as `room`. NaN if that has no distance.
    pub fn distance(&self, vectors: &Vectors, at: usize, room: &mut [f32]) -> f32 {
        if self.metric == Metric::Hamming {
            return kernel::differing_bits(&self.bytes, vectors.bytes(at)) as f32;
        } else if vectors.shape.element != Element::F64 && self.is_ordinary {
            let other = vectors.floats(at, room);
            let distance = match self.metric {
                Metric::L2 => kernel::squared_distance(&self.point, other),
                Metric::Dot => 1.0 - kernel::dot(&self.point, other),
                _ => match kernel::dot(other, other) {
                    square if (1e-30..1e30).contains(&square) => {
                        (1.0 - kernel::dot(&self.point, other) / square.sqrt()).max(0.0)
                    }
                    _ => f32::NAN,
                },
            };
            if distance.is_finite() {
                return distance;
            }
        }
        self.precisely(&vectors.doubles(at)) as f32
    }

    /// The dot product, in doubles. NaN unless `other` is finite.
    pub fn product(&self, other: &[f64]) -> f64 {
        let product = sum(&self.doubles, other, |a, b| a * b);
        if product.is_finite() || other.iter().all(|it| it.is_finite()) {
            product
        } else {
            f64::NAN
        }
    }

    /// As [`distance`](Self::distance), in doubles throughout.
    pub fn precisely(&self, other: &[f64]) -> f64 {
        let distance = match self.metric {
            Metric::L2 => sum(&self.doubles, other, |a, b| (a - b) * (a - b)),
            Metric::Dot => 1.0 - self.product(other),
            Metric::Hamming => Self::new(other, Metric::Hamming)
                .map_or(f64::NAN, |other| kernel::differing_bits(&self.bytes, &other.bytes).into()),
            Metric::Cosine => {
                let square = sum(other, other, |a, b| a * b);
                let length =
                    if square.is_normal() { square.sqrt() } else { vectors::length(other) };
                (1.0 - sum(&self.doubles, other, |a, b| a * b) / length).clamp(0.0, 2.0)
            }
        };
        let is_sound = distance.is_finite() || other.iter().all(|value| value.is_finite());
        if is_sound { distance } else { f64::NAN }
    }

    /// The sum, over `targets`, of the least distance to any of a row's vectors. NaN if it has none.
    pub fn distance_to_row(
        targets: &[Self],
        vectors: &Vectors,
        row: usize,
        room: &mut [f32],
    ) -> f32 {
        let least = |target: &Self| {
            vectors
                .of_row(row)
                .map(|at| target.distance(vectors, at, room))
                .fold(f32::NAN, f32::min)
        };
        targets.iter().map(least).sum()
    }
}

fn sum(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    kernel::vectorised(
        #[inline(always)]
        || {
            let ((wide_a, a), (wide_b, b)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
            let mut lanes = [0.0; 16];
            for (a, b) in wide_a.iter().zip(wide_b) {
                for lane in 0..16 {
                    lanes[lane] += term(a[lane], b[lane]);
                }
            }
            a.iter().zip(b).map(|(a, b)| term(*a, *b)).chain(lanes).sum()
        },
    )
}
