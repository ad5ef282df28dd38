//! Text search. The Python suites compare every query and tokenizer with brute force and pylance.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pennon::{CancelToken, ErrorKind, IndexKind, IndexOptions, Match, TextQuery, TextSearch};

use crate::tables::{ids, table, whole};

/// Every seventh has a wren, and the shortest of those are the best.
fn birds() -> RecordBatch {
    let name = |id: i64| {
        format!(
            "{}winter {}",
            "little ".repeat(id as usize % 3),
            if id % 7 == 0 { "Wrens" } else { "owl" }
        )
    };
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..12_000))),
        ("name", Arc::new(StringArray::from_iter_values((0..12_000).map(name)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn a_search_finds_the_best_of_the_rows_that_are_left_to_it() {
    let (_folder, plain) = table(&birds(), 5000);
    let mut options = IndexOptions::new("name", IndexKind::Inverted);
    options.text.with_position = true;
    let indexed = plain.create_index(&options).unwrap();
    let mut due: Vec<i64> = (0..12_000).filter(|id| id % 14 == 0).collect();
    due.sort_by_key(|id| id % 3);
    let mut fuzzy = Match::new("wrn", "name");
    fuzzy.fuzziness = Some(1);
    let phrase = TextQuery::Typed { text: "\"winter wren\"".into(), columns: vec!["name".into()] };
    for birds in [&plain, &indexed] {
        for query in [fuzzy.clone().into(), phrase.clone()] {
            let scan = birds.scan().filter("id % 2 = 0").matching(query);
            assert_eq!(ids(&whole(&scan)), due);
            assert_eq!(ids(&whole(&scan.clone().limit(20).offset(280))), due[280..300]);
            assert_eq!(scan.explain().unwrap().contains("FlatMatchQuery"), birds.version() == 1);
        }
    }
    let mut few = TextSearch::from("wren");
    few.k = Some(3);
    assert_eq!(ids(&whole(&indexed.scan().matching(few))), [0, 21, 42]);
    assert_eq!(indexed.tokenizer("name").unwrap().tokens("the Wrens")[0].span, 4..9);
}

#[test]
fn a_build_that_is_cancelled_leaves_nothing() {
    let (folder, birds) = table(&birds(), 5000);
    let (token, mut options) = (CancelToken::new(), IndexOptions::new("name", IndexKind::Inverted));
    let own = token.clone();
    options.memory_bytes = Some(1);
    options.progress = Some(Arc::new(move |progress| {
        if progress.rows_done > 9000 {
            own.cancel();
        }
    }));
    let error = token.run(|| birds.create_index(&options)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);
    let indices = std::fs::read_dir(std::path::Path::new(birds.uri()).join("_indices"));
    assert_eq!(indices.unwrap().count(), 0, "{folder:?}");
}
