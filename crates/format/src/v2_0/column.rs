//! A field bound to the columns of one 2.0 file.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, OnceLock},
};

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, OffsetSizeTrait, StructArray,
    UInt64Array,
    cast::AsArray,
    new_null_array,
    types::{UInt8Type, UInt64Type},
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, FieldRef};
use prost::Message;

use super::{
    NULL_BLOB_POSITION,
    encoding::Encoding,
    messages::{ArrayEncoding, Kind},
    stored::{Ends, Flat, Input, Plan, Runs, count, new_offsets, push_run},
};
use crate::{
    Error, Fetched, Field, FileReader, Result, Source,
    bytes::{ByteBuf, too_large},
    container::{ColumnPages, Page},
    decode::{Sink, Validity, width_of},
    lazy::get_or_load,
    limits::SHORT_OFFSET,
};

#[derive(Debug)]
pub(crate) struct Column {
    file: Arc<FileReader>,
    root: Node,
}

#[derive(Debug)]
enum Node {
    /// A field that the file does not have.
    Absent,
    Leaf(Leaf),
    List(List),
    /// Strings as the first writers of 2.0 kept them: lists, whose bytes are the next column.
    ByteLists(List),
    Struct(Vec<Node>),
}

#[derive(Debug)]
struct Leaf {
    column: Arc<ColumnPages>,
    stored_type: DataType,
    is_blob: bool,
    /// One per page, parsed on first use.
    encodings: Vec<OnceLock<Encoding>>,
}

#[derive(Debug)]
struct List {
    column: Arc<ColumnPages>,
    /// For each page, its offsets and the rows of `items` that they count within.
    pages: Vec<(Ends, Range<u64>)>,
    items: Box<Node>,
}

/// What a read is from, and the budget of `Decoder::with_budget`.
#[derive(Clone, Copy)]
struct Reading<'a> {
    file: &'a FileReader,
    source: &'a dyn Source,
    budget: usize,
}

impl Column {
    pub fn new(
        file: &Arc<FileReader>,
        field: &Field,
        column_of: &dyn Fn(i32) -> Option<u32>,
    ) -> Result<Self> {
        Ok(Self { root: Node::new(file, field, column_of)?, file: file.clone() })
    }

    /// `runs` ascend and do not overlap.
    pub fn plan(
        &self,
        fetched: &dyn Fetched,
        runs: &Runs,
        wanted: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        self.root.plan(&self.file, runs, &mut Plan { fetched, wanted })
    }

    /// A validated array of exactly the type `output`.
    pub fn read(
        &self,
        source: &dyn Source,
        runs: &Runs,
        output: &DataType,
        budget: usize,
    ) -> Result<ArrayRef> {
        self.root.read(Reading { file: &self.file, source, budget }, runs, output)
    }

    /// A guess at the size of `rows` once decoded.
    pub fn decoded_bytes(&self, rows: &Range<u64>) -> u64 {
        self.root.decoded_bytes(rows)
    }

    pub fn stored_bytes(&self) -> u64 {
        let mut bytes = 0u64;
        self.root.visit(&mut |column, _| bytes = bytes.saturating_add(column.stored_bytes()));
        bytes
    }

    pub fn encodings(&self) -> Vec<String> {
        let mut names = BTreeSet::new();
        self.root.visit(&mut |column, leaf| {
            let pages = column.pages.iter().filter(|page| !page.rows.is_empty());
            let encodings = pages.filter_map(|page| leaf?.encoding(page).ok());
            names.extend(encodings.map(Encoding::name));
        });
        names.into_iter().map(String::from).collect()
    }

    pub fn pages(&self) -> usize {
        let mut most = 0;
        self.root.visit(&mut |column, _| most = most.max(column.pages.len()));
        most
    }
}

/// The index of a page of `column` that has rows.
fn index_of(column: &ColumnPages, page: &Page) -> usize {
    column.pages.partition_point(|other| other.rows.end < page.rows.end)
}

impl Node {
    fn new(
        file: &FileReader,
        field: &Field,
        column_of: &dyn Fn(i32) -> Option<u32>,
    ) -> Result<Self> {
        if field.is_struct() && !field.is_packed() {
            let children = field.children.iter().map(|child| Self::new(file, child, column_of));
            let children = children.collect::<Result<Vec<_>>>()?;
            let absent = children.iter().all(|child| matches!(child, Self::Absent));
            return Ok(if absent && column_of(field.id).is_none() {
                Self::Absent
            } else {
                Self::Struct(children)
            });
        }
        let Some(index) = column_of(field.id) else { return Ok(Self::Absent) };
        let column = file.pages(index)?.clone();
        if let (true, [item]) = (field.is_list(), &field.children[..]) {
            return List::new(column, Self::new(file, item, column_of)?).map(Self::List);
        }
        let stored_type = field.stored_type()?;
        if holds_byte_lists(&column, &stored_type)? {
            let bytes = Leaf::new(file.pages(index + 1)?.clone(), DataType::UInt8, false);
            return List::new(column, Self::Leaf(bytes)).map(Self::ByteLists);
        }
        Ok(Self::Leaf(Leaf::new(column, stored_type, field.is_blob_v1() && field.is_struct())))
    }

    fn decoded_bytes(&self, rows: &Range<u64>) -> u64 {
        let times = |width: u64| (rows.end - rows.start).saturating_mul(width);
        match self {
            Self::Absent => 0,
            Self::Leaf(leaf) => (width_of(&leaf.stored_type))
                .map_or_else(|| leaf.column.share(rows, Page::stored_bytes), times),
            Self::List(list) | Self::ByteLists(list) => {
                let items = list.likely_item(rows.start)..list.likely_item(rows.end);
                list.items.decoded_bytes(&items).saturating_add(times(4))
            }
            Self::Struct(children) => {
                children.iter().map(|child| child.decoded_bytes(rows)).fold(0, u64::saturating_add)
            }
        }
    }

    fn visit(&self, each: &mut dyn FnMut(&ColumnPages, Option<&Leaf>)) {
        match self {
            Self::Absent => {}
            Self::Leaf(leaf) => each(&leaf.column, Some(leaf)),
            Self::List(list) | Self::ByteLists(list) => {
                each(&list.column, None);
                list.items.visit(each);
            }
            Self::Struct(children) => children.iter().for_each(|child| child.visit(each)),
        }
    }

    fn plan(&self, file: &FileReader, runs: &Runs, plan: &mut Plan) -> Result<()> {
        let source: &dyn Source = plan.fetched;
        match self {
            Self::Absent => Ok(()),
            Self::Leaf(leaf) => leaf.column.visit(runs, |page, runs| {
                leaf.encoding(page)?.plan(Input { file, page, source }, runs, plan)
            }),
            Self::List(list) | Self::ByteLists(list) => {
                let mut ready = true;
                list.column.visit(runs, |page, runs| {
                    ready &= list.pages[index_of(&list.column, page)].0.plan(page, runs, plan)?;
                    Ok(())
                })?;
                if ready {
                    list.items.plan(file, &list.spans(file, source, runs)?.1, plan)
                } else {
                    Ok(())
                }
            }
            Self::Struct(children) => {
                children.iter().try_for_each(|child| child.plan(file, runs, plan))
            }
        }
    }

    fn read(&self, from: Reading, runs: &Runs, output: &DataType) -> Result<ArrayRef> {
        let Reading { file, source, .. } = from;
        match (self, output) {
            _ if count(runs)? > SHORT_OFFSET => Err(too_large()),
            (Self::Absent, _) => Ok(new_null_array(output, count(runs)?)),
            (Self::Leaf(leaf), _) => leaf.read(from, runs, output),
            (Self::ByteLists(list), _) => {
                let (lengths, spans) = list.spans(file, source, runs)?;
                strings(lengths, &list.items.read(from, &spans, &DataType::UInt8)?, output)
            }
            (Self::Struct(children), DataType::Struct(fields))
                if fields.len() == children.len() =>
            {
                let arrays = children.iter().zip(fields);
                let arrays = arrays.map(|(child, field)| child.read(from, runs, field.data_type()));
                let arrays = arrays.collect::<Result<_>>()?;
                Ok(Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    arrays,
                    None,
                    count(runs)?,
                )?))
            }
            (
                Self::List(list),
                DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
            ) => {
                let (lengths, spans) = list.spans(file, source, runs)?;
                let items = list.items.read(from, &spans, item.data_type())?;
                match output {
                    DataType::List(_) => lists::<i32>(item, lengths, items),
                    DataType::FixedSizeList(_, width) => {
                        fixed_size_lists(item, *width, lengths, &items)
                    }
                    _ => lists::<i64>(item, lengths, items),
                }
            }
            _ => Err(Error::unsupported(format!("a 2.0 column cannot be read as {output}"))),
        }
    }
}

fn holds_byte_lists(column: &ColumnPages, stored_type: &DataType) -> Result<bool> {
    use DataType::{Binary, LargeBinary, LargeUtf8, Utf8};
    match (stored_type, column.pages.first()) {
        (Utf8 | LargeUtf8 | Binary | LargeBinary, Some(page)) => {
            Ok(matches!(ArrayEncoding::decode(page.encoding.clone())?.kind, Some(Kind::List(_))))
        }
        _ => Ok(false),
    }
}

impl Leaf {
    fn new(column: Arc<ColumnPages>, stored_type: DataType, is_blob: bool) -> Self {
        let encodings = column.pages.iter().map(|_| OnceLock::new()).collect();
        Self { column, stored_type, is_blob, encodings }
    }

    fn encoding(&self, page: &Page) -> Result<&Encoding> {
        get_or_load(&self.encodings[index_of(&self.column, page)], || {
            let message = ArrayEncoding::decode(page.encoding.clone())?;
            Encoding::parse(Some(Box::new(message)), &self.stored_type, page)
        })
    }

    fn read(&self, from: Reading, runs: &Runs, output: &DataType) -> Result<ArrayRef> {
        let Reading { file, source, .. } = from;
        if runs.last().is_some_and(|last| last.end > self.column.rows()) {
            return Err(Error::corrupt("a column has fewer values than its parent says"));
        }
        let (mut values, mut validity, rows) =
            (Sink::new(output)?, Validity::default(), count(runs)?);
        values.set_budget(from.budget);
        values.expect(rows)?;
        self.column.visit(runs, |page, runs| {
            self.encoding(page)?.read(
                Input { file, page, source },
                runs,
                &mut values,
                &mut validity,
            )
        })?;
        let array = values.finish(output, rows, validity.finish()?)?;
        if self.is_blob { with_null_blobs(array.as_struct()) } else { Ok(array) }
    }
}

fn with_null_blobs(descriptors: &StructArray) -> Result<ArrayRef> {
    let [positions, sizes] = [0, 1].map(|i| descriptors.column(i).as_primitive::<UInt64Type>());
    let valid = BooleanBuffer::collect_bool(descriptors.len(), |row| {
        descriptors.is_valid(row)
            && (positions.value(row), sizes.value(row)) != (NULL_BLOB_POSITION, 0)
    });
    let (fields, columns, _) = descriptors.clone().into_parts();
    Ok(Arc::new(StructArray::try_new(fields, columns, Some(valid.into()))?))
}

impl List {
    fn new(column: Arc<ColumnPages>, items: Node) -> Result<Self> {
        let (mut pages, mut end) = (Vec::with_capacity(column.pages.len()), 0u64);
        for page in &column.pages {
            let Some(Kind::List(list)) = ArrayEncoding::decode(page.encoding.clone())?.kind else {
                return Err(Error::corrupt("a list's column does not hold offsets"));
            };
            let flat = Flat::parse(list.ends, &[64], page)?;
            let start = end;
            end = end.saturating_add(list.items).min(1 << 56);
            pages.push((Ends::new(flat, list.null_adjustment)?, start..end));
        }
        Ok(Self { column, pages, items: Box::new(items) })
    }

    /// Where the items of `row` would begin if the lists of its page were all of one length.
    fn likely_item(&self, row: u64) -> u64 {
        let page = self.column.pages.partition_point(|page| page.rows.end <= row);
        let Some((_, items)) = self.pages.get(page) else {
            return self.pages.last().map_or(0, |(_, items)| items.end);
        };
        let earlier = self.column.pages[page].rows.start..row;
        items.end.min(items.start + self.column.share(&earlier, |_| items.end - items.start))
    }

    /// The lengths of the lists in `runs`, and the runs of their items.
    fn spans(
        &self,
        file: &FileReader,
        source: &dyn Source,
        runs: &Runs,
    ) -> Result<(Lengths, Vec<Range<u64>>)> {
        let (mut lengths, mut spans) =
            (Lengths { offsets: new_offsets()?, validity: Validity::default() }, Vec::new());
        self.column.visit(runs, |page, runs| {
            let (ends, items) = &self.pages[index_of(&self.column, page)];
            for span in ends.read(
                Input { file, page, source },
                runs,
                &mut lengths.offsets,
                &mut lengths.validity,
            )? {
                if items.start + span.end > items.end {
                    return Err(Error::corrupt("a list ends beyond its page's items"));
                }
                push_run(&mut spans, items.start + span.start..items.start + span.end);
            }
            Ok(())
        })?;
        Ok((lengths, spans))
    }
}

/// The i64 offsets and the validity of some lists.
struct Lengths {
    offsets: ByteBuf,
    validity: Validity,
}

impl Lengths {
    fn finish<O: OffsetSizeTrait>(self) -> Result<(OffsetBuffer<O>, Option<NullBuffer>)> {
        let offsets =
            self.offsets.typed::<u64>().iter().map(|&offset| O::from_usize(offset as usize));
        let offsets = offsets.collect::<Option<Vec<_>>>().ok_or_else(too_large)?;
        Ok((OffsetBuffer::new(offsets.into()), self.validity.finish()?))
    }
}

fn strings(lengths: Lengths, bytes: &ArrayRef, output: &DataType) -> Result<ArrayRef> {
    let (offsets, nulls) = lengths.finish::<i64>()?;
    let (bytes, mut sink) = (bytes.as_primitive::<UInt8Type>().values(), Sink::new(output)?);
    let strings = sink.strings()?;
    strings.make_room(bytes.len())?;
    strings.bytes.push(bytes)?;
    strings.ends.extend(offsets[1..].iter().copied())?;
    sink.finish(output, offsets.len() - 1, nulls)
}

fn lists<O: OffsetSizeTrait>(
    item: &FieldRef,
    lengths: Lengths,
    items: ArrayRef,
) -> Result<ArrayRef> {
    let (offsets, nulls) = lengths.finish::<O>()?;
    Ok(Arc::new(GenericListArray::try_new(item.clone(), offsets, items, nulls)?))
}

fn fixed_size_lists(
    item: &FieldRef,
    width: i32,
    lengths: Lengths,
    items: &ArrayRef,
) -> Result<ArrayRef> {
    let (offsets, nulls) = lengths.finish::<i64>()?;
    let valid = |row| nulls.as_ref().is_none_or(|nulls: &NullBuffer| nulls.is_valid(row));
    if offsets.lengths().enumerate().any(|(row, len)| valid(row) && len != width as usize) {
        return Err(Error::corrupt(format!("a list does not have the column's width of {width}")));
    }
    let rows = offsets.len() - 1;
    if rows as u64 * width as u64 > u32::MAX.into() {
        return Err(too_large());
    }
    let slots = (0..rows).flat_map(|row| {
        let (start, valid) = (offsets[row] as u64, valid(row));
        (start..start + width as u64).map(move |slot| valid.then_some(slot))
    });
    let items = arrow_select::take::take(items, &slots.collect::<UInt64Array>(), None)?;
    Ok(Arc::new(FixedSizeListArray::try_new_with_length(item.clone(), width, items, nulls, rows)?))
}
