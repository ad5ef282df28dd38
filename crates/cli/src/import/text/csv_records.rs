//! Splits CSV lines into records, with `csv_core`.
//!
//! The parser never rejects input, so one stray quote would swallow the rows after it unnoticed.
//! Each quoted field is therefore held against the text that it came from.

use arrow_schema::ArrowError;
use csv_core::ReadRecordResult;
use pennon::Result;

use super::{
    args::TextArgs,
    decode::Lines,
    limits::{MAX_COLUMNS, MAX_RECORD_BYTES},
};
use crate::failure::invalid;

const MAX_FIELDS: usize = 10 * MAX_COLUMNS;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub delimiter: u8,
    pub quotes: bool,
    /// Whether spaces after a separator belong to it, rather than to the next field.
    pub spaced: bool,
}

#[derive(Default)]
pub(super) struct Record {
    pub line: u64,
    text: String,
    /// Where each field ends, and whether it was in quotes.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 16 * self.ends.len()
    }

    /// Empty past the last field.
    pub fn get(&self, index: usize) -> &str {
        let Some(&(end, _)) = self.ends.get(index) else { return "" };
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before].0)..end]
    }

    pub fn is_quoted(&self, index: usize) -> bool {
        self.ends.get(index).is_some_and(|(_, quoted)| *quoted)
    }

    pub fn fields(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The number of fields up to the last that is not blank.
    pub fn used(&self) -> usize {
        self.fields().rposition(|field| !field.trim().is_empty()).map_or(0, |last| last + 1)
    }

    fn stray_quote(&self, problem: &str) -> pennon::Error {
        invalid(format!(
            "line {}: a field in quotes {problem}; double the quotes inside it, or pass \
             --no-quotes if they are ordinary characters",
            self.line
        ))
    }
}

pub(super) struct Splitter {
    syntax: Syntax,
    parser: csv_core::Reader,
    /// Whether a blank line is a record of one empty field, and is not passed over.
    pub keeps_blank_lines: bool,
    /// If the last line ended inside quotes, the field's text so far.
    open: Option<String>,
    /// What the parser writes to.
    output: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(syntax: Syntax) -> Self {
        let mut parser = csv_core::ReaderBuilder::new()
            .delimiter(syntax.delimiter)
            .quoting(syntax.quotes)
            .build();
        restart(&mut parser);
        let syntax = Syntax { spaced: syntax.spaced && syntax.delimiter != b' ', ..syntax };
        let (output, ends) = Default::default();
        Self { syntax, parser, keeps_blank_lines: false, open: None, output, ends }
    }

    /// Takes in one line. Returns whether `record` is complete; the next line then starts anew.
    pub fn feed(&mut self, record: &mut Record, number: u64, line: &str) -> Result<bool> {
        if !line.ends_with(['\r', '\n']) {
            return self.feed(record, number, &format!("{line}\n"));
        }
        if self.open.is_none() {
            record.text.clear();
            record.ends.clear();
            record.line = number;
        }
        self.output.resize(self.output.len().max(line.len()), 0);
        self.ends.resize(self.ends.len().max(line.len().min(MAX_FIELDS + 1)), 0);
        let fed = self.split(record, number, line);
        if fed.is_err() {
            restart(&mut self.parser);
            self.open = None;
        }
        fed
    }

    /// The parser takes a run of bare fields in one call, which is the fastest. It takes a field
    /// alone if that is to be checked, or if spaces are to be dropped after it.
    fn split(&mut self, record: &mut Record, number: u64, mut line: &str) -> Result<bool> {
        let Syntax { quotes, spaced, .. } = self.syntax;
        loop {
            if spaced && self.open.is_none() {
                line = line.trim_start_matches(' ');
            }
            let quoted = self.open.is_some() || quotes && line.starts_with('"');
            let (input, most) = match quoted || spaced {
                true => (line.as_bytes(), 1),
                false => (self.before_quoted_field(line.as_bytes()), self.ends.len()),
            };
            let (outcome, read, written, fields) =
                self.parser.read_record(input, &mut self.output, &mut self.ends[..most]);
            record
                .text
                .push_str(str::from_utf8(&self.output[..written]).map_err(ArrowError::from)?);
            let (given, rest) = line.split_at(read);
            match self.ends[..fields] {
                [] if quoted => return self.leave_open(record, given).map(|()| false),
                // The parser passes over a blank line.
                [] => record.ends.push((0, false)),
                [_] if quoted => {
                    let given = &given[..given.len() - 1];
                    let whole = self.open.take().map(|start| start + given);
                    close_quotes(record, whole.as_deref().unwrap_or(given), number)?;
                }
                // Its offsets count the blanks that `close_quotes` has dropped.
                ref ends @ [.., last] => {
                    let dropped = last - record.text.len();
                    record.ends.extend(ends.iter().map(|end| (end - dropped, false)));
                }
            }
            if outcome == ReadRecordResult::Record || fields == 0 {
                return Ok(true);
            } else if record.len() > MAX_FIELDS {
                return Err(invalid(format!("line {number} has too many fields")));
            }
            line = rest;
        }
    }

    /// `line` starts with a bare field.
    fn before_quoted_field<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let Syntax { delimiter, quotes, .. } = self.syntax;
        let opens = |&at: &usize| quotes && line[at - 1] == delimiter;
        &line[..memchr::memchr_iter(b'"', line).find(opens).unwrap_or(line.len())]
    }

    fn leave_open(&mut self, record: &Record, given: &str) -> Result<()> {
        if record.text.len() > MAX_RECORD_BYTES {
            return Err(record.stray_quote("is not closed within 256 MiB"));
        }
        self.open.get_or_insert_default().push_str(given);
        Ok(())
    }

    /// Reads the next record in place of `record`. Skipped lines are passed over.
    pub fn read(
        &mut self,
        record: &mut Record,
        lines: &mut Lines,
        args: &TextArgs,
    ) -> Result<bool> {
        while let Some((number, line)) = lines.next()? {
            let is_gap = self.open.is_none() && !self.keeps_blank_lines && is_blank(line);
            if !is_gap && !args.skips(number) && self.feed(record, number, line)? {
                return Ok(true);
            }
        }
        if self.open.is_some() { Err(record.stray_quote("is never closed")) } else { Ok(false) }
    }
}

/// A new parser would drop a U+FEFF from its first input, so that is a blank line.
fn restart(parser: &mut csv_core::Reader) {
    parser.reset();
    parser.read_field(b"\n", &mut [0]);
}

fn is_blank(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b' ' | b'\r' | b'\n'))
}

/// Ends the record's newest field, if it is just what `given` has in quotes. Blanks may follow.
fn close_quotes(record: &mut Record, given: &str, number: u64) -> Result<()> {
    let closed = given.trim_end();
    let start = record.ends.last().map_or(0, |(end, _)| *end);
    let end = record.text.len().saturating_sub(given.len() - closed.len()).max(start);
    let value = &record.text.as_bytes()[start..end];
    let doubled = value.len() + memchr::memchr_iter(b'"', value).count();
    if closed.len() != doubled + 2 || !closed.ends_with('"') {
        return Err(record.stray_quote(&format!("has text after it on line {number}")));
    }
    record.text.truncate(end);
    record.ends.push((end, true));
    Ok(())
}
