//! Names of columns and nested fields, and how to quote text for SQL.

use std::fmt;

use arrow_schema::{DataType, FieldRef, Fields};
pub use pennon_format::schema::quote_name;
use pennon_format::schema::{join_path, split_path};

use crate::{Error, ErrorKind, Result, Scope};

/// A column's name, followed by the names of the struct children that lead to a nested field.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnPath(Vec<String>);

impl ColumnPath {
    /// Reads `a.b.c`. A part that holds a dot or a backtick is written in backticks.
    pub fn parse(text: &str) -> Result<Self> {
        split_path(text).map(Self).map_err(|error| Error::invalid(error.to_string()))
    }

    /// Finds what a user's `text` names: the column called exactly that, or else the path it
    /// spells. The result is spelled as in the schema.
    pub fn find(text: &str, scope: &Scope) -> Result<(Self, FieldRef)> {
        match scope.position(text) {
            Some(at) => Ok((Self::column(text), scope.schema().fields()[at].clone())),
            None => Self::parse(text)?.resolve(scope),
        }
    }

    /// A top-level column, whatever characters its name holds.
    pub fn column(name: impl Into<String>) -> Self {
        Self(vec![name.into()])
    }

    pub fn child(mut self, name: impl Into<String>) -> Self {
        self.0.push(name.into());
        self
    }

    /// Never empty.
    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// The top-level column.
    pub fn root(&self) -> &str {
        &self.0[0]
    }

    /// The path as the schema spells it, and its field, nullable if any ancestor is. Case is
    /// ignored where no name matches exactly and only one matches otherwise.
    pub fn resolve(&self, scope: &Scope) -> Result<(Self, FieldRef)> {
        let mut field = scope.field(self.root())?;
        let mut path = Self::column(field.name());
        let mut nullable = field.is_nullable();
        for part in &self.0[1..] {
            let DataType::Struct(children) = field.data_type() else {
                let message = format!("{path} is not a struct, so it has no field {part:?}");
                return Err(Error::new(ErrorKind::UnknownColumn, message));
            };
            field = find_field(children, part)?;
            path = path.child(field.name());
            nullable |= field.is_nullable();
        }
        Ok((path, field.as_ref().clone().with_nullable(nullable).into()))
    }
}

pub(crate) fn find_field<'a>(fields: &'a Fields, name: &str) -> Result<&'a FieldRef> {
    if let Some((_, field)) = fields.find(name) {
        return Ok(field);
    }
    let mut alike = fields.iter().filter(|field| field.name().eq_ignore_ascii_case(name));
    if let (Some(field), None) = (alike.next(), alike.next()) {
        return Ok(field);
    }
    const SHOWN: usize = 30;
    let known: Vec<_> = fields.iter().take(SHOWN).map(|f| format!("{:?}", f.name())).collect();
    let more = if fields.len() > SHOWN { ", ..." } else { "" };
    let hint = nearest(fields, name).map(|other| format!(" (did you mean {other:?}?)"));
    let message = format!(
        "no column or field is named {name:?}{}; there are {}{more}",
        hint.unwrap_or_default(),
        known.join(", ")
    );
    Err(Error::new(ErrorKind::UnknownColumn, message))
}

/// The name of which `name` could be a misspelling.
fn nearest<'a>(fields: &'a Fields, name: &str) -> Option<&'a String> {
    let (name, slips) = (name.to_lowercase(), name.len().div_ceil(3).min(4));
    // Comparing costs the product of the lengths.
    let comparable =
        |other: &&String| other.len().abs_diff(name.len()) <= slips && other.len() < 256;
    let names = fields.iter().map(|field| field.name()).filter(comparable);
    let scored = names.map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other));
    scored.min().filter(|(distance, _)| *distance <= slips).map(|(_, other)| other)
}

/// The form that [`ColumnPath::parse`] reads, with backticks only where it needs them.
impl fmt::Display for ColumnPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join_path(&self.0))
    }
}

/// `text` as an SQL string literal.
pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
