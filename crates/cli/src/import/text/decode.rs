//! Turns a file's bytes into UTF-8, and counts its lines.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use pennon::{Error, Result};

use super::args::TextArgs;
use crate::{
    failure::invalid,
    import::source::{Source, read_failure},
};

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
        let marked = Encoding::for_bom(&source.start()?).map(|(encoding, _)| encoding);
        let converted = marked.or(args.encoding).filter(|&encoding| encoding != UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(converted).utf8_passthru(true).strip_bom(true);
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
        // ASCII in UTF-16 or UTF-32 is valid UTF-8, but has a zero beside its first line end.
        if self.number == 1 && self.bytes.contains(&0) || self.number == 2 && self.bytes[0] == 0 {
            return Err(invalid(format!(
                "line {} has a zero byte; for UTF-16 pass --encoding utf-16le or utf-16be, and \
                 save UTF-32 as UTF-8",
                self.number
            )));
        }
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
