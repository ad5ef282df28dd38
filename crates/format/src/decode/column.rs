//! A field bound to the columns of one file.

use std::{ops::Range, sync::Arc};

use arrow_schema::DataType;

use super::{Leaf, tree::Tree};
use crate::{
    Error, Fetched, Field, FileReader, FileVersion, Result, Source,
    container::{ColumnPages, Page},
    page::{Layout, Planning, Reading},
    v2_0,
};

/// Rows of a file.
#[derive(Debug, Clone)]
pub enum Rows<'a> {
    Range(Range<u64>),
    /// Strictly ascending. Dense picks are read in bulk, and sparse ones singly.
    Picked(&'a [u32]),
}

/// A field bound to one file; worth caching beside the file.
#[derive(Debug)]
pub struct Column {
    file: Arc<FileReader>,
    name: String,
    pub(super) leaves: Leaves,
}

#[derive(Debug)]
pub(super) enum Leaves {
    /// In depth-first order, with `None` for those that the file lacks.
    Levelled(Vec<Option<LeafColumn>>),
    V2_0(v2_0::Column),
}

#[derive(Debug)]
pub(super) struct LeafColumn {
    pages: Arc<ColumnPages>,
    /// The column's rows for each of the file's, which fixed-size lists of structs multiply.
    scale: u64,
    /// Whether a row may have many values.
    nested: bool,
    /// The decoded bytes of a value, or `None` for strings.
    width: Option<u64>,
}

/// The decoded bytes of a value, unless they vary.
pub(crate) fn width_of(data_type: &DataType) -> Option<u64> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => Some(*width as u64),
        DataType::FixedSizeList(item, size) => {
            Some(width_of(item.data_type())?.saturating_mul(*size as u64))
        }
        DataType::Struct(fields) => {
            fields.iter().try_fold(0u64, |sum, field| sum.checked_add(width_of(field.data_type())?))
        }
        DataType::Dictionary(key, _) => width_of(key),
        other => other.primitive_width().map(|width| width as u64),
    }
}

/// Has no branch on whether a row extends a run, which deletions would make unpredictable.
fn runs_of(rows: &[u32]) -> Result<Vec<Range<u64>>> {
    let pairs = || rows.iter().zip(rows.iter().skip(1));
    if !pairs().fold(true, |ascending, (row, next)| ascending & (row < next)) {
        return Err(Error::invalid("picked rows must ascend"));
    }
    let Some(&first) = rows.first() else { return Ok(Vec::new()) };
    let breaks: u32 = pairs().map(|(row, next)| u32::from(next - row > 1)).sum();
    let (mut runs, mut run) = (vec![0..0; breaks as usize + 1], 0);
    let (mut start, mut end) = (u64::from(first), u64::from(first));
    for row in rows.iter().map(|&row| u64::from(row)) {
        run += usize::from(row != end);
        (start, end) = (std::hint::select_unpredictable(row != end, row, start), row + 1);
        runs[run] = start..end;
    }
    Ok(runs)
}

impl FileReader {
    /// Binds a top-level field to its columns. The field is in its `in_file` form, and may lack
    /// children of structs that are not packed. A leaf for which `column_of(id)` is `None` reads
    /// as null.
    pub fn column(
        self: &Arc<Self>,
        field: &Field,
        column_of: &dyn Fn(i32) -> Option<u32>,
    ) -> Result<Column> {
        let leaves = if self.version() == FileVersion::V2_0 {
            v2_0::Column::new(self, field, column_of).map(Leaves::V2_0)
        } else {
            let mut leaves = Vec::new();
            self.bind(field, column_of, (1, false), &mut leaves).map(|()| Leaves::Levelled(leaves))
        };
        let leaves =
            leaves.map_err(|error| error.within(format_args!("column {:?}", field.name)))?;
        Ok(Column { file: self.clone(), name: field.name.clone(), leaves })
    }

    fn bind(
        &self,
        field: &Field,
        column_of: &dyn Fn(i32) -> Option<u32>,
        (scale, nested): (u64, bool),
        leaves: &mut Vec<Option<LeafColumn>>,
    ) -> Result<()> {
        if !field.is_single_column() {
            let size = field
                .logical_type
                .strip_prefix("fixed_size_list:struct:")
                .and_then(|size| size.parse().ok());
            let below = (scale.saturating_mul(size.unwrap_or(1)), nested || !field.is_struct());
            return field
                .children
                .iter()
                .try_for_each(|child| self.bind(child, column_of, below, leaves));
        }
        let leaf = column_of(field.id).map(|index| {
            let pages = self.pages(index)?.clone();
            if self.rows().checked_mul(scale) != Some(pages.rows()) {
                return Err(Error::corrupt(format!(
                    "it has {} rows in a file of {}",
                    pages.rows(),
                    self.rows()
                )));
            }
            Ok(LeafColumn { pages, scale, nested, width: width_of(&field.stored_type()?) })
        });
        leaves.push(leaf.transpose()?);
        Ok(())
    }
}

impl Column {
    /// Calls `work` with `rows` as runs that are not empty and do not touch.
    pub(super) fn with_runs<R>(
        &self,
        rows: &Rows,
        work: impl FnOnce(&[Range<u64>]) -> Result<R>,
    ) -> Result<R> {
        let (one, many);
        let runs: &[Range<u64>] = match *rows {
            Rows::Range(ref range) if range.is_empty() => &[],
            Rows::Range(ref range) => std::slice::from_ref(range),
            Rows::Picked(&[row]) => {
                one = row.into()..u64::from(row) + 1;
                std::slice::from_ref(&one)
            }
            Rows::Picked(rows) => {
                many = runs_of(rows)?;
                &many
            }
        };
        let done = match runs.last() {
            Some(last) if last.end > self.file.rows() => Err(Error::corrupt(format!(
                "the file has {} rows, so no row {}",
                self.file.rows(),
                last.end - 1
            ))),
            _ => work(runs),
        };
        done.map_err(|error| error.within(format_args!("column {:?}", self.name)))
    }

    /// Appends `runs` to `tree`.
    pub(super) fn read(
        &self,
        leaves: &[Option<LeafColumn>],
        source: &dyn Source,
        runs: &[Range<u64>],
        tree: &mut Tree,
    ) -> Result<()> {
        let due =
            tree.rows() + runs.iter().map(|run| (run.end - run.start) as usize).sum::<usize>();
        let mut previous = None;
        for (number, column) in leaves.iter().enumerate() {
            if let Some(column) = column {
                column.read(&self.file, source, runs, &mut tree.leaf(number, previous)?)?;
                previous = Some(number);
            }
        }
        if previous.is_some() && tree.rows() != due {
            return Err(Error::corrupt("its levels make the wrong number of rows"));
        }
        if leaves.iter().any(Option::is_none) { tree.pad(due) } else { Ok(()) }
    }

    /// Adds the ranges that reading `rows` needs next and that `fetched` lacks. Fetch them and
    /// call again until it adds none. Reading works without a plan too.
    pub fn plan(
        &self,
        fetched: &dyn Fetched,
        rows: &Rows,
        wanted: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        self.with_runs(rows, |runs| match &self.leaves {
            Leaves::V2_0(column) => column.plan(fetched, runs, wanted),
            Leaves::Levelled(leaves) => leaves.iter().flatten().try_for_each(|leaf| {
                leaf.visit(&self.file, runs, |page, layout, runs| {
                    let reading =
                        Reading { file: &self.file, buffers: &page.buffers, source: fetched };
                    layout.plan(&mut Planning { reading, fetched, wanted }, runs)
                })
            }),
        })
    }

    /// The column's bytes in the file.
    pub fn stored_bytes(&self) -> u64 {
        match &self.leaves {
            Leaves::V2_0(column) => column.stored_bytes(),
            Leaves::Levelled(leaves) => leaves
                .iter()
                .flatten()
                .fold(0, |sum, leaf| sum.saturating_add(leaf.pages.stored_bytes())),
        }
    }

    /// A guess at the size of `rows` once decoded, from the metadata of their pages.
    pub fn decoded_bytes(&self, rows: &Range<u64>) -> u64 {
        match &self.leaves {
            Leaves::V2_0(column) => column.decoded_bytes(rows),
            Leaves::Levelled(leaves) => (leaves.iter().flatten())
                .map(|leaf| leaf.decoded_bytes(&self.file, rows))
                .fold(0, u64::saturating_add),
        }
    }

    /// The same for the whole column, more roughly, from a few of its pages.
    pub fn sampled_bytes(&self) -> u64 {
        match &self.leaves {
            Leaves::V2_0(column) => column.decoded_bytes(&(0..self.file.rows())),
            Leaves::Levelled(leaves) => (leaves.iter().flatten())
                .map(|leaf| leaf.sampled_bytes(&self.file))
                .fold(0, u64::saturating_add),
        }
    }

    /// The distinct layouts and codecs of the pages, such as `mini-block dictionary bit-packed`.
    pub fn encodings(&self) -> Vec<String> {
        match &self.leaves {
            Leaves::V2_0(column) => column.encodings(),
            Leaves::Levelled(leaves) => {
                let pages = leaves.iter().flatten().flat_map(|leaf| &leaf.pages.pages);
                let layouts = pages.filter_map(|page| Layout::of(page, &self.file).ok());
                let mut names: Vec<_> = layouts.map(Layout::to_string).collect();
                names.sort();
                names.dedup();
                names
            }
        }
    }

    /// The largest number of pages that a leaf has.
    pub fn pages(&self) -> usize {
        match &self.leaves {
            Leaves::V2_0(column) => column.pages(),
            Leaves::Levelled(leaves) => {
                leaves.iter().flatten().map(|leaf| leaf.pages.pages.len()).max().unwrap_or(0)
            }
        }
    }
}

impl LeafColumn {
    /// A page that cannot be parsed counts for nothing; reading it reports the error.
    fn page_bytes(&self, file: &FileReader, page: &Page) -> u64 {
        Layout::of(page, file).map_or(0, |layout| layout.decoded_bytes(page, self.width))
    }

    fn decoded_bytes(&self, file: &FileReader, rows: &Range<u64>) -> u64 {
        let rows = rows.start * self.scale..rows.end * self.scale;
        match self.width.filter(|_| !self.nested) {
            Some(width) => (rows.end - rows.start).saturating_mul(width),
            None => self.pages.share(&rows, |page| self.page_bytes(file, page)),
        }
    }

    /// Writers cut pages at one decoded size, so three of them tell enough.
    fn sampled_bytes(&self, file: &FileReader) -> u64 {
        if let Some(width) = self.width.filter(|_| !self.nested) {
            return self.pages.rows().saturating_mul(width);
        }
        let bytes = |page: &Page| self.page_bytes(file, page);
        let Some((last, others)) = self.pages.pages.split_last() else { return 0 };
        let typical = others.iter().step_by(others.len() / 2 + 1).map(bytes).max().unwrap_or(0);
        let sampled = typical.saturating_mul(others.len() as u64).saturating_add(bytes(last));
        sampled.max(self.pages.stored_bytes())
    }

    fn visit(
        &self,
        file: &FileReader,
        runs: &[Range<u64>],
        mut visit: impl FnMut(&Page, &Layout, &[Range<u64>]) -> Result<()>,
    ) -> Result<()> {
        let visit = |page: &Page, runs: &[Range<u64>]| visit(page, Layout::of(page, file)?, runs);
        if self.scale == 1 {
            return self.pages.visit(runs, visit);
        }
        let scaled: Vec<_> =
            runs.iter().map(|run| run.start * self.scale..run.end * self.scale).collect();
        self.pages.visit(&scaled, visit)
    }

    fn read(
        &self,
        file: &FileReader,
        source: &dyn Source,
        runs: &[Range<u64>],
        leaf: &mut Leaf,
    ) -> Result<()> {
        if self.nested && runs.last().is_some_and(|last| last.end - runs[0].start > 16) {
            // Reserve for the values that these rows probably have, so that none is moved later.
            let mut values = 0.0;
            self.visit(file, runs, |page, layout, runs| {
                let rows: u64 = runs.iter().map(|run| run.end - run.start).sum();
                values += layout.values().unwrap_or(0) as f64 * rows as f64
                    / (page.rows.end - page.rows.start) as f64;
                Ok(())
            })?;
            let most = (256 << 20) / self.width.unwrap_or(8).max(1);
            leaf.sink.expect(((1.04 * values) as u64).min(most) as usize)?;
        }
        self.visit(file, runs, |page, layout, runs| {
            layout.read(Reading { file, buffers: &page.buffers, source }, runs, leaf)
        })
    }
}
