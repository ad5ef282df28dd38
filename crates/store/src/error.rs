//! What can go wrong in a store, and where.

use std::{fmt, io};

/// The result of a storage call.
pub type Result<T> = std::result::Result<T, Error>;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such file.
    NotFound,
    /// Another writer has the name.
    AlreadyExists,
    /// A conditional write may or may not have happened: read the file to find out.
    OutcomeUnknown,
    /// The file is shorter than the range asked for.
    Truncated,
    /// The disk or the service refused access.
    PermissionDenied,
    /// A bad URI, path or option.
    InvalidInput,
    /// A scheme or a capability that this build or this store lacks.
    Unsupported,
    /// The check given to [`crate::set_interrupt_check`] asked to stop.
    Interrupted,
    /// Any other failure of the disk or the network.
    Io,
}

/// A failure, with the location it concerns. It never holds a secret.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    location: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), location: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn not_found() -> Self {
        Self::new(ErrorKind::NotFound, "no such file")
    }

    pub(crate) fn already_exists() -> Self {
        Self::new(ErrorKind::AlreadyExists, "the file already exists")
    }

    pub(crate) fn truncated(end: u64) -> Self {
        Self::new(ErrorKind::Truncated, format!("the file ends before byte {end}"))
    }

    pub(crate) fn at(mut self, location: impl Into<String>) -> Self {
        self.location = Some(location.into());
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the kind is [`ErrorKind::NotFound`].
    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{location}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                ErrorKind::PermissionDenied
            }
            _ => ErrorKind::Io,
        };
        Self::new(kind, error.to_string())
    }
}
