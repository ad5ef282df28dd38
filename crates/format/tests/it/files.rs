//! Writing a file to memory and reading it back.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use pennon_format::{
    Column, Decoder, Field, FileReader, FileWriter, Result, Rows, Schema, WriterOptions,
};

pub struct File {
    pub bytes: Vec<u8>,
    pub field: Field,
}

/// The buffers that the writer gives for one column, and its field.
pub fn encode(arrays: &[ArrayRef], options: WriterOptions) -> (Vec<Buffer>, Field) {
    let batch = |array: &ArrayRef| {
        RecordBatch::try_from_iter_with_nullable([("x", array.clone(), true)]).unwrap()
    };
    let schema = Schema::from_arrow(&batch(&arrays[0]).schema(), options.version).unwrap();
    let mut writer = FileWriter::new(&schema, options).unwrap();
    let mut jobs: Vec<_> =
        arrays.iter().flat_map(|array| writer.push(&batch(array)).unwrap()).collect();
    jobs.extend(writer.flush());
    let mut parts: Vec<_> =
        jobs.into_iter().flat_map(|job| writer.place(job.encode().unwrap())).collect();
    parts.extend(writer.finish().unwrap());
    (parts, schema.fields[0].clone())
}

impl File {
    /// A file of one column, given in batches.
    pub fn write(arrays: &[ArrayRef], options: WriterOptions) -> Self {
        let (parts, field) = encode(arrays, options);
        let bytes = parts.iter().map(|part| part.as_slice()).collect::<Vec<_>>().concat();
        Self { bytes, field }
    }

    pub fn open(&self) -> Result<Arc<FileReader>> {
        FileReader::open(&self.bytes, self.bytes.len() as u64, 512).map(Arc::new)
    }

    pub fn column(&self) -> Result<Column> {
        let reader = self.open()?;
        let owners = self.field.column_owners(reader.version());
        reader.column(&self.field, &|id| {
            owners.iter().position(|&owner| owner == id).map(|i| i as u32)
        })
    }

    pub fn read(&self, rows: &Rows) -> Result<ArrayRef> {
        let output = self.field.to_arrow()?;
        let mut decoder = Decoder::new(&self.field, output.data_type(), 0)?;
        decoder.read(&self.column()?, &self.bytes, rows)?;
        decoder.finish()
    }
}
