//! Arrow data coming from pyarrow, through the C data interface.
//!
//! Nothing is copied but buffers that are out of alignment.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, RecordBatch, RecordBatchOptions,
    ffi::{FFI_ArrowArray, from_ffi_and_data_type},
    make_array,
};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef, ffi::FFI_ArrowSchema};
use pennon::{Error, ErrorKind};
use pyo3::{
    exceptions::PyTypeError,
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyCapsule, PyList, PyType},
};

use crate::{
    call,
    check::{Dictionaries, checked},
    exit,
};

/// Reads the result of an object's `__arrow_c_schema__`.
fn described<T>(object: &Bound<'_, PyAny>) -> PyResult<T>
where
    T: for<'a> TryFrom<&'a FFI_ArrowSchema, Error = ArrowError>,
{
    let py = object.py();
    let _inside = exit::enter(py);
    let Some(describe) = object.getattr_opt(intern!(py, "__arrow_c_schema__"))? else {
        let found = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected an Arrow schema or type, not {found}")));
    };
    let capsule = describe.call0()?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: a capsule of this name holds an `ArrowSchema`, and it outlives the reference.
    let exported = unsafe { pointer.cast::<FFI_ArrowSchema>().as_ref() };
    T::try_from(exported).map_err(|error| call::exception(py, &error.into()))
}

pub(crate) fn schema(object: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    described::<Schema>(object).map(Arc::new)
}

/// A type as a field, which alone can name an extension or say that a dictionary is ordered.
pub(crate) fn field(object: &Bound<'_, PyAny>) -> PyResult<Field> {
    described(object)
}

/// Takes over the buffers of a pyarrow array or batch, whose type must be `data_type`.
fn data(object: &Bound<'_, PyAny>, data_type: DataType) -> PyResult<ArrayData> {
    let py = object.py();
    let mut exported = FFI_ArrowArray::empty();
    object.call_method1(intern!(py, "_export_to_c"), (&raw mut exported as usize,))?;
    // SAFETY: pyarrow filled the struct, and every caller has this type from the object.
    let imported = unsafe { from_ffi_and_data_type(exported, data_type) };
    imported.map_err(|error| call::exception(py, &error.into()))
}

/// A pyarrow array.
pub(crate) fn array(object: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    let py = object.py();
    let _inside = exit::enter(py);
    let data = data(object, field(&object.getattr(intern!(py, "type"))?)?.data_type().clone())?;
    let invalid =
        |why| call::named(py, "InvalidInputError", format!("not valid Arrow data: {why}"));
    checked(data, &mut Dictionaries::default()).map(make_array).map_err(invalid)
}

/// A pyarrow batch that has not been checked yet. Checking needs no GIL.
pub(crate) struct Unchecked(ArrayData, SchemaRef);

impl Unchecked {
    /// `twin` is the pyarrow schema that `schema` was imported from. The batch may have another.
    pub(crate) fn new(
        batch: &Bound<'_, PyAny>,
        schema: &SchemaRef,
        twin: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let found = batch.getattr(intern!(batch.py(), "schema"))?;
        let schema = if found.eq(twin)? { schema.clone() } else { self::schema(&found)? };
        Ok(Self(data(batch, DataType::Struct(schema.fields().clone()))?, schema))
    }

    /// `known` has the dictionaries of the stream's last batch, and gets those of this one.
    pub(crate) fn check(self, known: &mut Dictionaries) -> pennon::Result<RecordBatch> {
        let Self(data, schema) = self;
        known.rewind();
        let column = |(field, column): (&Arc<Field>, &ArrayData)| {
            let column =
                checked(column.slice(data.offset(), data.len()), known).map_err(|error| {
                    let message =
                        format!("column {:?} is not valid Arrow data: {error}", field.name());
                    Error::new(ErrorKind::Invalid, message)
                })?;
            Ok(make_array(column))
        };
        let columns = schema.fields().iter().zip(data.child_data()).map(column);
        let columns = columns.collect::<pennon::Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
        Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
    }
}

/// Row numbers, from a pyarrow array of integers or from any iterable of them.
pub(crate) fn row_numbers(rows: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let py = rows.py();
    let _inside = exit::enter(py);
    if let Ok(list) = rows.cast::<PyList>() {
        return list.iter().map(|row| row_number(&row)).collect();
    }
    if let Some(numbers) = from_64_bit_array(rows)? {
        return Ok(numbers);
    }
    for method in [intern!(py, "to_pylist"), intern!(py, "tolist")] {
        if let Some(to_list) = rows.getattr_opt(method)? {
            return to_list.call0()?.try_iter()?.map(|row| row_number(&row?)).collect();
        }
    }
    rows.try_iter()?.map(|row| row_number(&row?)).collect()
}

fn row_number(row: &Bound<'_, PyAny>) -> PyResult<u64> {
    if row.is_instance_of::<pyo3::types::PyBool>() {
        return Err(PyTypeError::new_err("rows are chosen by number, not by a mask of booleans"));
    }
    row.extract().map_err(|error| match row.lt(0) {
        Ok(true) => call::named(row.py(), "NegativeRowError", format!("row {row} is negative")),
        _ => error,
    })
}

/// The quick way for the usual arrays. `None` leaves the rest, and every complaint, to the slow.
fn from_64_bit_array(rows: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u64>>> {
    static INT64_ARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static UINT64_ARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();

    let py = rows.py();
    let class = rows.get_type();
    let signed = class.is(INT64_ARRAY.import(py, "pyarrow", "Int64Array")?);
    if !signed && !class.is(UINT64_ARRAY.import(py, "pyarrow", "UInt64Array")?) {
        return Ok(None);
    }
    let data = data(rows, if signed { DataType::Int64 } else { DataType::UInt64 })?;
    let numbers = &data.buffer::<u64>(0)[..data.len()];
    let usable = data.null_count() == 0 && !(signed && numbers.iter().any(|&n| (n as i64) < 0));
    Ok(usable.then(|| numbers.to_vec()))
}
