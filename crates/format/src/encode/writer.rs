//! Writing one file: gathering batches into pages' worth of rows, as jobs to run anywhere.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, transform::MutableArrayData};
use arrow_schema::DataType;

use super::{categories::dictionaries, shred, slots::Slots};
use crate::{
    Error, Field, FileVersion, Result, Schema, Sizes,
    container::{Assembler, NewColumn},
    limits, v2_0,
};

/// The plain size at which a field's rows become pages.
pub const PAGE_BYTES: usize = 8 << 20;
/// A slice may keep its whole batch alive, so none is held while this much more arrives.
const MOST_HELD_BYTES: usize = 128 << 20;
/// The largest share of the input that is copied so as not to keep the rest alive.
const MOST_COPIED: f64 = 0.25;
/// What holding an array costs, however short it is.
const ARRAY_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, Default)]
pub struct WriterOptions {
    pub version: FileVersion,
    /// Smaller files that are slower to write and to read.
    pub favour_size: bool,
}

/// Writes one file. Its output is buffers to append in order, many of them slices of the input.
///
/// Run the jobs anywhere, and `place` their results in the order in which they were handed out.
pub struct FileWriter {
    schema: Schema,
    fields: Vec<Pending>,
    assembler: Assembler,
    rows: u64,
    /// The rows that have been placed, summed over the fields.
    placed: u64,
    /// The plain size of all that has been pushed.
    pushed: usize,
    /// What it was when the rows held were last looked over for copying.
    released: usize,
    /// The part of `pushed` that is only the cost of holding arrays.
    holding: usize,
    attachments: Vec<(String, Vec<u8>)>,
    globals: Vec<Vec<u8>>,
}

/// A top-level field's rows that are in no job yet.
struct Pending {
    job: PageJob,
    stored: DataType,
    /// How many rows to measure at once: about an eighth of a page.
    step: usize,
    /// The writer's `pushed` when the first of these rows came.
    since: usize,
    /// How many of the job's first arrays share no memory with the input.
    copied: usize,
    /// For a field that has dictionaries: those of the last array, and the size of all in `job`.
    dictionaries: Option<(Vec<ArrayData>, usize)>,
}

/// The rows of one field that make its next pages.
pub struct PageJob {
    field: Arc<Field>,
    options: WriterOptions,
    first_column: usize,
    first_row: u64,
    /// The plain size of an average row of the file, so far.
    row_width: usize,
    arrays: Vec<ArrayRef>,
    bytes: usize,
}

/// The result of a [`PageJob`].
pub struct EncodedPages {
    first_column: usize,
    first_row: u64,
    rows: u64,
    columns: Vec<NewColumn>,
}

fn in_column(field: &Field) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("column {:?}", field.name))
}

impl PageJob {
    /// The size of the rows, for bounding what is in flight.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn encode(self) -> Result<EncodedPages> {
        let columns = match self.options.version {
            FileVersion::V2_0 => v2_0::encode(&self.field, &self.arrays),
            _ => shred::encode(&self.field, &self.arrays, self.options, self.row_width),
        };
        let (columns, rows) = (columns.map_err(in_column(&self.field))?, self.rows());
        // A fixed-size list of structs gives its leaves several rows for each of the file's.
        let encoded: u64 =
            columns.iter().take(1).flat_map(|c| &c.pages).map(|page| page.rows).sum();
        if encoded < rows || !encoded.is_multiple_of(rows) {
            return Err(in_column(&self.field)(miscounted(rows, encoded)));
        }
        let Self { first_column, first_row, .. } = self;
        Ok(EncodedPages { first_column, first_row, rows, columns })
    }

    fn rows(&self) -> u64 {
        self.arrays.iter().map(|array| array.len() as u64).sum()
    }
}

fn miscounted(given: u64, stored: u64) -> Error {
    Error::corrupt(format!("the writer was given {given} values, but would have stored {stored}"))
}

impl Pending {
    /// Takes in `array`, adding to `jobs` whenever a page is full. Returns the array's size.
    fn push(&mut self, array: &ArrayRef, jobs: &mut Vec<PageJob>) -> Result<usize> {
        // Rows before `start` have been stored in the job, and those before `end` measured.
        let (mut start, mut end) = (0, 0);
        let mut total = ARRAY_BYTES + self.hold_dictionaries(array, jobs);
        while end < array.len() {
            let (len, mut slots) = (self.step.min(array.len() - end), Slots::default());
            slots.push(Some(array.as_ref()), end..end + len);
            let bytes = shred::measure(&slots, None, &self.stored)?;
            self.step =
                (len * (PAGE_BYTES / 8) / bytes.max(1)).clamp(1, 8 * self.step).min(1 << 20);
            if bytes > PAGE_BYTES / 2 && len > 1 {
                continue;
            } else if bytes > limits::SHORT_OFFSET {
                limits::check_row(&slots, None, &self.stored, self.job.options.version)?;
            }
            (end, total) = (end + len, total + bytes);
            self.job.bytes += bytes;
            if self.job.bytes >= PAGE_BYTES - PAGE_BYTES / 16 {
                self.job.arrays.push(array.slice(start, end - start));
                jobs.extend(self.take());
                start = end;
            }
        }
        self.job.arrays.extend((start < end).then(|| array.slice(start, end - start)));
        Ok(total)
    }

    /// Counts the dictionaries of `array` that the array before did not have, and returns their
    /// size. A page is cut for them only here: cutting it among the rows that share one would
    /// store that one again.
    fn hold_dictionaries(&mut self, array: &ArrayRef, jobs: &mut Vec<PageJob>) -> usize {
        let Some((last, held)) = &self.dictionaries else { return 0 };
        let own = dictionaries(&array.to_data());
        let is_new = |at: &usize| last.get(*at).is_none_or(|last| !last.ptr_eq(&own[*at]));
        let size = |at: usize| Sizes::total(&make_array(own[at].clone())) as usize;
        let (added, mut held) = ((0..own.len()).filter(is_new).map(size).sum(), *held);
        if added > 0 && self.job.bytes + held >= PAGE_BYTES {
            jobs.extend(self.take());
            held = 0;
        }
        self.dictionaries = Some((own, held + added));
        added
    }

    fn take(&mut self) -> Option<PageJob> {
        let rows = Some(self.job.rows()).filter(|&rows| rows > 0)?;
        if let Some((_, held)) = &mut self.dictionaries {
            self.job.bytes += std::mem::take(held);
        }
        let next = PageJob {
            field: self.job.field.clone(),
            first_row: self.job.first_row + rows,
            arrays: Vec::new(),
            bytes: 0,
            ..self.job
        };
        self.copied = 0;
        Some(std::mem::replace(&mut self.job, next))
    }

    /// Replaces the slices held by copies. Views and dictionaries go on sharing their values.
    /// What Arrow cannot copy, such as a dictionary longer than its keys reach, stays a slice.
    fn copy_arrays(&mut self) {
        for array in &mut self.job.arrays[self.copied..] {
            let data = array.to_data();
            if let Ok(mut copy) = MutableArrayData::try_new(vec![&data], false, data.len())
                && copy.try_extend(0, 0, data.len()).is_ok()
            {
                *array = make_array(copy.freeze());
            }
        }
        self.copied = self.job.arrays.len();
    }
}

impl FileWriter {
    /// `schema` has its fields in their `in_file` form.
    pub fn new(schema: &Schema, options: WriterOptions) -> Result<Self> {
        let (mut fields, mut first_column) = (Vec::with_capacity(schema.fields.len()), 0);
        for field in &schema.fields {
            let job = PageJob {
                field: Arc::new(field.clone()),
                options,
                first_column,
                first_row: 0,
                row_width: 0,
                arrays: Vec::new(),
                bytes: 0,
            };
            let dictionaries = field.has_dictionaries().then(Default::default);
            let stored = field.stored_type()?;
            fields.push(Pending { job, stored, step: 1024, since: 0, copied: 0, dictionaries });
            first_column += field.column_owners(options.version).len();
        }
        let assembler = Assembler::new(options.version, first_column);
        Ok(Self {
            schema: schema.clone(),
            fields,
            assembler,
            rows: 0,
            placed: 0,
            pushed: 0,
            released: 0,
            holding: 0,
            attachments: Vec::new(),
            globals: Vec::new(),
        })
    }

    /// Columns are matched by position, at every depth. Strings, binaries and lists may come in
    /// any of Arrow's forms; every other type must be the field's.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Vec<PageJob>> {
        if batch.num_columns() != self.fields.len() {
            let (given, due) = (batch.num_columns(), self.fields.len());
            return Err(Error::invalid(format!("a batch has {given} columns where {due} are due")));
        }
        let (mut jobs, before) = (Vec::new(), self.pushed);
        for (pending, array) in self.fields.iter_mut().zip(batch.columns()) {
            let (was_empty, first_row) = (pending.job.arrays.is_empty(), pending.job.first_row);
            self.pushed += pending.push(array, &mut jobs).map_err(in_column(&pending.job.field))?;
            if was_empty || pending.job.first_row > first_row {
                pending.since = before;
            }
        }
        let stale =
            self.fields.iter_mut().filter(|pending| self.pushed - pending.since >= MOST_HELD_BYTES);
        jobs.extend(stale.filter_map(Pending::take));
        self.release_batches();
        self.rows += batch.num_rows() as u64;
        self.holding += ARRAY_BYTES * self.fields.len();
        Ok(self.with_row_width(jobs))
    }

    /// Lets go of the batches that only narrow fields still need, beside a wide one such as a vector.
    fn release_batches(&mut self) {
        let pushed = self.pushed;
        if pushed - self.released < PAGE_BYTES / 2 {
            return;
        }
        // Its share of all that came since its first row.
        let share = |pending: &Pending| pending.job.bytes as f64 / (pushed - pending.since) as f64;
        let is_slow = |pending: &&mut Pending| pushed - pending.since >= 2 * PAGE_BYTES;
        let slow: Vec<_> = self.fields.iter_mut().filter(is_slow).collect();
        if slow.iter().map(|pending| share(pending)).sum::<f64>() < MOST_COPIED {
            slow.into_iter().for_each(Pending::copy_arrays);
        }
        self.released = pushed;
    }

    /// The jobs for all rows still held.
    pub fn flush(&mut self) -> Vec<PageJob> {
        let jobs = self.fields.iter_mut().filter_map(Pending::take).collect();
        self.with_row_width(jobs)
    }

    fn with_row_width(&self, mut jobs: Vec<PageJob>) -> Vec<PageJob> {
        let width = (self.pushed - self.holding) / self.rows.max(1) as usize;
        jobs.iter_mut().for_each(|job| job.row_width = width);
        jobs
    }

    pub fn place(&mut self, pages: EncodedPages) -> Vec<Buffer> {
        let mut out = Vec::new();
        self.placed += pages.rows;
        for (index, column) in (pages.first_column..).zip(pages.columns) {
            self.assembler.place(index, column, pages.first_row, &mut out);
        }
        out
    }

    /// Makes room for `len` bytes outside any page, such as an inline blob. Append the returned
    /// padding and then the bytes, which will lie at the returned position, a multiple of 64.
    pub fn reserve(&mut self, len: u64) -> (Buffer, u64) {
        self.assembler.reserve(len)
    }

    /// Keeps `bytes` in the file, under a checksum, for `FileReader::attachment` to find.
    pub fn attach(&mut self, name: &str, bytes: Vec<u8>) {
        self.attachments.push((name.into(), bytes));
    }

    /// Makes `bytes` the next global buffer. The first is number 1.
    pub fn add_global_buffer(&mut self, bytes: Vec<u8>) {
        self.globals.push(bytes);
    }

    /// Sets a key of the schema's metadata.
    pub fn set_metadata(&mut self, key: String, value: Vec<u8>) {
        self.schema.metadata.insert(key, value);
    }

    /// The bytes handed out so far.
    pub fn position(&self) -> u64 {
        self.assembler.position()
    }

    /// The file's tail. Column `i` belongs to the `i`th of the schema's `column_owners`.
    pub fn finish(self) -> Result<Vec<Buffer>> {
        let given = self.rows * self.fields.len() as u64;
        if self.placed != given {
            return Err(miscounted(given, self.placed));
        }
        Ok(vec![self.assembler.finish(&self.schema, self.rows, self.attachments, self.globals)?])
    }
}
