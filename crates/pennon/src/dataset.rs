//! One version of a table, and how it is opened.

use std::collections::HashMap;

use arrow_schema::SchemaRef;
use chrono::{DateTime, Utc};

use crate::{FileVersion, Result};

/// Which version of a table to open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    #[default]
    Latest,
    Version(u64),
    Tag(String),
    /// The newest version committed at or before this time.
    Time(DateTime<Utc>),
}

/// How to open a table.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    pub at: At,
    /// Settings of a cloud store, under pylance's keys.
    pub storage_options: HashMap<String, String>,
}

/// Reads made through a dataset and the datasets derived from it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IoStats {
    pub reads: u64,
    pub bytes_read: u64,
    pub writes: u64,
    pub bytes_written: u64,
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

/// One version of a table: an immutable snapshot, cheap to clone and to share between threads.
#[derive(Debug, Clone)]
pub struct Dataset {}

impl Dataset {
    /// Opens the latest version of the table at a path or URI.
    pub fn open(uri: &str) -> Result<Self> {
        Self::open_with(uri, &OpenOptions::default())
    }

    pub fn open_with(uri: &str, options: &OpenOptions) -> Result<Self> {
        todo!()
    }
    /// Another version of the same table.
    pub fn checkout(&self, at: &At) -> Result<Self> {
        todo!()
    }
    pub fn uri(&self) -> &str {
        todo!()
    }
    pub fn version(&self) -> u64 {
        todo!()
    }
    /// The declared schema. [`Scan::schema`] differs from it for blob columns.
    pub fn schema(&self) -> SchemaRef {
        todo!()
    }
    /// The version of the file format that new data files get.
    pub fn file_version(&self) -> Result<FileVersion> {
        todo!()
    }
    pub fn has_stable_row_ids(&self) -> bool {
        todo!()
    }
    /// The number of rows, from metadata. [`Scan::count`] counts those that match a filter.
    pub fn count_rows(&self) -> Result<u64> {
        todo!()
    }
    pub fn fragments(&self) -> Result<Vec<FragmentInfo>> {
        todo!()
    }
    pub fn io_stats(&self) -> IoStats {
        todo!()
    }
}
