//! Which names are allowed, and how messages show them.

use crate::{Code, Error, Result};

/// Refuses any name that a path or a URL could read as something else.
pub fn check(id: &[String]) -> Result<()> {
    let bad = |name: &&String| {
        matches!(name.as_str(), "" | "." | "..")
            || name.contains(|c: char| c.is_control() || c == '/' || c == '\\')
    };
    match id.iter().find(bad) {
        Some(name) => Err(Error::invalid(format!(
            "{name:?} cannot name a table or a namespace: a name is not empty, \".\" or \"..\", \
             and has no slash, backslash or control character"
        ))),
        None => Ok(()),
    }
}

/// Checks an identifier that must not be the root, and returns its last name and its parent.
pub fn split(id: &[String]) -> Result<(&String, &[String])> {
    check(id)?;
    id.split_last().ok_or_else(|| Error::invalid("the identifier needs at least one name"))
}

/// The usual error of `code` about `id`.
pub fn error(code: Code, id: &[String]) -> Error {
    let (what, problem) = match code {
        Code::TableNotFound => ("table", "not found"),
        Code::TableAlreadyExists => ("table", "already exists"),
        Code::NamespaceAlreadyExists => ("namespace", "already exists"),
        Code::NamespaceNotEmpty => ("namespace", "is not empty"),
        _ => ("namespace", "not found"),
    };
    Error::new(code, format!("{what} {:?} {problem}", id.join(".")))
}
