//! Sorting batches by their first column, in bounded memory.
//!
//! Whenever the budget is used up, what is held is sorted and goes to a temporary file as a run.
//! Runs are merged a window at a time: all their rows up to the least last value are sorted again.
//! Rows that tie keep their order. But if all else that they have is one `u64`, they go by that, so it
//! should ascend.

mod order;

use std::{fs::File, io::BufWriter, iter::from_fn, ops::Range, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, Scalar, UInt64Array, cast::AsArray, types::UInt64Type};
use arrow_ipc::{reader::FileReader, writer::FileWriter};
use arrow_ord::{cmp::lt, ord::make_comparator};
use arrow_schema::SortOptions;
use arrow_select::{filter::filter_record_batch, interleave::interleave_record_batch};
use pennon_expr::first_not;
use pennon_format::Sizes;

use crate::{Error, ErrorKind, Result, interrupt, pool};
pub(super) use order::order;
pub(crate) use order::words;
use order::{Entry, fits_a_word, numbers, tagged_order};

/// The size of the batches of a run. A merge holds one of each.
const WINDOW: usize = 512 << 10;

pub(crate) type Sorted = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) struct Sorter {
    memory: usize,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// How many of the first rows are wanted.
    wanted: usize,
    /// So many rows are known that do not exceed this value.
    bound: Option<Scalar<ArrayRef>>,
    spill: Option<FileWriter<BufWriter<File>>>,
    /// The numbers of the batches of each run in that file.
    runs: Vec<Range<usize>>,
}

fn spilling(error: impl Into<Error>) -> Error {
    let folder = std::env::temp_dir();
    Error::caused_by(ErrorKind::Io, error.into())
        .within(format_args!("sorting in {}, which TMPDIR can move", folder.display()))
}

impl Sorter {
    pub(super) fn new(memory: usize) -> Self {
        Self::of_first(usize::MAX, memory)
    }

    /// One that may drop all but the first `wanted` rows. Their values are not null or nested.
    pub(crate) fn of_first(wanted: usize, memory: usize) -> Self {
        let (held, rows, bytes, bound, spill, runs) = Default::default();
        Self { memory, held, rows, bytes, wanted: wanted.max(1), bound, spill, runs }
    }

    pub(crate) fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        if let Some(bound) = &self.bound {
            batch = filter_record_batch(&batch, &lt(batch.column(0), bound)?)?;
        }
        self.hold(batch)?;
        if self.rows / 2 >= self.wanted {
            let first = self.take_held()?.batch(0..self.wanted)?;
            self.bound = Some(Scalar::new(first.column(0).slice(self.wanted - 1, 1)));
            self.hold(first)?;
        }
        Ok(())
    }

    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        // Each row also has an entry, and perhaps a wide offset.
        let bytes = Sizes::of(&batch).bytes(0..rows) as usize + rows * (size_of::<Entry>() + 8);
        if self.bytes + bytes > self.memory {
            self.spill()?;
        }
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        self.held.extend((rows > 0).then_some(batch));
        Ok(())
    }

    fn take_held(&mut self) -> Result<InOrder> {
        (self.rows, self.bytes) = (0, 0);
        InOrder::new(std::mem::take(&mut self.held))
    }

    fn sort_held(&mut self) -> Result<Sorted> {
        let step = (WINDOW * self.rows / self.bytes.max(1)).max(1);
        let (rows, all) = (self.rows.min(self.wanted), Arc::new(self.take_held()?));
        let window = move |first: usize| all.batch(first..rows.min(first + step));
        Ok(Box::new(pool::stream((0..rows).step_by(step).map(Ok), window)))
    }

    fn spill(&mut self) -> Result<()> {
        let Some(schema) = self.held.first().map(RecordBatch::schema) else { return Ok(()) };
        let (sorted, first) = (self.sort_held()?, self.runs.last().map_or(0, |run| run.end));
        let file = match &mut self.spill {
            Some(file) => file,
            none => {
                let file = tempfile::tempfile().map_err(spilling)?;
                none.insert(FileWriter::try_new_buffered(file, &schema).map_err(spilling)?)
            }
        };
        let mut run = first..first;
        for batch in sorted {
            file.write(&batch?).map_err(spilling)?;
            run.end += 1;
        }
        self.runs.push(run);
        Ok(())
    }

    /// None of the batches is empty.
    pub(crate) fn finish(mut self) -> Result<Sorted> {
        if self.spill.is_some() {
            self.spill()?;
        }
        let Some(file) = self.spill.take() else { return self.sort_held() };
        let file = file.into_inner().map_err(spilling)?.into_inner();
        let file = file.map_err(|error| spilling(error.into_error()))?;
        let file = FileReader::try_new(file, None).map_err(spilling)?;
        let empty = RecordBatch::new_empty(file.schema());
        let runs = self.runs.into_iter().map(|run| (empty.clone(), run)).collect();
        let mut merge = Merge { file, runs };
        let steps = from_fn(move || merge.step().transpose());
        Ok(Box::new(pool::stream(steps, |parts| {
            InOrder::new(parts).and_then(|all| all.batch(0..all.entries.len()))
        })))
    }
}

/// Batches in memory, and the order of their rows.
struct InOrder {
    batches: Vec<RecordBatch>,
    entries: Vec<Entry>,
    /// The number of nulls, if the entries are the whole rows: a number, and an address as its tag.
    /// Fetching rows from their batches takes as long as sorting them.
    whole: Option<usize>,
}

impl InOrder {
    fn new(batches: Vec<RecordBatch>) -> Result<Self> {
        let keys: Vec<_> = batches.iter().map(|batch| batch.column(0).clone()).collect();
        let tags = batches.iter().map(|batch| match batch.columns() {
            [keys, tags] if fits_a_word(keys.data_type()) => tags.as_primitive_opt::<UInt64Type>(),
            _ => None,
        });
        let (entries, whole) = match tags.collect::<Option<Vec<_>>>() {
            Some(tags) => (
                tagged_order(&keys, |array, row| tags[array].value(row))?,
                Some(keys.iter().map(|keys| keys.null_count()).sum()),
            ),
            None => (order(&keys)?, None),
        };
        Ok(Self { batches, entries, whole })
    }

    /// The rows of these ranks, of which there is at least one.
    fn batch(&self, ranks: Range<usize>) -> Result<RecordBatch> {
        let (schema, entries) = (self.batches[0].schema(), &self.entries[ranks.clone()]);
        let Some(nulls) = self.whole else {
            let rows: Vec<_> = entries.iter().map(|entry| entry.place()).collect();
            return Ok(interleave_record_batch(&Vec::from_iter(&self.batches), &rows)?);
        };
        let keys =
            numbers(schema.field(0).data_type(), entries, nulls.saturating_sub(ranks.start))?;
        let tags = UInt64Array::from_iter_values(entries.iter().map(|entry| entry.tag()));
        Ok(RecordBatch::try_new(schema, vec![keys, Arc::new(tags)])?)
    }
}

struct Merge {
    file: FileReader<File>,
    /// What is left of each run's window, and the numbers of its later batches.
    runs: Vec<(RecordBatch, Range<usize>)>,
}

impl Merge {
    /// The next rows, as a part of each run. No row that is left is less than any of them.
    fn step(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        interrupt::check()?;
        for (window, later) in self.runs.iter_mut().filter(|(window, _)| window.num_rows() == 0) {
            if let Some(number) = later.next() {
                self.file.set_index(number)?;
                *window = self.file.next().expect("it was written").map_err(spilling)?;
            }
        }
        self.runs.retain(|(window, _)| window.num_rows() > 0);
        let lasts = self.runs.iter().map(|(it, _)| it.column(0).slice(it.num_rows() - 1, 1));
        let mut lasts = lasts.enumerate();
        let Some((mut bounding, mut bound)) = lasts.next() else { return Ok(None) };
        for (run, last) in lasts {
            if make_comparator(&last, &bound, SortOptions::default())?(0, 0).is_lt() {
                (bounding, bound) = (run, last);
            }
        }
        let mut parts = Vec::new();
        for (run, (window, _)) in self.runs.iter_mut().enumerate() {
            let compare = make_comparator(window.column(0), &bound, SortOptions::default())?;
            // The bounding run may have more rows that tie, and those come ahead of a later run's.
            let is_due = |row| compare(row, 0).then(run.cmp(&bounding)).is_le();
            let count = first_not(0..window.num_rows(), is_due);
            parts.extend((count > 0).then(|| window.slice(0, count)));
            *window = window.slice(count, window.num_rows() - count);
        }
        Ok(Some(parts))
    }
}
