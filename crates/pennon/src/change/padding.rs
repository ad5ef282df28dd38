//! Spreading live rows over a fragment's physical ones. A deleted row gets nothing: a null, or
//! where the field or the file version has none, zeros or an empty value.

use std::{iter::Peekable, ops::Range};

use arrow_array::{Array, RecordBatch, StringArray, make_array};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use pennon_format::{Field, FileVersion, Schema, Sizes, schema::children};

use super::source::{BATCH_BYTES, BATCH_ROWS, Uniform};
use crate::{
    Result, blob::BlobBuilder, conform::shared::interleave, rows::FragmentRows,
    write::DataFileWriter,
};

/// A run of deleted rows of this size gets pages of its own. Among values a null vector takes its
/// full width, but a page of nothing else takes no room.
const OWN_PAGE_BYTES: u64 = 256 << 10;

pub(super) struct Padding<'a> {
    schema: &'a Schema,
    version: FileVersion,
    deleted: Peekable<Box<dyn Iterator<Item = Range<u64>> + 'a>>,
    /// The offset of the next row to write.
    next: u64,
    /// Gives batches the table's own types. A fragment without deleted rows has no need of it.
    uniform: Option<Uniform>,
}

impl<'a> Padding<'a> {
    pub fn new(schema: &'a Schema, version: FileVersion, deleted: &FragmentRows) -> Self {
        let deleted: Box<dyn Iterator<Item = _>> = Box::new(deleted.runs());
        Self { schema, version, deleted: deleted.peekable(), next: 0, uniform: None }
    }

    /// Writes `live`, with the deleted rows before, among and straight after its rows.
    pub fn write(&mut self, live: &RecordBatch, writer: &mut DataFileWriter) -> Result<()> {
        let mut uniform = match self.uniform.take() {
            Some(uniform) => uniform,
            None if self.deleted.peek().is_none() => return writer.write(live),
            None => Uniform::new(self.schema, live.schema_ref())?,
        };
        uniform.pieces(live).try_for_each(|piece| self.spread(&piece?, writer))?;
        self.uniform = Some(uniform);
        Ok(())
    }

    fn spread(&mut self, live: &RecordBatch, writer: &mut DataFileWriter) -> Result<()> {
        let blank = self.blanks(live, 1)?;
        let blank_bytes = Sizes::of(&blank).bytes(0..1).max(1);
        // `picks` are rows of `live` and of `blank`, and `padded` is the size of the latter.
        let (mut row, mut picks, mut padded) = (0, Vec::new(), 0);
        while let Some(run) =
            self.deleted.next_if(|run| run.start - self.next <= (live.num_rows() - row) as u64)
        {
            let (end, len) = (row + (run.start - self.next) as usize, run.end - run.start);
            picks.extend((row..end).map(|row| (0, row)));
            (row, self.next) = (end, run.end);
            let is_long = len * blank_bytes >= OWN_PAGE_BYTES;
            if !is_long {
                picks.extend(std::iter::repeat_n((1, 0), len as usize));
                padded += len * blank_bytes;
            }
            if is_long || padded >= BATCH_BYTES || picks.len() >= BATCH_ROWS {
                write_picks(live, &blank, &std::mem::take(&mut picks), writer)?;
                padded = 0;
            }
            if is_long {
                let step = len.min(BATCH_BYTES / blank_bytes).clamp(1, BATCH_ROWS as u64);
                let blanks = self.blanks(live, step as usize)?;
                writer.end_pages()?;
                for done in (0..len).step_by(step as usize) {
                    writer.write(&blanks.slice(0, step.min(len - done) as usize))?;
                }
                writer.end_pages()?;
            }
        }
        write_picks(live, &blank, &picks, writer)?;
        let left = live.num_rows() - row;
        self.next += left as u64;
        writer.write(&live.slice(row, left))
    }

    fn blanks(&self, like: &RecordBatch, rows: usize) -> Result<RecordBatch> {
        let columns = self.schema.fields.iter().zip(like.columns());
        let columns = columns.map(|(field, like)| self.blank(Some(field), &like.to_data(), rows));
        let columns = columns.map(|column| column.map(make_array)).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(like.schema(), columns)?)
    }

    /// `rows` blank values of the type of `like`, with its dictionaries. There is no `field` within
    /// a vector or a packed struct, and no null either.
    fn blank(&self, field: Option<&Field>, like: &ArrayData, rows: usize) -> Result<ArrayData> {
        let is_null = field.is_some_and(|field| {
            let takes_none = self.version == FileVersion::V2_0 || field.children.is_empty();
            field.nullable && !(field.is_struct() && !field.is_blob() && takes_none)
        });
        let nulls = ArrayData::new_null(like.data_type(), rows);
        let inner = |at: usize, rows: usize| {
            let own = field.filter(|field| !field.is_single_column());
            self.blank(own.map(|field| &field.children[at]), &like.child_data()[at], rows)
        };
        let children = match like.data_type() {
            DataType::Null => return Ok(nulls),
            _ if !is_null && field.is_some_and(Field::is_blob) => {
                let mut blobs = BlobBuilder::default();
                (0..rows).for_each(|_| blobs.push_bytes(b""));
                return Ok(blobs.finish().to_data());
            }
            text if !is_null && field.is_some_and(Field::is_json) => {
                return Ok(
                    arrow_cast::cast(&StringArray::from(vec!["null"; rows]), text)?.to_data()
                );
            }
            whole @ DataType::Struct(_) => {
                (0..children(whole).len()).map(|at| inner(at, rows)).collect::<Result<_>>()?
            }
            DataType::FixedSizeList(_, width) => vec![inner(0, rows * *width as usize)?],
            // Key 0 costs nothing, if there is an entry for it that is not null.
            DataType::Dictionary(..)
                if let [entries] = like.child_data()
                    && !is_null
                    && (entries.is_empty() || entries.is_null(0)) =>
            {
                vec![self.blank(None, entries, 1)?]
            }
            _ => like.child_data().to_vec(),
        };
        let blank = nulls.into_builder().child_data(children);
        Ok(blank.nulls(is_null.then(|| NullBuffer::new_null(rows))).build()?)
    }
}

fn write_picks(
    live: &RecordBatch,
    blank: &RecordBatch,
    picks: &[(usize, usize)],
    writer: &mut DataFileWriter,
) -> Result<()> {
    if picks.is_empty() {
        return Ok(());
    }
    let pairs = live.columns().iter().zip(blank.columns());
    let columns = pairs.map(|(live, blank)| interleave(&[live, blank], picks));
    writer.write(&RecordBatch::try_new(live.schema(), columns.collect::<Result<_>>()?)?)
}
