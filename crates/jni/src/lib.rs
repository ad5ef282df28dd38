//! The native half of the Spark connector: what its package `pennon.spark.bridge` calls.
//!
//! Requests and replies are JSON, and rows cross as `ArrowArray`s of the Arrow C Data Interface.
//! Every error and panic becomes a `PennonException`.

mod alter;
mod arrays;
mod columns;
mod condition;
mod declare;
mod exception;
mod from_spark;
mod indices;
mod literals;
mod namespace;
mod natives;
mod options;
mod properties;
mod reader;
mod references;
mod request;
mod row_edits;
mod search;
mod settings;
mod spark_types;
mod stream;
mod table;
mod to_spark;
mod upkeep;
mod write_job;
mod writer;

use pennon::{Error, ErrorKind, Result};
use serde::{Serialize, de::DeserializeOwned};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// The error shows no part of the request, which may hold secrets.
fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        invalid(format!("a request is unknown or malformed at byte {}", error.column()))
    })
}

fn encode(reply: &impl Serialize) -> Result<String> {
    serde_json::to_string(reply).map_err(|error| Error::caused_by(ErrorKind::Invalid, error))
}
