//! Changing a table, going back, tidying up and verifying.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

#[test]
fn versions_can_be_tagged_read_and_restored() {
    let sandbox = Sandbox::with_parcels();
    sandbox.ok("tag t whole");
    assert_eq!(sandbox.values("delete t --where fragile --dry-run", "version"), json!([1]));
    assert_eq!(sandbox.values("delete t --where fragile", "rows"), json!([3]));
    assert_eq!(sandbox.values("head t -n 1", "id"), json!([2]));
    for earlier in ["--tag whole", "--version 1"] {
        assert_eq!(sandbox.values(&format!("head t -n 1 {earlier}"), "id"), json!([1]));
    }
    sandbox.fails("restore t", 2, &["--version"]);
    sandbox.ok("restore t --tag whole");
    assert_eq!(sandbox.values("versions t", "rows"), json!([8, 5, 8]));
    assert_eq!(sandbox.values("versions t", "tags"), json!([["whole"], [], []]));

    sandbox.fails("tag t whole", 5, &["whole"]);
    sandbox.ok("tag t whole --move --version 2");
    assert_eq!(sandbox.ok("tag t").stdout, "whole: version 2\n");
    sandbox.ok("tag t whole --delete");
    sandbox.fails("head t --tag whole", 3, &["whole"]);
}

#[test]
fn branches_and_clones_are_made_changed_and_removed() {
    let sandbox = Sandbox::with_parcels();
    sandbox.ok("branch t try/it");
    sandbox.ok("delete t --branch try/it --where fragile");
    sandbox.ok("tag t sturdy --branch try/it");
    sandbox.ok("branch t deeper --tag sturdy");
    assert_eq!(sandbox.values("branch t", "parent"), json!(["try/it", "main"]));
    assert_eq!(sandbox.ok("tag t").stdout, "sturdy: version 2 of try/it\n");
    assert_eq!(sandbox.values("versions t --branch try/it", "tags"), json!([[], ["sturdy"]]));
    assert_eq!(sandbox.values("versions t", "rows"), json!([8]));
    assert_eq!(sandbox.values("verify t --branch deeper", "latest_version"), json!([2]));
    assert_eq!(sandbox.values("show t --branch try/it --version 1", "rows"), json!([8]));
    sandbox.fails("head t --branch none", 3, &["none"]);
    sandbox.fails("head t --branch deeper --tag sturdy", 4, &["--tag"]);
    sandbox.fails("branch t try/it --delete", 5, &["deeper", "sturdy"]);
    sandbox.ok("branch t deeper --delete");

    assert_eq!(sandbox.values("clone t whole --tag sturdy", "rows"), json!([5]));
    let tag = sandbox.values("clone t thin --shallow", "tag");
    sandbox.fails("clone t thin", 5, &["already exists"]);
    sandbox.fails("drop t", 4, &["thin", tag[0].as_str().unwrap()]);
    sandbox.fails("drop t --branch try/it", 4, &["--delete"]);
    sandbox.fails("drop .", 4, &["not a table"]);
    sandbox.ok("drop thin");
    sandbox.ok("drop t");
    sandbox.fails("drop t", 3, &["no Lance table"]);
    assert_eq!(sandbox.values("head whole -n 1", "id"), json!([2]));
}

#[test]
fn compaction_and_cleanup_keep_the_rows_and_what_is_tagged() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n\n1\n2\n3\n");
    sandbox.ok("import in.csv t --max-rows-per-file 1");
    sandbox.ok("tag t first");
    sandbox.ok("import in.csv t --mode append");
    assert_eq!(sandbox.values("compact t", "fragments_removed"), json!([4]));
    assert_eq!(sandbox.values("cleanup t", "versions"), json!([0]));
    let planned = sandbox.json("cleanup t --older-than 0s --dry-run").remove(0);
    assert_eq!((&planned["versions"], &planned["data_files"]), (&json!(1), &json!(1)));
    assert_eq!(sandbox.values("versions t", "version"), json!([1, 2, 3]));
    assert_eq!(sandbox.values("cleanup t --keep 1", "bytes"), json!([planned["bytes"]]));
    assert_eq!(sandbox.values("versions t", "version"), json!([1, 3]));
    assert_eq!(sandbox.values("head t", "n"), json!([1, 2, 3, 1, 2, 3]));
    assert_eq!(sandbox.values("head t --tag first", "n"), json!([1, 2, 3]));
}

#[test]
fn verify_names_the_damaged_file_and_the_newest_intact_version() {
    let sandbox = Sandbox::with_parcels();
    let files = || sandbox.path("t/data").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let first = files().next().unwrap();
    sandbox.ok("import parcels.csv t --mode append");
    assert_says(&sandbox.ok("verify t").stdout, &["no damage"]);
    let second = files().find(|path| *path != first).unwrap();
    let mut bytes = std::fs::read(&second).unwrap();
    let city = bytes.windows(7).position(|text| text == b"Dresden").unwrap();
    bytes[city] ^= 1;
    std::fs::write(&second, bytes).unwrap();
    let (ran, name) = (sandbox.run("verify t"), second.file_name().unwrap().to_str().unwrap());
    assert_eq!(ran.code, 6);
    assert_says(&ran.stdout, &[name, "newest intact version is 1"]);
    sandbox.fails("head t -n 20", 6, &[name]);
}
