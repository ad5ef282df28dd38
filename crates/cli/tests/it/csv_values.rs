//! The types that CSV columns get, and that no value changes on the way.

use serde_json::{Value, json};

use crate::sandbox::{Imported, Sandbox, assert_says, import, refused};

fn column_of(cells: &[&str], flags: &str) -> Imported {
    let rows = cells.iter().enumerate().map(|(row, cell)| format!("{row},\"{cell}\"\n"));
    import(format!("row,c\n{}", rows.collect::<String>()), flags)
}

#[track_caller]
fn check(cells: &[&str], flags: &str, data_type: &str, values: Value) {
    let table = column_of(cells, flags);
    assert_eq!(
        (table.columns[1].as_str(), table.column("c")),
        (&*format!("c {data_type}"), values)
    );
}

#[test]
fn identifiers_stay_text() {
    for cells in [
        ["12", "007"],
        ["12", "+4915112345678"],
        ["12", "123456789012345678901234"],
        ["12", "12E4567"],
        ["0.5", "9007199254740993"],
    ] {
        check(&cells, "", "string", json!(cells));
    }
    check(&["0", "-9223372036854775808", " +7 "], "", "int64", json!([0, i64::MIN, 7]));
}

#[test]
fn text_keeps_its_spaces_and_its_words_for_nothing() {
    check(&[" a ", "NA", ""], "", "string", json!([" a ", "NA", ""]));
    assert_eq!(import("n,c\n1,\n2,\"\"\n3,a\n", "").column("c"), json!([null, "", "a"]));
    check(&[" a ", "NA", "-"], "--null NA --null -", "string", json!([" a ", null, null]));
    check(&["1", "NA", "null", "#N/A"], "", "int64", json!([1, null, null, null]));
}

#[test]
fn a_late_value_widens_its_column() {
    let mut text = "a,b,c\n".to_string() + &"1,1,2024-01-01\n".repeat(20_000);
    text += "2.5,about 3,2024-01-01 00:00:00.000000001\n";
    let table = import(text, "");
    assert_eq!(table.columns, ["a float64", "b string", "c timestamp[ns]"]);
    assert_eq!(table.rows[0], json!({"a": 1.0, "b": "1", "c": "2024-01-01T00:00:00"}));
    assert_eq!(
        table.rows[20_000],
        json!({"a": 2.5, "b": "about 3", "c": "2024-01-01T00:00:00.000000001"})
    );
    assert_says(&table.notes, &["line 20002", "'b'", "about 3", "--null"]);
}

#[test]
fn dates_are_read_when_only_one_reading_fits() {
    let dates = json!(["2024-03-14", "2024-04-02"]);
    for cells in [
        ["14/03/2024", "02/04/2024"],
        ["3/14/2024", "4/2/2024"],
        ["14.03.2024", "02.04.2024"],
        ["2024/03/14", "2024/04/02"],
        ["14 Mar 2024", "2 April 2024"],
    ] {
        check(&cells, "", "date32", dates.clone());
    }
    let zoned = ["2024-03-14T01:00:00+02:00", "1969-12-31 23:59:59.5Z"];
    check(
        &zoned,
        "",
        "timestamp[us, UTC]",
        json!(["2024-03-13T23:00:00Z", "1969-12-31T23:59:59.500Z"]),
    );
    check(&["3/14/2024 1:05 PM"], "", "timestamp[us]", json!(["2024-03-14T13:05:00"]));
    check(&["09:30:00"], "", "time[us]", json!(["09:30:00"]));
    let mixed = ["2024-03-14 01:00:00Z", "2024-03-14 01:00:00"];
    check(&mixed, "", "string", json!(mixed));
}

#[test]
fn an_offset_is_read_in_each_of_its_forms() {
    let times = ["12:00Z", "12:00:00 UTC", "14:00+02", "17:30:00+0530", "08:30:00 -03:30"];
    let cells = times.map(|time| format!("2024-03-14 {time}"));
    let noon = json!(vec!["2024-03-14T12:00:00Z"; times.len()]);
    check(&cells.each_ref().map(String::as_str), "", "timestamp[us, UTC]", noon);
}

#[test]
fn what_no_date_or_time_holds_exactly_stays_text() {
    for cell in [
        "2023-02-29",
        "1234-5-6",
        "-1234-5-06",
        "2024-03-14 23:59:60",
        "2024-03-14 12:00:00+24:00",
        "2024-03-14 12:00:00+02:00:30",
        "2024-03-14 12:00:00.1234567891",
        "12:00:00.1234567891",
    ] {
        check(&[cell], "", "string", json!([cell]));
    }
    check(&["0001-01-01", "9999-12-31"], "", "date32", json!(["0001-01-01", "9999-12-31"]));
    let padded = ["2024-03-14 13:00:00.123456789000+01:00"];
    check(&padded, "", "timestamp[ns, UTC]", json!(["2024-03-14T12:00:00.123456789Z"]));
}

#[test]
fn doubtful_dates_and_numbers_stay_as_written_and_name_a_flag() {
    let table = column_of(&["01/02/2024"], "");
    assert_eq!(table.column("c"), json!(["01/02/2024"]));
    assert_says(&table.notes, &["line 2", "--date-format"]);
    check(&["01/02/2024"], "--date-format %d/%m/%Y", "date32", json!(["2024-02-01"]));
    check(&["20240201"], "--date-format %Y%m%d", "date32", json!(["2024-02-01"]));

    check(&["2024-02-01"], "--date-format %Y-%m-%d", "date32", json!(["2024-02-01"]));
    Sandbox::new().fails("import in.csv t --date-format %d/%m/%YT%H", 2, &["date alone"]);

    let table = column_of(&["1,250"], "");
    assert_eq!(table.column("c"), json!(["1,250"]));
    assert_says(&table.notes, &["line 2", "--decimal-mark"]);
    check(&["1,250"], "--decimal-mark point", "int64", json!([1250]));
    check(&["1,250"], "--decimal-mark comma", "float64", json!([1.25]));
    assert_says(&column_of(&["2.5 kg"], "").notes, &["line 2", "unit"]);
    assert_says(&import("{\"a\": \"1\"}", "").notes, &["line 1", "in quotes", "--type"]);
    assert_says(&import("a;b\nx;1.250\n", "").notes, &["line 2", "--decimal-mark comma"]);
}

#[test]
fn a_type_can_be_asked_for_and_never_rounds_digits_away() {
    check(&["12"], "--type c=string", "string", json!(["12"]));
    check(&["007", "8.0", "NA"], "--type c=uint8", "uint8", json!([7, 8, null]));
    check(&["1.50", "2"], "--type c=decimal(5,1)", "decimal(5,1)", json!([1.5, 2.0]));
    for (cell, wanted) in [
        ("300", "uint8"),
        ("1.5", "int64"),
        ("1.25", "decimal(5,1)"),
        ("x", "float32"),
        ("1e60", "float32"),
    ] {
        refused(
            format!("n,c\n1,1\n2,{cell}\n"),
            &format!("--type c={wanted}"),
            &["line 3", "'c'", cell],
        );
    }
    refused("count\n1\n", "--type cuont=int8", &["did you mean \"count\""]);
}

#[test]
fn an_append_takes_the_types_of_the_table() {
    let sandbox = Sandbox::new();
    sandbox.write("first.csv", "code,weight,day,v\nA1,0.5,2024-01-01,\"[1,2]\"\n");
    sandbox.write("second.csv", "v,weight,code,day\n[0.1 3.],0.1,12,\n");
    sandbox.write("bad.csv", "code,weight\nB2,heavy\n");
    sandbox.ok("import first.csv t --type weight=float32 --vector v");
    sandbox.ok("import second.csv t --mode append");
    sandbox.fails("import bad.csv t --mode append", 4, &["bad.csv", "line 2", "'weight'", "heavy"]);
    let table = sandbox.table("t");
    assert_eq!(table.columns, ["code string", "weight float32", "day date32", "v float32[2]"]);
    assert_eq!(
        table.rows[1..],
        [json!({"code": "12", "weight": 0.1, "day": null, "v": [0.1, 3.0]})]
    );
}
