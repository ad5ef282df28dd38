//! Writing one file as a stream.

use std::sync::Arc;

use crate::{Error, ErrorKind, Result, backend::Sink, stats::Counters};

/// Writes shorter than this are gathered; longer ones go out without being copied.
const GATHER: usize = 64 << 10;

/// A file being written. Dropping it before [`Writer::finish`] removes it.
pub struct Writer {
    /// `None` after a failure, since the file then has a hole.
    sink: Option<Box<dyn Sink>>,
    gathered: Vec<u8>,
    position: u64,
    location: String,
    counters: Arc<Counters>,
}

impl Writer {
    pub(crate) fn new(sink: Box<dyn Sink>, location: String, counters: Arc<Counters>) -> Self {
        Self { sink: Some(sink), gathered: Vec::new(), position: 0, location, counters }
    }

    /// The number of bytes appended so far.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Appends `bytes`.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.append_all(&[bytes])
    }

    /// Appends `parts` one after another, in one vectored write.
    pub fn append_all(&mut self, parts: &[impl AsRef<[u8]>]) -> Result<()> {
        let parts = parts.iter().map(AsRef::as_ref);
        let len: usize = parts.clone().map(<[u8]>::len).sum();
        self.position += len as u64;
        if self.gathered.len() + len < GATHER {
            parts.for_each(|part| self.gathered.extend_from_slice(part));
            return Ok(());
        }
        self.send(parts.collect())
    }

    /// Completes the file, syncs its contents and returns its size.
    pub fn finish(mut self) -> Result<u64> {
        self.send(Vec::new())?;
        let mut sink = self.take_sink()?;
        sink.finish().map_err(|error| error.at(&self.location))?;
        Ok(self.position)
    }

    fn send(&mut self, parts: Vec<&[u8]>) -> Result<()> {
        let mut sink = self.take_sink()?;
        let parts = std::iter::once(&self.gathered[..]).chain(parts);
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            self.counters.write(parts.iter().map(|part| part.len() as u64).sum());
            sink.write(&parts).map_err(|error| error.at(&self.location))?;
        }
        self.gathered.clear();
        self.sink = Some(sink);
        Ok(())
    }

    fn take_sink(&mut self) -> Result<Box<dyn Sink>> {
        let failed = || Error::new(ErrorKind::Io, "an earlier write failed").at(&self.location);
        self.sink.take().ok_or_else(failed)
    }
}
