//! Finds the objects in JSON text, whether one to a line, spread over lines or in one array.

use std::fmt;

use pennon::Result;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{MAX_RECORD_BYTES, TextArgs, cell::Value, decode::Lines, excerpt, invalid};

/// A JSON value whose keys keep their order.
pub(super) enum Json {
    Null,
    Typed(Value),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

/// Marks a string that stands for NaN or an infinity, which Python writes bare and JSON lacks.
/// It is one of Unicode's noncharacters, which are reserved for such internal use.
const NOT_FINITE: char = '\u{fdd0}';

pub(super) struct Records {
    lines: Lines,
    /// The current line, and how much of it has been read.
    line: String,
    at: usize,
    /// The line on which an array around the records was opened.
    in_array: Option<u64>,
    text: String,
}

pub(super) struct Record {
    pub line: u64,
    pub bytes: usize,
    pub object: Json,
}

impl Records {
    pub fn new(lines: Lines) -> Self {
        Self { lines, line: String::new(), at: 0, in_array: None, text: String::new() }
    }

    pub fn next(&mut self, args: &TextArgs) -> Result<Option<Record>> {
        if !self.find_start(args)? {
            return match self.in_array {
                Some(line) => Err(invalid(format!("the array opened on line {line} never ends"))),
                None => Ok(None),
            };
        }
        let (line, mut depth) = (self.lines.number, 0);
        self.text.clear();
        while !self.take_object(&mut depth) && self.text.len() <= MAX_RECORD_BYTES {
            // In JSON Lines, an object at the margin is the next record: this one is cut short.
            let wants_value = self.text.trim_end().ends_with([':', ',', '[']);
            if !self.next_line(args)? || (self.line.starts_with('{') && !wants_value) {
                break;
            }
        }
        match serde_json::from_str(self.text.trim_end()) {
            Ok(object) => Ok(Some(Record { line, bytes: self.text.len(), object })),
            Err(_) if self.text.len() > MAX_RECORD_BYTES => {
                Err(invalid(format!("line {line}: the object is longer than 256 MiB")))
            }
            Err(error) => {
                let message = error.to_string();
                let cause = message.split(" at line ").next().unwrap_or_default();
                let found = line + (error.line() as u64).saturating_sub(1);
                let place = if found > line { format!(" on line {found}") } else { String::new() };
                Err(not_json(line, &format!("not valid JSON ({cause}{place})")))
            }
        }
    }

    fn next_line(&mut self, args: &TextArgs) -> Result<bool> {
        self.line.clear();
        self.at = 0;
        let Some((number, line)) = self.lines.next()? else { return Ok(false) };
        self.line.push_str(if args.skips(number) { "\n" } else { line });
        Ok(true)
    }

    /// Moves to the next `{`, past commas, comments, code fences and the brackets of an array.
    fn find_start(&mut self, args: &TextArgs) -> Result<bool> {
        loop {
            let between = |c: char| c.is_whitespace() || matches!(c, ',' | '\u{1e}' | '\u{feff}');
            let rest = self.line[self.at..].trim_start_matches(between);
            self.at = self.line.len() - rest.len();
            match (rest.as_bytes(), self.in_array) {
                ([b'{', ..], _) => return Ok(true),
                ([b'[', ..], None) => {
                    (self.in_array, self.at) = (Some(self.lines.number), self.at + 1)
                }
                ([b']', ..], Some(_)) => (self.in_array, self.at) = (None, self.at + 1),
                ([] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..], _) => {
                    if !self.next_line(args)? {
                        return Ok(false);
                    }
                }
                _ => {
                    let problem = format!("{} is not a JSON object", excerpt(rest.trim_end()));
                    return Err(not_json(self.lines.number, &problem));
                }
            }
        }
    }

    /// Copies the line up to the object's end, and returns whether that came. Bare words that
    /// the parser would refuse or round (NaN, integers beyond 64 bits) are put in quotes.
    fn take_object(&mut self, depth: &mut usize) -> bool {
        let (line, bytes) = (&self.line, self.line.as_bytes());
        let (mut copied, mut at) = (self.at, self.at);
        let mut ended = false;
        while at < bytes.len() && !ended {
            let start = at;
            at += 1;
            match bytes[start] {
                b'{' | b'[' => *depth += 1,
                b'}' | b']' => (*depth, ended) = (*depth - 1, *depth == 1),
                b'"' => at = string_end(bytes, at),
                b'-' | b'0'..=b'9' | b'N' | b'I' => {
                    let in_word = |b: &&u8| b.is_ascii_alphanumeric() || b"+-.".contains(b);
                    at += bytes[at..].iter().take_while(in_word).count();
                    if let Some(quoted) = quoted_word(&line[start..at]) {
                        self.text.extend([&line[copied..start], &quoted]);
                        copied = at;
                    }
                }
                _ => {}
            }
        }
        self.text.push_str(&line[copied..at]);
        self.at = at;
        ended
    }
}

fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

fn quoted_word(word: &str) -> Option<String> {
    if matches!(word, "NaN" | "Infinity" | "-Infinity") {
        return Some(format!("\"{NOT_FINITE}{word}\""));
    }
    let is_integer = || word.bytes().skip(1).all(|byte| byte.is_ascii_digit());
    (word.len() >= 19 && is_integer() && word.parse::<i64>().is_err())
        .then(|| format!("\"{word}\""))
}

fn not_json(line: u64, problem: &str) -> pennon::Error {
    invalid(format!("line {line}: {problem}; correct it, or leave it out with --skip-lines {line}"))
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Parsed<D::Error> {
        deserializer.deserialize_any(Parser)
    }
}

struct Parser;
type Parsed<E> = std::result::Result<Json, E>;

impl<'de> Visitor<'de> for Parser {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Parsed<E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Parsed<E> {
        Ok(Json::Typed(Value::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Parsed<E> {
        Ok(Json::Typed(Value::Integer(value)))
    }

    fn visit_u64<E: serde::de::Error>(self, value: u64) -> Parsed<E> {
        self.visit_i64(value.try_into().map_err(E::custom)?)
    }

    fn visit_f64<E>(self, value: f64) -> Parsed<E> {
        Ok(Json::Typed(Value::Float(value)))
    }

    fn visit_str<E>(self, text: &str) -> Parsed<E> {
        let not_finite = text.strip_prefix(NOT_FINITE).and_then(|word| word.parse().ok());
        Ok(not_finite.map_or_else(|| Json::Text(text.into()), |f| Json::Typed(Value::Float(f))))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Parsed<A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Parsed<A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = object.next_entry()? {
            entries.push(entry);
        }
        Ok(Json::Object(entries))
    }
}

impl serde::Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Typed(Value::Bool(value)) => out.serialize_bool(*value),
            Self::Typed(Value::Integer(value)) => out.serialize_i64(*value),
            Self::Typed(Value::Float(value)) => out.serialize_f64(*value),
            Self::Null | Self::Typed(_) => out.serialize_unit(),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items),
            Self::Object(entries) => {
                out.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}
