//! One task's files. They are encoded on a thread of their own, while Spark makes more rows.

use std::{
    panic::resume_unwind,
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, JoinHandle},
};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, cast::AsArray};
use arrow_schema::{DataType, SchemaRef};
use pennon::{Dataset, Edit, NewFragment, Result};

use crate::{
    from_spark, invalid,
    references::BlobSources,
    row_edits::{self, RowEdits},
    spark_types,
    write_job::{Resolved, WriteJob, Written},
};

struct Running {
    /// `None` says that all were sent. Hanging up without it fails the write.
    edits: SyncSender<Option<Edit>>,
    thread: JoinHandle<Result<Written>>,
}

pub struct Writer {
    input: DataType,
    schema: SchemaRef,
    /// Unless Spark gives only new rows.
    rows: Option<RowEdits>,
    sources: BlobSources,
    running: Option<Running>,
}

impl Writer {
    pub fn open(job: WriteJob) -> Result<Self> {
        let resolved = job.resolve()?;
        let (rows, fields) = (job.row_edits(&resolved), spark_types::parse(&job.input)?);
        let input =
            if rows.is_some() { row_edits::layout(&fields) } else { DataType::Struct(fields) };
        let (edits, receiver) = sync_channel(2);
        let stream = std::iter::from_fn(move || {
            receiver.recv().map_err(|_| invalid("the task was stopped")).transpose()
        });
        let (uri, schema) = (job.target.location.uri, resolved.schema.clone());
        let thread = thread::Builder::new()
            .name("pennon-spark-write".into())
            .spawn(move || write(&uri, resolved, stream.fuse()))?;
        let running = Some(Running { edits, thread });
        Ok(Self { input, schema, rows, sources: BlobSources::new(job.sources), running })
    }

    pub fn input_type(&self) -> DataType {
        self.input.clone()
    }

    pub fn write(&mut self, given: &ArrayRef) -> Result<()> {
        let edits = match &self.rows {
            Some(rows) => rows.of(given.as_struct(), &mut self.sources)?,
            None => {
                let rows = from_spark::convert_struct(
                    given.as_struct(),
                    self.schema.fields(),
                    &mut self.sources,
                )?;
                vec![Edit::Insert(RecordBatch::try_new(self.schema.clone(), rows.into_parts().1)?)]
            }
        };
        let send = |running: &Running| {
            edits.into_iter().all(|edit| running.edits.send(Some(edit)).is_ok())
        };
        if self.running.as_ref().is_some_and(send) {
            return Ok(());
        }
        // The thread has stopped listening, so it has an error to tell.
        self.finish().and(Err(invalid("the write ended early")))
    }

    pub fn finish(&mut self) -> Result<Written> {
        let Running { edits, thread } =
            self.running.take().ok_or_else(|| invalid("the write has ended"))?;
        // If the thread is gone, joining it tells why.
        let _ = edits.send(None);
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    }
}

fn write(uri: &str, job: Resolved, edits: impl Iterator<Item = Result<Edit>>) -> Result<Written> {
    if let Some(base) = job.edited {
        return base.write_edits(edits, &job.options).map(Written::Edits);
    }
    let batches = edits.map(|edit| match edit? {
        Edit::Insert(rows) => Ok(rows),
        _ => Err(invalid("this write only adds rows").into()),
    });
    let fragments = Dataset::write_fragments(
        uri,
        RecordBatchIterator::new(batches, job.schema),
        &job.options.write,
    )?;
    Ok(Written::Fragments(fragments.iter().map(NewFragment::to_bytes).collect()))
}

impl Drop for Writer {
    /// Waits while an unfinished write removes its files.
    fn drop(&mut self) {
        if let Some(Running { edits, thread }) = self.running.take() {
            drop(edits);
            let _ = thread.join(); // The write was given up, so how it ended is of no use.
        }
    }
}
