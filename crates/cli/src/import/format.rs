//! The formats that can be imported, and how to tell a file's.

use encoding_rs::{Encoding, UTF_8};
use pennon::Result;

use super::{arrow_file, source::Source};
use crate::failure::invalid;

const UNKNOWN: &str = "this is not CSV, JSON Lines, Parquet or Arrow; --format files stores it as a \
                       blob. For UTF-16 text pass --encoding utf-16le or utf-16be, and save \
                       UTF-32 as UTF-8";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "json", alias = "ndjson")]
    Jsonl,
    Parquet,
    #[value(alias = "arrow-stream", alias = "arrows", alias = "ipc", alias = "feather")]
    Arrow,
    Lance,
    Files,
}

impl Format {
    pub fn by_name(source: &Source) -> Option<Format> {
        let name = source.path().file_name()?.to_string_lossy().to_lowercase();
        let (_, extension) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
        clap::ValueEnum::from_str(extension, true).ok().filter(|&format| format != Format::Files)
    }

    /// By its first bytes, then by its name, and then by its text.
    pub fn of(source: &Source, encoding: Option<&'static Encoding>) -> Result<Format> {
        let start = source.start()?;
        let unreadable = |what: &str| Err(invalid(format!("this is {what}")));
        match (start.as_slice(), Self::by_name(source)) {
            ([], _) => Err(invalid("the file is empty")),
            // Its first bytes are a column's, and may look like anything.
            (_, Some(Format::Lance)) => Ok(Format::Lance),
            ([b'P', b'A', b'R', b'1', 0..9 | 0x15, ..], _) => Ok(Format::Parquet),
            ([b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..], _) => {
                Ok(Format::Arrow)
            }
            ([b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
                unreadable("a zip archive or a spreadsheet; unpack it, or save it as CSV")
            }
            (
                [0x28, 0xb5, 0x2f, 0xfd, ..]
                | [0xfd, b'7', b'z', ..]
                | [b'B', b'Z', b'h', _, b'1', b'A', ..],
                _,
            ) => {
                unreadable("compressed, but not by gzip; decompress it, and import - from the pipe")
            }
            ([_, _, _, 0, ..], _) if arrow_file::is_stream(source) => Ok(Format::Arrow),
            (_, Some(named)) => Ok(named),
            _ => text_format(&start, encoding.unwrap_or(UTF_8)).ok_or_else(|| invalid(UNKNOWN)),
        }
    }
}

/// Whether a file that starts so is CSV or JSON. `None` if it is not text.
fn text_format(start: &[u8], encoding: &'static Encoding) -> Option<Format> {
    let (text, ..) = encoding.decode(start);
    let binary = text.chars().filter(|c| c.is_control() && !c.is_whitespace()).count();
    let is_comment = |line: &str| ["#", "//", "```"].iter().any(|mark| line.starts_with(mark));
    let mut rest =
        text.lines().map(str::trim).filter(|line| !is_comment(line)).flat_map(str::chars);
    let is_json = rest.find(|c| !matches!(c, '[' | ' ' | '\u{1e}')) == Some('{');
    (binary <= 2 + text.len() / 100).then_some(if is_json { Format::Jsonl } else { Format::Csv })
}
