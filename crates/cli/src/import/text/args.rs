//! The flags for CSV and JSON.

use std::ops::RangeInclusive;

use arrow_schema::{DataType, Fields, Schema, SchemaRef};
use encoding_rs::Encoding;
use pennon::Result;

use super::cell::{self, DecimalMark};
use crate::{failure::invalid, import::names, table::column_index, type_name};

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "CSV and JSON")]
pub(in crate::import) struct TextArgs {
    /// The text encoding, such as windows-1252 [default: that of a byte-order mark, or UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding_named)]
    pub encoding: Option<&'static Encoding>,
    /// Lines to leave out, such as 2,40-42
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = line_range)]
    skip_lines: Vec<RangeInclusive<u64>>,
    /// A column's type: string, binary, blob, int8 to int64, uint8 to uint64, float32, float64 or
    /// decimal(P,S)
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed_column)]
    types: Vec<(String, DataType)>,
    /// Text that means null in every column
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// How dates are written, such as %d/%m/%Y; a time of day may follow them
    #[arg(long, value_name = "FORMAT", value_parser = cell::date_format)]
    pub(super) date_format: Option<String>,
    #[command(flatten)]
    pub(super) csv: CsvArgs,
}

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "CSV")]
pub(super) struct CsvArgs {
    /// The separator: one character, or "tab" [default: as found]
    #[arg(long, value_name = "CHAR", value_parser = crate::delimiter::parse)]
    pub delimiter: Option<u8>,
    /// The line that holds the column names; those above it are left out [default: as found]
    #[arg(long, value_name = "LINE", value_parser = clap::value_parser!(u64).range(1..))]
    pub header_line: Option<u64>,
    /// There are no column names; use column_1, column_2, ...
    #[arg(long, conflicts_with = "header_line")]
    pub no_header: bool,
    /// Quotation marks are ordinary characters
    #[arg(long)]
    pub no_quotes: bool,
    /// Fill rows that have too few fields with nulls
    #[arg(long)]
    pub pad_rows: bool,
    /// Keep rows of bare separators, as rows of nulls
    #[arg(long)]
    pub keep_empty_rows: bool,
    /// The decimal mark; the other one, or a space, may group thousands [default: as found]
    #[arg(long, value_name = "MARK")]
    pub decimal_mark: Option<DecimalMark>,
}

impl TextArgs {
    pub fn are_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_csv_flags(&self) -> bool {
        self.csv != CsvArgs::default()
    }

    pub(super) fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text.trim())
    }

    pub(super) fn skips(&self, line: u64) -> bool {
        self.skip_lines.iter().any(|lines| lines.contains(&line))
    }

    /// The type asked for a column, or else the one it has in the table being appended to.
    pub(super) fn wanted<'a>(&'a self, name: &str, table: &'a Fields) -> Option<&'a DataType> {
        let asked = self.types.iter().find(|(column, _)| column == name).map(|(_, wanted)| wanted);
        asked.or_else(|| table.find(&names::stored(name)).map(|(_, field)| field.data_type()))
    }

    /// The schema of a table with these columns, in which those asked to be blobs are.
    pub(super) fn schema(&self, fields: &Fields) -> Result<SchemaRef> {
        let mut declared = fields.to_vec();
        for (name, wanted) in &self.types {
            let index = column_index("--type", name, fields)?;
            if fields[index].data_type().is_nested() {
                return Err(invalid(format!("--type: column '{name}' holds lists or objects")));
            } else if wanted.is_nested() {
                declared[index] = pennon::blob_field(name).into();
            }
        }
        Ok(Schema::new(declared).into())
    }
}

fn line_range(text: &str) -> std::result::Result<RangeInclusive<u64>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err("expected a line number from 1, or a range such as 40-42".into()),
    }
}

fn typed_column(text: &str) -> std::result::Result<(String, DataType), String> {
    let (column, name) = text.rsplit_once('=').ok_or("expected COLUMN=TYPE")?;
    Ok((column.into(), type_name::parse(name)?))
}

fn encoding_named(name: &str) -> std::result::Result<&'static Encoding, String> {
    let name = if name.eq_ignore_ascii_case("latin-1") { "latin1" } else { name };
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        "unknown encoding; try utf-16le, windows-1252 or shift_jis, or save the file as UTF-8"
            .into()
    })
}
