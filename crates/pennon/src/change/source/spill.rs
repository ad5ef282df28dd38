//! A temporary file of batches. It has no name, so it goes when it is dropped or the process dies.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use arrow_array::RecordBatch;
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use arrow_schema::Schema;

use super::each;
use crate::{Error, ErrorKind, Result, interrupt};

/// Holds *segments*, each an Arrow stream with its own schema, and known by where it starts.
pub(super) struct Spill(File);

fn failed(error: impl Into<Error>) -> Error {
    let folder = std::env::temp_dir();
    Error::caused_by(ErrorKind::Io, error.into())
        .within(format_args!("keeping the source in {}, which TMPDIR can move", folder.display()))
}

impl Spill {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).map_err(failed)
    }

    /// Adds a segment. A dictionary is written once for all the batches in a row that share it.
    pub fn write(
        &mut self,
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<u64> {
        let start = self.0.seek(SeekFrom::End(0)).map_err(failed)?;
        let mut writer = StreamWriter::try_new_buffered(&self.0, schema).map_err(failed)?;
        for batch in batches {
            interrupt::check()?;
            writer.write(&batch?).map_err(failed)?;
        }
        writer.finish().and_then(|()| writer.flush()).map_err(failed)?;
        Ok(start)
    }

    pub fn read(&self, start: u64) -> impl Iterator<Item = Result<RecordBatch>> {
        let batches = StreamReader::try_new_buffered(Cursor(&self.0, start), None).map_err(failed);
        each([batches].into_iter()).map(|batch| interrupt::check().and(batch?.map_err(failed)))
    }
}

/// A position of its own in a file.
struct Cursor<'a>(&'a File, u64);

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.seek(SeekFrom::Start(self.1))?;
        self.0.read(buffer).inspect(|count| self.1 += *count as u64)
    }
}
