//! The client's errors as ours: classified, short, and without secrets.

use std::error::Error as _;

use super::settings::Settings;
use crate::{Error, ErrorKind};

const MAX_MESSAGE_CHARS: usize = 600;

pub fn convert(error: object_store::Error, settings: &Settings) -> Error {
    use object_store::Error::*;
    let message = describe(&error, settings);
    let kind = match error {
        NotFound { .. } if !message.contains("NoSuchBucket") => return Error::not_found(),
        AlreadyExists { .. } => return Error::already_exists(),
        NotFound { .. } => ErrorKind::NotFound,
        PermissionDenied { .. } | Unauthenticated { .. } => ErrorKind::PermissionDenied,
        NotSupported { .. } | NotImplemented { .. } => ErrorKind::Unsupported,
        InvalidPath { .. } => ErrorKind::InvalidInput,
        // Failed listings and bad ranges have no variants of their own.
        _ if message.contains("404 Not Found") => ErrorKind::NotFound,
        _ if message.contains("403 Forbidden") => ErrorKind::PermissionDenied,
        _ if message.contains("416 Range Not Satisfiable") => ErrorKind::Truncated,
        _ if message.contains("501 Not Implemented") => ErrorKind::Unsupported,
        _ if message.contains("non-partial response") => ErrorKind::Unsupported,
        _ => ErrorKind::Io,
    };
    Error::new(kind, message)
}

pub fn describe(error: &object_store::Error, settings: &Settings) -> String {
    let mut text = error.to_string();
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    if let Some(cause) = deepest.map(ToString::to_string).filter(|cause| !text.contains(cause)) {
        text = format!("{text}: {cause}");
    }
    let text = settings
        .secrets()
        .filter(|secret| secret.len() >= 4)
        .fold(text, |text, secret| text.replace(secret, "***"));
    // The rest of a service's XML can echo the signed request, with a token that it gave us.
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let head = text.split('<').next().unwrap_or_default().trim_end_matches([':', ' ']);
    let parts: Vec<_> =
        [Some(head), element("Code"), element("Message")].into_iter().flatten().collect();
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    parts.join(": ").chars().take(MAX_MESSAGE_CHARS).map(printable).collect()
}
