//! Columns that are scored as one (BM25F). Frequencies and lengths are weighted sums over the columns;
//! the documents, and those that have a term, are the most of any column.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use pennon_text::{Corpus, Hit, Top};

use super::column::{Column, Part};
use crate::{Result, interrupt};

/// The `most` best rows. Every row that has a term is scored.
pub(super) fn search(
    columns: &[(Column, f32)],
    text: &str,
    all_words: bool,
    most: usize,
) -> Result<Vec<Hit>> {
    let tokens = columns[0].0.tokenizer.tokens(text);
    let mut terms: Vec<_> = tokens.into_iter().map(|token| (token.text, false)).collect();
    terms.sort_unstable();
    terms.dedup();
    let parts =
        columns.iter().map(|(column, _)| column.parts(&terms)).collect::<Result<Vec<_>>>()?;
    let weighted = || {
        parts
            .iter()
            .zip(columns)
            .flat_map(|(own, (_, weight))| own.iter().map(move |it| (it, *weight)))
    };
    // For each row: its length, and each term that it has with its frequency.
    let mut rows = HashMap::<u64, (f32, Vec<(usize, f32)>), RandomState>::default();
    for (part, weight) in weighted() {
        for (term, list) in part.lists.iter().enumerate() {
            interrupt::check()?;
            for (document, frequency) in list.iter().flat_map(|(own, _)| own.entries()) {
                let Some(row) = part.admit(document) else { continue };
                rows.entry(row).or_default().1.push((term, weight * frequency as f32));
            }
        }
    }
    for (part, weight) in weighted().filter(|_| !rows.is_empty()).collect::<Vec<_>>() {
        for (document, length) in (0..).zip(part.documents.lengths()) {
            if let Some(own) = part.admit(document).and_then(|row| rows.get_mut(&row)) {
                own.0 += weight * *length as f32;
            }
        }
    }
    let documents = columns.iter().map(|(own, _)| own.corpus.documents).max().unwrap_or(0);
    let tokens: f64 =
        columns.iter().map(|(own, weight)| own.corpus.tokens as f64 * f64::from(*weight)).sum();
    let (corpus, mut top) = (Corpus { documents, tokens: 0 }, Top::new(most));
    let holders = |term| parts.iter().map(|own| Part::holders(own, term)).max().unwrap_or(0);
    let weights: Vec<_> = (0..terms.len()).map(|term| corpus.weight(holders(term))).collect();
    let mean = (tokens / documents as f64) as f32;
    for (row, (length, mut found)) in rows {
        found.sort_by_key(|(term, _)| *term);
        let each = || found.chunk_by(|a, b| a.0 == b.0);
        let score = |own: &[(usize, f32)]| {
            weights[own[0].0] * pennon_text::share(own.iter().map(|it| it.1).sum(), length / mean)
        };
        if !all_words || each().count() == terms.len() {
            top.offer(Hit { score: each().map(score).sum(), row });
        }
    }
    Ok(top.sorted())
}
