//! One task's fragments. They are encoded on a thread of their own, while Spark makes more rows.

use std::{
    panic::resume_unwind,
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, JoinHandle},
};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, cast::AsArray};
use arrow_schema::{DataType, Fields, SchemaRef};
use pennon::{Dataset, NewFragment, Result};

use crate::{
    from_spark, invalid,
    references::BlobSources,
    spark_types,
    write_job::{WriteJob, WrittenFragment},
};

struct Running {
    /// `None` says that all rows were sent. Hanging up without it fails the write.
    batches: SyncSender<Option<RecordBatch>>,
    thread: JoinHandle<Result<Vec<NewFragment>>>,
}

pub struct Writer {
    input: Fields,
    schema: SchemaRef,
    sources: BlobSources,
    running: Option<Running>,
}

impl Writer {
    pub fn open(job: WriteJob) -> Result<Self> {
        let (schema, options) = job.resolve()?;
        let input = spark_types::parse(&job.input)?;
        let (batches, receiver) = sync_channel(2);
        let stream = std::iter::from_fn(move || {
            receiver.recv().map_err(|_| invalid("the task was stopped").into()).transpose()
        });
        let stream = RecordBatchIterator::new(stream.fuse(), schema.clone());
        let uri = job.target.location.uri;
        let thread = thread::Builder::new()
            .name("pennon-spark-write".into())
            .spawn(move || Dataset::write_fragments(&uri, stream, &options))?;
        let running = Some(Running { batches, thread });
        Ok(Self { input, schema, sources: BlobSources::new(job.sources), running })
    }

    pub fn input_type(&self) -> DataType {
        DataType::Struct(self.input.clone())
    }

    pub fn write(&mut self, rows: &ArrayRef) -> Result<()> {
        let fields = self.schema.fields();
        let rows = from_spark::convert_struct(rows.as_struct(), fields, &mut self.sources)?;
        let batch = RecordBatch::try_new(self.schema.clone(), rows.into_parts().1)?;
        if self.running.as_ref().is_some_and(|running| running.batches.send(Some(batch)).is_ok()) {
            return Ok(());
        }
        // The thread has stopped listening, so it has an error to tell.
        self.finish().and(Err(invalid("the write ended early")))
    }

    pub fn finish(&mut self) -> Result<Vec<WrittenFragment>> {
        let Running { batches, thread } =
            self.running.take().ok_or_else(|| invalid("the write has ended"))?;
        // If the thread is gone, joining it tells why.
        let _ = batches.send(None);
        let fragments = thread.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(fragments.iter().map(WrittenFragment::from).collect())
    }
}

impl Drop for Writer {
    /// Waits while an unfinished write removes its files.
    fn drop(&mut self) {
        if let Some(Running { batches, thread }) = self.running.take() {
            drop(batches);
            let _ = thread.join(); // The write was given up, so how it ended is of no use.
        }
    }
}
