//! Laying encoded pages out in a file, and writing its tail.

use std::{collections::BTreeMap, hash::Hasher};

use arrow_buffer::Buffer;
use prost::Message;
use twox_hash::XxHash3_64;

use super::{
    MAGIC, SEAL_LEN, SEAL_MAGIC, checksum, global_name,
    messages::{ColumnMetadata, Encoding, FileDescriptor, FileSchema, PageMetadata, PrivateBuffer},
    tail_checksum,
};
use crate::{Error, FileVersion, Result, Schema, bytes::put_number, limits::TAIL_BYTES};

/// How much of a buffer each checksum covers, which is the least that can be read of it.
#[derive(Debug)]
pub(crate) enum Grain {
    Whole,
    Blocks(usize),
    /// One checksum per chunk, computed by the layout.
    Chunks(Vec<u32>),
}

impl Grain {
    /// Blocks of whole values of `stride` bytes, large enough that checksums take little room.
    pub fn of_values(stride: usize) -> Self {
        Self::Blocks(2048usize.next_multiple_of(stride.max(1)))
    }
}

/// A page buffer with its checksums.
#[derive(Debug)]
pub(crate) struct NewBuffer {
    parts: Vec<Buffer>,
    len: usize,
    grain: usize,
    sums: Vec<u32>,
}

impl NewBuffer {
    /// The concatenation of `parts`, which are not copied.
    pub fn new(parts: Vec<Buffer>, grain: Grain) -> Self {
        let len: usize = parts.iter().map(Buffer::len).sum();
        let (grain, sums) = match grain {
            Grain::Chunks(sums) => (0, sums),
            Grain::Blocks(size) if size < len => (size, block_sums(&parts, size)),
            _ => (len.max(1), block_sums(&parts, usize::MAX)),
        };
        Self { parts, len, grain, sums }
    }

    /// A buffer that is only ever read whole.
    pub fn whole(bytes: Vec<u8>) -> Self {
        Self::new(vec![Buffer::from_vec(bytes)], Grain::Whole)
    }
}

fn block_sums(parts: &[Buffer], size: usize) -> Vec<u32> {
    let (mut sums, mut open, mut filled) = (Vec::new(), XxHash3_64::new(), 0);
    for part in parts {
        let mut rest = part.as_slice();
        while !rest.is_empty() {
            let block;
            (block, rest) = rest.split_at(rest.len().min(size - filled));
            if block.len() == size {
                sums.push(checksum(block));
                continue;
            }
            open.write(block);
            filled += block.len();
            if filled == size {
                sums.push(std::mem::take(&mut open).finish() as u32);
                filled = 0;
            }
        }
    }
    if filled > 0 || sums.is_empty() {
        sums.push(open.finish() as u32);
    }
    sums
}

/// An encoded page that has no place in a file yet.
#[derive(Debug)]
pub(crate) struct NewPage {
    pub rows: u64,
    /// An `ArrayEncoding` message in version 2.0, and a `PageLayout` later.
    pub encoding: Vec<u8>,
    pub buffers: Vec<NewBuffer>,
}

/// The next pages of one column.
#[derive(Debug, Default)]
pub(crate) struct NewColumn {
    pub pages: Vec<NewPage>,
    /// The statistics of the same rows, or nothing.
    pub zones: Vec<u8>,
    /// The `ColumnEncoding` message, where it is not the plain one.
    pub encoding: Option<Vec<u8>>,
}

#[derive(Debug, Default, Clone)]
struct PlacedColumn {
    pages: Vec<PageMetadata>,
    rows: u64,
    zones: Vec<u8>,
    encoding: Option<Vec<u8>>,
}

/// Gives pages their positions and remembers them for the tail.
#[derive(Debug)]
pub(crate) struct Assembler {
    version: FileVersion,
    position: u64,
    columns: Vec<PlacedColumn>,
}

impl Assembler {
    pub fn new(version: FileVersion, columns: usize) -> Self {
        Self { version, position: 0, columns: vec![PlacedColumn::default(); columns] }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Makes room for `len` aligned bytes: the padding to write first, and their position.
    pub fn reserve(&mut self, len: u64) -> (Buffer, u64) {
        let position = self.position.next_multiple_of(64);
        let padding = Buffer::from_vec(vec![0u8; (position - self.position) as usize]);
        self.position = position + len;
        (padding, position)
    }

    /// Places pages of column `index`, and adds their bytes to `out`. `first_row` is the file
    /// row at which they begin.
    pub fn place(&mut self, index: usize, new: NewColumn, first_row: u64, out: &mut Vec<Buffer>) {
        let type_url = match self.version {
            FileVersion::V2_0 => "/lance.encodings.ArrayEncoding",
            _ => "/lance.encodings21.PageLayout",
        };
        for page in new.pages {
            let encoding = Encoding::wrap(type_url, page.encoding);
            let mut placed = PageMetadata { rows: page.rows, encoding, ..Default::default() };
            for buffer in page.buffers {
                self.place_buffer(buffer, &mut placed, out);
            }
            let column = &mut self.columns[index];
            placed.first_row =
                if self.version == FileVersion::V2_0 { first_row } else { column.rows };
            column.rows += page.rows;
            match column.pages.last_mut() {
                // In version 2.0 a struct's column must be a single page.
                Some(last)
                    if self.version == FileVersion::V2_0
                        && last.sizes.is_empty()
                        && last.encoding == placed.encoding =>
                {
                    last.rows += placed.rows;
                }
                _ => column.pages.push(placed),
            }
        }
        let column = &mut self.columns[index];
        column.zones.extend(new.zones);
        column.encoding = new.encoding.or(column.encoding.take());
    }

    fn place_buffer(&mut self, buffer: NewBuffer, page: &mut PageMetadata, out: &mut Vec<Buffer>) {
        let (padding, position) = self.reserve(buffer.len as u64);
        out.extend([padding].into_iter().chain(buffer.parts).filter(|part| !part.is_empty()));
        page.positions.push(position);
        page.sizes.push(buffer.len as u64);
        if buffer.grain >= buffer.len.max(1) {
            page.checksums.extend([buffer.grain as u64, buffer.sums[0].into()]);
        } else {
            page.checksums.extend([buffer.grain as u64, self.position]);
            self.position += 4 * buffer.sums.len() as u64;
            out.push(Buffer::from_vec(buffer.sums));
        }
    }

    /// Everything that follows the last page.
    pub fn finish(
        self,
        schema: &Schema,
        rows: u64,
        attachments: Vec<(String, Vec<u8>)>,
        globals: Vec<Vec<u8>>,
    ) -> Result<Buffer> {
        let start = self.position as usize;
        let align = |tail: &mut Vec<u8>| {
            tail.resize((start + tail.len()).next_multiple_of(64) - start, 0);
            tail.len()
        };
        let mut tail = Vec::new();
        let columns = self.columns.into_iter().map(|column| column.message(start, &mut tail));
        let columns: Vec<_> = columns.collect();
        let attach = |(name, bytes): (String, Vec<u8>)| (name, append(&bytes, start, &mut tail));
        let mut attachments: BTreeMap<_, _> = attachments.into_iter().map(attach).collect();
        let mut global_entries = Vec::new();
        for (number, bytes) in (1..).zip(globals) {
            global_entries.push((align(&mut tail), bytes.len()));
            attachments.insert(global_name(number), append(&bytes, start, &mut tail));
        }

        let schema = FileSchema { fields: schema.to_messages(), metadata: schema.metadata.clone() };
        let descriptor = FileDescriptor { schema: Some(schema), rows, attachments }.encode_to_vec();
        let covered = align(&mut tail);
        tail.extend(&descriptor);
        let seal = align(&mut tail);
        tail.extend(SEAL_MAGIC);
        put_number(&mut tail, start + covered, 8);
        tail.extend([0; 4]);

        let column_metadata = tail.len();
        let mut entries = Vec::with_capacity(columns.len() + 2);
        for column in &columns {
            entries.push((tail.len(), column.len()));
            tail.extend(column);
        }
        entries.push((covered, descriptor.len()));
        entries.extend(global_entries.into_iter().chain([(seal, SEAL_LEN)]));
        let globals = entries.len() - columns.len();
        let column_table = tail.len();
        for (offset, len) in entries {
            put_number(&mut tail, start + offset, 8);
            put_number(&mut tail, len, 8);
        }
        for offset in [column_metadata, column_table, column_table + 16 * columns.len()] {
            put_number(&mut tail, start + offset, 8);
        }
        let (major, minor) = match self.version {
            FileVersion::V2_0 => (0, 3),
            later => later.numbers(),
        };
        for (value, width) in
            [(globals, 4), (columns.len(), 4), (major as usize, 2), (minor as usize, 2)]
        {
            put_number(&mut tail, value, width);
        }
        tail.extend(MAGIC);
        if (tail.len() - covered) as u64 > TAIL_BYTES {
            return Err(Error::unsupported(
                "a data file would have more than 1 GiB of metadata; lower max_rows_per_file, or \
                 keep less in the schema",
            ));
        }
        let sum = tail_checksum(&tail[covered..], seal - covered);
        tail[seal + SEAL_LEN - 4..][..4].copy_from_slice(&sum.to_le_bytes());
        Ok(Buffer::from_vec(tail))
    }
}

impl PlacedColumn {
    /// The column's metadata. Its statistics are appended to `tail`, which lies at `start`.
    fn message(self, start: usize, tail: &mut Vec<u8>) -> Vec<u8> {
        /// A `ColumnEncoding` whose field 1, `values`, is present and empty.
        const PLAIN: [u8; 2] = [0x0A, 0];
        let zones = (!self.zones.is_empty()).then(|| append(&self.zones, start, tail));
        let encoding = self.encoding.unwrap_or_else(|| PLAIN.to_vec());
        let encoding = Encoding::wrap("/lance.encodings.ColumnEncoding", encoding);
        ColumnMetadata { encoding, pages: self.pages, zones, ..Default::default() }.encode_to_vec()
    }
}

fn append(bytes: &[u8], start: usize, tail: &mut Vec<u8>) -> PrivateBuffer {
    let position = (start + tail.len()) as u64;
    tail.extend(bytes);
    PrivateBuffer { position, len: bytes.len() as u64, checksum: checksum(bytes) }
}
