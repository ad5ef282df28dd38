//! The columns that a caller asks for, before they are checked against a table.

use arrow_schema::SchemaRef;

use crate::BlobHandling;

/// The name of the column of row ids.
pub const ROW_ID: &str = "_rowid";
/// The name of the column of row addresses: `fragment id << 32 | physical offset`.
pub const ROW_ADDRESS: &str = "_rowaddr";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Selection {
    #[default]
    All,
    Columns(Vec<String>),
    Fields(Vec<String>),
    Expressions(Vec<(String, String)>),
}

/// The columns that a read returns. The default is all of the table's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Projection {
    pub(crate) selection: Selection,
    pub(crate) row_id: bool,
    pub(crate) row_address: bool,
    pub(crate) output_schema: Option<SchemaRef>,
    pub(crate) blobs: BlobHandling,
}

impl Projection {
    /// Every column of the table.
    pub fn all() -> Self {
        Self::default()
    }

    /// No columns, to which row ids or addresses can be added.
    pub fn none() -> Self {
        Self::of(Selection::Columns(Vec::new()))
    }

    /// Columns, `_rowid`, `_rowaddr`, or `*` for all. A nested field such as `a.b` is returned
    /// as a column of that name.
    pub fn columns(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Selection::Columns(names.into_iter().map(Into::into).collect()))
    }

    /// Like [`Projection::columns`], but a nested field stays inside its structs and lists:
    /// `a.b` and `a.c` give one column `a` with two children.
    pub fn fields(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Selection::Fields(paths.into_iter().map(Into::into).collect()))
    }

    /// Pairs of an output name and a SQL expression.
    pub fn expressions(
        named: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let named = named.into_iter().map(|(name, sql)| (name.into(), sql.into()));
        Self::of(Selection::Expressions(named.collect()))
    }

    fn of(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    /// Adds `_rowid` after the other columns, unless it is among them.
    pub fn with_row_id(self) -> Self {
        Self { row_id: true, ..self }
    }

    /// Adds `_rowaddr` last, unless it is among the columns.
    pub fn with_row_address(self) -> Self {
        Self { row_address: true, ..self }
    }

    /// What to return for blob columns. Filters and expressions always see descriptors.
    pub fn blobs(self, handling: BlobHandling) -> Self {
        Self { blobs: handling, ..self }
    }

    /// The schema to return. It may differ from the natural one only by having string and
    /// binary views, at any depth; those are built without copying the bytes.
    pub fn output_schema(self, schema: SchemaRef) -> Self {
        Self { output_schema: Some(schema), ..self }
    }
}
