//! File version 2.0.
//!
//! Every field has a column of its own, parents ahead of their children. A struct's column is
//! empty, so a struct cannot be null. A list's column holds offsets into its child's rows. Each
//! page of a leaf is described by a tree of encodings, whose leaves name the page's buffers.

mod column;
mod encoding;
mod messages;
mod stored;
mod write;

pub(crate) use column::Column;
pub(crate) use messages::ArrayEncoding;
pub(crate) use write::encode;

/// A null v1 blob is one of size 0 at this position.
const NULL_BLOB_POSITION: u64 = 1;
