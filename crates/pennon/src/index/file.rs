//! Reading the Lance files of a segment.

use std::{str::FromStr, sync::Arc};

use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, cast::AsArray};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use pennon_expr::Values;
use pennon_format::{Column, Decoder, Field, Rows, Schema};
use serde::de::DeserializeOwned;

use super::segment::Reach;
use crate::{
    Error, ErrorKind, Result,
    error::check_count,
    file::{self, FileSource, OpenFile, SharedFile},
    pool::{self, Pool},
};

/// No column that is read whole is stored in so few bytes, and a file that claims so is not believed.
const MOST_ROWS_PER_BYTE: u64 = 64;

pub(super) struct SegmentFile {
    open: Arc<OpenFile>,
    schema: Schema,
}

/// A top-level field of a [`SegmentFile`].
pub(super) struct FileColumn {
    field: Field,
    pub data_type: DataType,
    column: Column,
}

impl FileColumn {
    pub(super) fn stored_bytes(&self) -> u64 {
        self.column.stored_bytes()
    }
}

impl SegmentFile {
    /// Files on an object store are opened in one round.
    pub(super) fn open_all(reach: Reach, names: &[&str]) -> Result<Vec<Self>> {
        let Reach { snapshot, index } = reach;
        let locate = |name: &&str| {
            let (store, path) = snapshot.root.index_file(&snapshot.manifest, index, name)?;
            let listed = index.files.iter().find(|file| file.path == *name && file.size > 0);
            Ok((SharedFile::new(store, path, listed.map(|file| file.size)), 8))
        };
        let with_schema = |open: Arc<OpenFile>| {
            Ok(Self { schema: open.reader.schema().map_err(|error| open.blame(error))?, open })
        };
        let files = OpenFile::open_all(names.iter().map(locate).collect::<Result<_>>()?)?;
        files.into_iter().map(with_schema).collect()
    }

    pub(super) fn open(reach: Reach, name: &str) -> Result<Self> {
        Ok(Self::open_all(reach, &[name])?.remove(0))
    }

    pub(super) fn rows(&self) -> u64 {
        self.open.reader.rows()
    }

    /// Whether Pennon wrote it.
    pub(super) fn is_sealed(&self) -> bool {
        self.open.reader.is_sealed()
    }

    /// Whether its zones may count live rows where they should count all, as those of pylance
    /// before 1.0 do. Nothing marks the mend, but a bitmap of nulls came later. Such a file is right
    /// for a fragment whose last zone ends where it does, since that had no deleted rows.
    pub(super) fn may_misplace_zones(&self) -> bool {
        !self.is_sealed() && !self.schema.metadata.contains_key("null_bitmap")
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.schema.field(name).is_some()
    }

    pub(super) fn is_remote(&self) -> bool {
        self.open.file.is_remote()
    }

    /// The threads for work that reads it.
    pub(super) fn pool(&self) -> Pool {
        if self.is_remote() { Pool::Waiting } else { Pool::Compute }
    }

    pub(super) fn memory(&self) -> usize {
        1024 + self.open.memory()
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        self.open.blame(error)
    }

    pub(super) fn corrupt(&self, message: impl Into<String>) -> Error {
        self.open.blame(Error::corrupt(message))
    }

    /// A value of the file's own metadata.
    pub(super) fn key<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |bytes: &Vec<u8>| {
            let text = String::from_utf8_lossy(bytes);
            text.parse().map_err(|_| self.corrupt(format!("{name} cannot be {text:?}")))
        };
        self.schema.metadata.get(name).map(parse).transpose()
    }

    /// What `text`, which the file has under `name`, says in JSON.
    pub(super) fn json<T: DeserializeOwned>(&self, name: &str, text: &[u8]) -> Result<T> {
        serde_json::from_slice(text).map_err(|error| self.corrupt(format!("{name}: {error}")))
    }

    /// A value of its metadata that it must have, and that is JSON.
    pub(super) fn json_key<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let lacking = || Error::unsupported(format!("it lacks the key {name}"));
        self.json(name, self.schema.metadata.get(name).ok_or_else(lacking)?)
    }

    /// The global buffer whose number is the value of the key `name`.
    pub(super) fn buffer(&self, reach: Reach, name: &str) -> Result<Option<Vec<u8>>> {
        self.key(name)?.map(|number| self.global_buffer(reach, number)).transpose()
    }

    pub(super) fn global_buffer(&self, reach: Reach, number: u32) -> Result<Vec<u8>> {
        let bytes = self.open.reader.global_buffer(&self.source(reach)?, number as _);
        bytes.map_err(|error| self.open.blame(error))
    }

    pub(super) fn location(&self) -> String {
        self.open.file.location()
    }

    pub(super) fn column(&self, name: &str) -> Result<FileColumn> {
        let missing = || self.corrupt(format!("the file has no column {name:?}"));
        let field = self.schema.field(name).ok_or_else(missing)?.clone();
        let owners = self.schema.column_owners(self.open.reader.version());
        let column_of = |id| (0..).zip(&owners).find(|(_, owner)| **owner == id).map(|(at, _)| at);
        let column = self.open.reader.column(&field, &column_of);
        let column = column.map_err(|error| self.open.blame(error))?;
        Ok(FileColumn { data_type: field.stored_type()?, field, column })
    }

    /// A column that must be of one type.
    pub(super) fn column_of(&self, name: &str, data_type: &DataType) -> Result<FileColumn> {
        match self.column(name)? {
            column if column.data_type == *data_type => Ok(column),
            _ => Err(self.corrupt(format!("column {name:?} is not of {data_type}"))),
        }
    }

    /// A column of numbers, or of lists of them, like `field` but for what the items are called.
    pub(super) fn numbers_like(&self, field: &arrow_schema::Field) -> Result<FileColumn> {
        let (column, name) = (self.column(field.name())?, field.name());
        let is_alike = match (&column.data_type, field.data_type()) {
            (DataType::List(a), DataType::List(b)) => a.data_type() == b.data_type(),
            (DataType::FixedSizeList(a, m), DataType::FixedSizeList(b, n)) => {
                (a.data_type(), m) == (b.data_type(), n)
            }
            (a, b) => a == b,
        };
        let other =
            || Error::unsupported(format!("its column {name:?} is not of {}", field.data_type()));
        if is_alike { Ok(column) } else { Err(other()) }
    }

    /// A column that must hold values of a table's column of `data_type`.
    pub(super) fn column_like(&self, name: &str, data_type: &DataType) -> Result<FileColumn> {
        match self.column(name)? {
            column if Values::can_search(data_type, &column.data_type) => Ok(column),
            FileColumn { data_type: own, .. } => Err(Error::unsupported(format!(
                "it holds values of {own}, and the column those of {data_type}"
            ))),
        }
    }

    /// Through the caller's own opening of the table, whoever loaded the segment.
    fn source<'a>(&self, Reach { snapshot, index }: Reach) -> Result<FileSource<'a>> {
        if self.open.file.is_opened_with(&snapshot.root.store) {
            return self.open.source();
        }
        let (store, _) = snapshot.root.index_file(&snapshot.manifest, index, "any")?;
        self.open.through(&store).source()
    }

    /// For each of `pieces`, an array of each column. An object store is asked for all together.
    pub(super) fn read<const N: usize>(
        &self,
        reach: Reach,
        columns: [&FileColumn; N],
        pieces: &[Rows],
    ) -> Result<Vec<[ArrayRef; N]>> {
        let each = self.read_columns(reach, &columns, pieces)?.into_iter();
        Ok(each.map(|arrays| arrays.try_into().expect("one for each column")).collect())
    }

    /// The same for any number of columns.
    pub(super) fn read_columns(
        &self,
        reach: Reach,
        columns: &[&FileColumn],
        pieces: &[Rows],
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let (mut sources, mut wanted) = ([self.source(reach)?], [Vec::new()]);
        while self.is_remote() {
            for (column, rows) in columns.iter().flat_map(|it| pieces.iter().map(move |p| (it, p)))
            {
                let planned = column.column.plan(&sources[0], rows, &mut wanted[0]);
                planned.map_err(|error| self.open.blame(error))?;
            }
            if !file::fetch(&mut sources, &mut wanted)? {
                break;
            }
        }
        let decode = |rows: &Rows| {
            let count = match rows {
                Rows::Range(rows) => (rows.end - rows.start) as usize,
                Rows::Picked(rows) => rows.len(),
            };
            let one = |FileColumn { field, data_type, column }: &FileColumn| {
                let mut decoder = Decoder::new(field, data_type, count)?;
                decoder.read(column, &sources[0], rows)?;
                let array = decoder.finish()?;
                check_count("a column", array.len() as u64, count as u64).map(|()| array)
            };
            let arrays = columns.iter().copied().map(one).collect::<Result<Vec<_>>>();
            arrays.map_err(|error| self.open.blame(error))
        };
        // Waking a thread costs more than decoding a few pieces.
        if pieces.len() <= 4 {
            pieces.iter().map(decode).collect()
        } else {
            pool::map(pieces, decode)
        }
    }

    /// Its rows, unless they are more than its size allows.
    pub(super) fn believable_rows(&self) -> Result<u64> {
        let most = self.open.reader.size().saturating_mul(MOST_ROWS_PER_BYTE);
        let too_many = || self.corrupt("it claims more rows than it can hold");
        Some(self.rows()).filter(|rows| *rows <= most).ok_or_else(too_many)
    }

    /// Whole columns, which have fewer rows than 32 bits count.
    pub(super) fn read_all<const N: usize>(
        &self,
        reach: Reach,
        columns: [&FileColumn; N],
    ) -> Result<[ArrayRef; N]> {
        let too_large = || Error::unsupported("it is too large to load");
        if !self.believable_rows().is_ok_and(|rows| rows <= u32::MAX.into()) {
            return Err(too_large());
        }
        match self.read(reach, columns, &[Rows::Range(0..self.rows())]) {
            Err(error) if error.kind() == ErrorKind::Overflow => Err(too_large()),
            read => Ok(read?.remove(0)),
        }
    }

    /// The values of an array that was read from a [`column_of`](Self::column_of) their type.
    pub(super) fn numbers<T: ArrowPrimitiveType>(
        &self,
        array: &ArrayRef,
    ) -> Result<ScalarBuffer<T::Native>> {
        match array.null_count() {
            0 => Ok(array.as_primitive::<T>().values().clone()),
            _ => Err(self.corrupt("a column of numbers has nulls")),
        }
    }
}
