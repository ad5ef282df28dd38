use std::{collections::BTreeSet, mem::MaybeUninit, ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BinaryArray, Int32Array, ListArray, UInt32Array, types::Int32Type,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use arrow_select::take::take;
use fastrand::Rng;
use pennon_format::{Decoder, Error, Fetched, FileVersion, Result, Rows, Source, WriterOptions};

use crate::{
    files::{File, encode},
    random,
};

/// A file of which only the planned ranges can be read.
struct Planned<'a>(&'a Vec<u8>, Vec<Range<u64>>);

// SAFETY: reading is left to `Vec<u8>`, which is a source.
unsafe impl Source for Planned<'_> {
    fn read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        match into.is_empty() || self.holds(&(position..position + into.len() as u64)) {
            true => self.0.read_into(position, into),
            false => Err(Error::invalid("a read was not planned")),
        }
    }
}

impl Fetched for Planned<'_> {
    fn holds(&self, range: &Range<u64>) -> bool {
        self.1.iter().any(|held| held.start <= range.start && range.end <= held.end)
    }

    fn may_waste(&self, _: u64) -> bool {
        true
    }
}

fn read_planned(file: &File, rows: &Rows) -> ArrayRef {
    let (column, mut planned) = (file.column().unwrap(), Planned(&file.bytes, Vec::new()));
    for _round in 0..2 {
        let mut wanted = Vec::new();
        column.plan(&planned, rows, &mut wanted).unwrap();
        planned.1.extend(wanted);
    }
    let output = file.field.to_arrow().unwrap();
    let mut decoder = Decoder::new(&file.field, output.data_type(), 0).unwrap();
    decoder.read(&column, &planned, rows).unwrap();
    decoder.finish().unwrap()
}

fn check(file: &File, array: &ArrayRef, rng: &mut Rng, label: &str) {
    let len = array.len();
    let same = |found: ArrayRef, due: ArrayRef| {
        found.to_data().validate_full().unwrap();
        assert!(
            found.to_data() == due.to_data(),
            "{label}: {} as {:?}",
            array.data_type(),
            file.column().unwrap().encodings()
        );
    };
    same(file.read(&Rows::Range(0..len as u64)).expect(label), array.clone());
    let (start, end) = (rng.usize(..=len / 2), rng.usize(len / 2..=len));
    same(
        read_planned(file, &Rows::Range(start as u64..end as u64)),
        array.slice(start, end - start),
    );
    for share in [3.0 / len as f64, 0.02, 0.6] {
        let rows: Vec<u32> = (0..len as u32).filter(|_| rng.f64() < share).collect();
        same(
            read_planned(file, &Rows::Picked(&rows)),
            take(array, &UInt32Array::from(rows.clone()), None).unwrap(),
        );
    }
}

#[test]
fn random_columns_come_back_by_range_and_by_pick_in_two_rounds() {
    let mut words = BTreeSet::new();
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let len = [1, 7, 1500, 12_000][rng.usize(..4)];
        let array = random::array(&mut rng, len + 3, 3).slice(3, len);
        let version = if seed % 3 == 0 { FileVersion::V2_1 } else { FileVersion::V2_2 };
        let cut = rng.usize(..len);
        let file = File::write(
            &[array.slice(0, cut), array.slice(cut, len - cut)],
            WriterOptions { version, favour_size: seed % 5 == 0 },
        );
        check(&file, &array, &mut rng, &format!("seed {seed}"));
        words.extend(file.column().unwrap().encodings().join(" ").split(' ').map(String::from));
    }
    let all = "bit-packed byte-stream-split constant dictionary fixed-size-list flat fsst full-zip lz4 mini-block run-length variable zstd";
    assert_eq!(words.into_iter().collect::<Vec<_>>().join(" "), all);
}

#[test]
fn more_empty_lists_in_a_stretch_than_a_chunk_has_levels() {
    let sparse = (0..200_000).map(|i| Some((0..i32::from(i % 90_000 == 1)).map(move |_| Some(i))));
    let rows: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(sparse));
    let item = Arc::new(Field::new("item", rows.data_type().clone(), true));
    let one_row: ArrayRef = Arc::new(ListArray::new(
        item,
        OffsetBuffer::from_lengths([rows.len()]),
        rows.clone(),
        None,
    ));
    for (array, version) in
        [(&rows, FileVersion::V2_1), (&rows, FileVersion::V2_2), (&one_row, FileVersion::V2_2)]
    {
        let file =
            File::write(std::slice::from_ref(array), WriterOptions { version, favour_size: false });
        check(&file, array, &mut Rng::with_seed(0), "sparse lists");
    }
}

#[test]
fn a_long_batch_is_cut_into_pages() {
    let mut rng = Rng::with_seed(0);
    let array: ArrayRef = Arc::new(Int32Array::from_iter_values((0..5_000_000).map(|i| i / 3)));
    let file = File::write(std::slice::from_ref(&array), WriterOptions::default());
    assert_eq!(file.column().unwrap().pages(), 3);
    check(&file, &array, &mut rng, "pages");
}

#[test]
fn long_first_values_do_not_make_the_writer_reserve_as_much_for_the_rest() {
    let mut rng = Rng::with_seed(0);
    let values = (0..300_000).map(|row| {
        let mut value = vec![0; if row < 8 { 4000 } else { 8 }];
        rng.fill(&mut value);
        value
    });
    let (parts, _) =
        encode(&[Arc::new(BinaryArray::from_iter_values(values))], WriterOptions::default());
    let most = parts.iter().map(|part| part.capacity()).max().unwrap();
    assert!(most < 32 << 20, "{most} bytes");
}
