//! The `PageLayout` protobuf messages.

use prost::{Message, Oneof};

use crate::codec::CodecMessage;

#[derive(Clone, PartialEq, Message)]
pub struct PageLayout {
    #[prost(oneof = "LayoutKind", tags = "1, 2, 3, 4")]
    pub kind: Option<LayoutKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum LayoutKind {
    #[prost(message, tag = "1")]
    MiniBlock(MiniBlockLayout),
    #[prost(message, tag = "2")]
    Constant(ConstantLayout),
    #[prost(message, tag = "3")]
    FullZip(FullZipLayout),
    #[prost(message, tag = "4")]
    Blob(BlobLayout),
}

#[derive(Clone, PartialEq, Message)]
pub struct MiniBlockLayout {
    #[prost(message, optional, tag = "1")]
    pub rep: Option<CodecMessage>,
    #[prost(message, optional, tag = "2")]
    pub def: Option<CodecMessage>,
    #[prost(message, optional, tag = "3")]
    pub codec: Option<CodecMessage>,
    #[prost(message, optional, tag = "4")]
    pub dictionary: Option<CodecMessage>,
    #[prost(uint64, tag = "5")]
    pub dictionary_items: u64,
    #[prost(int32, repeated, tag = "6")]
    pub layers: Vec<i32>,
    #[prost(uint64, tag = "7")]
    pub value_buffers: u64,
    #[prost(uint32, tag = "8")]
    pub index_depth: u32,
    #[prost(uint64, tag = "9")]
    pub values: u64,
    #[prost(bool, tag = "10")]
    pub large_chunks: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct FullZipLayout {
    #[prost(uint32, tag = "1")]
    pub rep_bits: u32,
    #[prost(uint32, tag = "2")]
    pub def_bits: u32,
    #[prost(uint64, optional, tag = "3")]
    pub value_bits: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub length_bits: Option<u64>,
    #[prost(uint32, tag = "5")]
    pub entries: u32,
    #[prost(uint32, tag = "6")]
    pub values: u32,
    #[prost(message, optional, tag = "7")]
    pub codec: Option<CodecMessage>,
    #[prost(int32, repeated, tag = "8")]
    pub layers: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConstantLayout {
    #[prost(int32, repeated, tag = "5")]
    pub layers: Vec<i32>,
    #[prost(bytes = "vec", optional, tag = "6")]
    pub inline: Option<Vec<u8>>,
    #[prost(message, optional, tag = "7")]
    pub rep: Option<CodecMessage>,
    #[prost(message, optional, tag = "8")]
    pub def: Option<CodecMessage>,
    #[prost(uint64, tag = "9")]
    pub rep_count: u64,
    #[prost(uint64, tag = "10")]
    pub def_count: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlobLayout {
    #[prost(message, optional, boxed, tag = "1")]
    pub inner: Option<Box<PageLayout>>,
    #[prost(int32, repeated, tag = "2")]
    pub layers: Vec<i32>,
}

impl LayoutKind {
    pub fn into_bytes(self) -> Vec<u8> {
        PageLayout { kind: Some(self) }.encode_to_vec()
    }
}
