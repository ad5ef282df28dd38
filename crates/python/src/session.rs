//! Sessions.

use pyo3::prelude::*;

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Session(pub(crate) pennon::Session);

#[pymethods]
impl Session {
    #[new]
    fn new(budget: Option<u64>) -> Self {
        Self(budget.map_or_else(pennon::Session::default, pennon::Session::new))
    }

    #[getter]
    fn budget(&self) -> u64 {
        self.0.budget()
    }

    fn size_bytes(&self, py: Python<'_>) -> PyResult<u64> {
        crate::call::detached(py, || Ok(self.0.size_bytes()))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.0.is_same_as(&other.0)
    }
}
