//! Finding the nearest of some thousands of points.
//!
//! Products of bytes, four times as fast as those of floats, give each distance a lower bound. Only
//! the points that their bounds do not rule out are measured.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::{
    Candidate, Metric,
    kernel::{self, SIGNED_LIMIT},
};

/// Three standard deviations of a rounding error, in steps.
const DOUBT: f32 = 0.87;

#[derive(Debug, Clone)]
pub struct Centroids {
    width: usize,
    values: Vec<f32>,
    mean: Vec<f32>,
    /// Each less the mean, in its own steps, plus 128.
    bytes: Vec<u8>,
    steps: Vec<f32>,
    /// Of each less the mean.
    lengths: Vec<f32>,
    numbers: Vec<u32>,
}

impl Centroids {
    /// `values` has at least one, of `width` floats.
    pub fn new(values: Vec<f32>, width: usize) -> Self {
        let (count, mut mean) = (values.len() / width, vec![0.0; width]);
        let share = 1.0 / count as f32;
        for own in values.chunks_exact(width) {
            mean.iter_mut().zip(own).for_each(|(mean, value)| *mean += value * share);
        }
        let (mut steps, mut lengths) = (Vec::new(), Vec::new());
        let (mut centred, mut bytes) = (vec![0.0; width], vec![0u8; values.len()]);
        for (own, bytes) in values.chunks_exact(width).zip(bytes.chunks_exact_mut(width)) {
            subtract(own, &mean, &mut centred);
            steps.push(kernel::to_signed(&centred, 127.0, bytemuck::cast_slice_mut(bytes)));
            lengths.push(kernel::dot(&centred, &centred).sqrt());
            bytes.iter_mut().for_each(|byte| *byte ^= 128);
        }
        Self { width, values, mean, bytes, steps, lengths, numbers: (0..count as u32).collect() }
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub(crate) fn mean(&self) -> &[f32] {
        &self.mean
    }

    pub(crate) fn get(&self, number: u32) -> &[f32] {
        &self.values[number as usize * self.width..][..self.width]
    }

    /// By which an index of `metric` orders them: squared, or a negated dot product.
    pub(crate) fn distance(&self, number: u32, point: &[f32], metric: Metric) -> f32 {
        match metric {
            Metric::Dot => -kernel::dot(self.get(number), point),
            _ => kernel::squared_distance(self.get(number), point),
        }
    }

    /// Shows `visit` each of `points`, after its number, with a lower bound of each distance.
    pub(crate) fn bound<const Q: usize>(
        &self,
        points: &[f32],
        metric: Metric,
        mut visit: impl FnMut(usize, &[f32], &[f32]),
    ) {
        let (width, count) = (self.width, self.count());
        let (mut centred, mut bytes) = (vec![0.0; width], vec![0i8; Q * width]);
        let (mut products, mut bounds) = (vec![[0; Q]; count], vec![0.0f32; count]);
        for (group, points) in points.chunks(Q * width).enumerate() {
            let mut sizes = [(0.0, 0.0, 0); Q];
            for (at, point) in points.chunks_exact(width).enumerate() {
                subtract(point, &self.mean, &mut centred);
                let own = if metric == Metric::Dot { point } else { &centred };
                let bytes = &mut bytes[at * width..][..width];
                let step = kernel::to_signed(own, SIGNED_LIMIT, bytes);
                let total = kernel::vectorised(
                    #[inline(always)]
                    || bytes.iter().fold(0i32, |total, it| total.wrapping_add((*it).into())),
                );
                sizes[at] = (step, kernel::dot(own, own).sqrt(), total.wrapping_mul(128));
            }
            let queries = std::array::from_fn(|at| &bytes[at * width..][..width]);
            kernel::byte_products(queries, &self.bytes, &self.numbers, &mut products);
            for (at, point) in points.chunks_exact(width).enumerate() {
                let (step, length, offset) = sizes[at];
                let (base, weight, times) = match metric {
                    Metric::Dot => (-kernel::dot(point, &self.mean), 0.0, 1.0),
                    _ => (length * length, 1.0, 2.0),
                };
                let (steps, lengths) = (&self.steps[..count], &self.lengths[..count]);
                let (products, bounds) = (&products[..count], &mut bounds[..count]);
                kernel::vectorised(
                    #[inline(always)]
                    || {
                        for own in 0..count {
                            let product = products[own][at].wrapping_sub(offset) as f32;
                            let doubt = DOUBT * (step * lengths[own] + steps[own] * length);
                            let most = product * step * steps[own] + doubt;
                            bounds[own] =
                                base + weight * lengths[own] * lengths[own] - times * most;
                        }
                    },
                );
                visit(Q * group + at, point, bounds);
            }
        }
    }

    /// The number of the nearest to each of `points`, by Euclid's measure.
    pub fn nearest(&self, points: &[f32]) -> Vec<u32> {
        let (mut found, mut rivals) = (Vec::with_capacity(points.len() / self.width), Vec::new());
        self.bound::<4>(points, Metric::L2, |_, point, bounds| {
            let first = kernel::vectorised(
                #[inline(always)]
                || kernel::least_at(bounds),
            ) as u32;
            let mut best = (self.distance(first, point, Metric::L2), first);
            rivals.clear();
            kernel::positions_within(bounds, best.0, &mut rivals);
            for &rival in &rivals {
                if rival != first && bounds[rival as usize] < best.0 {
                    let own = (self.distance(rival, point, Metric::L2), rival);
                    best = if own < best { own } else { best };
                }
            }
            found.push(best.1);
        });
        found
    }

    pub fn ranking<'a>(&'a self, point: &'a [f32], metric: Metric) -> Ranking<'a> {
        let mut queue = BinaryHeap::new();
        self.bound::<1>(point, metric, |_, _, bounds| {
            let entry = |(row, bound): (u64, &f32)| Candidate { distance: *bound, row, place: 0 };
            queue = (0..).zip(bounds).map(entry).map(Reverse).collect();
        });
        Ranking { centroids: self, point, metric, queue }
    }

    pub fn memory(&self) -> usize {
        5 * self.values.len() + 12 * self.count()
    }
}

pub(crate) fn subtract(a: &[f32], b: &[f32], difference: &mut [f32]) {
    kernel::vectorised(
        #[inline(always)]
        || {
            for (place, (a, b)) in difference.iter_mut().zip(a.iter().zip(b)) {
                *place = a - b;
            }
        },
    );
}

/// The numbers of all centroids, from the nearest to a point, each with its distance.
pub struct Ranking<'a> {
    centroids: &'a Centroids,
    point: &'a [f32],
    metric: Metric,
    /// The place of one that has been measured is 1.
    queue: BinaryHeap<Reverse<Candidate>>,
}

impl Iterator for Ranking<'_> {
    type Item = (u32, f32);

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(mut first) = self.queue.peek_mut().filter(|first| first.0.place == 0) {
            let distance = self.centroids.distance(first.0.row as u32, self.point, self.metric);
            first.0 = Candidate { distance, place: 1, ..first.0 };
        }
        self.queue.pop().map(|Reverse(first)| (first.row as u32, first.distance))
    }
}
