//! Seeded random arrays of random types.

use std::sync::Arc;

use arrow_array::{types::Int16Type, *};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{Field, FieldRef};
use fastrand::Rng;

fn field(name: &str, array: &ArrayRef) -> FieldRef {
    Arc::new(Field::new(name, array.data_type().clone(), true))
}

fn nulls(rng: &mut Rng, len: usize) -> Option<NullBuffer> {
    let share = [0.0, 0.0, 0.0, 0.02, 0.5, 0.999, 1.0][rng.usize(..7)];
    (share > 0.0).then(|| (0..len).map(|_| rng.f64() >= share).collect())
}

/// Numbers that suit one codec or another.
fn numbers(rng: &mut Rng, len: usize) -> Vec<u64> {
    let (bits, run, base) = (rng.u32(1..=64), [1, 1, 5, 700][rng.usize(..4)], rng.u64(..));
    let (kind, mut value) = (rng.u8(..5), 0);
    let next = |i: usize| {
        if i.is_multiple_of(run) {
            value = match kind {
                0 => base,
                1 => (base >> 20) + i as u64,
                2 => rng.u64(..30).wrapping_mul(base),
                _ => rng.u64(..) >> (64 - bits),
            };
        }
        value
    };
    (0..len).map(next).collect()
}

fn leaf(rng: &mut Rng, len: usize) -> ArrayRef {
    let (values, nulls) = (numbers(rng, len).into_iter(), nulls(rng, len));
    let longest = [1, 3, 3, 40, 4000][rng.usize(..5)].min(1 + 40_000 / len.max(1));
    let text = |value: u64| format!("né{value} ").repeat(value as usize % (longest + 1));
    let is_valid = |i: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(i));
    let texts = values.clone().enumerate().map(|(i, value)| is_valid(i).then(|| text(value)));
    match rng.u8(..10) {
        0 => Arc::new(BooleanArray::new(values.map(|value| value & 1 == 1).collect(), nulls)),
        1 => Arc::new(Int8Array::new(values.map(|value| value as i8).collect(), nulls)),
        2 => Arc::new(UInt16Array::new(values.map(|value| value as u16).collect(), nulls)),
        3 => Arc::new(Float32Array::new(
            values.map(|value| f32::from_bits(value as u32)).collect(),
            nulls,
        )),
        4 => Arc::new(Int64Array::new(values.map(|value| value as i64).collect(), nulls)),
        5 => Arc::new(Decimal128Array::new(values.map(i128::from).collect(), nulls)),
        6 => Arc::new(texts.collect::<StringArray>()),
        7 => Arc::new(texts.collect::<LargeBinaryArray>()),
        8 => Arc::new(NullArray::new(len)),
        _ => {
            let entries = StringArray::from_iter_values((0..300).map(|i| format!("entry {i}")));
            let keys = Int16Array::new(values.map(|value| (value % 300) as i16).collect(), nulls);
            Arc::new(DictionaryArray::<Int16Type>::new(keys, Arc::new(entries)))
        }
    }
}

pub fn array(rng: &mut Rng, len: usize, depth: usize) -> ArrayRef {
    match rng.u8(..if depth == 0 { 1 } else { 6 }) {
        0 | 1 => leaf(rng, len),
        2 => {
            let children: Vec<_> =
                (0..rng.usize(1..3)).map(|_| array(rng, len, depth - 1)).collect();
            let fields = children.iter().zip(["a", "b"]).map(|(child, name)| field(name, child));
            Arc::new(StructArray::new(fields.collect(), children, nulls(rng, len)))
        }
        3 => {
            let size = [1, 3, 40][rng.usize(..3)].min(1 + 50_000 / len.max(1));
            let items = array(rng, len * size, depth - 1);
            Arc::new(FixedSizeListArray::new(
                field("item", &items),
                size as i32,
                items,
                nulls(rng, len),
            ))
        }
        _ => {
            let longest = [0, 1, 4, 3000][rng.usize(..4)].min(2 + 50_000 / len.max(1));
            let offsets = OffsetBuffer::<i32>::from_lengths(
                (0..len).map(|_| rng.usize(..=longest)).collect::<Vec<_>>(),
            );
            let items = array(rng, offsets[len] as usize, depth - 1);
            Arc::new(ListArray::new(field("item", &items), offsets, items, nulls(rng, len)))
        }
    }
}
