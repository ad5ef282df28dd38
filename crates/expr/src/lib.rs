//! SQL expressions over Arrow batches and zone statistics.
//!
//! Text is parsed and bound to a schema once, into a tree of typed nodes. A comparison with a
//! literal becomes a set of values in the column's own type, so the column is never converted,
//! and the same set decides which zones can match. Only a fraction that meets a float is rounded.
//!
//! Floats are ordered as in DuckDB and Spark: NaN equals itself and exceeds every other value,
//! and the two zeros are equal.

mod bind;
mod cast;
mod compare;
mod error;
mod evaluate;
mod function;
mod literal;
mod node;
mod parse;
mod path;
mod prune;
mod quoted;
mod scope;
mod set;
mod stored;
mod types;

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

pub use cast::cast_exactly;
pub use compare::canonical_floats;
pub use error::{Error, ErrorKind, Result};
pub use path::{ColumnPath, quote_name, quote_string};
pub use prune::ZoneStats;
pub use scope::Scope;
pub use types::common as common_type;

use bind::Binder;
use node::{Kind, Node};

/// An expression whose names and types have been checked against a schema.
#[derive(Debug, Clone)]
pub struct Expr {
    root: Node,
    data_type: DataType,
    columns: Vec<ColumnPath>,
    reads_clock: bool,
    /// The start of the text, for errors.
    excerpt: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Value,
    Condition,
    Assignment,
}

impl Expr {
    /// Parses an expression of any type.
    pub fn parse(sql: &str, scope: &Scope) -> Result<Self> {
        Self::new(sql, scope, Purpose::Value, Node::settled)
    }

    /// Parses a condition.
    pub fn filter(sql: &str, scope: &Scope) -> Result<Self> {
        Self::new(sql, scope, Purpose::Condition, Node::condition)
    }

    /// Parses a value for a column of type `target`. One that the type cannot hold is an error.
    pub fn assignment(sql: &str, scope: &Scope, target: &DataType) -> Result<Self> {
        Self::new(sql, scope, Purpose::Assignment, |node| cast::assign(node, target))
    }

    fn new(
        sql: &str,
        scope: &Scope,
        purpose: Purpose,
        finish: impl FnOnce(Node) -> Result<Node> + Send,
    ) -> Result<Self> {
        const SHOWN: usize = 200;
        let excerpt = match sql.char_indices().nth(SHOWN) {
            Some((end, _)) => format!("{}...", &sql[..end]),
            None => sql.to_owned(),
        };
        let bind = |tree: &_| {
            let binder = Binder::new(scope, sql.len(), purpose != Purpose::Value);
            let root = binder.bind_root(tree, purpose == Purpose::Assignment)?;
            Ok((finish(root)?, binder.reads_clock.get()))
        };
        let (root, reads_clock) =
            parse::with_tree(sql, bind).map_err(|error| error.within(&excerpt))?;
        let mut columns = Vec::new();
        root.visit(&mut |node| columns.extend(node.as_column().cloned()));
        let data_type = match root.as_column() {
            Some(path) => path.resolve(scope)?.1.data_type().clone(),
            None => root.data_type.clone(),
        };
        Ok(Self { root, data_type, columns: distinct(columns), reads_clock, excerpt })
    }

    /// The columns and nested fields read, each once, spelled as in the schema.
    pub fn columns(&self) -> &[ColumnPath] {
        &self.columns
    }

    /// The column or nested field, if the expression is nothing more.
    pub fn as_column(&self) -> Option<&ColumnPath> {
        self.root.as_column()
    }

    /// Where the top-level columns that it reads are in `scope`. In a batch of those alone, it
    /// finds each without a long search.
    pub fn positions_in(&self, scope: &Scope) -> Vec<usize> {
        self.columns.iter().filter_map(|path| scope.position(path.root())).collect()
    }

    /// Whether it holds the time of its scope, and so is good for one call only.
    pub fn reads_clock(&self) -> bool {
        self.reads_clock
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn nullable(&self) -> bool {
        self.root.nullable
    }

    /// One value per row. Columns and struct children are found in `batch` by name.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match &self.root.kind {
            Kind::Column(path) => evaluate::column(batch, path),
            _ => evaluate::array(&self.root, batch, None),
        }
        .map_err(|error| error.within(&self.excerpt))
    }

    /// The rows for which a condition is true, rather than false or null.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        self.matches_among(batch, None)
    }

    /// Like [`matches`](Self::matches), but rows outside `live` neither match nor cause errors.
    pub fn matches_among(
        &self,
        batch: &RecordBatch,
        live: Option<&BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let values =
            evaluate::array(&self.root, batch, live).map_err(|e| e.within(&self.excerpt))?;
        let Some(values) = values.as_boolean_opt() else {
            let message = format!("this is {}, not a condition", values.data_type());
            return Err(Error::invalid(message).within(&self.excerpt));
        };
        Ok(evaluate::among(&evaluate::rows_that_are(true, values), live))
    }

    /// The columns whose statistics `may_match` can use.
    pub fn prunable_columns(&self) -> Vec<ColumnPath> {
        distinct(prune::columns(&self.root))
    }

    /// For each of `zones` zones, false only if no row of it can match.
    pub fn may_match<'a>(
        &self,
        zones: usize,
        stats: &dyn Fn(&ColumnPath) -> Option<ZoneStats<'a>>,
    ) -> BooleanBuffer {
        prune::may_be(true, &self.root, zones, stats)
    }
}

fn distinct(mut paths: Vec<ColumnPath>) -> Vec<ColumnPath> {
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}
