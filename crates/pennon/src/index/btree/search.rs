//! Loading a segment, and finding rows in it. Pages are read as they are needed.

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
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use pennon_expr::{Test, Values};
use pennon_format::Rows;

use super::{LOOKUP, PAGE_ROWS, PAGE_ROWS_KEY, PAGES};
use crate::{
    Error, Result,
    index::{
        Parameters,
        file::{FileColumn, SegmentFile},
        kind::MOST_ZONE_ROWS,
        segment::{Found, Probe, Reach, Segment},
    },
    interrupt, pool,
    rows::treemap_of,
    session::Cached,
};

/// The cost of finding an interval, and of each row that is found.
const INTERVAL_COST: u64 = 100;
const ROW_COST: u64 = 12;
/// A search of no more pages may read only parts of them. Each step of that skips so many rows.
const FEW_PAGES: usize = 256;
const FEWEST_SKIPPED: u64 = 64;
/// Searching this many pages repays waking another thread.
const WORTH_A_THREAD: usize = 32;
/// So many rows' pages are in memory at once, whatever the session keeps.
const ROWS_AT_ONCE: u64 = 1 << 20;

pub(in crate::index) struct BTree {
    /// Of each page, comparable.
    min: ArrayRef,
    max: ArrayRef,
    /// How many pages, from the first, have nulls.
    null_pages: usize,
    page_rows: u64,
    files: Vec<PageFile>,
    /// Whether each page has been searched before.
    searched: Vec<AtomicBool>,
    is_sealed: bool,
}

struct PageFile {
    /// The numbers of its pages.
    pages: Range<u32>,
    file: SegmentFile,
    values: FileColumn,
    ids: FileColumn,
}

impl PageFile {
    fn rows_of(&self, page: u32, page_rows: u64) -> Range<u64> {
        let first = u64::from(page - self.pages.start) * page_rows;
        first..self.file.rows().min(first + page_rows)
    }

    fn read(&self, reach: Reach, pieces: &[Rows]) -> Result<Vec<Page>> {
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

struct Page {
    /// Comparable.
    values: ArrayRef,
    ids: ScalarBuffer<u64>,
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

/// The pages that hold the rows of a search.
#[derive(Default)]
struct Route {
    /// Those whose rows all belong.
    whole: Vec<Range<u32>>,
    /// Those that must be searched, ascending, each with the numbers of the intervals to look for.
    partial: Vec<(u32, Range<usize>)>,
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

    fn pages_at_once(&self) -> usize {
        (ROWS_AT_ONCE / self.page_rows).max(1) as usize
    }

    /// `read` of the rows of the pages with these `numbers`, which ascend, in each file.
    fn read<T>(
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

    fn pages(&self, reach: Reach, numbers: &[u32]) -> Result<Vec<Arc<Page>>> {
        interrupt::check()?;
        numbers.iter().for_each(|number| self.searched[*number as usize].store(true, Relaxed));
        reach.parts(numbers, |missing| self.read(missing, |own, pieces| own.read(reach, pieces)))
    }

    /// The part of a page that has one interval of `values`, unless the page is better read whole:
    /// where it is asked for again, and so is worth keeping, or where each read is a request.
    fn glance(
        &self,
        reach: Reach,
        (number, intervals): &(u32, Range<usize>),
        values: &Values,
    ) -> Result<Option<Page>> {
        let own = &self.files[self.files.partition_point(|own| own.pages.end <= *number)];
        let mut rows = own.rows_of(*number, self.page_rows);
        if intervals.len() > 1
            || own.file.is_remote()
            || rows.end > u32::MAX.into()
            || self.searched[*number as usize].swap(true, Relaxed)
        {
            return Ok(None);
        }
        while let step @ FEWEST_SKIPPED.. = (rows.end - rows.start) / 4 {
            let marks = [1, 2, 3].map(|mark| (rows.start + mark * step) as u32);
            let [seen] = own.file.read(reach, [&own.values], &[Rows::Picked(&marks)])?.remove(0);
            let among = values.locate(intervals.clone(), &Values::comparable(&seen)?)?.remove(0);
            if among.len() == marks.len() || !has_nulls_first(&seen) {
                break;
            }
            let before = among.start.checked_sub(1).map(|mark| u64::from(marks[mark]) + 1);
            let after = marks.get(among.end).map(|mark| u64::from(*mark));
            rows = before.unwrap_or(rows.start)..after.unwrap_or(rows.end);
        }
        Ok(own.read(reach, &[Rows::Range(rows)])?.pop())
    }

    /// Adds the ids of whole pages. Those that the session lacks are read without their values.
    fn add_whole(&self, reach: Reach, numbers: &[u32], found: &mut Vec<u64>) -> Result<()> {
        interrupt::check()?;
        let mut missing = Vec::new();
        for (number, page) in numbers.iter().zip(reach.known_parts::<Page>(numbers)?) {
            match page {
                Some(page) => found.extend_from_slice(&page.ids),
                None => missing.push(*number),
            }
        }
        let read = self.read(&missing, |PageFile { file, ids, .. }, pieces| {
            let arrays = file.read(reach, [ids], pieces)?;
            arrays.iter().map(|[ids]| file.numbers::<UInt64Type>(ids)).collect()
        })?;
        read.iter().for_each(|ids| found.extend_from_slice(ids));
        Ok(())
    }

    fn route(&self, values: &Values) -> Result<Route> {
        let (all, mut route) = (0..values.intervals(), Route::default());
        let by_min = values.locate(all.clone(), &self.min)?;
        for ((number, mins), maxes) in all.clone().zip(by_min).zip(values.locate(all, &self.max)?) {
            // There are no more pages than 32 bits count.
            let (touched, whole) =
                (maxes.start as u32..mins.end as u32, mins.start as u32..maxes.end as u32);
            let whole = if whole.is_empty() { touched.end..touched.end } else { whole };
            for page in (touched.start..whole.start).chain(whole.end..touched.end) {
                match route.partial.last_mut() {
                    Some((last, intervals)) if *last == page => intervals.end = number + 1,
                    _ => route.partial.push((page, number..number + 1)),
                }
            }
            route.whole.extend((!whole.is_empty()).then_some(whole));
        }
        Ok(route)
    }

    /// The rows that are among `values`, or else null.
    fn find(&self, reach: Reach, route: Route, values: Option<&Values>) -> Result<Found> {
        let (mut found, whole) = (Vec::new(), Vec::from_iter(route.whole.into_iter().flatten()));
        for numbers in whole.chunks(self.pages_at_once()) {
            self.add_whole(reach, numbers, &mut found)?;
        }
        let search = |page: &Page, (_, intervals): &(u32, Range<usize>), found: &mut Vec<u64>| {
            match values {
                Some(values) => (values.locate(intervals.clone(), &page.values)?.into_iter())
                    .for_each(|rows| found.extend_from_slice(&page.ids[rows])),
                None => found.extend_from_slice(&page.ids[..page.values.null_count()]),
            }
            Ok::<_, Error>(())
        };
        let (few, mut partial) = (values.filter(|_| route.partial.len() <= FEW_PAGES), Vec::new());
        let glance = |stops: &[(u32, Range<usize>)]| {
            let (mut found, mut unread) = (Vec::new(), Vec::new());
            for stop in stops {
                match few.map(|values| self.glance(reach, stop, values)).transpose()?.flatten() {
                    Some(part) => search(&part, stop, &mut found)?,
                    None => unread.push(stop.clone()),
                }
            }
            Ok((found, unread))
        };
        let step = if few.is_some() { WORTH_A_THREAD } else { usize::MAX };
        for (own, unread) in pool::map(route.partial.chunks(step), glance)? {
            found.extend(own);
            partial.extend(unread);
        }
        for group in partial.chunks(self.pages_at_once()) {
            let numbers: Vec<_> = group.iter().map(|(number, _)| *number).collect();
            let pages = self.pages(reach, &numbers)?;
            let share = |(pages, stops): (&[Arc<Page>], &[_])| {
                let mut found = Vec::new();
                pages.iter().zip(stops).try_for_each(|(page, it)| search(page, it, &mut found))?;
                Ok(found)
            };
            let shares = pages.chunks(WORTH_A_THREAD).zip(group.chunks(WORTH_A_THREAD));
            found.extend(pool::map(shares, share)?.concat());
        }
        Ok(Found { rows: treemap_of(found), is_complement: false, is_exact: self.is_sealed })
    }
}

fn has_nulls_first(values: &ArrayRef) -> bool {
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

impl Segment for BTree {
    fn probe<'a>(self: Arc<Self>, reach: Reach<'a>, test: &'a Test) -> Result<Option<Probe<'a>>> {
        let (route, values) = match test {
            Test::In(values) => (self.route(values)?, Some(values)),
            Test::IsNull => {
                let (whole, end) = (self.max.null_count() as u32, self.null_pages as u32);
                let partial = (whole..end).map(|page| (page, 0..0)).collect();
                (Route { whole: std::iter::once(0..whole).collect(), partial }, None)
            }
            _ => return Ok(None),
        };
        let whole: u64 = route.whole.iter().map(|pages| pages.len() as u64).sum();
        let intervals = values.map_or(1, Values::intervals) as u64;
        let cost = whole * self.page_rows * ROW_COST + intervals * INTERVAL_COST;
        Probe::of(cost, move || self.find(reach, route, values))
    }

    fn parameters(&self) -> Parameters {
        Parameters { zone_rows: Some(self.page_rows), ..Parameters::default() }
    }

    fn statistics(&self) -> Result<serde_json::Value> {
        let pages = self.min.len();
        let options = FormatOptions::new().with_null("NULL");
        let text = |bounds: &ArrayRef, page: usize| {
            let shown = |shown: ArrayFormatter| shown.value(page).try_to_string();
            (page < pages)
                .then(|| ArrayFormatter::try_new(bounds, &options).and_then(shown))
                .transpose()
        };
        let (min, max) = (text(&self.min, 0)?, text(&self.max, pages.saturating_sub(1))?);
        Ok(serde_json::json!({"min": min, "max": max, "num_pages": pages}))
    }

    fn warm(&self, reach: Reach) -> Result<()> {
        let all: Vec<u32> = (0..self.min.len() as u32).collect();
        all.chunks(self.pages_at_once())
            .try_for_each(|numbers| self.pages(reach, numbers).map(drop))
    }
}
