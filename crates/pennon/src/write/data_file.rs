//! Writing one data file. Pages are encoded on the pool while the caller takes in more rows and
//! writes out the pages that are done.

use arrow_array::RecordBatch;
use pennon_format::{EncodedPages, FileWriter, PageJob, Schema, WriterOptions};
use pennon_store::{Store, Writer};

use super::Uncommitted;
use crate::{
    FileVersion, Result,
    blob::{BlobSettings, BlobWriter, folder_of},
    conform::Conformer,
    interrupt,
    manifest::{DATA, DataFile},
    pool::{Ordered, Pool},
};

/// The input that may be waiting to be encoded or written, for each file.
const IN_FLIGHT: usize = 64 << 20;
/// Larger batches are taken in by slices, so that progress and interrupts keep pace.
pub(super) const SLICE_ROWS: usize = 1 << 16;

/// How data files are written.
#[derive(Debug, Clone)]
pub(crate) struct FileSettings {
    pub version: FileVersion,
    pub max_rows: u64,
    pub max_bytes: u64,
    pub favour_size: bool,
    pub blobs: BlobSettings,
}

impl Default for FileSettings {
    fn default() -> Self {
        Self {
            version: FileVersion::default(),
            max_rows: 1 << 20,
            max_bytes: 90 << 30,
            favour_size: false,
            blobs: BlobSettings::default(),
        }
    }
}

/// Fits the batches of a stream to a schema.
pub(super) struct Intake {
    pub schema: Schema,
    conformer: Option<Conformer>,
}

impl Intake {
    pub(super) fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone(), conformer: None }
    }

    /// Refuses a stream whose schema cannot fit, even if it turns out to have no rows.
    pub(super) fn expect(&mut self, input: &arrow_schema::Schema) -> Result<&mut Conformer> {
        Ok(match &mut self.conformer {
            Some(conformer) => conformer,
            unset => unset.insert(Conformer::new(&self.schema, input)?),
        })
    }

    pub(super) fn fit(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.expect(batch.schema_ref())?.fit(batch)
    }
}

/// A Lance file being written from batches that fit its schema. Dropping it removes it.
pub(super) struct Encoding {
    jobs: Ordered<EncodedPages>,
    format: FileWriter,
    out: Writer,
    pub rows: u64,
}

impl Encoding {
    pub(super) fn new(
        store: &Store,
        path: &str,
        schema: &Schema,
        settings: &FileSettings,
    ) -> Result<Self> {
        let options =
            WriterOptions { version: settings.version, favour_size: settings.favour_size };
        let format = FileWriter::new(schema, options)?;
        Ok(Self { jobs: Ordered::new(Pool::Compute), format, out: store.create(path)?, rows: 0 })
    }

    pub(super) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        interrupt::check()?;
        self.rows += batch.num_rows() as u64;
        let jobs = self.format.push(batch)?;
        self.start(jobs)
    }

    /// Starts encoding the rows still held.
    pub(super) fn flush(&mut self) -> Result<()> {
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
            while self.jobs.weight() > IN_FLIGHT && self.jobs.len() > 2 {
                self.write_next()?;
            }
        }
        self.write_ready().map(drop)
    }

    /// Writes the pages that are encoded, and says whether those are all that were started.
    pub(super) fn write_ready(&mut self) -> Result<bool> {
        while self.jobs.is_ready() {
            self.write_next()?;
        }
        Ok(self.jobs.len() == 0)
    }

    /// Writes all pages that were started.
    pub(super) fn drain(&mut self) -> Result<()> {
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
    fn append(&mut self, parts: &[&[u8]]) -> Result<u64> {
        let (padding, position) =
            self.format.reserve(parts.iter().map(|part| part.len() as u64).sum());
        self.out.append_all(&[&[&padding[..]], parts].concat())?;
        Ok(position)
    }

    /// The bytes written so far.
    pub(super) fn position(&self) -> u64 {
        self.out.position()
    }

    /// Writes everything. What remains is to finish the returned file, which syncs it.
    pub(super) fn close(mut self) -> Result<Writer> {
        self.flush()?;
        self.drain()?;
        self.out.append_all(&self.format.finish()?)?;
        Ok(self.out)
    }
}

/// A new data file of a table.
pub(super) struct NewFile {
    pub encoding: Encoding,
    blobs: Option<BlobWriter>,
    entry: DataFile,
    written: Uncommitted,
}

impl NewFile {
    pub(super) fn create(store: &Store, schema: &Schema, settings: &FileSettings) -> Result<Self> {
        let name = format!("{}.lance", uuid::Uuid::new_v4().simple());
        let path = format!("{DATA}/{name}");
        let (blobs, schema) =
            (BlobWriter::new(store, &path, schema, &settings.blobs), schema.in_file());
        let encoding = Encoding::new(store, &path, &schema, settings)?;
        let entry =
            DataFile::new(name, schema.column_owners(settings.version), settings.version, 0);
        let mut written = Uncommitted::default();
        if blobs.is_some() {
            written.add_folder(store, folder_of(&path).into());
        }
        written.add(store, path);
        Ok(Self { encoding, blobs, entry, written })
    }

    /// Adds rows that fit the table's schema.
    pub(super) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(blobs) = &mut self.blobs else { return self.encoding.push(batch) };
        let described = blobs.write(batch, &mut |parts| self.encoding.append(parts))?;
        self.encoding.push(&described)
    }

    /// The file, still to be finished, and its entry in a manifest.
    pub(super) fn close(mut self, written: &mut Uncommitted) -> Result<(Writer, DataFile)> {
        written.merge(self.written);
        if let Some(blobs) = self.blobs {
            let (name, bytes) = blobs.finish(&mut |parts| self.encoding.append(parts))?;
            self.encoding.format.attach(name, bytes);
        }
        let out = self.encoding.close()?;
        let entry = DataFile { size: out.position(), ..self.entry };
        Ok((out, entry))
    }
}

/// Writes more columns for an existing fragment, from a row for each of its physical rows.
pub(crate) struct DataFileWriter {
    intake: Intake,
    file: NewFile,
}

impl DataFileWriter {
    /// `schema` has just the fields to write, with their ids in the table.
    pub(crate) fn new(store: &Store, schema: &Schema, settings: FileSettings) -> Result<Self> {
        Ok(Self { intake: Intake::new(schema), file: NewFile::create(store, schema, &settings)? })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.file.push(&self.intake.fit(batch)?)
    }

    /// Makes the next rows begin new pages.
    pub(crate) fn end_pages(&mut self) -> Result<()> {
        self.file.encoding.flush()
    }

    pub(crate) fn rows(&self) -> u64 {
        self.file.encoding.rows
    }

    pub(crate) fn finish(self) -> Result<(DataFile, Uncommitted)> {
        let mut written = Uncommitted::default();
        let (out, entry) = self.file.close(&mut written)?;
        out.finish()?;
        Ok((entry, written))
    }
}
