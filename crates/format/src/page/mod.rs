//! The page layouts of file versions 2.1 and 2.2, and reading rows from them.

mod blob;
mod constant;
mod dictionary;
mod full_zip;
mod layers;
pub(crate) mod message;
mod mini_block;
mod mini_chunk;

use std::{fmt, ops::Range};

use dictionary::Dictionary;
pub(crate) use full_zip::control_width;
pub(crate) use layers::{Layer, Layers, Meaning};
use message::{LayoutKind, PageLayout};
use prost::Message;

use crate::{
    Error, Fetched, FileReader, Result, Source,
    container::{Page, PageBuffer},
    decode::Leaf,
    lazy::get_or_load,
};

/// A page's parsed layout, with whatever it has loaded to find rows by.
#[derive(Debug)]
pub(crate) enum Layout {
    MiniBlock(mini_block::MiniBlock),
    FullZip(full_zip::FullZip),
    Constant(constant::Constant),
    Blob(blob::Blob),
}

/// Takes read a row at a time, and then these lists have an entry or two.
type Few<T> = smallvec::SmallVec<[T; 2]>;

/// What a layout reads from.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub file: &'a FileReader,
    pub buffers: &'a [PageBuffer],
    pub source: &'a dyn Source,
}

/// What a layout plans with.
pub(crate) struct Planning<'a> {
    pub reading: Reading<'a>,
    pub fetched: &'a dyn Fetched,
    pub wanted: &'a mut Vec<Range<u64>>,
}

fn expect_buffers(found: usize, least: usize) -> Result<()> {
    if found < least { Err(Error::corrupt("the page lacks a buffer")) } else { Ok(()) }
}

impl Layout {
    pub fn of<'p>(page: &'p Page, file: &FileReader) -> Result<&'p Self> {
        let parse = || {
            let message = PageLayout::decode(page.encoding.clone())?;
            file.note_memory(size_of::<Self>() + page.encoding.len());
            Self::parse(message, page.rows.end - page.rows.start, &page.buffers).map(Box::new)
        };
        get_or_load(&page.layout, parse).map(|layout| &**layout)
    }

    fn parse(message: PageLayout, rows: u64, buffers: &[PageBuffer]) -> Result<Self> {
        Ok(match message.kind {
            Some(LayoutKind::MiniBlock(m)) => {
                Self::MiniBlock(mini_block::MiniBlock::new(m, rows, buffers)?)
            }
            Some(LayoutKind::FullZip(m)) => {
                Self::FullZip(full_zip::FullZip::new(m, rows, buffers)?)
            }
            Some(LayoutKind::Constant(m)) => {
                Self::Constant(constant::Constant::new(m, rows, buffers)?)
            }
            Some(LayoutKind::Blob(m)) => Self::Blob(blob::Blob::new(m, rows, buffers)?),
            None => return Err(Error::unsupported("the page has an unknown layout")),
        })
    }

    /// Appends `runs` of the page's rows, which ascend, are not empty and do not overlap.
    pub fn read(&self, from: Reading, runs: &[Range<u64>], leaf: &mut Leaf) -> Result<()> {
        match self {
            Self::MiniBlock(page) => page.read(from, runs, leaf),
            Self::FullZip(page) => page.read(from, runs, leaf),
            Self::Constant(page) => page.read(from, runs, leaf),
            Self::Blob(page) => page.read(from, runs, leaf),
        }
    }

    pub fn plan(&self, plan: &mut Planning, runs: &[Range<u64>]) -> Result<()> {
        match self {
            Self::MiniBlock(page) => page.plan(plan, runs),
            Self::FullZip(page) => page.plan(plan, runs),
            Self::Constant(page) => page.plan(plan),
            Self::Blob(page) => page.inner.plan(plan, runs),
        }
    }

    /// Checks the checksum of every chunk.
    pub fn verify_chunks(&self, from: Reading) -> Result<()> {
        match self {
            Self::MiniBlock(page) => page.verify(from),
            Self::Blob(page) => page.inner.verify_chunks(from),
            Self::FullZip(_) | Self::Constant(_) => Ok(()),
        }
    }

    /// The number of value slots, where the metadata says.
    pub fn values(&self) -> Option<u64> {
        match self {
            Self::MiniBlock(page) => Some(page.values),
            Self::FullZip(page) => Some(page.values),
            Self::Constant(_) | Self::Blob(_) => None,
        }
    }

    /// A guess at the page's size once decoded, if a value has `width` bytes or else is a string.
    pub fn decoded_bytes(&self, page: &Page, width: Option<u64>) -> u64 {
        let values = match self {
            Self::Constant(layout) => layout.levels(&page.buffers),
            _ => self.values().unwrap_or(page.rows.end - page.rows.start),
        };
        let strings = if width.is_none() { self.string_bytes(page) } else { 0 };
        values.saturating_mul(width.unwrap_or(4)).saturating_add(strings)
    }

    fn string_bytes(&self, page: &Page) -> u64 {
        let stored = |i: usize| page.buffers.get(i).map_or(0, PageBuffer::len);
        match self {
            Self::MiniBlock(layout) => match &layout.dictionary {
                Some(Dictionary { codec, count, .. }) => {
                    let item = stored(2).saturating_mul(codec.expansion()) / (*count).max(1) as u64;
                    item.saturating_mul(layout.values)
                }
                None => stored(1).saturating_mul(layout.codec.expansion()),
            },
            Self::FullZip(layout) => stored(0).saturating_mul(layout.codec.expansion()),
            Self::Constant(layout) if layout.has_scalar => {
                stored(0).saturating_mul(page.rows.end - page.rows.start)
            }
            Self::Constant(_) | Self::Blob(_) => 0,
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MiniBlock(page) if page.dictionary.is_some() => {
                write!(f, "mini-block dictionary {}", page.codec)
            }
            Self::MiniBlock(page) => write!(f, "mini-block {}", page.codec),
            Self::FullZip(page) => write!(f, "full-zip {}", page.codec),
            Self::Constant(_) => f.write_str("constant"),
            Self::Blob(_) => f.write_str("blob"),
        }
    }
}
