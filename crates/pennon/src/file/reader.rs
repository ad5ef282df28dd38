//! Opening Lance files: their metadata is read once, and serves every later read.

use std::sync::{Arc, Mutex};

use arrow_schema::DataType;
use pennon_format::{FileReader, Zones};
use pennon_store::{Bytes, Store, read_ranges};

use super::{descriptors::SharedFile, source::FileSource};
use crate::{
    Error, Result,
    pool::{Pool, lock},
};

/// A Lance file whose metadata has been read.
#[derive(Debug)]
pub(crate) struct OpenFile {
    pub file: SharedFile,
    pub reader: Arc<FileReader>,
    /// Of a remote file, the bytes that were read to open it. A small file is here whole.
    tail: Bytes,
    /// By column.
    zones: Arc<Mutex<Vec<ColumnZones>>>,
}

type ColumnZones = (u32, Option<Arc<Zones>>);

/// How much of a file's end to read, in the hope that all the metadata of `columns` is there.
fn tail_guess(columns: usize, remote: bool) -> u64 {
    match remote {
        true => (128 << 10) + 512 * columns as u64,
        false => (12 << 10) + 160 * columns as u64,
    }
}

/// Fails unless a data file has the rows that the manifest says.
pub(crate) fn check_rows(file: &FileReader, expected: u64) -> Result<()> {
    match file.rows() {
        rows if rows == expected => Ok(()),
        rows => Err(Error::corrupt(format!(
            "the file has {rows} rows, but the manifest says {expected}"
        ))),
    }
}

/// The number of rows that a data file says it has.
pub(crate) fn rows_in_file(store: Store, path: String) -> Result<u64> {
    Ok(OpenFile::open(SharedFile::new(store, path, None), 0, Bytes::new())?.reader.rows())
}

impl OpenFile {
    /// Opens files, each given with its number of columns. Remote ones cost one round together.
    pub(crate) fn open_all(files: Vec<(SharedFile, usize)>) -> Result<Vec<Arc<Self>>> {
        let remote: Vec<_> = files.iter().filter(|(file, _)| file.is_remote()).collect();
        let pool = if remote.is_empty() { Pool::Compute } else { Pool::Waiting };
        let handles = pool.map(&remote, |(file, _)| file.get())?;
        let ranges = handles.iter().zip(&remote).map(|(file, (_, columns))| {
            (&**file, file.size().saturating_sub(tail_guess(*columns, true))..file.size())
        });
        let mut tails = read_ranges(&ranges.collect::<Vec<_>>())?.into_iter();
        let files = files.into_iter().map(|(file, columns)| {
            // A file without its tail at hand reads it.
            let tail = file.is_remote().then(|| tails.next()).flatten().unwrap_or_default();
            (file, columns, tail)
        });
        let open = |(file, columns, tail)| Self::open(file, columns, tail).map(Arc::new);
        // Waking a thread costs more than opening a few files.
        if files.len() <= 4 { files.map(open).collect() } else { pool.map(files, open) }
    }

    fn open(file: SharedFile, columns: usize, tail: Bytes) -> Result<Self> {
        let handle = file.get()?;
        let (size, guess) = (handle.size(), tail_guess(columns, file.is_remote()));
        let reader = FileReader::open(&FileSource::new(handle).with_tail(&tail), size, guess)
            .map_err(|error| Error::from(error).within(file.location()))?;
        Ok(Self { file, reader: Arc::new(reader), tail, zones: Arc::default() })
    }

    /// The same file, with all that is known of it, for whoever opened `store`.
    pub(crate) fn through(&self, store: &Store) -> Self {
        let Self { file, reader, tail, zones } = self;
        let (reader, tail, zones) = (reader.clone(), tail.clone(), zones.clone());
        Self { file: file.through(store, reader.size()), reader, tail, zones }
    }

    /// Names this file in an error.
    #[cold]
    pub(crate) fn blame(&self, error: impl Into<Error>) -> Error {
        error.into().within(self.file.location())
    }

    pub(crate) fn source<'a>(&self) -> Result<FileSource<'a>> {
        Ok(FileSource::new(self.file.get()?).with_tail(&self.tail))
    }

    /// The statistics of a column, if they have been read before.
    pub(crate) fn known_zones(&self, column: u32) -> Option<Option<Arc<Zones>>> {
        lock(&self.zones).iter().find(|(known, _)| *known == column).map(|(_, zones)| zones.clone())
    }

    pub(crate) fn read_zones(
        &self,
        source: &FileSource,
        column: u32,
        data_type: &DataType,
    ) -> Result<()> {
        let zones = self.reader.zones(source, column, data_type).map_err(|e| self.blame(e))?;
        lock(&self.zones).push((column, zones.map(Arc::new)));
        Ok(())
    }

    /// Heap bytes held now.
    pub(crate) fn memory(&self) -> usize {
        let zones = lock(&self.zones);
        let zones: usize = zones.iter().flat_map(|(_, zones)| zones).map(|it| it.memory()).sum();
        self.reader.memory() + self.tail.len() + zones
    }
}
