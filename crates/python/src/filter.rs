//! Expression trees and filters.

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::ArrowError;
use pennon::{Literal, SqlOrExpr, col, lit};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyInt};

use crate::{call, exit, export, import};

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Expr(pennon::Expr);

#[pymethods]
impl Expr {
    #[staticmethod]
    #[pyo3(signature = (name, *within))]
    fn column(name: String, within: Vec<String>) -> Self {
        Self(within.into_iter().fold(col(name), pennon::Expr::field))
    }

    /// Text or an integer, which takes the type of what it meets.
    #[staticmethod]
    fn plain(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        match value.is_instance_of::<PyInt>() {
            true => Ok(Self(lit(Literal::Number(value.to_string())))),
            false => Ok(Self(lit(value.extract::<String>()?))),
        }
    }

    /// The one value of a pyarrow array.
    #[staticmethod]
    fn typed(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(lit(import::array(value)?)))
    }

    #[staticmethod]
    #[pyo3(signature = (name, *args))]
    fn call(name: &str, args: Vec<Bound<'_, Self>>) -> Self {
        Self(pennon::Expr::call(name, args.iter().map(|arg| arg.get().0.clone())))
    }

    fn is_in(&self, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.clone().is_in(import::array(values)?)))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

/// SQL text or an [`Expr`].
pub(crate) fn condition(given: &Bound<'_, PyAny>) -> PyResult<SqlOrExpr> {
    match given.cast::<Expr>() {
        Ok(tree) => Ok(tree.get().0.clone().into()),
        Err(_) => given.extract().map(SqlOrExpr::Sql),
    }
}

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Filter(pub(crate) pennon::Filter);

#[pymethods]
impl Filter {
    /// `keep` is given batches of `columns` and `_rowaddr`, and returns the positions of the rows that pass.
    #[new]
    #[pyo3(signature = (given, columns=Vec::new(), keep=None))]
    fn new(
        given: Option<&Bound<'_, PyAny>>,
        columns: Vec<String>,
        keep: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let filter = given.map(condition).transpose()?.map(pennon::Filter::from);
        let function =
            keep.map(|keep| pennon::Filter::function(columns, move |batch| kept(&keep, batch)));
        Ok(Self(filter.unwrap_or_default().and(function.unwrap_or_default())))
    }
}

fn kept(keep: &Py<PyAny>, batch: &RecordBatch) -> Result<BooleanArray, ArrowError> {
    let mask = exit::attach(|py| {
        let schema = export::schema(py, batch.schema_ref())?;
        let kept = keep.bind(py).call1((export::batch(batch.clone(), &schema)?,))?;
        let mut kept = import::row_numbers(&kept)?.into_iter().peekable();
        let mask = (0..batch.num_rows() as u64).map(|row| kept.next_if_eq(&row).is_some());
        let mask = BooleanArray::new(mask.collect(), None);
        kept.next().map_or(Ok(mask), |_| Err(PyValueError::new_err("a filter has reordered rows")))
    });
    Ok(mask.map_err(call::raised_by_caller)?)
}
