//! SQL expressions over Arrow batches and zone statistics.
#![allow(unused_variables)]

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Schema};

mod error;
mod path;

pub use error::{Error, ErrorKind, Result};
pub use path::{ColumnPath, quote_name, quote_string};

/// An expression whose names and types have been checked against a schema.
#[derive(Debug, Clone)]
pub struct Expr {}

/// What is known of one column in each of a run of zones.
#[derive(Debug, Clone, Copy)]
pub struct ZoneStats<'a> {
    /// At most the least value that is neither null nor NaN. Null where unknown.
    pub min: &'a ArrayRef,
    /// At least the greatest such value. Null where unknown.
    pub max: &'a ArrayRef,
    pub null_counts: &'a [u32],
    pub nan_counts: &'a [u32],
    pub row_counts: &'a [u64],
}

impl Expr {
    /// Parses an expression of any type.
    pub fn parse(sql: &str, schema: &Schema) -> Result<Self> {
        todo!()
    }
    /// Parses a condition.
    pub fn filter(sql: &str, schema: &Schema) -> Result<Self> {
        todo!()
    }
    /// The columns and nested fields read, each once, spelled as in the schema.
    pub fn columns(&self) -> &[ColumnPath] {
        todo!()
    }
    /// The column or nested field, if the expression is nothing more.
    pub fn as_column(&self) -> Option<&ColumnPath> {
        todo!()
    }
    pub fn data_type(&self) -> &DataType {
        todo!()
    }
    pub fn nullable(&self) -> bool {
        todo!()
    }
    /// One value per row. Columns and struct children are found in `batch` by name.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        todo!()
    }
    /// The rows for which a condition is true, rather than false or null.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        todo!()
    }
    /// The columns whose statistics `may_match` can use.
    pub fn prunable_columns(&self) -> Vec<ColumnPath> {
        todo!()
    }
    /// For each of `zones` zones, false only if no row of it can match.
    pub fn may_match<'a>(
        &self,
        zones: usize,
        stats: &dyn Fn(&ColumnPath) -> Option<ZoneStats<'a>>,
    ) -> BooleanBuffer {
        todo!()
    }
}
