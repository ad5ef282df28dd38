//! The crate's one error type.

use std::fmt;

/// What went wrong, for callers that act on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The file's bytes break the format or fail their checksum.
    Corrupt,
    /// The file or the data is valid, but uses something that is not implemented.
    Unsupported,
    /// The caller's data or request is wrong.
    Invalid,
    /// The rows asked for do not fit one Arrow array; ask for fewer.
    Overflow,
    /// The [`Source`](crate::Source) failed; its error is the `source` of this one.
    Io,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An error with a kind and a message. Boxed, so that results stay small on hot paths.
#[derive(Debug)]
pub struct Error(Box<(ErrorKind, String, Option<Cause>)>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into(), None)))
    }

    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn io(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self(Box::new((ErrorKind::Io, cause.to_string(), Some(Box::new(cause)))))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Says where it happened, ahead of the message.
    #[cold]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.1 = format!("{place}: {}", self.0.1);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.2.as_deref().map(|cause| cause as _)
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        match error {
            arrow_schema::ArrowError::OffsetOverflowError(_)
            | arrow_schema::ArrowError::DictionaryKeyOverflowError => {
                Self::new(ErrorKind::Overflow, error.to_string())
            }
            _ => Self::corrupt(error.to_string()),
        }
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::corrupt(error.to_string())
    }
}
