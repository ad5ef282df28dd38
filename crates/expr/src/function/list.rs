//! Lists and structs: literals, subscripts and functions. Positions count from 1.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BooleanArray, Datum, ListArray, StructArray, UInt64Array, cast::AsArray,
    new_empty_array, types::Int64Type,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, Field, SortOptions};
use arrow_select::{interleave::interleave, take::take};

use super::{Call, expect};
use crate::{
    Clause, Error, Result, Test, Values,
    cast::convert,
    compare::{self, Comparison, canonical_floats, have_like_keys},
    evaluate, literal,
    node::Node,
    path::find_field,
    stored::{Stored, meeting},
    types::{self, Family},
};

/// A list array's values, and the range of each row in them. A null's range is empty.
pub(super) fn ranges(lists: &dyn Array) -> Result<(ArrayRef, Vec<Range<usize>>)> {
    let (values, bounds): (_, Vec<usize>) = if let Some(lists) = lists.as_list_opt::<i32>() {
        (lists.values(), lists.offsets().iter().map(|offset| *offset as usize).collect())
    } else if let Some(lists) = lists.as_list_opt::<i64>() {
        (lists.values(), lists.offsets().iter().map(|offset| *offset as usize).collect())
    } else if let Some(lists) = lists.as_fixed_size_list_opt() {
        (lists.values(), (0..=lists.len()).map(|row| row * lists.value_length() as usize).collect())
    } else {
        return Err(Error::invalid(format!("{} is not a list", lists.data_type())));
    };
    let range = |row: usize| if lists.is_valid(row) { bounds[row]..bounds[row + 1] } else { 0..0 };
    Ok((values.clone(), (0..lists.len()).map(range).collect()))
}

/// The values of all the lists that are not null, in order.
pub(crate) fn items(lists: &ArrayRef) -> Result<ArrayRef> {
    let (values, ranges) = ranges(lists)?;
    let picked =
        UInt64Array::from_iter_values(ranges.into_iter().flatten().map(|index| index as u64));
    Ok(take(&values, &picked, None)?)
}

/// The index of a position among `len` things; a negative one counts from the end.
pub(super) fn position(position: i64, len: usize) -> Option<usize> {
    let index = if position < 0 { len as i64 + position } else { position - 1 };
    usize::try_from(index).ok().filter(|index| *index < len)
}

pub(crate) fn make(values: Vec<Node>) -> Result<Node> {
    let untyped = values.iter().all(|value| value.untyped || value.data_type.is_null());
    let list = Node::call(types::unify(values)?, |args| {
        let width = args.values.len();
        let (arrays, scalar): (Vec<_>, Vec<_>) = args.values.iter().map(Datum::get).unzip();
        let picks = (0..args.rows * width)
            .map(|at| (at % width, if scalar[at % width] { 0 } else { at / width }));
        let values = match width {
            0 => new_empty_array(&DataType::Null),
            _ => interleave(&arrays, &picks.collect::<Vec<_>>())?,
        };
        if i32::try_from(values.len()).is_err() {
            return Err(Error::evaluation("the lists of one batch are too long"));
        }
        let field = Field::new_list_field(values.data_type().clone(), true);
        let offsets = OffsetBuffer::from_repeated_length(width, args.rows);
        Ok(Arc::new(ListArray::try_new(field.into(), offsets, values, None)?))
    })?;
    Ok(list.with_nullable(false).with_untyped(untyped))
}

/// Null if there is no such position.
pub(crate) fn element(list: Node, index: Node) -> Result<Node> {
    let args = vec![
        expect("a subscript", list, Family::List)?,
        expect("a subscript", index, Family::Number)?,
    ];
    let stored = stored_items(&args[0]);
    let element = Node::call(args, |args| {
        let (values, ranges) = ranges(&args.array(0)?)?;
        let positions = args.array_as(1, &DataType::Int64)?;
        let picks = positions.as_primitive::<Int64Type>().iter().zip(ranges);
        let picks =
            picks.map(|(at, range)| Some((range.start + position(at?, range.len())?) as u64));
        convert(
            &take(&values, &UInt64Array::from_iter(picks), None)?,
            &types::plain(values.data_type()),
        )
    })?;
    Ok(element.with_nullable(true).with_stored(stored))
}

fn stored_items(list: &Node) -> Stored {
    pennon_format::schema::item(&list.data_type).map_or(Stored::Plainly, |item| Stored::of(item))
}

/// A field of a struct that is itself computed, such as an element of a list.
pub(crate) fn field(parent: Node, name: &str) -> Result<Node> {
    let DataType::Struct(fields) = &parent.data_type else {
        return Err(Error::invalid(format!(
            "{} is not a struct, so it has no field {name:?}",
            parent.data_type
        )));
    };
    let field = find_field(fields, name)?.clone();
    let stored = Stored::of(&field);
    let child = Node::call(vec![parent], move |args| {
        let child = evaluate::child(&args.array(0)?, field.name())?;
        let child =
            child.ok_or_else(|| Error::evaluation(format!("the batch lacks {}", field.name())))?;
        convert(&child, &types::plain(field.data_type()))
    })?;
    Ok(child.with_nullable(true).with_stored(stored))
}

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    let of_list = call.args.first().is_some_and(|arg| Family::of(&arg.data_type) == Family::List);
    Ok(Some(match call.name {
        "make_array" | "list_value" => make(call.args.clone())?,
        "named_struct" => named_struct(call)?,
        "length" | "len" if !of_list => return Ok(None),
        "array_length" | "list_length" | "cardinality" | "length" | "len" => {
            Node::call(call.of(1, &[Family::List])?, |args| {
                let lists = args.array(0)?;
                let lengths = ranges(&lists)?.1.into_iter().map(|range| range.len() as u64);
                Ok(Arc::new(UInt64Array::new(lengths.collect(), lists.nulls().cloned())))
            })?
        }
        "array_empty" | "list_empty" | "empty" => {
            Node::call(call.of(1, &[Family::List])?, |args| {
                let lists = args.array(0)?;
                let empty = ranges(&lists)?.1.iter().map(Range::is_empty).collect();
                Ok(Arc::new(BooleanArray::new(empty, lists.nulls().cloned())))
            })?
        }
        "array_element" | "list_element" | "list_extract" => {
            let [list, index] = call.exactly()?;
            element(list, index)?
        }
        "array_has" | "array_contains" | "list_has" | "list_contains" => {
            let (list, value) = list_and_item(call.name, call.exactly()?)?;
            let found = has(false, list, make(vec![value.clone()])?.with_untyped(false))?;
            match value.as_constant() {
                Some(_) if !value.is_null_constant() => found.with_nullable(true),
                _ => Node::case(vec![(value.is_null()?, Node::null())], found)?,
            }
        }
        "array_position" | "list_position" | "array_indexof" | "list_indexof" => find(call)?,
        "array_has_any" | "list_has_any" | "arrays_overlap" | "array_has_all" | "list_has_all" => {
            let lists = call.of(2, &[Family::List; 2])?;
            let side = |own: usize| {
                meeting(lists[own].clone(), &lists[1 - own].data_type, Stored::Plainly)
            };
            has(call.name.ends_with("all"), side(0)?, side(1)?)?
        }
        _ => return Ok(None),
    }))
}

/// A list, and a value as it is meant when it is looked for in that.
fn list_and_item(name: &str, [list, value]: [Node; 2]) -> Result<(Node, Node)> {
    let list = expect(name, list, Family::List)?;
    let item = types::item(&list.data_type).map_or(DataType::Null, types::plain);
    let value = compare::operand(Comparison::Equal, &item, stored_items(&list), value)?;
    Ok((list, if item.is_floating() { value.settled()? } else { types::adopt(value, &item)? }))
}

/// Where a list first has a value, which may be null, from a position on.
fn find(call: &Call) -> Result<Node> {
    call.count(2..=3)?;
    let (list, value) = list_and_item(call.name, [0, 1].map(|at| call.args[at].clone()))?;
    let own = types::item(&list.data_type).map_or(DataType::Null, types::plain);
    let Some(item) = types::common(&own, &value.data_type) else {
        let message = format!("cannot look for {} in {}", value.data_type, list.data_type);
        return Err(Error::invalid(message));
    };
    let start = call.args.get(2).cloned().map_or_else(|| literal::number("1"), Ok)?;
    let start = expect(call.name, start, Family::Number)?.cast(&DataType::Int64)?;
    let found = Node::fallible_call(vec![list, value.cast(&item)?, start], move |args| {
        let ((held, ranges), starts) = (ranges(&args.array(0)?)?, args.array(2)?);
        let (held, sought) = (convert(&held, &item)?, args.array(1)?);
        let (held, sought) = (canonical_floats(&held), canonical_floats(&sought));
        let order = make_comparator(&held, &sought, SortOptions::default())?;
        let first = |(row, (range, start)): (usize, (Range<usize>, Option<i64>))| match start {
            Some(..1) if !range.is_empty() => Err(Error::evaluation("positions count from 1")),
            _ => Ok(start.and_then(|start| {
                let mut rest = range.clone().skip(start.max(1) as usize - 1);
                rest.find(|&at| order(at, row).is_eq()).map(|at| (at - range.start + 1) as u64)
            })),
        };
        let rows = ranges.into_iter().zip(starts.as_primitive::<Int64Type>()).enumerate();
        Ok(Arc::new(rows.map(first).collect::<Result<UInt64Array>>()?))
    })?;
    Ok(found.with_nullable(true))
}

/// From arguments that are names and values in turn.
fn named_struct(call: &Call) -> Result<Node> {
    let pairs = call.args.len().div_ceil(2).max(1);
    call.count(2 * pairs..=2 * pairs)?;
    let names = (0..pairs).map(|pair| call.constant_text(2 * pair).map(str::to_owned));
    let names = names.collect::<Result<Vec<_>>>()?;
    let values = call.args.iter().skip(1).step_by(2).cloned().map(Node::settled);
    let value = Node::call(values.collect::<Result<_>>()?, move |args| {
        let arrays = (0..pairs).map(|pair| args.array(pair)).collect::<Result<Vec<_>>>()?;
        let fields = names
            .iter()
            .zip(&arrays)
            .map(|(name, array)| Field::new(name, array.data_type().clone(), true));
        Ok(Arc::new(StructArray::try_new(fields.collect(), arrays, None)?))
    })?;
    Ok(value.with_nullable(false))
}

/// Whether `list` holds all of `wanted`, or else any. Nulls within either are passed over.
fn has(all: bool, list: Node, wanted: Node) -> Result<Node> {
    let common = types::common(&list.data_type, &wanted.data_type);
    let Some(item) = common.as_ref().and_then(types::item).map(types::plain) else {
        return Err(Error::invalid(format!(
            "cannot look for {} in {}",
            wanted.data_type, list.data_type
        )));
    };
    let clauses = label_clauses(all, &list, &wanted, &item);
    let found = Node::call(vec![list, wanted], move |args| {
        let lists = args.array(0)?;
        let (wanted, same_for_all) = args.values[1].get();
        let ((held, held_ranges), (sought, sought_ranges)) = (ranges(&lists)?, ranges(wanted)?);
        let (held, sought) = (
            canonical_floats(&convert(&held, &item)?),
            canonical_floats(&convert(&sought, &item)?),
        );
        let order = make_comparator(&held, &sought, SortOptions::default())?;
        let sought_nulls = sought.logical_nulls();
        let found = BooleanBuffer::collect_bool(args.rows, |row| {
            let sought = sought_ranges[if same_for_all { 0 } else { row }].clone();
            let mut sought =
                sought.filter(|at| sought_nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*at)));
            let holds = |at| held_ranges[row].clone().any(|index| order(index, at).is_eq());
            if all { sought.all(holds) } else { sought.any(holds) }
        });
        let nulls = match same_for_all {
            true => wanted.is_null(0).then(|| NullBuffer::new_null(args.rows)),
            false => wanted.nulls().cloned(),
        };
        Ok(Arc::new(BooleanArray::new(found, NullBuffer::union(lists.nulls(), nulls.as_ref()))))
    })?;
    Ok(clauses.into_iter().fold(found, |found, (no, yes)| found.with_clauses(no, yes)))
}

/// Where [`has`] is false and where it is true, if it looks for constants in a column. They are
/// compared as `item`.
fn label_clauses(
    all: bool,
    list: &Node,
    wanted: &Node,
    item: &DataType,
) -> Option<(Clause, Clause)> {
    let (path, own) = (list.as_column()?, types::plain(types::item(&list.data_type)?));
    let wanted = wanted.as_constant().filter(|_| !wanted.is_null_constant())?;
    let labels = convert(&items(wanted).ok()?, item).ok()?;
    if !(have_like_keys(&own, item) || own.is_floating() && item.is_floating()) {
        return None;
    }
    let tests = |labels: &ArrayRef| {
        let values = Values::of(labels)?;
        let [none, any] = [Test::HasNone(values.clone()), Test::HasAny(values)];
        Some((Clause::Test(path.clone(), none), Clause::Test(path.clone(), any)))
    };
    if !all {
        return tests(&labels);
    } else if labels.null_count() == labels.len() {
        return None;
    }
    let each = (0..labels.len()).filter(|at| labels.is_valid(*at));
    let (lacks, holds) = each.map(|at| tests(&labels.slice(at, 1))).collect::<Option<_>>()?;
    Some((Clause::Any(lacks), Clause::All(holds)))
}
