//! Finds the files that the arguments name or hold.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use encoding_rs::Encoding;
use indicatif::ProgressBar;
use pennon::{Error, Result};

use super::{folders, format::Format, lance_file, source::Source};
use crate::{
    failure::invalid,
    terminal::{count, note},
};

/// The files that `paths` name or hold, and their one format.
pub(super) fn gather(
    paths: &[PathBuf],
    format: Option<Format>,
    encoding: Option<&'static Encoding>,
    progress: &ProgressBar,
) -> Result<(Format, Vec<Source>)> {
    let (mut sources, mut common, mut checked) = (Vec::new(), format, HashSet::new());
    for path in paths {
        let (found, mut more) = if path != Path::new("-") && path.is_dir() {
            in_folder(path, format, progress)?
        } else {
            // One file is asked for as it is, but many are a shell's pattern for their folder.
            if paths.len() > 1 && format != Some(Format::Files) {
                path.parent().filter(|it| checked.insert(*it)).map_or(Ok(()), |folder| {
                    folders::refuse_part_of_table(&Path::new(".").join(folder))
                })?;
            }
            let source =
                Source::new(path, progress).map_err(|e| Error::from(e).within(path.display()))?;
            let found = format
                .map_or_else(|| Format::of(&source, encoding).map_err(|e| e.within(&source)), Ok)?;
            (found, vec![source])
        };
        if found == Format::Lance && (format.is_none() || path.is_dir()) {
            more.iter().try_for_each(lance_file::refuse_part_of_table)?;
        }
        if *common.get_or_insert(found) != found {
            return Err(invalid(format!(
                "{} is not in the format of {}; import them one after the other, with --mode append",
                path.display(),
                paths[0].display()
            )));
        }
        if found == Format::Files && paths.len() > 1 && path.is_dir() {
            let own = distinguishing(path, paths)?;
            more.iter_mut().for_each(|source| source.relative = own.join(&source.relative));
        }
        sources.extend(more);
    }
    Ok((common.unwrap_or(Format::Files), sources))
}

/// The way to `folder` from the nearest one that holds all of `paths`.
fn distinguishing(folder: &Path, paths: &[PathBuf]) -> io::Result<PathBuf> {
    let whole = |path: &Path| match path.file_name() {
        Some(name) => Ok(Path::new(".").join(path).with_file_name("").canonicalize()?.join(name)),
        None => path.canonicalize(),
    };
    let (folder, others) = (whole(folder)?, paths.iter().filter_map(|path| whole(path).ok()));
    let others: Vec<_> = others.collect();
    let shared = folder.ancestors().skip(1).find(|it| others.iter().all(|o| o.starts_with(it)));
    Ok(shared.and_then(|shared| folder.strip_prefix(shared).ok()).unwrap_or(&folder).into())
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
    let reads_rows = format != Some(Format::Files);
    if reads_rows {
        folders::refuse_part_of_table(folder)?;
    }
    let mut listing = Listing { reads_rows, paths: Vec::new(), hidden: 0 };
    listing.walk(folder)?;
    let mut sources = Vec::new();
    for path in listing.paths {
        let mut source =
            Source::new(&path, progress).map_err(|e| Error::from(e).within(path.display()))?;
        source.relative = path.strip_prefix(folder).unwrap_or(&path).into();
        source.in_folder = true;
        sources.push(source);
    }
    // Spark and Hadoop keep their own files, such as _SUCCESS, under such names.
    let is_data = |source: &Source| {
        let is_private = |name: &std::ffi::OsStr| {
            name.to_str().is_some_and(|n| n.starts_with('_') && !n.contains('='))
        };
        !source.relative.iter().any(is_private)
    };
    let is_parquet = |source: &Source| {
        Format::by_name(source) == Some(Format::Parquet)
            || Format::of(source, None).ok() == Some(Format::Parquet)
    };
    let mut data = sources.iter().filter(|source| is_data(source)).peekable();
    let all_parquet = format.is_none() && data.peek().is_some() && data.all(is_parquet);
    let found = format.unwrap_or(if all_parquet { Format::Parquet } else { Format::Files });
    if found != Format::Files {
        let is_wanted = |s: &Source| {
            all_parquet || s.path().extension().is_none() || Format::by_name(s) == Some(found)
        };
        sources.retain(|source| is_data(source) && is_wanted(source));
    } else if let Some(table) =
        sources.iter().find(|s| format.is_none() && Format::by_name(s) == Some(Format::Parquet))
    {
        note(format_args!(
            "{table} is stored as a file, like the others; --format parquet reads its rows"
        ));
    }
    if found == Format::Files && listing.hidden > 0 {
        let hidden = count(listing.hidden, "hidden name");
        note(format_args!("{}: left out {hidden}, beginning with a dot", folder.display()));
    }
    if sources.is_empty() {
        return Err(invalid(format!("{} holds no files to import", folder.display())));
    }
    Ok((found, sources))
}

struct Listing {
    /// Whether the files may be read as rows, which those of another format's table must not.
    reads_rows: bool,
    paths: Vec<PathBuf>,
    hidden: u64,
}

impl Listing {
    /// Adds the files below `folder`, in order of name, but for hidden ones and links to folders.
    fn walk(&mut self, folder: &Path) -> Result<()> {
        if self.reads_rows {
            folders::refuse_other_table(folder)?;
        }
        let failed = |error| Error::from(error).within(folder.display());
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(failed)?;
        entries.sort_by_cached_key(|entry| name_order(&entry.file_name().to_string_lossy()));
        for entry in entries {
            let path = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                self.hidden += 1;
            } else if entry.file_type().map_err(failed)?.is_dir() {
                self.walk(&path)?;
            } else if path.is_file() {
                self.paths.push(path);
            } else {
                note(format_args!("left out {}, which is not a file", path.display()));
            }
        }
        Ok(())
    }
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
