//! A table's past: its versions, tags, branches and clones; going back, removing and checking.

mod automatic;
pub(crate) mod branches;
mod cleanup;
pub(crate) mod clone;
mod copy;
mod garbage;
mod refs;
mod removal;
mod retention;
mod succession;
pub(crate) mod tags;
mod verify;

use std::collections::BTreeMap;

use chrono::{DateTime, SubsecRound, Utc};

pub(crate) use automatic::cleanup_if_due;
pub use branches::Branch;
pub use cleanup::{Cleaned, CleanupPlan, Fork};
pub(crate) use cleanup::{Extent, cleanup};
pub use clone::BasePath;
pub use garbage::{FileKind, Garbage};
use refs::Family;
pub(crate) use removal::drop_table;
pub use retention::{CleanupOptions, Thinning};
pub use tags::Tag;
pub use verify::{Damage, Verification};
pub(crate) use verify::{validate, verify};

use crate::{
    Error, Result,
    commit::{Pending, Record, Restore},
    file::Uncommitted,
    interrupt,
    manifest::{Fragment, Manifest, Root},
    snapshot::{Snapshot, Table},
};

/// Which version of a table to open. Only a tag or `Branch` leads to another branch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    #[default]
    Latest,
    Version(u64),
    Tag(String),
    /// The newest version committed at or before this time.
    Time(DateTime<Utc>),
    /// A version of a branch, by default its latest. `None` and `"main"` name the main branch.
    Branch {
        name: Option<String>,
        version: Option<u64>,
    },
}

/// What is known of a version without reading its rows.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionInfo {
    pub version: u64,
    pub timestamp: DateTime<Utc>,
    /// Lance's name for the change that made it, such as `Append` or `Delete`; else `Unknown`.
    pub operation: String,
    pub message: Option<String>,
    /// `None` for a version in the legacy format 0.1 that does not record them.
    pub rows: Option<u64>,
    pub manifest_size: u64,
    /// Totals of fragments, files, rows and bytes, under pylance's names.
    pub metadata: BTreeMap<String, String>,
}

pub(crate) fn open(table: Table, at: &At) -> Result<Snapshot> {
    let root = table.root.clone();
    load(table, at, || Family::around(&root))
}

pub(crate) fn checkout(from: &Snapshot, at: &At) -> Result<Snapshot> {
    load(from.table(), at, || Family::of(from))
}

fn load(table: Table, at: &At, family: impl Fn() -> Family) -> Result<Snapshot> {
    let (table, version) = match at {
        At::Latest => (table, None),
        At::Version(version) => (table, Some(*version)),
        At::Time(time) => {
            let version = version_at(&table.root, *time)?;
            (table, Some(version))
        }
        At::Tag(name) => {
            let family = family();
            let tag = tags::get(&family, name)?;
            (table.beside(family.folder(tag.branch.as_deref())?), Some(tag.version))
        }
        At::Branch { name, version } => (table.beside(family().find(name.as_deref())?), *version),
    };
    let manifest = version.map_or_else(|| table.root.latest(), |it| table.root.load(it))?;
    table.at(manifest)
}

pub(crate) fn branch_of(snapshot: &Snapshot) -> Option<String> {
    Family::of(snapshot).own
}

pub(crate) fn describe_versions(snapshot: &Snapshot, numbers: &[u64]) -> Result<Vec<VersionInfo>> {
    let root = &snapshot.root;
    let wanted: Vec<_> = numbers.iter().map(|&n| (n, snapshot.manifest.file.naming)).collect();
    root.manifests(&wanted).map(|(_, manifest)| describe(root, &manifest?)).collect()
}

pub(crate) fn restore(snapshot: &Snapshot) -> Pending {
    Pending::new(snapshot, Restore { version: snapshot.manifest.version }, Uncommitted::default())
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
        operation: record.as_ref().map_or("Unknown".into(), |record| format!("{:?}", record.kind)),
        message: record.and_then(|record| record.message),
        rows: is_counted.then(|| manifest.live_rows()),
        manifest_size: manifest.file.bytes.len() as u64,
        metadata: totals.map(|(key, total)| (key.to_string(), total.to_string())).collect(),
    })
}

/// The newest version committed at or before `time`, to the microsecond. Writers' clocks may
/// disagree, so it looks at each version in turn, rather than halving.
fn version_at(root: &Root, time: DateTime<Utc>) -> Result<u64> {
    let mut versions = root.list_versions()?;
    versions.reverse();
    let mut earliest = None;
    for (version, file) in root.manifest_files(&versions) {
        interrupt::check()?;
        earliest = file?.map(|file| root.time_of(version, &file)).transpose()?.or(earliest);
        if earliest.is_some_and(|committed| committed.trunc_subsecs(6) <= time) {
            return Ok(version);
        }
    }
    let (earliest, uri) = (earliest.ok_or_else(|| root.no_table())?, root.store.uri());
    Err(Error::not_found(format!("{time} is earlier than the first version of {uri}, {earliest}")))
}
