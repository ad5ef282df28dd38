//! Text, through each tokenizer and as a query. An index must not change which rows match.
#![no_main]

use std::sync::LazyLock;

use pennon::{Dataset, Match, Projection, Scan, Tokenizer, TokenizerOptions};

const SPLITTERS: [&str; 6] = ["simple", "whitespace", "raw", "ngram", "icu", "icu/split"];
const LANGUAGES: [&str; 6] = ["English", "German", "Russian", "Arabic", "Greek", "Turkish"];

static TABLE: LazyLock<Dataset> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/text.lance");
    Dataset::open(path).expect("seeds.py makes this table")
});

static TOKENIZERS: LazyLock<Vec<Tokenizer>> = LazyLock::new(|| {
    let make = |number: usize| {
        let mut options = TokenizerOptions::new(SPLITTERS[number % 6]);
        options.language = LANGUAGES[number / 6].into();
        Tokenizer::new(options).unwrap()
    };
    (0..36).map(make).collect()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| run(bytes));

fn run(bytes: &[u8]) {
    let Some((&choice, text)) = bytes.split_first() else { return };
    let text = &*String::from_utf8_lossy(text);
    for token in TOKENIZERS[usize::from(choice) % TOKENIZERS.len()].tokens(text) {
        assert!(text.get(token.span).is_some());
    }
    let scan = TABLE.scan().project(Projection::columns(["id"]));
    let rows = |scan: Scan| scan.row_set().ok();
    let _ = rows(scan.clone().matching(text));
    let mut words = Match::new(text, "text");
    words.fuzziness = Some(u32::from(choice % 3));
    let indexed = rows(scan.clone().matching(words.clone()));
    if words.fuzziness == Some(0) {
        words.column = "plain".into();
        assert_eq!(indexed.map(|it| it.len()), rows(scan.matching(words)).map(|it| it.len()));
    }
}
