//! An expression bound to a schema: what it reads, its type, and its values for a batch.

use std::{fmt, ops::Range};

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use crate::{
    Clause, ColumnPath, Error, Expr, Result, Scope, SqlOrExpr, ZoneStats,
    bind::Binder,
    cast, evaluate,
    node::{Kind, Node},
    prune,
};

/// An expression whose names and types have been checked against a schema.
#[derive(Debug, Clone)]
pub struct BoundExpr {
    root: Node,
    data_type: DataType,
    columns: Vec<ColumnPath>,
    reads_clock: bool,
    /// What it was made of: one value, or any number of conditions.
    given: Vec<SqlOrExpr>,
}

#[derive(Clone, Copy)]
enum Purpose<'a> {
    Value,
    Condition,
    Assignment(&'a DataType),
}

/// The node, and whether it reads the clock.
fn bind(given: &SqlOrExpr, scope: &Scope, purpose: Purpose) -> Result<(Node, bool)> {
    let tree = match given {
        SqlOrExpr::Sql(text) => &Expr::parse(text)?,
        SqlOrExpr::Expr(tree) => &**tree,
    };
    let binder = Binder::new(scope, tree, !matches!(purpose, Purpose::Value));
    let root = binder.bind_root(tree, matches!(purpose, Purpose::Assignment(_)));
    let root = root.and_then(|root| match purpose {
        Purpose::Value => root.settled(),
        Purpose::Condition => root.condition(),
        Purpose::Assignment(target) => cast::assign(root, target),
    });
    Ok((root.map_err(|error| error.within(given))?, binder.reads_clock.get()))
}

/// What it was made of, as SQL.
impl fmt::Display for BoundExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.given[..] {
            [] => f.write_str("TRUE"),
            [only] => only.fmt(f),
            [first, others @ ..] => {
                write!(f, "({first})")?;
                others.iter().try_for_each(|other| write!(f, " AND ({other})"))
            }
        }
    }
}

impl BoundExpr {
    /// An expression of any type.
    pub fn value(given: impl Into<SqlOrExpr>, scope: &Scope) -> Result<Self> {
        let given = given.into();
        Self::new(bind(&given, scope, Purpose::Value)?, vec![given], scope)
    }

    /// The condition that all of `given` hold.
    pub fn condition(
        given: impl IntoIterator<Item = impl Into<SqlOrExpr>>,
        scope: &Scope,
    ) -> Result<Self> {
        let given: Vec<_> = given.into_iter().map(Into::into).collect();
        let terms = given.iter().map(|term| bind(term, scope, Purpose::Condition));
        let (terms, clocks): (_, Vec<_>) = terms.collect::<Result<_>>()?;
        Self::new((Node::junction(true, terms)?, clocks.contains(&true)), given, scope)
    }

    /// A value for a column of type `target`. One that the type cannot hold is an error.
    pub fn assignment(
        given: impl Into<SqlOrExpr>,
        scope: &Scope,
        target: &DataType,
    ) -> Result<Self> {
        let given = given.into();
        Self::new(bind(&given, scope, Purpose::Assignment(target))?, vec![given], scope)
    }

    fn new(
        (root, reads_clock): (Node, bool),
        given: Vec<SqlOrExpr>,
        scope: &Scope,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        root.visit(&mut |node| columns.extend(node.as_column().cloned()));
        let data_type = match root.as_column() {
            Some(path) => path.resolve(scope)?.1.data_type().clone(),
            None => root.data_type.clone(),
        };
        Ok(Self { root, data_type, columns: distinct(columns), reads_clock, given })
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
        .map_err(|error| error.within(self))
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
        let values = evaluate::array(&self.root, batch, live).map_err(|e| e.within(self))?;
        let Some(values) = values.as_boolean_opt() else {
            let message = format!("this is {}, not a condition", values.data_type());
            return Err(Error::invalid(message).within(self));
        };
        Ok(evaluate::among(&evaluate::rows_that_are(true, values), live))
    }

    /// The rows for which a condition is true, in the terms that indices answer.
    pub fn clause(&self) -> Clause {
        Clause::of(true, &self.root)
    }

    /// The columns whose statistics `may_match` can use.
    pub fn prunable_columns(&self) -> Vec<ColumnPath> {
        distinct(prune::columns(&self.root))
    }

    /// If the condition holds only where the unsigned `column` has certain values, those, as
    /// ascending runs.
    pub fn required_values(&self, column: &ColumnPath) -> Option<Vec<Range<u64>>> {
        let terms = match &self.root.kind {
            Kind::Junction { all: true, terms } => terms,
            _ => std::slice::from_ref(&self.root),
        };
        terms.iter().find_map(|term| match &term.kind {
            Kind::InSet(value, set) if value.as_column() == Some(column) => set.unsigned_runs(),
            _ => None,
        })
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
