//! Arrow data going to pyarrow, through the C data interface and without a copy.
//!
//! Building a pyarrow schema costs more than reading one row, so batches cross without theirs.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{RecordBatch, StructArray, ffi::FFI_ArrowArray};
use arrow_schema::{Schema, SchemaRef, ffi::FFI_ArrowSchema};
use pyo3::{prelude::*, sync::PyOnceLock, types::PyList};

use crate::{call, exit};

/// A static method of a pyarrow class, looked up once.
struct StaticMethod(&'static str, &'static str, PyOnceLock<Py<PyAny>>);

static IMPORT_SCHEMA: StaticMethod = StaticMethod("Schema", "_import_from_c", PyOnceLock::new());
static IMPORT_BATCH: StaticMethod =
    StaticMethod("RecordBatch", "_import_from_c", PyOnceLock::new());
static FROM_BATCHES: StaticMethod = StaticMethod("Table", "from_batches", PyOnceLock::new());

impl StaticMethod {
    fn get<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Bound<'py, PyAny>> {
        let find =
            || PyResult::Ok(py.import("pyarrow")?.getattr(self.0)?.getattr(self.1)?.unbind());
        Ok(self.2.get_or_try_init(py, find)?.bind(py))
    }
}

pub(crate) fn schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyAny>> {
    let _inside = exit::enter(py);
    let mut exported =
        FFI_ArrowSchema::try_from(schema).map_err(|error| call::exception(py, &error.into()))?;
    IMPORT_SCHEMA.get(py)?.call1((&raw mut exported as usize,))
}

/// The pyarrow twins of the schemas last used with one table. Locked only under the GIL, and
/// never across a call to Python, so neither threads nor a fork can find it held.
#[derive(Default)]
pub(crate) struct Schemas(Mutex<Vec<Twin>>);

type Twin = (SchemaRef, Py<PyAny>);

impl Schemas {
    const KEPT: usize = 8;

    pub(crate) fn get<'py>(
        &self,
        py: Python<'py>,
        wanted: &SchemaRef,
    ) -> PyResult<Bound<'py, PyAny>> {
        let twins = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let same = |twin: &&Twin| Arc::ptr_eq(&twin.0, wanted) || twin.0 == *wanted;
        if let Some(twin) = twins().iter().find(same) {
            return Ok(twin.1.bind(py).clone());
        }
        let exported = schema(py, wanted)?;
        let _evicted = {
            let mut twins = twins();
            twins.insert(0, (wanted.clone(), exported.clone().unbind()));
            (twins.len() > Self::KEPT).then(|| twins.pop())
        };
        Ok(exported)
    }
}

/// `schema` must be the pyarrow twin of the batch's own.
pub(crate) fn batch<'py>(
    batch: RecordBatch,
    schema: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let _inside = exit::enter(schema.py());
    let mut exported = FFI_ArrowArray::new(&StructArray::from(batch).into());
    IMPORT_BATCH.get(schema.py())?.call1((&raw mut exported as usize, schema))
}

/// `schema` must be the pyarrow twin of the batches' own.
pub(crate) fn table<'py>(
    batches: Vec<RecordBatch>,
    schema: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = schema.py();
    let (_inside, list) = (exit::enter(py), PyList::empty(py));
    for each in batches {
        list.append(batch(each, schema)?)?;
    }
    FROM_BATCHES.get(py)?.call1((list, schema))
}
