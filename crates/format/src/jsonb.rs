//! Lance's binary form of one JSON value. All numbers in it are big-endian.
//!
//! ```text
//! container  u32 kind | count, an entry for each child, then each child's bytes
//!            array: the items; object: all keys in byte order, then their values;
//!            scalar: one child and a count of 0, at the top only
//! entry      u32 type | length of the child's bytes
//! number     a tag byte, then as few bytes as hold the value;
//!            for a decimal, 8, 16 or 32 bytes of digits and then its scale
//! ```

use std::fmt::Write;

use arrow_buffer::i256;
use jiter::{Jiter, JiterError, Peek};

use crate::Error;

const ARRAY: u32 = 0x8000_0000;
const OBJECT: u32 = 0x4000_0000;
const SCALAR: u32 = 0x2000_0000;
const COUNT_BITS: u32 = 0x1fff_ffff;

const NULL: u32 = 0;
const STRING: u32 = 0x1000_0000;
const NUMBER: u32 = 0x2000_0000;
const FALSE: u32 = 0x3000_0000;
const TRUE: u32 = 0x4000_0000;
const CONTAINER: u32 = 0x5000_0000;
const LENGTH_BITS: u32 = 0x0fff_ffff;

const ZERO: u8 = 0x00;
const NOT_FINITE: [u8; 3] = [0x10, 0x20, 0x30];
const SIGNED: u8 = 0x40;
const UNSIGNED: u8 = 0x50;
const FLOAT: u8 = 0x60;
const DECIMAL: u8 = 0x70;

/// How many arrays and objects may lie within each other in text that is stored.
const MAX_DEPTH: usize = 128;
/// Other writers have no limit, so reads allow more.
const MAX_STORED_DEPTH: usize = 2 * MAX_DEPTH;

/// The most digits that a decimal holds.
const MAX_DIGITS: usize = 76;

/// Why a text cannot be stored.
#[derive(Debug)]
pub struct Refusal(pub String);

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Self {
        Self(format!("not valid JSON: {error}"))
    }
}

pub fn encode(text: &[u8]) -> Result<Vec<u8>, Refusal> {
    let mut parser = Jiter::new(text);
    let first = parser.peek()?;
    let value = encode_value(&mut parser, first, 0)?;
    parser.finish()?;
    if value.kind == CONTAINER {
        return Ok(value.bytes);
    }
    container(SCALAR, &[value]).map(|scalar| scalar.bytes)
}

struct Encoded {
    kind: u32,
    bytes: Vec<u8>,
}

fn string(text: &str) -> Encoded {
    Encoded { kind: STRING, bytes: text.into() }
}

/// `depth` counts the containers around the value.
fn encode_value(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Encoded, Refusal> {
    let bare = |kind| Encoded { kind, bytes: Vec::new() };
    match next {
        Peek::Null => Ok(parser.known_null().map(|()| bare(NULL))?),
        Peek::True | Peek::False => Ok(bare(if parser.known_bool(next)? { TRUE } else { FALSE })),
        Peek::String => Ok(string(parser.known_str()?)),
        Peek::Array | Peek::Object if depth == MAX_DEPTH => {
            Err(Refusal(format!("JSON nesting is limited to {MAX_DEPTH} levels")))
        }
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), parser.known_array()?);
            while let Some(item) = next {
                items.push(encode_value(parser, item, depth + 1)?);
                next = parser.array_step()?;
            }
            container(ARRAY | items.len() as u32, &items)
        }
        Peek::Object => {
            let (mut entries, mut next) = (Vec::new(), parser.known_object()?.map(string));
            while let Some(key) = next {
                let value = parser.peek()?;
                entries.push((key, encode_value(parser, value, depth + 1)?));
                next = parser.next_key()?.map(string);
            }
            object(entries)
        }
        _ => encode_number(&String::from_utf8_lossy(parser.known_number_bytes(next)?)),
    }
}

fn object(mut entries: Vec<(Encoded, Encoded)>) -> Result<Encoded, Refusal> {
    entries.sort_by(|a, b| a.0.bytes.cmp(&b.0.bytes));
    if let Some(pair) = entries.windows(2).find(|pair| pair[0].0.bytes == pair[1].0.bytes) {
        let key = String::from_utf8_lossy(&pair[0].0.bytes);
        return Err(Refusal(format!("not valid JSON: the key {key:?} appears twice")));
    }
    let header = OBJECT | entries.len() as u32;
    let (mut children, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    children.extend(values);
    container(header, &children)
}

/// The check of its size covers the children's lengths, and the count in `header`.
fn container(header: u32, children: &[Encoded]) -> Result<Encoded, Refusal> {
    let size = 4 + children.iter().map(|child| 4 + child.bytes.len()).sum::<usize>();
    if size > LENGTH_BITS as usize {
        return Err(Refusal("a JSON value may not exceed 256 MiB".into()));
    }
    let mut bytes = Vec::with_capacity(size);
    bytes.extend(header.to_be_bytes());
    bytes.extend(children.iter().flat_map(|c| (c.kind | c.bytes.len() as u32).to_be_bytes()));
    children.iter().for_each(|child| bytes.extend_from_slice(&child.bytes));
    Ok(Encoded { kind: CONTAINER, bytes })
}

/// A tag and the low bytes of `bits`: 1, 2, 4 or 8 of them, enough for `significant` bits.
fn number(tag: u8, bits: u64, significant: u32) -> Encoded {
    let width = significant.div_ceil(8).next_power_of_two() as usize;
    Encoded { kind: NUMBER, bytes: [&[tag], &bits.to_be_bytes()[8 - width..]].concat() }
}

/// The first of an integer, a double and a decimal that is read back as the same number.
fn encode_number(text: &str) -> Result<Encoded, Refusal> {
    match (text.parse::<u64>(), text.parse::<i64>()) {
        (Ok(0), _) => return Ok(Encoded { kind: NUMBER, bytes: vec![ZERO] }),
        (Ok(value), _) => return Ok(number(UNSIGNED, value, 64 - value.leading_zeros())),
        (_, Ok(value @ ..0)) => return Ok(number(SIGNED, value as u64, 65 - value.leading_ones())),
        _ => {}
    }
    let double = text.parse().unwrap_or(f64::NAN);
    // A long integer stays one, which a double would spell with an exponent.
    let is_long_integer = double != 0.0 && !text.contains(['.', 'e', 'E']);
    let is_short = text.len() <= 15 && double.is_normal();
    if !is_long_integer && double.is_finite() && (is_short || spells(text, double)) {
        return Ok(number(FLOAT, double.to_bits(), 64));
    }
    decimal(text).ok_or_else(|| {
        let shown: String = text.chars().take(40).collect();
        Refusal(format!(
            "the JSON number {shown} would lose digits, as it is no double and needs more than \
             {MAX_DIGITS}; put it in quotes"
        ))
    })
}

/// Whether `text` is the very number that `double` is printed as.
fn spells(text: &str, double: f64) -> bool {
    significand(text) == significand(&serde_json::Value::from(double).to_string())
}

/// A number's digits without the zeros at either end, and the power of ten of the last.
fn significand(text: &str) -> Option<(String, i64)> {
    let (plain, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    let all = [whole, fraction].concat();
    let all = all.trim_start_matches(['-', '0']);
    match all.trim_end_matches('0') {
        "" => Some((String::new(), 0)),
        digits => {
            let shift = (all.len() - digits.len()) as i64 - fraction.len() as i64;
            Some((digits.into(), i64::from(exponent.parse::<i32>().ok()?) + shift))
        }
    }
}

fn decimal(text: &str) -> Option<Encoded> {
    let (digits, power) = significand(text)?;
    let (zeros, scale) = (power.max(0) as usize, (-power).max(0) as usize);
    let precision = Some(scale.max(digits.len() + zeros)).filter(|&all| all <= MAX_DIGITS)?;
    let sign = if text.starts_with('-') { "-" } else { "" };
    let value: i256 = format!("{sign}{digits}{}", "0".repeat(zeros)).parse().ok()?;
    let width = match precision {
        ..=18 => 8,
        19..=38 => 16,
        _ => 32,
    };
    let bytes = [&[DECIMAL], &value.to_be_bytes()[32 - width..], &[scale as u8]].concat();
    Some(Encoded { kind: NUMBER, bytes })
}

/// Appends the value as compact text.
pub fn decode(bytes: &[u8], text: &mut String) -> Result<(), Error> {
    let mut depth = 0;
    write_container(bytes, text, &mut depth).ok_or_else(|| match depth {
        MAX_STORED_DEPTH => {
            Error::unsupported(format!("JSON is read to {depth} levels of nesting"))
        }
        _ => Error::corrupt("damaged JSONB value"),
    })
}

/// A failure leaves `depth` where it happened.
fn write_container(bytes: &[u8], text: &mut String, depth: &mut usize) -> Option<()> {
    let (header, rest) = bytes.split_first_chunk().filter(|_| *depth < MAX_STORED_DEPTH)?;
    let header = u32::from_be_bytes(*header);
    let count = (header & COUNT_BITS) as usize;
    let (entries, brackets) = match header & !COUNT_BITS {
        SCALAR => (1, ["", ""]),
        ARRAY => (count, ["[", "]"]),
        OBJECT => (2 * count, ["{", "}"]),
        _ => return None,
    };
    let (entries, mut rest) = rest.split_at_checked(entries.checked_mul(4)?)?;
    let children = entries.as_chunks().0.iter().map(|entry| {
        let entry = u32::from_be_bytes(*entry);
        Some((entry & !LENGTH_BITS, rest.split_off(..(entry & LENGTH_BITS) as usize)?))
    });
    let children = children.collect::<Option<Vec<_>>>()?;
    let (keys, values) = children.split_at(if header & OBJECT == 0 { 0 } else { count });
    text.push_str(brackets[0]);
    for (index, (kind, bytes)) in values.iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        if let Some((_, key)) = keys.get(index) {
            write_value(STRING, key, text, depth)?;
            text.push(':');
        }
        write_value(*kind, bytes, text, depth)?;
    }
    text.push_str(brackets[1]);
    Some(())
}

fn write_value(kind: u32, bytes: &[u8], text: &mut String, depth: &mut usize) -> Option<()> {
    match kind {
        NULL => text.push_str("null"),
        FALSE => text.push_str("false"),
        TRUE => text.push_str("true"),
        STRING => text.push_str(&serde_json::to_string(str::from_utf8(bytes).ok()?).ok()?),
        NUMBER => write_number(bytes, text)?,
        CONTAINER => {
            *depth += 1;
            write_container(bytes, text, depth)?;
            *depth -= 1;
        }
        _ => return None,
    }
    Some(())
}

fn write_number(bytes: &[u8], text: &mut String) -> Option<()> {
    let (&tag, bytes) = bytes.split_first()?;
    match (tag, bytes.len()) {
        (ZERO, 0) => text.write_char('0'),
        (_, 0) if NOT_FINITE.contains(&tag) => text.write_str("null"),
        (SIGNED, 1 | 2 | 4 | 8) => write!(text, "{}", signed(bytes)),
        (UNSIGNED, 1 | 2 | 4 | 8) => {
            write!(text, "{}", bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        }
        (FLOAT, 8) => {
            write!(text, "{}", serde_json::Value::from(f64::from_be_bytes(bytes.try_into().ok()?)))
        }
        // The digits, a precision in the older forms, and the scale.
        (DECIMAL, 9 | 17 | 18 | 33 | 34) => {
            let digits = signed(&bytes[..bytes.len() & !7]).to_string();
            let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
            let scale = usize::from(*bytes.last()?);
            let digits = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            write!(text, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
        }
        _ => return None,
    }
    .ok()
}

/// A two's complement integer of 1 to 32 bytes.
fn signed(bytes: &[u8]) -> i256 {
    let mut wide = [if bytes[0] >= 0x80 { 0xff } else { 0 }; 32];
    wide[32 - bytes.len()..].copy_from_slice(bytes);
    i256::from_be_bytes(wide)
}
