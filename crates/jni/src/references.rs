//! References to blobs: short texts that can cross a shuffle, and lead back to the bytes.
//!
//! ```text
//! lance-blob:<row address>:<place among the row's blobs>:[version, stamp, "column", "table URI"]
//! ```
//!
//! A reference holds no credentials: those come from the tables that the query reads.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    ArrayRef,
    builder::{LargeBinaryBuilder, LargeStringBuilder},
};
use pennon::{BlobFile, Dataset, IoStats, Result, RowKeys};
use pennon_format::schema::join_path;
use serde_json::json;

use crate::{
    invalid,
    table::{Location, Snapshot},
    unsupported,
};

const SCHEME: &str = "lance-blob:";

/// A reference for each blob of a column, given the address of each one's row.
pub fn references(snapshot: &Snapshot, path: &[&str], addresses: &[Option<u64>]) -> ArrayRef {
    let column = json!([snapshot.version, snapshot.stamp, join_path(path), snapshot.location.uri]);
    let column = column.to_string();
    let mut texts = LargeStringBuilder::new();
    let mut last = None;
    for address in addresses {
        texts.append_option(address.map(|address| {
            let place = last.filter(|(row, _)| *row == address).map_or(0, |(_, place)| place + 1);
            last = Some((address, place));
            format!("{SCHEME}{address}:{place}:{column}")
        }));
    }
    Arc::new(texts.finish())
}

struct Reference<'a> {
    address: u64,
    place: usize,
    column: &'a str,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix(SCHEME)?.splitn(3, ':');
        let (address, place) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { address, place, column: parts.next()? })
    }
}

fn untraced() -> pennon::Error {
    invalid(
        "this is a blob's descriptor, and nothing says which table's blob it describes. Set \
         spark.sql.extensions=pennon.spark.PennonExtensions and use the column as it was read, or \
         read the table with the option blob_mode=lazy",
    )
}

/// The tables that references lead to, opened as they are met.
pub struct Sources {
    known: Vec<Location>,
    columns: HashMap<String, (Dataset, String)>,
}

impl Sources {
    pub fn new(known: Vec<Location>) -> Self {
        Self { known, columns: HashMap::new() }
    }

    pub fn io_stats(&self) -> Vec<IoStats> {
        self.columns.values().map(|(dataset, _)| dataset.io_stats()).collect()
    }

    /// A reference is data, and may be forged. So a table that the query does not itself read
    /// gets no storage options, and may lead to no external file.
    fn location(&self, uri: String) -> Location {
        let same = self.known.iter().filter(|location| location.uri == uri);
        let strictest = same.max_by_key(|location| location.external_prefixes.is_some());
        strictest.cloned().unwrap_or(Location {
            uri,
            storage: HashMap::new(),
            external_prefixes: Some(Vec::new()),
        })
    }

    fn column(&mut self, text: &str) -> Result<&(Dataset, String)> {
        if !self.columns.contains_key(text) {
            let (version, stamp, path, uri) = serde_json::from_str(text).map_err(|_| untraced())?;
            let dataset = Snapshot { location: self.location(uri), version, stamp }.open()?;
            self.columns.insert(text.into(), (dataset, path));
        }
        Ok(&self.columns[text])
    }

    /// The blobs named, in that order, found with one take from each column.
    pub fn files(&mut self, references: &[impl AsRef<str>]) -> Result<Vec<BlobFile>> {
        let mut by_column = HashMap::<_, Vec<_>>::new();
        for (index, text) in references.iter().enumerate() {
            let reference = Reference::parse(text.as_ref()).ok_or_else(untraced)?;
            by_column.entry(reference.column).or_default().push((index, reference));
        }
        let mut files = vec![None; references.len()];
        for (column, wanted) in by_column {
            let mut addresses: Vec<u64> = wanted.iter().map(|(_, blob)| blob.address).collect();
            addresses.sort_unstable();
            addresses.dedup();
            let (dataset, path) = self.column(column)?;
            let rows = dataset.take_row_blobs(path, RowKeys::Addresses(&addresses))?;
            let rows: HashMap<_, _> =
                rows.into_iter().map(|row| (row.address, row.blobs)).collect();
            for (index, blob) in wanted {
                files[index] = rows.get(&blob.address).and_then(|row| row.get(blob.place)?.clone());
            }
        }
        let files: Option<_> = files.into_iter().collect();
        files.ok_or_else(|| invalid("a reference names a blob that its table does not have"))
    }

    pub fn size(&mut self, reference: &str) -> Result<u64> {
        self.files(&[reference])?[0].size()
    }

    pub fn bytes(&mut self, references: &[String]) -> Result<ArrayRef> {
        let files = self.files(references)?;
        let mut total = 0;
        for file in &files {
            let size = file.size()?;
            if size > i32::MAX as u64 - 16 {
                return Err(unsupported(format!(
                    "a blob of {size} bytes is more than a Spark value holds; write the blob \
                     column itself to copy it"
                )));
            }
            total += size as usize;
        }
        let mut values = LargeBinaryBuilder::with_capacity(files.len(), total);
        for bytes in BlobFile::read_many(&files.iter().collect::<Vec<_>>())? {
            values.append_value(bytes);
        }
        Ok(Arc::new(values.finish()))
    }
}
