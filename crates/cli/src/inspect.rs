//! The commands that read: `show`, `head`, `take` and `blob`.

use std::path::PathBuf;

use arrow_array::{cast::AsArray, types::UInt64Type};
use pennon::{Dataset, Error, ErrorKind, Projection, ROW_ADDRESS, Result, RowKeys};
use serde_json::json;

use crate::{
    blob_copy::copy_blob,
    export::replace_file,
    failure::invalid,
    index,
    output::{Heading, Output},
    rows,
    table::{Columns, Selection},
    terminal::{Progress, count, size},
    type_name,
};

#[derive(clap::Args)]
pub(crate) struct Show {
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    selection: Selection,
}

impl Show {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.selection.open()?;
        let (schema, storage) = (dataset.schema(), dataset.column_storage()?);
        let mut chosen = Vec::new();
        for name in &self.columns.columns {
            chosen.push(crate::table::column_index("--columns", name, schema.fields())?);
        }
        if chosen.is_empty() {
            chosen.extend(0..schema.fields().len());
        }
        let columns = chosen.iter().map(|&index| (schema.field(index), &storage[index]));
        let (rows, fragments) =
            (self.selection.scan(&dataset).count()?, dataset.fragments()?.len());
        let (versions, file_version) =
            (dataset.version_numbers()?.len(), dataset.file_version()?.to_string());
        let bytes: u64 = storage.iter().map(|column| column.bytes).sum();
        let indices = dataset.indices()?;
        if out.json {
            let columns = columns.map(|(field, stored)| {
                json!({
                    "name": field.name(), "type": type_name::of_field(field),
                    "nullable": field.is_nullable(), "bytes": stored.bytes, "encodings": stored.encodings,
                })
            });
            let table = json!({
                "uri": dataset.uri(), "version": dataset.version(), "versions": versions, "rows": rows,
                "branch": dataset.branch(),
                "fragments": fragments, "file_version": file_version, "bytes": bytes,
                "columns": columns.collect::<Vec<_>>(),
                "indices": indices.iter().map(index::as_json).collect::<Vec<_>>(),
            });
            return out.json_line(&table.to_string());
        }
        let matching = if self.selection.filter.is_some() { "matching row" } else { "row" };
        out.line(format_args!(
            "{}: {}, {} in {}, file format {file_version}",
            self.selection.table.table,
            count(rows, matching),
            size(bytes),
            count(fragments as u64, "fragment"),
        ))?;
        out.line(format_args!(
            "version {}{} ({} kept)",
            dataset.version(),
            dataset.branch().map_or(String::new(), |branch| format!(" of {branch}")),
            count(versions as u64, "version")
        ))?;
        out.line("")?;
        let columns = columns.map(|(field, stored)| {
            let required = if field.is_nullable() { "" } else { " not null" };
            let data_type = format!("{}{required}", type_name::of_field(field));
            vec![field.name().clone(), data_type, size(stored.bytes), stored.encodings.join(", ")]
        });
        let headings = ["column", "type", "bytes", "encoding"]
            .map(|name| Heading { name, is_number: name == "bytes" });
        out.wrapped_table(&headings, columns.collect())?;
        if !indices.is_empty() {
            out.line("")?;
            index::print_table(out, &indices)?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Head {
    /// How many rows
    #[arg(long, short = 'n', value_name = "ROWS", default_value_t = 10)]
    limit: u64,
    /// Start after this many rows
    #[arg(long, value_name = "ROWS", default_value_t = 0)]
    offset: u64,
    #[command(flatten)]
    order: rows::OrderBy,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    selection: Selection,
}

impl Head {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let scan = self.selection.scan(&self.selection.open()?).project(self.columns.projection());
        let batches = self.order.apply(scan).offset(self.offset).limit(self.limit).batches()?;
        rows::print(out, &batches.schema(), batches)
    }
}

#[derive(clap::Args)]
pub(crate) struct Take {
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    selection: Selection,
    /// Indices from 0, in any order; with --where, among the rows that match
    #[arg(value_name = "ROW", required = true, value_delimiter = ',', help_heading = None)]
    rows: Vec<u64>,
}

impl Take {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let (dataset, projection) = (self.selection.open()?, self.columns.projection());
        let schema = dataset.scan().project(projection.clone()).schema()?;
        let take = |keys: RowKeys| dataset.take_batches(keys, &projection);
        let batches = with_keys(&dataset, &self.selection, &self.rows, take)?;
        rows::print(out, &schema, batches.into_iter().map(Ok))
    }
}

/// Calls `take` with the rows at `indices` among those selected.
fn with_keys<T>(
    dataset: &Dataset,
    selection: &Selection,
    indices: &[u64],
    take: impl FnOnce(RowKeys) -> Result<T>,
) -> Result<T> {
    if selection.filter.is_none() {
        return take(RowKeys::Indices(indices));
    }
    let last = indices.iter().copied().max().unwrap_or(0);
    let scan = selection.scan(dataset).project(Projection::columns([ROW_ADDRESS]));
    let mut matching = Vec::new();
    for batch in scan.limit(last.saturating_add(1)).batches()? {
        matching.extend_from_slice(batch?.column(0).as_primitive::<UInt64Type>().values());
    }
    if last >= matching.len() as u64 {
        let rows = count(matching.len() as u64, "row");
        let message = format!("row index {last} is out of range: --where keeps {rows}");
        return Err(Error::new(ErrorKind::OutOfRange, message));
    }
    take(RowKeys::Addresses(&indices.iter().map(|&at| matching[at as usize]).collect::<Vec<_>>()))
}

#[derive(clap::Args)]
pub(crate) struct Blob {
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    external: crate::table::ExternalBlobs,
    #[command(flatten)]
    selection: Selection,
    /// A blob column
    #[arg(help_heading = None)]
    column: String,
    /// The row's index from 0; with --where, among the rows that match
    #[arg(help_heading = None)]
    row: u64,
}

impl Blob {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.external.allow(self.selection.open()?)?;
        let take = |keys: RowKeys| dataset.take_blobs(&self.column, keys);
        let Some(mut blob) =
            with_keys(&dataset, &self.selection, &[self.row], take)?.pop().flatten()
        else {
            let message = format!("column '{}' is null in row {}", self.column, self.row);
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let bytes = blob.size()?;
        let progress = Progress::of_bytes("copying", bytes);
        let Some(path) = &self.output else {
            if out.is_terminal {
                return Err(invalid(
                    "a blob is not written to a terminal; pass --output, or redirect it",
                ));
            }
            return copy_blob(&mut blob, out, bytes, Some(&progress));
        };
        replace_file(path, |file| copy_blob(&mut blob, file, bytes, Some(&progress)))?;
        drop(progress);
        let path = path.to_string_lossy();
        out.result(
            json!({"file": path, "bytes": bytes}),
            format_args!("wrote {} to {path}", size(bytes)),
        )
    }
}
