//! What a Spark task holds in Rust, and the crossing of its arrays to and from the JVM.

use arrow_array::{
    ArrayRef,
    ffi::{FFI_ArrowArray, from_ffi_and_data_type},
    make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use pennon::{IoStats, Result};
use serde_json::json;

use crate::{decode, invalid, reader::Reader, references::BlobSources, serve, writer::Writer};

enum Role {
    Reader(Box<Reader>),
    Writer(Writer),
    Fetcher(BlobSources),
}

pub struct Worker {
    role: Role,
    /// The array that the JVM is reading. As the JVM never owns one, it can leak none.
    lent: Option<FFI_ArrowArray>,
}

impl Worker {
    pub fn open(kind: &str, request: &str) -> Result<Self> {
        let role = match kind {
            "reader" => Role::Reader(Reader::open(decode(request)?)?.into()),
            "writer" => Role::Writer(Writer::open(decode(request)?)?),
            "fetcher" => Role::Fetcher(BlobSources::new(decode(request)?)),
            _ => return Err(invalid(format!("there is no worker of kind {kind}"))),
        };
        Ok(Self { role, lent: None })
    }

    pub fn ask(&mut self, operation: &str, request: &str) -> Result<String> {
        let reads = |stats: &[IoStats]| {
            let total = |part: fn(&IoStats) -> u64| stats.iter().map(part).sum::<u64>();
            Ok(json!({"reads": total(|s| s.reads), "bytes": total(|s| s.bytes_read)}).to_string())
        };
        match (&mut self.role, operation) {
            (Role::Reader(reader), "reads") => reads(&[reader.io_stats()]),
            (Role::Fetcher(sources), "reads") => reads(&sources.io_stats()),
            (Role::Fetcher(sources), "size") => serve(request, |blob: String| sources.size(&blob)),
            (Role::Writer(writer), "finish") => serve(request, |()| writer.finish()),
            _ => Err(invalid(format!("this worker cannot {operation}"))),
        }
    }

    /// The next array, which lives until the next call; null at the end.
    pub fn pull(&mut self, request: &str) -> Result<*const FFI_ArrowArray> {
        self.lent = None;
        let array: Option<ArrayRef> = match &mut self.role {
            Role::Reader(reader) => reader.next()?,
            Role::Fetcher(sources) => Some(sources.bytes(&decode::<Vec<String>>(request)?)?),
            Role::Writer(_) => return Err(invalid("a writer gives no rows")),
        };
        self.lent = array.map(|array| FFI_ArrowArray::new(&array.to_data()));
        Ok(self.lent.as_ref().map_or(std::ptr::null(), std::ptr::from_ref))
    }

    /// Writes a copy of an array.
    ///
    /// # Safety
    /// `array` must be valid for the call, have the writer's input type, and no release callback.
    pub unsafe fn push(&mut self, array: *const FFI_ArrowArray) -> Result<()> {
        let Role::Writer(writer) = &mut self.role else {
            return Err(invalid("only a writer takes rows"));
        };
        // SAFETY: by this function's contract. With no callback, dropping the copy frees nothing.
        let lent = unsafe { from_ffi_and_data_type(array.read(), writer.input_type()) }?;
        let rows = copied(&lent).map_err(|error| error.within("Spark's rows"))?;
        writer.write(&make_array(rows))
    }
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
