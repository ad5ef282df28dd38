//! Writing tables, whole or a fragment at a time.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use pennon::{Dataset, FragmentMetadata, NewFragment, Transaction, WriteMode};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    blob,
    call::{self, detached},
    input::Input,
    json::json,
    session::Session,
    table::Table,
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
    enable_v2_manifest_paths: bool,
    properties: BTreeMap<String, String>,
    config: BTreeMap<String, String>,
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
        options.plain_manifest_names = !settings.enable_v2_manifest_paths;
        (options.properties, options.config) = (settings.properties, settings.config);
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

#[pyfunction]
pub(crate) fn write_fragments(
    py: Python<'_>,
    uri: &str,
    data: Input,
    options: &WriteOptions,
) -> PyResult<String> {
    detached(py, || {
        let fragments = Dataset::write_fragments(uri, data, &options.0)?;
        json(serde_json::to_string(&Vec::from_iter(fragments.iter().map(NewFragment::metadata))))
    })
}

#[pyfunction]
pub(crate) fn write_uncommitted(
    py: Python<'_>,
    uri: &str,
    data: Input,
    options: &WriteOptions,
) -> PyResult<String> {
    detached(py, || {
        json(serde_json::to_string(&Transaction::write(uri, data, &options.0)?.into_info()?))
    })
}

#[pyfunction]
pub(crate) fn commit(
    py: Python<'_>,
    uri: &str,
    transaction: &str,
    options: &WriteOptions,
    exclusive: bool,
    timeout: Option<Duration>,
) -> PyResult<Table> {
    detached(py, || {
        let checked =
            Transaction::of_info(uri, &json(serde_json::from_str(transaction))?, &options.0)?;
        let checked = timeout.into_iter().fold(checked, Transaction::with_timeout);
        Ok(if exclusive { checked.exclusive() } else { checked }.commit()?.dataset.into())
    })
}

#[pyfunction]
pub(crate) fn discard_fragments(
    py: Python<'_>,
    uri: &str,
    fragments: &str,
    options: &WriteOptions,
) -> PyResult<()> {
    detached(py, || {
        let fragments: Vec<FragmentMetadata> = json(serde_json::from_str(fragments))?;
        Dataset::discard_fragments(
            uri,
            &Vec::from_iter(fragments.iter().map(Into::into)),
            &options.0,
        )
    })
}
