//! Writing one file, in the form that a table's data files have.

use std::collections::{BTreeMap, HashMap};

use arrow_array::RecordBatch;
use pennon_format::{Schema, WriterOptions};
use pennon_store::Store;

use super::folder::Destination;
use crate::{
    Error, FileVersion, Result,
    blob::{BlobSettings, BlobWriter},
    conform::{
        Conformer,
        categories::{self, Guard},
    },
    file::LanceFileWriter,
};

/// Larger batches are taken in by slices, so that interrupts keep pace.
const SLICE_ROWS: usize = 1 << 16;

/// Writes one Lance file. It appears, in place of any other, only when it is finished.
pub struct FileWriter {
    destination: Destination,
    version: FileVersion,
    schema: Option<Schema>,
    /// Whether the first batch gives the order of any categories.
    takes_order: bool,
    /// From the first rows on.
    open: Option<Open>,
    metadata: BTreeMap<String, String>,
    globals: Vec<Vec<u8>>,
    /// Rows were lost on their way to storage, so the file must never be finished.
    has_failed: bool,
}

/// What [`FileWriter::finish`] made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct WrittenFile {
    pub rows: u64,
    pub bytes: u64,
}

struct Open {
    guard: Guard,
    conformer: Conformer,
    blobs: Option<BlobWriter>,
    out: LanceFileWriter,
}

impl FileWriter {
    /// Without a `schema`, the file has that of the first batch.
    pub fn create(
        uri: &str,
        schema: Option<&arrow_schema::Schema>,
        version: FileVersion,
        storage_options: &HashMap<String, String>,
    ) -> Result<Self> {
        let destination = Destination::at(Store::open(uri, &storage_options.iter().collect())?)?;
        let takes_order = schema.is_none_or(|given| categories::are_declared(given.fields()));
        let schema = schema.map(|given| Schema::of_single_file(given, version)).transpose()?;
        let (open, metadata, globals, has_failed) = Default::default();
        Ok(Self { destination, version, schema, takes_order, open, metadata, globals, has_failed })
    }

    /// Adds rows, converted as an append converts them. A batch that does not fit is refused whole.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check()?;
        let open = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(self.begin(Some(batch))?),
        };
        open.guard.check(batch)?;
        let (batch, rows) = (open.conformer.fit(batch)?, batch.num_rows());
        let slice = |start| batch.slice(start, SLICE_ROWS.min(rows - start));
        let written = (0..rows).step_by(SLICE_ROWS).try_for_each(|start| open.push(&slice(start)));
        self.has_failed = written.is_err();
        written
    }

    /// Sets a key of the schema's metadata.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Keeps `bytes` in the file, and returns their number, from 1.
    pub fn add_global_buffer(&mut self, bytes: Vec<u8>) -> u32 {
        self.globals.push(bytes);
        self.globals.len() as u32
    }

    /// Completes the file, durably. Dropping the writer instead leaves nothing behind.
    pub fn finish(mut self) -> Result<WrittenFile> {
        self.check()?;
        let Open { blobs, mut out, .. } = self.open.take().map_or_else(|| self.begin(None), Ok)?;
        if let Some(blobs) = blobs {
            let (name, bytes) = blobs.finish(&mut |parts| out.append(parts))?;
            out.attach(name, bytes);
        }
        self.metadata.into_iter().for_each(|(key, value)| out.set_metadata(key, value));
        self.globals.into_iter().for_each(|bytes| out.add_global_buffer(bytes));
        Ok(WrittenFile { rows: out.rows, bytes: self.destination.publish(out.close()?)? })
    }

    fn check(&self) -> Result<()> {
        match self.has_failed {
            true => Err(Error::invalid("an earlier write to this file failed; begin it again")),
            false => Ok(()),
        }
    }

    fn begin(&self, first: Option<&RecordBatch>) -> Result<Open> {
        let mut schema = match (&self.schema, first) {
            (Some(schema), _) => schema.clone(),
            (None, Some(first)) => Schema::of_single_file(first.schema_ref(), self.version)?,
            (None, None) => return Err(Error::invalid("a file without rows needs a schema")),
        };
        if let Some(first) = first.filter(|_| self.takes_order) {
            categories::record(&mut schema, first)?;
        }
        let Destination { folder, draft, .. } = &self.destination;
        let options = WriterOptions { version: self.version, favour_size: false };
        Ok(Open {
            guard: Guard::new(&schema)?,
            conformer: Conformer::new(&schema, &schema.to_arrow()?)?,
            blobs: BlobWriter::new(folder, draft, &inlined(&schema), &BlobSettings::default()),
            out: LanceFileWriter::new(folder, draft, &schema.in_file(), options)?,
        })
    }
}

impl Open {
    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(blobs) = &mut self.blobs else { return self.out.push(batch) };
        let described = blobs.write(batch, &mut |parts| self.out.append(parts))?;
        self.out.push(&described)
    }
}

/// `schema` with blobs of any size kept in the file itself.
fn inlined(schema: &Schema) -> Schema {
    let mut inlined = schema.clone();
    for blob in schema.walk().filter(|field| field.is_blob_v2()) {
        let limit = |name| (format!("lance-encoding:blob-{name}-size-threshold"), u64::MAX);
        let limits = ["inline", "dedicated"].map(limit).map(|(key, n)| (key, n.to_string().into()));
        inlined
            .field_by_id_mut(blob.id)
            .into_iter()
            .for_each(|it| it.metadata.extend(limits.clone()));
    }
    inlined
}
