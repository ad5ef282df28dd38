//! Loading a segment, and its pages as they are needed.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arrow_array::{
    Array, ArrayRef,
    types::{UInt32Type, UInt64Type},
};
use arrow_buffer::ScalarBuffer;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use pennon_expr::Values;
use pennon_format::Rows;

use super::{LOOKUP, PAGE_ROWS, PAGE_ROWS_KEY, PAGES};
use crate::{
    Error, Result,
    index::{
        file::{FileColumn, SegmentFile},
        kind::MOST_ZONE_ROWS,
        segment::Reach,
    },
    interrupt,
    session::Cached,
};

/// So many rows' pages are in memory at once, whatever the session keeps.
const ROWS_AT_ONCE: u64 = 1 << 20;

pub(in crate::index) struct BTree {
    /// Of each page, comparable.
    pub(super) min: ArrayRef,
    pub(super) max: ArrayRef,
    /// How many pages, from the first, have nulls.
    pub(super) null_pages: usize,
    pub(super) page_rows: u64,
    pub(super) files: Vec<PageFile>,
    /// Whether each page has been searched before.
    pub(super) searched: Vec<AtomicBool>,
    pub(super) is_sealed: bool,
}

pub(super) struct PageFile {
    /// The numbers of its pages.
    pub(super) pages: Range<u32>,
    pub(super) file: SegmentFile,
    pub(super) values: FileColumn,
    pub(super) ids: FileColumn,
}

impl PageFile {
    pub(super) fn rows_of(&self, page: u32, page_rows: u64) -> Range<u64> {
        let first = u64::from(page - self.pages.start) * page_rows;
        first..self.file.rows().min(first + page_rows)
    }

    pub(super) fn read(&self, reach: Reach, pieces: &[Rows]) -> Result<Vec<Page>> {
        let page = |[values, ids]: [ArrayRef; 2]| {
            if !has_nulls_first(&values) {
                return Err(Error::unsupported("its nulls do not come first"));
            }
            let ids = self.file.numbers::<UInt64Type>(&ids)?;
            Ok(Page { values: Values::comparable(&values)?, ids })
        };
        self.file.read(reach, [&self.values, &self.ids], pieces)?.into_iter().map(page).collect()
    }
}

pub(super) struct Page {
    /// Comparable.
    pub(super) values: ArrayRef,
    pub(super) ids: ScalarBuffer<u64>,
}

impl Cached for Page {
    fn memory(&self) -> usize {
        self.values.get_array_memory_size() + self.ids.inner().capacity()
    }
}

impl Cached for BTree {
    fn memory(&self) -> usize {
        let files = self.files.iter().map(|pages| pages.file.memory());
        self.searched.len()
            + files
                .chain([&self.min, &self.max].map(|it| it.get_array_memory_size()))
                .sum::<usize>()
    }
}

impl BTree {
    pub(in crate::index) fn open(reach: Reach) -> Result<Self> {
        let is_listed = reach.index.files.iter().any(|file| file.path == PAGES);
        let mut opened =
            SegmentFile::open_all(reach, &[LOOKUP, PAGES][..1 + usize::from(is_listed)])?;
        let (lookup, data_type) = (opened.remove(0), reach.data_type()?);
        let [min, max, nulls, numbers] = lookup.read_all(
            reach,
            [
                &lookup.column_like("min", &data_type)?,
                &lookup.column_like("max", &data_type)?,
                &lookup.column_of("null_count", &DataType::UInt32)?,
                &lookup.column_of("page_idx", &DataType::UInt32)?,
            ],
        )?;
        let (min, max) = (Values::comparable(&min)?, Values::comparable(&max)?);
        let nulls = lookup.numbers::<UInt32Type>(&nulls)?;
        check_order(&min, &max, &nulls, &lookup.numbers::<UInt32Type>(&numbers)?)?;
        let page_rows = lookup.key(PAGE_ROWS_KEY)?.unwrap_or(PAGE_ROWS);
        if !(1..=MOST_ZONE_ROWS).contains(&page_rows) {
            return Err(Error::unsupported(format!("its pages have {page_rows} rows")));
        }
        if let Some(parts) = lookup.key::<String>("page_num_per_range_partition")? {
            let parts: Vec<(u64, u32)> = serde_json::from_str(&parts)
                .map_err(|error| lookup.corrupt(format!("the list of its files: {error}")))?;
            let names: Vec<_> = parts.iter().map(|(id, _)| format!("part_{id}_{PAGES}")).collect();
            opened = SegmentFile::open_all(reach, &Vec::from_iter(names.iter().map(|it| &**it)))?;
        } else if opened.is_empty() {
            opened.push(SegmentFile::open(reach, PAGES)?);
        }
        let (mut files, mut end) = (Vec::new(), 0u32);
        for file in opened {
            let count = u32::try_from(file.rows().div_ceil(page_rows)).unwrap_or(u32::MAX);
            let pages = end..end.saturating_add(count);
            let values = file.column_like("values", &data_type)?;
            let ids = if file.has_column("row_ids") { "row_ids" } else { "ids" };
            let ids = file.column_of(ids, &DataType::UInt64)?;
            end = pages.end;
            files.push(PageFile { pages, file, values, ids });
        }
        if end as usize != min.len() {
            return Err(lookup.corrupt(format!("it lists {} pages of {end}", min.len())));
        }
        let is_sealed = lookup.is_sealed() && files.iter().all(|pages| pages.file.is_sealed());
        let searched = (0..end).map(|_| AtomicBool::new(false)).collect();
        Ok(Self { null_pages: min.null_count(), min, max, page_rows, files, searched, is_sealed })
    }

    pub(super) fn pages_at_once(&self) -> usize {
        (ROWS_AT_ONCE / self.page_rows).max(1) as usize
    }

    /// `read` of the rows of the pages with these `numbers`, which ascend, in each file.
    pub(super) fn read<T>(
        &self,
        numbers: &[u32],
        read: impl Fn(&PageFile, &[Rows]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::with_capacity(numbers.len());
        for own in &self.files {
            let rows = |number: &u32| Rows::Range(own.rows_of(*number, self.page_rows));
            let pieces: Vec<_> =
                numbers.iter().filter(|it| own.pages.contains(it)).map(rows).collect();
            if !pieces.is_empty() {
                all.extend(read(own, &pieces)?);
            }
        }
        Ok(all)
    }

    pub(super) fn pages(&self, reach: Reach, numbers: &[u32]) -> Result<Vec<Arc<Page>>> {
        interrupt::check()?;
        numbers.iter().for_each(|number| self.searched[*number as usize].store(true, Relaxed));
        reach.parts(numbers, |missing| self.read(missing, |own, pieces| own.read(reach, pieces)))
    }
}

pub(super) fn has_nulls_first(values: &ArrayRef) -> bool {
    values.slice(0, values.null_count()).null_count() == values.null_count()
}

/// Refuses pages that are not in the order that a search relies on.
fn check_order(min: &ArrayRef, max: &ArrayRef, nulls: &[u32], numbers: &[u32]) -> Result<()> {
    let compare = make_comparator(min, max, SortOptions::default());
    let is_in_order = compare.is_ok_and(|compare| {
        numbers.iter().zip(nulls).enumerate().all(|(page, (number, nulls))| {
            *number as usize == page
                && min.is_null(page) == (*nulls > 0)
                && compare(page, page).is_le()
                && (page == 0 || compare(page, page - 1).is_ge())
        })
    });
    if is_in_order { Ok(()) } else { Err(Error::unsupported("its pages are not in order")) }
}
