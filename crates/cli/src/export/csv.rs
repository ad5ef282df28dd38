//! CSV in which a null is an empty cell, and empty text a pair of quotes.

use arrow_array::{Array, ArrayRef, LargeStringArray, builder::LargeStringBuilder};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{FieldRef, Schema};
use pennon::{ColumnPath, Expr, Operator, Projection, Result, Scan, col, lit};

use super::streams::{Batches, Sink};
use crate::{
    retype,
    rows::{self, NotFinite},
    terminal::{count, note},
};

pub(super) struct Csv {
    pub delimiter: u8,
    pub escapes_formulas: bool,
    /// Whether every name is put in quotes; see [`needs_quoted_names`].
    pub quotes_names: bool,
}

fn is_text(field: &FieldRef) -> bool {
    retype::expanded(field.data_type().clone()).is_string()
}

/// Whether `rows` has one that an import would take for a spreadsheet's padding, or for a null.
/// Names in quotes tell it that a program wrote the file, and meant every line.
pub(super) fn needs_quoted_names(rows: &Scan, names: &[String], schema: &Schema) -> Result<bool> {
    let columns = schema.fields().iter().enumerate().map(|(at, field)| match names.get(at) {
        Some(path) if path.contains(['.', '`']) => Ok(Expr::Column(ColumnPath::parse(path)?)),
        _ => Ok(col(field.name())),
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let test = match (&columns[..], schema.fields().first()) {
        ([only], Some(field)) if has_empty_values(field) => {
            Expr::call("octet_length", [only.clone()]).eq(lit(0))
        }
        ([] | [_], _) => return Ok(false),
        _ => Expr::Operation(Operator::And, columns.into_iter().map(Expr::is_null).collect()),
    };
    Ok(rows.clone().project(Projection::none()).filter(test).limit(1).count()? > 0)
}

fn has_empty_values(field: &FieldRef) -> bool {
    is_text(field)
        || retype::expanded(field.data_type().clone()).is_binary() && !pennon::is_blob_field(field)
}

impl Csv {
    pub fn write(&self, schema: &Schema, batches: Batches, sink: Sink) -> Result<()> {
        let (fields, syntax) =
            (schema.fields(), csv_core::WriterBuilder::new().delimiter(self.delimiter).build());
        let needs_quotes = |text: &str| {
            text.chars().all(char::is_whitespace) || syntax.should_quote(text.as_bytes())
        };
        let quotes_names = self.quotes_names || fields.iter().all(|f| needs_quotes(f.name()));
        let (mut line, mut guarded) = (Vec::new(), 0);
        let mut put = |line: &mut Vec<u8>, text: &str, may_run: bool, quoted: bool| {
            let guard = may_run && self.escapes_formulas && runs_as_formula(text);
            let quoted = quoted || needs_quotes(text);
            guarded += u64::from(guard);
            line.extend(quoted.then_some(b'"'));
            line.extend(guard.then_some(b'\''));
            match quoted {
                true => line.extend_from_slice(text.replace('"', "\"\"").as_bytes()),
                false => line.extend_from_slice(text.as_bytes()),
            }
            line.extend(quoted.then_some(b'"'));
        };
        for (at, field) in fields.iter().enumerate() {
            line.extend((at > 0).then_some(self.delimiter));
            put(&mut line, field.name(), true, quotes_names);
        }
        line.push(b'\n');
        sink.write_all(&line)?;
        let texts: Vec<bool> = fields.iter().map(is_text).collect();
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns().iter().map(cells).collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                line.clear();
                for (at, column) in columns.iter().enumerate() {
                    line.extend((at > 0).then_some(self.delimiter));
                    if column.is_valid(row) {
                        put(&mut line, column.value(row), texts[at], false);
                    }
                }
                // Most readers pass over a blank line.
                let end: &[u8] = if line.is_empty() && !quotes_names { b"\"\"\n" } else { b"\n" };
                line.extend(end);
                sink.write_all(&line)?;
            }
        }
        if guarded > 0 {
            note(format_args!(
                "put ' before {} that a spreadsheet would run as a formula; \
                 --no-escape-formulas writes the exact text",
                count(guarded, "cell")
            ));
        }
        Ok(sink.flush()?)
    }
}

fn runs_as_formula(text: &str) -> bool {
    let starts = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(starts)
}

/// A column's cells, with nested values as JSON.
fn cells(column: &ArrayRef) -> Result<LargeStringArray> {
    let mut cells = LargeStringBuilder::with_capacity(column.len(), 0);
    if column.data_type().is_nested() {
        rows::each_json(column, NotFinite::Bare, |json| {
            cells.append_option(json);
            Ok(())
        })?;
        return Ok(cells.finish());
    }
    rows::check_times(column)?;
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    let nulls = column.logical_nulls();
    for row in 0..column.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            cells.append_null();
            continue;
        }
        formatter.value(row).write(&mut cells)?;
        cells.append_value("");
    }
    Ok(cells.finish())
}
