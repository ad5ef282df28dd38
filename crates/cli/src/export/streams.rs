//! What the writer of each format reads, and what it writes to.

use std::io::Write;

use arrow_array::RecordBatch;
use pennon::Result;

pub(super) type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;
pub(super) type Sink<'a> = &'a mut (dyn Write + Send);
