//! Fits incoming batches to a table's schema, for every path that takes data.
//!
//! Columns are matched by name at every depth, omitted nullable ones become null, and types are
//! converted when no value changes. What the file writer takes as it is (any form of string,
//! binary or list) is passed on without a copy, and so are blob columns.

pub(crate) mod categories;
mod dictionary;
pub(crate) mod json;
mod nested;
pub(crate) mod pandas;
mod scalar;
pub(crate) mod shared;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_cast::display::array_value_to_string;
use pennon_format::{Field, Schema};

use crate::{Error, ErrorKind, Result};

pub(crate) use nested::Lists;
use target::{Fault, Target};

/// Fits the batches of one stream, and counts its rows for error messages.
pub(crate) struct Conformer {
    columns: Vec<Target>,
    rows_seen: u64,
}

impl Conformer {
    /// Refuses an `input` schema that no data could make fit.
    pub(crate) fn new(table: &Schema, input: &arrow_schema::Schema) -> Result<Self> {
        let columns = table.fields.iter().map(|field| Target::of_column(field, false));
        let mut conformer = Self { columns: columns.collect::<Result<_>>()?, rows_seen: 0 };
        conformer.fit(&RecordBatch::new_empty(Arc::new(input.clone())))?;
        Ok(conformer)
    }

    /// One that also holds ordered dictionaries to their categories.
    fn of_categories(columns: &[Field]) -> Result<Self> {
        let columns = columns.iter().map(|field| Target::of_column(field, true));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows_seen: 0 })
    }

    /// The batch with the table's columns in the table's order, as the file writer takes them.
    pub(crate) fn fit(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let given = nested::by_name(&self.columns, batch.schema_ref().fields(), "")?;
        let mut fields = Vec::with_capacity(given.len());
        let mut columns = Vec::with_capacity(given.len());
        for (target, index) in self.columns.iter().zip(given) {
            let column = match index {
                Some(index) => fit_or_explain(target, batch.column(index), self.rows_seen)?,
                None => target.nulls(rows),
            };
            fields.push(target.field_for(&column));
            columns.push(column);
        }
        self.rows_seen += rows as u64;
        let schema = Arc::new(arrow_schema::Schema::new(fields));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(schema, columns, &options)
            .map_err(|error| mismatch(error.to_string()))
    }
}

/// Lets `field` be null or left out, and likewise the fields of its structs.
pub(crate) fn allow_nulls(field: &mut Field) {
    field.nullable = true;
    if field.is_struct() && !field.is_blob() {
        field.children.iter_mut().for_each(allow_nulls);
    }
}

fn fit_or_explain(target: &Target, array: &ArrayRef, first_row: u64) -> Result<ArrayRef> {
    let fitted = target.fit(array)?;
    let first = |fault: &Fault| fault.rows.set_indices().next();
    let earliest = fitted.faults.iter().filter_map(|fault| Some((first(fault)?, fault)));
    let Some((row, fault)) = earliest.min_by_key(|(row, _)| *row) else {
        return Ok(fitted.array);
    };
    let shown = array.is_valid(row) && !array.data_type().is_nested();
    let value = shown.then(|| array_value_to_string(array, row).ok()).flatten();
    let value = value.map(|text| format!(" ({:?})", text.chars().take(60).collect::<String>()));
    Err(mismatch(format!(
        "column '{}', row {}{}: {}",
        fault.path,
        first_row + row as u64,
        value.unwrap_or_default(),
        fault.reason
    )))
}

fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::SchemaMismatch, message)
}
