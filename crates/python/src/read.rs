//! Projections, scans and their batches.

use parking_lot::Mutex;
use pennon::SortKey;
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyDict, PyString},
};

use crate::{
    blob,
    call::{detached, exception, locked},
    export,
    filter::Filter,
    import,
    table::{FragmentRow, Table, fragment_row},
    text,
    vectors::Nearest,
};

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Projection(pub(crate) pennon::Projection);

#[pymethods]
impl Projection {
    /// `columns` holds names, or maps output names to SQL expressions. With `nested`, a nested
    /// field stays inside its struct, as it does in a take by pylance.
    #[new]
    #[pyo3(signature = (columns=None, output_schema=None, with_row_id=false, with_row_address=false, *, nested=false, blobs=None))]
    fn new(
        columns: Option<&Bound<'_, PyAny>>,
        output_schema: Option<&Bound<'_, PyAny>>,
        with_row_id: bool,
        with_row_address: bool,
        nested: bool,
        blobs: Option<&str>,
    ) -> PyResult<Self> {
        let mut projection = columns.map(|c| chosen(c, nested)).transpose()?.unwrap_or_default();
        if with_row_id {
            projection = projection.with_row_id();
        }
        if with_row_address {
            projection = projection.with_row_address();
        }
        if let Some(schema) = output_schema {
            projection = projection.output_schema(import::schema(schema)?);
        }
        Ok(Self(projection.blobs(blob::handling(blobs)?)))
    }

    fn only(&self, names: Vec<String>) -> Self {
        Self(self.0.only(&names))
    }

    fn without_distance(&self) -> Self {
        Self(self.0.clone().without_distance())
    }

    fn for_writing(&self) -> Self {
        Self(self.0.clone().for_writing())
    }

    fn with_blob_bytes(&self) -> Self {
        Self(self.0.clone().blobs(pennon::BlobHandling::Bytes))
    }

    fn with_row_address(&self) -> Self {
        Self(self.0.clone().without_views().with_row_address())
    }
}

fn chosen(columns: &Bound<'_, PyAny>, nested: bool) -> PyResult<pennon::Projection> {
    if let Ok(named) = columns.cast::<PyDict>() {
        let named: Vec<(String, String)> = named.items().extract()?;
        return Ok(pennon::Projection::expressions(named));
    }
    if columns.is_instance_of::<PyString>() {
        let message = "columns must be a list of names or a dict of expressions, not a str";
        return Err(PyTypeError::new_err(message));
    }
    let names = columns.try_iter()?.map(|name| name?.extract());
    let names = names.collect::<PyResult<Vec<String>>>()?;
    Ok(if nested { pennon::Projection::fields(names) } else { pennon::Projection::columns(names) })
}

/// What a scan reads besides its columns: the attributes of `pennon._scanner.Request`.
#[derive(FromPyObject)]
struct Request {
    limit: Option<u64>,
    offset: Option<u64>,
    batch_size: Option<usize>,
    batch_size_bytes: Option<usize>,
    fragments: Option<Vec<u32>>,
    use_stats: bool,
    use_indices: bool,
    ignored_indices: Vec<String>,
    nearest: Option<Nearest>,
    text: Option<Py<PyAny>>,
    /// Each column, whether it ascends, and whether nulls come first.
    order: Vec<(String, bool, bool)>,
    sort_memory: Option<usize>,
    with_deleted: bool,
}

/// A scan whose columns and filter have been checked. It can run any number of times.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Scan {
    scan: pennon::Scan,
    table: Py<Table>,
    #[pyo3(get)]
    schema: Py<PyAny>,
}

impl Scan {
    fn checked(py: Python<'_>, table: &Py<Table>, scan: pennon::Scan) -> PyResult<Self> {
        let schema = table.get().schemas.get(py, &detached(py, || scan.schema())?)?.unbind();
        Ok(Self { scan, table: table.clone_ref(py), schema })
    }
}

#[pymethods]
impl Scan {
    #[new]
    fn new(
        py: Python<'_>,
        table: Py<Table>,
        projection: &Projection,
        filter: Option<&Filter>,
        request: Request,
    ) -> PyResult<Self> {
        use pennon::Scan as Builder;
        let mut scan = table.get().dataset.scan().project(projection.0.clone());
        scan = filter
            .map(|filter| filter.0.clone())
            .into_iter()
            .fold(scan.pruning(request.use_stats), Builder::filter);
        scan = scan.use_indices(request.use_indices).ignore_indices(request.ignored_indices);
        scan = request.limit.into_iter().fold(scan, Builder::limit);
        scan = request.offset.into_iter().fold(scan, Builder::offset);
        scan = request.batch_size.into_iter().fold(scan, Builder::batch_size);
        scan = request.batch_size_bytes.into_iter().fold(scan, Builder::batch_bytes);
        scan = request.fragments.into_iter().fold(scan, Builder::fragments);
        let key = |(column, ascends, nulls_first): (String, bool, bool)| {
            if ascends { SortKey::ascending(column) } else { SortKey::descending(column) }
                .nulls_first(nulls_first)
        };
        scan = scan.order_by(request.order.into_iter().map(key));
        scan = request.sort_memory.into_iter().fold(scan, Builder::sort_memory);
        if request.with_deleted {
            scan = scan.include_deleted_rows();
        }
        let text = request.text.map(|given| text::search(given.bind(py))).transpose()?;
        scan = text.into_iter().fold(scan, Builder::matching);
        let nearest = request.nearest.map(Nearest::request).transpose();
        scan = nearest
            .map_err(|error| exception(py, &error))?
            .into_iter()
            .fold(scan, Builder::nearest);
        Self::checked(py, &table, scan)
    }

    /// The same scan with other columns, and perhaps a further filter and a lower limit.
    fn narrowed(
        &self,
        py: Python<'_>,
        projection: &Projection,
        filter: Option<&Filter>,
        limit: Option<u64>,
    ) -> PyResult<Self> {
        let scan = self.scan.clone().project(projection.0.clone());
        let scan =
            filter.map(|filter| filter.0.clone()).into_iter().fold(scan, pennon::Scan::filter);
        Self::checked(py, &self.table, limit.into_iter().fold(scan, pennon::Scan::head))
    }

    #[getter]
    fn is_filterable(&self) -> bool {
        self.scan.is_filterable()
    }

    fn to_table<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        export::table(detached(py, || self.scan.collect())?, self.schema.bind(py))
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Batches> {
        let batches = Mutex::new(Some(detached(py, || self.scan.batches())?));
        Ok(Batches { batches, schema: self.schema.clone_ref(py) })
    }

    fn take<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, rows) = (rows.py(), import::row_numbers(rows)?);
        export::table(detached(py, || self.scan.take(&rows)?.collect())?, self.schema.bind(py))
    }

    /// The rows that were "inserted" or "updated" between two versions, or the ids of those "deleted".
    #[staticmethod]
    fn delta(py: Python<'_>, table: &Table, begin: u64, end: u64, rows: &str) -> PyResult<Batches> {
        let batches = detached(py, || {
            let delta = table.dataset.delta(begin, end)?;
            match rows {
                "inserted" => delta.inserted_rows()?.batches(),
                "updated" => delta.updated_rows()?.batches(),
                _ => delta.deleted_row_ids(),
            }
        })?;
        let schema = table.schemas.get(py, &batches.schema())?.unbind();
        Ok(Batches { batches: Mutex::new(Some(batches)), schema })
    }

    #[staticmethod]
    fn row_addresses(table: &Table, ids: &Bound<'_, PyAny>) -> PyResult<Vec<Option<u64>>> {
        let (py, ids) = (ids.py(), import::row_numbers(ids)?);
        detached(py, || table.dataset.row_addresses(&ids))
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.scan.count())
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.scan.explain())
    }

    fn analyze(&self, py: Python<'_>, count_only: bool) -> PyResult<String> {
        detached(py, || self.scan.analyze(count_only))
    }

    fn candidate_fragments(&self, py: Python<'_>) -> PyResult<Vec<FragmentRow>> {
        let fragments = detached(py, || self.scan.candidate_fragments())?;
        Ok(fragments.into_iter().map(fragment_row).collect())
    }
}

/// An iterator of pyarrow batches, which threads may share.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Batches {
    batches: Mutex<Option<pennon::Batches>>,
    #[pyo3(get)]
    schema: Py<PyAny>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let next = || locked(&self.batches)?.as_mut().and_then(Iterator::next).transpose();
        let batch = detached(py, next)?;
        batch.map(|batch| export::batch(batch, self.schema.bind(py))).transpose()
    }

    /// Stops reading ahead, as closing a generator would.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || locked(&self.batches).map(|mut batches| *batches = None))
    }
}
