//! Writing tables, whole or a fragment at a time.

use std::collections::HashMap;

use pennon::{Dataset, NewFragment, WriteMode};
use pyo3::{exceptions::PyValueError, prelude::*, pybacked::PyBackedBytes};

use crate::{
    blob,
    call::{self, detached},
    import,
    input::Input,
    session::Session,
    table::{FragmentRow, Table, fragment_row},
};

#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct WriteOptions(pennon::WriteOptions);

/// The attributes of `pennon._write.Settings`.
#[derive(FromPyObject)]
struct Settings {
    max_rows_per_file: Option<u64>,
    max_bytes_per_file: Option<u64>,
    data_storage_version: Option<String>,
    enable_stable_row_ids: bool,
    favour_size: bool,
    external_blob_mode: String,
    allow_external_blob_outside_bases: bool,
    blob_pack_file_size_threshold: Option<u64>,
}

#[pymethods]
impl WriteOptions {
    #[new]
    fn new(
        py: Python<'_>,
        mode: &str,
        settings: Settings,
        storage_options: HashMap<String, String>,
        session: Option<&Session>,
    ) -> PyResult<Self> {
        let mut options = pennon::WriteOptions::from(write_mode(mode)?);
        options.max_rows_per_file = settings.max_rows_per_file.unwrap_or(options.max_rows_per_file);
        options.max_bytes_per_file =
            settings.max_bytes_per_file.unwrap_or(options.max_bytes_per_file);
        let version = settings.data_storage_version.map(|version| version.parse()).transpose();
        options.file_version =
            version.map_err(|error| call::exception(py, &pennon::Error::from(error)))?;
        options.stable_row_ids = settings.enable_stable_row_ids;
        options.favour_size = settings.favour_size;
        options.external_blobs = blob::external(
            &settings.external_blob_mode,
            settings.allow_external_blob_outside_bases,
        )?;
        options.blob_pack_bytes = settings.blob_pack_file_size_threshold;
        options.storage_options = storage_options.into_iter().collect();
        options.session = session.map(|session| session.0.clone());
        Ok(Self(options))
    }
}

pub(crate) fn write_mode(mode: &str) -> PyResult<WriteMode> {
    match mode.to_ascii_lowercase().as_str() {
        "create" => Ok(WriteMode::Create),
        "append" => Ok(WriteMode::Append),
        "overwrite" => Ok(WriteMode::Overwrite),
        _ => Err(PyValueError::new_err(format!(
            "mode must be \"create\", \"append\" or \"overwrite\", not {mode:?}"
        ))),
    }
}

#[pyfunction]
pub(crate) fn write(
    py: Python<'_>,
    uri: &str,
    data: Input,
    options: &WriteOptions,
) -> PyResult<Table> {
    detached(py, || Dataset::write(uri, data, &options.0)).map(Table::from)
}

#[pyfunction]
pub(crate) fn insert(
    py: Python<'_>,
    table: &Table,
    data: Input,
    options: &WriteOptions,
) -> PyResult<Table> {
    detached(py, || table.dataset.insert(data, &options.0)).map(Table::from)
}

/// Each fragment written, and the bytes that stand for it in a commit.
#[pyfunction]
pub(crate) fn write_fragments(
    py: Python<'_>,
    uri: &str,
    data: Input,
    options: &WriteOptions,
) -> PyResult<Vec<(FragmentRow, Vec<u8>)>> {
    let fragments = detached(py, || Dataset::write_fragments(uri, data, &options.0))?;
    Ok(fragments
        .iter()
        .map(|fragment| (fragment_row(fragment.info()), fragment.to_bytes()))
        .collect())
}

#[pyfunction]
pub(crate) fn commit_fragments(
    py: Python<'_>,
    uri: &str,
    fragments: Vec<PyBackedBytes>,
    schema: Option<&Bound<'_, PyAny>>,
    read_version: Option<u64>,
    options: &WriteOptions,
) -> PyResult<Table> {
    let schema = schema.map(import::schema).transpose()?;
    let commit = || {
        let fragments = fragments.iter().map(|bytes| NewFragment::from_bytes(bytes));
        let fragments = fragments.collect::<pennon::Result<_>>()?;
        Dataset::commit_fragments(uri, fragments, schema.as_deref(), read_version, &options.0)
    };
    detached(py, commit).map(Table::from)
}
