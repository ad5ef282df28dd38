//! What `export` writes.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, sample};

#[test]
fn rows_and_columns_can_be_chosen() {
    let sandbox = Sandbox::with_parcels();
    let wrote = sandbox.values("export t out.csv --where fragile --columns note,id -n 2", "rows");
    assert_eq!(wrote, json!([2]));
    assert_eq!(
        sandbox.read("out.csv"),
        "note,id\n\"Glass, keep upright\",1\n\"Marked \"\"urgent\"\"\",3\n"
    );
    assert_eq!(sandbox.ok("export t - -c id,city -w id>99 --delimiter ;").stdout, "id;city\n");
}

#[test]
fn nested_values_survive_each_format() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", sample("parcels.jsonl"));
    sandbox.ok("import in.jsonl t --vector size_cm");
    for name in ["t.parquet", "t.arrow", "t.arrows", "t.jsonl.gz"] {
        sandbox.ok(&format!("export t {name}"));
        sandbox.ok(&format!("import {name} copy --mode overwrite"));
        assert_eq!(sandbox.table("copy").rows, sandbox.table("t").rows, "{name}");
    }
    let csv = "tags,size_cm\n\"[\"\"glass\"\",\"\"insured\"\"]\",\"[30.0,20.5,15.0]\"\n";
    assert_eq!(sandbox.ok("export t - -c tags,size_cm -n 1").stdout, csv);
}

#[test]
fn formulas_are_guarded_and_counted_and_numbers_are_not() {
    let sandbox = Sandbox::new();
    let csv = "=h,n\n=1+1,-1\n@a,2\n -b,3\na=b,4\n";
    sandbox.write("in.csv", csv);
    sandbox.ok("import in.csv t");
    let exact = sandbox.ok("export t - --no-escape-formulas");
    assert_eq!((exact.stdout.as_str(), exact.stderr.as_str()), (csv, ""));
    for line in ["export t -", "export t - --escape-formulas"] {
        let guarded = sandbox.ok(line);
        assert_eq!(guarded.stdout, "'=h,n\n'=1+1,-1\n'@a,2\n' -b,3\na=b,4\n");
        assert_says(&guarded.stderr, &["4 cells", "--no-escape-formulas"]);
    }
    sandbox.fails("export t t.parquet --escape-formulas", 4, &["only to CSV"]);
}

#[test]
fn a_failure_leaves_the_file_as_it_was() {
    let sandbox = Sandbox::with_parcels();
    sandbox.write("out/old.csv", "kept");
    sandbox.fails("export t out/old.csv --where \"CAST(city AS INT) > 0\"", 4, &[]);
    assert_eq!(sandbox.read("out/old.csv"), "kept");
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 1);
    sandbox.fails("export t out.xlsx", 4, &["--format"]);
}

#[test]
fn infinities_are_bare_in_json_lines_and_strings_for_scripts() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "x\ninf\n1.5\n");
    sandbox.ok("import in.csv t");
    assert_eq!(sandbox.ok("export t - --format jsonl").stdout, "{\"x\":Infinity}\n{\"x\":1.5}\n");
    assert_eq!(sandbox.values("export t -", "x"), json!(["Infinity", 1.5]));
}
