//! Errors, under the codes of the Lance namespace protocol.

use std::fmt;

use pennon::ErrorKind;

/// The result of a namespace call.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    Unsupported = 0,
    NamespaceNotFound = 1,
    NamespaceAlreadyExists = 2,
    NamespaceNotEmpty = 3,
    TableNotFound = 4,
    TableAlreadyExists = 5,
    TableTagNotFound = 8,
    TableVersionNotFound = 11,
    InvalidInput = 13,
    ConcurrentModification = 14,
    PermissionDenied = 15,
    Unauthenticated = 16,
    ServiceUnavailable = 17,
    Internal = 18,
    Throttling = 21,
}

impl Code {
    /// The code with this number, if it is one that these calls can meet.
    pub fn from_number(number: u64) -> Option<Self> {
        use Code::*;
        let all = [
            Unsupported,
            NamespaceNotFound,
            NamespaceAlreadyExists,
            NamespaceNotEmpty,
            TableNotFound,
            TableAlreadyExists,
            TableTagNotFound,
            TableVersionNotFound,
            InvalidInput,
            ConcurrentModification,
            PermissionDenied,
            Unauthenticated,
            ServiceUnavailable,
            Internal,
            Throttling,
        ];
        all.into_iter().find(|code| *code as u64 == number)
    }
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failed namespace call. It converts into a [`pennon::Error`], as that error's source.
#[derive(Debug)]
pub struct Error {
    code: Code,
    message: String,
    cause: Option<Cause>,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), cause: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message)
    }

    /// An error that has the message of `cause`, and keeps it as its source.
    pub fn caused_by(code: Code, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self { code, message: cause.to_string(), cause: Some(cause) }
    }

    /// What went wrong.
    pub fn code(&self) -> Code {
        self.code
    }
}

/// Turns "not found" into `false`.
pub(crate) fn found<T>(result: Result<T>) -> Result<bool> {
    match result {
        Err(error) if matches!(error.code, Code::TableNotFound | Code::NamespaceNotFound) => {
            Ok(false)
        }
        result => result.map(|_| true),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<pennon::Error> for Error {
    fn from(error: pennon::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Unsupported => Code::Unsupported,
            ErrorKind::Invalid => Code::InvalidInput,
            _ => Code::Internal,
        };
        Self::caused_by(code, error)
    }
}

impl From<pennon_store::Error> for Error {
    fn from(error: pennon_store::Error) -> Self {
        let code = match error.kind() {
            pennon_store::ErrorKind::Unsupported => Code::Unsupported,
            pennon_store::ErrorKind::InvalidInput => Code::InvalidInput,
            pennon_store::ErrorKind::PermissionDenied => Code::PermissionDenied,
            _ => Code::Internal,
        };
        Self::caused_by(code, error)
    }
}

impl From<Error> for pennon::Error {
    fn from(error: Error) -> Self {
        let own = error.cause.as_ref().and_then(|cause| cause.downcast_ref::<Self>());
        let kind = match error.code {
            Code::Unsupported => ErrorKind::Unsupported,
            Code::NamespaceNotFound | Code::TableNotFound => ErrorKind::NotFound,
            Code::TableTagNotFound | Code::TableVersionNotFound => ErrorKind::NotFound,
            Code::NamespaceAlreadyExists | Code::TableAlreadyExists => ErrorKind::AlreadyExists,
            Code::NamespaceNotEmpty | Code::InvalidInput => ErrorKind::Invalid,
            Code::ConcurrentModification => ErrorKind::Conflict,
            _ => own.map_or(ErrorKind::Io, Self::kind),
        };
        Self::caused_by(kind, error)
    }
}
