//! Opening a file: its tail is read once, and each column's page list is parsed on first use.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow_schema::DataType;
use prost::{Message, bytes::Bytes};

use super::{
    FOOTER_LEN, MAGIC, PageBuffer, SEAL_LEN, SEAL_MAGIC, global_name,
    messages::{ColumnMetadata, Encoding, FileDescriptor, PageMetadata, PrivateBuffer, Summary},
    tail_checksum,
};
use crate::{
    Error, FileVersion, Result, Schema, Source, Zones,
    bytes::{ByteBuf, Cursor, number},
    limits::TAIL_BYTES,
    page::Layout,
};

/// A file's parsed tail. It holds no source, so it can be cached apart from a descriptor.
#[derive(Debug)]
pub struct FileReader {
    pub(super) tail: Tail,
    pub(super) footer: Footer,
    rows: u64,
    pub(super) attachments: BTreeMap<String, PrivateBuffer>,
    sealed: bool,
    pub(super) columns: Vec<OnceLock<Arc<ColumnPages>>>,
    memory: AtomicUsize,
}

/// The pages of one column, in row order.
#[derive(Debug)]
pub(crate) struct ColumnPages {
    pub pages: Vec<Page>,
    pub(super) zones: Option<PageBuffer>,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub rows: Range<u64>,
    pub buffers: Vec<PageBuffer>,
    /// The page's encoding message, unparsed.
    pub encoding: Bytes,
    /// That message parsed, from version 2.1 on.
    pub layout: OnceLock<Box<Layout>>,
}

#[derive(Debug)]
pub(super) struct Footer {
    pub column_metadata: u64,
    column_table: u64,
    pub global_table: u64,
    pub globals: u64,
    columns: u64,
    version: FileVersion,
}

/// The last bytes of a file.
#[derive(Debug)]
pub(super) struct Tail {
    start: u64,
    bytes: Bytes,
}

impl Tail {
    fn size(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn extend_to(&mut self, source: &dyn Source, start: u64) -> Result<()> {
        if start >= self.start {
            return Ok(());
        }
        if self.size() - start > TAIL_BYTES {
            return Err(Error::unsupported("the file has more than the 1 GiB of metadata allowed"));
        }
        let mut bytes = ByteBuf::default();
        bytes.reserve((self.size() - start) as usize)?;
        bytes.read(source, start, (self.start - start) as usize)?;
        bytes.push(&self.bytes)?;
        *self = Self { start, bytes: bytes.into_buffer().into() };
        Ok(())
    }

    pub fn get(&self, (position, len): (u64, u64)) -> Result<Bytes> {
        match position.checked_add(len) {
            Some(end) if position >= self.start && end <= self.size() => {
                Ok(self.bytes.slice((position - self.start) as usize..(end - self.start) as usize))
            }
            _ => Err(Error::corrupt("the footer points outside the file's metadata")),
        }
    }

    pub fn entry(&self, table: u64, index: u64) -> Result<(u64, u64)> {
        let entry = self.get((table.saturating_add(index * 16), 16))?;
        Ok((number(&entry[..8]), number(&entry[8..])))
    }

    fn footer(&self) -> Result<Footer> {
        if self.bytes.len() < FOOTER_LEN || !self.bytes.ends_with(MAGIC) {
            return Err(Error::corrupt("not a Lance file, or cut short: it does not end in LANC"));
        }
        let mut footer = Cursor(&self.bytes[self.bytes.len() - FOOTER_LEN..]);
        // The version is two numbers of 16 bits, so the casts lose nothing.
        Ok(Footer {
            column_metadata: footer.number(8)?,
            column_table: footer.number(8)?,
            global_table: footer.number(8)?,
            globals: footer.number(4)?,
            columns: footer.number(4)?,
            version: FileVersion::from_numbers(footer.number(2)? as u32, footer.number(2)? as u32)?,
        })
    }

    /// Verifies the seal, if there is one. It is found without trusting the footer.
    fn check_seal(&self) -> Result<bool> {
        let place = self.entry(self.size().saturating_sub(FOOTER_LEN as u64 + 16), 0)?;
        let seal = self.get(place).unwrap_or_default();
        if seal.len() != SEAL_LEN || !seal.starts_with(SEAL_MAGIC) {
            return Ok(false);
        }
        let start = number(&seal[8..16]);
        let intact = (self.start..=place.0).contains(&start) && {
            let covered = &self.bytes[(start - self.start) as usize..];
            u64::from(tail_checksum(covered, (place.0 - start) as usize)) == number(&seal[16..])
        };
        if intact { Ok(true) } else { Err(Error::corrupt("the metadata fails its checksum")) }
    }
}

impl FileReader {
    /// Reads the last `guess` bytes of a file of `size`, and more if its metadata is longer.
    pub fn open(source: &dyn Source, size: u64, guess: u64) -> Result<Self> {
        let mut tail = Tail { start: size, bytes: Bytes::new() };
        tail.extend_to(source, size.saturating_sub(guess.clamp(256, TAIL_BYTES)))?;
        let footer = tail.footer()?;
        if footer.globals == 0 {
            return Err(Error::corrupt("the file has no descriptor"));
        }
        tail.extend_to(source, footer.global_table)?;
        let descriptor = tail.entry(footer.global_table, 0)?;
        tail.extend_to(source, descriptor.0.min(footer.column_metadata))?;
        let sealed = tail.check_seal()?;
        tail.get((footer.column_table, footer.columns * 16))?;
        let Summary { rows, attachments } = Summary::decode(tail.get(descriptor)?)?;
        let columns: Vec<_> = (0..footer.columns).map(|_| OnceLock::new()).collect();
        let memory = AtomicUsize::new(tail.bytes.len() + size_of_val(&columns[..]));
        Ok(Self { tail, footer, rows, attachments, sealed, columns, memory })
    }

    pub fn version(&self) -> FileVersion {
        self.footer.version
    }

    /// Whether two files end alike, as far as both have been read. That covers their metadata.
    pub fn has_tail_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.tail.bytes, &other.tail.bytes);
        own.ends_with(other) || other.ends_with(own)
    }

    /// Of the file, in bytes.
    pub fn size(&self) -> u64 {
        self.tail.size()
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The file's own schema. A table's data files take theirs from the manifest.
    pub fn schema(&self) -> Result<Schema> {
        let descriptor = self.tail.get(self.tail.entry(self.footer.global_table, 0)?)?;
        let schema = FileDescriptor::decode(descriptor)?.schema;
        let schema = schema.ok_or_else(|| Error::corrupt("the file has no schema"))?;
        Schema::from_messages(schema.fields, schema.metadata)
    }

    /// Whether the file carries checksums. If so, every read verifies them.
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// The heap bytes held now, which grow as pages are first read.
    pub fn memory(&self) -> usize {
        self.memory.load(Relaxed)
    }

    pub(crate) fn note_memory(&self, bytes: usize) {
        self.memory.fetch_add(bytes, Relaxed);
    }

    /// The bytes that the writer attached under `name`, verified.
    pub fn attachment(&self, source: &dyn Source, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(place) = self.attachments.get(name) else { return Ok(None) };
        Ok(Some(self.buffer_at(place)?.read_all(source)?.as_slice().to_vec()))
    }

    /// One of the buffers that belong to no column. Number 0 is the file's descriptor.
    pub fn global_buffer(&self, source: &dyn Source, number: u32) -> Result<Vec<u8>> {
        let is_under_seal = number == 0 || u64::from(number) + 1 == self.footer.globals;
        if let Some(bytes) = self.attachment(source, &global_name(number))? {
            return Ok(bytes);
        } else if self.sealed && !is_under_seal || u64::from(number) >= self.footer.globals {
            return Err(Error::corrupt(format!("the file has no global buffer {number}")));
        }
        let (position, len) = self.tail.entry(self.footer.global_table, number.into())?;
        if let Ok(held) = self.tail.get((position, len)) {
            return Ok(held.to_vec());
        }
        let buffer = PageBuffer::new(position, len, None, self.tail.size())?;
        Ok(buffer.read_all(source)?.as_slice().to_vec())
    }

    /// The zone statistics of column `index`, of `data_type`, if its writer kept any.
    pub fn zones(
        &self,
        source: &dyn Source,
        index: u32,
        data_type: &DataType,
    ) -> Result<Option<Zones>> {
        let Some(buffer) = &self.pages(index)?.zones else { return Ok(None) };
        let parsed = buffer
            .read_all(source)
            .and_then(|bytes| Zones::parse(bytes.as_slice(), data_type, self.rows));
        parsed.map_err(|error| error.within("zone statistics"))
    }

    /// Where those statistics lie, for fetching ahead.
    pub fn zones_range(&self, index: u32) -> Result<Option<Range<u64>>> {
        Ok(self.pages(index)?.zones.as_ref().map(PageBuffer::place))
    }

    pub(crate) fn pages(&self, index: u32) -> Result<&Arc<ColumnPages>> {
        let Some(cell) = self.columns.get(index as usize) else {
            return Err(Error::corrupt(format!("the file has no column {index}")));
        };
        crate::lazy::get_or_load(cell, || self.parse_column(index).map(Arc::new))
    }

    pub(super) fn column_message(&self, index: u32) -> Result<ColumnMetadata> {
        let place = self.tail.entry(self.footer.column_table, index.into())?;
        Ok(ColumnMetadata::decode(self.tail.get(place)?)?)
    }

    fn parse_column(&self, index: u32) -> Result<ColumnPages> {
        let column = self.column_message(index)?;
        let mut pages: Vec<Page> = Vec::with_capacity(column.pages.len());
        for page in column.pages {
            pages.push(self.parse_page(page, pages.last().map_or(0, |last| last.rows.end))?);
        }
        let buffers = pages.iter().flat_map(|page| &page.buffers);
        let held: usize = buffers.map(|buffer| size_of_val(buffer) + buffer.memory()).sum();
        self.note_memory(held + size_of_val(&pages[..]));
        let zones = column.zones.map(|place| self.buffer_at(&place));
        Ok(ColumnPages { pages, zones: zones.transpose()? })
    }

    fn buffer_at(&self, place: &PrivateBuffer) -> Result<PageBuffer> {
        let sums = Some([u64::MAX, place.checksum.into()]);
        PageBuffer::new(place.position, place.len, sums, self.tail.size())
    }

    fn parse_page(&self, page: PageMetadata, first_row: u64) -> Result<Page> {
        let count = page.positions.len();
        if page.sizes.len() != count {
            return Err(Error::corrupt("a page has unequal numbers of positions and sizes"));
        }
        if page.checksums.len() != if self.sealed { 2 * count } else { 0 } {
            return Err(Error::corrupt("the checksum of the metadata is damaged"));
        }
        let buffers = (0..count).map(|i| {
            let sums = page.checksums.as_chunks().0.get(i).copied();
            PageBuffer::new(page.positions[i], page.sizes[i], sums, self.tail.size())
        });
        let end = first_row.checked_add(page.rows).filter(|&end| end < 1 << 56);
        Ok(Page {
            rows: first_row..end.ok_or_else(|| Error::corrupt("a page has too many rows"))?,
            buffers: buffers.collect::<Result<_>>()?,
            encoding: Encoding::unwrap(page.encoding)?,
            layout: OnceLock::new(),
        })
    }
}

impl Page {
    pub fn stored_bytes(&self) -> u64 {
        self.buffers.iter().map(PageBuffer::len).fold(0, u64::saturating_add)
    }
}

impl ColumnPages {
    pub fn rows(&self) -> u64 {
        self.pages.last().map_or(0, |page| page.rows.end)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.pages.iter().map(Page::stored_bytes).fold(0, u64::saturating_add)
    }

    /// The sum of the shares that `rows` have in the `bytes` of the pages that they touch.
    pub fn share(&self, rows: &Range<u64>, bytes: impl Fn(&Page) -> u64) -> u64 {
        let first = self.pages.partition_point(|page| page.rows.end <= rows.start);
        let touched = self.pages[first..].iter().take_while(|page| page.rows.start < rows.end);
        let share = |page: &Page| {
            let own = page.rows.end.min(rows.end) - page.rows.start.max(rows.start);
            (bytes(page) as f64 * own as f64 / (page.rows.end - page.rows.start) as f64) as u64
        };
        touched.map(share).fold(0, u64::saturating_add)
    }

    /// Calls `visit` with each page that `runs` touch, and the runs within it,
    /// counted from its first row. `runs` ascend and do not overlap.
    pub fn visit(
        &self,
        mut runs: &[Range<u64>],
        mut visit: impl FnMut(&Page, &[Range<u64>]) -> Result<()>,
    ) -> Result<()> {
        let (mut many, mut done) = (Vec::new(), 0);
        while let Some(first) = runs.first() {
            let row = first.start.max(done);
            if row >= first.end {
                runs = &runs[1..];
                continue;
            }
            let index = self.pages.partition_point(|page| page.rows.end <= row);
            let Some(page) = self.pages.get(index) else {
                return Err(Error::corrupt(format!("the column has no row {row}")));
            };
            let Range { start, end } = page.rows;
            let count = runs.partition_point(|run| run.start < end);
            let local = |run: &Range<u64>| run.start.max(start) - start..run.end.min(end) - start;
            let visited = if count == 1 {
                visit(page, &[local(first)])
            } else {
                many.clear();
                many.extend(runs[..count].iter().filter(|run| !run.is_empty()).map(local));
                visit(page, &many)
            };
            visited.map_err(|error| error.within(format_args!("page {index}")))?;
            (runs, done) = (&runs[count - 1..], end);
        }
        Ok(())
    }
}
