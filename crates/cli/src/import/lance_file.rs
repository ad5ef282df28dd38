//! A single Lance file, outside any table.

use std::collections::HashMap;

use pennon::{FileReader, Result};

use super::{source::Source, stream::Stream};
use crate::failure::invalid;

pub(super) fn open(source: &Source) -> Result<Stream> {
    let path = std::path::absolute(source.path())?;
    let path = path.to_str().filter(|_| source.path().is_file());
    let path =
        path.ok_or_else(|| invalid("a Lance file cannot come from a pipe; give its path"))?;
    let file = FileReader::open(path, &HashMap::new())?;
    let (batches, progress) = (file.scan().batches()?, source.progress().clone());
    let (schema, row_bytes) = (batches.schema(), source.size() as f64 / file.rows() as f64);
    let batches = batches.inspect(move |batch| {
        batch.iter().for_each(|batch| progress.inc((batch.num_rows() as f64 * row_bytes) as u64));
    });
    Ok(Stream { schema, batches: Box::new(batches) })
}

/// A table's data files are not its rows.
pub(super) fn refuse_part_of_table(source: &Source) -> Result<()> {
    let file = source.path().canonicalize().unwrap_or_default();
    match file.ancestors().nth(2).filter(|table| table.join("_versions").is_dir()) {
        None => Ok(()),
        Some(table) => Err(invalid(format!(
            "{source} is a data file of the table {}, so it may hold deleted rows and lack \
             columns; export the table, or name the file itself and pass --format lance",
            table.display()
        ))),
    }
}
