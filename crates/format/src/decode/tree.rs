//! The nodes and sinks of one field, and their assembly into an array.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, StructArray,
    UInt64Array, cast::AsArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

use super::{Leaf, Node, NodeKind, Sink};
use crate::{Error, Field, Result, bytes::too_large, limits::SPREAD_SLOTS, schema::children};

/// A list that has one entry for a flat column, and then costs a take no allocation.
type Flat<T> = smallvec::SmallVec<[T; 1]>;

/// Nodes and leaves are in depth-first order.
#[derive(Debug, Default)]
pub(super) struct Tree {
    nodes: Flat<Node>,
    /// Each node's parent; the root is its own.
    parents: Flat<usize>,
    leaves: Flat<(Flat<usize>, Sink)>,
}

fn inconsistent() -> Error {
    Error::corrupt("the columns of a nested field disagree about its structure")
}

impl Tree {
    pub fn new(field: &Field, output: &DataType, rows: usize) -> Result<Self> {
        let mut tree = Self::default();
        tree.add(field, output, 0, Some(rows))?;
        Ok(tree)
    }

    fn add(
        &mut self,
        field: &Field,
        output: &DataType,
        parent: usize,
        slots: Option<usize>,
    ) -> Result<()> {
        let (node, is_leaf) = (self.nodes.len(), field.is_single_column());
        let kind = match output {
            DataType::Struct(fields) if fields.is_empty() => NodeKind::Hollow,
            _ if is_leaf => NodeKind::Item,
            _ if field.is_list() => NodeKind::List,
            DataType::FixedSizeList(_, size @ 1..) => NodeKind::Repeated(*size as usize),
            _ => NodeKind::Item,
        };
        self.nodes.push(Node::new(kind));
        self.parents.push(parent);
        if is_leaf {
            let path =
                std::iter::successors(Some(node), |&node| (node > 0).then(|| self.parents[node]));
            let mut sink = Sink::new(output)?;
            sink.expect(slots.unwrap_or(0))?;
            self.leaves.push((path.collect(), sink));
            return Ok(());
        }
        if children(output).len() != field.children.len()
            || field.is_struct() != matches!(output, DataType::Struct(_))
        {
            return Err(Error::invalid(format!("{:?} cannot be read as {output}", field.name)));
        }
        let slots = slots.filter(|_| kind == NodeKind::Item);
        let mut pairs = field.children.iter().zip(children(output));
        pairs.try_for_each(|(child, output)| self.add(child, output.data_type(), node, slots))
    }

    pub fn set_budget(&mut self, bytes: usize) {
        self.leaves.iter_mut().for_each(|(_, sink)| sink.set_budget(bytes));
    }

    pub fn rows(&self) -> usize {
        self.nodes[0].validity.len()
    }

    /// Leaf `number`, to follow the leaf `previous` in reading the same rows.
    pub fn leaf(&mut self, number: usize, previous: Option<usize>) -> Result<Leaf<'_>> {
        let done = previous.map(|previous| self.leaves[previous].0[0]);
        let (path, sink) = self.leaves.get_mut(number).ok_or_else(inconsistent)?;
        let owned = path.iter().take_while(|&&node| Some(node) > done).count();
        Ok(Leaf::new(&mut self.nodes, path, owned, sink))
    }

    /// Fills with nulls whatever lags behind a field of `rows` rows.
    pub fn pad(&mut self, rows: usize) -> Result<()> {
        for node in 0..self.nodes.len() {
            let parent = &self.nodes[self.parents[node]];
            let due = match parent.kind {
                _ if node == 0 => rows,
                NodeKind::List => continue,
                NodeKind::Repeated(size) => parent.validity.len().saturating_mul(size),
                NodeKind::Item | NodeKind::Hollow => parent.validity.len(),
            };
            let missing = due.saturating_sub(self.nodes[node].validity.len());
            if self.nodes[node].kind == NodeKind::List {
                let start = self.nodes[node + 1].validity.len() as i64;
                self.nodes[node].starts.repeat(start, missing)?;
            }
            if missing > 0 {
                self.nodes[node].validity.extend(std::iter::repeat_n(false, missing))?;
            }
        }
        let mut leaves = self.leaves.iter_mut();
        leaves.try_for_each(|(path, sink)| {
            sink.push_blanks(self.nodes[path[0]].validity.len().saturating_sub(sink.len()))
        })
    }

    pub fn finish(self, output: &DataType) -> Result<ArrayRef> {
        let (mut nodes, mut leaves) =
            (self.nodes.into_iter().enumerate(), self.leaves.into_iter().peekable());
        assemble(output, &mut || {
            let (number, node) = nodes.next()?;
            Some((node, leaves.next_if(|(path, _)| path[0] == number).map(|(_, sink)| sink)))
        })
    }
}

fn assemble(
    output: &DataType,
    next: &mut dyn FnMut() -> Option<(Node, Option<Sink>)>,
) -> Result<ArrayRef> {
    let (node, sink) = next().ok_or_else(inconsistent)?;
    let len = node.validity.len();
    let nulls = node.validity.finish()?;
    if let Some(sink) = sink {
        return sink.finish(output, len, nulls);
    }
    let arrays = children(output).iter().map(|child| assemble(child.data_type(), next));
    let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
    if let DataType::Struct(fields) = output {
        return Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), arrays, nulls, len)?));
    }
    let (item, items, starts) =
        (children(output)[0].clone(), arrays.remove(0), node.starts.typed::<i64>());
    Ok(match output {
        DataType::FixedSizeList(_, size) => {
            let items = match node.kind {
                NodeKind::List => spread(items, starts, *size as usize, nulls.as_ref())?,
                _ => items,
            };
            Arc::new(FixedSizeListArray::try_new_with_length(item, *size, items, nulls, len)?)
        }
        DataType::Map(_, sorted) => {
            let entries = items.as_struct_opt().ok_or_else(inconsistent)?.clone();
            Arc::new(MapArray::try_new(
                item,
                offsets(starts, items.len())?,
                entries,
                nulls,
                *sorted,
            )?)
        }
        DataType::List(_) => Arc::new(GenericListArray::<i32>::try_new(
            item,
            offsets(starts, items.len())?,
            items,
            nulls,
        )?),
        _ => Arc::new(GenericListArray::<i64>::try_new(
            item,
            offsets(starts, items.len())?,
            items,
            nulls,
        )?),
    })
}

fn offsets<O: OffsetSizeTrait>(starts: &[i64], end: usize) -> Result<OffsetBuffer<O>> {
    let last = O::from_usize(end).ok_or_else(too_large)?;
    if !starts.is_sorted()
        || starts.first().is_some_and(|&first| first != 0)
        || starts.last() > Some(&(end as i64))
    {
        return Err(inconsistent());
    }
    Ok(OffsetBuffer::new(
        starts.iter().map(|&start| O::usize_as(start as usize)).chain([last]).collect(),
    ))
}

/// The items of a fixed-size list that was stored as a plain one, where nulls had no items.
fn spread(
    items: ArrayRef,
    starts: &[i64],
    size: usize,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let offsets = offsets::<i64>(starts, items.len())?;
    let is_valid = |row: usize| nulls.is_none_or(|nulls| nulls.is_valid(row));
    if let Some((_, len)) = offsets
        .lengths()
        .enumerate()
        .find(|&(row, len)| len != if is_valid(row) { size } else { 0 })
    {
        return Err(Error::invalid(format!(
            "a list has {len} items where the schema fixes {size}; another program appended it"
        )));
    }
    if nulls.is_none() {
        return Ok(items);
    }
    if starts.len().saturating_mul(size) > SPREAD_SLOTS {
        return Err(too_large());
    }
    let slots = |(row, &start): (usize, &i64)| {
        (0..size as u64).map(move |i| is_valid(row).then_some(start as u64 + i))
    };
    let indices: UInt64Array = starts.iter().enumerate().flat_map(slots).collect();
    Ok(arrow_select::take::take(&items, &indices, None)?)
}
