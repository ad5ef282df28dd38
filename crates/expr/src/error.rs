//! What can go wrong with an expression.

use std::fmt;

use arrow_schema::ArrowError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad syntax, or operands of the wrong type.
    Invalid,
    /// A name that the schema lacks.
    UnknownColumn,
    /// Valid SQL that is not implemented.
    Unsupported,
    /// A value that could not be computed: overflow, division by zero, a failed cast.
    Evaluation,
}

#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{what} is not supported"))
    }

    pub(crate) fn evaluation(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Evaluation, message)
    }

    /// Shows the start of the expression that is at fault.
    pub(crate) fn within(self, expression: impl fmt::Display) -> Self {
        let (mut shown, is_whole) = crate::beginning(expression, 200);
        shown += if is_whole { "" } else { "..." };
        Self::new(self.kind, format!("in the expression {shown:?}: {}", self.message))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::evaluation(error.to_string())
    }
}
