//! A partition's terms and documents, which are loaded at once, and its lists, which are loaded as they
//! are searched.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, LargeBinaryArray, ListArray,
    cast::AsArray,
    types::{UInt32Type, UInt64Type},
};
use arrow_schema::DataType;
use pennon_format::Rows;
use pennon_text::{Dictionary, Documents, Layout, Positions, Postings};

use super::{RowIds, layout, row_ids};
use crate::{
    Error, Result,
    index::{
        file::{FileColumn, SegmentFile},
        segment::Reach,
    },
    pool,
    rows::ROW_ID,
    session::Cached,
};

/// The documents of a term, and perhaps its positions in them.
pub(crate) type TermList = (Arc<Postings>, Option<Arc<Positions>>);

impl Cached for Postings {
    fn memory(&self) -> usize {
        self.memory()
    }
}

impl Cached for Positions {
    fn memory(&self) -> usize {
        self.memory()
    }
}

pub(crate) struct Partition {
    /// Among its segment's.
    place: u64,
    pub dictionary: Dictionary,
    pub documents: Documents,
    /// The id of each document's row.
    pub rows: RowIds,
    /// Whether it was written by pylance 10 or later, or by Pennon.
    pub(super) has_total: bool,
    pub(super) file: SegmentFile,
    layout: Layout,
    lists: [FileColumn; 2],
    /// None; or the runs and their starts; or in format 1 a list for each document.
    positions: Vec<FileColumn>,
}

/// Which of a list's items a row has.
fn items(lists: &ListArray, row: usize) -> std::ops::Range<usize> {
    lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize
}

/// Those of a row, if they are byte strings.
fn strings(lists: &ListArray, row: usize) -> Option<impl Iterator<Item = &[u8]>> {
    let all: &LargeBinaryArray = lists.values().as_binary_opt()?;
    Some(items(lists, row).map(|item| all.value(item)))
}

fn read_dictionary(reach: Reach, file: &SegmentFile) -> Result<Dictionary> {
    let dictionary = if file.has_column(layout::DICTIONARY) {
        let column = file.column_of(layout::DICTIONARY, &DataType::LargeBinary)?;
        let [bytes] = file.read_all(reach, [&column])?;
        let bytes = bytes.as_binary::<i64>().iter().next().flatten();
        bytes.and_then(|bytes| Dictionary::read(bytes.into(), file.is_sealed()))
    } else {
        let (terms, numbers) = (
            file.column_of("_token", &DataType::Utf8)?,
            file.column_of("_token_id", &DataType::UInt32)?,
        );
        let [terms, numbers] = file.read_all(reach, [&terms, &numbers])?;
        let numbers = file.numbers::<UInt32Type>(&numbers)?;
        let terms = terms.as_string::<i32>().iter().map(Option::unwrap_or_default);
        let mut pairs: Vec<_> = terms.zip(numbers.iter().copied()).collect();
        pairs.sort_unstable();
        Dictionary::new(pairs)
    };
    dictionary.ok_or_else(|| file.corrupt("its terms cannot be read"))
}

fn read_documents(reach: Reach, file: &SegmentFile, layout: Layout) -> Result<(RowIds, Documents)> {
    let read = |name, data_type| file.read_all(reach, [&file.column_of(name, data_type)?]);
    let rows = match file.buffer(reach, row_ids::KEY)? {
        Some(bytes) => {
            RowIds::read(&bytes).ok_or_else(|| file.corrupt("its runs of ids cannot be read"))?
        }
        None => RowIds::new(&file.numbers::<UInt64Type>(&read(ROW_ID, &DataType::UInt64)?[0])?),
    };
    let lengths = file.numbers::<UInt32Type>(&read(layout::LENGTH, &DataType::UInt32)?[0])?;
    Ok((rows, Documents::new(&lengths, layout.has_wide_blocks)))
}

impl Partition {
    /// From its files of terms, documents and lists.
    pub(super) fn open(reach: Reach, place: u64, files: [SegmentFile; 3]) -> Result<Self> {
        let [terms, of_documents, file] = files;
        let layout = Self::layout(&file)?;
        let (dictionary, (rows, documents)) = pool::both(
            || read_dictionary(reach, &terms),
            || read_documents(reach, &of_documents, layout),
        )?;
        let lists =
            [file.column(layout::BLOCKS)?, file.column_of(layout::COUNT, &DataType::UInt32)?];
        let positions = [layout::POSITIONS, layout::POSITION_STARTS, "_position"].into_iter();
        let positions =
            positions.filter(|name| file.has_column(name)).map(|name| file.column(name));
        let positions = positions.collect::<Result<_>>()?;
        let has_total = of_documents.key::<u64>(layout::TOKENS)?.is_some();
        Ok(Self { place, dictionary, documents, rows, has_total, file, layout, lists, positions })
    }

    fn layout(file: &SegmentFile) -> Result<Layout> {
        // Whether a key has the value that is written, and not the `other` that is known.
        let is_usual = |(key, usual): (&str, &str), other: &str| match file.key::<String>(key)? {
            Some(own) if own != usual && own != other => {
                Err(Error::unsupported(format!("its {key} is {own:?}, which is not supported")))
            }
            own => Ok(own.map(|own| own == usual)),
        };
        layout::POSITION_KEYS.into_iter().try_for_each(|key| is_usual(key, key.1).map(drop))?;
        Ok(Layout {
            has_wide_blocks: is_usual(layout::BLOCK, "256")? == Some(false),
            has_plain_tails: is_usual(layout::TAILS, "fixed32_v1")? != Some(true),
        })
    }

    pub(super) fn is_as_written(&self) -> bool {
        self.layout == Layout::WRITTEN
    }

    pub(super) fn has_plain_tails(&self) -> bool {
        self.layout.has_plain_tails
    }

    pub(super) fn memory(&self) -> usize {
        self.dictionary.bytes().len()
            + size_of_val(self.documents.lengths())
            + self.rows.memory()
            + self.file.memory()
    }

    /// The parts for the terms with these ascending numbers. `make` is given the columns of those that
    /// the session lacks, and for each its row there and its number.
    fn parts<T: Cached>(
        &self,
        (reach, is_of_positions): (Reach, bool),
        numbers: &[u64],
        make: impl Fn(&[ArrayRef], usize, u64) -> Option<T>,
    ) -> Result<Vec<Arc<T>>> {
        if numbers.last().is_some_and(|last| *last >= self.file.rows().min(1 << 32)) {
            return Err(self.file.corrupt("a term has no list"));
        }
        let first = (self.place << 1 | u64::from(is_of_positions)) << 32;
        reach.parts(&Vec::from_iter(numbers.iter().map(|number| first + number)), |lacking| {
            let lacking: Vec<_> = lacking.iter().map(|key| (key - first) as u32).collect();
            let columns = if is_of_positions { &self.positions[..] } else { &self.lists };
            let read = self.file.read_columns(
                reach,
                &Vec::from_iter(columns),
                &[Rows::Picked(&lacking)],
            )?;
            let made = lacking
                .iter()
                .enumerate()
                .map(|(row, number)| make(&read[0], row, (*number).into()));
            made.collect::<Option<_>>().ok_or_else(|| self.file.corrupt("a term's list is damaged"))
        })
    }

    /// Those of the terms with these numbers, each with whether its positions are wanted.
    pub(super) fn lists(
        &self,
        reach: Reach,
        terms: &[Option<(u64, bool)>],
    ) -> Result<Vec<Option<TermList>>> {
        let ascending = |with_positions: bool| {
            let own = terms.iter().flatten().filter(|term| term.1 || !with_positions);
            let mut numbers: Vec<_> = own.map(|term| term.0).collect();
            numbers.sort_unstable();
            numbers.dedup();
            numbers
        };
        let (all, placed) = (ascending(false), ascending(true));
        let postings = self.parts((reach, false), &all, |columns, row, _| {
            let count = columns[1].as_primitive::<UInt32Type>().value(row) as usize;
            Postings::read(
                strings(columns[0].as_list_opt()?, row)?,
                count,
                self.layout,
                &self.documents,
            )
        })?;
        let list = |number: u64| &postings[all.partition_point(|own| *own < number)];
        let positions =
            self.parts((reach, true), &placed, |columns, row, number| match columns {
                [runs, starts] => {
                    let (runs, starts) = (runs.as_binary_opt::<i64>()?, starts.as_list_opt()?);
                    let all = starts.values().as_primitive_opt::<UInt32Type>()?.values();
                    Positions::read(
                        runs.value(row),
                        &all[items(starts, row)],
                        self.layout,
                        list(number),
                    )
                }
                [terms] => {
                    let terms = terms.as_list_opt()?;
                    let documents = terms.values().as_list_opt()?;
                    Positions::read_apart(
                        items(terms, row).map_while(|at| strings(documents, at)),
                        list(number),
                    )
                }
                _ => None,
            })?;
        let own = |(number, _): (u64, bool)| {
            (
                list(number).clone(),
                placed.binary_search(&number).ok().map(|at| positions[at].clone()),
            )
        };
        Ok(terms.iter().map(|term| term.map(own)).collect())
    }
}
