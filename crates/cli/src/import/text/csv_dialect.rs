//! Finds a CSV file's separator and header from its first lines, or says which flag settles them.

use std::collections::BTreeMap;

use pennon::Result;

use super::{
    args::TextArgs,
    cell,
    csv_records::{Record, Splitter, Syntax},
    decode::Lines,
};
use crate::{
    failure::invalid,
    import::source::Source,
    terminal::{excerpt, note},
};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_LINES: usize = 500;
const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct Dialect {
    pub syntax: Syntax,
    /// The line of the header or, without one, of the first row.
    pub first_line: u64,
    /// The fields of that line; blank without a header.
    pub names: Vec<String>,
    /// Whether the table is inside a Markdown code fence.
    pub fenced: bool,
    /// Whether every name is in quotes, as no spreadsheet has them. Then no line is padding.
    pub is_literal: bool,
    /// Whether every field is in quotes, numbers too. Then a null has them as well.
    pub quotes_all: bool,
}

pub(super) fn sniff(source: &Source, args: &TextArgs) -> Result<Dialect> {
    let mut sample = first_lines(source, args)?;
    let mut delimiter = args.csv.delimiter;
    let mut fenced = false;
    while let Some((_, line)) = sample.first().filter(|_| args.csv.header_line.is_none()) {
        match line.trim_end_matches(['\r', '\n']).trim_matches('"').as_bytes() {
            [b's', b'e', b'p', b'=', declared] => delimiter = delimiter.or(Some(*declared)),
            [b'`', b'`', b'`', ..] => fenced = true,
            line if line.trim_ascii().is_empty() => {}
            _ => break,
        }
        sample.remove(0);
    }
    let mut syntax = Syntax { delimiter: b',', quotes: !args.csv.no_quotes, spaced: true };
    syntax.delimiter = delimiter.map_or_else(|| find_delimiter(&sample, syntax), Ok)?;
    let records = split(&sample, syntax);
    let header = match args.csv.no_header || args.csv.header_line.is_some() {
        true => records.first(),
        false => find_header(source, &records)?,
    };
    let Some(header) = header.filter(|h| args.csv.header_line.is_none_or(|line| line == h.line))
    else {
        return Err(no_header(&sample, syntax, args));
    };
    let line = sample.iter().find(|(number, _)| *number == header.line).map_or("", |(_, l)| l);
    let mut later = line.trim_end().split(char::from(syntax.delimiter)).skip(1).peekable();
    syntax.spaced = later.peek().is_some_and(|field| !field.is_empty())
        && later.all(|field| field.is_empty() || field.starts_with(' '));
    let name = |field: &str| if args.csv.no_header { String::new() } else { field.trim().into() };
    let is_quoted = |record: &Record| (0..record.len()).all(|at| record.is_quoted(at));
    let rows = || records.iter().filter(|record| record.line >= header.line);
    let has_number = rows().flat_map(Record::fields).any(|field| field.parse::<f64>().is_ok());
    Ok(Dialect {
        syntax,
        first_line: header.line,
        names: header.fields().map(name).collect(),
        fenced,
        is_literal: !args.csv.no_header && is_quoted(header),
        quotes_all: has_number && rows().all(is_quoted),
    })
}

fn first_lines(source: &Source, args: &TextArgs) -> Result<Vec<(u64, String)>> {
    let mut lines = Lines::preview(source, args)?;
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while sample.len() < SAMPLE_LINES && (bytes < SAMPLE_BYTES || sample.len() < 3) {
        let Some((number, line)) = lines.next()? else { break };
        if number >= args.csv.header_line.unwrap_or(0) && !args.skips(number) {
            bytes += line.len();
            sample.push((number, line.to_string()));
        }
    }
    Ok(sample)
}

/// The records of the sample that are well formed and not blank.
fn split(sample: &[(u64, String)], syntax: Syntax) -> Vec<Record> {
    let (mut records, mut record) = (Vec::new(), Record::default());
    let mut splitter = Splitter::new(syntax);
    for (number, line) in sample {
        match splitter.feed(&mut record, *number, line) {
            Ok(false) => {}
            Ok(true) if record.used() > 0 => records.push(std::mem::take(&mut record)),
            _ => record = Record::default(),
        }
    }
    records
}

fn no_header(sample: &[(u64, String)], syntax: Syntax, args: &TextArgs) -> pennon::Error {
    let malformed = sample
        .first()
        .and_then(|(n, line)| Splitter::new(syntax).feed(&mut Record::default(), *n, line).err());
    malformed.unwrap_or_else(|| match args.csv.header_line {
        Some(line) => invalid(format!("--header-line: there are no column names on line {line}")),
        None => invalid("the file is empty, or a quote in its first line is never closed"),
    })
}

/// How many records have the commonest width, and that width.
fn usual_width(records: &[Record]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    records.iter().for_each(|record| *counts.entry(record.len()).or_insert(0) += 1);
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
}

/// The separator that splits the most lines alike.
fn find_delimiter(sample: &[(u64, String)], syntax: Syntax) -> Result<u8> {
    let mut scores = DELIMITERS.map(|delimiter| {
        let records = split(sample, Syntax { delimiter, ..syntax });
        let wide: Vec<Record> = records.into_iter().filter(|record| record.len() > 1).collect();
        (usual_width(&wide), delimiter, wide.first().map_or(0, |record| record.line))
    });
    scores.sort_by_key(|(score, ..)| std::cmp::Reverse(*score));
    let [(best, delimiter, line), (second, other, _), ..] = scores;
    if best.0 > 0 && best == second {
        return Err(invalid(format!(
            "line {line}: both {:?} and {:?} could be the separator; choose with --delimiter",
            char::from(delimiter),
            char::from(other)
        )));
    }
    // A few values of a one-column file may well hold a semicolon or a bar.
    let splits_most = 2 * best.0 > split(sample, Syntax { delimiter, ..syntax }).len();
    let splits_first = sample.first().is_some_and(|(first, _)| *first == line);
    Ok(if splits_most || splits_first || best.1 > 2 { delimiter } else { b',' })
}

/// The first record that names about as many columns as the rows use.
fn find_header<'a>(source: &Source, records: &'a [Record]) -> Result<Option<&'a Record>> {
    let Some(first) = records.first() else { return Ok(None) };
    let (_, width) = usual_width(records);
    let used = records.iter().filter(|r| r.len() == width).map(Record::used).max().unwrap_or(0);
    let names_enough = |record: &Record| {
        let named = record.fields().filter(|field| !field.trim().is_empty()).count();
        // pandas leaves the first name out.
        let spare = usize::from(used > 2 || record.get(0).trim().is_empty());
        record.len() >= used && named + spare >= used
    };
    let at = records.iter().position(names_enough).unwrap_or(0);
    let (header, rows) = (&records[at], &records[at + 1..]);
    let is_value = |column: usize| cell::is_typed(header.get(column));
    let holds_values = |column: &usize| {
        let cells = rows.iter().map(|row| row.get(*column)).filter(|c| !cell::is_missing(c));
        let (typed, all) =
            cells.fold((0, 0), |(t, n), c| (t + usize::from(cell::is_typed(c)), n + 1));
        2 * typed > all
    };
    let typed_columns: Vec<usize> = (0..header.len()).filter(holds_values).collect();
    if at == 0 {
        let like_rows = !typed_columns.is_empty() && typed_columns.iter().all(|&c| is_value(c));
        // pandas numbers columns that have no names.
        let numbered = header.fields().skip(1).zip(0..).all(|(name, n)| name == n.to_string());
        if like_rows && !(header.get(0).is_empty() && numbered) {
            return Err(invalid(format!(
                "line {0} looks like data, not column names; pass --no-header if it is, or \
                 --header-line {0} if it is not",
                header.line
            )));
        }
        return Ok(Some(header));
    }
    let set_apart = header.line > records[at - 1].line + 1 || first.get(0).starts_with('#');
    if (0..header.len()).any(is_value) || (typed_columns.is_empty() && !set_apart) {
        return Err(invalid(format!(
            "line {} ({}) has fewer names than line {} has fields; say which line holds the \
             column names with --header-line, or set --delimiter",
            first.line,
            excerpt(first.get(0)),
            header.line
        )));
    }
    note(format_args!(
        "{source}: took line {} for the header and left out what is above it; \
         --header-line chooses another",
        header.line
    ));
    Ok(Some(header))
}
