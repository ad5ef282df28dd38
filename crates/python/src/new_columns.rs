//! Where new columns get their values.

use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use pennon::NewColumns;
use pyo3::prelude::*;

use crate::{
    call::{self, detached},
    check::Dictionaries,
    exit, export,
    import::{self, Unchecked},
    input::Input,
    read::Projection,
};

/// The attributes of `pennon._new_columns.Addition`.
#[derive(FromPyObject)]
pub(crate) struct Addition<'py> {
    expressions: Option<Vec<(String, String)>>,
    function: Option<(Py<PyAny>, Py<Projection>, Option<usize>)>,
    rows: Option<Input>,
    keys: Option<(String, String)>,
    schema: Option<Bound<'py, PyAny>>,
}

pub(crate) fn borrowed(pairs: &[(String, String)]) -> Vec<(&str, &str)> {
    pairs.iter().map(|(name, sql)| (name.as_str(), sql.as_str())).collect()
}

impl Addition<'_> {
    /// Runs `add` while other Python threads run.
    pub(crate) fn give<T: Send>(
        self,
        py: Python<'_>,
        add: impl FnOnce(NewColumns) -> pennon::Result<T> + Send,
    ) -> PyResult<T> {
        let schema = self.schema.as_ref().map(import::schema).transpose()?;
        let (expressions, none) =
            (self.expressions.as_deref().map(borrowed), arrow_schema::Schema::empty());
        let columns = match (&expressions, &self.function, self.rows, &self.keys) {
            (Some(expressions), ..) => NewColumns::Expressions(expressions),
            (_, Some((function, read, batch_size)), ..) => NewColumns::Function {
                read: &read.get().0,
                batch_size: *batch_size,
                schema: schema.as_deref(),
                compute: Box::new(|batch| apply(function, batch)),
            },
            (.., Some(rows), Some((left_on, right_on))) => {
                NewColumns::Joined { data: Box::new(rows), left_on, right_on }
            }
            (.., Some(rows), None) => NewColumns::Rows(Box::new(rows)),
            (.., None, _) => NewColumns::Nulls(schema.as_deref().unwrap_or(&none)),
        };
        detached(py, || add(columns))
    }
}

/// Calls a Python function from one pyarrow batch to another.
fn apply(function: &Py<PyAny>, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    let result = exit::attach(|py| {
        let schema = export::schema(py, batch.schema_ref())?;
        let result = function.bind(py).call1((export::batch(batch, &schema)?,))?;
        let twin = result.getattr("schema")?;
        Unchecked::new(&result, &import::schema(&twin)?, &twin)
    });
    Ok(result
        .map_err(call::raised_by_caller)
        .and_then(|batch| batch.check(&mut Dictionaries::default()))?)
}
