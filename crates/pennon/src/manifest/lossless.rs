//! Protobuf messages that keep the fields they do not know.
//!
//! Every commit rewrites the whole manifest. Derived messages would strip whatever a newer
//! writer had put into it, so these carry unknown fields along as bytes.

use std::collections::BTreeMap;

use prost::bytes::{Buf, BufMut, Bytes};
use prost::encoding::{self as wire, DecodeContext, WireType};
use prost::{DecodeError, Message};

pub(crate) type Merged = Result<(), DecodeError>;

/// A Rust type that stands for one kind of protobuf field.
pub(crate) trait Member {
    fn put(&self, tag: u32, out: &mut impl BufMut);
    fn size(&self, tag: u32) -> usize;
    fn merge(&mut self, kind: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged;
}

macro_rules! scalars {
    ($($type:ty: $codec:ident),*) => {$(
        impl Member for $type {
            fn put(&self, tag: u32, out: &mut impl BufMut) {
                if *self != Self::default() {
                    wire::$codec::encode(tag, self, out);
                }
            }
            fn size(&self, tag: u32) -> usize {
                if *self == Self::default() { 0 } else { wire::$codec::encoded_len(tag, self) }
            }
            fn merge(&mut self, kind: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged {
                wire::$codec::merge(kind, self, from, depth)
            }
        }
    )*};
}
scalars!(bool: bool, u32: uint32, u64: uint64, String: string, Bytes: bytes);

// On the wire an optional scalar is a message's worth of presence, so prost's own `Message`
// impls for the scalar types must not be the ones that apply.
macro_rules! optionals {
    ($($type:ty: $codec:ident),*) => {$(
        impl Member for Option<$type> {
            fn put(&self, tag: u32, out: &mut impl BufMut) {
                self.iter().for_each(|value| wire::$codec::encode(tag, value, out));
            }
            fn size(&self, tag: u32) -> usize {
                self.as_ref().map_or(0, |value| wire::$codec::encoded_len(tag, value))
            }
            fn merge(&mut self, kind: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged {
                wire::$codec::merge(kind, self.get_or_insert_default(), from, depth)
            }
        }
    )*};
}
optionals!(i32: int32, u32: uint32, u64: uint64, String: string, Bytes: bytes);

macro_rules! maps {
    ($($type:ty: $codec:ident),*) => {$(
        impl Member for BTreeMap<String, $type> {
            fn put(&self, tag: u32, out: &mut impl BufMut) {
                use wire::{string as key, $codec as value};
                let (put, size) = (value::encode, value::encoded_len);
                wire::btree_map::encode(key::encode, key::encoded_len, put, size, tag, self, out);
            }
            fn size(&self, tag: u32) -> usize {
                let (key, value) = (wire::string::encoded_len, wire::$codec::encoded_len);
                wire::btree_map::encoded_len(key, value, tag, self)
            }
            fn merge(&mut self, _: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged {
                wire::btree_map::merge(wire::string::merge, wire::$codec::merge, self, from, depth)
            }
        }
    )*};
}
maps!(String: string, Vec<u8>: bytes);

impl Member for Vec<i32> {
    fn put(&self, tag: u32, out: &mut impl BufMut) {
        wire::int32::encode_packed(tag, self, out);
    }
    fn size(&self, tag: u32) -> usize {
        wire::int32::encoded_len_packed(tag, self)
    }
    fn merge(&mut self, kind: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged {
        // A packed list begins with its byte length, which for small ids is its count.
        self.reserve(from.chunk().first().map_or(0, |&length| usize::from(length)));
        wire::int32::merge_repeated(kind, self, from, depth)
    }
}

/// A message that can be a field of a lossless one.
pub(crate) trait Nested: Message + Default {}

impl Nested for pennon_format::schema::FieldMessage {}

impl<M: Nested> Member for Option<M> {
    fn put(&self, tag: u32, out: &mut impl BufMut) {
        self.iter().for_each(|value| wire::message::encode(tag, value, out));
    }
    fn size(&self, tag: u32) -> usize {
        self.as_ref().map_or(0, |value| wire::message::encoded_len(tag, value))
    }
    fn merge(&mut self, kind: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged {
        wire::message::merge(kind, self.get_or_insert_default(), from, depth)
    }
}

impl<M: Nested> Member for Vec<M> {
    fn put(&self, tag: u32, out: &mut impl BufMut) {
        wire::message::encode_repeated(tag, self, out);
    }
    fn size(&self, tag: u32) -> usize {
        wire::message::encoded_len_repeated(tag, self)
    }
    fn merge(&mut self, kind: WireType, from: &mut impl Buf, depth: DecodeContext) -> Merged {
        if self.is_empty() {
            self.reserve_exact(1); // Most fragments have one file.
        }
        wire::message::merge_repeated(kind, self, from, depth)
    }
}

/// Moves one field of no known meaning to the end of `kept`.
pub(crate) fn keep(
    kept: &mut Vec<u8>,
    (tag, kind): (u32, WireType),
    from: &mut impl Buf,
    depth: DecodeContext,
) -> Merged {
    let mut ahead = from.chunk(); // Messages are always decoded from one piece of memory.
    wire::skip_field(kind, tag, &mut ahead, depth)?;
    let length = from.chunk().len() - ahead.len();
    wire::encode_key(tag, kind, kept);
    kept.extend_from_slice(&from.chunk()[..length]);
    from.advance(length);
    Ok(())
}

/// The number and the bytes of each field of a message that has a length, as far as it is sound.
pub(crate) fn parts(mut rest: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        loop {
            let (tag, kind) = wire::decode_key(&mut rest).ok()?;
            if kind == WireType::LengthDelimited {
                let length = wire::decode_varint(&mut rest).ok()?.try_into().ok()?;
                return Some((tag, rest.split_off(..length)?));
            }
            wire::skip_field(kind, tag, &mut rest, DecodeContext::default()).ok()?;
        }
    })
}

/// Declares a struct that is a protobuf message, from `tag => field` lines.
macro_rules! lossless {
    ($(#[$about:meta])* $open:vis struct $name:ident {
        $($(#[$note:meta])* $tag:literal => $shown:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Default, PartialEq)]
        $open struct $name {
            $($(#[$note])* $shown $field: $type,)*
            pub(crate) unknown: Vec<u8>,
        }

        const _: () = {
            use prost::bytes::{Buf, BufMut};
            use prost::encoding::{DecodeContext, WireType};
            use $crate::manifest::lossless::{Member, Merged, Nested, keep};

            impl Nested for $name {}

            impl prost::Message for $name {
                fn encode_raw(&self, out: &mut impl BufMut) {
                    $(Member::put(&self.$field, $tag, out);)*
                    out.put_slice(&self.unknown);
                }
                fn encoded_len(&self) -> usize {
                    self.unknown.len() $(+ Member::size(&self.$field, $tag))*
                }
                fn merge_field(
                    &mut self,
                    tag: u32,
                    kind: WireType,
                    from: &mut impl Buf,
                    depth: DecodeContext,
                ) -> Merged {
                    match tag {
                        $($tag => Member::merge(&mut self.$field, kind, from, depth),)*
                        _ => keep(&mut self.unknown, (tag, kind), from, depth),
                    }
                }
                fn clear(&mut self) {
                    *self = Self::default();
                }
            }
        };
    };
}
pub(crate) use lossless;
