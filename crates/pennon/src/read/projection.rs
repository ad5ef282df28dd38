//! The columns that a caller asks for, before they are checked against a table.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use pennon_expr::{ColumnPath, Expr, SqlOrExpr, col};
use pennon_format::schema::split_path;

/// What a read returns for a blob column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlobHandling {
    /// Where each blob is, and its size. No blob bytes are read.
    #[default]
    Descriptors,
    /// The bytes, as large binary.
    Bytes,
    /// Small values that make any write in this process copy the blobs, a piece at a time. They
    /// are valid for as long as the dataset that was read is open.
    References,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Selection {
    #[default]
    All,
    Columns(Vec<String>),
    Fields(Vec<String>),
    Expressions(Vec<(String, SqlOrExpr)>),
}

/// The columns that a search supplies, beside the table's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Scores {
    #[default]
    None,
    OfVector,
    OfBatch,
    OfText,
    OfBoth,
}

impl Scores {
    pub(super) const QUERY: &str = "query_index";

    pub(super) fn names(self) -> &'static [&'static str] {
        match self {
            Self::None => &[],
            Self::OfVector => &["_distance"],
            Self::OfBatch => &[Self::QUERY, "_distance"],
            Self::OfText => &["_score"],
            Self::OfBoth => &["_distance", "_score", "_relevance_score"],
        }
    }

    pub(super) fn fields(self) -> Vec<FieldRef> {
        let field = |name: &&str| match *name {
            Self::QUERY => Field::new(*name, DataType::Int32, false),
            _ => Field::new(*name, DataType::Float32, true),
        };
        self.names().iter().map(field).map(Into::into).collect()
    }
}

/// The columns that a read returns. The default is all of the table's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Projection {
    pub(crate) selection: Selection,
    pub(crate) row_id: bool,
    pub(crate) row_address: bool,
    pub(crate) output_schema: Option<SchemaRef>,
    pub(crate) blobs: BlobHandling,
    pub(crate) scores: Scores,
    /// Whether those of them that are not named are left out.
    pub(crate) omits_scores: bool,
    pub(crate) omits_query: bool,
    /// Deleted rows are read too, and their ids and addresses are null.
    pub(crate) marks_deleted: bool,
    /// What a sort goes by: further columns, after all the others.
    pub(crate) sort_keys: Vec<String>,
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

    /// Columns, `_rowid` and its like, or `*` for all. A nested field such as `a.b` is returned
    /// as a column of that name.
    pub fn columns(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Selection::Columns(names.into_iter().map(Into::into).collect()))
    }

    /// Like [`Projection::columns`], but a nested field stays inside its structs and lists:
    /// `a.b` and `a.c` give one column `a` with two children. `_rowid` and its like come as often as
    /// they are named.
    pub fn fields(paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(Selection::Fields(paths.into_iter().map(Into::into).collect()))
    }

    /// Pairs of an output name and an expression, as SQL or as a tree.
    pub fn expressions(
        named: impl IntoIterator<Item = (impl Into<String>, impl Into<SqlOrExpr>)>,
    ) -> Self {
        let named = named.into_iter().map(|(name, expr)| (name.into(), expr.into()));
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

    /// Keeps a search from adding `_distance`, `_score` or `_relevance_score` where they are not among the
    /// columns.
    pub fn without_distance(self) -> Self {
        Self { omits_scores: true, ..self }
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

    /// Takes back [`output_schema`](Self::output_schema).
    pub fn without_views(self) -> Self {
        Self { output_schema: None, ..self }
    }

    /// The same columns in a form that a write takes: descriptors become references.
    pub fn for_writing(self) -> Self {
        match self.blobs {
            BlobHandling::Bytes => self,
            _ => self.without_views().blobs(BlobHandling::References),
        }
    }

    /// Just these of its columns, by the names that it gives them, in this order.
    pub fn only(&self, names: &[String]) -> Self {
        let selection = match &self.selection {
            Selection::Expressions(named) => {
                let named: HashMap<_, _> = named.iter().map(|(name, expr)| (name, expr)).collect();
                let stored =
                    |name: &str| ColumnPath::parse(name).map_or_else(|_| col(name), Expr::Column);
                let expr = |name: &String| {
                    named.get(name).map_or_else(|| stored(name).into(), |&it| it.clone())
                };
                Selection::Expressions(
                    names.iter().map(|name| (name.clone(), expr(name))).collect(),
                )
            }
            Selection::All | Selection::Columns(_) => Selection::Columns(names.to_vec()),
            Selection::Fields(paths) => {
                let root = |path| split_path(path).ok().and_then(|parts| parts.into_iter().next());
                let within = |name: &String| {
                    let own = paths.iter().filter(|path| root(path).as_ref() == Some(name));
                    let own: Vec<_> = own.cloned().collect();
                    if own.is_empty() { vec![name.clone()] } else { own }
                };
                Selection::Fields(names.iter().flat_map(within).collect())
            }
        };
        let output_schema = self.output_schema.as_ref().map(|all| {
            let fields = names.iter().filter_map(|name| Some(all.fields().find(name)?.1.clone()));
            Schema::new(fields.collect::<Vec<_>>()).into()
        });
        let (blobs, omits_scores, omits_query) = (self.blobs, true, true);
        Self { selection, output_schema, blobs, omits_scores, omits_query, ..Self::default() }
    }

    /// Whether each of its columns has the values that a filter sees under that name.
    pub(crate) fn is_as_filtered(&self) -> bool {
        self.blobs == BlobHandling::Descriptors
            && !matches!(self.selection, Selection::Expressions(_))
    }
}
