//! The `import` command: finds what the sources are, and streams them into a table.

mod arrow_file;
mod big_endian;
mod columnar;
mod files;
mod folders;
mod format;
mod gather;
mod int96;
mod lance_file;
mod names;
mod parquet_file;
mod source;
mod stream;
mod text;
mod vectors;
mod widen;

use std::path::{Path, PathBuf};

use pennon::{Dataset, ErrorKind, FileVersion, Result, WriteMode, WriteOptions};
use serde_json::json;

use crate::{
    failure::invalid,
    interrupt,
    output::Output,
    table::Storage,
    terminal::{Progress, count},
};
use format::Format;
use gather::gather;
use source::Source;
use stream::Stream;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    Create,
    Append,
    Overwrite,
}

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Files, folders, or - for standard input
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// The table's path or URI, or its name in --namespace
    table: String,
    /// What to do if the table exists: fail, add the rows, or replace them in a new version
    #[arg(long, default_value = "create")]
    mode: Mode,
    /// The sources' format; "files" stores each as a blob [default: from their content]
    #[arg(long)]
    format: Option<Format>,
    /// Store a column of equal-length number lists as vectors, of float32 unless told
    #[arg(long = "vector", value_name = "COLUMN[=TYPE]", value_parser = vectors::parse)]
    vectors: Vec<vectors::Vector>,
    /// The most rows in one data file
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u64).range(1..))]
    max_rows_per_file: Option<u64>,
    /// The Lance file version of a new table: 2.0, 2.1 or 2.2 [default: 2.2]
    #[arg(long, value_name = "VERSION")]
    file_version: Option<FileVersion>,
    /// Make smaller files, which are slower to write and to read
    #[arg(long)]
    favour_size: bool,
    /// A note that `pennon versions` shows beside the new version
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    #[command(flatten)]
    text: text::TextArgs,
    #[command(flatten)]
    storage: Storage,
}

impl Import {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let mode = match self.mode {
            Mode::Create => WriteMode::Create,
            Mode::Append => WriteMode::Append,
            Mode::Overwrite => WriteMode::Overwrite,
        };
        let existing = self.appended_table(mode)?;
        let progress = Progress::of_bytes("importing", 0);
        let stream = self.read(existing.as_ref(), &progress)?;
        // Only now, so that bad input declares nothing in a namespace.
        let absent = mode == WriteMode::Append && existing.is_none();
        let locating = if absent { WriteMode::Overwrite } else { mode };
        let location = self.storage.locate(&self.table, Some(locating))?;
        let mut options = WriteOptions::from(mode);
        options.storage_options = location.storage_options;
        options.max_rows_per_file = self.max_rows_per_file.unwrap_or(options.max_rows_per_file);
        options
            .properties
            .extend(self.message.clone().map(|text| (pennon::COMMIT_MESSAGE.into(), text)));
        (options.file_version, options.favour_size) = (self.file_version, self.favour_size);
        interrupt::defer();
        let (dataset, rows) =
            stream.feed(|batches| Dataset::write(&location.uri, batches, &options))?;
        drop(progress);
        let version = dataset.version();
        out.result(
            json!({"uri": dataset.uri(), "rows": rows, "version": version}),
            format_args!("imported {} into {}, version {version}", count(rows, "row"), self.table),
        )
    }

    /// The table being appended to. Refuses early to create one that exists.
    fn appended_table(&self, mode: WriteMode) -> Result<Option<Dataset>> {
        let path = Some(Path::new(&self.table)).filter(|_| self.storage.namespace.is_none());
        path.filter(|path| !path.join("_versions").is_dir())
            .map_or(Ok(()), folders::check_destination)?;
        if path.is_some_and(Path::is_file) {
            return Err(invalid(format!(
                "{} is a file; the last argument names the table to write",
                self.table
            )));
        }
        if mode == WriteMode::Overwrite {
            return Ok(None);
        }
        match self.storage.locate(&self.table, None).and_then(|location| location.open()) {
            Ok(table) if mode == WriteMode::Append => Ok(Some(table)),
            Ok(_) => Err(pennon::Error::new(
                ErrorKind::AlreadyExists,
                format!(
                    "the table {} already exists; pass --mode append or --mode overwrite",
                    self.table
                ),
            )),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn read(&self, appended: Option<&Dataset>, progress: &Progress) -> Result<Stream> {
        let table = &appended.map(|table| table.schema().fields().clone()).unwrap_or_default();
        let (format, mut sources) =
            gather(&self.sources, self.format, self.text.encoding, &progress.0)?;
        let is_text = matches!(format, Format::Csv | Format::Jsonl);
        if !is_text && !self.text.are_default() {
            return Err(invalid(
                "the flags for CSV and JSON do not apply to these sources; see --format",
            ));
        }
        if format == Format::Jsonl && self.text.has_csv_flags() {
            return Err(invalid("the flags for CSV do not apply to JSON; see --format"));
        }
        let passes = if is_text { 2 } else { 1 };
        progress.0.set_length(passes * sources.iter().map(Source::size).sum::<u64>());
        let stream = names::without_dots(match format {
            Format::Csv => text::csv::read(sources, &self.text, table)?,
            Format::Jsonl => text::json::read(sources, &self.text, table)?,
            Format::Parquet => {
                let distant = int96::distant_columns(&sources)?;
                columnar::read(sources, move |source| parquet_file::open(source, &distant))?
            }
            Format::Arrow => columnar::read(sources, arrow_file::open)?,
            Format::Lance => columnar::read(sources, lance_file::open)?,
            Format::Files => {
                if let (Some(table), [_]) = (appended, &self.sources[..]) {
                    files::keep_apart(&mut sources, table)?;
                }
                files::read(sources)
            }
        });
        let implied = vectors::of_table(table, &stream).filter(|_| is_text);
        let wanted: Vec<_> = self.vectors.iter().cloned().chain(implied).collect();
        wanted.iter().try_fold(stream, vectors::apply)
    }
}
