//! A byte for each element: how many steps it lies above the start of one range for all.

use arrow_buffer::Buffer;

use crate::{
    Metric,
    kernel::{self, SIGNED_LIMIT},
};

#[derive(Debug, Clone, Copy)]
pub struct Scalar {
    pub start: f64,
    pub end: f64,
}

pub(super) struct Codes {
    codes: Buffer,
    /// The code of the centroid. Products are taken about it, which keeps their errors small.
    centre: Vec<u8>,
    /// Of each row's distance from that, in steps.
    squares: Vec<f32>,
}

/// A query as one partition needs it. A row's distance is `base + weight * square - times * product`.
pub(super) struct Aim<'a> {
    codes: &'a Codes,
    query: Vec<i8>,
    centre_product: i32,
    base: f32,
    weight: f32,
    times: f32,
    products: Vec<[i32; 1]>,
}

impl Scalar {
    /// The range of `values`.
    pub fn train(values: &[f32]) -> Self {
        let range = (f32::MAX, f32::MIN);
        let (start, end) = values.iter().fold(range, |(a, b), it| (a.min(*it), b.max(*it)));
        let (start, end) = (f64::from(start), f64::from(end));
        Self { start, end: if end > start { end } else { start + start.abs().max(1.0) } }
    }

    pub fn step(&self) -> f32 {
        (((self.end - self.start) / 255.0) as f32).max(1e-30)
    }

    /// Appends a code.
    pub fn encode(&self, point: &[f32], record: &mut Vec<u8>) {
        let (start, scale, first) = (self.start as f32, 1.0 / self.step(), record.len());
        record.resize(first + point.len(), 0);
        kernel::vectorised(
            #[inline(always)]
            || {
                for (code, value) in record[first..].iter_mut().zip(point) {
                    *code =
                        kernel::nearest_byte(((value - start) * scale).clamp(0.0, 255.0).floor());
                }
            },
        );
    }

    pub(super) fn load(&self, metric: Metric, centroid: &[f32], codes: Buffer) -> Codes {
        let (mut centre, mut squares) = (Vec::new(), vec![0.0; codes.len() / centroid.len()]);
        self.encode(centroid, &mut centre);
        if metric != Metric::Dot {
            kernel::vectorised(
                #[inline(always)]
                || {
                    for (square, code) in squares.iter_mut().zip(codes.chunks_exact(centre.len())) {
                        let mut sum = 0u32;
                        for (a, b) in code.iter().zip(&centre) {
                            let difference = i32::from(i16::from(*a) - i16::from(*b));
                            sum = sum.wrapping_add((difference * difference) as u32);
                        }
                        *square = sum as f32;
                    }
                },
            );
        }
        Codes { codes, centre, squares }
    }

    pub(super) fn aim<'a>(&self, metric: Metric, point: &[f32], codes: &'a Codes) -> Aim<'a> {
        // Codes are rounded down, so each stands for the middle of its step.
        let (step, mut query) = (self.step(), vec![0; point.len()]);
        let (start, mut about) = (self.start as f32 + step / 2.0, point.to_vec());
        let centre_dot = kernel::vectorised(
            #[inline(always)]
            || {
                let centre = |code: u8| start + step * f32::from(code);
                about.iter_mut().zip(&codes.centre).for_each(|(it, code)| *it -= centre(*code));
                kernel::sum(point, &codes.centre, |value, code| value * centre(code))
            },
        );
        let (own, base, weight, times) = match metric {
            Metric::Dot => (point, 1.0 - centre_dot, 0.0, step),
            _ => (&about[..], kernel::dot(&about, &about), step * step, 2.0 * step),
        };
        let (times, mut centre) = (times * kernel::to_signed(own, SIGNED_LIMIT, &mut query), [[0]]);
        kernel::byte_products([&query], &codes.centre, &[0], &mut centre);
        Aim {
            codes,
            query,
            centre_product: centre[0][0],
            base,
            weight,
            times,
            products: Vec::new(),
        }
    }
}

impl Aim<'_> {
    pub(super) fn prefetch(&self, row: u32) {
        kernel::prefetch(&self.codes.codes[row as usize * self.query.len()..][..self.query.len()]);
        kernel::prefetch(&self.codes.squares[row as usize..][..1]);
    }

    /// Appends the estimates of some rows.
    pub(super) fn estimate(&mut self, rows: &[u32], estimates: &mut Vec<f32>) {
        self.products.resize(rows.len(), [0]);
        kernel::byte_products([&self.query], &self.codes.codes, rows, &mut self.products);
        estimates.extend(rows.iter().zip(&self.products).map(|(row, [product])| {
            let product = product.wrapping_sub(self.centre_product) as f32;
            self.base + self.weight * self.codes.squares[*row as usize] - self.times * product
        }));
    }
}
