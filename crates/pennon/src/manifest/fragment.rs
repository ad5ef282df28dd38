//! What a manifest says of a run of rows: its data files, and which rows are deleted.

use std::collections::{BTreeMap, HashSet};

use prost::bytes::Bytes;

use super::lossless::lossless;
use crate::{FileVersion, Result};

/// In [`DataFile::fields`], a column that a later file has replaced.
const SUPERSEDED_FIELD: i32 = -2;

lossless! {
    /// Rows stored together. Each data file holds other columns of the same rows.
    pub(crate) struct Fragment {
        /// Below 2^32. The commit gives a new fragment its id.
        1 => pub id: u64,
        2 => pub files: Vec<DataFile>,
        3 => pub deletion_file: Option<DeletionFile>,
        /// Deleted rows included. Where a writer left it out, see `counts`.
        4 => pub physical_rows: u64,
        5 => pub row_ids: Option<Bytes>,
        7 => pub updated_versions: Option<Bytes>,
        9 => pub created_versions: Option<Bytes>,
        16 => pub metadata: BTreeMap<String, String>,
    }
}

lossless! {
    /// One Lance file of a fragment.
    pub(crate) struct DataFile {
        /// Relative to the `data` folder of its base.
        1 => pub path: String,
        /// Field ids, in step with `column_indices`. A negative entry in either is no column.
        2 => pub fields: Vec<i32>,
        3 => pub column_indices: Vec<i32>,
        4 => pub major_version: u32,
        5 => pub minor_version: u32,
        /// In bytes; 0 if unknown.
        6 => pub size: u64,
        7 => pub base_id: Option<u32>,
    }
}

lossless! {
    /// Names the file that lists all of a fragment's deleted rows.
    pub(crate) struct DeletionFile {
        /// A Roaring bitmap, or else an Arrow IPC file.
        1 => pub is_bitmap: bool,
        2 => pub read_version: u64,
        3 => pub id: u64,
        4 => pub deleted_rows: u64,
        7 => pub base_id: Option<u32>,
        /// The contents, if there is no file after all.
        8 => pub inline: Option<Bytes>,
    }
}

impl Fragment {
    pub(crate) fn new(files: Vec<DataFile>, physical_rows: u64) -> Self {
        Self { files, physical_rows, ..Self::default() }
    }

    /// The id in the 32 bits that every manifest is checked to need.
    pub(crate) fn short_id(&self) -> u32 {
        self.id as u32
    }

    pub(crate) fn deleted_rows(&self) -> u64 {
        self.deletion_file.as_ref().map_or(0, |file| file.deleted_rows)
    }

    /// It means nothing in a manifest that fails `check_counted`.
    pub(crate) fn live_rows(&self) -> u64 {
        self.physical_rows.saturating_sub(self.deleted_rows())
    }

    /// The size of its data files, as far as it is recorded.
    pub(crate) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).fold(0, u64::saturating_add)
    }

    /// Makes `file` the home of the fields that it holds, and lets go of files left with none.
    pub(crate) fn replace_columns(&mut self, file: DataFile) {
        let replaced: HashSet<i32> = file.fields.iter().copied().collect();
        for field in self.files.iter_mut().flat_map(|old| &mut old.fields) {
            if replaced.contains(field) {
                *field = SUPERSEDED_FIELD;
            }
        }
        self.files.retain(|old| old.fields.iter().any(|&field| field >= 0));
        self.files.push(file);
    }
}

/// What the manifest says of one fragment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FragmentInfo {
    pub id: u32,
    /// Rows stored, deleted ones included.
    pub physical_rows: u64,
    pub deleted_rows: u64,
    /// The size of its data files, as far as the manifest records it.
    pub bytes: u64,
    /// The paths of its data files, below `data/`.
    pub files: Vec<String>,
}

impl FragmentInfo {
    pub(crate) fn of(fragment: &Fragment) -> Self {
        Self {
            id: fragment.short_id(),
            physical_rows: fragment.physical_rows,
            deleted_rows: fragment.deleted_rows(),
            bytes: fragment.bytes(),
            files: fragment.files.iter().map(|file| file.path.clone()).collect(),
        }
    }
}

impl DataFile {
    /// A file under the table's own root whose columns belong to `fields`, in order.
    pub(crate) fn new(path: String, fields: Vec<i32>, version: FileVersion, size: u64) -> Self {
        let column_indices = (0..).take(fields.len()).collect();
        let (major_version, minor_version) = version.numbers();
        Self { path, fields, column_indices, major_version, minor_version, size, ..Self::default() }
    }

    pub(crate) fn is_same_file(&self, other: &Self) -> bool {
        (self.base_id, &self.path) == (other.base_id, &other.path)
    }

    /// Each field that has a column here, and that column.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (i32, usize)> {
        let both = self.fields.iter().zip(&self.column_indices).filter(|(id, _)| **id >= 0);
        both.filter_map(|(id, column)| Some((*id, usize::try_from(*column).ok()?)))
    }

    pub(crate) fn version(&self) -> Result<FileVersion> {
        Ok(FileVersion::from_numbers(self.major_version, self.minor_version)?)
    }

    /// Fails unless the entry says where its fields are. They would otherwise read as null.
    pub(crate) fn check_readable(&self) -> Result<()> {
        self.version()?;
        if self.column_indices.len() < self.fields.len() {
            let message = format!("the manifest gives no columns for the fields of {}", self.path);
            return Err(crate::Error::corrupt(message));
        }
        Ok(())
    }
}

impl DeletionFile {
    /// Its name in the `_deletions` folder.
    pub(crate) fn name(&self, fragment_id: u64) -> String {
        let suffix = if self.is_bitmap { "bin" } else { "arrow" };
        format!("{fragment_id}-{}-{}.{suffix}", self.read_version, self.id)
    }
}
