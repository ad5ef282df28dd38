//! Product quantisation: a vector is cut into parts, and each is given as the nearest of a few words.

use arrow_buffer::Buffer;

use super::{Model, tables::Tables};
use crate::{Metric, Stopped, Workers, kernel, kmeans};

/// So many rows take longer to look up than their own tables take to make.
const LARGE: usize = 3000;
/// The rows of a sample that train each word.
const ROWS_PER_WORD: usize = 48;

#[derive(Debug, Clone)]
pub struct Product {
    pub parts: usize,
    /// 8, or 4 with an even number of parts.
    pub bits: u32,
    /// By part, word and element.
    codebook: Vec<f32>,
    words: Vec<Words>,
}

/// The words of one part, sixteen at a time: their squared lengths, then each of their elements.
#[derive(Debug, Clone)]
struct Words {
    width: usize,
    lanes: Vec<[f32; 16]>,
}

impl Words {
    fn new(words: &[f32], width: usize) -> Self {
        let mut lanes = Vec::new();
        for sixteen in words.chunks_exact(16 * width) {
            let word = |lane: usize| &sixteen[lane * width..][..width];
            lanes.push(std::array::from_fn(|lane| word(lane).iter().map(|it| it * it).sum()));
            lanes.extend((0..width).map(|at| std::array::from_fn(|lane| word(lane)[at])));
        }
        Self { width, lanes }
    }

    /// For each word: `weight` times its squared length, plus its product with `part`.
    #[inline(always)]
    fn scores(&self, part: &[f32], weight: f32, scores: &mut [f32]) {
        for (own, scores) in self.lanes.chunks_exact(self.width + 1).zip(scores.as_chunks_mut().0) {
            let mut sums: [f32; 16] = own[0];
            for sum in &mut sums {
                *sum *= weight;
            }
            for (value, elements) in part.iter().zip(&own[1..]) {
                for lane in 0..16 {
                    sums[lane] += value * elements[lane];
                }
            }
            *scores = sums;
        }
    }

    #[inline(always)]
    fn nearest(&self, part: &[f32], room: &mut [f32]) -> u8 {
        self.scores(part, -0.5, room);
        room.iter_mut().for_each(|score| *score = -*score);
        kernel::least_at(room) as u8
    }
}

pub(super) struct Codes {
    /// Transposed.
    codes: Buffer,
    /// The part of each row's distance that is the same for every query. With it, one set of tables
    /// serves all partitions. A large one does without, and gets its own.
    constants: Option<Vec<f32>>,
}

impl Product {
    /// The codebook has `2^bits` words for each of the parts.
    pub fn new(codebook: Vec<f32>, parts: usize, bits: u32) -> Self {
        let each = codebook.len() / parts;
        let words = codebook.chunks_exact(each).map(|own| Words::new(own, each >> bits)).collect();
        Self { parts, bits, codebook, words }
    }

    /// A codebook for the centroids of `model`, from at least one point.
    pub fn train(
        model: &Model,
        points: &[f32],
        (parts, bits): (usize, u32),
        workers: Workers,
    ) -> Result<Vec<f32>, Stopped> {
        let whole = model.centroids.width();
        let (points, width) =
            (&points[..points.len().min(whole * ROWS_PER_WORD * 256)], whole / parts);
        let residuals = workers.map(points.len() / whole, 256, |rows| {
            let own = &points[rows.start * whole..rows.end * whole];
            let placed = own.chunks_exact(whole).zip(model.centroids.nearest(own));
            placed.map(|(point, partition)| model.residual(point, partition)).collect()
        })?;
        let nearest = |words: &[f32], points: &[f32]| {
            let (words, mut room) = (Words::new(words, width), vec![0.0; 1 << bits]);
            let mut owners = vec![0; points.len() / width];
            kernel::vectorised(
                #[inline(always)]
                || {
                    for (owner, part) in owners.iter_mut().zip(points.chunks_exact(width)) {
                        *owner = words.nearest(part, &mut room).into();
                    }
                },
            );
            Ok(owners)
        };
        workers.map(parts, 1, |part| {
            let own = residuals.iter().flat_map(|it| &it[part.start * width..][..width]);
            let own: Vec<f32> = own.copied().collect();
            kmeans::lloyd(&own, (width, 1 << bits), nearest).expect("nothing stops it")
        })
    }

    pub fn codebook(&self) -> &[f32] {
        &self.codebook
    }

    pub(super) fn code_bytes(&self) -> usize {
        self.parts * self.bits as usize / 8
    }

    pub(super) fn encode(&self, residual: &[f32], record: &mut Vec<u8>) {
        let (mut room, mut codes) = (vec![0.0; 1 << self.bits], vec![0; self.parts]);
        let parts = self.words.iter().zip(residual.chunks_exact(residual.len() / self.parts));
        kernel::vectorised(
            #[inline(always)]
            || {
                for (code, (words, part)) in codes.iter_mut().zip(parts) {
                    *code = words.nearest(part, &mut room);
                }
            },
        );
        match self.bits {
            4 => record.extend(codes.as_chunks().0.iter().map(|[low, high]| low | high << 4)),
            _ => record.extend(codes),
        }
    }

    /// For each byte of a code, what its values add to `weight * |word|^2 + word . vector`.
    fn tables(&self, vector: &[f32], weight: f32) -> Vec<[f32; 256]> {
        let mut scores = vec![[0.0; 256]; self.parts];
        let parts = self.words.iter().zip(vector.chunks_exact(vector.len() / self.parts));
        kernel::vectorised(
            #[inline(always)]
            || {
                for (scores, (words, part)) in scores.iter_mut().zip(parts) {
                    words.scores(part, weight, scores);
                }
            },
        );
        let paired =
            |[low, high]: &[[f32; 256]; 2]| std::array::from_fn(|at| low[at % 16] + high[at / 16]);
        if self.bits == 4 { scores.as_chunks().0.iter().map(paired).collect() } else { scores }
    }

    pub(super) fn load(&self, model: &Model, centroid: &[f32], codes: Buffer) -> Codes {
        let rows = codes.len() / self.code_bytes();
        let constants = (model.metric != Metric::Dot && (1..LARGE).contains(&rows)).then(|| {
            let tables = self.tables(&doubled(centroid, model.centroids.mean()), 1.0);
            let mut constants = vec![0.0; rows];
            for (codes, table) in codes.chunks_exact(rows).zip(&tables) {
                for (constant, code) in constants.iter_mut().zip(codes) {
                    *constant += table[usize::from(*code)];
                }
            }
            constants
        });
        Codes { codes, constants }
    }

    /// The query is taken about the mean of the centroids, so that its tables lose little by rounding.
    pub(super) fn aim(&self, model: &Model, point: &[f32]) -> Tables {
        Tables::of(&match model.metric {
            Metric::Dot => self.tables(&point.iter().map(|it| -it).collect::<Vec<_>>(), 0.0),
            _ => self.tables(&doubled(model.centroids.mean(), point), 0.0),
        })
    }

    /// The estimates of all the rows of `centroid`, which its ranking put at `distance`.
    pub(super) fn estimate(
        &self,
        (codes, aim): (&Codes, &Tables),
        (metric, point): (Metric, &[f32]),
        (centroid, distance): (&[f32], f32),
        (sums, estimates): (&mut Vec<u32>, &mut Vec<f32>),
    ) {
        let is_apart = metric != Metric::Dot && codes.constants.is_none();
        let own = is_apart.then(|| Tables::of(&self.tables(&doubled(centroid, point), 1.0)));
        let Tables { entries, base, step } = own.as_ref().unwrap_or(aim);
        let (base, step) = (base + if metric == Metric::Dot { 1.0 } else { distance }, *step);
        sums.resize(codes.codes.len() / self.code_bytes(), 0);
        kernel::byte_sums(&codes.codes, entries.as_chunks().0, sums);
        estimates.clear();
        estimates.extend(codes.constants.iter().flatten());
        estimates.resize(sums.len(), 0.0);
        kernel::vectorised(
            #[inline(always)]
            || {
                for (estimate, sum) in estimates.iter_mut().zip(&*sums) {
                    *estimate += base + step * *sum as i32 as f32;
                }
            },
        );
    }
}

/// Twice `a` less `b`.
fn doubled(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| 2.0 * (a - b)).collect()
}
