//! One Lance file: Arrow to bytes and back.
//!
//! This crate does no I/O and starts no threads. A reader pulls bytes from a [`Source`], and a
//! writer hands out jobs to run and bytes to append. It is an internal part of `pennon`.

#![allow(dead_code, unused_imports)]

mod bytes;
mod container;
mod error;
mod lazy;
mod page {
    #[derive(Debug)]
    pub struct Layout;
}
pub mod schema;
mod skeleton;
mod source;
mod v2_0;
mod version;

pub use container::{FileReader, checksum};
pub use error::{Error, ErrorKind, Result};
pub use schema::{Field, Schema};
pub use skeleton::*;
pub use source::{Fetched, Source};
pub use version::FileVersion;
