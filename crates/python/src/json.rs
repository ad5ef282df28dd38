//! What describes fragments, schemas, transactions and segments crosses as JSON.

use pennon::{Error, ErrorKind};

pub(crate) fn json<T>(converted: serde_json::Result<T>) -> pennon::Result<T> {
    converted.map_err(|error| Error::caused_by(ErrorKind::Invalid, error).within("a description"))
}
