//! Every kernel against its plain twin, at every length and alignment.

use std::{cell::Cell, fmt::Debug};

use fastrand::Rng;

use super::*;

thread_local! {
    pub(super) static FORCED: Cell<Option<Instructions>> = const { Cell::new(None) };
}

/// What `work` gives, which must be the same with any instructions.
fn agreed<T: PartialEq + Debug>(work: impl Fn() -> T) -> T {
    FORCED.set(Some(Instructions::Plain));
    let plain = work();
    for choice in available() {
        FORCED.set(Some(choice));
        assert_eq!(work(), plain, "{choice:?}");
    }
    plain
}

fn bytes(rng: &mut Rng, count: usize) -> Vec<u8> {
    (0..count).map(|_| rng.u8(..)).collect()
}

fn floats(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.f32() - 0.5).collect()
}

#[test]
fn sums_of_floats() {
    let rng = &mut Rng::with_seed(1);
    let (a, b) = (floats(rng, 1100), floats(rng, 1100));
    for (length, skip) in
        (0..200).chain([768, 784, 1025]).flat_map(|n| (0..16).map(move |s| (n, s)))
    {
        let (a, b) = (&a[skip..][..length], &b[15 - skip..][..length]);
        let pairs = || a.iter().zip(b).map(|(a, b)| (f64::from(*a), f64::from(*b)));
        let close = |own: f32, exact: f64| assert!((f64::from(own) - exact).abs() < 1e-4);
        close(agreed(|| dot(a, b)), pairs().map(|(a, b)| a * b).sum());
        close(agreed(|| squared_distance(a, b)), pairs().map(|(a, b)| (a - b).powi(2)).sum());
        let (step, rounded) = agreed(|| {
            let mut rounded = vec![0; length];
            (to_signed(a, SIGNED_LIMIT, &mut rounded), rounded)
        });
        for (value, byte) in a.iter().zip(rounded) {
            assert!(byte.abs() <= 63 && (f32::from(byte) * step - value).abs() <= 0.501 * step);
        }
    }
}

#[test]
fn searches_among_floats() {
    let mut all: Vec<_> =
        floats(&mut Rng::with_seed(2), 200).iter().map(|it| (it * 30.0).floor()).collect();
    for (length, skip) in (1..150).flat_map(|n| (0..16).map(move |s| (n, s))) {
        let values = &all[skip..][..length];
        let least = values.iter().copied().fold(f32::MAX, f32::min);
        let found = agreed(|| {
            vectorised(
                #[inline(always)]
                || least_at(values),
            )
        });
        assert_eq!(Some(found), values.iter().position(|it| *it == least));
    }
    all[20] = f32::NAN;
    for (length, skip) in (0..150).flat_map(|n| (0..16).map(move |s| (n, s))) {
        let values = &all[skip..][..length];
        let found = agreed(|| {
            let mut positions = Vec::new();
            positions_within(values, -3.0, &mut positions);
            positions
        });
        let due = (0..).zip(values).filter(|(_, it)| it.is_nan() || **it <= -3.0);
        assert_eq!(found, due.map(|(at, _)| at).collect::<Vec<u32>>());
    }
}

#[test]
fn products_and_differences_of_bytes() {
    let rng = &mut Rng::with_seed(3);
    let random: Vec<i8> = (0..1000).map(|_| rng.i8(-63..=63)).collect();
    let extremes = [(vec![-63; 1000], vec![255; 9000]), (vec![127; 1000], vec![127; 9000])];
    for (queries, rows) in extremes.into_iter().chain([(random, bytes(rng, 9000))]) {
        for (width, skip) in (1..200).chain([768, 784]).flat_map(|n| (0..64).map(move |s| (n, s))) {
            let (rows, picks) = (&rows[skip..], &[3, 0, 8, 8, 1, 7, 2, 5, 4][..skip % 10]);
            let queries: [_; 4] = std::array::from_fn(|at| &queries[63 - skip + 7 * at..][..width]);
            let (four, one) = agreed(|| {
                let (mut four, mut one) = (vec![[1; 4]; picks.len()], vec![[1]; picks.len()]);
                byte_products(queries, rows, picks, &mut four);
                byte_products([queries[2]], rows, picks, &mut one);
                (four, one)
            });
            assert!(four.iter().zip(one).all(|(four, [one])| four[2] == one));
            let (a, b) = (&rows[..width], &rows[901..][..width]);
            let due: u32 = a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum();
            assert_eq!(agreed(|| differing_bits(a, b)), due);
        }
    }
}

#[test]
fn sums_of_entries() {
    let rng = &mut Rng::with_seed(4);
    let codes = bytes(rng, 40_000);
    for tables in [bytes(rng, 20_000), vec![255; 20_000]] {
        for (length, skip) in (1..300).flat_map(|n| (n % 8..64).step_by(8).map(move |s| (n, s))) {
            agreed(|| {
                let (mut sums, size) = ([[1; BLOCK]; 3], 32 * length);
                nibble_sums(&codes[skip..][..3 * size], &tables[63 - skip..][..size], &mut sums);
                sums
            });
            agreed(|| {
                let (mut sums, tables) = (vec![1; length], &tables[skip..].as_chunks().0[..9]);
                byte_sums(&codes[63 - skip..][..9 * length], tables, &mut sums);
                sums
            });
        }
    }
}
