//! A table's versions, tags, branches and clones; restoring, cleanup, validation and dropping.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use chrono::{DateTime, Utc};
use pennon::{Cleaned, CleanupOptions, Dataset, OpenOptions, Thinning};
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
/// The name, the parent, the identifier, the parent's version, when it was made in seconds, the
/// manifest's size, the rest.
type BranchRow = (String, Option<String>, Vec<(u64, String)>, u64, i64, u64, Metadata);
/// The counts of `CleanupStats`, in its order.
type Counts = [u64; 6];
/// The counts; each file's path, kind, whether it is unverified, and size; each branch's name, the
/// version that it needs, and whether that is old.
type Explanation = (Counts, Vec<(String, String, bool, u64)>, Vec<(String, u64, bool)>);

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

    fn set_tag_metadata(&self, py: Python<'_>, name: &str, metadata: Metadata) -> PyResult<()> {
        detached(py, || self.0.set_tag_metadata(name, &metadata))
    }

    fn branches(&self, py: Python<'_>) -> PyResult<Vec<BranchRow>> {
        let row = |it: pennon::Branch| {
            let (made, size) = (it.created_at.timestamp(), it.manifest_size);
            (it.name, it.parent_branch, it.identifier, it.parent_version, made, size, it.metadata)
        };
        Ok(detached(py, || self.0.branches())?.into_iter().map(row).collect())
    }

    fn create_branch(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        detached(py, || self.0.create_branch(name)).map(Table::from)
    }

    fn set_branch_metadata(&self, py: Python<'_>, name: &str, metadata: Metadata) -> PyResult<()> {
        detached(py, || self.0.set_branch_metadata(name, &metadata))
    }

    fn delete_branch(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        detached(py, || self.0.delete_branch(name))
    }

    fn clone_to(
        &self,
        py: Python<'_>,
        uri: &str,
        storage_options: Option<HashMap<String, String>>,
        deep: bool,
    ) -> PyResult<Table> {
        let clone = if deep { Dataset::deep_clone } else { Dataset::shallow_clone };
        detached(py, || clone(&self.0, uri, storage_options.as_ref())).map(Table::from)
    }

    /// The path, the name, whether it is a table's, and the id of each.
    fn base_paths(&self) -> Vec<(String, Option<String>, bool, u32)> {
        self.0.base_paths().into_iter().map(|it| (it.path, it.name, it.is_table, it.id)).collect()
    }

    #[staticmethod]
    fn drop_table(
        py: Python<'_>,
        uri: &str,
        storage_options: HashMap<String, String>,
    ) -> PyResult<()> {
        let mut options = OpenOptions::default();
        options.storage_options = storage_options;
        detached(py, || Dataset::drop_table(uri, &options))
    }

    fn restore(&self, py: Python<'_>) -> PyResult<Table> {
        detached(py, || self.0.restore()).map(Table::from)
    }

    fn cleanup(&self, py: Python<'_>, plan: CleanupPlan) -> PyResult<Counts> {
        detached(py, || self.0.cleanup(&plan.into())).map(counts)
    }

    fn expire_versions(&self, py: Python<'_>, plan: CleanupPlan) -> PyResult<Counts> {
        detached(py, || self.0.expire_versions(&plan.into())).map(counts)
    }

    fn explain_cleanup(&self, py: Python<'_>, plan: CleanupPlan) -> PyResult<Explanation> {
        let found = detached(py, || self.0.explain_cleanup(&plan.into()))?;
        let (totals, files) = (counts(found.totals()), found.files.into_iter());
        let files = files.map(|it| (it.path, format!("{:?}", it.kind), it.unverified, it.bytes));
        let forks = found.forks.into_iter().map(|it| (it.branch, it.version, it.is_old));
        Ok((totals, files.collect(), forks.collect()))
    }

    fn validate(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.validate())
    }
}

#[derive(FromPyObject)]
struct CleanupPlan {
    older_than: Option<Duration>,
    retain_versions: Option<u64>,
    versions: Option<Vec<u64>>,
    before_version: Option<u64>,
    /// Intervals and ages.
    thinning: Vec<(Duration, Duration)>,
    keep_one_per: Option<Duration>,
    delete_unverified: bool,
    error_if_tagged: bool,
    delete_rate_limit: Option<u64>,
    dry_run: bool,
}

impl From<CleanupPlan> for CleanupOptions {
    fn from(plan: CleanupPlan) -> Self {
        let mut options = Self::default();
        (options.older_than, options.retain_versions) = (plan.older_than, plan.retain_versions);
        (options.versions, options.before_version) = (plan.versions, plan.before_version);
        let rule = |(interval, older_than)| Thinning { interval, older_than };
        options.thinning = plan.thinning.into_iter().map(rule).collect();
        (options.keep_one_per, options.dry_run) = (plan.keep_one_per, plan.dry_run);
        options.delete_unverified = plan.delete_unverified;
        options.error_if_tagged = plan.error_if_tagged;
        options.delete_rate_limit = plan.delete_rate_limit;
        options
    }
}

fn counts(of: Cleaned) -> Counts {
    [of.bytes, of.versions, of.data_files, of.transaction_files, of.index_files, of.deletion_files]
}

fn micros(time: DateTime<Utc>) -> Time {
    time.timestamp_micros()
}
