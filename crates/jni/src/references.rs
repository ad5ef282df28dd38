//! References to blobs: short texts that can cross a shuffle, are equal only for one and the same
//! blob, and lead back to its bytes.
//!
//! ```text
//! lance-blob:<table>|<the blob's identity there, which ends with a space and its blob_uri>
//! ```
//!
//! A reference holds no credentials: those come from the tables that the query reads.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{ArrayRef, LargeStringArray, builder::LargeBinaryBuilder};
use pennon::{At, BlobFile, Dataset, ErrorKind, IoStats, Result};
use pennon_format::schema::join_path;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::{
    invalid,
    table::{Location, Snapshot},
    unsupported,
};

/// `RevealBlobUris.java` has the same constant.
const SCHEME: &str = "lance-blob:";
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'|');

/// A reference for each of the descriptors of a column, given the address of each one's row.
pub fn references(
    dataset: &Dataset,
    path: &[&str],
    descriptors: &ArrayRef,
    addresses: &[Option<u64>],
) -> Result<ArrayRef> {
    let table = utf8_percent_encode(dataset.uri(), ESCAPED).to_string();
    let identities = dataset.blob_identities(&join_path(path), descriptors, addresses)?;
    let texts = identities.into_iter().map(|it| Some(format!("{SCHEME}{table}|{}", it?)));
    Ok(Arc::new(texts.collect::<LargeStringArray>()))
}

fn untraced() -> pennon::Error {
    invalid(
        "this is only a blob's descriptor: a checkpoint, an RDD, a file or a user-defined function \
         has cut it off from its table. Read the table with the option blob_mode=lazy",
    )
}

/// The tables that references lead to, opened as they are met.
pub struct BlobSources {
    known: Vec<Snapshot>,
    /// By the table as references spell it, the versions that have had some of their blobs.
    opened: HashMap<String, Vec<Dataset>>,
}

impl BlobSources {
    pub fn new(known: Vec<Snapshot>) -> Self {
        Self { known, opened: HashMap::new() }
    }

    pub fn io_stats(&self) -> Vec<IoStats> {
        self.opened.values().map(|versions| versions[0].io_stats()).collect()
    }

    /// The versions of a table that the query reads. A reference is data, and may be forged, so
    /// any other table gets no storage options and no prefixes.
    fn open(&self, uri: &str) -> Result<Vec<Dataset>> {
        let read: Vec<_> = self.known.iter().filter(|snapshot| snapshot.root == uri).collect();
        let Some(first) = read.first() else {
            let (storage, external_prefixes) = Default::default();
            return Ok(vec![
                Location { uri: uri.into(), storage, external_prefixes }.open(At::Latest)?,
            ]);
        };
        let prefixes = read.iter().flat_map(|it| it.location.external_prefixes.clone());
        let opened = match first.open() {
            // A stream outlives the version at which it began.
            Err(error) if error.kind() == ErrorKind::NotFound => first.location.open(At::Latest),
            opened => opened,
        };
        let opened = opened?.with_external_blob_prefixes(&prefixes.collect::<Vec<_>>())?;
        let others = read[1..].iter().map(|other| opened.checkout(&At::Version(other.version)));
        [Ok(opened.clone())].into_iter().chain(others).collect()
    }

    fn find(&mut self, table: &str, identities: &[&str]) -> Result<Vec<BlobFile>> {
        if !self.opened.contains_key(table) {
            let versions = self.open(&percent_decode_str(table).decode_utf8_lossy())?;
            self.opened.insert(table.into(), versions);
        }
        let versions = self.opened.get_mut(table).expect("it has just been opened");
        let mut files = vec![None; identities.len()];
        let mut look_in = |version: &Dataset| {
            let missing: Vec<_> = (0..files.len()).filter(|&at| files[at].is_none()).collect();
            let wanted: Vec<_> = missing.iter().map(|&at| identities[at]).collect();
            let found = version.identified_blobs(&wanted)?;
            let counts = (found.iter().flatten().count(), missing.len());
            missing.into_iter().zip(found).for_each(|(at, file)| files[at] = file);
            Result::Ok((counts.0 > 0, counts.0 == counts.1))
        };
        let mut has_all = false;
        for version in versions.iter() {
            has_all = has_all || look_in(version)?.1;
        }
        // A reference may have outlived the query that read it, and its file the latest version.
        let mut earlier = if has_all { Vec::new() } else { versions[0].version_numbers()? };
        while let Some(number) = earlier.pop().filter(|_| !has_all) {
            let version = versions[0].checkout(&At::Version(number))?;
            let has_some;
            (has_some, has_all) = look_in(&version)?;
            versions.extend(has_some.then_some(version));
        }
        let files: Option<_> = files.into_iter().collect();
        files.ok_or_else(|| invalid("a reference names a blob that its table no longer has"))
    }

    /// The blobs named, in that order.
    pub fn files(&mut self, references: &[impl AsRef<str>]) -> Result<Vec<BlobFile>> {
        let mut by_table = HashMap::<_, (Vec<_>, Vec<_>)>::new();
        for (index, text) in references.iter().enumerate() {
            let parts = text.as_ref().strip_prefix(SCHEME).and_then(|rest| rest.split_once('|'));
            let (table, identity) = parts.ok_or_else(untraced)?;
            by_table.entry(table).or_default().extend([(index, identity)]);
        }
        let mut files = vec![None; references.len()];
        for (table, (indices, identities)) in by_table {
            let found = indices.into_iter().zip(self.find(table, &identities)?);
            found.for_each(|(index, file)| files[index] = Some(file));
        }
        Ok(files.into_iter().flatten().collect())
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
