//! A schema and its batches, on their way into a table.

use std::sync::{
    atomic::{AtomicU64, Ordering},
    mpsc::sync_channel,
};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;
use pennon::{Error, ErrorKind, Result};

use super::source::Source;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(super) struct Stream {
    pub schema: SchemaRef,
    /// These may differ from `schema` as far as an append may.
    pub batches: Batches,
}

impl Stream {
    /// The batches of each file in turn, opened when its turn comes. Errors name the file.
    pub fn of_files<T, B>(
        schema: SchemaRef,
        files: Vec<(Source, T)>,
        open: impl Fn(&Source, T) -> Result<B> + Send + 'static,
    ) -> Self
    where
        T: Send + 'static,
        B: Iterator<Item = Result<RecordBatch>> + Send + 'static,
    {
        let batches = files.into_iter().flat_map(move |(source, state)| {
            let batches: Batches = match open(&source, state) {
                Ok(batches) => Box::new(batches),
                Err(error) => Box::new(std::iter::once(Err(error))),
            };
            batches.map(move |batch| batch.map_err(|error| error.within(&source)))
        });
        Self { schema, batches: Box::new(batches) }
    }

    /// Calls `write` with the batches, which another thread decodes a little ahead of it.
    /// Also returns the number of rows.
    pub fn feed<T>(
        self,
        write: impl FnOnce(Box<dyn RecordBatchReader + '_>) -> Result<T>,
    ) -> Result<(T, u64)> {
        let (sender, receiver) = sync_channel(1);
        let rows = AtomicU64::new(0);
        let written = std::thread::scope(|scope| {
            let decoder = scope.spawn(move || {
                for batch in self.batches {
                    let failed = batch.is_err();
                    if sender.send(batch).is_err() || failed {
                        break;
                    }
                }
            });
            // If the decoder panicked, that must not pass for the end of the data.
            let end = std::iter::once_with(|| decoder.join().err()).flatten();
            let end = end.map(|_| Err(Error::new(ErrorKind::Io, "the import stopped on a bug")));
            let batches = receiver.into_iter().chain(end).map(|batch| {
                let batch = batch?;
                rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
                Ok(batch)
            });
            write(Box::new(RecordBatchIterator::new(batches, self.schema)))
        })?;
        Ok((written, rows.into_inner()))
    }
}
