//! Splits CSV lines into records.
//!
//! The parser never rejects input, so one stray quote would swallow the rows after it unnoticed.
//! Each quoted field is therefore held against the text that it came from.

use arrow_schema::ArrowError;
use csv_core::ReadFieldResult;
use pennon::Result;

use super::{
    args::TextArgs,
    decode::Lines,
    limits::{MAX_COLUMNS, MAX_RECORD_BYTES},
};
use crate::failure::invalid;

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
    output: Vec<u8>,
}

impl Splitter {
    pub fn new(syntax: Syntax) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(syntax.delimiter).build();
        Self { syntax, parser, keeps_blank_lines: false, open: None, output: Vec::new() }
    }

    /// Takes in one line. Returns whether `record` is complete; the next line then starts anew.
    pub fn feed(&mut self, record: &mut Record, number: u64, line: &str) -> Result<bool> {
        if self.open.is_none() {
            record.text.clear();
            record.ends.clear();
            record.line = number;
        }
        let fed = self.split(record, number, line);
        if fed.is_err() {
            self.parser.reset();
            self.open = None;
        }
        fed
    }

    fn split(&mut self, record: &mut Record, number: u64, mut line: &str) -> Result<bool> {
        let Syntax { delimiter, quotes, spaced } = self.syntax;
        loop {
            if self.open.is_none() && spaced && delimiter != b' ' {
                line = line.trim_start_matches(' ');
            }
            let quoted = self.open.is_some() || quotes && line.starts_with('"');
            let rest = if quoted {
                let rest = self.unquote(record, number, line)?;
                if self.open.is_some() {
                    return Ok(false);
                }
                rest
            } else {
                // Passing these through the parser too makes an import a fifth slower.
                let end = line.bytes().position(|byte| byte == delimiter);
                let last = || line.trim_end_matches(['\r', '\n']);
                record.text.push_str(end.map_or_else(last, |end| &line[..end]));
                end.map(|end| &line[end + 1..])
            };
            record.ends.push((record.text.len(), quoted));
            match rest {
                None => return Ok(true),
                Some(_) if record.len() > 10 * MAX_COLUMNS => {
                    return Err(invalid(format!("line {number} has too many fields")));
                }
                Some(rest) => line = rest,
            }
        }
    }

    /// Reads on in a quoted field. Returns what follows its separator, if `line` has that.
    fn unquote<'a>(
        &mut self,
        record: &mut Record,
        number: u64,
        line: &'a str,
    ) -> Result<Option<&'a str>> {
        self.output.resize(self.output.len().max(line.len() + 1), 0);
        let (mut outcome, read, written) =
            self.parser.read_field(line.as_bytes(), &mut self.output);
        let (mut given, rest) = line.split_at(read);
        record.text.push_str(str::from_utf8(&self.output[..written]).map_err(ArrowError::from)?);
        if outcome != ReadFieldResult::InputEmpty {
            given = &given[..given.len().saturating_sub(1)];
        } else if !given.ends_with(['\r', '\n']) {
            (outcome, ..) = self.parser.read_field(b"\n", &mut self.output);
        }
        if outcome != ReadFieldResult::InputEmpty {
            let whole = self.open.take().map(|start| start + given);
            close_quotes(record, whole.as_deref().unwrap_or(given), number)?;
        } else if record.text.len() > MAX_RECORD_BYTES {
            return Err(record.stray_quote("is not closed within 256 MiB"));
        } else {
            self.open.get_or_insert_default().push_str(given);
        }
        Ok((outcome == ReadFieldResult::Field { record_end: false }).then_some(rest))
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

fn is_blank(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b' ' | b'\r' | b'\n'))
}

/// Checks that the record's newest field is just what `given` has in quotes. Blanks may follow.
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
    Ok(())
}
