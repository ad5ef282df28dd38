//! Namespaces: Pennon's own for Python, and Python's for the library.

use std::sync::Arc;

use pennon::WriteMode;
use pennon_namespace::{Client, Code, Describe, Error, Location, Properties, Reconnection, Result};
use pyo3::prelude::*;

use crate::{call, exit};

/// A location's URI, storage options, and whether it asks for managed versioning.
type Answer = (String, Properties, bool);

fn answer(location: Location) -> Answer {
    (location.uri, location.storage_options, location.managed_versioning)
}

/// Runs a namespace call, and raises its error as the class that `pennon.namespace` has for it.
fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let error = match call::detached(py, || Ok(work()))? {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let _inside = exit::enter(py);
    let cause = std::error::Error::source(&error);
    if let Some(raised) = cause.and_then(|cause| cause.downcast_ref::<PyErr>()) {
        return Err(raised.clone_ref(py));
    }
    let arguments = (error.code() as u8, error.to_string());
    Err(PyErr::from_value(py.import("pennon.namespace")?.call_method1("_error", arguments)?))
}

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Namespace(Arc<dyn pennon_namespace::Namespace>);

#[pymethods]
impl Namespace {
    #[new]
    fn new(py: Python<'_>, implementation: &str, properties: Properties) -> PyResult<Self> {
        run(py, || pennon_namespace::connect(implementation, &properties)).map(Self)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }

    /// The location, and the rest of the reply as JSON.
    fn describe_table(
        &self,
        py: Python<'_>,
        id: Vec<String>,
        asked: (bool, bool, Option<u64>, Option<String>),
        vend_credentials: Option<bool>,
    ) -> PyResult<(Answer, String)> {
        let mut wanted = Describe::default();
        (wanted.details, wanted.check_declared, wanted.version, wanted.tag) = asked;
        wanted.vend_credentials = vend_credentials;
        let (location, details) = run(py, || self.0.table_details(&id, &wanted))?;
        Ok((answer(location), serde_json::json!(details).to_string()))
    }

    fn declare_table(&self, py: Python<'_>, id: Vec<String>) -> PyResult<Answer> {
        run(py, || self.0.declare_table(&id)).map(answer)
    }

    fn list_tables(&self, py: Python<'_>, id: Vec<String>) -> PyResult<Vec<String>> {
        run(py, || self.0.list_tables(&id))
    }

    fn table_exists(&self, py: Python<'_>, id: Vec<String>) -> PyResult<bool> {
        run(py, || self.0.table_exists(&id))
    }

    fn drop_table(&self, py: Python<'_>, id: Vec<String>) -> PyResult<()> {
        run(py, || self.0.drop_table(&id))
    }

    fn create_namespace(&self, py: Python<'_>, id: Vec<String>, with: Properties) -> PyResult<()> {
        run(py, || self.0.create_namespace(&id, &with))
    }

    fn describe_namespace(&self, py: Python<'_>, id: Vec<String>) -> PyResult<Properties> {
        run(py, || self.0.describe_namespace(&id))
    }

    fn list_namespaces(&self, py: Python<'_>, id: Vec<String>) -> PyResult<Vec<String>> {
        run(py, || self.0.list_namespaces(&id))
    }

    fn drop_namespace(&self, py: Python<'_>, id: Vec<String>) -> PyResult<()> {
        run(py, || self.0.drop_namespace(&id))
    }
}

#[derive(Clone)]
struct Asker {
    /// A Python function of a method's name and an identifier, which asks some client.
    ask: Arc<Py<PyAny>>,
    client: Known,
}

/// The properties of Pennon's own REST client, or the `id()` of any other.
#[derive(Clone, FromPyObject)]
pub(crate) enum Known {
    Rest(Properties),
    Other(usize),
}

impl Asker {
    fn ask(&self, method: &str, id: &[String]) -> Result<Location> {
        exit::attach(|py| {
            let asked = self.ask.call1(py, (method, id)).and_then(|answer| answer.extract(py));
            let (uri, options, managed): Answer = asked.map_err(|raised: PyErr| {
                let number = raised.value(py).getattr("code").and_then(|code| code.extract());
                let code = number.ok().and_then(Code::from_number);
                Error::caused_by(code.unwrap_or(Code::Internal), raised)
            })?;
            let mut location = Location::new(uri, options);
            location.managed_versioning = managed;
            Ok(location)
        })
    }
}

impl Client for Asker {
    fn describe_table(&self, id: &[String]) -> Result<Location> {
        self.ask("describe_table", id)
    }

    fn declare_table(&self, id: &[String]) -> Result<Location> {
        self.ask("declare_table", id)
    }

    fn reconnection(&self) -> Option<Reconnection> {
        Some(match &self.client {
            Known::Rest(properties) => Reconnection::rest(properties),
            Known::Other(identity) => Reconnection::through(Arc::new(self.clone()), *identity),
        })
    }
}

/// Where to read or write a table, and with which storage options.
#[pyfunction]
pub(crate) fn locate(
    py: Python<'_>,
    ask: Py<PyAny>,
    client: Known,
    id: Vec<String>,
    mode: &str,
    options: Properties,
) -> PyResult<(String, Properties)> {
    let mode = if mode == "read" { WriteMode::Append } else { crate::write::write_mode(mode)? };
    let client = Asker { ask: Arc::new(ask), client };
    let found = run(py, || pennon_namespace::locate_for_write(&client, &id, mode, &options))?;
    Ok((found.uri, found.storage_options))
}
