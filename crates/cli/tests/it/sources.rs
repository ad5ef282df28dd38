//! Several files, folders and standard input.

use std::{io::Write, process::Stdio};

use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn several_files_are_matched_by_column_name() {
    let sandbox = Sandbox::new();
    sandbox.write("1.csv", "a,b\n1,x\n");
    sandbox.write("2.CSV", "c;a\ntrue;2.5\n");
    sandbox.write("3.jsonl", "{\"a\": 1}");
    sandbox.ok("import 1.csv 2.CSV t");
    let rows = [json!({"a": 1.0, "b": "x", "c": null}), json!({"a": 2.5, "b": null, "c": true})];
    assert_eq!(sandbox.table("t").rows, rows);
    sandbox.fails("import 1.csv 3.jsonl u", 4, &["3.jsonl", "format"]);
    sandbox.fails("import 1.csv 2.CSV", 4, &["2.CSV is a file"]);
    sandbox.fails("import 4.csv u", 3, &["4.csv"]);
    sandbox.fails("import 1.csv t", 5, &["exists", "--mode"]);
}

#[test]
fn standard_input_takes_every_format() {
    let sandbox = Sandbox::with_parcels();
    for format in ["csv", "tsv", "jsonl", "parquet", "arrow", "arrow-stream"] {
        let exported = sandbox.command(&format!("export t - --format {format}")).output().unwrap();
        let mut import =
            sandbox.command(&format!("import - {format}")).stdin(Stdio::piped()).spawn().unwrap();
        import.stdin.take().unwrap().write_all(&exported.stdout).unwrap();
        assert!(import.wait().unwrap().success());
        let (copy, table) = (sandbox.table(format), sandbox.table("t"));
        assert_eq!((copy.columns, copy.rows), (table.columns, table.rows), "{format}");
    }
}

#[test]
fn a_folder_of_parquet_keeps_its_partitions_and_its_order() {
    let sandbox = Sandbox::with_parcels();
    for (id, folder) in
        [(3, "day=10/to=a%2Fb"), (2, "day=9/to=__HIVE_DEFAULT_PARTITION__"), (1, "day=1/to=07")]
    {
        sandbox.write(&format!("set/{folder}/.part.crc"), "x");
        sandbox.ok(&format!("export t set/{folder}/part.parquet -c id -w id={id}"));
    }
    sandbox.write("set/_SUCCESS", "");
    sandbox.ok("import set u");
    let rows = json!([{"id": 1, "day": 1, "to": "07"}, {"id": 2, "day": 9, "to": null}, {"id": 3, "day": 10, "to": "a/b"}]);
    assert_eq!(json!(sandbox.table("u").rows), rows);
}

#[test]
fn a_folder_of_other_files_becomes_blobs() {
    let sandbox = Sandbox::new();
    let files =
        [("a b.txt", 2), ("empty", 0), ("sub/100%.bin", 200 << 10), ("sub/large.bin", 5 << 20)];
    let content = |size: usize| (0..size).map(|at| (at % 251) as u8).collect::<Vec<_>>();
    files.iter().for_each(|(name, size)| sandbox.write(&format!("files/{name}"), content(*size)));
    sandbox.ok("import files t");
    let table = sandbox.table("t");
    assert_eq!(table.columns, ["path string", "size int64", "content blob"]);
    for (row, (name, size)) in files.into_iter().enumerate() {
        assert_eq!(
            (&table.rows[row]["path"], &table.rows[row]["size"]),
            (&json!(name), &json!(size))
        );
        let printed = sandbox.command(&format!("blob t content {row}")).output().unwrap();
        assert!(printed.status.success() && printed.stdout == content(size), "{name}");
    }
    sandbox.ok("blob t content 0 --where \"content.size > 1000\" --output out");
    assert!(std::fs::read(sandbox.path("out")).unwrap() == content(200 << 10));
    sandbox.fails("blob t path 0", 4, &["path", "blob"]);
    sandbox.fails("blob t content 4", 4, &["4"]);

    sandbox.ok("export t t.parquet");
    sandbox.ok("import t.parquet t --mode append");
    assert_eq!(sandbox.ok("blob t content 4").stdout, "\0\u{1}");
    sandbox.fails("import t u", 4, &["is a Lance table"]);
}

#[test]
fn a_damaged_source_makes_no_version() {
    let sandbox = Sandbox::with_parcels();
    for name in ["t.parquet", "t.arrow"] {
        sandbox.ok(&format!("export t {name}"));
        let mut bytes = std::fs::read(sandbox.path(name)).unwrap();
        let end = bytes.len() / 2;
        bytes[8..end].fill(0x7f);
        sandbox.write(&format!("bad-{name}"), bytes);
        sandbox.fails(
            &format!("import {name} bad-{name} t --mode append"),
            4,
            &[&format!("bad-{name}")],
        );
    }
    assert_eq!(sandbox.values("versions t", "version"), json!([1]));
}

#[test]
fn tables_can_be_named_through_a_namespace() {
    let sandbox = Sandbox::with_parcels();
    sandbox.ok("import parcels.csv parcels --namespace lake");
    sandbox.ok("import parcels.csv other --namespace lake --mode append");
    sandbox.fails("import absent.csv never --namespace lake", 3, &["absent.csv"]);
    sandbox.ok("delete parcels --namespace lake --where id>1");
    assert_eq!(sandbox.values("head parcels --namespace lake", "id"), json!([1]));
    assert_eq!(sandbox.ok("ls --namespace lake").stdout, "other\nparcels\n");
    assert_eq!(sandbox.values("ls lake", "name"), json!(["other", "parcels"]));
    sandbox.fails("show never --namespace lake", 3, &["never"]);
    sandbox.fails("ls absent", 3, &["absent"]);
    let uri = |name| format!("file:{}", sandbox.path(name).display());
    assert_eq!(sandbox.ok(&format!("ls {}", uri("lake"))).stdout, "other\nparcels\n");
    sandbox.fails(&format!("ls {}", uri("absent")), 3, &["absent"]);
    assert!(!sandbox.run("show t --storage-option hunter2").stderr.contains("hunter2"));
}
