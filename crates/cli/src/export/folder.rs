//! A blob column as a folder, with a file for each row.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Component, Path},
};

use arrow_array::{Array, cast::AsArray, types::UInt64Type};
use arrow_schema::DataType;
use pennon::{BlobFile, Dataset, Error, Projection, ROW_ADDRESS, Result, RowKeys, Scan};

use super::replace::folder_of;
use crate::{
    blob_copy::copy_blob,
    failure::invalid,
    interrupt, retype,
    table::column_index,
    terminal::{Progress, count, note},
};

/// The rows whose blobs are looked up together.
const BATCH_ROWS: usize = 256;
/// Blobs up to this size are also fetched together.
const SMALL_BYTES: u64 = 256 << 10;

/// The blob column to write, and the column that names the files, if any does.
pub(super) struct Layout {
    blobs: String,
    names: Option<String>,
}

impl Layout {
    /// `columns` are those chosen with `--columns`.
    pub fn choose(dataset: &Dataset, columns: &[String], names: Option<&String>) -> Result<Self> {
        let schema = dataset.schema();
        let fields = schema.fields();
        let all = fields.iter().filter(|field| pennon::is_blob_field(field));
        let blobs = match (columns, &all.map(|field| field.name()).collect::<Vec<_>>()[..]) {
            ([chosen], _) | ([], &[chosen]) => chosen.clone(),
            _ => return Err(invalid("a folder takes one blob column; name it with --columns")),
        };
        let path = fields.find("path").map(|(_, field)| field);
        let path = path.filter(|field| retype::expanded(field.data_type().clone()).is_string());
        let own = names.filter(|name| *name != ROW_ADDRESS);
        own.map(|name| column_index("--name-column", name, fields)).transpose()?;
        Ok(Self { blobs, names: names.or(path.map(|field| field.name())).cloned() })
    }

    /// Makes `folder` whole or not at all, and returns the number of files.
    pub fn write(
        &self,
        dataset: &Dataset,
        rows: Scan,
        folder: &Path,
        progress: &Progress,
    ) -> Result<u64> {
        let failed = |error: io::Error| Error::from(error).within(folder.display());
        if folder.symlink_metadata().is_ok() && folder.read_dir().map_err(failed)?.next().is_some()
        {
            return Err(invalid(format!("{} is not empty; name a new folder", folder.display())));
        }
        dataset.take_blobs(&self.blobs, RowKeys::Addresses(&[]))?;
        interrupt::defer();
        let draft = tempfile::Builder::new().prefix(".pennon-").tempdir_in(folder_of(folder));
        let draft = draft.map_err(failed)?;
        // The draft itself is private, and the folder should get the usual permissions.
        let inner = draft.path().join("files");
        fs::create_dir(&inner).map_err(failed)?;
        let columns = Projection::columns(&self.names).with_row_address();
        let (mut row, mut written) = (0u64, 0);
        for batch in rows.project(columns).batch_size(BATCH_ROWS).batches()? {
            let batch = batch?;
            let addresses = batch[ROW_ADDRESS].as_primitive::<UInt64Type>().values();
            let files = dataset.take_blobs(&self.blobs, RowKeys::Addresses(addresses))?;
            let names =
                self.names.as_ref().map(|_| arrow_cast::cast(batch.column(0), &DataType::Utf8));
            let (names, mut small) = (names.transpose()?, small_blobs(&files)?.into_iter());
            for (at, file) in files.into_iter().enumerate() {
                let index = row + at as u64;
                let Some(mut file) = file else { continue };
                let name = match &names {
                    Some(names) if names.is_null(at) => String::new(),
                    Some(names) => names.as_string::<i32>().value(at).into(),
                    None => index.to_string(),
                };
                let in_row = |error: Error| error.within(format_args!("row {index}, {name:?}"));
                let mut target = create(&inner, &name).map_err(in_row)?;
                match file.size()? {
                    ..=SMALL_BYTES => target.write_all(&small.next().unwrap_or_default())?,
                    size => copy_blob(&mut file, &mut target, size, None)?,
                }
                written += 1;
            }
            row += batch.num_rows() as u64;
            progress.0.set_position(row);
        }
        fs::rename(&inner, folder).map_err(failed)?;
        if written < row {
            note(format_args!("{} had a null blob, and got no file", count(row - written, "row")));
        }
        Ok(written)
    }
}

/// The bytes of the small ones among `files`, in order.
fn small_blobs(files: &[Option<BlobFile>]) -> Result<Vec<Vec<u8>>> {
    let present: Vec<_> = files.iter().flatten().collect();
    let sizes = present.iter().zip(BlobFile::sizes(&present)?);
    let small: Vec<_> = sizes.filter(|(_, size)| *size <= SMALL_BYTES).map(|(it, _)| *it).collect();
    Ok(BlobFile::read_many(&small)?.into_iter().map(Vec::from).collect())
}

/// A new file below `folder`. The name is the table's, and so may be anything.
fn create(folder: &Path, name: &str) -> Result<File> {
    const CURE: &str = "choose other names with --name-column, such as _rowaddr";
    let parts = || Path::new(name).components();
    if !parts().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        || !matches!(parts().next_back(), Some(Component::Normal(_)))
    {
        return Err(invalid(format!("this does not name a file inside the folder; {CURE}")));
    }
    let path = folder.join(name);
    let made = fs::create_dir_all(folder_of(&path)).and_then(|()| File::create_new(&path));
    made.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => {
            invalid(format!("an earlier row has taken this name; {CURE}"))
        }
        _ => error.into(),
    })
}
