//! The protobuf messages that describe a 2.0 page.

use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct ArrayEncoding {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 11")]
    pub kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Kind {
    #[prost(message, tag = "1")]
    Flat(Flat),
    #[prost(message, tag = "2")]
    Nullable(Nullable),
    #[prost(message, tag = "3")]
    FixedSizeList(FixedSizeList),
    #[prost(message, tag = "4")]
    List(Offsets),
    #[prost(message, tag = "5")]
    Struct(()),
    #[prost(message, tag = "6")]
    Binary(Binary),
    #[prost(message, tag = "7")]
    Dictionary(Dictionary),
    #[prost(message, tag = "8")]
    Fsst(Fsst),
    #[prost(message, tag = "9")]
    PackedStruct(PackedStruct),
    #[prost(message, tag = "11")]
    FixedSizeBinary(FixedSizeBinary),
}

impl From<Kind> for ArrayEncoding {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl Kind {
    pub fn inner(self) -> Option<Box<ArrayEncoding>> {
        Some(Box::new(self.into()))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct BufferName {
    #[prost(uint32, tag = "1")]
    pub index: u32,
    /// 0 for a buffer of the page, the only kind that writers use.
    #[prost(int32, tag = "2")]
    pub scope: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Flat {
    #[prost(uint64, tag = "1")]
    pub bits: u64,
    #[prost(message, optional, tag = "2")]
    pub buffer: Option<BufferName>,
    #[prost(message, optional, tag = "3")]
    pub compression: Option<Compression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Compression {
    #[prost(string, tag = "1")]
    pub scheme: String,
}

/// Exactly one of the three is set.
#[derive(Clone, PartialEq, Message)]
pub struct Nullable {
    #[prost(message, optional, tag = "1")]
    pub none: Option<NoNulls>,
    #[prost(message, optional, tag = "2")]
    pub some: Option<SomeNulls>,
    #[prost(message, optional, tag = "3")]
    pub all: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NoNulls {
    #[prost(message, optional, boxed, tag = "1")]
    pub values: Option<Box<ArrayEncoding>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SomeNulls {
    #[prost(message, optional, boxed, tag = "1")]
    pub validity: Option<Box<ArrayEncoding>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub values: Option<Box<ArrayEncoding>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FixedSizeList {
    #[prost(uint32, tag = "1")]
    pub width: u32,
    #[prost(message, optional, boxed, tag = "2")]
    pub items: Option<Box<ArrayEncoding>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Offsets {
    #[prost(message, optional, boxed, tag = "1")]
    pub ends: Option<Box<ArrayEncoding>>,
    #[prost(uint64, tag = "2")]
    pub null_adjustment: u64,
    #[prost(uint64, tag = "3")]
    pub items: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Binary {
    #[prost(message, optional, boxed, tag = "1")]
    pub ends: Option<Box<ArrayEncoding>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub bytes: Option<Box<ArrayEncoding>>,
    #[prost(uint64, tag = "3")]
    pub null_adjustment: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dictionary {
    #[prost(message, optional, boxed, tag = "1")]
    pub keys: Option<Box<ArrayEncoding>>,
    #[prost(message, optional, boxed, tag = "2")]
    pub items: Option<Box<ArrayEncoding>>,
    #[prost(uint32, tag = "3")]
    pub count: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Fsst {
    #[prost(message, optional, boxed, tag = "1")]
    pub codes: Option<Box<ArrayEncoding>>,
    #[prost(bytes = "vec", tag = "2")]
    pub table: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PackedStruct {
    #[prost(message, repeated, tag = "1")]
    pub children: Vec<ArrayEncoding>,
    #[prost(message, optional, tag = "2")]
    pub buffer: Option<BufferName>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FixedSizeBinary {
    #[prost(message, optional, boxed, tag = "1")]
    pub bytes: Option<Box<ArrayEncoding>>,
    #[prost(uint32, tag = "2")]
    pub width: u32,
}
