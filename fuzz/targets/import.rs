//! CSV and JSON Lines, through `pennon import`. The first byte chooses the flags.
#![no_main]

use std::sync::LazyLock;

const FLAGS: [&[&str]; 6] = [
    &["--format=csv"],
    &["--format=jsonl"],
    &["--format=csv", "--no-header", "--pad-rows", "--no-quotes", "--decimal-mark=comma"],
    &["--format=csv", "--header-line=1", "--type=value=decimal(9,2)", "--type=id=uint8"],
    &["--format=csv", "--encoding=shift_jis", "--date-format=%d/%m/%y", "--skip-lines=2-3"],
    &["--format=jsonl", "--vector=size_cm", "--null=NA"],
];

static FILE: LazyLock<tempfile::NamedTempFile> =
    LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run(bytes));

fn run(bytes: &[u8]) {
    let Some((&choice, content)) = bytes.split_first() else { return };
    std::fs::write(FILE.path(), content).unwrap();
    let command = ["pennon", "import", FILE.path().to_str().unwrap(), "memory://"];
    let code = pennon_cli::run(command.iter().chain(FLAGS[usize::from(choice) % FLAGS.len()]));
    // Done, bad input, or nested too deeply for Lance.
    assert!(matches!(code, 0 | 4 | 7), "exit code {code}");
}
