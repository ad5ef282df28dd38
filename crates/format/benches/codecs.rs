//! Each codec's cost on one core, with the file in memory: `cargo bench -p pennon-format`.
//!
//! Every column here is made to suit one codec, and the table shows which the writer chose.

use std::{hint::black_box, sync::Arc, time::Instant};

use arrow_array::{types::Int32Type, *};
use fastrand::Rng;
use pennon_format::{Decoder, Rows, WriterOptions};

#[path = "../tests/it/files.rs"]
mod files;

const ROWS: usize = 1 << 20;
const BATCH: u64 = 1 << 15;

fn columns(rng: &mut Rng) -> Vec<(&'static str, bool, ArrayRef)> {
    let words: Vec<String> =
        (0..2000).map(|_| (0..rng.usize(2..9)).map(|_| rng.char('a'..='m')).collect()).collect();
    let mut text = |rows: usize, count: usize, vocabulary: usize| -> ArrayRef {
        let mut word = || &*words[(rng.f64().powi(4) * vocabulary as f64) as usize];
        Arc::new(StringArray::from_iter_values(
            (0..rows).map(|_| (0..count).map(|_| word()).collect::<Vec<_>>().join(" ")),
        ))
    };
    let (labels, short, long) =
        (text(ROWS, 1, 20), text(ROWS, 4, 2000), text(ROWS / 32, 128, 2000));
    let mut integers = |value: fn(i64, &mut Rng) -> Option<i64>| -> ArrayRef {
        Arc::new((0..ROWS as i64).map(|i| value(i, rng)).collect::<Int64Array>())
    };
    let mut columns = vec![
        ("random int64", false, integers(|_, rng| Some(rng.i64(..)))),
        ("13-bit int64", false, integers(|_, rng| Some(rng.i64(0..1 << 13)))),
        ("half null", false, integers(|_, rng| rng.bool().then(|| rng.i64(0..1 << 13)))),
        ("runs of 20", false, integers(|i, _| Some(Rng::with_seed(i as u64 / 20).i64(..)))),
        ("counter", false, integers(|i, _| Some(i))),
        ("100 numbers", false, integers(|_, rng| Some(rng.i64(-50..50)))),
        ("20 labels", false, labels),
        ("short text", false, short.clone()),
        ("short text", true, short),
        ("long text", false, long),
    ];
    let prices = Decimal128Array::from_iter_values((0..ROWS).map(|_| rng.i128(0..10_000_000)));
    let tokens = (0..ROWS / 32)
        .map(|_| Some((0..rng.usize(..256)).map(|_| Some(rng.i32(0..30_000))).collect::<Vec<_>>()));
    columns.push((
        "tokens",
        false,
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(tokens)),
    ));
    columns.push(("decimals", false, Arc::new(prices)));
    columns
}

/// The best of several runs, in nanoseconds.
fn best<R>(mut work: impl FnMut() -> R) -> f64 {
    let mut once = || {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_nanos() as f64
    };
    (0..7).map(|_| once()).fold(f64::INFINITY, f64::min)
}

fn main() {
    let mut rng = Rng::with_seed(0);
    println!(
        "{:14}{:>10}{:>15}{:>14}{:>12}  encoding",
        "column", "bytes/row", "write ns/row", "scan ns/row", "take ns/row"
    );
    for (name, favour_size, array) in columns(&mut rng) {
        let (rows, arrays) = (array.len() as u64, [array.clone()]);
        let write =
            || files::File::write(&arrays, WriterOptions { favour_size, ..Default::default() });
        let file = write();
        assert!(file.read(&Rows::Range(0..rows)).unwrap() == array.clone());
        let column = file.column().unwrap();
        let read = |selections: &mut dyn Iterator<Item = Rows>, count: usize| {
            let mut decoder = Decoder::new(&file.field, array.data_type(), count).unwrap();
            selections.for_each(|rows| decoder.read(&column, &file.bytes, &rows).unwrap());
            black_box(decoder.finish().unwrap());
        };
        let step = BATCH * rows / ROWS as u64;
        let scan = best(|| {
            (0..rows).step_by(step as usize).for_each(|start| {
                read(&mut [Rows::Range(start..start + step)].into_iter(), step as usize)
            })
        });
        let picks: Vec<u32> = (0..1000).map(|_| rng.u32(..rows as u32)).collect();
        let take = best(|| read(&mut picks.chunks(1).map(Rows::Picked), picks.len()));
        let [size, write, scan] =
            [file.bytes.len() as f64, best(write), scan].map(|total| total / rows as f64);
        println!(
            "{name:14}{size:10.2}{write:15.2}{scan:14.2}{:12.0}  {}",
            take / picks.len() as f64,
            column.encodings().join(", ")
        );
    }
}
