//! Giving existing fragments a further data file, with new columns or new values of old ones.

use arrow_array::RecordBatch;
use pennon_format::{Schema, Sizes};

use super::{file_settings, padding::Padding};
use crate::{
    Error, Result,
    error::check_count,
    file::Uncommitted,
    manifest::{DataFile, Fragment},
    pool::{Ordered, Pool},
    rows::FragmentRows,
    snapshot::Snapshot,
    write::{DataFileWriter, FileSettings, Progress, report},
};

/// How many files, and how many bytes of their rows, may be waiting to be completed and synced.
const CLOSING: (usize, usize) = (16, 128 << 20);

/// Files being written for fragments. Dropping it removes them.
pub(super) struct ColumnFiles {
    closing: Ordered<(u64, (DataFile, Uncommitted))>,
    files: Vec<(u64, DataFile)>,
    written: Uncommitted,
    /// By default the table's.
    settings: Option<FileSettings>,
}

impl Default for ColumnFiles {
    fn default() -> Self {
        Self {
            closing: Ordered::new(Pool::Waiting),
            files: Vec::new(),
            written: Uncommitted::default(),
            settings: None,
        }
    }
}

impl ColumnFiles {
    pub fn with(settings: FileSettings) -> Self {
        Self { settings: Some(settings), ..Self::default() }
    }

    /// The synced files, each with the id of its fragment.
    pub fn finish(mut self) -> Result<(Vec<(u64, DataFile)>, Uncommitted)> {
        while self.collect_oldest()? {}
        Ok((self.files, self.written))
    }

    fn collect_oldest(&mut self) -> Result<bool> {
        let Some((fragment, (file, written))) = self.closing.pop()? else { return Ok(false) };
        self.written.merge(written);
        self.files.push((fragment, file));
        Ok(true)
    }

    /// Writes the columns `schema` for `fragments`. `batches` has a row for each of their live
    /// rows, in order.
    pub fn write(
        &mut self,
        snapshot: &Snapshot,
        schema: &Schema,
        fragments: &[Fragment],
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        snapshot.check_counted()?;
        let expected: u64 = fragments.iter().map(Fragment::live_rows).sum();
        let miscounted = |how| {
            Error::invalid(format!("the new columns have {how} rows than the table's {expected}"))
        };
        let mut batches =
            batches.filter(|batch| batch.as_ref().map_or(true, |batch| batch.num_rows() > 0));
        let (mut rest, mut done) = (None::<RecordBatch>, 0);
        for fragment in fragments.iter().filter(|fragment| fragment.live_rows() > 0) {
            let deleted =
                FragmentRows::of_bitmap(&snapshot.root.deletions(&snapshot.manifest, fragment)?)?;
            let settings = self.settings.clone().map_or_else(|| file_settings(snapshot), Ok)?;
            let mut padding = Padding::new(schema, settings.version, &deleted);
            let mut writer = DataFileWriter::new(&snapshot.root.store, schema, settings)?;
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
                let batch = batch.slice(0, rows);
                bytes += Sizes::of(&batch).bytes(0..rows) as usize;
                padding.write(&batch, &mut writer)?;
                done += rows as u64;
                report(|| Progress::Rows { done, total: expected });
            }
            let file = format_args!("the new file of fragment {id}");
            check_count(file, writer.rows(), fragment.physical_rows)?;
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
