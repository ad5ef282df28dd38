//! Fragments, schemas with ids, and transactions: what workers and their coordinator exchange.

use pennon::{Dataset, LanceSchema, RowIdSequence};
use pyo3::prelude::*;
use serde_json::{from_str, to_string};

use crate::{
    call::detached, export, filter::Filter, import, input::Input, json::json,
    new_columns::Addition, table::Table,
};

/// Of one version of a table.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Fragments(Dataset);

#[pymethods]
impl Fragments {
    #[new]
    fn new(table: &Table) -> Self {
        Self(table.dataset.clone())
    }

    fn lance_schema(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || json(to_string(&self.0.lance_schema())))
    }

    fn max_field_id(&self) -> i32 {
        self.0.max_field_id()
    }

    fn read_transaction(&self, py: Python<'_>, version: u64) -> PyResult<String> {
        detached(py, || json(to_string(&self.0.read_transaction(version)?)))
    }

    fn metadata(&self, py: Python<'_>, id: u32) -> PyResult<String> {
        detached(py, || json(to_string(&self.0.fragment_metadata(id)?)))
    }

    fn of_file(&self, py: Python<'_>, path: &str, base_id: Option<u32>) -> PyResult<String> {
        detached(py, || json(to_string(&self.0.fragment_of_file(path, base_id)?)))
    }

    fn delete(&self, py: Python<'_>, id: u32, filter: &Filter) -> PyResult<String> {
        detached(py, || json(to_string(&self.0.edit_fragment(id)?.delete(filter.0.clone())?)))
    }

    fn delete_rows(&self, id: u32, offsets: &Bound<'_, PyAny>) -> PyResult<String> {
        let (py, offsets) = (offsets.py(), import::row_numbers(offsets)?);
        detached(py, || json(to_string(&self.0.edit_fragment(id)?.delete_rows(&offsets)?)))
    }

    fn add_columns(&self, py: Python<'_>, id: u32, addition: Addition) -> PyResult<String> {
        addition
            .give(py, |columns| json(to_string(&self.0.edit_fragment(id)?.add_columns(columns)?)))
    }

    /// Without `keys`, the data has every row and its address.
    fn update_columns(
        &self,
        py: Python<'_>,
        id: u32,
        data: Input,
        keys: Option<(String, String)>,
    ) -> PyResult<String> {
        detached(py, || {
            let fragment = self.0.edit_fragment(id)?;
            json(to_string(&match keys {
                Some((left_on, right_on)) => fragment.update_columns(data, &left_on, &right_on)?,
                None => fragment.replace_columns(data)?,
            }))
        })
    }

    fn validate(&self, py: Python<'_>, id: u32) -> PyResult<()> {
        detached(py, || self.0.edit_fragment(id)?.validate())
    }

    #[staticmethod]
    fn schema_of(schema: &Bound<'_, PyAny>, file_version: &str) -> PyResult<String> {
        let (py, schema) = (schema.py(), import::schema(schema)?);
        detached(py, || json(to_string(&LanceSchema::from_arrow(&schema, file_version.parse()?)?)))
    }

    #[staticmethod]
    fn to_arrow<'py>(py: Python<'py>, schema: &str) -> PyResult<Bound<'py, PyAny>> {
        export::schema(py, &detached(py, || json::<LanceSchema>(from_str(schema))?.to_arrow())?)
    }

    #[staticmethod]
    fn field(py: Python<'_>, schema: &str, path: &str, exact_case: bool) -> PyResult<String> {
        detached(py, || {
            json(to_string(&json::<LanceSchema>(from_str(schema))?.field(path, exact_case)))
        })
    }

    #[staticmethod]
    fn encode_row_ids(ids: &Bound<'_, PyAny>) -> PyResult<String> {
        let (py, ids) = (ids.py(), import::row_numbers(ids)?);
        detached(py, || json(to_string(&RowIdSequence::new(ids))))
    }

    #[staticmethod]
    fn decode_row_ids(py: Python<'_>, sequence: &str) -> PyResult<Vec<u64>> {
        detached(py, || json::<RowIdSequence>(from_str(sequence))?.ids())
    }
}
