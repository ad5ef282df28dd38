//! Single Lance files, the sizes of a table's fields, and schemas as JSON.

use std::{collections::HashMap, ops::Range, path::PathBuf};

use parking_lot::Mutex;
use pennon::{Error, ErrorKind, FileVersion};
use pyo3::{prelude::*, types::PyBytes};

use crate::{
    call::{detached, exception, locked},
    export, import,
    input::Input,
    table::Table,
};

type Options = HashMap<String, String>;
/// Each buffer's position and size.
type Buffers = Vec<(u64, u64)>;
/// A column's own buffers, and each page's buffers and encoding.
type Column = (Buffers, Vec<(Buffers, String)>);
/// The version, the bytes of data and of column metadata, the global buffers and the columns.
type Layout = ((u32, u32), u64, u64, Buffers, Vec<Column>);

fn buffers(ranges: Vec<Range<u64>>) -> Buffers {
    ranges.into_iter().map(|range| (range.start, range.end - range.start)).collect()
}

#[pyclass(frozen, module = "pennon._pennon")]
struct FileReader {
    file: pennon::FileReader,
    /// Of the columns that are read.
    #[pyo3(get)]
    projected_schema: Py<PyAny>,
}

#[pymethods]
impl FileReader {
    #[new]
    fn new(
        py: Python<'_>,
        uri: &str,
        options: Options,
        columns: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let (schema, file) = detached(py, || {
            let file = pennon::FileReader::open(uri, &options)?;
            let file = columns.iter().try_fold(file, |file, paths| file.with_columns(paths))?;
            Ok((file.scan().schema()?, file))
        })?;
        Ok(Self { file, projected_schema: export::schema(py, &schema)?.unbind() })
    }

    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        export::schema(py, &self.file.schema())
    }

    #[getter]
    fn rows(&self) -> u64 {
        self.file.rows()
    }

    fn layout(&self, py: Python<'_>) -> PyResult<Layout> {
        let all = detached(py, || self.file.layout())?;
        let column = |column: pennon::ColumnLayout| {
            let pages = column.pages.into_iter().map(|page| (buffers(page.buffers), page.encoding));
            (buffers(column.buffers), pages.collect())
        };
        let (globals, columns) = (buffers(all.global_buffers), all.columns.into_iter().map(column));
        Ok((all.version, all.data_bytes, all.column_metadata_bytes, globals, columns.collect()))
    }

    fn global_buffer<'py>(&self, py: Python<'py>, number: u32) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &detached(py, || self.file.global_buffer(number))?))
    }

    fn read(&self, py: Python<'_>, start: u64, rows: u64, size: usize) -> PyResult<FileBatches> {
        let scan =
            || self.file.range(start..start.saturating_add(rows))?.batch_size(size).batches();
        let batches = Mutex::new(detached(py, scan)?);
        Ok(FileBatches { batches, schema: self.projected_schema.clone_ref(py) })
    }

    fn take<'py>(&self, rows: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, rows) = (rows.py(), import::row_numbers(rows)?);
        if !rows.is_sorted() {
            let message = "Indices must be sorted in ascending order";
            return Err(exception(py, &Error::new(ErrorKind::Invalid, message)));
        }
        export::table(detached(py, || self.file.take(&rows))?, self.projected_schema.bind(py))
    }
}

#[pyclass(frozen, module = "pennon._pennon")]
struct FileBatches {
    batches: Mutex<pennon::Batches>,
    schema: Py<PyAny>,
}

#[pymethods]
impl FileBatches {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let batch = detached(py, || locked(&self.batches)?.next().transpose())?;
        batch.map(|batch| export::batch(batch, self.schema.bind(py))).transpose()
    }
}

/// Empty once it is finished or abandoned.
#[pyclass(frozen, module = "pennon._pennon")]
struct FileWriter(Mutex<Option<pennon::FileWriter>>);

impl FileWriter {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut pennon::FileWriter) -> pennon::Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || work(locked(&self.0)?.as_mut().ok_or_else(closed)?))
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Invalid, "this writer is closed")
}

#[pymethods]
impl FileWriter {
    #[new]
    fn new(
        py: Python<'_>,
        uri: &str,
        options: Options,
        schema: Option<&Bound<'_, PyAny>>,
        version: Option<&str>,
    ) -> PyResult<Self> {
        let schema = schema.map(import::schema).transpose()?;
        let writer = detached(py, || {
            let version = version.map(str::parse).transpose()?.unwrap_or_default();
            pennon::FileWriter::create(uri, schema.as_deref(), version, &options)
        })?;
        Ok(Self(Mutex::new(Some(writer))))
    }

    fn write(&self, py: Python<'_>, mut data: Input) -> PyResult<()> {
        self.with(py, |writer| data.try_for_each(|batch| writer.write(&batch?)))
    }

    fn set_metadata(&self, py: Python<'_>, key: &str, value: &str) -> PyResult<()> {
        self.with(py, |writer| {
            writer.set_metadata(key, value);
            Ok(())
        })
    }

    fn add_global_buffer(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<u32> {
        self.with(py, |writer| Ok(writer.add_global_buffer(bytes.into())))
    }

    /// The rows and the bytes in the file.
    fn finish(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        let written = detached(py, || locked(&self.0)?.take().ok_or_else(closed)?.finish())?;
        Ok((written.rows, written.bytes))
    }

    fn abandon(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || locked(&self.0).map(|mut writer| *writer = None))
    }
}

#[pyclass(frozen, module = "pennon._pennon")]
struct FileFolder(pennon::FileFolder);

#[pymethods]
impl FileFolder {
    #[new]
    fn new(py: Python<'_>, uri: &str, options: Options) -> PyResult<Self> {
        detached(py, || pennon::FileFolder::open(uri, &options)).map(Self)
    }

    fn locate(&self, py: Python<'_>, path: &str) -> PyResult<String> {
        detached(py, || self.0.locate(path))
    }

    fn contains(&self, py: Python<'_>, path: &str) -> PyResult<bool> {
        detached(py, || self.0.contains(path))
    }

    fn size(&self, py: Python<'_>, path: &str) -> PyResult<u64> {
        detached(py, || self.0.size(path))
    }

    fn files(&self, py: Python<'_>, folder: &str) -> PyResult<Vec<String>> {
        detached(py, || self.0.list(folder))
    }

    fn level(&self, py: Python<'_>, folder: &str) -> PyResult<(Vec<String>, Vec<String>)> {
        detached(py, || self.0.list_level(folder))
    }

    fn read(&self, py: Python<'_>, path: &str, start: u64, len: u64) -> PyResult<Py<PyBytes>> {
        let bytes = detached(py, || self.0.read(path, start..start.saturating_add(len)))?;
        Ok(PyBytes::new(py, &bytes).unbind())
    }

    fn delete(&self, py: Python<'_>, path: &str) -> PyResult<()> {
        detached(py, || self.0.delete(path))
    }

    fn upload(&self, py: Python<'_>, local: PathBuf, path: &str) -> PyResult<()> {
        detached(py, || self.0.upload(&local, path))
    }

    fn download(&self, py: Python<'_>, path: &str, local: PathBuf) -> PyResult<()> {
        detached(py, || self.0.download(path, &local))
    }
}

#[pyfunction]
fn stable_version() -> String {
    FileVersion::default().to_string()
}

#[pyfunction]
fn field_sizes(py: Python<'_>, table: &Table) -> PyResult<Vec<(i32, u64)>> {
    detached(py, || pennon::field_sizes(&table.dataset))
}

#[pyfunction]
fn schema_to_json(schema: &Bound<'_, PyAny>) -> PyResult<String> {
    let given = import::schema(schema)?;
    detached(schema.py(), || pennon::schema_to_json(&given))
}

#[pyfunction]
fn json_to_schema<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
    export::schema(py, &detached(py, || pennon::json_to_schema(text))?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<FileBatches>()?;
    module.add_class::<FileFolder>()?;
    module.add_class::<FileReader>()?;
    module.add_class::<FileWriter>()?;
    module.add_function(wrap_pyfunction!(field_sizes, module)?)?;
    module.add_function(wrap_pyfunction!(json_to_schema, module)?)?;
    module.add_function(wrap_pyfunction!(schema_to_json, module)?)?;
    module.add_function(wrap_pyfunction!(stable_version, module)?)
}
