//! File version 2.0.
#![allow(unused_variables, clippy::ptr_arg)]

use std::{ops::Range, sync::Arc};

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use crate::{Fetched, Field, FileReader, Result, Source, container::NewColumn};

/// A field bound to the columns of one 2.0 file.
#[derive(Debug)]
pub(crate) struct Column {}

impl Column {
    pub fn new(
        file: &Arc<FileReader>,
        field: &Field,
        column_of: &dyn Fn(i32) -> Option<u32>,
    ) -> Result<Self> {
        todo!()
    }
    /// `runs` ascend and do not overlap.
    pub fn plan(
        &self,
        fetched: &dyn Fetched,
        runs: &[Range<u64>],
        wanted: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        todo!()
    }
    /// A validated array of exactly the type `output`.
    pub fn read(
        &self,
        source: &dyn Source,
        runs: &[Range<u64>],
        output: &DataType,
    ) -> Result<ArrayRef> {
        todo!()
    }
    pub fn stored_bytes(&self) -> u64 {
        todo!()
    }
    pub fn encodings(&self) -> Vec<String> {
        todo!()
    }
    pub fn pages(&self) -> usize {
        todo!()
    }
}

/// The next pages of each of the field's `column_owners`, from slices of the input.
pub(crate) fn encode(field: &Field, arrays: &[ArrayRef]) -> Result<Vec<NewColumn>> {
    todo!()
}
