//! Where the parts of a file lie, for people who inspect it.

use std::ops::Range;

use prost::Message;

use super::{FileReader, Page, PageBuffer};
use crate::{FileVersion, Result, page::Layout, v2_0::ArrayEncoding};

/// What a file's metadata says. Ranges are of bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileLayout {
    /// The two numbers in the footer, which are 0 and 3 for version 2.0.
    pub version: (u32, u32),
    /// All that comes before the columns' metadata, less the global buffers.
    pub data_bytes: u64,
    pub column_metadata_bytes: u64,
    pub global_buffers: Vec<Range<u64>>,
    pub columns: Vec<ColumnLayout>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnLayout {
    /// Those that belong to no page.
    pub buffers: Vec<Range<u64>>,
    pub pages: Vec<PageLayout>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageLayout {
    pub buffers: Vec<Range<u64>>,
    /// In words, which may change.
    pub encoding: String,
}

fn range((position, len): (u64, u64)) -> Range<u64> {
    position..position.saturating_add(len)
}

impl FileReader {
    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    pub fn global_buffer_count(&self) -> u64 {
        self.footer.globals
    }

    /// The size of the pages of column `index`.
    pub fn column_bytes(&self, index: u32) -> Result<u64> {
        Ok(self.pages(index)?.stored_bytes())
    }

    pub fn layout(&self) -> Result<FileLayout> {
        let footer = &self.footer;
        let globals = (0..footer.globals).map(|at| self.tail.entry(footer.global_table, at));
        let globals = globals.collect::<Result<Vec<_>>>()?;
        let less = |rest: u64, (_, len): &(u64, u64)| rest.saturating_sub(*len);
        let columns = (0..self.columns.len() as u32).map(|index| self.column_layout(index));
        let numbers = self.tail.get((self.size() - 8, 4))?;
        let number = |at: usize| u16::from_le_bytes([numbers[at], numbers[at + 1]]).into();
        Ok(FileLayout {
            version: (number(0), number(2)),
            data_bytes: globals.iter().fold(footer.column_metadata, less),
            column_metadata_bytes: footer.global_table.saturating_sub(footer.column_metadata),
            global_buffers: globals.into_iter().map(range).collect(),
            columns: columns.collect::<Result<_>>()?,
        })
    }

    fn column_layout(&self, index: u32) -> Result<ColumnLayout> {
        let message = self.column_message(index)?;
        let page = |page: &Page| PageLayout {
            buffers: page.buffers.iter().map(PageBuffer::place).collect(),
            encoding: self.encoding_of(page).unwrap_or_else(|| "unknown".into()),
        };
        Ok(ColumnLayout {
            buffers: message.positions.into_iter().zip(message.sizes).map(range).collect(),
            pages: self.pages(index)?.pages.iter().map(page).collect(),
        })
    }

    fn encoding_of(&self, page: &Page) -> Option<String> {
        Some(match self.version() {
            FileVersion::V2_0 => format!("{:?}", ArrayEncoding::decode(&*page.encoding).ok()?),
            _ => Layout::of(page, self).ok()?.to_string(),
        })
    }
}
