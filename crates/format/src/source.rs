//! Where a reader gets a file's bytes.

use std::{mem::MaybeUninit, ops::Range};

use crate::{Error, Result};

/// The bytes of one file.
///
/// # Safety
/// When `read_into` returns `Ok`, it has written every byte of `into`. Readers rely on that to
/// skip zeroing memory, which would be a second pass over everything a scan returns.
pub unsafe trait Source: Sync {
    /// Fills `into` from `position`, or fails.
    fn read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<()>;
}

/// A source that can say which ranges it holds, so that reads can be planned in rounds.
pub trait Fetched: Source {
    /// Whether reading `range` would cost no further request.
    fn holds(&self, range: &Range<u64>) -> bool;

    /// Whether `bytes` more may be fetched on a guess, to save a round. If so, they are counted.
    fn may_waste(&self, bytes: u64) -> bool;
}

// SAFETY: `into` is overwritten whole, or an error is returned.
unsafe impl Source for Vec<u8> {
    fn read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        let bytes = usize::try_from(position).ok().and_then(|at| self.get(at..)?.get(..into.len()));
        into.write_copy_of_slice(bytes.ok_or_else(|| Error::corrupt("read past the file's end"))?);
        Ok(())
    }
}
