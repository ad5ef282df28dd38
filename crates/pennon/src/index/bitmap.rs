//! `BITMAP`, the rows of each value, and `LABEL_LIST`, the rows of each item of a list.
//!
//! Both are one file of postings, with a null key for null values. A label list keeps the rows
//! whose list is null in a global buffer, from its version 1.

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait, UInt64Array, cast::AsArray};
use arrow_schema::DataType;
use arrow_select::take::take;
use pennon_expr::Test;
use pennon_format::schema::item;
use roaring::RoaringTreemap;

use super::{
    Parameters,
    build::{Build, Indexed},
    postings::{self, Form, Grouped, Layout, Postings, grouped},
    segment::{Found, Probe, Reach, Segment},
};
use crate::{Result, manifest::IndexFile, session::Cached};

const LAYOUT: Layout =
    Layout { file: "bitmap_page_lookup.lance", keys: "keys", lists: "bitmaps", form: Form::RowSet };
const NULL_LISTS_KEY: &str = "lance:label_list_nulls";

/// The type of the labels, decoded, if a column of `data_type` can have one.
pub(super) fn label_type(data_type: &DataType) -> Option<&DataType> {
    let (DataType::List(item) | DataType::LargeList(item)) = data_type else { return None };
    match item.data_type() {
        DataType::Dictionary(_, values) => Some(values),
        plain => Some(plain),
    }
}

pub(super) fn build(build: &Build) -> Result<Vec<IndexFile>> {
    let group = |(values, addresses): Indexed| grouped(&values, addresses.values());
    let file = postings::write(build, &LAYOUT, &build.data_type, &[], build.rows()?, group)?;
    Ok(vec![file.finish()?])
}

pub(super) fn build_labels(build: &Build) -> Result<Vec<IndexFile>> {
    let mut null_lists = RoaringTreemap::new();
    let rows = build.rows()?.inspect(|rows| {
        if let Ok((lists, addresses)) = rows
            && let Some(valid) = lists.nulls()
        {
            null_lists.extend((!valid.inner()).set_indices().map(|row| addresses.value(row)));
        }
    });
    let group = |(lists, addresses): Indexed| match lists.as_list_opt::<i32>() {
        Some(lists) => labels(lists, &addresses),
        None => labels(lists.as_list::<i64>(), &addresses),
    };
    let keys = item(&build.data_type).expect("the field was checked").data_type();
    let mut file =
        postings::write(build, &LAYOUT, keys, &[(NULL_LISTS_KEY, "1".into())], rows, group)?;
    file.writer.add_global_buffer(Form::RowSet.encode(&null_lists));
    Ok(vec![file.finish()?])
}

fn labels<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    addresses: &UInt64Array,
) -> Result<Grouped> {
    let (mut items, mut owners) = (Vec::new(), Vec::new());
    for (row, [start, end]) in lists.offsets().array_windows().enumerate() {
        if lists.is_valid(row) {
            items.extend(start.as_usize() as u64..end.as_usize() as u64);
            owners.resize(items.len(), addresses.value(row));
        }
    }
    let items: ArrayRef = take(lists.values(), &UInt64Array::from(items), None)?;
    let keys = label_type(lists.data_type()).expect("it is a list");
    grouped(&arrow_cast::cast(&items, keys)?, &owners)
}

pub(super) struct Bitmap {
    postings: Postings,
    is_of_labels: bool,
    null_lists: Option<RoaringTreemap>,
}

impl Cached for Bitmap {
    fn memory(&self) -> usize {
        self.postings.memory() + self.null_lists.as_ref().map_or(0, |it| it.serialized_size())
    }
}

impl Bitmap {
    pub(super) fn open(reach: Reach) -> Result<Self> {
        let data_type = reach.data_type()?;
        let labels = label_type(&data_type);
        let postings = Postings::open(reach, &LAYOUT, labels.unwrap_or(&data_type))?;
        let null_lists = postings.file.buffer(reach, NULL_LISTS_KEY)?;
        let null_lists = null_lists.map(|bytes| Form::RowSet.decode(&bytes)).transpose();
        let null_lists = null_lists.map_err(|error| postings.file.blame(error))?;
        Ok(Self { postings, is_of_labels: labels.is_some(), null_lists })
    }
}

fn count(ranks: &[Range<usize>]) -> usize {
    ranks.iter().map(Range::len).sum()
}

/// The ranks below `end` that are not among `ranks`.
fn others(ranks: &[Range<usize>], end: usize) -> Vec<Range<usize>> {
    let starts = [0].into_iter().chain(ranks.iter().map(|it| it.end));
    starts.zip(ranks.iter().map(|it| it.start).chain([end])).map(|(a, b)| a..b).collect()
}

impl Segment for Bitmap {
    fn probe<'a>(self: Arc<Self>, reach: Reach<'a>, test: &'a Test) -> Result<Option<Probe<'a>>> {
        let (keys, is_exact) = (self.postings.len(), self.postings.file.is_sealed());
        // A complement is no superset unless what it leaves out is exact.
        let (ranks, is_complement) = match test {
            Test::IsNull if !self.is_of_labels => (vec![self.postings.nulls()], false),
            Test::IsNull if self.null_lists.is_some() => (Vec::new(), false),
            Test::In(values) => match self.postings.locate(values)? {
                ranks if is_exact && count(&ranks) > keys / 2 => (others(&ranks, keys), true),
                ranks => (ranks, false),
            },
            Test::HasAny(values) => (self.postings.locate(values)?, false),
            Test::HasNone(values) if is_exact => (self.postings.locate(values)?, true),
            _ => return Ok(None),
        };
        Probe::of(self.postings.cost(count(&ranks)), move || {
            let mut rows = self.postings.union(reach, &ranks)?;
            if let (Test::IsNull | Test::HasNone(_), Some(null_lists)) = (test, &self.null_lists) {
                rows |= null_lists;
            }
            Ok(Found { rows, is_complement, is_exact })
        })
    }

    fn parameters(&self) -> Parameters {
        Parameters::default()
    }

    fn statistics(&self) -> Result<serde_json::Value> {
        Ok(serde_json::json!({"num_bitmaps": self.postings.len()}))
    }

    fn warm(&self, reach: Reach) -> Result<()> {
        self.postings.warm(reach)
    }
}
