//! A table's past: its versions and tags, going back to one, removing them, and checking them.

mod cleanup;
mod garbage;
mod refs;
mod succession;
mod verify;

use std::collections::BTreeMap;

use chrono::{DateTime, SubsecRound, Utc};

pub use cleanup::{Cleaned, CleanupOptions};
pub use refs::Tag;
pub use verify::{Damage, Verification, verify};

use crate::commit::{Operation, Record};
use crate::manifest::{Fragment, Manifest, Root};
use crate::write::Uncommitted;
use crate::{Dataset, Error, Result, interrupt};

/// What is known of a version without reading its rows.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionInfo {
    pub version: u64,
    pub timestamp: DateTime<Utc>,
    /// Lance's name for the change that made it, such as `Append` or `Delete`; else `Unknown`.
    pub operation: String,
    /// `None` for a version in the legacy format 0.1 that does not record them.
    pub rows: Option<u64>,
    pub manifest_size: u64,
    /// Totals of fragments, files, rows and bytes, under pylance's names.
    pub metadata: BTreeMap<String, String>,
}

impl Dataset {
    /// The number of the newest version in storage now.
    pub fn latest_version(&self) -> Result<u64> {
        Ok(self.root.latest_version()?.ok_or_else(|| self.root.no_table())?.0)
    }

    /// The numbers of all the table's versions, oldest first. It reads no manifest.
    pub fn version_numbers(&self) -> Result<Vec<u64>> {
        Ok(self.root.list_versions()?.into_iter().map(|(version, _)| version).collect())
    }

    /// All the table's versions, oldest first.
    pub fn versions(&self) -> Result<Vec<VersionInfo>> {
        self.describe_versions(&self.version_numbers()?)
    }

    /// Those of the versions `numbers` that exist, in the order given.
    pub fn describe_versions(&self, numbers: &[u64]) -> Result<Vec<VersionInfo>> {
        let root = &self.root;
        let wanted: Vec<_> = numbers.iter().map(|&n| (n, self.manifest.file.naming)).collect();
        root.manifests(&wanted).map(|(_, manifest)| describe(root, &manifest?)).collect()
    }

    /// Makes the contents of this version the latest, as a new version. It works even if the
    /// versions since are damaged.
    pub fn restore(&self) -> Result<Self> {
        self.commit(Operation::Restore { version: self.version() }, Uncommitted::default())
    }
}

fn describe(root: &Root, manifest: &Manifest) -> Result<VersionInfo> {
    let total = |of: fn(&Fragment) -> u64| manifest.fragments.iter().map(of).sum();
    let totals: [(&str, u64); 7] = [
        ("total_fragments", total(|_| 1)),
        ("total_rows", total(Fragment::live_rows)),
        ("total_data_files", total(|fragment| fragment.files.len() as u64)),
        ("total_data_file_rows", total(|fragment| fragment.physical_rows)),
        ("total_deletion_files", total(|fragment| fragment.deletion_file.is_some().into())),
        ("total_deletion_file_rows", total(Fragment::deleted_rows)),
        ("total_files_size", manifest.data_bytes()),
    ];
    let (record, is_counted) =
        (Record::of(root, &manifest.file)?, manifest.check_counted().is_ok());
    let totals = totals.iter().filter(|(key, _)| is_counted || !key.ends_with("rows"));
    Ok(VersionInfo {
        version: manifest.version,
        timestamp: manifest.timestamp(),
        operation: record.map_or("Unknown".into(), |record| format!("{:?}", record.kind)),
        rows: is_counted.then(|| manifest.live_rows()),
        manifest_size: manifest.file.bytes.len() as u64,
        metadata: totals.map(|(key, total)| (key.to_string(), total.to_string())).collect(),
    })
}

impl Root {
    /// The newest version committed at or before `time`, to the microsecond. Writers' clocks may
    /// disagree, so it looks at each version in turn, rather than halving.
    pub(crate) fn version_at(&self, time: DateTime<Utc>) -> Result<u64> {
        let mut versions = self.list_versions()?;
        versions.reverse();
        let mut earliest = None;
        for (version, file) in self.manifest_files(&versions) {
            interrupt::check()?;
            earliest = file?.map(|file| self.time_of(version, &file)).transpose()?.or(earliest);
            if earliest.is_some_and(|committed| committed.trunc_subsecs(6) <= time) {
                return Ok(version);
            }
        }
        let (earliest, uri) = (earliest.ok_or_else(|| self.no_table())?, self.store.uri());
        Err(Error::not_found(format!(
            "{time} is earlier than the first version of {uri}, {earliest}"
        )))
    }
}
