//! A table's metadata: the manifest of one version, and the small files that it names.

mod counts;
pub(crate) mod deletions;
mod entries;
mod features;
mod file;
mod fragment;
mod index;
mod lossless;
mod root;
pub(crate) mod row_ids;
mod seal;
mod versions;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use pennon_format::Schema;
use pennon_format::schema::FieldMessage;
use prost::bytes::Bytes;

pub use entries::{
    DataFileMetadata, DeletionFileMetadata, FragmentMetadata, LanceField, LanceSchema,
    RowIdSequence, RowVersionSequence,
};
pub(crate) use file::ManifestFile;
pub use fragment::FragmentInfo;
pub(crate) use fragment::{DataFile, DeletionFile, Fragment};
pub(crate) use index::{Index, IndexDetails, IndexFile, IndexId};
use lossless::lossless;
pub(crate) use lossless::parts;
pub(crate) use root::{DATA, DELETIONS, INDICES, Root, TRANSACTIONS, VERSIONS};
pub(crate) use row_ids::{RowIds, RowVersions};
pub(crate) use versions::Naming;

use crate::{Error, FileVersion, Result};

/// One version of a table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Manifest {
    pub version: u64,
    pub schema: Schema,
    /// In the order of a scan.
    pub fragments: Vec<Fragment>,
    pub indices: Vec<Index>,
    /// Everything else. Its version, fields and fragments are moved out to the members above.
    pub head: Head,
    /// The file that this was read from, or written as.
    pub file: ManifestFile,
}

lossless! {
    /// The `Manifest` message.
    pub(crate) struct Head {
        1 => fields: Vec<FieldMessage>,
        2 => fragments: Vec<Fragment>,
        3 => version: u64,
        4 => auxiliary_position: u64,
        5 => schema_metadata: BTreeMap<String, Vec<u8>>,
        6 => index_position: Option<u64>,
        7 => pub timestamp: Option<Timestamp>,
        8 => tag: String,
        9 => reader_flags: u64,
        10 => writer_flags: u64,
        11 => pub max_fragment_id: Option<u32>,
        12 => pub transaction_file: String,
        13 => pub writer: Option<Writer>,
        14 => pub next_row_id: u64,
        15 => data_format: Option<DataFormat>,
        16 => pub config: BTreeMap<String, String>,
        18 => pub bases: Vec<Base>,
        19 => pub table_metadata: BTreeMap<String, String>,
        20 => pub branch: Option<String>,
        21 => old_transaction_position: Option<u64>,
        23 => transaction_position: Option<u64>,
        24 => pub max_field_id: Option<i32>,
    }
}

lossless! {
    pub(crate) struct Timestamp {
        1 => seconds: u64,
        2 => nanos: u32,
    }
}

lossless! {
    pub(crate) struct Writer {
        1 => pub library: String,
        2 => pub version: String,
    }
}

lossless! {
    pub(crate) struct DataFormat {
        1 => name: String,
        2 => version: String,
    }
}

lossless! {
    /// A place other than the table's root where some of its files lie.
    pub(crate) struct Base {
        1 => pub id: u32,
        2 => pub name: Option<String>,
        /// Whether it is laid out as a table, or holds the files directly.
        3 => pub is_table: bool,
        4 => pub path: String,
    }
}

impl Timestamp {
    fn time(&self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp(self.seconds.cast_signed(), self.nanos)
    }
}

impl From<DateTime<Utc>> for Timestamp {
    fn from(time: DateTime<Utc>) -> Self {
        let (seconds, nanos) = (time.timestamp() as u64, time.timestamp_subsec_nanos());
        Self { seconds, nanos, unknown: Vec::new() }
    }
}

impl Manifest {
    /// For showing: 1970 if none is recorded. Nothing is decided by it; see [`Root::time_of`].
    pub(crate) fn timestamp(&self) -> DateTime<Utc> {
        self.head.timestamp.as_ref().and_then(Timestamp::time).unwrap_or_default()
    }

    /// The version of the file format that new data files get.
    pub(crate) fn file_version(&self) -> Result<FileVersion> {
        match &self.head.data_format {
            Some(format) if format.name == "lance" => Ok(format.version.parse()?),
            Some(format) => Err(Error::unsupported(format!("data files in {:?}", format.name))),
            None => match self.data_files().next() {
                Some(file) => file.version(),
                None => Ok(FileVersion::V2_0),
            },
        }
    }

    pub(crate) fn set_file_version(&mut self, version: FileVersion) {
        let (name, version) = ("lance".into(), version.to_string());
        self.head.data_format = Some(DataFormat { name, version, unknown: Vec::new() });
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.head.writer.as_ref().is_some_and(|writer| writer.library == file::LIBRARY)
    }

    pub(crate) fn live_rows(&self) -> u64 {
        self.fragments.iter().map(Fragment::live_rows).sum()
    }

    /// The size of its data files, as far as it is recorded.
    pub(crate) fn data_bytes(&self) -> u64 {
        self.fragments.iter().map(Fragment::bytes).fold(0, u64::saturating_add)
    }

    /// Where the fragment with this id stands in `fragments`.
    pub(crate) fn position(&self, id: u64) -> Option<usize> {
        // Nearly all writers keep fragments sorted, but a reader may not rely on it.
        let sorted = self.fragments.binary_search_by_key(&id, |fragment| fragment.id);
        sorted.ok().or_else(|| self.fragments.iter().position(|fragment| fragment.id == id))
    }

    pub(crate) fn fragment(&self, id: u64) -> Option<&Fragment> {
        self.position(id).map(|position| &self.fragments[position])
    }

    /// The same version with other fragments and no indices, to be read but never committed.
    pub(crate) fn with_only(&self, fragments: Vec<Fragment>) -> Self {
        let head = Head { max_field_id: Some(self.next_field_id() - 1), ..self.head.clone() };
        let (schema, file) = (self.schema.clone(), self.file.clone());
        Self { version: self.version, schema, fragments, indices: Vec::new(), head, file }
    }

    pub(crate) fn data_files(&self) -> impl Iterator<Item = &DataFile> {
        self.fragments.iter().flat_map(|fragment| &fragment.files)
    }

    /// The id for a new field: above all in the schema, and all that data files still hold.
    pub(crate) fn next_field_id(&self) -> i32 {
        let stored = self.data_files().flat_map(|file| &file.fields).copied();
        let highest = stored.chain(self.head.max_field_id).fold(self.schema.max_id(), i32::max);
        highest.saturating_add(1)
    }

    /// A fragment's stable row ids, or `None` if the table's row ids are its row addresses.
    pub(crate) fn row_ids(&self, fragment: &Fragment) -> Result<Option<RowIds>> {
        if !self.has_stable_row_ids() {
            return Ok(None);
        }
        let bytes = self.lineage(fragment, &fragment.row_ids)?;
        // A sequence that is missing fails for its length.
        RowIds::decode(bytes.unwrap_or_default(), fragment.physical_rows)
            .map(Some)
            .map_err(|error| error.within(format_args!("row ids of fragment {}", fragment.id)))
    }

    /// The version that created each row of a fragment; 1 where none is recorded.
    pub(crate) fn created_versions(&self, fragment: &Fragment) -> Result<RowVersions> {
        self.row_versions(fragment, &fragment.created_versions)
    }

    /// The version that last changed each row of a fragment; 1 where none is recorded.
    pub(crate) fn updated_versions(&self, fragment: &Fragment) -> Result<RowVersions> {
        self.row_versions(fragment, &fragment.updated_versions)
    }

    fn row_versions(&self, fragment: &Fragment, stored: &Option<Bytes>) -> Result<RowVersions> {
        let Some(bytes) = self.lineage(fragment, stored)? else {
            return Ok(RowVersions::all(1, fragment.physical_rows));
        };
        RowVersions::decode(bytes, fragment.physical_rows)
            .map_err(|error| error.within(format_args!("row versions of fragment {}", fragment.id)))
    }

    fn lineage<'a>(&self, of: &Fragment, stored: &'a Option<Bytes>) -> Result<Option<&'a [u8]>> {
        if stored.is_none() && self.has_lineage_columns() {
            return Err(Error::unsupported(format!(
                "fragment {} keeps row ids or versions in hidden columns, which is not supported",
                of.id
            )));
        }
        Ok(stored.as_deref())
    }
}
