//! Storage for Pennon: a local disk, memory, or an object store, behind one synchronous interface.
//!
//! A [`Store`] is a root; paths below it are `/`-separated and never percent-encoded. Files are
//! written once and never changed in place.
//!
//! **Durability.** A finished [`Writer`], [`Store::put`] and [`Store::put_if_absent`] have synced
//! the file's contents and any directory they had to make. The file's *name* survives a power cut
//! only after [`Store::sync_dir`] on its directory, so that one sync can serve many files.

mod backend;
#[cfg(feature = "cloud")]
mod cloud;
mod error;
mod faults;
mod file;
mod interrupt;
mod local;
mod location;
mod memory;
mod options;
mod per_process;
mod renewal;
mod stats;
mod store;
mod writer;

pub use bytes::Bytes;
pub use error::{Error, ErrorKind, Result};
pub use faults::{Fault, FaultyStore};
pub use file::{File, filled, read_ranges};
pub use interrupt::{interrupted_for, set_interrupt_check};
pub use local::sys::prefault;
pub use options::StorageOptions;
pub use per_process::PerProcess;
pub use renewal::{EXPIRY_OPTION, RENEWAL_OPTION, Renewer, set_renewer};
pub use stats::{IoStats, process_stats};
pub use store::{Entry, Store};
pub use writer::Writer;
