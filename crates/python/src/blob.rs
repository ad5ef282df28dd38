//! Blobs: building arrays of them, and reading them as files or as bytes.

use std::{
    io::{self, Read, Seek, SeekFrom},
    mem::MaybeUninit,
    ops::Range,
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use parking_lot::Mutex;
use pennon::{BlobBuilder, BlobFile, BlobHandling, Error, ErrorKind, ExternalBlobs};
use pyo3::{
    exceptions::PyValueError,
    ffi,
    prelude::*,
    pybacked::{PyBackedBytes, PyBackedStr},
    types::PyBytes,
};

use crate::{
    call::{self, detached},
    export, import,
    table::{Table, row_keys},
};

/// Reads at least this long go straight into the `bytes` that is returned.
const UNBUFFERED: u64 = 64 << 10;

pub(crate) fn handling(name: Option<&str>) -> PyResult<BlobHandling> {
    match name {
        None | Some("blobs_descriptions" | "all_descriptions") => Ok(BlobHandling::Descriptors),
        Some("all_binary") => Ok(BlobHandling::Bytes),
        Some(other) => Err(PyValueError::new_err(format!(
            "blob_handling must be \"blobs_descriptions\", \"all_descriptions\" or \"all_binary\", \
             not {other:?}"
        ))),
    }
}

pub(crate) fn external(mode: &str, outside_bases: bool) -> PyResult<ExternalBlobs> {
    match (mode, outside_bases) {
        ("reference", false) => Ok(ExternalBlobs::WithinBases),
        ("reference", true) => Ok(ExternalBlobs::Anywhere),
        ("ingest", false) => Ok(ExternalBlobs::Ingest),
        ("ingest", true) => Err(PyValueError::new_err(
            "allow_external_blob_outside_bases applies only to external_blob_mode=\"reference\"",
        )),
        _ => Err(PyValueError::new_err(format!(
            "external_blob_mode must be \"reference\" or \"ingest\", not {mode:?}"
        ))),
    }
}

/// The native half of `pennon.BlobFile`.
#[pyclass(frozen, module = "pennon._pennon")]
pub(crate) struct BlobHandle {
    file: BlobFile,
    /// A clone that holds what was read ahead.
    buffered: Mutex<BlobFile>,
}

#[pymethods]
impl BlobHandle {
    fn size(&self, py: Python<'_>) -> PyResult<u64> {
        match self.file.external() {
            None => self.file.size().map_err(|error| call::exception(py, &error)),
            Some(_) => detached(py, || self.file.size()),
        }
    }

    /// What is known of the blob without following its URI.
    fn summary(&self, py: Python<'_>) -> PyResult<String> {
        match self.file.external() {
            Some((uri, None)) => Ok(format!("uri={uri:?}")),
            _ => Ok(format!("size={}", self.size(py)?)),
        }
    }

    /// Up to `len` bytes from `position`.
    fn read<'py>(&self, py: Python<'py>, position: u64, len: u64) -> PyResult<Bound<'py, PyBytes>> {
        let left = self.size(py)?.saturating_sub(position);
        let len = len.min(left);
        if len > 0 && (len >= UNBUFFERED || position == 0 && len == left) {
            return Ok(read_into_bytes(py, &[(&self.file, position..position + len)])?.remove(0));
        }
        let mut bytes = vec![0; len as usize];
        detached(py, || {
            let mut file = call::locked(&self.buffered)?;
            let read =
                file.seek(SeekFrom::Start(position)).and_then(|_| file.read_exact(&mut bytes));
            read.map_err(|error| error.downcast::<Error>().unwrap_or_else(Error::from))
        })?;
        Ok(PyBytes::new(py, &bytes))
    }
}

/// One `bytes` per range, filled in place: copying into them would double the cost of a read.
fn read_into_bytes<'py>(
    py: Python<'py>,
    ranges: &[(&BlobFile, Range<u64>)],
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let (mut objects, mut requests) =
        (Vec::with_capacity(ranges.len()), Vec::with_capacity(ranges.len()));
    for (file, range) in ranges {
        let len = isize::try_from(range.end - range.start)?;
        // SAFETY: given no source, this makes a `bytes` with `len` bytes for its maker to fill.
        // Nobody else sees it until they are filled, and `objects` outlives `requests`.
        let into = unsafe {
            let object = Bound::from_owned_ptr_or_err(
                py,
                ffi::PyBytes_FromStringAndSize(std::ptr::null(), len),
            )?;
            let start = ffi::PyBytes_AsString(object.as_ptr()).cast::<MaybeUninit<u8>>();
            objects.push(object.cast_into_unchecked());
            std::slice::from_raw_parts_mut(start, len as usize)
        };
        requests.push((*file, range.start, into));
    }
    detached(py, || BlobFile::read_many_into(requests))?;
    Ok(objects)
}

/// A row's address, and its blobs.
type Row = (u64, Vec<Option<BlobHandle>>);

/// Whether the column is within lists, and the blobs of each row.
#[pyfunction]
pub(crate) fn take_blobs(
    py: Python<'_>,
    table: &Table,
    column: &str,
    rows: &Bound<'_, PyAny>,
    by: &str,
    read_ahead: Option<usize>,
) -> PyResult<(bool, Vec<Row>)> {
    let rows = import::row_numbers(rows)?;
    let (keys, dataset) = (row_keys(&rows, by)?, &table.dataset);
    let (lists, rows) = detached(py, || {
        let rows = match dataset.take_row_blobs(column, keys) {
            // Keys that are in range, and yet name no row.
            Err(gone) if gone.kind() == ErrorKind::OutOfRange && dataset.row_set(keys).is_ok() => {
                Err(gone.to_string())
            }
            rows => Ok(rows?),
        };
        Ok((dataset.has_blob_lists(column)?, rows))
    })?;
    let rows = rows.map_err(|message| call::named(py, "DeletedRowError", message))?;
    let handle = |file: BlobFile| {
        let buffered = read_ahead.into_iter().fold(file.clone(), BlobFile::with_read_ahead);
        BlobHandle { file, buffered: Mutex::new(buffered) }
    };
    let rows = rows
        .into_iter()
        .map(|row| (row.address, row.blobs.into_iter().map(|file| file.map(handle)).collect()));
    Ok((lists, rows.collect()))
}

/// A blob, and an offset and a length unless it is wanted whole.
type Request<'py> = (Bound<'py, BlobHandle>, Option<(u64, u64)>);

#[pyfunction]
pub(crate) fn read_blobs<'py>(
    py: Python<'py>,
    requests: Vec<Request<'py>>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let files: Vec<_> = requests.iter().map(|(handle, _)| &handle.get().file).collect();
    let sizes = detached(py, || BlobFile::sizes(&files))?;
    let ranges = files.iter().zip(sizes).zip(&requests).map(|((file, size), (_, part))| {
        let (offset, len) = part.unwrap_or((0, size));
        match offset.checked_add(len) {
            Some(end) if end <= size => Ok((*file, offset..end)),
            _ => Err(call::exception(
                py,
                &Error::new(
                    ErrorKind::Invalid,
                    format!("{len} bytes at {offset} exceed a blob of {size} bytes"),
                ),
            )),
        }
    });
    read_into_bytes(py, &ranges.collect::<PyResult<Vec<_>>>()?)
}

#[derive(FromPyObject)]
pub(crate) enum Value<'py> {
    Bytes(Bound<'py, PyBytes>),
    Uri((PyBackedStr, Option<u64>, Option<u64>)),
    File(Bound<'py, BlobHandle>),
    Stream(Py<PyAny>),
}

/// A Python object with `read`.
struct Stream(Py<PyAny>);

impl Read for Stream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = crate::exit::attach(|py| {
            let bytes: PyBackedBytes =
                self.0.bind(py).call_method1("read", (into.len(),))?.extract()?;
            let too_many = || PyValueError::new_err("a stream's read returned more than was asked");
            into.get_mut(..bytes.len()).ok_or_else(too_many)?.copy_from_slice(&bytes);
            Ok(bytes.len())
        });
        read.map_err(|raised| io::Error::other(call::raised_by_caller(raised)))
    }
}

/// A batch whose one column holds `values`, in the storage type of blobs.
#[pyfunction]
pub(crate) fn blob_batch<'py>(
    py: Python<'py>,
    values: Vec<Option<Value<'py>>>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut blobs = BlobBuilder::default();
    for value in values {
        match value {
            None => blobs.push_null(),
            Some(Value::Bytes(bytes)) => blobs.push_bytes(bytes.as_bytes()),
            Some(Value::Uri((uri, position, size))) => {
                let range =
                    position.zip(size).map(|(start, size)| start..start.saturating_add(size));
                blobs.push_uri(&uri, range);
            }
            Some(Value::File(handle)) => blobs.push_file(handle.get().file.clone()),
            Some(Value::Stream(stream)) => blobs.push_reader(Stream(stream)),
        }
    }
    let array = blobs.finish();
    let schema = Arc::new(Schema::new(vec![arrow_schema::Field::new(
        "blobs",
        array.data_type().clone(),
        true,
    )]));
    let batch = RecordBatch::try_new(schema.clone(), vec![array]);
    export::batch(
        batch.map_err(|error| call::exception(py, &error.into()))?,
        &export::schema(py, &schema)?,
    )
}

#[pyfunction]
pub(crate) fn allow_external_blobs(
    py: Python<'_>,
    table: &Table,
    prefixes: Vec<String>,
) -> PyResult<Table> {
    detached(py, || table.dataset.with_external_blob_prefixes(&prefixes)).map(Table::from)
}
