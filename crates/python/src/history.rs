//! A table's versions and tags, restoring, cleanup and validation.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use pennon::{CleanupOptions, Dataset};
use pyo3::prelude::*;

use crate::{call::detached, table::Table};

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct History(Dataset);

/// Microseconds since 1970.
type Time = i64;
type Metadata = BTreeMap<String, String>;
/// The number, the time, the totals and the size of the manifest.
type VersionRow = (u64, Time, Metadata, u64);
/// The name, the branch, the version, when it was made and moved, the manifest's size, the rest.
type TagRow = (String, Option<String>, u64, Option<Time>, Option<Time>, u64, Metadata);

#[pymethods]
impl History {
    #[new]
    fn new(table: &Table) -> Self {
        Self(table.dataset.clone())
    }

    fn latest_version(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.0.latest_version())
    }

    fn version_numbers(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        detached(py, || self.0.version_numbers())
    }

    fn versions(&self, py: Python<'_>, numbers: Vec<u64>) -> PyResult<Vec<VersionRow>> {
        let found = detached(py, || self.0.describe_versions(&numbers))?.into_iter();
        Ok(found.map(|v| (v.version, micros(v.timestamp), v.metadata, v.manifest_size)).collect())
    }

    fn tags(&self, py: Python<'_>) -> PyResult<Vec<TagRow>> {
        let row = |tag: pennon::Tag| {
            let (created, updated) = (tag.created_at.map(micros), tag.updated_at.map(micros));
            (tag.name, tag.branch, tag.version, created, updated, tag.manifest_size, tag.metadata)
        };
        Ok(detached(py, || self.0.tags())?.into_iter().map(row).collect())
    }

    fn create_tag(&self, py: Python<'_>, name: &str, version: u64) -> PyResult<()> {
        detached(py, || self.0.create_tag(name, version))
    }

    fn update_tag(&self, py: Python<'_>, name: &str, version: u64) -> PyResult<()> {
        detached(py, || self.0.update_tag(name, version))
    }

    fn delete_tag(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        detached(py, || self.0.delete_tag(name))
    }

    fn restore(&self, py: Python<'_>) -> PyResult<Table> {
        detached(py, || self.0.restore()).map(Table::from)
    }

    /// The counts of `CleanupStats`, in its order.
    fn cleanup(&self, py: Python<'_>, plan: CleanupPlan) -> PyResult<[u64; 6]> {
        let mut options = CleanupOptions::default();
        (options.older_than, options.retain_versions) = (plan.older_than, plan.retain_versions);
        (options.versions, options.delete_unverified) = (plan.versions, plan.delete_unverified);
        (options.error_if_tagged, options.dry_run) = (plan.error_if_tagged, plan.dry_run);
        let of = detached(py, || self.0.cleanup(&options))?;
        Ok([
            of.bytes,
            of.versions,
            of.data_files,
            of.transaction_files,
            of.index_files,
            of.deletion_files,
        ])
    }

    fn validate(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.validate())
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct CleanupPlan {
    older_than: Option<Duration>,
    retain_versions: Option<u64>,
    versions: Option<Vec<u64>>,
    delete_unverified: bool,
    error_if_tagged: bool,
    dry_run: bool,
}

fn micros(time: DateTime<Utc>) -> Time {
    time.timestamp_micros()
}
