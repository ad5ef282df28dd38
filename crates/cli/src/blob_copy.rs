//! Copying a blob in pieces, between which Ctrl-C is heard.

use std::io::{Read, Write};

use pennon::{Error, Result};

use crate::{interrupt, terminal::Progress};

/// Copies a blob of `bytes` bytes.
pub(crate) fn copy_blob(
    from: &mut dyn Read,
    to: &mut dyn Write,
    bytes: u64,
    progress: Option<&Progress>,
) -> Result<()> {
    let mut buffer = vec![0; bytes.clamp(1, 8 << 20) as usize];
    loop {
        interrupt::check()?;
        let read = from
            .read(&mut buffer)
            .map_err(|error| error.downcast::<Error>().unwrap_or_else(Error::from))?;
        if read == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..read])?;
        progress.inspect(|progress| progress.0.inc(read as u64));
    }
}
