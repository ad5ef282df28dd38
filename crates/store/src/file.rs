//! Reading ranges of open files.

use std::{fmt, fs, mem::MaybeUninit, ops::Range, sync::Arc};

use bytes::Bytes;

#[cfg(feature = "cloud")]
use crate::cloud::ranges;
use crate::{Error, ErrorKind, Result, local::sys, memory::MemoryFile, stats::Counters};

pub(crate) enum Handle {
    Disk(fs::File),
    Memory(MemoryFile),
    #[cfg(feature = "cloud")]
    Cloud(ranges::Object),
}

/// An open file, which threads can share. On a disk it holds one descriptor.
pub struct File {
    handle: Handle,
    size: u64,
    location: String,
    counters: Arc<Counters>,
}

impl File {
    pub(crate) fn new(
        handle: Handle,
        size: u64,
        location: String,
        counters: Arc<Counters>,
    ) -> Self {
        Self { handle, size, location, counters }
    }

    /// The size in bytes, as given or as found when the file was opened.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The file's path or URI, for messages.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Whether each read costs a network round trip.
    pub fn is_remote(&self) -> bool {
        !matches!(self.handle, Handle::Disk(_) | Handle::Memory(_))
    }

    /// Fills `into` from `position`. On `Ok`, every byte of it has been written.
    pub fn read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.check(&(position..position.saturating_add(into.len() as u64)))?;
        if into.is_empty() {
            return Ok(());
        }
        let read = match &self.handle {
            Handle::Disk(file) => sys::read_exact(file, position, into),
            Handle::Memory(file) => file.read_into(position, into),
            #[cfg(feature = "cloud")]
            Handle::Cloud(_) => {
                into.write_copy_of_slice(&self.read(position..position + into.len() as u64)?);
                return Ok(());
            }
        };
        self.count_read(into.len() as u64);
        read.map_err(|error| error.at(&self.location))
    }

    /// Reads `range`, which is checked against the size before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        if self.is_remote() {
            return Ok(read_ranges(&[(self, range)])?.remove(0));
        }
        read_new(range.end - range.start, |into| self.read_into(range.start, into))
    }

    /// [`File::read_into`] if that needs no wait for a disk or a network. On `true` every byte of
    /// `into` has been written. Where the system cannot tell, a local file is simply read.
    pub fn try_read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<bool> {
        if let Handle::Disk(file) = &self.handle
            && let Some(cached) = sys::read_cached(file, position, into)
        {
            if cached {
                self.count_read(into.len() as u64);
            }
            return Ok(cached);
        }
        if self.is_remote() {
            return Ok(false);
        }
        self.read_into(position, into).map(|()| true)
    }

    /// Whether the page that holds `position` can be read without waiting: one system call. A
    /// local file counts as cached where the system cannot tell.
    pub fn is_cached(&self, position: u64) -> bool {
        match &self.handle {
            Handle::Disk(file) => {
                sys::read_cached(file, position, &mut [MaybeUninit::uninit()]).unwrap_or(true)
            }
            _ => !self.is_remote(),
        }
    }

    /// Asks a disk to start reading `range`, and returns without waiting for it.
    pub fn prefetch(&self, range: Range<u64>) {
        if let Handle::Disk(file) = &self.handle
            && !range.is_empty()
        {
            sys::prefetch(file, range);
        }
    }

    pub(crate) fn count_read(&self, bytes: u64) {
        self.counters.read(bytes);
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.size {
            return Err(Error::truncated(range.end.max(range.start)).at(&self.location));
        }
        Ok(())
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.location).finish()
    }
}

/// Reads many ranges of many files, and returns them in the order asked for.
///
/// On an object store the requests go out together, with neighbouring ranges joined and long ones
/// split. On a cold disk every range is requested before the first is waited for.
pub fn read_ranges(ranges: &[(&File, Range<u64>)]) -> Result<Vec<Bytes>> {
    ranges.iter().try_for_each(|(file, range)| file.check(range))?;
    let mut samples = ranges.iter().step_by(ranges.len() / 4 + 1);
    if ranges.len() > 1 && samples.any(|(file, range)| !file.is_cached(range.start)) {
        ranges.iter().for_each(|(file, range)| file.prefetch(range.clone()));
    }
    let mut fetched = fetch_remote(ranges)?.into_iter();
    let read = |(file, range): &(&File, Range<u64>)| {
        file.is_remote()
            .then(|| fetched.next())
            .flatten()
            .map_or_else(|| file.read(range.clone()), Ok)
    };
    ranges.iter().map(read).collect()
}

/// The bytes of those ranges whose files are remote.
#[cfg(feature = "cloud")]
fn fetch_remote(ranges: &[(&File, Range<u64>)]) -> Result<Vec<Bytes>> {
    let remote = ranges.iter().filter_map(|(file, range)| match &file.handle {
        Handle::Cloud(object) => Some(ranges::Wanted { file, object, range: range.clone() }),
        _ => None,
    });
    ranges::fetch(&remote.collect::<Vec<_>>())
}

#[cfg(not(feature = "cloud"))]
fn fetch_remote(_: &[(&File, Range<u64>)]) -> Result<Vec<Bytes>> {
    Ok(Vec::new())
}

/// A buffer of `len` bytes, which is not zeroed first: that would be a second pass over it.
/// `None` if there is no memory for it.
///
/// # Safety
/// When `fill` returns `Ok`, it must have written every byte.
pub unsafe fn filled<E>(
    len: u64,
    fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> std::result::Result<(), E>,
) -> Option<std::result::Result<Vec<u8>, E>> {
    let (mut bytes, len) = (Vec::new(), usize::try_from(len).ok()?);
    bytes.try_reserve_exact(len).ok()?;
    Some(fill(&mut bytes.spare_capacity_mut()[..len]).map(|()| {
        // SAFETY: the caller's promise.
        unsafe { bytes.set_len(len) };
        bytes
    }))
}

/// The bytes that `read`, one of this crate's calls that fill a buffer whole, puts in `len`.
pub(crate) fn read_new(
    len: u64,
    read: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
) -> Result<Bytes> {
    let too_big = || Error::new(ErrorKind::Io, format!("no memory for a read of {len} bytes"));
    // SAFETY: `File::read_into` and `sys::read_exact` write every byte, or fail.
    Ok(unsafe { filled(len, read) }.ok_or_else(too_big)??.into())
}
