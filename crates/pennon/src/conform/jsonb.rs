//! Lance's binary form of one JSON value. All numbers in it are big-endian.
//!
//! ```text
//! container  u32 kind | count, an entry for each child, then each child's bytes
//!            array: the items; object: all keys in byte order, then their values;
//!            scalar: one child and a count of 0, at the top only
//! entry      u32 type | length of the child's bytes
//! number     a tag byte, then as few bytes as hold the value
//! ```

use std::fmt::{self, Write};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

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

pub(super) fn encode(text: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    parser.disable_recursion_limit(); // `Encoder` has its own.
    let value = Encoder { depth: 0 }.deserialize(&mut parser)?;
    parser.end()?;
    if value.kind == CONTAINER {
        return Ok(value.bytes);
    }
    container(SCALAR, &[value]).map(|scalar| scalar.bytes)
}

struct Encoded {
    kind: u32,
    bytes: Vec<u8>,
}

/// The check of its size covers the children's lengths, and the count in `header`.
fn container<E: de::Error>(header: u32, children: &[Encoded]) -> Result<Encoded, E> {
    let size = 4 + children.iter().map(|child| 4 + child.bytes.len()).sum::<usize>();
    if size > LENGTH_BITS as usize {
        return Err(E::custom("a JSON value may not exceed 256 MiB"));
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

#[derive(Clone, Copy)]
struct Encoder {
    /// The containers around the value.
    depth: usize,
}

impl Encoder {
    fn for_children<E: de::Error>(self) -> Result<Self, E> {
        match self.depth {
            MAX_DEPTH => Err(E::custom(format_args!("nesting is limited to {MAX_DEPTH} levels"))),
            depth => Ok(Self { depth: depth + 1 }),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Encoder {
    type Value = Encoded;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Encoded, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Encoder {
    type Value = Encoded;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Encoded, E> {
        Ok(Encoded { kind: NULL, bytes: Vec::new() })
    }

    fn visit_bool<E>(self, value: bool) -> Result<Encoded, E> {
        Ok(Encoded { kind: if value { TRUE } else { FALSE }, bytes: Vec::new() })
    }

    fn visit_u64<E>(self, value: u64) -> Result<Encoded, E> {
        Ok(match value {
            0 => Encoded { kind: NUMBER, bytes: vec![ZERO] },
            _ => number(UNSIGNED, value, 64 - value.leading_zeros()),
        })
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Encoded, E> {
        match u64::try_from(value) {
            Ok(value) => self.visit_u64(value),
            Err(_) => Ok(number(SIGNED, value as u64, 65 - value.leading_ones())),
        }
    }

    fn visit_f64<E>(self, value: f64) -> Result<Encoded, E> {
        Ok(number(FLOAT, value.to_bits(), 64))
    }

    fn visit_str<E>(self, value: &str) -> Result<Encoded, E> {
        Ok(Encoded { kind: STRING, bytes: value.into() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Encoded, A::Error> {
        let child = self.for_children()?;
        let items = std::iter::from_fn(|| items.next_element_seed(child).transpose());
        let items = items.collect::<Result<Vec<Encoded>, _>>()?;
        container(ARRAY | items.len() as u32, &items)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Encoded, A::Error> {
        let child = self.for_children()?;
        let entries = std::iter::from_fn(|| entries.next_entry_seed(child, child).transpose());
        let mut entries = entries.collect::<Result<Vec<(Encoded, Encoded)>, _>>()?;
        entries.sort_by(|a, b| a.0.bytes.cmp(&b.0.bytes));
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].0.bytes == pair[1].0.bytes) {
            let key = String::from_utf8_lossy(&pair[0].0.bytes);
            return Err(de::Error::custom(format!("the key {key:?} appears twice")));
        }
        let header = OBJECT | entries.len() as u32;
        let (mut children, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        children.extend(values);
        container(header, &children)
    }
}

/// Appends the value as compact text.
pub(super) fn decode(bytes: &[u8], text: &mut String) -> Result<(), Error> {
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
fn signed(bytes: &[u8]) -> arrow_buffer::i256 {
    let mut wide = [if bytes[0] >= 0x80 { 0xff } else { 0 }; 32];
    wide[32 - bytes.len()..].copy_from_slice(bytes);
    arrow_buffer::i256::from_be_bytes(wide)
}
