//! Expressions over Arrow batches and zone statistics.
//!
//! An [`Expr`] is a tree, built by a caller or parsed from SQL. It is bound to a schema once, as a
//! [`BoundExpr`] of typed nodes. A comparison with a literal becomes a set of values in the
//! column's own type, so the column is never converted, and the same set decides which zones can
//! match. Only a fraction that meets a float is rounded.
//!
//! Floats are ordered as in DuckDB and Spark: NaN equals itself and exceeds every other value,
//! and the two zeros are equal.

mod bind;
mod bound;
mod cast;
mod clause;
mod compare;
mod error;
mod evaluate;
mod from_sql;
mod function;
mod literal;
mod node;
mod parse;
mod path;
mod print;
mod prune;
mod quoted;
mod scope;
mod set;
mod stored;
mod tree;
mod types;
mod values;

pub use bound::BoundExpr;
pub use cast::cast_exactly;
pub use clause::{Clause, Test};
pub use compare::canonical_floats;
pub use error::{Error, ErrorKind, Result};
pub use path::{ColumnPath, quote_name, quote_string};
pub use print::beginning;
pub use prune::ZoneStats;
pub use scope::Scope;
pub use tree::{Expr, Literal, Operator, SqlOrExpr, col, lit};
pub use types::common as common_type;
pub use values::{Values, first_not};
