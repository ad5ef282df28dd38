//! One Arrow IPC file or stream.
//!
//! Arrow's decoder is handed one message at a time. Its whole readers would misread a big-endian
//! stream, and refuse a file whose footer is of a later version than its messages.

use std::{
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::{
    Block, Endianness, Message, MessageHeader, MetadataVersion,
    convert::try_fb_to_schema,
    reader::{FileDecoder, read_footer_length},
    root_as_footer, root_as_message,
};
use arrow_schema::SchemaRef;
use pennon::{Error, Result};

use super::{big_endian::Widths, columnar::unreadable, source::Source, stream::Stream};

/// No message's head is this long, so that many bytes are not read to find out.
const LONGEST_HEAD: u32 = 256 << 20;
/// What is set aside for a body on the word of its head alone.
const TRUSTED_LENGTH: u64 = 64 << 20;
/// Before Arrow 0.15 a head began with its length, without this.
const MARKER: [u8; 4] = [0xff; 4];

fn failed(error: impl std::fmt::Display) -> Error {
    unreadable("Arrow", error)
}

fn read_more(input: &mut impl Read, length: u64, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.reserve(length.min(TRUSTED_LENGTH) as usize);
    match input.take(length).read_to_end(bytes)? as u64 == length {
        true => Ok(()),
        false => Err(failed("it is cut short")),
    }
}

/// The next message's head, after the marker and its length. `None` at the end of a stream.
fn read_head(input: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut head = Vec::new();
    read_more(input, 4, &mut head)?;
    match head == MARKER {
        true => read_more(input, 4, &mut head)?,
        false => drop(head.splice(..0, MARKER)),
    }
    match u32::from_le_bytes([head[4], head[5], head[6], head[7]]) {
        0 => Ok(None),
        length @ ..=LONGEST_HEAD => read_more(input, length.into(), &mut head).map(|()| Some(head)),
        _ => Err(failed("a message is too long")),
    }
}

fn message(head: &[u8]) -> Result<Message<'_>> {
    root_as_message(&head[8..]).map_err(failed)
}

/// Whether the source begins with a stream's schema.
pub(super) fn is_stream(source: &Source) -> bool {
    let head = source.open(false).and_then(|input| read_head(&mut BufReader::new(input)));
    matches!(head, Ok(Some(head)) if message(&head).is_ok_and(|it| it.header_as_schema().is_some()))
}

enum Messages {
    Stream(BufReader<Box<dyn Read + Send>>),
    /// With the places of its messages.
    File(BufReader<std::fs::File>, std::vec::IntoIter<Block>),
}

/// A message, and where its body begins.
fn read_message(input: &mut impl BufRead) -> Result<Option<(Vec<u8>, usize)>> {
    let Some(mut bytes) = read_head(input)? else { return Ok(None) };
    let (start, length) = (bytes.len(), message(&bytes)?.bodyLength());
    read_more(input, length.try_into().map_err(failed)?, &mut bytes)?;
    Ok(Some((bytes, start)))
}

impl Messages {
    fn next(&mut self) -> Result<Option<(Vec<u8>, usize)>> {
        match self {
            Self::Stream(input) => read_message(input),
            Self::File(input, blocks) => {
                let Some(block) = blocks.next() else { return Ok(None) };
                input.seek(SeekFrom::Start(block.offset().try_into().map_err(failed)?))?;
                read_message(input)?.map(Some).ok_or_else(|| failed("a batch is missing"))
            }
        }
    }
}

fn read_footer(input: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let mut tail = [0; 10];
    input.seek(SeekFrom::End(-10))?;
    input.read_exact(&mut tail)?;
    let length = read_footer_length(tail).map_err(io::Error::other)?;
    input.seek(SeekFrom::End(-10 - length as i64))?;
    let mut footer = vec![0; length];
    input.read_exact(&mut footer).map(|()| footer)
}

/// The schema that `find` finds in `bytes`, and if it is big-endian, the widths of its numbers.
fn read_schema(
    mut bytes: Vec<u8>,
    find: fn(&[u8]) -> Option<arrow_ipc::Schema<'_>>,
) -> Result<(SchemaRef, Option<Widths>)> {
    let missing = || failed("it has no schema");
    let stored = find(&bytes).ok_or_else(missing)?;
    let is_big = stored.endianness() == Endianness::Big;
    if is_big {
        // Arrow refuses the decimals of a schema that says so.
        let slot = stored._tab.vtable().get(arrow_ipc::Schema::VT_ENDIANNESS);
        let at = stored._tab.loc() + usize::from(slot);
        bytes[at] = 0;
    }
    let stored = find(&bytes).ok_or_else(missing)?;
    let schema = try_fb_to_schema(stored).map_err(failed)?;
    let widths = is_big.then(|| Widths::of(stored, &schema)).transpose()?;
    Ok((Arc::new(schema), widths))
}

pub(super) fn open(source: &Source) -> Result<Stream> {
    let (mut input, (schema, widths)) = if source.start()?.starts_with(b"ARROW1") {
        let mut input = BufReader::new(source.file()?);
        let bytes = read_footer(&mut input).map_err(failed)?;
        let footer = root_as_footer(&bytes).map_err(failed)?;
        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches());
        let blocks: Vec<Block> = blocks.flatten().copied().collect();
        let schema = read_schema(bytes, |bytes| root_as_footer(bytes).ok()?.schema())?;
        (Messages::File(input, blocks.into_iter()), schema)
    } else {
        let mut input = BufReader::new(source.open(false)?);
        let head = read_head(&mut input)?.and_then(|head| Some(head.get(8..)?.to_vec()));
        (Messages::Stream(input), read_schema(head.unwrap_or_default(), schema_message)?)
    };
    // Told of the first version, the decoder takes any.
    let mut decoder = FileDecoder::new(schema.clone(), MetadataVersion::V1);
    let progress = source.progress().clone();
    let mut next = move || -> Result<Option<RecordBatch>> {
        while let Some((mut bytes, start)) = input.next()? {
            progress.inc(bytes.len() as u64);
            let (head, body) = bytes.split_at_mut(start);
            let (head, block) = (message(head)?, Block::new(0, start as i32, body.len() as i64));
            widths.iter().try_for_each(|widths| widths.swap(head, body))?;
            if head.header_type() == MessageHeader::DictionaryBatch {
                decoder.read_dictionary(&block, &Buffer::from(bytes)).map_err(failed)?;
            } else if let Some(batch) =
                decoder.read_record_batch(&block, &Buffer::from(bytes)).map_err(failed)?
            {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    };
    Ok(Stream { schema, batches: Box::new(std::iter::from_fn(move || next().transpose()).fuse()) })
}

fn schema_message(head: &[u8]) -> Option<arrow_ipc::Schema<'_>> {
    root_as_message(head).ok()?.header_as_schema()
}
