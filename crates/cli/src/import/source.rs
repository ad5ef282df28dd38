//! The files to import: finding them, telling their format, and reading them more than once.

use std::{
    fmt,
    fs::{self, File},
    io::{self, IsTerminal, Read, Seek},
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use pennon::{Error, Result};

use super::Format;
use crate::{invalid, terminal::note};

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

/// The files that `paths` name or hold, and their one format.
pub(super) fn gather(
    paths: &[PathBuf],
    format: Option<Format>,
    progress: &ProgressBar,
) -> Result<(Format, Vec<Source>)> {
    let (mut sources, mut common) = (Vec::new(), format);
    for path in paths {
        let (found, more) = if path != Path::new("-") && path.is_dir() {
            in_folder(path, format, progress)?
        } else {
            let source =
                Source::new(path, progress).map_err(|e| Error::from(e).within(path.display()))?;
            let found =
                format.map_or_else(|| source.format().map_err(|e| e.within(&source)), Ok)?;
            (found, vec![source])
        };
        if *common.get_or_insert(found) != found {
            return Err(invalid(format!(
                "{} is not in the format of {}; import them one after the other, with --mode append",
                path.display(),
                paths[0].display()
            )));
        }
        sources.extend(more);
    }
    Ok((common.unwrap_or(Format::Files), sources))
}

/// A folder of nothing but Parquet is a data set. Any other is a set of files, unless told.
fn in_folder(
    folder: &Path,
    format: Option<Format>,
    progress: &ProgressBar,
) -> Result<(Format, Vec<Source>)> {
    if format.is_none() && folder.join("_versions").is_dir() {
        return Err(invalid(format!(
            "{} is a Lance table; to copy its rows, export it",
            folder.display()
        )));
    }
    let mut paths = Vec::new();
    walk(folder, &mut paths)?;
    let mut sources = Vec::new();
    for path in paths {
        let source =
            Source::new(&path, progress).map_err(|e| Error::from(e).within(path.display()))?;
        let relative = path.strip_prefix(folder).unwrap_or(&path).into();
        sources.push(Source { relative, in_folder: true, ..source });
    }
    // Spark and Hadoop keep their own files, such as _SUCCESS, under such names.
    let is_data = |source: &Source| {
        let is_private = |name: &std::ffi::OsStr| {
            name.to_str().is_some_and(|n| n.starts_with('_') && !n.contains('='))
        };
        !source.relative.iter().any(is_private)
    };
    let is_parquet = |source: &Source| {
        source.named_format() == Some(Format::Parquet)
            || source.format().ok() == Some(Format::Parquet)
    };
    let mut data = sources.iter().filter(|source| is_data(source)).peekable();
    let all_parquet = format.is_none() && data.peek().is_some() && data.all(is_parquet);
    let found = format.unwrap_or(if all_parquet { Format::Parquet } else { Format::Files });
    if found != Format::Files {
        let is_wanted = |s: &Source| {
            all_parquet || s.path.extension().is_none() || s.named_format() == Some(found)
        };
        sources.retain(|source| is_data(source) && is_wanted(source));
    } else if let Some(table) =
        sources.iter().find(|s| format.is_none() && s.named_format() == Some(Format::Parquet))
    {
        note(format_args!(
            "{table} is stored as a file, like the others; --format parquet reads its rows"
        ));
    }
    if sources.is_empty() {
        return Err(invalid(format!("{} holds no files to import", folder.display())));
    }
    Ok((found, sources))
}

/// Adds the files below `folder`, in order of name. Hidden ones and links to folders are left out.
fn walk(folder: &Path, paths: &mut Vec<PathBuf>) -> Result<()> {
    let failed = |error| Error::from(error).within(folder.display());
    let mut entries =
        fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(failed)?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(|entry| name_order(&entry.file_name().to_string_lossy()));
    for entry in entries {
        let path = entry.path();
        if entry.file_type().map_err(failed)?.is_dir() {
            walk(&path, paths)?;
        } else if path.is_file() {
            paths.push(path);
        } else {
            note(format_args!("left out {}, which is not a file", path.display()));
        }
    }
    Ok(())
}

/// Sorts `part-2` before `part-10`.
fn name_order(name: &str) -> (Vec<u8>, String) {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = runs.flat_map(|run| {
        let zeros = if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
        std::iter::repeat_n(b'0', zeros).chain(run.iter().copied())
    });
    (padded.collect(), name.into())
}

/// The failure of a reader from [`Source::open`].
pub(super) fn read_failure(error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(_) => error.into(),
        None => invalid(format!("the gzip data is damaged or cut short ({error})")),
    }
}

impl Source {
    fn new(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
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

    fn named_format(&self) -> Option<Format> {
        let name = self.path.file_name()?.to_string_lossy().to_lowercase();
        let (_, extension) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
        clap::ValueEnum::from_str(extension, true).ok().filter(|&format| format != Format::Files)
    }

    fn format(&self) -> Result<Format> {
        let start = self.start()?;
        let unreadable = |what: &str| Err(invalid(format!("this is {what}")));
        match (start.as_slice(), self.named_format()) {
            ([], _) => Err(invalid("the file is empty")),
            ([b'P', b'A', b'R', b'1', 0..9 | 0x15, ..], _) => Ok(Format::Parquet),
            ([b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..], _) => Ok(Format::Arrow),
            ([b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
                unreadable("a zip archive or a spreadsheet; unpack it, or save it as CSV")
            }
            ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', ..], _) => {
                unreadable("compressed, but not by gzip; decompress it, and import - from the pipe")
            }
            (_, Some(named)) => Ok(named),
            _ => super::text::format_of(&start).ok_or_else(|| {
                invalid("this is not CSV, JSON Lines, Parquet or Arrow; --format files stores it as a blob")
            }),
        }
    }
}
