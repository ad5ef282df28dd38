//! RaBitQ: the signs of a rotated residual, and a few more bits of each element.
//!
//! A code stands for a vector `u` of whole numbers less a half. A row's distance is about
//! `scale * (u . rotated query) + add`, plus that of its centroid. The signs alone give a bound that
//! rules most rows out, 32 at a time, and the whole code ranks the others.
//!
//! Its fields are the signs, `add`, `scale` and the size of their error; then the extra bits, with an
//! `add` and a `scale` of their own.

use std::sync::OnceLock;

use arrow_buffer::{Buffer, ScalarBuffer};

use super::{
    ExtraLayout, Model, Rotation,
    extra_bits::ExtraBits,
    tables::{self, Tables},
};
use crate::{
    Metric,
    centroids::subtract,
    kernel::{self, BLOCK},
};

/// For 1 to 9 bits, the even step that loses least of a normal variable, in standard deviations.
const STEPS: [f32; 9] = [1.596, 0.996, 0.586, 0.335, 0.188, 0.104, 0.057, 0.031, 0.0165];
/// The standard deviations in a stored error.
const DEVIATIONS: f32 = 1.9;

#[derive(Debug, Clone)]
pub struct Rabit {
    pub rotation: Rotation,
    /// 1 to 9.
    pub bits: u32,
    /// Whether its factors are for a query less the centroid. It then has signs alone and no errors,
    /// and cannot be written.
    pub is_of_residuals: bool,
    extra: Option<ExtraBits>,
    centroids: OnceLock<Vec<Vec<f32>>>,
}

pub(super) struct Codes {
    blocks: Buffer,
    /// A block of the rows after those, if there are any.
    last: Vec<u8>,
    /// `add`, `scale` and the error, if it is known.
    factors: Vec<ScalarBuffer<f32>>,
    extra: Option<(Buffer, [ScalarBuffer<f32>; 2])>,
}

/// A query, rotated.
#[derive(Clone)]
pub(super) struct Aim {
    rotated: Vec<f32>,
    /// Those after the first have what rounding left out of that.
    tables: Vec<Tables>,
    total: f32,
    weights: Vec<f32>,
}

impl Aim {
    /// The standard deviation of the error in a product with signs.
    fn rounding(&self) -> f32 {
        self.tables[self.tables.len() - 1].step * (self.rotated.len() as f32 / 48.0).sqrt()
    }
}

/// What a query and a centroid add to the formula: `add` counts `share` times, and errors `reach`.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    base: f32,
    share: f32,
    reach: f32,
    scale: f32,
}

impl Rabit {
    pub fn new(rotation: Rotation, bits: u32, layout: ExtraLayout) -> Self {
        let extra = (bits > 1).then(|| ExtraBits::new(rotation.width(), bits as usize - 1, layout));
        Self { rotation, bits, is_of_residuals: false, extra, centroids: OnceLock::new() }
    }

    pub fn of_residuals(rotation: Rotation) -> Self {
        Self { is_of_residuals: true, ..Self::new(rotation, 1, ExtraLayout::Blocked) }
    }

    pub(super) fn memory(&self) -> usize {
        let centroids = self.centroids.get().map_or(0, Vec::len);
        self.rotation.memory() + self.rotation.width() * (24 + 4 * centroids)
    }

    pub(super) fn fields(&self) -> Vec<usize> {
        let mut fields = vec![self.rotation.width() / 8, 4, 4];
        fields.extend((!self.is_of_residuals).then_some(4));
        fields.extend(self.extra.iter().flat_map(|extra| [extra.bytes, 4, 4]));
        fields
    }

    pub(super) fn encode(
        &self,
        model: &Model,
        point: &[f32],
        partition: u32,
        record: &mut Vec<u8>,
    ) {
        let rotate = |centroid: &[f32]| self.rotation.apply(centroid.to_vec());
        let all = || model.centroids.values().chunks_exact(point.len()).map(rotate).collect();
        let centroid = &self.centroids.get_or_init(all)[partition as usize];
        let (mut residual, width) = (vec![0.0; point.len()], point.len() as f32);
        subtract(point, model.centroids.get(partition), &mut residual);
        let residual = self.rotation.apply(residual);
        let square = kernel::dot(&residual, &residual);
        let (times, base) = match model.metric {
            Metric::Dot => (1.0, 1.0 - kernel::dot(&residual, centroid)),
            _ => (2.0, square),
        };
        let (mut code, mut bytes) = (vec![0.0; point.len()], vec![0; point.len()]);
        // The factors of a code of so many bits, which it leaves in `bytes`, less its sign.
        let mut factors = |bits: u32, bytes: &mut [u8]| {
            let step = STEPS[bits as usize - 1] * (square / width).sqrt();
            let (scale, half) = (1.0 / step.max(f32::MIN_POSITIVE), (1 << (bits - 1)) as f32);
            kernel::vectorised(
                #[inline(always)]
                || {
                    for ((code, byte), value) in code.iter_mut().zip(bytes).zip(&residual) {
                        let (least, most) =
                            if *value < 0.0 { (-half, -1.0) } else { (0.0, half - 1.0) };
                        let steps = (value * scale).floor().max(least).min(most);
                        (*code, *byte) = (steps + 0.5, kernel::nearest_byte(steps + half));
                    }
                },
            );
            let along = kernel::dot(&code, &residual);
            let ratio = if along > 0.0 { square / along } else { 0.0 };
            ([base + times * ratio * kernel::dot(&code, centroid), -times * ratio], ratio)
        };
        let (first, ratio) = factors(1, &mut bytes);
        let sign_byte =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        record.extend(bytes.as_chunks().0.iter().map(|eight| sign_byte(eight) as u8));
        let error = ((ratio * ratio * width / 4.0 - square).max(0.0) / (width - 1.0)).sqrt();
        record.extend(
            [first[0], first[1], DEVIATIONS * times * error].map(f32::to_le_bytes).as_flattened(),
        );
        if let Some(extra) = &self.extra {
            let (whole, _) = factors(self.bits, &mut bytes);
            extra.write(&bytes, record);
            record.extend(whole.map(f32::to_le_bytes).as_flattened());
        }
    }

    pub(super) fn load(&self, mut columns: Vec<Buffer>) -> Codes {
        let floats = |bytes: Buffer| match bytes.as_ptr().align_offset(4) {
            0 => bytes.into(),
            _ => Buffer::from(bytes.as_slice()).into(),
        };
        let extra = self.extra.as_ref().map(|_| {
            let [bits, add, scale] = columns.split_off(4).try_into().expect("it has those fields");
            (bits, [floats(add), floats(scale)])
        });
        let (signs, width) = (columns.remove(0), self.rotation.width() / 8);
        let whole = signs.len() - signs.len() % (BLOCK * width);
        let last =
            if whole < signs.len() { tables::block(&signs[whole..], width) } else { Vec::new() };
        let factors = columns.into_iter().map(floats).collect();
        Codes { blocks: signs.slice_with_length(0, whole), last, factors, extra }
    }

    pub(super) fn aim(&self, point: &[f32]) -> Aim {
        let rotated = self.rotation.apply(point.to_vec());
        let weights = self.extra.as_ref().map(|extra| extra.spread(&rotated)).unwrap_or_default();
        let total = kernel::vectorised(
            #[inline(always)]
            || kernel::sum(&rotated, &rotated, |value, _| value),
        );
        Aim { tables: vec![Tables::of_bits(&rotated)], rotated, total, weights }
    }

    /// For the partition of `centroid`, which its ranking put at `distance`. `aim` may be changed.
    pub(super) fn terms(
        &self,
        metric: Metric,
        point: &[f32],
        (centroid, distance): (&[f32], f32),
        aim: &mut Aim,
    ) -> Terms {
        let base = if metric == Metric::Dot { 1.0 + distance } else { distance };
        if self.is_of_residuals {
            let mut residual = point.to_vec();
            subtract(point, centroid, &mut residual);
            *aim = self.aim(&residual);
            let scale = 2.0 / (self.rotation.width() as f32).sqrt();
            return Terms { base, share: 1.0, reach: 0.0, scale };
        } else if metric != Metric::Dot {
            return Terms { base, share: 1.0, reach: distance.sqrt(), scale: 1.0 };
        }
        // The query's part along the centroid has an exact product with the residual.
        let square = kernel::dot(centroid, centroid);
        let share = if square > 0.0 { -distance / square } else { 0.0 };
        let reach = (kernel::dot(point, point) + share * distance).max(0.0).sqrt();
        Terms { base: base - share, share, reach, scale: 1.0 }
    }

    /// The best estimate of a row, given its product with `signs` from [`bound`](Self::bound).
    pub(super) fn estimate(
        &self,
        codes: &Codes,
        aim: &Aim,
        terms: Terms,
        row: usize,
        signs: f32,
    ) -> f32 {
        let (product, factors) = match self.extra.as_ref().zip(codes.extra.as_ref()) {
            None => (signs, &codes.factors[..]),
            Some((extra, (bits, factors))) => {
                let half = (1 << (self.bits - 1)) as f32;
                let own = extra.product(&bits[row * extra.bytes..][..extra.bytes], &aim.weights);
                (half * signs + own + (1.0 - half) * aim.total / 2.0, &factors[..])
            }
        };
        terms.base + terms.share * factors[0][row] + terms.scale * factors[1][row] * product
    }

    pub(super) fn prefetch(&self, codes: &Codes, row: usize) {
        if let Some((extra, (bits, factors))) = self.extra.as_ref().zip(codes.extra.as_ref()) {
            kernel::prefetch(&bits[row * extra.bytes..][..extra.bytes]);
            factors.iter().for_each(|factors| kernel::prefetch(&factors[row..][..1]));
        }
    }

    /// For each row, the product of the query with its signs, and a distance that it is not likely to
    /// be below: its estimate by signs, less so many `deviations`. Where those are all the code, it is
    /// that estimate.
    pub(super) fn bound(
        &self,
        (codes, aim): (&Codes, &mut Aim),
        (terms, deviations): (Terms, f32),
        sums: &mut Vec<u32>,
        (products, bounds): (&mut Vec<f32>, &mut Vec<f32>),
    ) {
        // Far from zero, rounding the query would lose more than the codes have.
        if aim.tables.len() == 1
            && !self.is_of_residuals
            && aim.rounding() * (1 << self.bits) as f32 > terms.reach
        {
            aim.tables.push(aim.tables[0].remainder_of_bits(&aim.rotated));
        }
        let rows = codes.factors[0].len();
        codes.factors.iter().for_each(|factors| kernel::prefetch(&factors[..rows.min(256)]));
        sums.resize(rows.next_multiple_of(BLOCK), 0);
        bounds.resize(rows, 0.0);
        products.clear();
        products.resize(rows, -aim.total / 2.0);
        for Tables { entries, base, step } in &aim.tables {
            let (whole, last) = sums.as_chunks_mut().0.split_at_mut(rows / BLOCK);
            kernel::nibble_sums(&codes.blocks, entries, whole);
            kernel::nibble_sums(&codes.last, entries, last);
            let (base, step) = (*base, *step);
            kernel::vectorised(
                #[inline(always)]
                || {
                    for (product, sum) in products.iter_mut().zip(&*sums) {
                        *product += base + step * *sum as i32 as f32;
                    }
                },
            );
        }
        let deviations = if self.extra.is_some() { deviations } else { 0.0 };
        // Scales are negative, so adding to a product lowers its bound.
        let (rounding, reach) =
            (deviations * aim.rounding(), terms.reach * deviations / DEVIATIONS);
        let (adds, scales) = (&codes.factors[0][..rows], &codes.factors[1][..rows]);
        let errors = &codes.factors.get(2).unwrap_or(&codes.factors[0])[..rows];
        let (products, bounds) = (&products[..rows], &mut bounds[..rows]);
        kernel::vectorised(
            #[inline(always)]
            move || {
                for row in 0..rows {
                    let scaled = scales[row] * terms.scale * (products[row] + rounding);
                    bounds[row] =
                        terms.base + terms.share * adds[row] + scaled - reach * errors[row];
                }
            },
        );
    }
}
