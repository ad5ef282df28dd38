//! One suite for every codec: what is encoded decodes, whole and in part, and damage is refused
//! without a panic.

use std::{ops::Range, sync::Arc};

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use fastrand::Rng;

use super::{Codec, Scheme, bitpack::BLOCK, fsst::Symbols, fsst_encode::Encoder};
use crate::{bytes::ByteBuf, decode::Sink, encode::Values};

fn some_runs(rng: &mut Rng, count: usize) -> Vec<Range<usize>> {
    let (mut runs, mut at, step) = (Vec::new(), 0, rng.usize(1..=count));
    while at < count {
        let end = count.min(at + rng.usize(1..=step));
        runs.push(at..end);
        at = end + rng.usize(1..=step);
    }
    runs.split_off(rng.usize(..runs.len()))
}

fn chunk(codec: &Codec, values: &Values, count: usize) -> Vec<Vec<u8>> {
    let (mut out, mut sizes) = (Vec::new(), Vec::new());
    codec.encode_chunk(values, 0..count, &mut out, &mut sizes).unwrap();
    let mut rest = &out[..];
    sizes
        .iter()
        .map(|&size| rest.split_off(..size.next_multiple_of(8)).unwrap()[..size].to_vec())
        .collect()
}

fn damage(rng: &mut Rng, buffers: &mut [Vec<u8>]) {
    let buffer = &mut buffers[rng.usize(..buffers.len())];
    match rng.usize(..buffer.len().max(1)) {
        at if rng.bool() || buffer.is_empty() => buffer.truncate(at),
        at => buffer[at % 24] ^= 1 << rng.u8(..8),
    }
}

fn slices(buffers: &[Vec<u8>]) -> Vec<&[u8]> {
    buffers.iter().map(Vec::as_slice).collect()
}

#[test]
fn fixed_width_codecs_round_trip_at_every_bit_width() {
    let mut rng = Rng::with_seed(1);
    for (width, bits) in
        [1, 2, 4, 8].into_iter().flat_map(|width| (0..=8 * width).map(move |bits| (width, bits)))
    {
        let mut codecs = vec![
            Codec::Flat(width),
            Codec::Packed(width),
            Codec::PackedTo { width, bits },
            Codec::Rle(width),
        ];
        codecs.extend((width >= 4).then_some(Codec::Split(width)));
        codecs.push(Codec::General(Scheme::Lz4, Box::new(Codec::Flat(width))));
        codecs.push(Codec::General(Scheme::Zstd, Box::new(Codec::Packed(width))));
        for codec in codecs {
            let most = if matches!(codec, Codec::PackedTo { .. } | Codec::Rle(_)) {
                3 * BLOCK
            } else {
                BLOCK
            };
            let (count, run, mut bytes) =
                (rng.usize(1..most + 200).min(most), rng.usize(1..400), Vec::new());
            while bytes.len() < count * width {
                let value = rng.u64(..).checked_shr(64 - bits as u32).unwrap_or(0).to_le_bytes();
                bytes.extend(value[..width].repeat(if rng.u8(..4) == 0 { run } else { 1 }));
            }
            bytes.truncate(count * width);
            let mut buffers = chunk(&codec, &Values::of_width(width, bytes.as_slice()), count);
            let codec = Codec::parse(Some(codec.message())).unwrap();
            let (all, one) = (0..count, count / 3..count / 3 + 1);
            for runs in [vec![all], vec![one], some_runs(&mut rng, count)] {
                let mut out = ByteBuf::default();
                out.reserve(rng.usize(..2) << 16).unwrap();
                codec.decode_fixed(&slices(&buffers), count, &runs, &mut out).unwrap();
                let due: Vec<u8> = runs
                    .iter()
                    .flat_map(|run| &bytes[run.start * width..run.end * width])
                    .copied()
                    .collect();
                assert_eq!(out.as_slice(), due, "{codec} of {bits} bits in {width} bytes");
            }
            damage(&mut rng, &mut buffers);
            let (runs, mut out) = (some_runs(&mut rng, count), ByteBuf::default());
            if codec.decode_fixed(&slices(&buffers), count, &runs, &mut out).is_ok() {
                assert_eq!(out.len(), super::selected(&runs) * width);
            }
        }
    }
}

#[test]
fn string_codecs_round_trip() {
    let mut rng = Rng::with_seed(2);
    let words: Vec<Vec<u8>> =
        (0..40).map(|_| (0..rng.usize(1..12)).map(|_| rng.u8(b'a'..b'k')).collect()).collect();
    for (width, most_words) in [(4, 3), (8, 8), (4, 150), (8, 2)] {
        let word = |rng: &mut Rng| match rng.u8(..40) {
            0 => vec![rng.u8(..), 255, 0],
            _ => words[rng.usize(..words.len())].clone(),
        };
        let count = 20_000 / most_words;
        let owned: Vec<Vec<u8>> = (0..count)
            .map(|_| (0..rng.usize(..=most_words)).flat_map(|_| word(&mut rng)).collect())
            .collect();
        let strings: Vec<&[u8]> = slices(&owned);
        let encoder = Encoder::train(&strings, owned.concat().len()).unwrap();
        let (bytes, ends) = encoder.encode(&strings);
        let plain = || Values::Strings { width, values: strings.clone() };
        for (codec, values) in [
            (Codec::Variable(width), plain()),
            (Codec::General(Scheme::Zstd, Box::new(Codec::Variable(width))), plain()),
            (Codec::General(Scheme::Lz4, Box::new(Codec::Variable(width))), plain()),
            (Codec::Fsst(Arc::new(encoder.symbols), width), Values::Coded { bytes, ends }),
        ] {
            let (mut buffers, codec) =
                (chunk(&codec, &values, count), Codec::parse(Some(codec.message())).unwrap());
            for round in 0..40 {
                let (runs, mut sink) =
                    (some_runs(&mut rng, count), Sink::new(&DataType::Binary).unwrap());
                let decoded = codec.decode_chunk(&slices(&buffers), count, &runs, &mut sink);
                let array = decoded
                    .and_then(|()| sink.finish(&DataType::Binary, super::selected(&runs), None));
                if round < 20 {
                    let due = runs.iter().flat_map(|run| &strings[run.clone()]).copied();
                    assert!(array.unwrap().as_binary::<i32>().iter().flatten().eq(due), "{codec}");
                    continue;
                }
                array.iter().for_each(|array| array.to_data().validate_full().unwrap());
                damage(&mut rng, &mut buffers);
            }
        }
    }
}

/// Rows of 255s, which are escapes and escaped bytes by turns, fall on every place in a block.
#[test]
fn fsst_expands_any_codes_as_a_plain_loop_does() {
    let (mut rng, words) = (Rng::with_seed(3), ["a", "bc", "defghijk"]);
    let number = |word: &&str| crate::bytes::number(word.as_bytes());
    let symbols = Symbols::new(words.iter().map(number), &words.map(|word| word.len() as u8));
    let plainly = |codes: &[u8]| {
        let (mut codes, mut bytes) = (codes.iter(), Vec::new());
        while let Some(&code) = codes.next() {
            match code {
                255 => bytes.push(*codes.next()?),
                _ => bytes.extend(words.get(usize::from(code))?.bytes()),
            }
        }
        Some(bytes)
    };
    let mut refused = 0;
    for _ in 0..3000 {
        let (len, escapes) = (rng.usize(..900), [0, 1, 20, 200][rng.usize(..4)]);
        let code = |_| match rng.u16(..2000) {
            0 => rng.u8(..),
            _ if rng.u8(..) < escapes => 255,
            _ => rng.u8(..3),
        };
        let codes: Vec<u8> = (0..len).map(code).collect();
        let mut sink = Sink::new(&DataType::Binary).unwrap();
        let decoded = symbols.decode_one(&codes, sink.strings().unwrap());
        let found = decoded.ok().map(|()| sink.strings().unwrap().bytes.as_slice().to_vec());
        assert_eq!(found, plainly(&codes), "{codes:?}");
        refused += u64::from(found.is_none());
    }
    assert!((300..2000).contains(&refused), "{refused}");
}
