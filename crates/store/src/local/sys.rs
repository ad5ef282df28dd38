//! The system calls that the standard library lacks, each with a portable fallback.

use std::{fs, io, mem::MaybeUninit, ops::Range, path::Path};

use crate::{Error, Result};

pub fn read_exact(file: &fs::File, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<()> {
    let mut done = 0;
    while done < into.len() {
        match read_at(file, position + done as u64, &mut into[done..]) {
            Ok(0) => return Err(Error::truncated(position + into.len() as u64)),
            Ok(read) => done += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

#[cfg(unix)]
fn read_at(file: &fs::File, position: u64, into: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    use std::os::fd::AsRawFd;
    let position = position.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    // macOS refuses reads of 2 GiB and more.
    let len = into.len().min(1 << 30);
    // SAFETY: the kernel writes at most `len` bytes, which `into` has. The safe call wants
    // initialised memory, which would cost a second pass over every byte read.
    let read = unsafe { libc::pread(file.as_raw_fd(), into.as_mut_ptr().cast(), len, position) };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}

#[cfg(windows)]
fn read_at(file: &fs::File, position: u64, into: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    into.fill(MaybeUninit::new(0));
    // SAFETY: every byte was just initialised.
    let into = unsafe { into.assume_init_mut() };
    std::os::windows::fs::FileExt::seek_read(file, into, position)
}

/// Opens a file without waiting for the other end if it turns out to be a pipe.
pub fn open(path: &str) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    options.read(true).open(path)
}

/// Syncs a directory, where the system and the file system have such a thing.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    match fs::File::open(dir)?.sync_all() {
        Err(e) if matches!(e.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Gives `from` the name `to`, unless that is taken.
pub fn rename_if_absent(from: &Path, to: &Path) -> io::Result<()> {
    if let Some(renamed) = native::rename_if_absent(from, to) {
        return renamed;
    }
    fs::hard_link(from, to)?;
    // The file is published; a second name left behind is only litter.
    let _ = fs::remove_file(from);
    Ok(())
}

pub use native::{prefault, prefetch, read_cached, start_writeback};

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod native {
    use std::{
        ffi::CString,
        os::{fd::AsRawFd, unix::ffi::OsStrExt},
    };

    use super::*;

    /// Whether the page cache filled all of `into`, or `None` if the system cannot tell.
    pub fn read_cached(file: &fs::File, at: u64, into: &mut [MaybeUninit<u8>]) -> Option<bool> {
        let vector = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let (descriptor, at) = (file.as_raw_fd() as usize, i64::try_from(at).ok()?);
        let flags = libc::RWF_NOWAIT as usize;
        // SAFETY: the one vector describes `into`. Old C libraries have no wrapper for this call.
        let read = unsafe {
            libc::syscall(libc::SYS_preadv2, descriptor, &vector, 1usize, at, 0usize, flags)
        };
        if read >= 0 {
            return Some(read as usize == into.len());
        }
        (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(false)
    }

    pub fn prefetch(file: &fs::File, range: Range<u64>) {
        let (at, len) = (range.start as i64, (range.end - range.start) as i64);
        // SAFETY: advice on an open descriptor touches no memory.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), at, len, libc::POSIX_FADV_WILLNEED) };
    }

    /// Maps the pages of a buffer that is about to be filled, in one call: a third cheaper than a
    /// fault for each.
    pub fn prefault(buffer: &mut [MaybeUninit<u8>]) {
        const PAGE: usize = 4096;
        const MADV_POPULATE_WRITE: libc::c_int = 23;
        let skipped = buffer.as_ptr().align_offset(PAGE);
        if let Some(pages) = buffer.get_mut(skipped..).filter(|pages| pages.len() >= 8 * PAGE) {
            let len = pages.len() / PAGE * PAGE;
            // SAFETY: the pages are the buffer's, and this advice changes no byte of them.
            unsafe { libc::madvise(pages.as_mut_ptr().cast(), len, MADV_POPULATE_WRITE) };
        }
    }

    /// Starts writing `range` to the disk, so that the final sync finds little left to do.
    pub fn start_writeback(file: &fs::File, range: Range<u64>) {
        let (at, len) = (range.start as i64, (range.end - range.start) as i64);
        // SAFETY: a request on an open descriptor touches no memory. Errors show at the sync.
        unsafe { libc::sync_file_range(file.as_raw_fd(), at, len, libc::SYNC_FILE_RANGE_WRITE) };
    }

    /// `None` if the kernel or the file system has no such rename.
    pub fn rename_if_absent(from: &Path, to: &Path) -> Option<io::Result<()>> {
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes()).ok();
        let (from, to) = (text(from)?, text(to)?);
        let (here, flags) = (libc::AT_FDCWD as isize, libc::RENAME_NOREPLACE as usize);
        // SAFETY: both paths end in a NUL and outlive the call.
        let status = unsafe {
            libc::syscall(libc::SYS_renameat2, here, from.as_ptr(), here, to.as_ptr(), flags)
        };
        if status == 0 {
            return Some(Ok(()));
        }
        let error = io::Error::last_os_error();
        let lacking = [libc::EINVAL, libc::ENOSYS, libc::EOPNOTSUPP, libc::EPERM];
        (!lacking.contains(&error.raw_os_error()?)).then_some(Err(error))
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod native {
    use super::*;

    pub fn read_cached(_: &fs::File, _: u64, _: &mut [MaybeUninit<u8>]) -> Option<bool> {
        None
    }

    pub fn prefetch(_: &fs::File, _: Range<u64>) {}

    /// Only Linux can map a buffer's pages ahead.
    pub fn prefault(_: &mut [MaybeUninit<u8>]) {}

    pub fn start_writeback(_: &fs::File, _: Range<u64>) {}

    pub fn rename_if_absent(_: &Path, _: &Path) -> Option<io::Result<()>> {
        None
    }
}
