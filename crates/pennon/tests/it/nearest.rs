//! Vector search. The Python suites compare every kind and metric with numpy and pylance.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, FixedSizeListArray, Int64Array, RecordBatch, cast::AsArray, types::Float32Type,
};
use pennon::{
    CancelToken, ErrorKind, IndexKind, IndexOptions, Metric, Nearest, Projection, Query, RowKeys,
};

use crate::tables::{ids, table, whole};

const ROWS: usize = 12_000;

fn vectors() -> (Vec<[f32; 16]>, RecordBatch) {
    let mut rng = fastrand::Rng::with_seed(1);
    let all: Vec<[f32; 16]> = (0..ROWS).map(|_| std::array::from_fn(|_| rng.f32())).collect();
    let lists = all.iter().map(|own| Some(own.map(Some)));
    let lists = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(lists, 16);
    let ids = Int64Array::from_iter_values(0..ROWS as i64);
    let columns: [(_, ArrayRef); 2] = [("id", Arc::new(ids)), ("song", Arc::new(lists))];
    (all, RecordBatch::try_from_iter(columns).unwrap())
}

#[test]
fn a_search_finds_the_nearest_of_the_rows_that_are_left_to_it() {
    let (all, batch) = vectors();
    let (_folder, plain) = table(&batch, 5000);
    let mut options = IndexOptions::new("song", IndexKind::IvfRq);
    options.vector.metric = Some(Metric::Dot);
    let indexed = plain.create_index(&options).unwrap();
    let distance =
        |id: &i64| 1.0 - all[*id as usize].iter().zip(all[9]).map(|(a, b)| a * b).sum::<f32>();
    let mut due: Vec<i64> = (3000..ROWS as i64).filter(|id| id % 2 == 0).collect();
    due.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
    for birds in [plain, indexed] {
        let mut nearest = Nearest::new("song", Query::one(&all[9]));
        (nearest.metric, nearest.nprobes, nearest.refine_factor) =
            (Some(Metric::Dot), Some(999), Some(5));
        let later = birds.row_set(RowKeys::Indices(&Vec::from_iter(3000..ROWS as u64))).unwrap();
        let scan = birds.scan().project(Projection::columns(["id"])).within(&later);
        let scan = scan.filter("id % 2 = 0").nearest(nearest).limit(7).offset(2);
        let found = whole(&scan);
        assert_eq!(ids(&found), due[2..9]);
        let distances = found["_distance"].as_primitive::<Float32Type>().values();
        assert!(distances.iter().zip(&due[2..]).all(|(own, id)| (own - distance(id)).abs() < 1e-5));
        assert_eq!((scan.count().unwrap(), scan.row_set().unwrap().len()), (7, 7));
        assert_eq!(scan.explain().unwrap().contains("ANNSubIndex"), birds.version() == 2);
    }
}

#[test]
fn a_build_that_is_cancelled_at_any_stage_leaves_nothing() {
    let (folder, birds) = table(&vectors().1, 5000);
    for stage in [pennon::IndexStage::Reading, pennon::IndexStage::Writing] {
        let (token, mut options) =
            (CancelToken::new(), IndexOptions::new("song", IndexKind::IvfHnswSq));
        let own = token.clone();
        options.progress = Some(Arc::new(move |progress| {
            if progress.stage == stage {
                own.cancel();
            }
        }));
        let error = token.run(|| birds.create_index(&options)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
        let segments = std::fs::read_dir(std::path::Path::new(birds.uri()).join("_indices"));
        assert_eq!(segments.into_iter().flatten().count(), 0, "{folder:?}");
    }
}
