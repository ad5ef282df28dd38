//! Folders that are not what they seem: another format's table, or other files where ours should go.

use std::{fs, path::Path};

use pennon::{Error, ErrorKind, Result};

use crate::failure::invalid;

/// The table format whose log lies in `folder`.
fn table_format(folder: &Path) -> Option<&'static str> {
    let names = folder.join("metadata").read_dir().into_iter().flatten().flatten();
    let mut names = names.map(|entry| entry.file_name().to_string_lossy().into_owned());
    if folder.join("_delta_log").is_dir() {
        Some("Delta Lake")
    } else if folder.join(".hoodie").is_dir() {
        Some("Hudi")
    } else {
        names.any(|name| name.contains(".metadata.json")).then_some("Iceberg")
    }
}

/// Such a table keeps the files of removed rows beside the others, and only its log knows which.
pub(super) fn refuse_other_table(folder: &Path) -> Result<()> {
    let Some(format) = table_format(folder) else { return Ok(()) };
    let message = format!(
        "{} is a {format} table, whose files also hold rows that it has removed; export it to \
         Parquet with a tool that reads its log",
        folder.display()
    );
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// The same for a folder that holds a table's data, or one of its partitions.
pub(super) fn refuse_part_of_table(folder: &Path) -> Result<()> {
    let Ok(folder) = folder.canonicalize() else { return Ok(()) };
    folder.ancestors().try_for_each(|above| match above.join("metadata").is_dir() {
        // Iceberg's files are all in `data`, and others may lie beside them.
        true if above != folder && !folder.starts_with(above.join("data")) => Ok(()),
        _ => refuse_other_table(above),
    })
}

/// Refuses to make a table in a folder of other files: its name was probably meant as a source.
pub(super) fn check_destination(table: &Path) -> Result<()> {
    match foreign_file(table) {
        Some(file) => Err(invalid(format!(
            "{} is a folder of other files, such as {}; the last argument names the table to write",
            table.display(),
            file.display()
        ))),
        None => Ok(()),
    }
}

/// A file below `folder` that not even a failed write would leave.
fn foreign_file(folder: &Path) -> Option<std::path::PathBuf> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.starts_with('.') || name == "_transactions" {
            return None;
        }
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => foreign_file(&path),
            false => (!name.contains(".lance") && !name.ends_with(".blob")).then_some(path),
        }
    })
}
