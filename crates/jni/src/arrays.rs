//! The crossing of arrays to and from the JVM.

use arrow_array::{
    ArrayRef,
    ffi::{FFI_ArrowArray, from_ffi_and_data_type},
    make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use pennon::Result;

/// A source of arrays, which the JVM reads one at a time. As it never owns one, it can leak none.
pub struct Lender<T> {
    pub source: T,
    lent: Option<FFI_ArrowArray>,
}

impl<T> Lender<T> {
    pub fn new(source: T) -> Self {
        Self { source, lent: None }
    }

    /// The array that `next` makes, which lives until the next call; null if it makes none.
    pub fn lend(
        &mut self,
        next: impl FnOnce(&mut T) -> Result<Option<ArrayRef>>,
    ) -> Result<*const FFI_ArrowArray> {
        self.lent = None;
        self.lent = next(&mut self.source)?.map(|array| FFI_ArrowArray::new(&array.to_data()));
        Ok(self.lent.as_ref().map_or(std::ptr::null(), std::ptr::from_ref))
    }
}

/// # Safety
/// `array` must be valid for the call, have the type `layout`, and no release callback.
pub unsafe fn copy_from_jvm(array: *const FFI_ArrowArray, layout: DataType) -> Result<ArrayRef> {
    // SAFETY: by this function's contract. With no callback, dropping the copy frees nothing.
    let lent = unsafe { from_ffi_and_data_type(array.read(), layout) }?;
    copied(&lent).map(make_array).map_err(|error| error.within("Spark's rows"))
}

/// A copy in memory of our own. It is validated, as Spark's strings can hold any bytes.
fn copied(data: &ArrayData) -> Result<ArrayData> {
    let copy = |buffer: &Buffer| Buffer::from_slice_ref(buffer.as_slice());
    let nulls = data.nulls().map(|nulls| {
        NullBuffer::new(BooleanBuffer::new(copy(nulls.buffer()), nulls.offset(), nulls.len()))
    });
    let builder = ArrayData::builder(data.data_type().clone())
        .len(data.len())
        .nulls(nulls)
        .buffers(data.buffers().iter().map(copy).collect())
        .child_data(data.child_data().iter().map(copied).collect::<Result<_>>()?);
    Ok(builder.build()?)
}
