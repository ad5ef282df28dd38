//! Rows found by a text key, as plain Python values.
//!
//! For one row, the way through pyarrow takes three times as long as finding and reading it.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, StringArray,
    cast::AsArray,
    types::{
        Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
        TimestampSecondType,
    },
};
use arrow_schema::{DataType, TimeUnit};
use pennon::col;
use pyo3::{IntoPyObjectExt, exceptions::PyTypeError, prelude::*, types::PyList};

use crate::{call::detached, table::Table};

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Lookup {
    scan: pennon::Scan,
    key: String,
}

#[pymethods]
impl Lookup {
    #[new]
    fn new(table: &Table, key: String, columns: Vec<String>) -> Self {
        Self { scan: table.dataset.scan().project(pennon::Projection::columns(columns)), key }
    }

    /// The values of each row that has one of `keys`, in the table's order. Times are numbers.
    fn rows<'py>(
        &self,
        py: Python<'py>,
        keys: Vec<Option<String>>,
    ) -> PyResult<Vec<Vec<Bound<'py, PyAny>>>> {
        let keys: ArrayRef = Arc::new(StringArray::from(keys));
        let batches =
            detached(py, || self.scan.clone().filter(col(&self.key).is_in(keys)).collect())?;
        let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |n| (batch, n)));
        rows.map(|(batch, row)| batch.columns().iter().map(|c| value(py, c, row)).collect())
            .collect()
    }
}

fn value<'py>(py: Python<'py>, column: &dyn Array, row: usize) -> PyResult<Bound<'py, PyAny>> {
    macro_rules! number {
        ($kind:ty) => {
            column.as_primitive::<$kind>().value(row).into_bound_py_any(py)
        };
    }
    let list = |items: &dyn Array| {
        let items = (0..items.len()).map(|item| value(py, items, item));
        Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
    };
    match column.data_type() {
        _ if column.is_null(row) => Ok(py.None().into_bound(py)),
        DataType::Int32 => number!(Int32Type),
        DataType::Int64 => number!(Int64Type),
        DataType::Float32 => number!(Float32Type),
        DataType::Float64 => number!(Float64Type),
        DataType::Timestamp(TimeUnit::Second, _) => number!(TimestampSecondType),
        DataType::Timestamp(TimeUnit::Microsecond, _) => number!(TimestampMicrosecondType),
        DataType::Boolean => column.as_boolean().value(row).into_bound_py_any(py),
        DataType::Utf8 => column.as_string::<i32>().value(row).into_bound_py_any(py),
        DataType::Binary => column.as_binary::<i32>().value(row).into_bound_py_any(py),
        DataType::List(_) => list(&column.as_list::<i32>().value(row)),
        DataType::FixedSizeList(..) => list(&column.as_fixed_size_list().value(row)),
        other => Err(PyTypeError::new_err(format!("a lookup cannot give values of {other}"))),
    }
}
