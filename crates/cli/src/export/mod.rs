//! The `export` command.

mod columnar;
mod csv;
mod folder;
mod replace;
mod streams;

use std::path::{Path, PathBuf, is_separator};

use arrow_schema::{Field, Schema};
use flate2::write::GzEncoder;
use pennon::{BlobHandling, Dataset, Result, Scan};
use pennon_format::{Sizes, schema::children};
use serde_json::json;

use crate::{
    failure::invalid,
    output::Output,
    rows::{self, NotFinite, OrderBy},
    table::{Columns, ExternalBlobs, Selection},
    terminal::{Progress, count, note},
};
use csv::Csv;
pub(crate) use replace::replace_file;
use streams::{Batches, Sink};

const BATCH_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Parquet,
    Csv,
    Tsv,
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
    #[value(alias = "ipc", alias = "feather")]
    Arrow,
    #[value(alias = "arrows")]
    ArrowStream,
    /// A folder, with a file for each blob
    Files,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Blobs {
    Bytes,
    Descriptors,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The file's format [default: from its name; csv for standard output]
    #[arg(long)]
    format: Option<Format>,
    /// At most this many rows
    #[arg(long, short = 'n', value_name = "ROWS")]
    limit: Option<u64>,
    #[command(flatten)]
    order: OrderBy,
    /// The CSV separator: one character, or "tab"
    #[arg(long, value_name = "CHAR", value_parser = crate::delimiter::parse)]
    delimiter: Option<u8>,
    /// In CSV, put ' before text that a spreadsheet would run as a formula [default]
    #[arg(long, overrides_with = "no_escape_formulas")]
    escape_formulas: bool,
    /// In CSV, write the exact text, even where a spreadsheet would run it
    #[arg(long)]
    no_escape_formulas: bool,
    /// For a folder, the column of file names [default: path, or else the rows' numbers]
    #[arg(long, value_name = "NAME")]
    name_column: Option<String>,
    /// What to write for blob columns [default: bytes, but descriptors in CSV and JSON]
    #[arg(long)]
    blobs: Option<Blobs>,
    #[command(flatten)]
    external: ExternalBlobs,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    selection: Selection,
    /// The file to write or replace, - for standard output, or FOLDER/. A final .gz compresses
    #[arg(help_heading = None)]
    file: PathBuf,
}

impl Export {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let (format, gzip) = self.format(out.json)?;
        let dataset = self.external.allow(self.selection.open()?)?;
        let selected = self.selection.scan(&dataset);
        let scan = self.limit.into_iter().fold(self.order.apply(selected.clone()), Scan::limit);
        let total = self.selection.filter.is_none().then(|| scan.count()).transpose()?;
        let rows = match format {
            Format::Files => self.write_folder(&dataset, scan, total)?,
            _ => self.write_file((format, gzip), &selected, scan, total, out)?,
        };
        if self.file == Path::new("-") {
            return Ok(());
        }
        let file = self.file.to_string_lossy();
        out.result(
            json!({"file": file, "rows": rows}),
            format_args!("wrote {} to {file}", count(rows, "row")),
        )
    }

    fn write_folder(&self, dataset: &Dataset, scan: Scan, total: Option<u64>) -> Result<u64> {
        let layout =
            folder::Layout::choose(dataset, &self.columns.columns, self.name_column.as_ref())?;
        layout.write(dataset, scan, &self.file, &Progress::of_rows("exporting", total))
    }

    /// Returns the number of rows. `selected` is `scan` without its order and limit.
    fn write_file(
        &self,
        (format, gzip): (Format, bool),
        selected: &Scan,
        scan: Scan,
        total: Option<u64>,
        out: &mut Output,
    ) -> Result<u64> {
        let is_text = matches!(format, Format::Csv | Format::Tsv | Format::Jsonl);
        let blobs = match self.blobs.map_or(is_text, |blobs| blobs == Blobs::Descriptors) {
            true => BlobHandling::Descriptors,
            false => BlobHandling::Bytes,
        };
        let batches = scan.project(self.columns.projection().blobs(blobs)).batches()?;
        let (mut schema, mut rows) = (batches.schema(), 0);
        if !is_text {
            let described = selected.clone().project(self.columns.projection()).schema()?;
            schema = columnar::with_blobs_marked(&schema, &described);
        }
        if let Some(field) = schema.fields().iter().find(|field| has_blobs(field))
            && is_text
            && self.blobs.is_none()
        {
            let name = field.name();
            note(format_args!("column '{name}' gets descriptors; --blobs bytes writes the blobs"));
        }
        let csv = Csv {
            delimiter: self.delimiter.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' }),
            escapes_formulas: !self.no_escape_formulas,
            quotes_names: matches!(format, Format::Csv | Format::Tsv)
                && csv::needs_quoted_names(selected, &self.columns.columns, &schema)?,
        };
        let floats = if out.json { NotFinite::Quoted } else { NotFinite::Bare };
        let write = |rows: Batches, sink: Sink| write(format, &csv, floats, &schema, rows, sink);
        // Most formats repeat a dictionary's value in each row that has it.
        let batches = batches.flat_map(|batch| match batch {
            Ok(batch) => Sizes::expanded(&batch).split(batch, BATCH_BYTES).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let to_terminal = self.file == Path::new("-") && out.is_terminal;
        let progress = (!to_terminal).then(|| Progress::of_rows("exporting", total));
        let mut batches = batches.inspect(|batch| {
            rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            progress.iter().for_each(|progress| progress.0.set_position(rows));
        });
        match to_terminal {
            true if is_text => write(&mut batches, &mut out.escaping())?,
            true => return Err(invalid("this format is not written to a terminal; name a file")),
            false if self.file == Path::new("-") => write(&mut batches, out)?,
            false if !gzip => replace_file(&self.file, |file| write(&mut batches, file))?,
            false => replace_file(&self.file, |file| {
                let mut file = GzEncoder::new(file, flate2::Compression::default());
                write(&mut batches, &mut file)?;
                Ok(file.try_finish()?)
            })?,
        }
        Ok(rows)
    }

    /// The format, and whether to compress it.
    fn format(&self, json: bool) -> Result<(Format, bool)> {
        let name = self.file.to_string_lossy().to_lowercase();
        let stem = name.strip_suffix(".gz").unwrap_or(&name);
        let named = match stem.rsplit_once('.') {
            _ if name.ends_with(is_separator) || self.file.is_dir() => Some(Format::Files),
            Some((_, extension)) => clap::ValueEnum::from_str(extension, true).ok(),
            None => (name == "-").then_some(if json { Format::Jsonl } else { Format::Csv }),
        };
        let format = self.format.or(named).ok_or_else(|| {
            invalid(format!(
                "the name {} does not tell the format; pass --format, or end a folder's with /",
                self.file.display()
            ))
        })?;
        if (self.escape_formulas || self.no_escape_formulas || self.delimiter.is_some())
            && !matches!(format, Format::Csv | Format::Tsv)
        {
            return Err(invalid("--delimiter and the flags for formulas apply only to CSV"));
        } else if format != Format::Files && self.name_column.is_some() {
            return Err(invalid("--name-column applies only to a folder"));
        } else if format == Format::Files && (name == "-" || self.blobs == Some(Blobs::Descriptors))
        {
            return Err(invalid("--format files writes the bytes of blobs, to a folder"));
        }
        Ok((format, stem.len() < name.len()))
    }
}

fn has_blobs(field: &Field) -> bool {
    pennon::is_blob_field(field) || children(field.data_type()).iter().any(|it| has_blobs(it))
}

fn write(
    format: Format,
    csv: &Csv,
    floats: NotFinite,
    schema: &Schema,
    batches: Batches,
    sink: Sink,
) -> Result<()> {
    match format {
        Format::Parquet => columnar::write_parquet(schema, batches, sink),
        Format::Arrow => columnar::write_arrow_file(schema, batches, sink),
        Format::ArrowStream => columnar::write_arrow_stream(schema, batches, sink),
        Format::Csv | Format::Tsv => csv.write(schema, batches, sink),
        Format::Jsonl => {
            for batch in batches {
                let line = |object: &str| Ok(writeln!(sink, "{object}")?);
                rows::each_object(&batch?, floats, line)?;
            }
            Ok(())
        }
        Format::Files => unreachable!("a folder is not written as one file"),
    }
}
