//! Cutting a stream of rows into new fragments of one file each.
//!
//! Three files may be under way: one taking rows, one whose last pages are being encoded, and
//! any number being synced.

use std::sync::Arc;

use arrow_array::RecordBatch;
use pennon_format::{Schema, Sizes};
use pennon_store::Store;

use super::{
    FileSettings, Progress,
    data_file::{Intake, NewFile, SLICE_ROWS},
    report,
};
use crate::{
    Error, Result,
    error::check_count,
    file::Uncommitted,
    interrupt,
    manifest::Fragment,
    pool::{Ordered, Pool},
};

/// Under a limit this low, the rows that are held but not yet written must be reckoned with.
const TIGHT_BYTES: u64 = 1 << 30;
/// How many files may be waiting to be synced, each with a descriptor or an upload.
const SYNCING: usize = 16;

/// How far a write has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteProgress {
    /// Rows taken from the stream.
    pub rows: u64,
    /// Bytes written to data files.
    pub bytes: u64,
    /// Data files that have all their rows.
    pub files: u64,
}

/// Writes rows to new fragments. Dropping it removes their files.
pub(crate) struct FragmentWriter {
    store: Store,
    intake: Intake,
    settings: FileSettings,
    filling: Option<NewFile>,
    /// The size in memory of the rows that `filling` took since it was last drained.
    held: u64,
    full: Option<NewFile>,
    /// Ahead of `written`, so that no file is completed after it has been deleted.
    syncing: Ordered<u64>,
    fragments: Vec<Fragment>,
    written: Uncommitted,
    rows: u64,
    closed_bytes: u64,
    progress: Option<Arc<dyn Fn(WriteProgress) + Send + Sync>>,
}

impl FragmentWriter {
    pub(crate) fn new(store: &Store, schema: &Schema, settings: FileSettings) -> Result<Self> {
        if !(1..=u64::from(u32::MAX)).contains(&settings.max_rows) || settings.max_bytes == 0 {
            return Err(Error::invalid(format!(
                "max_rows_per_file must be from 1 to {}, and max_bytes_per_file at least 1",
                u32::MAX
            )));
        }
        Ok(Self {
            store: store.clone(),
            intake: Intake::new(schema),
            settings,
            filling: None,
            held: 0,
            full: None,
            syncing: Ordered::new(Pool::Waiting),
            fragments: Vec::new(),
            written: Uncommitted::default(),
            rows: 0,
            closed_bytes: 0,
            progress: None,
        })
    }

    /// Writes the whole of a caller's stream.
    pub(crate) fn write_all(
        mut self,
        input: &arrow_schema::Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        progress: Option<Arc<dyn Fn(WriteProgress) + Send + Sync>>,
    ) -> Result<(Vec<Fragment>, Uncommitted)> {
        self.progress = progress;
        self.intake.expect(input)?;
        for batch in batches {
            interrupt::check()?;
            self.write(&batch?)?;
        }
        self.finish()
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (total, mut done) = (batch.num_rows(), 0);
        let max_bytes = self.settings.max_bytes;
        let sizes = (max_bytes < TIGHT_BYTES).then(|| Sizes::of(batch));
        while done < total {
            let mut file = match self.filling.take() {
                Some(file) => file,
                None => self.begin()?,
            };
            let free_bytes = max_bytes.saturating_sub(file.out.position().max(self.held));
            let free_rows = self.settings.max_rows - file.out.rows;
            let most = (total - done).min(SLICE_ROWS).min(free_rows as usize);
            let rows = sizes.as_ref().map_or(most, |of| of.fitting(done..done + most, free_bytes));
            let slice = if rows == total { batch } else { &batch.slice(done, rows) };
            file.push(&self.intake.fit(slice)?)?;
            self.held += sizes.as_ref().map_or(0, |sizes| sizes.bytes(done..done + rows));
            (done, self.rows) = (done + rows, self.rows + rows as u64);
            match self.is_full(&mut file)? {
                true => self.retire(file)?,
                false => self.filling = Some(file),
            }
            if self.full.as_mut().map_or(Ok(false), |file| file.out.write_ready())? {
                self.close_full()?;
            }
            self.report();
        }
        Ok(())
    }

    fn begin(&self) -> Result<NewFile> {
        let file = NewFile::create(&self.store, &self.intake.schema, &self.settings)?;
        report(|| Progress::FragmentBegun((&Fragment::new(vec![file.entry.clone()], 0)).into()));
        Ok(file)
    }

    fn is_full(&mut self, file: &mut NewFile) -> Result<bool> {
        let FileSettings { max_rows, max_bytes, .. } = self.settings;
        if self.held < max_bytes {
            return Ok(file.out.rows == max_rows || file.out.position() >= max_bytes);
        }
        // Only encoding the rows tells their size. Nearly full will do, or pages would dwindle.
        file.out.flush()?;
        file.out.drain()?;
        self.held = file.out.position();
        Ok(file.out.rows == max_rows || self.held >= max_bytes - max_bytes / 4)
    }

    /// Starts the last pages of a file, and meanwhile completes the one before.
    fn retire(&mut self, mut file: NewFile) -> Result<()> {
        file.out.flush()?;
        self.close_full()?;
        (self.full, self.held) = (Some(file), 0);
        Ok(())
    }

    fn close_full(&mut self) -> Result<()> {
        let Some(out) = self.close_unsynced()? else { return Ok(()) };
        self.syncing.push(0, || Ok(out.finish()?));
        while self.syncing.len() > SYNCING || self.syncing.is_ready() {
            self.syncing.pop()?;
        }
        Ok(())
    }

    fn close_unsynced(&mut self) -> Result<Option<pennon_store::Writer>> {
        let Some(file) = self.full.take() else { return Ok(None) };
        let rows = file.out.rows;
        let (out, entry) = file.close(&mut self.written)?;
        self.closed_bytes += entry.size;
        let fragment = Fragment::new(vec![entry], rows);
        report(|| Progress::FragmentWritten((&fragment).into()));
        self.fragments.push(fragment);
        Ok(Some(out))
    }

    fn report(&self) {
        let Some(progress) = &self.progress else { return };
        let open = self.filling.iter().chain(&self.full).map(|file| file.out.position());
        let files = self.fragments.len() as u64 + u64::from(self.full.is_some());
        progress(WriteProgress {
            rows: self.rows,
            bytes: self.closed_bytes + open.sum::<u64>(),
            files,
        });
    }

    /// The fragments, whose files are synced, and which a commit will number.
    pub(crate) fn finish(mut self) -> Result<(Vec<Fragment>, Uncommitted)> {
        if let Some(file) = self.filling.take() {
            self.retire(file)?;
        }
        // The last file is synced here, so that a small write starts no threads.
        if let Some(out) = self.close_unsynced()? {
            out.finish()?;
        }
        while self.syncing.pop()?.is_some() {}
        let stored = self.fragments.iter().map(|fragment| fragment.physical_rows).sum();
        check_count("a write", stored, self.rows)?;
        self.report();
        Ok((self.fragments, self.written))
    }
}
