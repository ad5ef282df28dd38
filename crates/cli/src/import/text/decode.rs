//! Turns a file's bytes into UTF-8, and counts its lines.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use pennon::{Error, Result};

use super::args::TextArgs;
use crate::{
    failure::invalid,
    import::source::{Source, read_failure},
};

/// UTF-16 gives itself away, with or without a byte-order mark, by the zeros in its ASCII.
pub fn wide_encoding(start: &[u8]) -> Option<&'static Encoding> {
    let zeros = |at: usize| start.iter().skip(at).step_by(2).take(64).filter(|&&b| b == 0).count();
    let most = start.len().min(128) / 4;
    match Encoding::for_bom(start) {
        Some((encoding, _)) => Some(encoding).filter(|&e| e != encoding_rs::UTF_8),
        None if zeros(1) > most => Some(UTF_16LE),
        None => (zeros(0) > most).then_some(UTF_16BE),
    }
}

/// Lines of text, each with its own end: LF, CRLF or CR.
pub(super) struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    /// Set if the bytes are being converted, which puts U+FFFD in place of bad ones.
    converted: Option<&'static Encoding>,
    bytes: Vec<u8>,
    /// The number of the line last returned, from 1.
    pub number: u64,
}

impl Lines {
    /// Reading them moves the progress bar.
    pub fn open(source: &Source, args: &TextArgs) -> Result<Self> {
        Self::new(source, args, true)
    }

    /// For a look at the first few.
    pub fn preview(source: &Source, args: &TextArgs) -> Result<Self> {
        Self::new(source, args, false)
    }

    fn new(source: &Source, args: &TextArgs, counted: bool) -> Result<Self> {
        let start = source.start()?;
        if start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff") {
            return Err(invalid("the text is UTF-32; save it as UTF-8"));
        }
        let converted = args.encoding.or_else(|| wide_encoding(&start));
        let converted = converted.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(converted).bom_override(true).utf8_passthru(true).strip_bom(true);
        let input: Box<dyn Read + Send> = Box::new(decoder.build(source.open(counted)?));
        let input = BufReader::with_capacity(1 << 16, input);
        Ok(Self { input, converted, bytes: Vec::new(), number: 0 })
    }

    /// The next line and its number.
    pub fn next(&mut self) -> Result<Option<(u64, &str)>> {
        self.bytes.clear();
        while self.bytes.last() != Some(&b'\n') {
            let buffered = self.input.fill_buf().map_err(read_failure)?;
            let taken = match self.bytes.last() {
                Some(b'\r') => usize::from(buffered.first() == Some(&b'\n')),
                _ => memchr::memchr2(b'\n', b'\r', buffered).map_or(buffered.len(), |at| at + 1),
            };
            if taken == 0 {
                break;
            }
            self.bytes.extend_from_slice(&buffered[..taken]);
            self.input.consume(taken);
            if self.bytes.len() > MAX_LINE_BYTES {
                return Err(invalid(format!("line {} is longer than 1 GiB", self.number + 1)));
            }
        }
        if self.bytes.is_empty() {
            return Ok(None);
        }
        self.number += 1;
        match str::from_utf8(&self.bytes) {
            Ok(line) if self.converted.is_none() || !line.contains('\u{fffd}') => {
                Ok(Some((self.number, line)))
            }
            _ => Err(self.undecodable()),
        }
    }

    fn undecodable(&self) -> Error {
        invalid(format!(
            "line {} is not {} text; name the file's encoding with --encoding (a CSV file from \
             Excel is often windows-1252)",
            self.number,
            self.converted.map_or("UTF-8", Encoding::name)
        ))
    }
}

/// A JSON array may be a whole file on one line.
const MAX_LINE_BYTES: usize = 1 << 30;
