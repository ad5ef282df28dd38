//! One Lance file: Arrow to bytes and back.
//!
//! This crate does no I/O and starts no threads. A reader pulls bytes from a [`Source`], and a
//! writer hands out jobs to run and bytes to append. It is an internal part of `pennon`.
//!
//! | Module | Job |
//! |---|---|
//! | `schema` | Lance fields, their Arrow types, and the grammar of column paths |
//! | `container` | Footer, column and page lists, checksums |
//! | `page` | The layouts of 2.1 and 2.2: finding a row's bytes |
//! | `codec` | One file for each codec: encode, and decode some or all values |
//! | `decode` | Values and levels into the buffers of an Arrow array |
//! | `encode` | Arrow arrays into pages. `slots` alone knows views |
//! | `v2_0` | File version 2.0 |
//! | `jsonb` | The binary form of a JSON value |
//! | `zones` | Minimum, maximum and null count of every 8,192 rows |
//! | `limits`, `sizes` | The bounds that reader and writer share; the real bytes of Arrow rows |
//!
//! A file's tail is parsed once, a column's page list on first use, and a page's chunk table and
//! dictionary on first touch. A writer holds batches as slices until a field has 8 MiB. Nothing is
//! cast or concatenated on the way, so every Arrow form of the same values gives the same file.
//! Protobuf messages are written by hand beside their users, so a build needs no protoc.

#[cfg(target_endian = "big")]
compile_error!("Lance files hold Arrow's little-endian buffers as they are");
#[cfg(not(target_pointer_width = "64"))]
compile_error!("the 64-bit sizes and positions in Lance files are cast to usize throughout");

mod bytes;
mod codec;
mod container;
mod decode;
mod encode;
mod error;
pub mod jsonb;
mod lazy;
mod limits;
mod page;
pub mod schema;
mod simd;
mod sizes;
mod source;
mod v2_0;
mod version;
mod zones;

pub use codec::pack_bits;
pub use container::{ColumnLayout, FileLayout, FileReader, PageLayout, checksum};
pub use decode::{Column, Decoder, Rows};
pub use encode::{EncodedPages, FileWriter, PAGE_BYTES, PageJob, WriterOptions};
pub use error::{Error, ErrorKind, Result};
pub use schema::{Field, Schema};
pub use simd::vectorised;
pub use sizes::Sizes;
pub use source::{Fetched, Source};
pub use version::FileVersion;
pub use zones::Zones;
