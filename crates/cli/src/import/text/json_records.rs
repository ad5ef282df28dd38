//! Finds the objects in JSON text, whether one to a line, spread over lines or in one array.

use std::fmt;

use compact_str::CompactString;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use pennon::Result;

use super::{args::TextArgs, decode::Lines, limits::MAX_RECORD_BYTES};
use crate::{failure::invalid, terminal::excerpt};

const MAX_DEPTH: usize = 128;
/// The least text that is taken in at a time.
const REFILL_BYTES: usize = 64 << 10;

/// A JSON value whose keys keep their order, and whose numbers their digits.
pub(super) enum Json {
    Null,
    Bool(bool),
    /// Also `NaN` and the infinities, which Python writes bare.
    Number(CompactString),
    Text(CompactString),
    List(Vec<Json>),
    Object(Vec<(CompactString, Json)>),
}

pub(super) struct Records {
    lines: Lines,
    /// Whole lines, each ended by a line feed; how much of them has been read; and the line there.
    text: String,
    at: usize,
    line: u64,
    /// The line on which an array around the records was opened.
    in_array: Option<u64>,
}

pub(super) struct Record {
    pub line: u64,
    pub bytes: usize,
    pub object: Json,
}

impl Records {
    pub fn new(lines: Lines) -> Self {
        Self { lines, text: String::new(), at: 0, line: 1, in_array: None }
    }

    pub fn next(&mut self, args: &TextArgs) -> Result<Option<Record>> {
        if !self.find_start(args)? {
            return match self.in_array {
                Some(line) => Err(invalid(format!("the array opened on line {line} never ends"))),
                None => Ok(None),
            };
        }
        let line = self.line;
        let too_long = || invalid(format!("line {line}: the object is longer than 256 MiB"));
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            let rest = &rest[..rest.len().min(MAX_RECORD_BYTES)];
            let mut parser = Jiter::new(rest).with_allow_inf_nan();
            let error = match parser.peek().and_then(|first| parse(&mut parser, first, 0)) {
                Ok(object) => {
                    let bytes = parser.current_index();
                    self.advance(bytes);
                    return Ok(Some(Record { line, bytes, object }));
                }
                Err(error) => error,
            };
            let (is_cut, is_full) = (error.index >= rest.len(), rest.len() == MAX_RECORD_BYTES);
            let before = rest[..error.index.min(rest.len())].trim_ascii_end().len();
            let found = line + line_ends(&rest[..if is_cut { before } else { error.index }]);
            if is_cut && is_full {
                return Err(too_long());
            } else if !is_cut || !self.refill(args)? {
                let on_line =
                    if found > line { format!(" on line {found}") } else { String::new() };
                return Err(not_json(
                    line,
                    &format!("not valid JSON ({}{on_line})", error.error_type),
                ));
            }
        }
    }

    fn advance(&mut self, bytes: usize) {
        self.line += line_ends(&self.text.as_bytes()[self.at..][..bytes]);
        self.at += bytes;
    }

    /// At least doubles what is unread, so that a long object is not parsed many times over.
    /// Returns whether there was any more.
    fn refill(&mut self, args: &TextArgs) -> Result<bool> {
        self.text.drain(..std::mem::take(&mut self.at));
        let unread = self.text.len();
        while self.text.len() < REFILL_BYTES.max(2 * unread)
            && let Some((number, line)) = self.lines.next()?
        {
            let line = if args.skips(number) { "" } else { line.trim_end_matches(['\r', '\n']) };
            self.text.extend([line, "\n"]);
        }
        Ok(self.text.len() > unread)
    }

    /// Moves to the next `{`, past commas, comments, code fences and the brackets of an array.
    fn find_start(&mut self, args: &TextArgs) -> Result<bool> {
        loop {
            let between = |c: char| c.is_whitespace() || matches!(c, ',' | '\u{1e}' | '\u{feff}');
            let unread = &self.text[self.at..];
            self.advance(unread.len() - unread.trim_start_matches(between).len());
            let rest = &self.text[self.at..];
            let line = || rest.lines().next().unwrap_or_default();
            let passed = match (rest.as_bytes(), self.in_array) {
                ([b'{', ..], _) => return Ok(true),
                ([], _) => match self.refill(args)? {
                    true => 0,
                    false => return Ok(false),
                },
                ([b'[', ..], None) | ([b']', ..], Some(_)) => {
                    self.in_array = self.in_array.xor(Some(self.line));
                    1
                }
                ([b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..], _) => line().len(),
                _ => {
                    let problem = format!("{} is not a JSON object", excerpt(line().trim_end()));
                    return Err(not_json(self.line, &problem));
                }
            };
            self.advance(passed);
        }
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

fn parse(parser: &mut Jiter, next: Peek, depth: usize) -> std::result::Result<Json, JiterError> {
    Ok(match next {
        Peek::Null => parser.known_null().map(|()| Json::Null)?,
        Peek::True | Peek::False => Json::Bool(parser.known_bool(next)?),
        Peek::String => Json::Text(parser.known_str()?.into()),
        Peek::Array | Peek::Object if depth == MAX_DEPTH => {
            let error_type = JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded);
            return Err(JiterError { error_type, index: parser.current_index() });
        }
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), parser.known_array()?);
            while let Some(item) = next {
                items.push(parse(parser, item, depth + 1)?);
                next = parser.array_step()?;
            }
            Json::List(items)
        }
        Peek::Object => {
            let (mut entries, mut next) = (Vec::new(), parser.known_object()?.map(Into::into));
            while let Some(key) = next {
                let value = parser.peek()?;
                entries.push((key, parse(parser, value, depth + 1)?));
                next = parser.next_key()?.map(Into::into);
            }
            Json::Object(entries)
        }
        _ => Json::Number(CompactString::from_utf8_lossy(parser.known_number_bytes(next)?)),
    })
}

fn not_json(line: u64, problem: &str) -> pennon::Error {
    invalid(format!("line {line}: {problem}; correct it, or leave it out with --skip-lines {line}"))
}

/// Compact JSON.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        let comma = |at: usize| if at == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(digits) => f.write_str(digits),
            Self::Text(text) => quoted(text).fmt(f),
            Self::List(items) => {
                f.write_str("[")?;
                items.iter().enumerate().try_for_each(|(at, it)| write!(f, "{}{it}", comma(at)))?;
                f.write_str("]")
            }
            Self::Object(entries) => {
                f.write_str("{")?;
                for (at, (key, value)) in entries.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(at), quoted(key))?;
                }
                f.write_str("}")
            }
        }
    }
}
