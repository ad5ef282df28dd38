//! What decides which rows a scan or a change is of.

use std::{collections::HashSet, fmt, sync::Arc};

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::ArrowError;
use pennon_expr::{BoundExpr, SqlOrExpr};

use crate::{
    Error, Result,
    read::{self, Projection},
    rows::{ROW_ADDRESS, ROW_OFFSET},
    snapshot::Snapshot,
};

type Test = dyn Fn(&RecordBatch) -> std::result::Result<BooleanArray, ArrowError> + Send + Sync;

/// Conditions that must all hold. SQL text and an [`Expr`](crate::Expr) convert to it. The default
/// keeps every row.
#[derive(Clone, Default)]
pub struct Filter {
    pub(super) conditions: Vec<SqlOrExpr>,
    /// Each with the columns that it is given.
    functions: Vec<(Vec<String>, Arc<Test>)>,
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

impl Filter {
    /// Keeps the rows for which `test` gives true. It is called on the thread that asks for the
    /// rows, with batches of those that pass every other condition. They have these
    /// top-level `columns`, with blobs as their stored descriptors, and then `_rowaddr`.
    pub fn function(
        columns: impl IntoIterator<Item = impl Into<String>>,
        test: impl Fn(&RecordBatch) -> std::result::Result<BooleanArray, ArrowError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let columns = distinct(columns.into_iter().map(Into::into).chain([ROW_ADDRESS.into()]));
        Self { functions: vec![(columns, Arc::new(test))], ..Self::default() }
    }

    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.conditions.extend(other.conditions);
        self.functions.extend(other.functions);
        self
    }

    pub(super) fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    /// Whether it goes by `_rowoffset`. One that is wrong for the table does not.
    pub(crate) fn reads_offsets(&self, snapshot: &Snapshot) -> bool {
        let bound = |scope| BoundExpr::condition(self.conditions.iter().cloned(), &scope).ok();
        let condition = read::scope(snapshot).ok().and_then(bound);
        condition.iter().flat_map(BoundExpr::columns).any(|path| path.root() == ROW_OFFSET)
            || self.functions.iter().flat_map(|(names, _)| names).any(|name| name == ROW_OFFSET)
    }

    /// All that the functions read.
    pub(super) fn function_inputs(&self, marks_deleted: bool) -> Projection {
        let names = distinct(self.functions.iter().flat_map(|(names, _)| names.clone()));
        Projection { marks_deleted, ..Projection::columns(names) }
    }

    /// The rows of `batch` that every function keeps.
    pub(super) fn call_functions(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let rows = batch.num_rows();
        self.functions.iter().try_fold(BooleanBuffer::new_set(rows), |kept, (names, test)| {
            let own = names.iter().map(|name| batch.schema_ref().index_of(name));
            let own = batch.project(&own.collect::<std::result::Result<Vec<_>, _>>()?)?;
            let answers = test(&own).map_err(Error::input)?;
            if answers.len() != rows {
                let count = answers.len();
                return Err(Error::invalid(format!(
                    "a filter gave {count} answers for {rows} rows"
                )));
            }
            let kept = &kept & answers.values();
            Ok(answers.nulls().map_or(kept.clone(), |known| &kept & known.inner()))
        })
    }

    /// The SQL that a transaction records, which is none where that would not say it all, or briefly.
    pub(crate) fn recorded(&self) -> String {
        match &self.conditions[..] {
            [SqlOrExpr::Sql(text)] if !self.has_functions() => text.clone(),
            [tree] if !self.has_functions() => match pennon_expr::beginning(tree, 64 << 10) {
                (whole, true) => whole,
                _ => String::new(),
            },
            _ => String::new(),
        }
    }
}

impl<T: Into<SqlOrExpr>> From<T> for Filter {
    fn from(condition: T) -> Self {
        Self { conditions: vec![condition.into()], ..Self::default() }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut filter = f.debug_struct("Filter");
        filter
            .field("conditions", &self.conditions)
            .field("functions", &self.functions.len())
            .finish()
    }
}
