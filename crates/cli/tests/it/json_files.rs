//! JSON Lines files as people save them, and the types that their values get.

use serde_json::json;

use crate::sandbox::{assert_says, encodings, import, refused, sample};

#[test]
fn every_way_of_saving_the_sample_gives_the_same_table() {
    let text = sample("parcels.jsonl");
    let clean = import(&text, "");
    let types = "id int64, to struct<postcode: string, city: string>, weight_kg float64, \
                 fragile bool, shipped date32, tags list<string>, size_cm list<float64>";
    assert_eq!(clean.columns.join(", "), types);
    let parsed: Vec<serde_json::Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(clean.rows, parsed);
    let layouts = [
        ("one array", format!("[{}]", text.trim_end().replace('\n', ","))),
        ("indented array", format!("[\n{}]", text.replace('\n', ",\n").replace(", ", ",\n  "))),
        ("commas between lines", text.replace('\n', ",\n")),
    ];
    for (change, content) in encodings(&text).into_iter().chain(layouts.map(|(c, t)| (c, t.into())))
    {
        let table = import(content, "");
        assert_eq!((&table.columns, &table.rows), (&clean.columns, &clean.rows), "{change}");
    }
}

#[test]
fn late_keys_and_values_widen_the_table() {
    let text = "{\"a\": 1, \"b\": 1, \"c\": [], \"d\": {\"x\": 1}, \"e\": [1]}\n".repeat(5000)
        + r#"{"a": 0.5, "b": "many", "c": [{"k": null}], "d": {"y": true}, "e": "one", "f": {}}"#;
    let table = import(text, "");
    let types = "a float64, b string, c list<struct<k: string>>, d struct<x: int64, y: bool>, e string, f string";
    assert_eq!(table.columns.join(", "), types);
    let first =
        json!({"a": 1.0, "b": "1", "c": [], "d": {"x": 1, "y": null}, "e": "[1]", "f": null});
    assert_eq!(table.rows[0], first);
    assert_says(&table.notes, &["line 5001", "'b'", "'e'"]);
}

#[test]
fn numbers_that_json_parsers_spoil_are_kept() {
    let text = r#"{"big": 18446744073709551615, "f": NaN, "s": "NaN \" 18446744073709551616"}
                  {"big": 1, "f": -Infinity}"#;
    let table = import(text, "");
    assert_eq!(table.columns, ["big string", "f float64", "s string"]);
    assert_eq!(table.column("big"), json!(["18446744073709551615", "1"]));
    assert_eq!(table.rows[0]["s"], "NaN \" 18446744073709551616");
    assert_eq!(import(text, "--type big=uint64").column("big"), json!([u64::MAX, 1]));
}

#[test]
fn broken_lines_are_named_and_can_be_skipped() {
    for broken in [r#"{"a": 2"#, r#"{"a": "#, r#"{"a": 2,}"#, "{'a': 2}", "A title", "17"] {
        let text = format!("{{\"a\": 1}}\n{broken}\n{{\"a\": 3}}\n");
        refused(&text, "", &["line 2", "--skip-lines 2"]);
        assert_eq!(import(&text, "--skip-lines 2").column("a"), json!([1, 3]));
    }
    refused("[{\"a\": 1},\n{\"a\": 2}", "", &["line 1", "never ends"]);
    refused("{\"a\": 1}\n{\"a\": 1, \"a\": 2}", "", &["line 2", "twice"]);
    refused(format!("{{\"a\": {}", "[".repeat(100_000)), "", &["line 1"]);
}

#[test]
fn equal_length_lists_become_vectors_on_request() {
    let text = "{\"v\": null}\n{\"v\": [1, 0.1]}\n{\"v\": [3, 4]}\n";
    let table = import(text, "--vector v");
    assert_eq!(table.columns, ["v float32[2]"]);
    assert_eq!(table.column("v"), json!([null, [1.0, 0.1], [3.0, 4.0]]));
    refused(text, "--vector v=uint8", &["'v'", "row 1"]);
    refused(
        format!("{text}{{\"v\": [5]}}"),
        "--vector v",
        &["'v'", "row 3", "length 1", "width 2"],
    );
    refused("{\"v\": [\"a\"]}", "--vector v", &["not lists of numbers"]);
    refused("{\"v\": null}", "--vector v", &["width"]);
}
