//! One file to import, which can be read more than once even if it came from a pipe.

use std::{
    fmt,
    fs::File,
    io::{self, IsTerminal, Read, Seek},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use pennon::{Error, Result};

use crate::{failure::invalid, terminal::note};

const GZIP: &[u8] = b"\x1f\x8b";

pub(super) struct Source {
    path: PathBuf,
    /// The path below the folder that was named, or else the path as given.
    pub relative: PathBuf,
    pub in_folder: bool,
    size: u64,
    /// A copy of what can be read only once: standard input or a pipe.
    copy: Option<File>,
    progress: ProgressBar,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.path == Path::new("-") {
            f.write_str("standard input")
        } else {
            self.path.display().fmt(f)
        }
    }
}

/// The failure of a reader from [`Source::open`].
pub(super) fn read_failure(error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(_) => error.into(),
        None => invalid(format!("the gzip data is damaged or cut short ({error})")),
    }
}

impl Source {
    pub fn new(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        let spool = |input: &mut dyn Read| {
            let mut copy = tempfile::tempfile()?;
            io::Result::Ok((io::copy(input, &mut copy)?, Some(copy)))
        };
        let (size, copy) = if path == Path::new("-") {
            if io::stdin().is_terminal() {
                note("reading standard input");
            }
            spool(&mut io::stdin().lock())?
        } else {
            let metadata = path.metadata()?;
            if metadata.is_file() { (metadata.len(), None) } else { spool(&mut File::open(path)?)? }
        };
        Ok(Self {
            path: path.into(),
            relative: path.into(),
            in_folder: false,
            size,
            copy,
            progress: progress.clone(),
        })
    }

    /// The whole path of the folder that was named, which holds this file.
    pub fn folder(&self) -> Option<PathBuf> {
        let folder = self.path.ancestors().nth(self.relative.iter().count())?;
        Path::new(".").join(folder).canonicalize().ok()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn progress(&self) -> &ProgressBar {
        &self.progress
    }

    /// The stored bytes. Only the file last returned may be in use.
    pub fn file(&self) -> io::Result<File> {
        let mut file =
            self.copy.as_ref().map_or_else(|| File::open(&self.path), File::try_clone)?;
        file.rewind()?;
        Ok(file)
    }

    /// The content, decompressed. Reading it moves the progress bar, if `counted`.
    pub fn open(&self, counted: bool) -> Result<Box<dyn Read + Send>> {
        let mut magic = Vec::new();
        self.file()?.take(GZIP.len() as u64).read_to_end(&mut magic)?;
        let progress = if counted { self.progress.clone() } else { ProgressBar::hidden() };
        let stored = progress.wrap_read(self.file()?);
        Ok(if magic == GZIP { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) })
    }

    /// The first bytes of the content.
    pub fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.open(false)?.take(4096).read_to_end(&mut start).map_err(read_failure)?;
        Ok(start)
    }
}
