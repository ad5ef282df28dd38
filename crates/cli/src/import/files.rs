//! Any files as a table of path, size and content. The content is streamed into a blob column.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, cast::AsArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pennon::{BlobBuilder, Dataset, Projection, Result};

use super::{source::Source, stream::Stream};
use crate::{failure::invalid, terminal::note};

const BATCH_FILES: usize = 1024;

/// Puts as much of the way to the folder before its files' paths as makes them new to the table.
pub(super) fn keep_apart(sources: &mut [Source], table: &Dataset) -> Result<()> {
    let Some(folder) = sources[0].folder().filter(|_| sources[0].in_folder) else { return Ok(()) };
    let Ok(batches) = table.scan().project(Projection::columns(["path"])).batches() else {
        return Ok(());
    };
    let new: HashSet<_> = sources.iter().map(path_of).collect::<Result<_>>()?;
    // The shortest first: none, the folder's name, that with its parent's, and so on.
    let mut starts: Vec<_> =
        folder.ancestors().filter_map(|above| folder.strip_prefix(above).ok()).collect();
    for batch in batches {
        let paths = arrow_cast::cast(batch?.column(0), &DataType::Utf8View)?;
        for taken in paths.as_string_view().iter().flatten().map(Path::new) {
            let rest = |start: &Path| taken.strip_prefix(start).ok()?.to_str();
            starts.retain(|start| rest(start).is_none_or(|rest| !new.contains(rest)));
        }
    }
    if let Some(start) = starts.first().filter(|start| !start.as_os_str().is_empty()) {
        let shown = start.display();
        note(format_args!("the table has some of these paths, so the new ones begin {shown}/"));
        sources.iter_mut().for_each(|source| source.relative = start.join(&source.relative));
    }
    Ok(())
}

fn path_of(source: &Source) -> Result<String> {
    match source.relative.to_str() {
        Some(path) => Ok(path.replace(std::path::MAIN_SEPARATOR, "/")),
        None => Err(invalid(format!("{source}: the name is not UTF-8; rename the file"))),
    }
}

pub(super) fn read(sources: Vec<Source>) -> Stream {
    let schema = Arc::new(Schema::new(vec![
        Field::new("path", DataType::Utf8, true),
        Field::new("size", DataType::Int64, true),
        pennon::blob_field("content"),
    ]));
    let (batch_schema, mut sources) = (schema.clone(), sources.into_iter());
    let batches = std::iter::from_fn(move || {
        let files: Vec<Source> = sources.by_ref().take(BATCH_FILES).collect();
        (!files.is_empty()).then(|| batch(&batch_schema, files))
    });
    Stream { schema, batches: Box::new(batches) }
}

fn batch(schema: &SchemaRef, files: Vec<Source>) -> Result<RecordBatch> {
    let paths = StringArray::from(files.iter().map(path_of).collect::<Result<Vec<_>>>()?);
    let sizes = Int64Array::from_iter_values(files.iter().map(|source| source.size() as i64));
    let mut contents = BlobBuilder::default();
    for source in files {
        contents.push_reader(LazyFile { source, file: None, read: 0, ended: false });
    }
    let columns: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(sizes), contents.finish()];
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

/// A file that is open only while it is being read, as a batch has more than may be open.
struct LazyFile {
    source: Source,
    file: Option<File>,
    read: u64,
    ended: bool,
}

impl LazyFile {
    fn read_on(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.take().map_or_else(|| self.source.file(), Ok)?;
        let read = file.read(into)?;
        self.read += read as u64;
        self.source.progress().inc(read as u64);
        self.ended = read == 0;
        self.file = (!self.ended).then_some(file);
        if self.read > self.source.size() || (self.ended && self.read < self.source.size()) {
            return Err(io::Error::other("the file changed size during the import"));
        }
        Ok(read)
    }
}

impl Read for LazyFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.ended || into.is_empty() {
            return Ok(0);
        }
        self.read_on(into).map_err(|error| io::Error::other(format!("{}: {error}", self.source)))
    }
}
