//! The sizes by which batches are cut, against sums made by hand.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DictionaryArray, Int32Array, RecordBatch, StringArray,
    builder::{ListBuilder, StringBuilder},
};
use pennon_format::{FileWriter, Schema, Sizes};

#[test]
fn batches_are_cut_by_the_bytes_of_their_own_rows() {
    let mut rng = fastrand::Rng::with_seed(0);
    let lengths: Vec<usize> = (0..5000).map(|_| 1 << rng.usize(..4).pow(2)).collect();
    let words: Vec<_> = (0..=9).map(|power| "x".repeat(1 << power)).collect();
    let keys = Int32Array::from_iter_values(lengths.iter().map(|len| len.ilog2() as i32));
    let word = DictionaryArray::new(keys, Arc::new(StringArray::from(words)));
    let mut pairs = ListBuilder::new(StringBuilder::new());
    lengths.iter().for_each(|&len| pairs.append_value([Some("y".repeat(len)), Some("z".into())]));
    let columns = [("word", Arc::new(word) as ArrayRef), ("pair", Arc::new(pairs.finish()))];
    let (batch, lengths) = (RecordBatch::try_from_iter(columns).unwrap(), &lengths[77..]);
    let batch = batch.slice(77, lengths.len());

    // A key and three offsets; expanded, also the dictionary's value and its offset.
    for (sizes, fixed, copies) in [(Sizes::of(&batch), 17, 1), (Sizes::expanded(&batch), 21, 2)] {
        let bytes = |rows: &[usize]| rows.iter().map(|len| fixed + copies * len).sum::<usize>();
        assert_eq!(sizes.bytes(100..4000) as usize, bytes(&lengths[100..4000]));
        let mut rest = lengths;
        for rows in sizes.split(batch.clone(), 900).map(|part| part.num_rows()) {
            assert!(rows == 1 || bytes(&rest[..rows]) <= 900);
            assert!(rows == rest.len() || bytes(&rest[..=rows]) > 900);
            rest = &rest[rows..];
        }
        assert!(rest.is_empty());
    }
}

#[test]
fn a_narrow_column_does_not_keep_its_batches_alive_beside_a_wide_one() {
    let batch = |first: i32| {
        let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(first..first + 1000));
        let texts = Arc::new(StringArray::from(vec!["x".repeat(2000); 1000]));
        RecordBatch::try_from_iter([("id", ids), ("text", texts)]).unwrap()
    };
    let schema = Schema::from_arrow(&batch(0).schema(), Default::default()).unwrap();
    let (mut writer, mut ids) = (FileWriter::new(&schema, Default::default()).unwrap(), Vec::new());
    for batch in (0..40).map(|number| batch(1000 * number)) {
        ids.push(batch.column(0).to_data().buffers()[0].clone());
        writer.push(&batch).unwrap();
    }
    let held = ids.iter().filter(|buffer| buffer.strong_count() > 1).count();
    assert!(held <= 4, "{held} batches are held");
}
