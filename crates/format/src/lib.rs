//! One Lance file: Arrow to bytes and back.
//!
//! This crate does no I/O and starts no threads. A reader pulls bytes from a [`Source`], and a
//! writer hands out jobs to run and bytes to append. It is an internal part of `pennon`.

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
pub use container::{FileReader, checksum};
pub use decode::{Column, Decoder, Rows};
pub use encode::{EncodedPages, FileWriter, PageJob, WriterOptions};
pub use error::{Error, ErrorKind, Result};
pub use schema::{Field, Schema};
pub use sizes::Sizes;
pub use source::{Fetched, Source};
pub use version::FileVersion;
pub use zones::Zones;
