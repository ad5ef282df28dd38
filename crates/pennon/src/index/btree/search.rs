//! Finding rows in a segment.

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use arrow_array::{Array, ArrayRef, types::UInt64Type};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use pennon_expr::{Test, Values};
use pennon_format::Rows;

use super::pages::{BTree, Page, PageFile, has_nulls_first};
use crate::{
    Error, Result,
    index::{
        Parameters,
        segment::{Found, Probe, Reach, Segment},
    },
    interrupt, pool,
    rows::treemap_of,
};

/// The cost of finding an interval, and of each row that is found.
const INTERVAL_COST: u64 = 100;
const ROW_COST: u64 = 12;
/// A search of no more pages may read only parts of them. Each step of that skips so many rows.
const FEW_PAGES: usize = 256;
const FEWEST_SKIPPED: u64 = 64;
/// Searching this many pages repays waking another thread.
const WORTH_A_THREAD: usize = 32;

/// The pages that hold the rows of a search.
#[derive(Default)]
struct Route {
    /// Those whose rows all belong.
    whole: Vec<Range<u32>>,
    /// Those that must be searched, ascending, each with the numbers of the intervals to look for.
    partial: Vec<(u32, Range<usize>)>,
}

impl BTree {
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
