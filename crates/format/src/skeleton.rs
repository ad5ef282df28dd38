//! The reader's and the writer's signatures.
#![allow(unused_variables, clippy::ptr_arg)]

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::DataType;

use crate::{Fetched, Field, FileReader, FileVersion, Result, Schema, Source};

impl FileReader {
    /// Binds a top-level field (in its `in_file` form, perhaps with struct children projected
    /// away) to its columns. A leaf for which `column_of(field id)` is `None` reads as null.
    /// A packed struct must be given whole.
    pub fn column(
        self: &Arc<Self>,
        field: &Field,
        column_of: &dyn Fn(i32) -> Option<u32>,
    ) -> Result<Column> {
        todo!()
    }
}

impl Zones {
    pub(crate) fn parse(bytes: &[u8], data_type: &DataType, rows: u64) -> Result<Option<Self>> {
        todo!()
    }
}

/// Statistics of consecutive runs of rows. Bounds leave NaN out; a null bound is unknown.
/// String bounds may be looser than any stored value.
#[derive(Debug, Clone)]
pub struct Zones {
    /// The row after each zone's last.
    pub ends: Vec<u64>,
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub null_counts: Vec<u32>,
    pub nan_counts: Vec<u32>,
}

/// Rows of a file.
#[derive(Debug, Clone)]
pub enum Rows<'a> {
    Range(Range<u64>),
    /// Strictly ascending. Dense picks are read in bulk, sparse ones singly; one row is cheap.
    Picked(&'a [u32]),
}

/// A field bound to one file. `Send + Sync`; worth caching beside the file.
#[derive(Debug)]
pub struct Column {}

impl Column {
    /// Adds the ranges that reading `rows` needs next and that `fetched` lacks. Fetch them and
    /// call again until it adds none. Optional: reading works without it.
    pub fn plan(
        &self,
        fetched: &dyn Fetched,
        rows: &Rows,
        wanted: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        todo!()
    }
    /// Bytes in the file, from metadata.
    pub fn stored_bytes(&self) -> u64 {
        todo!()
    }
    /// A rough size of the whole column once decoded, from metadata, for sizing batches.
    pub fn decoded_bytes(&self) -> u64 {
        todo!()
    }
    /// Distinct layouts and codecs of the pages, such as `mini-block dictionary bit-packed`.
    pub fn encodings(&self) -> Vec<String> {
        todo!()
    }
    /// The largest page count among the leaves.
    pub fn pages(&self) -> usize {
        todo!()
    }
}

/// Builds one array from rows of any number of files, of any versions, in the order read.
pub struct Decoder {}

impl Decoder {
    /// `field` is the one given to `FileReader::column`. `output` is its `to_arrow` type, with
    /// views in place of strings or binaries where wanted. `rows` is the expected total.
    pub fn new(field: &Field, output: &DataType, rows: usize) -> Result<Self> {
        todo!()
    }
    pub fn read(&mut self, column: &Column, source: &dyn Source, rows: &Rows) -> Result<()> {
        todo!()
    }
    pub fn append_nulls(&mut self, rows: usize) -> Result<()> {
        todo!()
    }
    /// The validated array. A dictionary has each value once. `ErrorKind::Overflow`, here or
    /// from `read`, means that fewer rows must be asked for.
    pub fn finish(self) -> Result<ArrayRef> {
        todo!()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct WriterOptions {
    pub version: FileVersion,
    /// Smaller files that are slower to write and to read.
    pub favour_size: bool,
}

/// Writes one file. Output is buffers to append, in order; many are slices of the input.
///
/// Run the jobs anywhere, and `place` their results in the order the jobs were handed out.
pub struct FileWriter {}

/// The rows of one field that make its next pages. `Send + 'static`.
pub struct PageJob {}
/// `Send + 'static`.
pub struct EncodedPages {}

impl PageJob {
    /// The size of the input held, for bounding what is in flight.
    pub fn bytes(&self) -> usize {
        todo!()
    }
    pub fn encode(self) -> Result<EncodedPages> {
        todo!()
    }
}

impl FileWriter {
    /// `schema` has its fields in `in_file` form.
    pub fn new(schema: &Schema, options: WriterOptions) -> Result<Self> {
        todo!()
    }
    /// Columns are matched by position, at every depth. Strings and binaries may be in any form
    /// (plain, large, view), and so may lists (list, large, view, fixed-size), at any depth.
    /// Every other type must be the field's. A null in a non-nullable field is an error.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Vec<PageJob>> {
        todo!()
    }
    /// The jobs for all rows still held.
    pub fn flush(&mut self) -> Vec<PageJob> {
        todo!()
    }
    pub fn place(&mut self, pages: EncodedPages) -> Vec<Buffer> {
        todo!()
    }
    /// Makes room for `len` bytes outside any page (an inline blob). Append the returned
    /// padding and then the bytes, which will lie at the returned position.
    pub fn reserve(&mut self, len: u64) -> (Buffer, u64) {
        todo!()
    }
    /// Bytes handed out so far.
    pub fn position(&self) -> u64 {
        todo!()
    }
    /// The file's tail. Column `i` belongs to the `i`th of the schema's `column_owners`.
    pub fn finish(self) -> Result<Vec<Buffer>> {
        todo!()
    }
}
