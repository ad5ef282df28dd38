//! Changes to a table's rows, columns and metadata.

use std::{collections::BTreeMap, time::Duration};

use pennon::{
    Alteration, Changed, CompactOptions, MergeOptions, MetadataChanges, Retries, Rewrite,
    SqlOrExpr, Transaction, WhenMatched, WhenNotInSource,
};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    call::detached,
    filter::{self, Filter},
    import,
    input::Input,
    json::json,
    new_columns::{Addition, borrowed},
    table::Table,
};

/// The changes that can be made to one version of a table. Each returns the next version.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Changes(pennon::Dataset);

/// The new version, and the rows inserted, updated and deleted.
type Counted = (Table, u64, u64, u64);

fn counted(changed: Changed) -> Counted {
    (changed.dataset.into(), changed.inserted, changed.updated, changed.deleted)
}

fn retries((count, timeout): (u32, Duration)) -> Retries {
    let mut retries = Retries::default();
    (retries.count, retries.timeout) = (count, timeout);
    retries
}

/// The attributes of `pennon._merge.Plan`.
#[derive(FromPyObject)]
struct MergePlan<'py> {
    on: Vec<String>,
    when_matched: (String, Option<String>),
    insert_unmatched: bool,
    when_not_in_source: (String, Option<Bound<'py, PyAny>>),
    write_mode: String,
    use_index: bool,
    retries: u32,
    timeout: Duration,
}

fn merge_options(plan: MergePlan) -> PyResult<MergeOptions> {
    let mut options = MergeOptions::default();
    (options.on, options.without_indices) = (plan.on, !plan.use_index);
    options.insert_unmatched = plan.insert_unmatched;
    options.retries = retries((plan.retries, plan.timeout));
    options.when_matched = match (plan.when_matched.0.as_str(), plan.when_matched.1) {
        ("update", None) => WhenMatched::Update,
        ("update", Some(condition)) => WhenMatched::UpdateIf(condition),
        ("delete", _) => WhenMatched::Delete,
        ("fail", _) => WhenMatched::Fail,
        _ => WhenMatched::Keep,
    };
    let (action, condition) = plan.when_not_in_source;
    options.when_not_in_source =
        match (action.as_str(), condition.as_ref().map(filter::condition).transpose()?) {
            ("delete", None) => WhenNotInSource::Delete,
            ("delete", Some(SqlOrExpr::Sql(text))) => WhenNotInSource::DeleteIf(text),
            ("delete", Some(SqlOrExpr::Expr(tree))) => {
                WhenNotInSource::DeleteIfExpr((*tree).clone())
            }
            _ => WhenNotInSource::Keep,
        };
    options.rewrite = match plan.write_mode.as_str() {
        "auto" => Rewrite::Auto,
        "rewrite_rows" => Rewrite::Rows,
        "rewrite_columns" => Rewrite::Columns,
        other => {
            return Err(PyValueError::new_err(format!(
                "write_mode must be \"auto\", \"rewrite_rows\" or \"rewrite_columns\", not {other:?}"
            )));
        }
    };
    Ok(options)
}

/// The attributes of `pennon._optimizer.CompactPlan`.
#[derive(FromPyObject)]
struct CompactPlan {
    target_rows_per_fragment: Option<u64>,
    max_bytes_per_file: Option<u64>,
    materialize_deletions: Option<bool>,
    materialize_deletions_threshold: Option<f64>,
    excluded_fragment_ids: Vec<u32>,
}

impl From<CompactPlan> for CompactOptions {
    fn from(plan: CompactPlan) -> Self {
        let mut options = Self::default();
        options.target_rows_per_fragment = plan.target_rows_per_fragment;
        options.max_bytes_per_file = plan.max_bytes_per_file;
        options.materialize_deletions = plan.materialize_deletions;
        options.materialize_deletions_threshold = plan.materialize_deletions_threshold;
        options.excluded_fragment_ids = plan.excluded_fragment_ids;
        options
    }
}

/// A path, and perhaps a new name, nullability and type for it.
type AlterationRow<'py> = (String, Option<String>, Option<bool>, Option<Bound<'py, PyAny>>);

fn alteration((path, name, nullable, data_type): AlterationRow) -> PyResult<Alteration> {
    let mut alteration = Alteration::of(path);
    (alteration.name, alteration.nullable) = (name, nullable);
    alteration.like = data_type.as_ref().map(import::field).transpose()?;
    Ok(alteration)
}

#[pymethods]
impl Changes {
    #[new]
    fn new(table: &Table) -> Self {
        Self(table.dataset.clone())
    }

    fn delete(
        &self,
        py: Python<'_>,
        filter: &Filter,
        limits: (u32, Duration),
    ) -> PyResult<Counted> {
        detached(py, || self.0.delete(filter.0.clone(), retries(limits))).map(counted)
    }

    fn update(
        &self,
        py: Python<'_>,
        values: Vec<(String, String)>,
        filter: Option<&Filter>,
        limits: (u32, Duration),
    ) -> PyResult<Counted> {
        let update = || match filter {
            Some(filter) => {
                self.0.update_where(&borrowed(&values), filter.0.clone(), retries(limits))
            }
            None => self.0.update(&borrowed(&values), None, retries(limits)),
        };
        detached(py, update).map(counted)
    }

    fn merge_insert(&self, py: Python<'_>, source: Input, plan: MergePlan) -> PyResult<Counted> {
        let options = merge_options(plan)?;
        detached(py, || self.0.merge_insert(source, &options)).map(counted)
    }

    /// The transaction, and the rows inserted, updated and deleted.
    fn merge_uncommitted(
        &self,
        py: Python<'_>,
        source: Input,
        plan: MergePlan,
    ) -> PyResult<(String, [u64; 3])> {
        let options = merge_options(plan)?;
        detached(py, || {
            let merge = Transaction::merge_insert(&self.0, source, &options)?;
            let counts = [merge.rows_inserted(), merge.rows_updated(), merge.rows_deleted()];
            Ok((json(serde_json::to_string(&merge.into_info()?))?, counts))
        })
    }

    fn add_columns(&self, py: Python<'_>, addition: Addition) -> PyResult<Table> {
        addition.give(py, |columns| self.0.add_columns_of(columns)).map(Table::from)
    }

    fn alter_columns(&self, py: Python<'_>, alterations: Vec<AlterationRow>) -> PyResult<Table> {
        let alterations = alterations.into_iter().map(alteration).collect::<PyResult<Vec<_>>>()?;
        detached(py, || self.0.alter_columns(&alterations)).map(Table::from)
    }

    fn drop_columns(&self, py: Python<'_>, paths: Vec<String>) -> PyResult<Table> {
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        detached(py, || self.0.drop_columns(&paths)).map(Table::from)
    }

    fn update_metadata(
        &self,
        py: Python<'_>,
        changes: MetadataChanges,
        replace: bool,
    ) -> PyResult<Table> {
        detached(py, || self.0.update_metadata(&changes, replace)).map(Table::from)
    }

    fn update_config(
        &self,
        py: Python<'_>,
        changes: MetadataChanges,
        replace: bool,
    ) -> PyResult<Table> {
        detached(py, || self.0.update_config(&changes, replace)).map(Table::from)
    }

    fn update_schema_metadata(
        &self,
        py: Python<'_>,
        changes: MetadataChanges,
        replace: bool,
    ) -> PyResult<Table> {
        detached(py, || self.0.update_schema_metadata(&changes, replace)).map(Table::from)
    }

    fn update_field_metadata(
        &self,
        py: Python<'_>,
        changes: BTreeMap<String, MetadataChanges>,
        replace: bool,
    ) -> PyResult<Table> {
        detached(py, || self.0.update_field_metadata(&changes, replace)).map(Table::from)
    }

    /// The new version, and the fragments removed and added, and the files removed and added.
    fn compact_files(&self, py: Python<'_>, plan: CompactPlan) -> PyResult<(Table, [u64; 4])> {
        let options = plan.into();
        let done = detached(py, || self.0.compact_files(&options))?;
        let counts =
            [done.fragments_removed, done.fragments_added, done.files_removed, done.files_added];
        Ok((done.dataset.into(), counts))
    }

    fn plan_compaction(&self, py: Python<'_>, plan: CompactPlan) -> PyResult<String> {
        detached(py, || json(serde_json::to_string(&self.0.plan_compaction(&plan.into())?)))
    }

    fn run_compaction_task(&self, py: Python<'_>, task: &str) -> PyResult<String> {
        detached(py, || {
            let done = self.0.run_compaction_task(&json(serde_json::from_str(task))?)?;
            json(serde_json::to_string(&done))
        })
    }
}
