//! The `export` command.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use arrow_array::{
    Array, ArrayRef, RecordBatch, StringArray, StructArray, builder::StringBuilder, cast::AsArray,
};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Schema, SchemaRef};
use flate2::write::GzEncoder;
use parquet::{
    arrow::ArrowWriter, basic::Compression, errors::ParquetError,
    file::properties::WriterProperties,
};
use pennon::{BlobHandling, Error, ErrorKind, Result};
use pennon_format::Sizes;
use serde_json::json;

use crate::{
    interrupt, invalid,
    output::Output,
    retype, rows,
    table::{Columns, ExternalBlobs, Selection},
    terminal::{Progress, count},
};

/// Parquet's writer holds a row group in memory.
const ROW_GROUP_BYTES: usize = 128 << 20;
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
    /// The CSV separator: one character, or "tab"
    #[arg(long, value_name = "CHAR", value_parser = crate::args::delimiter)]
    delimiter: Option<u8>,
    /// In CSV, put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    escape_formulas: bool,
    /// What to write for blob columns [default: bytes, but descriptors in CSV and JSON]
    #[arg(long)]
    blobs: Option<Blobs>,
    #[command(flatten)]
    external: ExternalBlobs,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    selection: Selection,
    /// The file to write or replace, or - for standard output. A final .gz compresses it
    #[arg(help_heading = None)]
    file: PathBuf,
}

type Sink<'a> = &'a mut (dyn Write + Send);
type Source<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

impl Export {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let (format, gzip) = self.format(out.json)?;
        let is_text = matches!(format, Format::Csv | Format::Tsv | Format::Jsonl);
        let blobs = match self.blobs.map_or(is_text, |blobs| blobs == Blobs::Descriptors) {
            true => BlobHandling::Descriptors,
            false => BlobHandling::Bytes,
        };
        let dataset = self.external.limit(self.selection.open()?)?;
        let scan = self.selection.scan(&dataset).project(self.columns.projection().blobs(blobs));
        let scan = self.limit.into_iter().fold(scan, pennon::Scan::limit);
        let total = self.selection.filter.is_none().then(|| scan.count()).transpose()?;
        let (batches, mut rows) = (scan.batches()?, 0);
        let schema = batches.schema();
        // Most formats repeat a dictionary's value in each row that has it.
        let batches = batches.flat_map(|batch| match batch {
            Ok(batch) => Sizes::expanded(&batch).split(batch, BATCH_BYTES).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        if self.file == Path::new("-") && out.is_terminal {
            return match is_text {
                true => self.write(format, &schema, &mut { batches }, &mut out.escaping()),
                false => Err(invalid("this format is not written to a terminal; name a file")),
            };
        }
        let progress = Progress::of_rows("exporting", total);
        let mut batches = batches.inspect(|batch| {
            rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            progress.0.set_position(rows);
        });
        if self.file == Path::new("-") {
            return self.write(format, &schema, &mut batches, out);
        }
        replace_file(&self.file, |file| {
            if !gzip {
                return self.write(format, &schema, &mut batches, file);
            }
            let mut file = GzEncoder::new(file, flate2::Compression::default());
            self.write(format, &schema, &mut batches, &mut file)?;
            Ok(file.try_finish()?)
        })?;
        drop(progress);
        let file = self.file.to_string_lossy();
        out.result(
            json!({"file": file, "rows": rows}),
            format_args!("wrote {} to {file}", count(rows, "row")),
        )
    }

    /// The format, and whether to compress it.
    fn format(&self, json: bool) -> Result<(Format, bool)> {
        let name = self.file.to_string_lossy().to_lowercase();
        let stem = name.strip_suffix(".gz").unwrap_or(&name);
        let named = match stem.rsplit_once('.') {
            Some((_, extension)) => clap::ValueEnum::from_str(extension, true).ok(),
            None => (name == "-").then_some(if json { Format::Jsonl } else { Format::Csv }),
        };
        let format = self.format.or(named).ok_or_else(|| {
            invalid(format!(
                "the name {} does not tell the format; pass --format",
                self.file.display()
            ))
        })?;
        if (self.escape_formulas || self.delimiter.is_some())
            && !matches!(format, Format::Csv | Format::Tsv)
        {
            return Err(invalid("--escape-formulas and --delimiter apply only to CSV"));
        }
        Ok((format, stem.len() < name.len()))
    }

    fn write(&self, format: Format, schema: &SchemaRef, batches: Source, sink: Sink) -> Result<()> {
        match format {
            Format::Parquet => write_parquet(schema, batches, sink),
            Format::Csv => self.write_csv(b',', schema, batches, sink),
            Format::Tsv => self.write_csv(b'\t', schema, batches, sink),
            Format::Jsonl => {
                for batch in batches {
                    rows::each_object(&batch?, |object| Ok(writeln!(sink, "{object}")?))?;
                }
                Ok(())
            }
            Format::Arrow => write_arrow_file(schema, batches, sink),
            Format::ArrowStream => {
                let mut writer = StreamWriter::try_new(sink, schema)?;
                for batch in batches {
                    writer.write(&batch?)?;
                }
                Ok(writer.finish()?)
            }
        }
    }

    fn write_csv(&self, delimiter: u8, schema: &Schema, batches: Source, sink: Sink) -> Result<()> {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(self.delimiter.unwrap_or(delimiter))
            .from_writer(sink);
        let failed = |error: csv::Error| Error::caused_by(ErrorKind::Io, error);
        let names = schema.fields().iter().map(|field| guarded(field.name(), self.escape_formulas));
        writer.write_record(names.map(|name| name.into_owned())).map_err(failed)?;
        let is_text = |field: &arrow_schema::FieldRef| {
            retype::expanded(field.data_type().clone()).is_string()
        };
        let guards: Vec<bool> =
            schema.fields().iter().map(|f| self.escape_formulas && is_text(f)).collect();
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns().iter().map(cells).collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                for (column, &guard) in columns.iter().zip(&guards) {
                    writer
                        .write_field(guarded(column.value(row), guard).as_bytes())
                        .map_err(failed)?;
                }
                writer.write_record(None::<&[u8]>).map_err(failed)?;
            }
        }
        Ok(writer.flush()?)
    }
}

fn guarded(text: &str, guard: bool) -> std::borrow::Cow<'_, str> {
    let starts = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let runs = || text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(starts);
    if guard && runs() { format!("'{text}").into() } else { text.into() }
}

/// A column's CSV cells: nested values as JSON, and nulls empty.
fn cells(column: &ArrayRef) -> Result<StringArray> {
    let mut cells = StringBuilder::with_capacity(column.len(), 0);
    if column.data_type().is_nested() {
        rows::each_json(column, |json| {
            cells.append_value(json.unwrap_or_default());
            Ok(())
        })?;
        return Ok(cells.finish());
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    for row in 0..column.len() {
        formatter.value(row).write(&mut cells)?;
        cells.append_value("");
    }
    Ok(cells.finish())
}

fn write_parquet(schema: &SchemaRef, batches: Source, sink: Sink) -> Result<()> {
    let failed = |error: ParquetError| match error {
        ParquetError::External(cause) => Error::caused_by(ErrorKind::Io, cause),
        other => Error::caused_by(ErrorKind::Unsupported, other),
    };
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let mut writer =
        ArrowWriter::try_new(sink, schema.clone(), Some(properties.build())).map_err(failed)?;
    for batch in batches {
        writer.write(&batch?).map_err(failed)?;
        if writer.in_progress_size() > ROW_GROUP_BYTES {
            writer.flush().map_err(failed)?;
        }
    }
    writer.close().map(drop).map_err(failed)
}

/// An Arrow file has one dictionary for each field, and batches each bring their own.
fn write_arrow_file(schema: &Schema, batches: Source, sink: Sink) -> Result<()> {
    let plain = retype::throughout(&DataType::Struct(schema.fields().clone()), &retype::expanded);
    let DataType::Struct(fields) = &plain else { unreachable!("a struct stays one") };
    let mut writer = FileWriter::try_new(
        sink,
        &Schema::new_with_metadata(fields.clone(), schema.metadata().clone()),
    )?;
    for batch in batches {
        writer.write(&arrow_cast::cast(&StructArray::from(batch?), &plain)?.as_struct().into())?;
    }
    Ok(writer.finish()?)
}

/// Writes beside `path` and then renames, so that a failure leaves what was there.
pub(crate) fn replace_file(path: &Path, write: impl FnOnce(Sink) -> Result<()>) -> Result<()> {
    let failed = |error: std::io::Error| Error::from(error).within(path.display());
    let fill = |file: &File| {
        let mut buffered = BufWriter::with_capacity(1 << 20, file);
        write(&mut buffered)?;
        buffered.flush().map_err(failed)
    };
    // A link, a device or a pipe is written through.
    let existing = path.symlink_metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&File::create(path).map_err(failed)?);
    }
    interrupt::defer();
    let folder =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft =
        tempfile::Builder::new().prefix(".pennon-").make_in(folder, |name| File::create_new(name));
    let draft = draft.map_err(failed)?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions()).map_err(failed)?;
    }
    fill(draft.as_file())?;
    draft.persist(path).map(drop).map_err(|error| failed(error.error))
}
