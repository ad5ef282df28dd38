//! Replacing a file only once the new one is whole.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use pennon::{Error, Result};

use super::streams::Sink;
use crate::interrupt;

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes beside `path` and then renames, so that a failure leaves what was there.
pub(crate) fn replace_file(path: &Path, write: impl FnOnce(Sink) -> Result<()>) -> Result<()> {
    let failed = |error: std::io::Error| Error::from(error).within(path.display());
    let fill = |file: &File| {
        let mut buffered = BufWriter::with_capacity(1 << 20, file);
        write(&mut buffered)?;
        buffered.flush().map_err(failed)
    };
    // A link, a device or a pipe is written through.
    let existing = path.symlink_metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&File::create(path).map_err(failed)?);
    }
    interrupt::defer();
    let folder = folder_of(path);
    let draft =
        tempfile::Builder::new().prefix(".pennon-").make_in(folder, |name| File::create_new(name));
    let draft = draft.map_err(failed)?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions()).map_err(failed)?;
    }
    fill(draft.as_file())?;
    draft.persist(path).map(drop).map_err(|error| failed(error.error))
}
