//! Indices. What describes them crosses as JSON.

use std::sync::Arc;

use pennon::{IndexOptions, IndexProgress, IndexSegment, IndexStage, OptimizeOptions};
use pyo3::prelude::*;

use crate::{
    call::{detached, raise_soon},
    exit,
    json::json,
    table::Table,
    text,
    vectors::VectorOptions,
};

/// The indices of one version of a table.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Indices(pennon::Dataset);

/// The attributes of `pennon._indexing.Build`.
#[derive(FromPyObject)]
struct Build {
    column: String,
    kind: String,
    name: Option<String>,
    replace: bool,
    empty: bool,
    zone_rows: Option<u64>,
    false_positive_rate: Option<f64>,
    memory_bytes: Option<usize>,
    progress: Option<Py<PyAny>>,
    vector: Option<VectorOptions>,
    text: Option<String>,
}

impl Build {
    fn options(self) -> pennon::Result<IndexOptions> {
        let mut options = IndexOptions::new(self.column, self.kind.parse()?);
        (options.name, options.replace, options.empty) = (self.name, self.replace, self.empty);
        (options.zone_rows, options.memory_bytes) = (self.zone_rows, self.memory_bytes);
        options.false_positive_rate = self.false_positive_rate;
        options.vector = self.vector.map(VectorOptions::options).transpose()?.unwrap_or_default();
        options.text = self.text.as_deref().map(text::options).transpose()?.unwrap_or_default();
        options.progress = self.progress.map(|function| {
            Arc::new(move |IndexProgress { stage, rows_done, rows, .. }| {
                let stage = if stage == IndexStage::Reading { "load_data" } else { "write_index" };
                let called =
                    exit::attach(|py| function.call1(py, (stage, rows_done, rows)).map(drop));
                called.unwrap_or_else(raise_soon)
            }) as _
        });
        Ok(options)
    }
}

fn segments(text: &str) -> pennon::Result<Vec<IndexSegment>> {
    json(serde_json::from_str(text))
}

#[pymethods]
impl Indices {
    #[new]
    fn new(table: &Table) -> Self {
        Self(table.dataset.clone())
    }

    fn create(&self, py: Python<'_>, build: Build) -> PyResult<Table> {
        detached(py, || self.0.create_index(&build.options()?)).map(Table::from)
    }

    fn drop(&self, py: Python<'_>, name: &str) -> PyResult<Table> {
        detached(py, || self.0.drop_index(name)).map(Table::from)
    }

    fn optimize(
        &self,
        py: Python<'_>,
        names: Option<Vec<String>>,
        segments_to_merge: Option<usize>,
        max_rows_per_segment: Option<u64>,
        retrain: bool,
    ) -> PyResult<Table> {
        let mut options = OptimizeOptions::default();
        (options.names, options.segments_to_merge) = (names, segments_to_merge);
        (options.max_rows_per_segment, options.retrain) = (max_rows_per_segment, retrain);
        detached(py, || self.0.optimize_indices(&options)).map(Table::from)
    }

    fn describe(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || json(serde_json::to_string(&self.0.indices()?)))
    }

    fn statistics(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        detached(py, || self.0.index_statistics(name))
    }

    fn usual_text_columns(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        detached(py, || self.0.usual_text_columns())
    }

    fn usual_vector_column(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.0.usual_vector_column())
    }

    fn prewarm(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        detached(py, || self.0.prewarm_index(name))
    }

    fn build_segment(
        &self,
        py: Python<'_>,
        build: Build,
        fragments: Option<Vec<u32>>,
    ) -> PyResult<String> {
        detached(py, || {
            let segment = self.0.build_index_segment(&build.options()?, fragments.as_deref())?;
            json(serde_json::to_string(&segment))
        })
    }

    fn merge_segments(&self, py: Python<'_>, parts: &str) -> PyResult<String> {
        detached(py, || {
            json(serde_json::to_string(&self.0.merge_index_segments(&segments(parts)?)?))
        })
    }

    fn commit_segments(
        &self,
        py: Python<'_>,
        name: &str,
        column: &str,
        parts: &str,
    ) -> PyResult<Table> {
        detached(py, || self.0.commit_index_segments(name, column, &segments(parts)?))
            .map(Table::from)
    }
}
