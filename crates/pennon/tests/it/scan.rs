//! What scans return.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, DictionaryArray, RecordBatch, StringArray, cast::AsArray, types::Int8Type,
};
use arrow_schema::{DataType, Field, Schema};
use pennon::{Dataset, ErrorKind, Projection, ROW_ADDRESS, ROW_ID, RowKeys, WriteMode};

use crate::tables::*;

#[test]
fn random_scans_equal_the_rows_in_memory() {
    let all = rows(0..30_000);
    let (_folder, dataset) = table(&all, 11_000);
    let dataset =
        dataset.insert(stream(&rows(30_000..30_200)), &options(WriteMode::Append, 7)).unwrap();
    let changed = dataset
        .delete("id % 10 = 3 AND id > 11500 OR id BETWEEN 100 AND 9000", Default::default())
        .unwrap();
    let is_live = |id| !(id % 10 == 3 && id > 11_500 || (100..=9000).contains(&id));
    let all = rows(0..30_200);
    type Condition = (&'static str, fn(i64) -> bool);
    let conditions: [Condition; 6] = [
        ("", |_| true),
        ("id >= 10990 AND id < 23000", |id| (10_990..23_000).contains(&id)),
        ("noise % 100 = 0", |id| scatter(id) % 100 == 0),
        ("text IS NULL OR place.x > 30100", |id| id % 11 == 0 || id > 30_100 && id % 13 != 0),
        ("score > 7000", |id| id % 97 == 1 || id > 28_000 && id % 97 != 0),
        ("id < 0", |_| false),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let (sql, holds) = conditions[round % conditions.len()];
        let deleted = random.bool();
        let mut expected = only(&all, |id| holds(id) && (!deleted || is_live(id)));
        let mut scan =
            if deleted { changed.dataset.scan() } else { dataset.scan() }.pruning(random.bool());
        if !sql.is_empty() {
            scan = scan.filter(sql);
        }
        if random.bool() {
            let (offset, limit) = (random.usize(..expected.num_rows() + 9), random.usize(..15_000));
            scan = scan.offset(offset as u64).limit(limit as u64);
            let offset = offset.min(expected.num_rows());
            expected = expected.slice(offset, limit.min(expected.num_rows() - offset));
        }
        let most = random.choice([100, 4097, 1 << 20]).unwrap();
        let scan = scan.batch_size(most);
        assert!(scan.collect().unwrap().iter().all(|batch| (1..=most).contains(&batch.num_rows())));
        assert_same(&whole(&scan), &expected, &format!("{scan:?}"));
        assert_eq!(scan.count().unwrap(), expected.num_rows() as u64, "{scan:?}");
    }
}

#[test]
fn splits_of_fragments_add_up_to_the_table() {
    let (_folder, dataset) = table(&rows(0..1000), 400);
    let dataset = dataset.delete("id % 3 = 0", Default::default()).unwrap().dataset;
    let mut found = Vec::new();
    for fragment in dataset.fragments().unwrap() {
        for start in (0..fragment.physical_rows).step_by(150) {
            let split = dataset.scan().fragment_rows(fragment.id, start..start + 150);
            let own = ids(&whole(&split));
            assert_eq!(split.count().unwrap(), own.len() as u64);
            assert_eq!(ids(&whole(&split.offset(2).limit(3))), own[2..5]);
            found.extend(own);
        }
    }
    assert_eq!(found, (0..1000).filter(|id| id % 3 != 0).collect::<Vec<_>>());
    assert_eq!(ids(&whole(&dataset.scan().fragments([2, 0])))[0], 800);
    assert_eq!(dataset.scan().fragments([9]).count().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn projections_name_nested_fields_expressions_and_row_keys() {
    let (_folder, dataset) = table(&rows(0..40), 25);
    let read = |projection| whole(&dataset.scan().project(projection).filter("id IN (13, 27)"));

    let flat = read(Projection::columns(["place.x", ROW_ADDRESS]).with_row_id());
    assert_eq!(flat["place.x"].logical_null_count(), 1);
    assert_eq!(keys(&flat, ROW_ADDRESS), [13, 1 << 32 | 2]);
    assert_eq!(keys(&flat, ROW_ID), [13, 1 << 32 | 2]);

    let nested = read(Projection::fields(["place.town"]));
    let place = nested["place"].as_struct();
    assert_eq!((place.column_names(), place.is_null(0)), (vec!["town"], true));
    assert_eq!(place["town"].as_string::<i32>().value(1), "town number 2");

    assert_eq!(ids(&read(Projection::expressions([("id", "id * 2 + 1")]))), [27, 55]);
    assert_eq!(read(Projection::none()).num_rows(), 2);
}

#[test]
fn unknown_and_repeated_columns_are_named() {
    let (_folder, dataset) = table(&rows(0..4), 25);
    for (names, culprit) in [(["id", "nope"], "nope"), (["text", "text"], "text")] {
        let error = dataset.scan().project(Projection::columns(names)).collect().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(culprit), "{error}");
    }
}

#[test]
fn asking_for_the_schema_checks_the_filter() {
    let (_folder, dataset) = table(&rows(0..4), 25);
    let scan = dataset.scan().filter("id > 1");
    assert_eq!(scan.schema().unwrap(), dataset.schema());
    assert!(scan.clone().filter("nope = 1").schema().unwrap_err().to_string().contains("nope"));
    assert_eq!(scan.filter("id < 3").count().unwrap(), 1);
}

#[test]
fn a_second_filter_cannot_escape_the_first() {
    let (_folder, dataset) = table(&rows(0..10), 25);
    let first = dataset.scan().filter("id < 2 OR id > 7 -- the ends");
    assert_eq!(ids(&whole(&first.clone().filter("id % 2 = 0"))), [0, 8]);
    assert!(first.filter("true) OR (true").collect().is_err());
}

#[test]
fn views_are_given_at_any_depth_and_nothing_else_is() {
    let all = rows(0..300);
    let (_folder, dataset) = table(&all, 200);
    let place = |town| {
        DataType::Struct(
            vec![Field::new("x", DataType::Int32, true), Field::new("town", town, true)].into(),
        )
    };
    let asking = |text, town| {
        let schema = Schema::new(vec![
            Field::new("text", text, true),
            Field::new("place", place(town), true),
        ]);
        Projection::columns(["text", "place"]).output_schema(Arc::new(schema))
    };
    let views = whole(&dataset.scan().project(asking(DataType::Utf8View, DataType::Utf8View)));
    assert!(views["text"].as_string_view().iter().eq(all["text"].as_string::<i32>()));
    assert_eq!(views["place"].as_struct()["town"].as_string_view().value(298), "town number 3");

    let error =
        dataset.take(&[0], &asking(DataType::LargeUtf8, DataType::Utf8)).unwrap_err().to_string();
    assert!(
        ["\"text\"", "LargeUtf8", "is Utf8"].iter().all(|part| error.contains(part)),
        "{error}"
    );
}

#[test]
fn batches_are_bounded_in_bytes() {
    let text: ArrayRef = Arc::new(StringArray::from_iter_values(
        (0..500).map(|id| format!("{:x}", scatter(id)).repeat(100)),
    ));
    let (_folder, dataset) = table(&RecordBatch::try_from_iter([("text", text)]).unwrap(), 500);
    let batches = dataset.scan().batch_bytes(50_000).collect().unwrap();
    assert!(batches.len() >= 5, "{} batches", batches.len());
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 500);
}

#[test]
fn rows_that_overflow_one_array_come_in_several() {
    let (_folder, uri) = place();
    let words: Vec<_> = (0..300).map(|n| format!("word {n}")).collect();
    for words in words.chunks(100) {
        let column: DictionaryArray<Int8Type> = words.iter().map(String::as_str).collect();
        let batch = RecordBatch::try_from_iter([("word", Arc::new(column) as ArrayRef)]).unwrap();
        Dataset::write(&uri, stream(&batch), &WriteMode::Append.into()).unwrap();
    }
    let text = |batches: Vec<RecordBatch>| -> Vec<String> {
        let plain =
            batches.iter().map(|batch| arrow_cast::cast(batch.column(0), &DataType::Utf8).unwrap());
        plain
            .flat_map(|plain| {
                plain.as_string::<i32>().iter().flatten().map(String::from).collect::<Vec<_>>()
            })
            .collect()
    };
    let dataset = Dataset::open(&uri).unwrap();
    assert_eq!(text(dataset.scan().collect().unwrap()), words);
    let backwards: Vec<u64> = (0..300).rev().collect();
    let taken = dataset.take_batches(RowKeys::Indices(&backwards), &Projection::all()).unwrap();
    assert!(text(taken).iter().eq(words.iter().rev()));
    assert_eq!(
        dataset.take(&backwards, &Projection::all()).unwrap_err().kind(),
        ErrorKind::Overflow
    );
}

#[test]
fn a_table_made_again_is_read_anew() {
    let (_folder, first) = table(&rows(0..10), 10);
    assert_eq!(first.scan().count().unwrap(), 10);
    assert_eq!(ids(&first.take(&[3], &Projection::all()).unwrap()), [3]);
    std::fs::remove_dir_all(first.uri()).unwrap();
    Dataset::write(first.uri(), stream(&rows(50..60)), &Default::default()).unwrap();
    for again in [Dataset::open(first.uri()), first.checkout(&pennon::At::Latest)] {
        assert_eq!(ids(&again.unwrap().take(&[3], &Projection::all()).unwrap()), [53]);
    }
}
