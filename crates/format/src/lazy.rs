//! Values that are loaded on first use.

use std::sync::OnceLock;

use crate::Result;

/// The cell's value, loading it if need be. Racing threads each load and one wins, so that no
/// lock is held during a read: a process forked at that moment would wait on it for ever.
#[inline]
pub(crate) fn get_or_load<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = load()?;
    Ok(cell.get_or_init(|| value))
}
