//! The library's one error type.

use std::fmt;

use arrow_schema::ArrowError;

/// What went wrong, for callers that act on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such table, version, tag or file.
    NotFound,
    /// The table, tag or index to be created is there already.
    AlreadyExists,
    /// An argument is wrong: an unknown column, a malformed filter.
    Invalid,
    /// The data given does not fit the table's schema.
    SchemaMismatch,
    /// A row index or address lies outside the table.
    OutOfRange,
    /// The table or the request needs something that is not implemented.
    Unsupported,
    /// Another writer made a change that this one cannot follow.
    Conflict,
    /// Another writer changed what this change was worked out from. Nothing was committed, and
    /// doing it again on the latest version may succeed.
    RetryableConflict,
    /// Storage failed just as a version was published, so it may or may not be there. Look at
    /// the table before doing the change again.
    Unconfirmed,
    /// Stored bytes break the format or fail their checksum.
    Corrupt,
    /// The rows asked for do not fit one Arrow array.
    Overflow,
    /// Storage failed.
    Io,
    /// The caller's own stream or function failed; its error is the `source` of this one.
    Input,
    /// The caller asked to stop: see [`CancelToken`](crate::CancelToken).
    Interrupted,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An error with a kind, and a message that says what failed and where.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Cause>,
}

/// The result of every fallible call in this library.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), cause: None }))
    }

    /// An error that has the message of `cause`, and keeps it as its `source`.
    #[cold]
    pub fn caused_by(kind: ErrorKind, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self(Box::new(Details { kind, message: cause.to_string(), cause: Some(cause) }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Says where it happened, ahead of the message.
    #[cold]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// Whether the table is at fault, rather than storage, access or a missing feature.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self.kind(), ErrorKind::Corrupt | ErrorKind::NotFound)
    }

    /// The failure of a caller's stream. One of our own scans keeps its kind.
    pub(crate) fn input(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(cause) => match cause.downcast::<Self>() {
                Ok(own) => *own,
                Err(cause) => Self::caused_by(ErrorKind::Input, cause),
            },
            other => Self::caused_by(ErrorKind::Input, other),
        }
    }
}

/// What a caught panic said. For the crates that let none cross into another language.
#[doc(hidden)]
pub fn panic_text(panic: &(dyn std::any::Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref().copied()).unwrap_or("no reason given")
}

/// Fails unless two counts of the same rows agree. `what` found the one, where the other is due.
pub(crate) fn check_count(what: impl fmt::Display, found: u64, due: u64) -> Result<()> {
    match found == due {
        true => Ok(()),
        false => Err(Error::corrupt(format!(
            "{what} has {found} rows where {due} are due. Verify the table; if it is intact, this \
             is a bug in Pennon"
        ))),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(_) => Self::input(error),
            ArrowError::OffsetOverflowError(_) | ArrowError::DictionaryKeyOverflowError => {
                Self::caused_by(ErrorKind::Overflow, error)
            }
            ArrowError::IoError(..) => Self::caused_by(ErrorKind::Io, error),
            _ => Self::caused_by(ErrorKind::Invalid, error),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::caused_by(ErrorKind::NotFound, error),
            _ => Self::caused_by(ErrorKind::Io, error),
        }
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::corrupt(error.to_string())
    }
}

impl From<pennon_format::Error> for Error {
    fn from(error: pennon_format::Error) -> Self {
        use pennon_format::ErrorKind as Format;
        let kind = match error.kind() {
            Format::Corrupt => ErrorKind::Corrupt,
            Format::Unsupported => ErrorKind::Unsupported,
            Format::Invalid => ErrorKind::Invalid,
            Format::Overflow => ErrorKind::Overflow,
            Format::Io => (std::error::Error::source(&error))
                .and_then(|cause| cause.downcast_ref())
                .map_or(ErrorKind::Io, kind_of),
        };
        Self::caused_by(kind, error)
    }
}

fn kind_of(error: &pennon_store::Error) -> ErrorKind {
    use pennon_store::ErrorKind as Store;
    match error.kind() {
        Store::NotFound => ErrorKind::NotFound,
        Store::AlreadyExists => ErrorKind::AlreadyExists,
        Store::Truncated => ErrorKind::Corrupt,
        Store::InvalidInput => ErrorKind::Invalid,
        Store::Unsupported => ErrorKind::Unsupported,
        Store::Interrupted => ErrorKind::Interrupted,
        _ => ErrorKind::Io,
    }
}

impl From<pennon_store::Error> for Error {
    fn from(error: pennon_store::Error) -> Self {
        Self::caused_by(kind_of(&error), error)
    }
}

impl From<pennon_expr::Error> for Error {
    fn from(error: pennon_expr::Error) -> Self {
        match error.kind() {
            pennon_expr::ErrorKind::Unsupported => Self::caused_by(ErrorKind::Unsupported, error),
            _ => Self::caused_by(ErrorKind::Invalid, error),
        }
    }
}
