//! One version of a table: opening it, what it says of itself, and taking rows.

use std::collections::{BTreeMap, HashMap};

use chrono::DateTime;
use pennon::{At, Dataset, FragmentInfo, OpenOptions, RowKeys};
use pyo3::{exceptions::PyValueError, intern, prelude::*};

use crate::{call::detached, export, filter::Filter, import, read::Projection, session::Session};

/// A snapshot. Whatever changes the table returns another.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct Table {
    pub(crate) dataset: Dataset,
    pub(crate) schemas: export::Schemas,
}

impl From<Dataset> for Table {
    fn from(dataset: Dataset) -> Self {
        Self { dataset, schemas: export::Schemas::default() }
    }
}

/// Moves a dataset from `base` to `table`, unless another thread has meanwhile moved it as far.
/// Nothing here lets go of the GIL, so no thread comes between the test and the move.
#[pyfunction]
pub(crate) fn advance(
    dataset: &Bound<'_, PyAny>,
    base: &Bound<'_, Table>,
    table: &Bound<'_, Table>,
) -> PyResult<()> {
    let name = intern!(dataset.py(), "_table");
    let current = dataset.getattr(name)?.cast_into::<Table>()?;
    match current.is(base) || current.get().version() < table.get().version() {
        true => dataset.setattr(name, table),
        false => Ok(()),
    }
}

/// A version's number, a tag, a time as a one-tuple of microseconds since 1970, or a branch and a
/// version.
#[derive(FromPyObject)]
pub(crate) enum Reference {
    Version(u64),
    Tag(String),
    Time((i64,)),
    Branch((Option<String>, Option<u64>)),
}

fn at(reference: Option<Reference>) -> PyResult<At> {
    Ok(match reference {
        None => At::Latest,
        Some(Reference::Version(version)) => At::Version(version),
        Some(Reference::Tag(tag)) => At::Tag(tag),
        Some(Reference::Branch((name, version))) => At::Branch { name, version },
        Some(Reference::Time((micros,))) => At::Time(
            DateTime::from_timestamp_micros(micros)
                .ok_or_else(|| PyValueError::new_err("asof is out of range"))?,
        ),
    })
}

/// The id, the physical rows, the deleted rows and the data files of a fragment.
pub(crate) type FragmentRow = (u32, u64, u64, Vec<String>);

pub(crate) fn fragment_row(fragment: FragmentInfo) -> FragmentRow {
    (fragment.id, fragment.physical_rows, fragment.deleted_rows, fragment.files)
}

type ColumnRow = (String, u64, Vec<String>, usize);

#[pymethods]
impl Table {
    #[new]
    fn open(
        py: Python<'_>,
        uri: &str,
        reference: Option<Reference>,
        storage_options: HashMap<String, String>,
        session: Option<&Session>,
    ) -> PyResult<Self> {
        let mut options = OpenOptions::default();
        options.session = session.map(|session| session.0.clone());
        options.at = at(reference)?;
        options.storage_options = storage_options.into_iter().collect();
        detached(py, || Dataset::open_with(uri, &options)).map(Self::from)
    }

    fn checkout(&self, py: Python<'_>, reference: Option<Reference>) -> PyResult<Self> {
        let at = at(reference)?;
        detached(py, || self.dataset.checkout(&at)).map(Self::from)
    }

    fn session(&self) -> Session {
        Session(self.dataset.session().clone())
    }

    #[getter]
    fn uri(&self) -> &str {
        self.dataset.uri()
    }

    #[getter]
    fn version(&self) -> u64 {
        self.dataset.version()
    }

    /// The schema that a scan of every column returns.
    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.schemas.get(py, &detached(py, || self.dataset.scan().schema())?)
    }

    #[getter]
    fn file_version(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || Ok(self.dataset.file_version()?.to_string()))
    }

    #[getter]
    fn has_stable_row_ids(&self) -> bool {
        self.dataset.has_stable_row_ids()
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        self.dataset.metadata()
    }

    fn config(&self) -> BTreeMap<String, String> {
        self.dataset.config()
    }

    fn count_rows(&self, py: Python<'_>) -> PyResult<u64> {
        detached(py, || self.dataset.count_rows())
    }

    fn has_any(&self, py: Python<'_>, filter: &Filter) -> PyResult<bool> {
        detached(py, || Ok(self.dataset.scan().filter(filter.0.clone()).limit(1).count()? > 0))
    }

    fn fragments(&self, py: Python<'_>) -> PyResult<Vec<FragmentRow>> {
        detached(py, || Ok(self.dataset.fragments()?.into_iter().map(fragment_row).collect()))
    }

    fn fragment(&self, py: Python<'_>, id: u32) -> PyResult<Option<FragmentRow>> {
        detached(py, || Ok(self.dataset.fragment(id)?.map(fragment_row)))
    }

    /// Reads, bytes read, writes and bytes written.
    fn io_stats(&self) -> (u64, u64, u64, u64) {
        let stats = self.dataset.io_stats();
        (stats.reads, stats.bytes_read, stats.writes, stats.bytes_written)
    }

    /// The name, the bytes, the encodings and the pages of each column.
    fn column_storage(&self, py: Python<'_>) -> PyResult<Vec<ColumnRow>> {
        let columns = detached(py, || self.dataset.column_storage())?;
        Ok(columns.into_iter().map(|c| (c.name, c.bytes, c.encodings, c.pages)).collect())
    }

    fn take<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        by: &str,
        projection: &Projection,
    ) -> PyResult<Bound<'py, PyAny>> {
        let numbers = import::row_numbers(rows)?;
        self.take_keys(rows.py(), row_keys(&numbers, by)?, projection)
    }

    /// Takes by position among the live rows of one fragment.
    fn take_within<'py>(
        &self,
        fragment: u32,
        rows: &Bound<'py, PyAny>,
        projection: &Projection,
    ) -> PyResult<Bound<'py, PyAny>> {
        let numbers = import::row_numbers(rows)?;
        self.take_keys(rows.py(), RowKeys::InFragment(fragment, &numbers), projection)
    }
}

impl Table {
    fn take_keys<'py>(
        &self,
        py: Python<'py>,
        keys: RowKeys,
        projection: &Projection,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (schema, batches) = detached(py, || {
            let batches = self.dataset.take_batches(keys, &projection.0)?;
            let schema = match batches.first() {
                Some(batch) => batch.schema(),
                None => self.dataset.scan().project(projection.0.clone()).schema()?,
            };
            Ok((schema, batches))
        })?;
        export::table(batches, &self.schemas.get(py, &schema)?)
    }
}

pub(crate) fn row_keys<'a>(rows: &'a [u64], by: &str) -> PyResult<RowKeys<'a>> {
    match by {
        "indices" => Ok(RowKeys::Indices(rows)),
        "ids" => Ok(RowKeys::Ids(rows)),
        "addresses" => Ok(RowKeys::Addresses(rows)),
        _ => Err(PyValueError::new_err(format!("rows cannot be chosen by {by:?}"))),
    }
}
