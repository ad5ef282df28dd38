//! `CompressiveEncoding` messages, to and from [`Codec`].

use std::sync::Arc;

use prost::{Message, Oneof, bytes::Bytes};

use super::{Codec, Frame, Scheme, fsst::Symbols};
use crate::{Error, Result};

type Nested = Option<Box<CodecMessage>>;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CodecMessage {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13")]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Flat(Width),
    #[prost(message, tag = "2")]
    Variable(Over),
    #[prost(message, tag = "3")]
    Constant(Constant),
    #[prost(message, tag = "4")]
    OutOfLine(OutOfLine),
    #[prost(message, tag = "5")]
    Inline(Width),
    #[prost(message, tag = "6")]
    Fsst(Fsst),
    #[prost(message, tag = "8")]
    Rle(Rle),
    #[prost(message, tag = "9")]
    Split(Over),
    #[prost(message, tag = "10")]
    General(General),
    #[prost(message, tag = "11")]
    FixedList(FixedList),
    #[prost(message, tag = "12")]
    FixedStruct(FixedStruct),
    #[prost(message, tag = "13")]
    VariableStruct(VariableStruct),
}

#[derive(Clone, PartialEq, Message)]
struct Width {
    #[prost(uint64, tag = "1")]
    bits: u64,
    #[prost(message, optional, tag = "2")]
    compression: Option<Compression>,
}

#[derive(Clone, PartialEq, Message)]
struct Over {
    #[prost(message, optional, boxed, tag = "1")]
    inner: Option<Box<CodecMessage>>,
    #[prost(message, optional, tag = "2")]
    compression: Option<Compression>,
}

#[derive(Clone, PartialEq, Message)]
struct Constant {
    #[prost(bytes = "vec", optional, tag = "1")]
    value: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
struct OutOfLine {
    #[prost(uint64, tag = "1")]
    bits: u64,
    #[prost(message, optional, boxed, tag = "3")]
    packed: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
struct Fsst {
    #[prost(bytes = "bytes", tag = "1")]
    table: Bytes,
    #[prost(message, optional, boxed, tag = "2")]
    inner: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
struct Rle {
    #[prost(message, optional, boxed, tag = "1")]
    values: Option<Box<CodecMessage>>,
    #[prost(message, optional, boxed, tag = "2")]
    lengths: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
struct Compression {
    #[prost(int32, tag = "1")]
    scheme: i32,
}

#[derive(Clone, PartialEq, Message)]
struct General {
    #[prost(message, optional, tag = "1")]
    compression: Option<Compression>,
    #[prost(message, optional, boxed, tag = "3")]
    inner: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
struct FixedList {
    #[prost(uint64, tag = "1")]
    size: u64,
    #[prost(message, optional, boxed, tag = "2")]
    item: Option<Box<CodecMessage>>,
    #[prost(bool, tag = "3")]
    nulls: bool,
}

#[derive(Clone, PartialEq, Message)]
struct FixedStruct {
    #[prost(uint64, repeated, tag = "1")]
    bits: Vec<u64>,
    #[prost(message, optional, boxed, tag = "2")]
    rows: Option<Box<CodecMessage>>,
}

#[derive(Clone, PartialEq, Message)]
struct VariableStruct {
    #[prost(message, repeated, tag = "1")]
    fields: Vec<StructField>,
}

#[derive(Clone, PartialEq, Message)]
struct StructField {
    #[prost(message, optional, boxed, tag = "1")]
    codec: Option<Box<CodecMessage>>,
    #[prost(uint64, optional, tag = "2")]
    value_bits: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    length_bits: Option<u64>,
}

fn unknown(what: &str) -> Error {
    Error::unsupported(format!("a page uses {what}, which file versions 2.1 and 2.2 do not have"))
}

/// A positive number of bits as bytes.
fn bytes(bits: u64) -> Result<usize> {
    let whole = bits > 0 && bits.is_multiple_of(8) && bits < 1 << 34;
    whole.then_some((bits / 8) as usize).ok_or_else(|| unknown(&format!("values of {bits} bits")))
}

fn one_of(width: usize, widths: &[usize]) -> Result<usize> {
    widths.contains(&width).then_some(width).ok_or_else(|| unknown("words of this width"))
}

impl Frame {
    pub fn parse(value_bits: Option<u64>, length_bits: Option<u64>) -> Result<Self> {
        match (value_bits, length_bits) {
            (Some(bits), None) => Ok(Self::Fixed(bytes(bits)?)),
            (None, Some(bits)) => Ok(Self::Prefixed(one_of(bytes(bits)?, &[4, 8])?)),
            _ => Err(Error::corrupt("zipped values have no width")),
        }
    }

    /// The bits of a value and the bits of a length, of which one is set.
    pub fn bits(self) -> (Option<u64>, Option<u64>) {
        match self {
            Self::Fixed(width) => (Some(8 * width as u64), None),
            Self::Prefixed(width) => (None, Some(8 * width as u64)),
        }
    }
}

fn kind(message: Nested) -> Result<Kind> {
    message.and_then(|message| message.kind).ok_or_else(|| unknown("a codec"))
}

fn flat_bits(message: Nested) -> Result<u64> {
    match kind(message)? {
        Kind::Flat(Width { bits, compression: None }) => Ok(bits),
        _ => Err(unknown("a codec in place of flat values")),
    }
}

impl Codec {
    pub fn parse(message: Option<CodecMessage>) -> Result<Self> {
        Self::of_kind(message.and_then(|message| message.kind).ok_or_else(|| unknown("a codec"))?)
    }

    fn of_kind(message: Kind) -> Result<Self> {
        const WORDS: &[usize] = &[1, 2, 4, 8];
        let nested = |message| Self::of_kind(kind(message)?);
        let flat = |message, widths| one_of(bytes(flat_bits(message)?)?, widths);
        Ok(match message {
            Kind::Flat(Width { bits: 1, compression: None }) => Self::Bits,
            Kind::Flat(Width { bits, compression: None }) => Self::Flat(bytes(bits)?),
            Kind::Variable(Over { inner, compression: None }) => {
                Self::Variable(flat(inner, &[4, 8])?)
            }
            Kind::Constant(Constant { value: None }) => Self::Nothing,
            Kind::Inline(Width { bits, compression: None }) => {
                Self::Packed(one_of(bytes(bits)?, WORDS)?)
            }
            Kind::OutOfLine(OutOfLine { bits, packed }) => Self::PackedTo {
                width: one_of(bytes(bits)?, WORDS)?,
                bits: flat_bits(packed)?.min(65) as usize,
            },
            Kind::Fsst(Fsst { table, inner }) => match (Symbols::parse(&table)?, nested(inner)?) {
                (Some(symbols), Self::Variable(width)) => Self::Fsst(Arc::new(symbols), width),
                (None, plain @ Self::Variable(_)) => plain,
                _ => return Err(unknown("FSST over another codec")),
            },
            Kind::Rle(Rle { values, lengths }) => {
                flat(lengths, &[1])?;
                Self::Rle(flat(values, WORDS)?)
            }
            Kind::Split(Over { inner, compression: None }) => Self::Split(flat(inner, &[4, 8])?),
            Kind::General(General { compression, inner }) => {
                let scheme = match compression.map(|compression| compression.scheme) {
                    Some(1) => Scheme::Lz4,
                    Some(2) => Scheme::Zstd,
                    _ => return Err(unknown("a compression scheme")),
                };
                match nested(inner)? {
                    Self::General(..) => return Err(unknown("compression within compression")),
                    inner => Self::General(scheme, Box::new(inner)),
                }
            }
            Kind::FixedList(FixedList { size: size @ 1..0x8000_0000, item, nulls }) => {
                Self::FixedList { size: size as usize, nulls, item: Box::new(nested(item)?) }
            }
            Kind::FixedStruct(FixedStruct { bits, .. }) => {
                let field =
                    |bits| bytes(bits).map(|width| (Self::Flat(width), Frame::Fixed(width)));
                Self::Struct(bits.into_iter().map(field).collect::<Result<_>>()?)
            }
            Kind::VariableStruct(VariableStruct { fields }) => {
                let field = |field: StructField| {
                    Ok((nested(field.codec)?, Frame::parse(field.value_bits, field.length_bits)?))
                };
                Self::Struct(fields.into_iter().map(field).collect::<Result<_>>()?)
            }
            _ => return Err(unknown("a form of a codec")),
        })
    }

    pub fn message(&self) -> CodecMessage {
        let width = |bits: usize| Width { bits: bits as u64, compression: None };
        let nested = |codec: &Self| Some(Box::new(codec.message()));
        let flat = |bytes: usize| nested(&Self::Flat(bytes));
        let kind = match self {
            Self::Bits => Kind::Flat(width(1)),
            Self::Flat(bytes) => Kind::Flat(width(8 * bytes)),
            Self::Variable(bytes) => {
                Kind::Variable(Over { inner: flat(*bytes), compression: None })
            }
            Self::Nothing => Kind::Constant(Constant { value: None }),
            Self::Packed(bytes) => Kind::Inline(width(8 * bytes)),
            Self::PackedTo { width: bytes, bits } => Kind::OutOfLine(OutOfLine {
                bits: 8 * *bytes as u64,
                packed: Some(Box::new(CodecMessage { kind: Some(Kind::Flat(width(*bits))) })),
            }),
            Self::Rle(bytes) => Kind::Rle(Rle { values: flat(*bytes), lengths: flat(1) }),
            Self::Split(bytes) => Kind::Split(Over { inner: flat(*bytes), compression: None }),
            Self::Fsst(symbols, bytes) => Kind::Fsst(Fsst {
                table: symbols.table().into(),
                inner: nested(&Self::Variable(*bytes)),
            }),
            Self::General(scheme, inner) => Kind::General(General {
                compression: Some(Compression { scheme: *scheme as i32 }),
                inner: nested(inner),
            }),
            Self::FixedList { size, nulls, item } => {
                Kind::FixedList(FixedList { size: *size as u64, item: nested(item), nulls: *nulls })
            }
            Self::Struct(fields) => {
                match fields.iter().map(|field| field.1.bits().0).collect::<Option<Vec<_>>>() {
                    Some(bits) => Kind::FixedStruct(FixedStruct {
                        rows: flat(bits.iter().sum::<u64>() as usize / 8),
                        bits,
                    }),
                    None => {
                        let field = |(codec, frame): &(Self, Frame)| {
                            let (value_bits, length_bits) = frame.bits();
                            StructField { codec: nested(codec), value_bits, length_bits }
                        };
                        Kind::VariableStruct(VariableStruct {
                            fields: fields.iter().map(field).collect(),
                        })
                    }
                }
            }
        };
        CodecMessage { kind: Some(kind) }
    }
}
