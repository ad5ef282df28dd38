//! Putting the rows of a source that is not held into the order in which they are wanted.
//!
//! That order is cut into *buckets* that fit in memory. The input is gone through once, a window at
//! a time, and each window gives each bucket one segment of a temporary file. The buckets are then
//! loaded in turn. Here a row is known by its number in the whole source.

use std::{collections::VecDeque, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use pennon_format::{Schema, Sizes, schema::retype_children};

use super::{BATCH_BYTES, Input, SourceRow, Uniform, copied, gather, run_length, spill::Spill};
use crate::{Error, Result, error::check_count, interrupt};

/// Windows and buckets grow if need be, so that segments are of about this size at least.
const SEGMENT_BYTES: u64 = 64 << 10;

/// What is known of the rows that have been let go.
pub(super) struct Unheld<'a> {
    input: &'a Input,
    columns: Schema,
    /// The number of the first row of each of the source's batches.
    starts: Vec<usize>,
    /// The bytes of each row.
    sizes: Vec<u32>,
}

impl<'a> Unheld<'a> {
    pub fn new(input: &'a Input, columns: &Schema) -> Self {
        Self { input, columns: columns.clone(), starts: Vec::new(), sizes: Vec::new() }
    }

    pub fn add(&mut self, batch: &RecordBatch) {
        let sizes = Sizes::expanded(batch);
        let size = |row| u32::try_from(sizes.bytes(row..row + 1)).unwrap_or(u32::MAX);
        self.starts.push(self.sizes.len());
        self.sizes.extend((0..batch.num_rows()).map(size));
    }

    fn number(&self, (batch, row): SourceRow) -> usize {
        self.starts[batch] + row
    }

    pub fn bytes(&self, place: SourceRow) -> u64 {
        self.size(self.number(place))
    }

    fn size(&self, row: usize) -> u64 {
        self.sizes[row].into()
    }
}

#[derive(Default)]
struct Bucket {
    /// Its rows as they are wanted, and as they are stored: once each, and in the source's order.
    wanted: Vec<usize>,
    stored: Vec<usize>,
    segments: Vec<u64>,
}

/// Batches whose rows are numbered on from some first one.
#[derive(Default)]
struct Window {
    batches: Vec<RecordBatch>,
    starts: Vec<usize>,
    end: usize,
}

impl Window {
    fn push(&mut self, batch: RecordBatch) {
        self.starts.push(self.end);
        self.end += batch.num_rows();
        self.batches.push(batch);
    }

    fn take(&self, schema: &SchemaRef, rows: impl Iterator<Item = usize>) -> Result<RecordBatch> {
        let place = |row| {
            let batch = self.starts.partition_point(|start| *start <= row) - 1;
            (batch, row - self.starts[batch])
        };
        gather(&self.batches, schema, 0..schema.fields().len(), &Vec::from_iter(rows.map(place)))
    }
}

pub(super) struct Shuffle<'a> {
    rows: &'a Unheld<'a>,
    columns: Vec<usize>,
    /// Their types in the file, which has no dictionaries. Each segment would need its own, and
    /// Arrow can run out of keys in mixing those.
    plain: SchemaRef,
    /// The columns that have dictionaries, and what gives them back.
    encoded: (Vec<usize>, Uniform),
    order: Box<dyn Iterator<Item = Result<SourceRow>> + 'a>,
    /// The buckets to come, and their file.
    round: Option<(VecDeque<Bucket>, Spill)>,
    /// The bucket in use, its stored rows, and how many of its wanted ones have been given.
    bucket: Bucket,
    loaded: Window,
    given: usize,
}

fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        _ => retype_children(data_type, |_, child| plain(child.data_type())),
    }
}

impl<'a> Shuffle<'a> {
    /// For the source's `columns`, which make up `schema`.
    pub fn new(
        rows: &'a Unheld<'a>,
        columns: &[usize],
        schema: &SchemaRef,
        order: impl Iterator<Item = Result<SourceRow>> + 'a,
    ) -> Result<Self> {
        let fields = schema.fields().iter();
        let fields = fields.map(|it| it.as_ref().clone().with_data_type(plain(it.data_type())));
        let plain = Arc::new(arrow_schema::Schema::new(Vec::from_iter(fields)));
        let encoded = (0..columns.len()).filter(|at| plain.field(*at) != schema.field(*at));
        let encoded: Vec<_> = encoded.collect();
        let fields = encoded.iter().map(|at| rows.columns.fields[columns[*at]].clone()).collect();
        let uniform =
            Uniform::new(&Schema { fields, ..Schema::default() }, &plain.project(&encoded)?)?;
        let (round, bucket, loaded, given) = Default::default();
        let (columns, encoded, order) = (columns.to_vec(), (encoded, uniform), Box::new(order));
        Ok(Self { rows, columns, plain, encoded, order, round, bucket, loaded, given })
    }

    /// The first of `places`, or more, which must be next in the order.
    pub fn next(&mut self, schema: &SchemaRef, places: &[SourceRow]) -> Result<RecordBatch> {
        if self.given == self.bucket.wanted.len() {
            self.load()?;
        }
        let Bucket { wanted, stored, .. } = &self.bucket;
        let wanted = &wanted[self.given..wanted.len().min(self.given + places.len())];
        let is_asked = |(row, place): (&usize, &SourceRow)| *row == self.rows.number(*place);
        if wanted.is_empty() || !wanted.iter().zip(places).all(is_asked) {
            return Err(Error::corrupt("the rows that a merge matched cannot be found again"));
        }
        self.given += wanted.len();
        let ranks = wanted.iter().map(|row| stored.partition_point(|other| other < row));
        let batch = self.loaded.take(&self.plain, ranks)?;
        let (mut columns, (encoded, uniform)) = (batch.columns().to_vec(), &mut self.encoded);
        if !encoded.is_empty() {
            let restored = uniform.convert(&batch.project(encoded)?)?;
            encoded.iter().zip(restored.columns()).for_each(|(at, it)| columns[*at] = it.clone());
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }

    fn load(&mut self) -> Result<()> {
        (self.loaded, self.given) = Default::default();
        let (mut buckets, file) = match self.round.take().filter(|(left, _)| !left.is_empty()) {
            Some(round) => round,
            None => self.deal()?,
        };
        self.bucket = buckets.pop_front().unwrap_or_default();
        for batch in self.bucket.segments.iter().flat_map(|start| file.read(*start)) {
            self.loaded.push(batch?);
        }
        self.round = Some((buckets, file));
        check_count("a temporary file", self.loaded.end as u64, self.bucket.stored.len() as u64)
    }

    /// The next stretch of the order, which may be far longer than the source, in buckets.
    fn plan(&mut self, window: u64) -> Result<VecDeque<Bucket>> {
        let most = (2 * self.rows.sizes.len()).max(self.rows.input.memory as usize / 32);
        let (mut buckets, mut bytes) = (VecDeque::<Bucket>::new(), 0);
        for place in self.order.by_ref().take(most) {
            let row = self.rows.number(place?);
            bytes += self.rows.size(row);
            match buckets.back_mut().filter(|_| bytes <= window) {
                Some(bucket) => bucket.wanted.push(row),
                None => {
                    buckets.push_back(Bucket { wanted: vec![row], ..Bucket::default() });
                    bytes = self.rows.size(row);
                }
            }
        }
        for Bucket { wanted, stored, .. } in &mut buckets {
            interrupt::check()?;
            wanted.shrink_to_fit();
            stored.clone_from(wanted);
            stored.sort_unstable();
            stored.dedup();
        }
        Ok(buckets)
    }

    /// Plans some buckets, and writes their rows.
    fn deal(&mut self) -> Result<(VecDeque<Bucket>, Spill)> {
        let Unheld { input, columns, sizes, .. } = self.rows;
        let total: u64 = sizes.iter().copied().map(u64::from).sum();
        let most = (input.memory / 2).max(total.isqrt() * SEGMENT_BYTES.isqrt());
        let (mut buckets, mut file) = (self.plan(most)?, Spill::new()?);
        let mut uniform = Uniform::new(columns, &input.declared)?;
        let (mut window, mut bytes) = (Window::default(), 0);
        for batch in input.batches() {
            for piece in uniform.pieces(&batch?.1) {
                let piece = piece?;
                for part in Sizes::expanded(&piece).split(piece, BATCH_BYTES.min(most)) {
                    // Columns that are not wanted count, since they may share a buffer.
                    let rows = window.end..window.end + part.num_rows();
                    bytes += rows.map(|row| self.rows.size(row)).sum::<u64>();
                    window.push(self.without_dictionaries(&part)?);
                    if bytes >= most || window.end == sizes.len() {
                        self.write(&window, &mut buckets, &mut file)?;
                        (window, bytes) = (Window { end: window.end, ..Window::default() }, 0);
                    }
                }
            }
        }
        Ok((buckets, file))
    }

    fn without_dictionaries(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.project(&self.columns)?.columns().to_vec();
        for &at in &self.encoded.0 {
            // A cast takes in all the items that lists are a slice of.
            let plain = self.plain.field(at).data_type();
            columns[at] = arrow_cast::cast(&copied(&columns[at])?, plain)?;
        }
        Ok(RecordBatch::try_new(self.plain.clone(), columns)?)
    }

    fn write(
        &self,
        window: &Window,
        buckets: &mut VecDeque<Bucket>,
        file: &mut Spill,
    ) -> Result<()> {
        for Bucket { stored, segments, .. } in buckets {
            let before = |end| stored.partition_point(|row| *row < end);
            let mut rows = &stored[before(window.starts[0])..before(window.end)];
            if !rows.is_empty() {
                let runs = std::iter::from_fn(|| {
                    let count = run_length(rows.iter().map(|row| self.rows.size(*row)));
                    let run = rows.split_off(..count)?;
                    Some(window.take(&self.plain, run.iter().copied()))
                });
                segments.push(file.write(&self.plain, runs)?);
            }
        }
        Ok(())
    }
}
