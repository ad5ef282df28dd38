//! A scan with an order, and chosen rows of any scan.
//!
//! A few rows are sorted as keys and then taken. For more, the takes would read the table many times
//! over, so their columns go through the sort with them.

use std::{iter::once, sync::Arc};

use arrow_array::{RecordBatch, RecordBatchOptions, UInt64Array, cast::AsArray, types::UInt64Type};
use arrow_schema::DataType;
use pennon_format::schema::children;

use super::{Batches, Scan};
use crate::{
    Error, ErrorKind, Result,
    query::{
        plan::Limit,
        ranked::Ranked,
        sort::{self, SortKey, Sorting},
    },
    read::{self, BatchBounds, BatchStream, Projection},
    rows::address,
};

/// So many rows are taken at once.
const FEW_ROWS: u64 = 1 << 16;
/// Batches with no bound of their own are smaller than this.
const BATCH_BYTES: usize = 48 << 20;
/// The most bytes that are joined into a batch, well within Arrow's offsets.
const JOINED_BYTES: u64 = 1 << 30;

/// Numbers for the rows of a scan that ascend, as their addresses need not: the number of a visit to a
/// fragment, and an offset.
#[derive(Default)]
struct Tags {
    /// The id of the fragment of each visit.
    visited: Vec<u32>,
    last: Option<u64>,
}

impl Tags {
    fn next(&mut self, row: u64) -> u64 {
        let id = address::fragment(row);
        if self.last.replace(row).is_none_or(|last| last >= row || address::fragment(last) != id) {
            self.visited.push(id);
        }
        address::of(self.visited.len() as u64 - 1, address::offset(row))
    }

    fn address(&self, tag: u64) -> u64 {
        address::of(self.visited[address::fragment(tag) as usize].into(), address::offset(tag))
    }
}

fn tags_of(sorted: &RecordBatch) -> &[u64] {
    sorted.column(0).as_primitive::<UInt64Type>().values()
}

/// Dictionaries differ between batches, and views hold on to the bytes of other rows.
fn can_spill(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::Dictionary(..) | DataType::Utf8View | DataType::BinaryView)
        && children(data_type).iter().all(|child| can_spill(child.data_type()))
}

impl Scan {
    /// Sorts the rows by the first of `keys`, those that tie by the next, and so on. Any that still tie
    /// stay as they were. The keys are the table's columns, whichever are returned.
    ///
    /// The offset and the limit apply afterwards, and with a limit only that many rows are held. After a
    /// search, it is the `k` nearest rows that are sorted, or all that match a text.
    pub fn order_by(self, keys: impl IntoIterator<Item = impl Into<SortKey>>) -> Self {
        Self { order: keys.into_iter().map(Into::into).collect(), ..self }
    }

    /// How many bytes a sort holds before it goes on in temporary files. By default 256 MiB, and at most
    /// 1 GiB.
    pub fn sort_memory(self, bytes: usize) -> Self {
        Self { sort_memory: bytes.clamp(1 << 16, 1 << 30), ..self }
    }

    /// The rows at these positions among those that the scan returns, in this order. It goes through the
    /// filter's columns up to the last of them.
    pub fn take(&self, indices: &[u64]) -> Result<Batches> {
        self.check_bounds()?;
        let scan = self.clone().head(indices.iter().max().map_or(0, |last| last.saturating_add(1)));
        let beyond = |rows: u64| match indices.iter().find(|&&index| index >= rows) {
            Some(index) => {
                let message =
                    format!("row index {index} is out of range: the scan has {rows} rows");
                Err(Error::new(ErrorKind::OutOfRange, message))
            }
            None => Ok(()),
        };
        let rows = if self.is_search() {
            let found = scan.found()?;
            beyond(found.addresses.len() as u64)?;
            found.picked(indices)?
        } else {
            let mut wanted: Vec<_> = indices.iter().copied().zip(0..).collect();
            wanted.sort_unstable();
            let mut wanted = wanted.into_iter().peekable();
            let (mut addresses, mut seen) = (vec![0; indices.len()], 0);
            for own in scan.addresses()? {
                let (own, first) = (own?, seen);
                seen += own.len() as u64;
                while let Some((index, place)) = wanted.next_if(|(index, _)| *index < seen) {
                    addresses[place] = own[(index - first) as usize];
                }
            }
            beyond(seen)?;
            Ranked::of_addresses(addresses)
        };
        self.read(|columns| Ok(rows.batches(&self.snapshot, columns.clone(), self.bounds)))
    }

    pub(super) fn check_order(&self, columns: &Projection) -> Result<()> {
        if !self.order.is_empty() {
            sort::converter(&self.order, &read::scope_of(&self.snapshot, columns)?)?;
            read::outputs(&self.snapshot, &self.with_keys(Projection::none())?)?;
        }
        Ok(())
    }

    fn with_keys(&self, columns: Projection) -> Result<Projection> {
        let sort_keys = self.order.iter().map(|key| key.column.clone()).collect();
        let (scores, marks_deleted) = (self.scores()?, self.marks_deleted);
        Ok(Projection { sort_keys, scores, marks_deleted, ..columns })
    }

    /// Sorts the `columns` that `read` gives with the keys. `tags` numbers the rows of each batch.
    fn sort(
        &self,
        (columns, limit): (Projection, Limit),
        read: impl FnOnce(&Projection, BatchBounds) -> Result<BatchStream>,
        mut tags: impl FnMut(&mut RecordBatch) -> UInt64Array,
    ) -> Result<BatchStream> {
        let (columns, memory) = (self.with_keys(columns)?, self.sort_memory);
        let scope = read::scope_of(&self.snapshot, &columns)?;
        let mut sorting = Sorting::new(&self.order, &scope, limit, memory)?;
        let bounds =
            BatchBounds { rows: None, bytes: (memory < BATCH_BYTES).then_some(memory / 4) };
        if !limit.is_reached() {
            for batch in read(&columns, bounds)? {
                let mut batch = batch?;
                sorting.push(tags(&mut batch), batch.columns())?;
            }
        }
        sorting.finish()
    }

    fn sort_rows(
        &self,
        columns: Projection,
        tags: impl FnMut(&mut RecordBatch) -> UInt64Array,
    ) -> Result<BatchStream> {
        let mut plan = self.plan()?;
        let limit = std::mem::take(&mut plan.limit);
        self.sort((columns, limit), |columns, bounds| plan.run(columns, bounds), tags)
    }

    /// The addresses of the rows of a scan that is no search, in order, and in parts that make whole
    /// batches.
    pub(super) fn addresses(&self) -> Result<Box<dyn Iterator<Item = Result<Vec<u64>>> + Send>> {
        let columns = Projection::none().with_row_address();
        if self.order.is_empty() {
            let batches = self.plan()?.run(&columns, BatchBounds::default())?;
            return Ok(Box::new(batches.map(|batch| Ok(address::column(&batch?).to_vec()))));
        }
        let mut tags = Tags::default();
        let sorted = self.sort_rows(columns, |batch| {
            let own = address::column(batch).iter().map(|&row| tags.next(row));
            let own = UInt64Array::from_iter_values(own);
            batch.remove_column(0);
            own
        })?;
        let rows = FEW_ROWS.next_multiple_of(self.bounds.most_rows().max(1));
        Ok(Box::new(
            sort::recut(sorted, rows as usize, JOINED_BYTES).map(move |batch| {
                Ok(tags_of(&batch?).iter().map(|&tag| tags.address(tag)).collect())
            }),
        ))
    }

    /// Blobs come as descriptors.
    pub(super) fn sorted(&self, columns: &Projection) -> Result<BatchStream> {
        let schema = read::outputs(&self.snapshot, columns)?.schema.clone();
        let (snapshot, columns, bounds) = (self.snapshot.clone(), columns.clone(), self.bounds);
        if self.limit.rows.is_some_and(|rows| rows <= FEW_ROWS)
            || !schema.fields().iter().all(|field| can_spill(field.data_type()))
        {
            return Ok(Box::new(self.addresses()?.flat_map(move |rows| match rows {
                Ok(rows) => Ranked::of_addresses(rows).batches(&snapshot, columns.clone(), bounds),
                Err(error) => Box::new(once(Err(error))),
            })));
        }
        let most_bytes = bounds.most_bytes(schema.fields().len()).min(JOINED_BYTES);
        let sorted = self.sort_rows(columns, counting())?.map(move |batch| {
            let batch = batch?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let columns = batch.columns()[1..].to_vec();
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        });
        Ok(sort::recut(Box::new(sorted), bounds.most_rows() as usize, most_bytes))
    }

    /// The `page` of the rows that a search has found, once they are in order.
    pub(super) fn sort_found(&self, found: Ranked, page: Limit) -> Result<Ranked> {
        let keys = Projection { omits_scores: true, omits_query: true, ..Projection::none() };
        let read = |keys: &Projection, bounds| {
            Ok(found.clone().batches(&self.snapshot, keys.clone(), bounds))
        };
        let mut places = Vec::new();
        for batch in self.sort((keys, page), read, counting())? {
            places.extend_from_slice(tags_of(&batch?));
        }
        found.picked(&places)
    }
}

/// Tags rows from 0.
fn counting() -> impl FnMut(&mut RecordBatch) -> UInt64Array {
    let mut seen = 0;
    move |batch| {
        let first = seen;
        seen += batch.num_rows() as u64;
        UInt64Array::from_iter_values(first..seen)
    }
}
