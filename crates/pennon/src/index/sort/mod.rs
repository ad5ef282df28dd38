//! Sorting batches by their first column, in bounded memory.
//!
//! Whenever the budget is used up, what is held is sorted and goes to a temporary file as a run.
//! Runs are merged a window at a time: all their rows up to the least last value are sorted again.

mod order;

use std::{fs::File, io::BufWriter, iter::from_fn, ops::Range, sync::Arc};

use arrow_array::{RecordBatch, UInt64Array, cast::AsArray, types::UInt64Type};
use arrow_ipc::{reader::FileReader, writer::FileWriter};
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use arrow_select::interleave::interleave_record_batch;
use pennon_expr::first_not;
use pennon_format::Sizes;

use crate::{Error, ErrorKind, Result, interrupt, pool};
pub(super) use order::order;
use order::{Entry, fits_a_word, numbers, tagged_order};

/// The size of the batches of a run. A merge holds one of each.
const WINDOW: usize = 512 << 10;

pub(super) type Sorted = Box<dyn Iterator<Item = Result<RecordBatch>>>;

pub(super) struct Sorter {
    memory: usize,
    held: Vec<RecordBatch>,
    bytes: usize,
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
        Self { memory, held: Vec::new(), bytes: 0, spill: None, runs: Vec::new() }
    }

    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        // Each row also has an entry, and perhaps a wide offset.
        let bytes = Sizes::of(&batch).bytes(0..rows) as usize + rows * (size_of::<Entry>() + 8);
        if self.bytes + bytes > self.memory {
            self.spill()?;
        }
        self.bytes += bytes;
        self.held.extend((rows > 0).then_some(batch));
        Ok(())
    }

    fn sort_held(&mut self) -> Result<Sorted> {
        let (held, bytes) = (std::mem::take(&mut self.held), std::mem::take(&mut self.bytes));
        let all = Arc::new(InOrder::new(held)?);
        let rows = all.entries.len();
        let step = (WINDOW * rows / bytes.max(1)).max(1);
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
    pub(super) fn finish(mut self) -> Result<Sorted> {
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
        let mut lasts = self.runs.iter().map(|(it, _)| it.column(0).slice(it.num_rows() - 1, 1));
        let Some(mut bound) = lasts.next() else { return Ok(None) };
        for last in lasts {
            if make_comparator(&last, &bound, SortOptions::default())?(0, 0).is_lt() {
                bound = last;
            }
        }
        let mut parts = Vec::new();
        for (window, _) in &mut self.runs {
            let compare = make_comparator(window.column(0), &bound, SortOptions::default())?;
            let count = first_not(0..window.num_rows(), |row| compare(row, 0).is_le());
            parts.extend((count > 0).then(|| window.slice(0, count)));
            *window = window.slice(count, window.num_rows() - count);
        }
        Ok(Some(parts))
    }
}
