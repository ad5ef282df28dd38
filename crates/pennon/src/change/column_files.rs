//! Giving existing fragments a further data file, with new columns or new values of old ones.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take;
use pennon_format::Schema;
use roaring::RoaringBitmap;

use super::source::bytes_per_row;
use crate::{
    Dataset, Error, Result,
    manifest::{DataFile, Fragment},
    pool::{Ordered, Pool},
    write::{DataFileWriter, Uncommitted},
};

/// The most deleted rows that one batch is padded with.
const MAX_PADDING: usize = 1024;

/// How many files, and how many bytes of their rows, may be waiting to be completed and synced.
const CLOSING: (usize, usize) = (16, 128 << 20);

/// Files being written for fragments. Dropping it removes them.
pub(super) struct ColumnFiles {
    closing: Ordered<(u64, (DataFile, Uncommitted))>,
    files: BTreeMap<u64, DataFile>,
    written: Uncommitted,
}

impl Default for ColumnFiles {
    fn default() -> Self {
        Self {
            closing: Ordered::new(Pool::Waiting),
            files: BTreeMap::new(),
            written: Uncommitted::default(),
        }
    }
}

impl ColumnFiles {
    /// The synced files, by fragment id.
    pub fn finish(mut self) -> Result<(BTreeMap<u64, DataFile>, Uncommitted)> {
        while self.collect_oldest()? {}
        Ok((self.files, self.written))
    }

    fn collect_oldest(&mut self) -> Result<bool> {
        let Some((fragment, (file, written))) = self.closing.pop()? else { return Ok(false) };
        self.written.merge(written);
        self.files.insert(fragment, file);
        Ok(true)
    }

    /// Writes the columns `schema` for `fragments`. `batches` has a row for each of their live
    /// rows, in order.
    pub fn write(
        &mut self,
        dataset: &Dataset,
        schema: &Schema,
        fragments: &[Fragment],
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let expected: u64 = fragments.iter().map(Fragment::live_rows).sum();
        let miscounted = |how| {
            Error::invalid(format!("the new columns have {how} rows than the table's {expected}"))
        };
        let mut batches =
            batches.filter(|batch| batch.as_ref().map_or(true, |batch| batch.num_rows() > 0));
        let mut rest: Option<RecordBatch> = None;
        for fragment in fragments.iter().filter(|fragment| fragment.live_rows() > 0) {
            let deleted = dataset.root.deletions(&dataset.manifest, fragment)?;
            let mut padding = Padding { schema, deleted: &deleted, next: 0 };
            let mut writer =
                DataFileWriter::new(&dataset.root.store, schema, dataset.file_settings()?)?;
            let (id, mut left, mut bytes) = (fragment.id, fragment.live_rows() as usize, 0);
            while left > 0 {
                let batch = rest
                    .take()
                    .map(Ok)
                    .or_else(|| batches.next())
                    .ok_or_else(|| miscounted("fewer"))??;
                let rows = batch.num_rows().min(left);
                rest =
                    (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
                left -= rows;
                bytes += rows * bytes_per_row(&batch);
                padding.spread(&batch.slice(0, rows), |batch| writer.write(batch))?;
            }
            self.closing.push(bytes, move || Ok((id, writer.finish()?)));
            while self.closing.len() > CLOSING.0 || self.closing.weight() > CLOSING.1 {
                self.collect_oldest()?;
            }
        }
        match rest.map(Ok).or_else(|| batches.next()).transpose()? {
            Some(_) => Err(miscounted("more")),
            None => Ok(()),
        }
    }
}

/// Spreads live rows over a fragment's physical ones. A deleted row repeats a live neighbour,
/// which is valid whatever the column's type; a blob is null instead, where it may be.
struct Padding<'a> {
    schema: &'a Schema,
    deleted: &'a RoaringBitmap,
    /// The offset of the next row to write.
    next: u32,
}

impl Padding<'_> {
    /// Writes `live`, with the deleted rows before, among and straight after its rows.
    fn spread(
        &mut self,
        live: &RecordBatch,
        mut write: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let rows = live.num_rows() as u32;
        let mut deleted = self.deleted.range(self.next..).peekable();
        if deleted.peek().is_none_or(|first| *first - self.next > rows) {
            self.next += rows;
            return write(live);
        }
        let (mut row, mut picks, mut padded) = (0, Vec::new(), 0);
        loop {
            let is_deleted = deleted.next_if_eq(&self.next).is_some();
            let is_done = !is_deleted && row == rows;
            if is_done || padded == MAX_PADDING {
                write(&self.pick(live, &picks)?)?;
                (picks, padded) = (Vec::new(), 0);
            }
            if is_done {
                return Ok(());
            }
            picks.push((row.min(rows - 1), !is_deleted));
            row += u32::from(!is_deleted);
            padded += usize::from(is_deleted);
            self.next += 1;
        }
    }

    fn pick(&self, live: &RecordBatch, picks: &[(u32, bool)]) -> Result<RecordBatch> {
        let repeating = UInt32Array::from_iter_values(picks.iter().map(|(row, _)| *row));
        let columns =
            live.schema_ref().fields().iter().zip(live.columns()).map(|(given, column)| {
                let field = self.schema.field(given.name());
                let column = match field.is_some_and(|field| field.has_blobs() && field.nullable) {
                    true => take(
                        column,
                        &picks
                            .iter()
                            .map(|(row, live)| live.then_some(*row))
                            .collect::<UInt32Array>(),
                        None,
                    ),
                    false => take(column, &repeating, None),
                };
                Ok((given.name(), column?))
            });
        Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)
    }
}
