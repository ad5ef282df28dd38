//! The container's protobuf messages. Fields numbered from 1000 are Pennon's own.

use std::collections::BTreeMap;

use prost::{Message, bytes::Bytes};

use crate::{Error, Result, schema::FieldMessage};

#[derive(Clone, PartialEq, Message)]
pub struct FileDescriptor {
    #[prost(message, optional, tag = "1")]
    pub schema: Option<FileSchema>,
    #[prost(uint64, tag = "2")]
    pub rows: u64,
    #[prost(btree_map = "string, message", tag = "1000")]
    pub attachments: BTreeMap<String, PrivateBuffer>,
}

/// A descriptor without the cost of parsing its schema.
#[derive(Clone, PartialEq, Message)]
pub struct Summary {
    #[prost(uint64, tag = "2")]
    pub rows: u64,
    #[prost(btree_map = "string, message", tag = "1000")]
    pub attachments: BTreeMap<String, PrivateBuffer>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileSchema {
    #[prost(message, repeated, tag = "1")]
    pub fields: Vec<FieldMessage>,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub metadata: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ColumnMetadata {
    #[prost(message, optional, tag = "1")]
    pub encoding: Option<Encoding>,
    #[prost(message, repeated, tag = "2")]
    pub pages: Vec<PageMetadata>,
    /// Of buffers that belong to no page, which no known encoding has.
    #[prost(uint64, repeated, tag = "3")]
    pub positions: Vec<u64>,
    #[prost(uint64, repeated, tag = "4")]
    pub sizes: Vec<u64>,
    #[prost(message, optional, tag = "1000")]
    pub zones: Option<PrivateBuffer>,
}

/// Bytes that only Pennon looks for.
#[derive(Clone, PartialEq, Message)]
pub struct PrivateBuffer {
    #[prost(uint64, tag = "1")]
    pub position: u64,
    #[prost(uint64, tag = "2")]
    pub len: u64,
    #[prost(fixed32, tag = "3")]
    pub checksum: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct PageMetadata {
    #[prost(uint64, repeated, tag = "1")]
    pub positions: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub sizes: Vec<u64>,
    #[prost(uint64, tag = "3")]
    pub rows: u64,
    #[prost(message, optional, tag = "4")]
    pub encoding: Option<Encoding>,
    #[prost(uint64, tag = "5")]
    pub first_row: u64,
    /// Two numbers per buffer: the bytes under each checksum (0 for a checksum per chunk), and
    /// the position of the checksums. Where one checksum covers the buffer, it stands in place
    /// of the position.
    #[prost(uint64, repeated, tag = "1000")]
    pub checksums: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Encoding {
    #[prost(message, optional, tag = "2")]
    direct: Option<Direct>,
}

#[derive(Clone, PartialEq, Message)]
struct Direct {
    #[prost(message, optional, tag = "1")]
    any: Option<Any>,
}

#[derive(Clone, PartialEq, Message)]
struct Any {
    #[prost(bytes = "bytes", tag = "1")]
    type_url: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

impl Encoding {
    pub fn wrap(type_url: &'static str, value: Vec<u8>) -> Option<Self> {
        let any = Any { type_url: type_url.into(), value: value.into() };
        Some(Self { direct: Some(Direct { any: Some(any) }) })
    }

    pub fn unwrap(encoding: Option<Self>) -> Result<Bytes> {
        let any = encoding.and_then(|encoding| encoding.direct?.any);
        Ok(any.ok_or_else(|| Error::corrupt("an encoding is missing or indirect"))?.value)
    }
}
