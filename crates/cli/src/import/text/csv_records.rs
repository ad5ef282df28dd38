//! Splits CSV lines into records.
//!
//! The `csv` crate never rejects input, so one stray quote swallows the rows after it unnoticed.
//! This reader refuses that, and knows the line that each record began on.

use pennon::Result;

use super::{MAX_RECORD_BYTES, TextArgs, decode::Lines, invalid};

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
    ends: Vec<usize>,
    /// Whether the last line ended inside quotes.
    open: bool,
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 8 * self.ends.len()
    }

    /// Empty past the last field.
    pub fn get(&self, index: usize) -> &str {
        let Some(&end) = self.ends.get(index) else { return "" };
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub fn fields(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The number of fields up to the last that is not blank.
    pub fn used(&self) -> usize {
        self.fields().rposition(|field| !field.trim().is_empty()).map_or(0, |last| last + 1)
    }

    /// Takes in one line. Returns whether the record is complete; the next line then starts anew.
    pub fn feed(&mut self, number: u64, mut line: &str, syntax: Syntax) -> Result<bool> {
        if !self.open {
            self.text.clear();
            self.ends.clear();
            self.line = number;
        }
        loop {
            if !self.open {
                let bare = line.trim_start_matches(' ');
                let spaces_count = !syntax.spaced || syntax.delimiter == b' ';
                line = if spaces_count { line } else { bare };
                if let Some(rest) = line.strip_prefix('"').filter(|_| syntax.quotes) {
                    (line, self.open) = (rest, true);
                }
            }
            let was_quoted = self.open;
            if was_quoted {
                let Some(rest) = self.take_quoted(line)? else { return Ok(false) };
                line = rest;
            }
            let end = line.bytes().position(|byte| byte == syntax.delimiter);
            let field = end.map_or_else(|| line.trim_end_matches(['\r', '\n']), |end| &line[..end]);
            if !was_quoted {
                self.text.push_str(field);
            } else if !field.trim().is_empty() {
                return Err(self.stray_quote(&format!("has text after it on line {number}")));
            }
            self.ends.push(self.text.len());
            match end {
                Some(_) if self.ends.len() > 10 * super::MAX_COLUMNS => {
                    return Err(invalid(format!("line {number} has too many fields")));
                }
                Some(end) => line = &line[end + 1..],
                None => return Ok(true),
            }
        }
    }

    /// Reads on inside quotes. Returns what follows the closing one, if this line has it.
    fn take_quoted<'a>(&mut self, mut line: &'a str) -> Result<Option<&'a str>> {
        while let Some((text, rest)) = line.split_once('"') {
            self.text.push_str(text);
            let Some(rest) = rest.strip_prefix('"') else {
                self.open = false;
                return Ok(Some(rest));
            };
            self.text.push('"');
            line = rest;
        }
        self.text.push_str(line);
        if self.text.len() > MAX_RECORD_BYTES {
            return Err(self.stray_quote("is not closed within 256 MiB"));
        }
        Ok(None)
    }

    fn stray_quote(&self, problem: &str) -> pennon::Error {
        invalid(format!(
            "line {}: a field in quotes {problem}; double the quotes inside it, or pass \
             --no-quotes if they are ordinary characters",
            self.line
        ))
    }

    /// Reads the next record in place of this one. Blank lines and skipped lines are passed over.
    pub fn read(&mut self, lines: &mut Lines, syntax: Syntax, args: &TextArgs) -> Result<bool> {
        while let Some((number, line)) = lines.next()? {
            let blank = || line.bytes().all(|byte| matches!(byte, b' ' | b'\r' | b'\n'));
            let passed_over = args.skips(number) || (!self.open && blank());
            if !passed_over && self.feed(number, line, syntax)? {
                return Ok(true);
            }
        }
        if self.open { Err(self.stray_quote("is never closed")) } else { Ok(false) }
    }
}
