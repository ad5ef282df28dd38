//! Writing one data file of a table: rows are fitted to its schema, and their blobs stored.

use arrow_array::RecordBatch;
use pennon_format::{Schema, WriterOptions};
use pennon_store::{Store, Writer};

use crate::{
    FileVersion, Result,
    blob::{BlobSettings, BlobWriter, folder_of},
    conform::Conformer,
    file::{LanceFileWriter, Uncommitted},
    manifest::{DATA, DataFile},
};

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

/// A new data file of a table.
pub(super) struct NewFile {
    pub out: LanceFileWriter,
    blobs: Option<BlobWriter>,
    pub entry: DataFile,
    written: Uncommitted,
}

impl NewFile {
    pub(super) fn create(store: &Store, schema: &Schema, settings: &FileSettings) -> Result<Self> {
        let name = format!("{}.lance", uuid::Uuid::new_v4().simple());
        let path = format!("{DATA}/{name}");
        let (blobs, schema) =
            (BlobWriter::new(store, &path, schema, &settings.blobs), schema.in_file());
        let options =
            WriterOptions { version: settings.version, favour_size: settings.favour_size };
        let out = LanceFileWriter::new(store, &path, &schema, options)?;
        let entry =
            DataFile::new(name, schema.column_owners(settings.version), settings.version, 0);
        let mut written = Uncommitted::default();
        if blobs.is_some() {
            written.add_folder(store, folder_of(&path).into());
        }
        written.add(store, path);
        Ok(Self { out, blobs, entry, written })
    }

    /// Adds rows that fit the table's schema.
    pub(super) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(blobs) = &mut self.blobs else { return self.out.push(batch) };
        let described = blobs.write(batch, &mut |parts| self.out.append(parts))?;
        self.out.push(&described)
    }

    /// The file, still to be finished, and its entry in a manifest.
    pub(super) fn close(mut self, written: &mut Uncommitted) -> Result<(Writer, DataFile)> {
        written.merge(self.written);
        if let Some(blobs) = self.blobs {
            let (name, bytes) = blobs.finish(&mut |parts| self.out.append(parts))?;
            self.out.attach(name, bytes);
        }
        let out = self.out.close()?;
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
        self.file.out.flush()
    }

    pub(crate) fn rows(&self) -> u64 {
        self.file.out.rows
    }

    pub(crate) fn finish(self) -> Result<(DataFile, Uncommitted)> {
        let mut written = Uncommitted::default();
        let (out, entry) = self.file.close(&mut written)?;
        out.finish()?;
        Ok((entry, written))
    }
}
