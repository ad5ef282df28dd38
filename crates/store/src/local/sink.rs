//! A new file on the local disk, and the directories above it.

use std::{
    fs,
    io::{self, IoSlice, Write},
    path::{Path, PathBuf},
};

use super::sys;
use crate::{Result, backend::Sink};

/// How much is written before the disk is asked to start on it.
const WRITEBACK: u64 = 2 << 20;

pub struct DiskSink {
    file: fs::File,
    path: PathBuf,
    written: u64,
    written_back: u64,
    /// The process that removes the file when it drops it; a forked child must not.
    remover: Option<u32>,
}

impl DiskSink {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = match fs::File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                make_dir(path.parent().ok_or(error)?)?;
                fs::File::create_new(&path)?
            }
            created => created?,
        };
        Ok(Self { file, path, written: 0, written_back: 0, remover: Some(std::process::id()) })
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Leaves the file in place when this is dropped.
    pub fn keep(&mut self) {
        self.remover = None;
    }
}

impl Sink for DiskSink {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        let parts = parts.iter().filter(|part| !part.is_empty());
        let mut slices: Vec<_> = parts.map(|part| IoSlice::new(part)).collect();
        let mut left = &mut slices[..];
        while !left.is_empty() {
            match self.file.write_vectored(left) {
                Ok(0) => return Err(io::Error::from(io::ErrorKind::WriteZero).into()),
                Ok(written) => {
                    IoSlice::advance_slices(&mut left, written);
                    self.written += written as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        // Stop short of the last page, which the next write would have to wait for.
        let whole = self.written - self.written % WRITEBACK;
        if whole > self.written_back {
            sys::start_writeback(&self.file, self.written_back..whole);
            self.written_back = whole;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.sync()?;
        self.keep();
        Ok(())
    }
}

impl Drop for DiskSink {
    fn drop(&mut self) {
        if self.remover == Some(std::process::id()) {
            let _ = fs::remove_file(&self.path); // No version names it, so cleanup will.
        }
    }
}

/// Makes `dir` and its missing ancestors, durably.
fn make_dir(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.is_dir()).collect();
    fs::create_dir_all(dir)?;
    missing.iter().filter_map(|dir| dir.parent()).try_for_each(sys::sync_dir)
}
