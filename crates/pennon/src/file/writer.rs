//! Writing one Lance file. Pages are encoded on the pool while the caller takes in more rows and
//! writes out the pages that are done.

use arrow_array::RecordBatch;
use pennon_format::{EncodedPages, FileWriter, PAGE_BYTES, PageJob, Schema, WriterOptions};
use pennon_store::{Store, Writer};

use crate::{
    Result, interrupt,
    pool::{Ordered, Pool},
};

/// The input that may be waiting to be encoded or written, for each file: a page for each thread,
/// and one to be written meanwhile.
fn in_flight() -> usize {
    (Pool::Compute.threads() + 1).min(8) * PAGE_BYTES
}

/// A Lance file being written from batches that fit its schema. Dropping it removes it.
pub(crate) struct LanceFileWriter {
    jobs: Ordered<EncodedPages>,
    format: FileWriter,
    out: Writer,
    pub rows: u64,
}

impl LanceFileWriter {
    pub(crate) fn new(
        store: &Store,
        path: &str,
        schema: &Schema,
        options: WriterOptions,
    ) -> Result<Self> {
        let format = FileWriter::new(schema, options)?;
        Ok(Self { jobs: Ordered::new(Pool::Compute), format, out: store.create(path)?, rows: 0 })
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        interrupt::check()?;
        self.rows += batch.num_rows() as u64;
        let jobs = self.format.push(batch)?;
        self.start(jobs)
    }

    /// Starts encoding the rows still held.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let jobs = self.format.flush();
        self.start(jobs)
    }

    fn start(&mut self, jobs: Vec<PageJob>) -> Result<()> {
        /// A job this small is done sooner than a thread wakes.
        const SMALL: usize = 4 << 10;
        for job in jobs {
            if job.bytes() < SMALL && self.jobs.len() == 0 {
                self.place(job.encode()?)?;
                continue;
            }
            self.jobs.push(job.bytes(), || Ok(job.encode()?));
            while self.jobs.weight() > in_flight() && self.jobs.len() > 2 {
                self.write_next()?;
            }
        }
        self.write_ready().map(drop)
    }

    /// Writes the pages that are encoded, and says whether those are all that were started.
    pub(crate) fn write_ready(&mut self) -> Result<bool> {
        while self.jobs.is_ready() {
            self.write_next()?;
        }
        Ok(self.jobs.len() == 0)
    }

    /// Writes all pages that were started.
    pub(crate) fn drain(&mut self) -> Result<()> {
        while self.write_next()? {}
        Ok(())
    }

    fn write_next(&mut self) -> Result<bool> {
        interrupt::check()?;
        let Some(pages) = self.jobs.pop()? else { return Ok(false) };
        self.place(pages).map(|()| true)
    }

    fn place(&mut self, pages: EncodedPages) -> Result<()> {
        Ok(self.out.append_all(&self.format.place(pages))?)
    }

    /// Writes `parts` back to back, outside any page, and returns their position.
    pub(crate) fn append(&mut self, parts: &[&[u8]]) -> Result<u64> {
        let (padding, position) =
            self.format.reserve(parts.iter().map(|part| part.len() as u64).sum());
        self.out.append_all(&[&[&padding[..]], parts].concat())?;
        Ok(position)
    }

    /// Keeps `bytes` in the file's metadata, under `name`.
    pub(crate) fn attach(&mut self, name: &str, bytes: Vec<u8>) {
        self.format.attach(name, bytes);
    }

    /// Makes `bytes` the next global buffer. The first is number 1.
    pub(crate) fn add_global_buffer(&mut self, bytes: Vec<u8>) {
        self.format.add_global_buffer(bytes);
    }

    /// Sets a key of the schema's metadata.
    pub(crate) fn set_metadata(&mut self, key: String, value: String) {
        self.format.set_metadata(key, value.into());
    }

    /// The bytes written so far.
    pub(crate) fn position(&self) -> u64 {
        self.out.position()
    }

    /// Writes everything. What remains is to finish the returned file, which syncs it.
    pub(crate) fn close(mut self) -> Result<Writer> {
        self.flush()?;
        self.drain()?;
        self.out.append_all(&self.format.finish()?)?;
        Ok(self.out)
    }
}
