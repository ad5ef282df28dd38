//! `NGRAM`: the rows of each three letters or digits in a row, once text is lower-cased and folded
//! to ASCII. They are the digits of a token in base 37. Token 0 has the null rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array, cast::AsArray};
use arrow_schema::DataType;
use pennon_expr::{Test, Values};
use roaring::{MultiOps, RoaringTreemap};

use super::{
    Parameters,
    build::{Build, Indexed},
    postings::{self, Form, Grouped, Layout, Postings},
    segment::{Found, Probe, Reach, Segment},
};
use crate::{Result, manifest::IndexFile, rows::treemap_of, session::Cached};

const LAYOUT: Layout = Layout {
    file: "ngram_postings.lance",
    keys: "tokens",
    lists: "posting_list",
    form: Form::Treemap,
};
/// More tokens of one piece of text would rule out few more rows.
const MOST_TOKENS: usize = 12;

/// Calls `each` with the token of every window of `text` that has one.
fn tokens(text: &[u8], mut each: impl FnMut(u32)) {
    let (mut digits, mut run) = ([0; 3], 0usize);
    for byte in text {
        // Folding can leave a capital, as of ™, whose digit Lance lets wrap around.
        let digit = byte.wrapping_sub(if byte.is_ascii_digit() { b'0' - 1 } else { b'a' - 11 });
        digits = [digits[1], digits[2], u32::from(digit)];
        run = if byte.is_ascii_alphanumeric() { run + 1 } else { 0 };
        if run >= 3 {
            each((digits[0] * 37 + digits[1]) * 37 + digits[2]);
        }
    }
}

/// Appends `text` in lower case and folded.
fn fold(text: &str, folded: &mut String) {
    for letter in text.chars() {
        match letter.is_ascii() {
            true => folded.push(letter.to_ascii_lowercase()),
            false => letter.to_lowercase().for_each(|letter| pennon_text::fold(letter, folded)),
        }
    }
}

pub(super) fn build(build: &Build) -> Result<Vec<IndexFile>> {
    let file = postings::write(build, &LAYOUT, &DataType::UInt32, &[], build.rows()?, group)?;
    Ok(vec![file.finish()?])
}

fn group((texts, addresses): Indexed) -> Result<Grouped> {
    let texts = arrow_cast::cast(&texts, &DataType::LargeUtf8)?;
    let (mut rows, mut folded) = (vec![Vec::<u32>::new(); 37 * 37 * 37], String::new());
    for (row, text) in (0..).zip(texts.as_string::<i64>()) {
        let mut add = |token: u32| {
            rows.resize(rows.len().max(token as usize + 1), Vec::new());
            if rows[token as usize].last() != Some(&row) {
                rows[token as usize].push(row);
            }
        };
        let Some(text) = text else {
            add(0);
            continue;
        };
        folded.clear();
        fold(text, &mut folded);
        tokens(folded.as_bytes(), add);
    }
    let list =
        |rows: Vec<u32>| treemap_of(rows.iter().map(|it| addresses.value(*it as usize)).collect());
    let used = (0u32..).zip(rows).filter(|(_, rows)| !rows.is_empty());
    let (tokens, lists): (Vec<_>, _) = used.map(|(token, rows)| (token, list(rows))).unzip();
    Ok((Arc::new(UInt32Array::from(tokens)), lists))
}

pub(super) struct NGram(Postings);

impl Cached for NGram {
    fn memory(&self) -> usize {
        self.0.memory()
    }
}

impl NGram {
    pub(super) fn open(reach: Reach) -> Result<Self> {
        Postings::open(reach, &LAYOUT, &DataType::UInt32).map(Self)
    }
}

impl Segment for NGram {
    fn probe<'a>(self: Arc<Self>, reach: Reach<'a>, test: &'a Test) -> Result<Option<Probe<'a>>> {
        let (Test::Contains(piece), mut wanted) = (test, Vec::new()) else { return Ok(None) };
        // Only what is ASCII already is looked up: releases of Lance fold the rest differently.
        tokens(piece.to_ascii_lowercase().as_bytes(), |token| wanted.push(token));
        wanted.sort_unstable();
        wanted.dedup();
        let step = wanted.len().div_ceil(MOST_TOKENS).max(1);
        let wanted = UInt32Array::from_iter_values(wanted.into_iter().step_by(step));
        let (count, wanted) = (wanted.len(), Arc::new(wanted) as ArrayRef);
        let Some(wanted) = Values::of(&wanted).filter(|_| count > 0) else { return Ok(None) };
        let ranks = self.0.locate(&wanted)?;
        let has_all = ranks.iter().map(|ranks| ranks.len()).sum::<usize>() >= count;
        Probe::of(self.0.cost(if has_all { count } else { 0 }), move || {
            let mut lists = Vec::new();
            self.0.visit(reach, if has_all { &ranks } else { &[] }, |own| lists.extend(own))?;
            let rows: RoaringTreemap = lists.iter().map(|list| &list.0).intersection();
            Ok(Found { rows, is_complement: false, is_exact: false })
        })
    }

    fn parameters(&self) -> Parameters {
        Parameters::default()
    }

    fn statistics(&self) -> Result<serde_json::Value> {
        Ok(serde_json::json!({"num_ngrams": self.0.len()}))
    }

    fn warm(&self, reach: Reach) -> Result<()> {
        self.0.warm(reach)
    }
}
