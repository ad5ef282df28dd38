//! CSV files as people save them: the same table, or a message with the line and the flag.

use serde_json::json;

use crate::sandbox::{assert_says, encodings, gzip, import, refused, sample};

/// The sample, written again with another separator and perhaps with every field in quotes.
fn rewritten(delimiter: u8, quoting: csv::QuoteStyle) -> String {
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).quote_style(quoting).from_writer(Vec::new());
    let text = sample("parcels.csv");
    for record in
        csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).records()
    {
        writer.write_record(&record.unwrap()).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

#[test]
fn the_sample_gets_its_types_and_values() {
    let table = import(sample("parcels.csv"), "");
    let types = "id int64, postcode string, city string, weight_kg float64, value int64, \
                 fragile bool, shipped date32, delivered_at timestamp[us], note string";
    assert_eq!(
        (table.columns.join(", "), table.rows.len(), table.notes),
        (types.into(), 8, "".into())
    );
    let third = json!({
        "id": 3, "postcode": "02108", "city": "Boston", "weight_kg": 12.75, "value": 4800, "fragile": true,
        "shipped": "2024-03-21", "delivered_at": "2024-03-27T11:45:00", "note": "Marked \"urgent\"",
    });
    assert_eq!(table.rows[2], third);
}

#[test]
fn every_way_of_saving_the_sample_gives_the_same_table() {
    let text = sample("parcels.csv");
    let semicolons = rewritten(b';', csv::QuoteStyle::Necessary);
    let spaced = rewritten(b'|', csv::QuoteStyle::Always).replace('|', ", ");
    let layouts = [
        ("semicolons", semicolons.clone()),
        ("tabs", rewritten(b'\t', csv::QuoteStyle::Necessary)),
        ("bars", rewritten(b'|', csv::QuoteStyle::Necessary)),
        ("all quoted", rewritten(b',', csv::QuoteStyle::Always)),
        ("space after the separator", spaced),
        ("sep line", format!("sep=:\n{}", rewritten(b':', csv::QuoteStyle::Necessary))),
        ("title", format!("Parcels, spring 2024\n\n{semicolons}")),
        ("title with commas", format!("Parcels, spring 2024\n{text}")),
        ("padded title", format!("Parcels,,,,,,,,\n,,,,,,,,\n{text}")),
        ("group names", format!("Where,,,What,,,When,,\n{text}")),
        ("rows of separators", format!("{text},,,,,,,,\n,,,,,,,,\n")),
        ("separator at each line's end", text.replace('\n', ",\n")),
        ("decimal commas", semicolons.replace('.', ",").replace("15200", "15.200")),
        ("grouped thousands", text.replace("15200", "\"15,200\"")),
        ("capital booleans", text.replace("true", "TRUE").replace("false", "False")),
    ];
    let clean = import(&text, "");
    for (change, content) in encodings(&text).into_iter().chain(layouts.map(|(c, t)| (c, t.into())))
    {
        let table = import(content, "");
        assert_eq!((&table.columns, &table.rows), (&clean.columns, &clean.rows), "{change}");
    }
}

#[test]
fn lines_that_are_left_out_are_reported() {
    let table = import("Stock\n\nitem,count\n,\nnut,1\nbolt,2\nTotal,3\n", "");
    assert_says(&table.notes, &["line 3", "--header-line", "1 empty row", "--skip-lines 7"]);
    let table =
        import("item,count\n,\nnut,1\nbolt,2\nTotal,3\n", "--skip-lines 4-5 --keep-empty-rows");
    assert_eq!(table.column("count"), json!([null, 1]));
}

#[test]
fn a_doubtful_header_is_settled_by_a_flag() {
    let numbers = "1,2.5\n3,4.5\n";
    refused(numbers, "", &["line 1", "--no-header", "--header-line 1"]);
    assert_eq!(import(numbers, "--no-header").column("column_2"), json!([2.5, 4.5]));
    assert_eq!(import(numbers, "--header-line 1").column("2_5"), json!([4.5]));
    let names = "place\nParis, France\nRome, Italy\n";
    refused(names, "", &["line 1", "--header-line", "--delimiter"]);
    assert_eq!(
        import(names, "--delimiter ;").column("place"),
        json!(["Paris, France", "Rome, Italy"])
    );
    refused(names, "--header-line 9", &["line 9"]);
}

#[test]
fn a_doubtful_separator_is_settled_by_a_flag() {
    let text = "item;price,EUR\nnut;1,5\n";
    refused(text, "", &["line 1", "--delimiter"]);
    assert_eq!(import(text, "--delimiter ;").column("price,EUR"), json!([1.5]));
}

#[test]
fn ragged_rows_name_their_line() {
    let text = "a,b\r\n\r\n\"two\r\nlines\",1\r\nx,2\r\nshort\r\n";
    refused(text, "", &["line 6 has 1 field", "--pad-rows", "--skip-lines 6"]);
    assert_eq!(import(text, "--pad-rows").column("a"), json!(["two\r\nlines", "x", "short"]));
    refused("a,b\nx,1\ny,2\nz,3,4\n", "--pad-rows", &["line 4 has 3 fields"]);
}

#[test]
fn a_stray_quote_never_swallows_rows() {
    let open = "n,text\n1,\"open\n2,b\n3,c\n";
    refused(open, "", &["line 2", "never closed", "--no-quotes"]);
    refused("n,text\n1,\"open\n2,\"b\"\n", "", &["line 2", "line 3", "--no-quotes"]);
    assert_eq!(import(open, "--no-quotes").column("text"), json!(["\"open", "b", "c"]));
    assert_eq!(import("n,text\n1,5\" nail\n", "").column("text"), json!(["5\" nail"]));
}

#[test]
fn bare_and_quoted_fields_mix_in_any_order() {
    let text = "a,b,c,d\n\"x,\"\"\"  ,é,5\",\n,y\"z,\"\",\"\rw\"\r\np,\"q\"\t,r,s";
    let rows = [
        json!({"a": "x,\"", "b": "é", "c": "5\"", "d": null}),
        json!({"a": null, "b": "y\"z", "c": "", "d": "\rw"}),
        json!({"a": "p", "b": "q", "c": "r", "d": "s"}),
    ];
    assert_eq!(import(text, "").rows, rows);
}

#[test]
fn missing_and_repeated_names_are_made_distinct() {
    assert_eq!(
        import(",a,a,a_2\nx,1,2,3\n", "").columns,
        ["column_1 string", "a int64", "a_2_ int64", "a_2 int64"]
    );
}

#[test]
fn dots_in_names_become_underscores_in_appends_too() {
    let sandbox = crate::sandbox::Sandbox::new();
    sandbox.write("1.csv", "Sepal.Kind\nwide\n");
    sandbox.write("2.csv", "Sepal.Kind\n7\n");
    assert_says(&sandbox.ok("import 1.csv t").stderr, &["'Sepal.Kind' is now 'Sepal_Kind'"]);
    sandbox.ok("import 2.csv t --mode append");
    assert_eq!(sandbox.table("t").column("Sepal_Kind"), json!(["wide", "7"]));
}

#[test]
fn a_header_alone_makes_an_empty_table() {
    let table = import("a,b\n", "");
    assert_eq!((table.columns, table.rows), (vec!["a string".into(), "b string".into()], vec![]));
}

#[test]
fn what_is_not_a_table_is_named() {
    refused("", "", &["source", "empty"]);
    refused(b"PK\x03\x04....", "", &["spreadsheet"]);
    refused([0u8, 1, 2, 3, 4, 200].repeat(50), "", &["--format files"]);
    refused(b"PAR1\x15 cut short", "", &["source", "Parquet"]);
    let whole = gzip(sample("parcels.csv").as_bytes());
    refused(&whole[..whole.len() - 20], "", &["source", "gzip"]);
}
