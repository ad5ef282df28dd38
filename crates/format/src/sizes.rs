//! The bytes that rows take in Arrow arrays, for cutting batches by their real size.

use std::ops::Range;

use arrow_array::{Array, OffsetSizeTrait, RecordBatch, cast::AsArray};
use arrow_buffer::OffsetBuffer;
use arrow_data::MAX_INLINE_VIEW_LEN;
use arrow_schema::DataType;

/// The bits ahead of a row, in some part of the data whose rows differ in size.
type Ahead = Box<dyn Fn(usize) -> u64 + Send + Sync>;

/// Tells the size of any run of a batch's rows, in a step for each column of strings or lists.
#[derive(Default)]
pub struct Sizes {
    /// What every row has, in bits.
    fixed: u64,
    varying: Vec<Ahead>,
}

/// What a row of a dictionary array counts for.
#[derive(Clone, Copy, PartialEq)]
enum Entries {
    Shared,
    Expanded,
}

impl Sizes {
    /// The rows as they lie in memory. A dictionary is shared by them all, so only keys count.
    pub fn of(batch: &RecordBatch) -> Self {
        Self::of_columns(batch, Entries::Shared)
    }

    /// The rows as they would be with each dictionary key replaced by its value.
    pub fn expanded(batch: &RecordBatch) -> Self {
        Self::of_columns(batch, Entries::Expanded)
    }

    /// The bytes of all of `array`, like [`Sizes::of`].
    pub fn total(array: &dyn Array) -> u64 {
        Self::of_array(array, Entries::Shared).bytes(0..array.len())
    }

    pub fn bytes(&self, rows: Range<usize>) -> u64 {
        self.bits(rows).div_ceil(8)
    }

    /// How many of `rows`, from the first, fit in `bytes`. It is at least one, if there is one.
    pub fn fitting(&self, rows: Range<usize>, bytes: u64) -> usize {
        let (mut fits, mut exceeds) = (rows.len().min(1), rows.len());
        if self.bytes(rows.clone()) <= bytes {
            return rows.len();
        }
        while fits + 1 < exceeds {
            let middle = fits.midpoint(exceeds);
            match self.bytes(rows.start..rows.start + middle) <= bytes {
                true => fits = middle,
                false => exceeds = middle,
            }
        }
        fits
    }

    /// `batch`, which these are the sizes of, as slices of at most `bytes` or of a single row.
    pub fn split(self, batch: RecordBatch, bytes: u64) -> impl Iterator<Item = RecordBatch> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let rows = self.fitting(done..batch.num_rows(), bytes);
            done += rows;
            (rows > 0).then(|| batch.slice(done - rows, rows))
        })
    }

    fn bits(&self, rows: Range<usize>) -> u64 {
        self.fixed * rows.len() as u64 + self.ahead(rows.end) - self.ahead(rows.start)
    }

    fn ahead(&self, row: usize) -> u64 {
        self.varying.iter().map(|ahead| ahead(row)).sum()
    }

    fn of_columns(batch: &RecordBatch, entries: Entries) -> Self {
        let mut sizes = Self::default();
        batch.columns().iter().for_each(|column| sizes.add(column, entries));
        sizes
    }

    fn of_array(array: &dyn Array, entries: Entries) -> Self {
        let mut sizes = Self::default();
        sizes.add(array, entries);
        sizes
    }

    fn add(&mut self, array: &dyn Array, entries: Entries) {
        use DataType::*;
        self.fixed += u64::from(array.nulls().is_some());
        match array.data_type() {
            Null => {}
            Boolean => self.fixed += 1,
            FixedSizeBinary(width) => self.fixed += 8 * *width as u64,
            Utf8 => self.add_strings(array.as_string::<i32>().offsets()),
            LargeUtf8 => self.add_strings(array.as_string::<i64>().offsets()),
            Binary => self.add_strings(array.as_binary::<i32>().offsets()),
            LargeBinary => self.add_strings(array.as_binary::<i64>().offsets()),
            Utf8View => self.add_views(array.as_string_view().lengths()),
            BinaryView => self.add_views(array.as_binary_view().lengths()),
            List(_) => {
                let lists = array.as_list::<i32>();
                self.add_lists(lists.offsets(), lists.values(), entries)
            }
            LargeList(_) => {
                let lists = array.as_list::<i64>();
                self.add_lists(lists.offsets(), lists.values(), entries)
            }
            Map(..) => self.add_lists(array.as_map().offsets(), array.as_map().entries(), entries),
            ListView(_) => self.add_list_views::<i32>(array, entries),
            LargeListView(_) => self.add_list_views::<i64>(array, entries),
            FixedSizeList(_, size) => {
                let items = Self::of_array(array.as_fixed_size_list().values(), entries);
                let size = *size as usize;
                self.fixed += items.fixed * size as u64;
                self.varying.push(Box::new(move |row| items.ahead(row * size)));
            }
            Struct(_) => array.as_struct().columns().iter().for_each(|c| self.add(c, entries)),
            Dictionary(..) => self.add_dictionary(array, entries),
            other => {
                let average = || array.get_buffer_memory_size() / array.len().max(1);
                self.fixed += 8 * other.primitive_width().unwrap_or_else(average) as u64;
            }
        }
    }

    fn add_strings<O: OffsetSizeTrait>(&mut self, offsets: &OffsetBuffer<O>) {
        self.add_spans(offsets, Self { fixed: 8, varying: Vec::new() });
    }

    fn add_lists<O: OffsetSizeTrait>(
        &mut self,
        offsets: &OffsetBuffer<O>,
        items: &dyn Array,
        entries: Entries,
    ) {
        let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        self.add_spans(offsets, Self::of_array(&items.slice(first, end - first), entries));
    }

    /// `items` begin at the first of `offsets`.
    fn add_spans<O: OffsetSizeTrait>(&mut self, offsets: &OffsetBuffer<O>, items: Self) {
        let offsets = offsets.clone();
        self.fixed += 8 * size_of::<O>() as u64;
        // Not `bits`, whose second look would double the work at each level of lists.
        self.varying.push(Box::new(move |row| {
            let count = (offsets[row] - offsets[0]).as_usize();
            items.fixed * count as u64 + items.ahead(count)
        }));
    }

    fn add_views(&mut self, lengths: impl Iterator<Item = u32>) {
        self.fixed += 128;
        self.add_each(lengths.map(|len| 8 * u64::from(len) * u64::from(len > MAX_INLINE_VIEW_LEN)));
    }

    fn add_list_views<O: OffsetSizeTrait>(&mut self, array: &dyn Array, entries: Entries) {
        let lists = array.as_list_view::<O>();
        let items = Self::of_array(lists.values(), entries);
        let spans = lists.offsets().iter().zip(lists.sizes());
        self.fixed += 16 * size_of::<O>() as u64;
        self.add_each(spans.map(|(&at, &len)| items.bits(at.as_usize()..(at + len).as_usize())));
    }

    fn add_dictionary(&mut self, array: &dyn Array, entries: Entries) {
        let dictionary = array.as_any_dictionary();
        self.add(dictionary.keys(), entries);
        if entries == Entries::Expanded && !dictionary.values().is_empty() {
            let values = Self::of_array(dictionary.values(), entries);
            let bits = |(row, key)| if array.is_valid(row) { values.bits(key..key + 1) } else { 0 };
            self.add_each(dictionary.normalized_keys().into_iter().enumerate().map(bits));
        }
    }

    fn add_each(&mut self, bits: impl Iterator<Item = u64>) {
        let (mut ahead, mut sum) = (vec![0], 0);
        ahead.extend(bits.map(|bits| {
            sum += bits;
            sum
        }));
        self.varying.push(Box::new(move |row| ahead[row]));
    }
}
