//! Passing the steps of a long change on to a Python function.

use pennon::Progress;
use pyo3::prelude::*;

use crate::{call::raise_soon, exit};

/// Calls `work`. `listener` gets each step of its changes as the JSON of a name and a value, and
/// stops them by raising.
#[pyfunction]
pub(crate) fn with_progress(
    listener: Option<Py<PyAny>>,
    work: &Bound<'_, PyAny>,
) -> PyResult<Py<PyAny>> {
    let pass_on = move |step| {
        let Some(listener) = &listener else { return };
        let step = match step {
            Progress::Rows { done, total } => serde_json::json!(["rows", [done, total]]),
            Progress::FragmentBegun(fragment) => serde_json::json!(["begin", fragment]),
            Progress::FragmentWritten(fragment) => serde_json::json!(["complete", fragment]),
            _ => return,
        };
        exit::attach(|py| listener.call1(py, (step.to_string(),)).map(drop))
            .unwrap_or_else(raise_soon)
    };
    pennon::with_progress(pass_on, || work.call0().map(Bound::unbind))
}
