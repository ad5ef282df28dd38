//! A blob as a file: lazy, seekable and cheap to clone.

use std::{io, mem::MaybeUninit, ops::Range, sync::Arc};

use pennon_store::{Bytes, filled};

use super::{
    external::External,
    fetch::{Extent, fetch},
};
use crate::{Error, ErrorKind, Result, pool::Pool};

/// One blob. Nothing is read, and no external URI is followed, until its bytes or its size are
/// asked for. It holds no file descriptor, so any number can be kept.
#[derive(Debug, Clone)]
pub struct BlobFile {
    bytes: Whereabouts,
    position: u64,
    /// Bytes that were read ahead, and their offset.
    ahead: (u64, Bytes),
    read_ahead: Option<usize>,
}

#[derive(Debug, Clone)]
pub(super) enum Whereabouts {
    Stored(Extent),
    External(Arc<External>),
}

impl BlobFile {
    pub(super) fn new(bytes: Whereabouts) -> Self {
        Self { bytes, position: 0, ahead: (0, Bytes::new()), read_ahead: None }
    }

    fn extent(&self) -> Result<&Extent> {
        match &self.bytes {
            Whereabouts::Stored(extent) => Ok(extent),
            Whereabouts::External(external) => external.extent(),
        }
    }

    /// The size in bytes. For a whole external file this looks the file up, once.
    pub fn size(&self) -> Result<u64> {
        let range = match self.external() {
            Some((_, Some(range))) => range,
            _ => self.extent()?.bytes.clone(),
        };
        Ok(range.end - range.start)
    }

    /// The size of each blob, with external files looked up together.
    pub fn sizes(files: &[&Self]) -> Result<Vec<u64>> {
        let unknown = files.iter().filter(|file| matches!(file.external(), Some((_, None))));
        Pool::Waiting.map(unknown, |file| file.size())?;
        files.iter().map(|file| file.size()).collect()
    }

    /// The absolute URI of an external blob, and its range unless it is the whole file.
    pub fn external(&self) -> Option<(&str, Option<Range<u64>>)> {
        match &self.bytes {
            Whereabouts::Stored(_) => None,
            Whereabouts::External(external) => Some((&external.uri, external.range.clone())),
        }
    }

    /// Whether its reader may follow it, which only an external blob's may not.
    pub(super) fn is_permitted(&self) -> bool {
        !matches!(&self.bytes, Whereabouts::External(external) if external.place().is_err())
    }

    /// The least that [`io::Read`] fetches at a time. By default 64 KiB, or 512 KiB from an
    /// object store.
    pub fn with_read_ahead(self, bytes: usize) -> Self {
        Self { read_ahead: Some(bytes), ..self }
    }

    /// The bytes in `range`, which must lie within the blob. The position does not move.
    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        let len = range.end - range.start;
        let fill =
            |into: &mut [MaybeUninit<u8>]| Self::read_many_into(vec![(self, range.start, into)]);
        // SAFETY: `read_many_into` fills its buffers whole.
        Ok(unsafe { filled(len, fill) }.ok_or_else(|| no_memory(len))??.into())
    }

    /// The whole of each blob, with neighbours fetched together.
    pub fn read_many(files: &[&Self]) -> Result<Vec<Bytes>> {
        let sizes = Self::sizes(files)?;
        let mut all = Bytes::from(Self::read_joined(files, &sizes)?);
        Ok(sizes.iter().map(|&size| all.split_to(size as usize)).collect())
    }

    /// The blobs, which have these `sizes`, back to back.
    pub(super) fn read_joined(files: &[&Self], sizes: &[u64]) -> Result<Vec<u8>> {
        let total = sizes.iter().fold(0u64, |total, size| total.saturating_add(*size));
        let fill = |mut rest: &mut [MaybeUninit<u8>]| {
            let parts =
                sizes.iter().map(|&size| rest.split_off_mut(..size as usize).unwrap_or_default());
            Self::read_many_into(parts.zip(files).map(|(into, file)| (*file, 0, into)).collect())
        };
        // SAFETY: the parts cover the buffer, and `read_many_into` fills each whole.
        unsafe { filled(total, fill) }.ok_or_else(|| no_memory(total))?
    }

    /// Fills each buffer from an offset in a blob, with neighbours fetched together. On `Ok`,
    /// every byte of every buffer has been written.
    pub fn read_many_into(requests: Vec<(&Self, u64, &mut [MaybeUninit<u8>])>) -> Result<()> {
        let located = requests.into_iter().map(|(file, offset, into)| {
            file.check(&(offset..offset.saturating_add(into.len() as u64)))?;
            Ok((file.extent()?, offset, into))
        });
        fetch(located.collect::<Result<Vec<_>>>()?)
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        let size = self.size()?;
        if range.start > range.end || range.end > size {
            return Err(Error::invalid(format!(
                "the range {range:?} exceeds a blob of {size} bytes"
            )));
        }
        Ok(())
    }

    /// The bytes at the position, at least `wanted` of them unless some are at hand.
    fn fill(&mut self, wanted: usize) -> Result<&[u8]> {
        let (start, bytes) = &self.ahead;
        if !(*start..start + bytes.len() as u64).contains(&self.position) {
            let default = if self.extent()?.file.is_remote() { 512 << 10 } else { 64 << 10 };
            let len = wanted.max(self.read_ahead.unwrap_or(default)).max(1) as u64;
            let end = self.size()?.min(self.position.saturating_add(len));
            self.ahead = (self.position, self.read_range(self.position.min(end)..end)?);
        }
        Ok(&self.ahead.1[(self.position - self.ahead.0) as usize..])
    }
}

fn no_memory(len: u64) -> Error {
    Error::new(
        ErrorKind::Overflow,
        format!("no memory for {len} bytes of blobs; read them in parts"),
    )
}

/// An [`io::Error`] that keeps `error` inside.
fn to_io(error: Error) -> io::Error {
    let kind = match error.kind() {
        ErrorKind::NotFound => io::ErrorKind::NotFound,
        ErrorKind::Corrupt => io::ErrorKind::InvalidData,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

impl io::Read for BlobFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if into.is_empty() {
            return Ok(0);
        }
        let len = self.fill(into.len().min(8 << 20)).map_err(to_io)?.read(into)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl io::Seek for BlobFile {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            io::SeekFrom::End(offset) => self.size().map_err(to_io)?.checked_add_signed(offset),
        };
        let before = || io::Error::new(io::ErrorKind::InvalidInput, "seek before a blob's start");
        self.position = position.ok_or_else(before)?;
        Ok(self.position)
    }
}
