//! `index`, and the indices that `show` lists.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

#[test]
fn an_index_is_created_listed_updated_and_dropped() {
    let sandbox = Sandbox::with_parcels();
    assert_eq!(sandbox.ok("index list t").stdout, "no indices\n");
    assert_says(&sandbox.ok("index create t id").stdout, &["id_idx created", "BTree", "8 rows"]);
    sandbox.ok("index create t city --type bitmap --name cities --memory 1");
    sandbox.ok("import parcels.csv t --mode append");
    assert_says(&sandbox.ok("show t").stdout, &["coverage", "cities", "Bitmap", "50%"]);
    assert_eq!(sandbox.json("show t")[0]["indices"], json!(sandbox.json("index list t")));

    assert_eq!(sandbox.values("index update t cities", "indexed_rows"), json!([16]));
    assert_eq!(sandbox.values("index list t", "unindexed_rows"), json!([8, 0]));
    assert_eq!(sandbox.values("index update t", "status"), json!(["unchanged", "updated"]));
    assert_eq!(
        sandbox.values("head t --where \"id = 3 AND city = 'Boston'\"", "id"),
        json!([3, 3])
    );

    sandbox.ok("index drop t cities");
    assert_eq!(sandbox.values("index list t", "name"), json!(["id_idx"]));
    assert_eq!(sandbox.values("index list t --version 3", "name"), json!(["id_idx", "cities"]));
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let sandbox = Sandbox::with_parcels();
    sandbox.ok("index create t id");
    sandbox.fails("index create t id", 5, &["id_idx", "replace"]);
    sandbox.fails("index create t ctiy", 4, &["did you mean \"city\""]);
    sandbox.fails("index create t id --type ngram", 4, &["NGRAM", "text"]);
    sandbox.fails("index create t id --type heap", 7, &["heap", "LABEL_LIST"]);
    sandbox.fails("index drop t id", 3, &["id_idx"]);
    sandbox.fails("index update t id", 3, &["id_idx"]);
    assert_eq!(sandbox.values("index create t id --replace", "version"), json!([3]));
}

#[test]
fn a_column_of_vectors_gets_a_vector_index() {
    let sandbox = Sandbox::new();
    let row = |n: u32| format!("{}\n", json!({"id": n, "v": [n % 7, n % 11, n % 13, n]}));
    sandbox.write("v.jsonl", (0..500).map(row).collect::<String>());
    sandbox.ok("import v.jsonl t --vector v");
    assert_says(&sandbox.ok("index create t v --metric cosine").stdout, &["IVF_SQ", "500 rows"]);
    sandbox.ok("index create t v --type ivf_hnsw_sq --partitions 2 --replace");
    assert_eq!(sandbox.values("index update t", "status"), json!(["unchanged"]));
    assert_eq!(sandbox.values("index update t --retrain", "status"), json!(["updated"]));
    assert_eq!(sandbox.values("index list t", "type"), json!(["IVF_HNSW_SQ"]));
    sandbox.fails("index create t id --metric dot", 4, &["BTREE", "metric"]);
    sandbox.fails("index create t id --type ivf_pq", 4, &["IVF_PQ", "vectors"]);
}
