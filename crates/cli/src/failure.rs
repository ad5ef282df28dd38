//! The error for bad input, and the exit code of each kind of error.

use pennon::{Error, ErrorKind};

/// The exit code of a failure, and its name in `--json` output. Clap's own is 2.
pub(crate) fn classify(kind: ErrorKind) -> (u8, &'static str) {
    use ErrorKind::*;
    match kind {
        NotFound => (3, "not_found"),
        Invalid | SchemaMismatch | OutOfRange | Input => (4, "invalid"),
        AlreadyExists | Conflict | RetryableConflict => (5, "conflict"),
        Corrupt => (6, "damaged"),
        Unsupported => (7, "unsupported"),
        Unconfirmed => (8, "unconfirmed"),
        Interrupted => (130, "interrupted"),
        _ => (1, "failed"),
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
