//! A Python iterator of batches, as a stream that the library can read without holding the GIL.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::{prelude::*, types::PyIterator};

use crate::{
    check::Dictionaries,
    exit,
    import::{self, Unchecked},
};

/// Made from the pair that `pennon._input.stream` returns: a schema and an iterator.
///
/// It calls the iterator itself, rather than through a C stream, so that whatever the iterator
/// raises reaches the caller as the same object.
pub(crate) struct Input {
    schema: SchemaRef,
    twin: Py<PyAny>,
    batches: Py<PyIterator>,
    dictionaries: Dictionaries,
}

impl<'py> FromPyObject<'_, 'py> for Input {
    type Error = PyErr;

    fn extract(pair: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let _inside = exit::enter(pair.py());
        let (twin, batches): (Bound<PyAny>, Bound<PyAny>) = pair.extract()?;
        let (schema, batches) = (import::schema(&twin)?, batches.try_iter()?.unbind());
        Ok(Self { schema, twin: twin.unbind(), batches, dictionaries: Dictionaries::default() })
    }
}

impl Iterator for Input {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = exit::attach(|py| {
            let batch = self.batches.bind(py).clone().next()?;
            Some(batch.and_then(|batch| Unchecked::new(&batch, &self.schema, self.twin.bind(py))))
        })?;
        let batch = batch
            .map_err(crate::call::raised_by_caller)
            .and_then(|batch| batch.check(&mut self.dictionaries));
        Some(batch.map_err(ArrowError::from))
    }
}

impl RecordBatchReader for Input {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
