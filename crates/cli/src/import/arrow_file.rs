//! One Arrow IPC file or stream.

use std::io::{BufReader, Read};

use arrow_array::RecordBatchReader;
use arrow_ipc::{
    Endianness,
    reader::{FileReader, StreamReader},
};
use pennon::{Error, ErrorKind, Result};
use pennon_format::Sizes;

use super::{Stream, columnar::unreadable, source::Source};

/// No schema is this long, so that many bytes are not read to find out.
const LONGEST_SCHEMA: u32 = 64 << 20;

/// The byte order that a stream declares, if the source begins with a schema. Streams from before
/// Arrow 0.15 have no marker in front of its length.
pub(super) fn byte_order(source: &Source) -> Option<Endianness> {
    let mut input = source.open(false).ok()?;
    let mut word = || {
        let mut bytes = [0; 4];
        input.read_exact(&mut bytes).ok().map(|()| u32::from_le_bytes(bytes))
    };
    let length = word().filter(|first| *first != u32::MAX).or_else(word)?;
    let mut message = Vec::new();
    (length <= LONGEST_SCHEMA)
        .then(|| input.take(length.into()).read_to_end(&mut message))?
        .ok()?;
    Some(arrow_ipc::root_as_message(&message).ok()?.header_as_schema()?.endianness())
}

pub(super) fn open(source: &Source) -> Result<Stream> {
    let failed = |error| unreadable("Arrow", error);
    let reader: Box<dyn RecordBatchReader + Send> = if source.start()?.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(source.file()?, None).map_err(failed)?)
    } else if byte_order(source) == Some(Endianness::Big) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "big-endian Arrow is not supported; pyarrow converts it when it reads and rewrites it",
        ));
    } else {
        Box::new(StreamReader::try_new(BufReader::new(source.open(false)?), None).map_err(failed)?)
    };
    let (schema, progress) = (reader.schema(), source.progress().clone());
    let mut unreported = source.size();
    let batches = reader.map(move |batch| {
        let batch = batch.map_err(failed)?;
        // Only a guess, as the file may be compressed.
        let read = unreported.min(Sizes::of(&batch).bytes(0..batch.num_rows()));
        unreported -= read;
        progress.inc(read);
        Ok(batch)
    });
    Ok(Stream { schema, batches: Box::new(batches) })
}
