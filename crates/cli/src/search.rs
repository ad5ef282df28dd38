//! The `search` command. On a terminal each row is shown with the words that matched.

use std::{collections::HashSet, io::Write, ops::Range, sync::Arc};

use arrow_array::{RecordBatch, cast::AsArray, types::UInt64Type};
use clap::builder::styling::Style;
use pennon::{Dataset, Metric, Nearest, Query, Result, RowKeys, TextQuery, Tokenizer};

use crate::{
    failure::invalid,
    output::Output,
    rows,
    table::{Columns, Selection},
    terminal::{self, escape},
};

const MARK: Style = Style::new().bold().underline();
/// The bytes of a text that are shown, and those before its first match.
const EXCERPT: usize = 240;
const LEAD: usize = 60;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("query").required(true).multiple(true))]
pub(crate) struct Search {
    /// The same as WORDS, and they may begin with a hyphen
    #[arg(
        long,
        group = "query",
        conflicts_with = "words",
        value_name = "WORDS",
        allow_hyphen_values = true
    )]
    text: Option<String>,
    /// Numbers with commas between, or a JSON list; - reads them from standard input
    #[arg(long, group = "query", value_name = "NUMBERS", allow_hyphen_values = true)]
    vector: Option<String>,
    /// How many rows
    #[arg(short, long, short_alias = 'n', default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    k: u64,
    #[command(flatten)]
    columns: Columns,
    /// The columns to search for words [default: those with an index, or else all of text]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    text_columns: Option<Vec<String>>,
    /// The column to search for the vector [default: the only one, or the only one with an index]
    #[arg(long, requires = "vector", value_name = "COLUMN")]
    vector_column: Option<String>,
    /// l2, cosine, dot or hamming [default: that of the index, or l2]
    #[arg(long, requires = "vector")]
    metric: Option<Metric>,
    #[command(flatten)]
    selection: Selection,
    /// Any of these words, or a phrase within double quotes
    #[arg(group = "query", help_heading = None)]
    words: Option<String>,
}

fn vector(given: &str) -> Result<Query> {
    let text = if given == "-" { &std::io::read_to_string(std::io::stdin())? } else { given };
    let numbers =
        text.trim().trim_start_matches('[').trim_end_matches(']').split(',').map(|number| {
            let unread =
                || format!("--vector has {}, which is not a number", terminal::excerpt(number));
            number.trim().parse().map_err(|_| invalid(unread()))
        });
    Ok(Query::one(&numbers.collect::<Result<Vec<f64>>>()?))
}

impl Search {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let (table, projection) = (self.selection.open()?, self.columns.projection());
        let mut scan = self.selection.scan(&table).limit(self.k);
        if let Some(numbers) = &self.vector {
            let column = self.vector_column.map_or_else(|| table.usual_vector_column(), Ok)?;
            let mut nearest = Nearest::new(column, vector(numbers)?);
            nearest.metric = self.metric;
            scan = scan.nearest(nearest);
        }
        if let Some(text) = self.words.or(self.text) {
            let columns = self.text_columns.map_or_else(|| table.usual_text_columns(), Ok)?;
            scan = scan.matching(TextQuery::Typed { text: text.clone(), columns: columns.clone() });
            if out.is_terminal && !out.json {
                let shown = scan.clone().project(projection.clone()).schema()?.fields().len();
                let batches = scan.project(projection.with_row_address()).collect()?;
                return print_matches(out, &table, (&text, &columns), &batches, shown);
            }
        }
        let batches = scan.project(projection).batches()?;
        rows::print(out, &batches.schema(), batches)
    }
}

/// For each row its first `shown` columns, and below them the searched ones in which a word matched.
fn print_matches(
    out: &mut Output,
    table: &Dataset,
    (text, columns): (&str, &[String]),
    batches: &[RecordBatch],
    shown: usize,
) -> Result<()> {
    let markers = columns.iter().map(|column| Ok(Marker::new(table.tokenizer(column)?, text)));
    let (markers, mut rank) = (markers.collect::<Result<Vec<_>>>()?, 0);
    for batch in batches {
        let addresses = batch[pennon::ROW_ADDRESS].as_primitive::<UInt64Type>().values();
        let texts =
            columns.iter().map(|name| table.take_texts(name, RowKeys::Addresses(addresses)));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let fields = batch.schema_ref().fields().iter().zip(batch.columns()).take(shown);
            let others = fields.filter(|(field, _)| !columns.contains(field.name()));
            let cells = others.map(|(field, own)| {
                Ok(format!("{}: {}", field.name(), rows::cell(own, row, true)?))
            });
            rank += 1;
            out.line(format_args!("{rank}. {}", cells.collect::<Result<Vec<_>>>()?.join("  ")))?;
            for ((name, marker), own) in columns.iter().zip(&markers).zip(&texts) {
                let Some(text) = &own[row] else { continue };
                let spans = marker.spans(text);
                if !spans.is_empty() || batch.schema_ref().column_with_name(name).is_some() {
                    writeln!(out, "   {}: {}", escape(name), excerpt(text, &spans))?;
                }
            }
        }
    }
    if rank == 0 { out.line("no rows match") } else { Ok(()) }
}

/// Finds the words of a query in the texts of one column.
struct Marker {
    tokenizer: Arc<Tokenizer>,
    terms: HashSet<String>,
}

impl Marker {
    fn new(tokenizer: Arc<Tokenizer>, query: &str) -> Self {
        let query =
            query.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(query);
        Self {
            terms: tokenizer.tokens(query).into_iter().map(|token| token.text).collect(),
            tokenizer,
        }
    }

    /// By their starts. N-grams may overlap.
    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let tokens = self.tokenizer.tokens(text).into_iter();
        tokens.filter(|token| self.terms.contains(&token.text)).map(|token| token.span).collect()
    }
}

/// The part of `text` around the first of `spans`, escaped, with all of them marked.
fn excerpt(text: &str, spans: &[Range<usize>]) -> String {
    let first = spans.first().map_or(0, |span| span.start).saturating_sub(LEAD);
    let start = text.floor_char_boundary(first.min(text.len().saturating_sub(EXCERPT)));
    let end = text.floor_char_boundary(start + EXCERPT);
    let (mut shown, mut done) = (String::from(if start > 0 { "…" } else { "" }), start);
    for span in spans.iter().take_while(|span| span.start < end) {
        let (from, to) = (span.start.max(done), span.end.clamp(done, end));
        shown += &format!("{}{MARK}{}{MARK:#}", escape(&text[done..from]), escape(&text[from..to]));
        done = to;
    }
    shown + &escape(&text[done..end]) + if end < text.len() { "…" } else { "" }
}
