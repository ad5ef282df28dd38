//! Comparisons. One with a constant becomes a set; the rest convert both sides to one type.

use std::{cmp::Ordering, hash::Hash, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BooleanArray,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::{cmp, ord::make_comparator};
use arrow_schema::{DataType, SortOptions};

use crate::{
    Error, Result,
    cast::convert,
    literal::{self, Exact, Moment},
    node::Node,
    set::{Cuts, Set, byte_keys, float_key, integer_keys},
    stored::{Stored, meeting},
    types::{self, Family},
};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Comparison {
    Equal,
    Less,
    Greater,
}

/// Where a constant falls among a column's keys: the least key that is not below it, and the
/// least that is above it. They are the same if no value of the column equals it.
enum Position {
    Integer(i128, i128),
    Bytes(Vec<u8>, Vec<u8>),
}

impl Position {
    fn after((floor, exact): (i128, bool)) -> Self {
        Self::Integer(floor + i128::from(!exact), floor + 1)
    }

    fn set(self, comparison: Comparison) -> Set {
        fn cuts<K: Ord + Clone + Hash>(comparison: Comparison, at: K, above: K) -> Cuts<K> {
            match comparison {
                Comparison::Equal => Cuts::between(Some(at), Some(above)),
                Comparison::Less => Cuts::between(None, Some(at)),
                Comparison::Greater => Cuts::between(Some(above), None),
            }
        }
        match self {
            Self::Integer(at, above) => Set::Integers(cuts(comparison, at, above)),
            Self::Bytes(at, above) => Set::Bytes(cuts(comparison, at, above)),
        }
    }
}

/// `None` if `value` is no constant, or is not of a kind that has a position in `column`.
fn position(value: &Node, column: &DataType) -> Result<Option<Position>> {
    let Some(constant) = value.as_constant().filter(|_| !value.is_null_constant()) else {
        return Ok(None);
    };
    Ok(match (Family::of(column), Family::of(constant.data_type())) {
        (Family::Number, Family::Number) => number_position(constant, column)?.map(Position::after),
        (Family::Boolean, Family::Boolean) => {
            integer_keys(constant).map(|keys| Position::after((keys[0], true)))
        }
        (Family::Text | Family::Binary, Family::Text | Family::Binary) => byte_keys(constant)
            .map(|keys| Position::Bytes(keys[0].to_vec(), [keys[0], &[0]].concat())),
        (ours, theirs) if ours == theirs && !matches!(column, DataType::Interval(_)) => {
            Moment::of(constant)
                .map(|moment| moment.floor(column))
                .transpose()?
                .map(Position::after)
        }
        _ => None,
    })
}

fn number_position(constant: &ArrayRef, column: &DataType) -> Result<Option<(i128, bool)>> {
    let exact = Exact::of(constant);
    let double = match exact {
        Some(exact) => exact.to_f64(),
        None => convert(constant, &DataType::Float64)?.as_primitive::<Float64Type>().value(0),
    };
    let scale = match column {
        DataType::Float32 | DataType::Float64 => {
            let side = exact.map_or(Ordering::Equal, Exact::against_nearest);
            return Ok(Some((float_key(double) - i128::from(side.is_lt()), side.is_eq())));
        }
        DataType::Decimal128(_, scale) => *scale,
        DataType::Decimal256(..) => return Ok(None),
        _ => 0,
    };
    // A double with a fraction stands for its shortest spelling, so that 1e-2 equals 0.01.
    let spelled =
        || if double.fract() == 0.0 { format!("{double:.0}") } else { format!("{double:e}") };
    Ok(Some(match exact.or_else(|| Exact::parse(&spelled())) {
        Some(exact) => exact.floor(scale),
        None if double < 0.0 => (i128::MIN, false),
        None => (i128::MAX - 1, false),
    }))
}

/// `value` as it is meant when values of type `subject`, which are `stored` so, are compared with it.
pub(crate) fn operand(
    comparison: Comparison,
    subject: &DataType,
    stored: Stored,
    value: Node,
) -> Result<Node> {
    let value = meeting(value, subject, stored)?;
    match (comparison, subject, literal::text_of(&value)) {
        (Comparison::Equal, DataType::FixedSizeBinary(width), Some(text))
            if text.len() != *width as usize =>
        {
            Err(Error::invalid(format!(
                "text of {} bytes never equals a binary of {width}; write the bytes as X'00ff', \
                 or a UUID as UUID '...'",
                text.len()
            )))
        }
        _ => Ok(value),
    }
}

pub(crate) fn compare(comparison: Comparison, left: Node, right: Node) -> Result<Node> {
    let rank = |node: &Node| {
        (node.as_constant().is_some(), node.untyped, literal::text_of(node).is_some())
    };
    if rank(&left) > rank(&right) {
        let mirrored = match comparison {
            Comparison::Equal => Comparison::Equal,
            Comparison::Less => Comparison::Greater,
            Comparison::Greater => Comparison::Less,
        };
        return compare(mirrored, right, left);
    }
    if [&left, &right].iter().any(|side| side.is_null_constant() || side.data_type.is_null()) {
        return Ok(Node::boolean(None));
    }
    let left = match right.stored {
        Stored::Uuid => meeting(left, &right.data_type, right.stored)?,
        _ => left,
    };
    let right = operand(comparison, &left.data_type, left.stored, right)?;
    if let Some(position) = position(&right, &left.data_type)? {
        return left.in_set(position.set(comparison));
    }
    let Some(common) = types::common(&left.data_type, &right.data_type) else {
        let message = format!("cannot compare {} with {}", left.data_type, right.data_type);
        return Err(Error::invalid(message));
    };
    let sides = vec![left.cast(&common)?, right.cast(&common)?];
    Node::call(sides, move |args| {
        Ok(Arc::new(compare_arrays(comparison, &args.array(0)?, &args.array(1)?)?))
    })
}

/// Two arrays of one type, row by row.
pub(crate) fn compare_arrays(
    comparison: Comparison,
    left: &ArrayRef,
    right: &ArrayRef,
) -> Result<BooleanArray> {
    let (left, right) = (canonical_floats(left), canonical_floats(right));
    if left.data_type().is_nested() {
        let order = make_comparator(&left, &right, SortOptions::default().nulls_last())?;
        let wanted = match comparison {
            Comparison::Equal => Ordering::Equal,
            Comparison::Less => Ordering::Less,
            Comparison::Greater => Ordering::Greater,
        };
        let bits = BooleanBuffer::collect_bool(left.len(), |row| order(row, row) == wanted);
        return Ok(BooleanArray::new(bits, NullBuffer::union(left.nulls(), right.nulls())));
    }
    Ok(match comparison {
        Comparison::Equal => cmp::eq(&left, &right)?,
        Comparison::Less => cmp::lt(&left, &right)?,
        Comparison::Greater => cmp::gt(&left, &right)?,
    })
}

/// Floats with one zero and one NaN, so that their bits compare as SQL compares their values.
/// Any other array is returned as it is.
pub fn canonical_floats(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>();
            Arc::new(
                values.unary::<_, Float32Type>(|v| if v.is_nan() { f32::NAN } else { v + 0.0 }),
            )
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>();
            Arc::new(
                values.unary::<_, Float64Type>(|v| if v.is_nan() { f64::NAN } else { v + 0.0 }),
            )
        }
        _ => array.clone(),
    }
}

/// Whether a set of values of one type can be asked about those of the other.
pub(crate) fn have_like_keys(own: &DataType, theirs: &DataType) -> bool {
    own == theirs
        || own.is_integer() && theirs.is_integer()
        || own.is_string() && theirs.is_string()
        || Family::of(own) == Family::Binary && Family::of(theirs) == Family::Binary
}

/// `value IN (...)`. Items that are stored as the value is are its keys already.
pub(crate) fn is_in_array(value: Node, items: &ArrayRef) -> Result<Node> {
    let items = convert(items, &types::plain(items.data_type()))?;
    let is_alike = have_like_keys(&value.data_type, items.data_type());
    let Some(set) = is_alike.then(|| Set::of(&items)).flatten().filter(|_| !items.is_empty())
    else {
        return is_in(value, (0..items.len()).map(|at| Node::constant(items.slice(at, 1))));
    };
    let unknown = (items.null_count() > 0).then(|| Node::boolean(None));
    Node::junction(false, [value.in_set(set)?].into_iter().chain(unknown).collect())
}

pub(crate) fn is_in(value: Node, list: impl IntoIterator<Item = Node>) -> Result<Node> {
    let (mut sets, mut terms, mut has_null) = (Vec::new(), Vec::new(), false);
    for item in list {
        let item = operand(Comparison::Equal, &value.data_type, value.stored, item)?;
        match position(&item, &value.data_type)? {
            Some(position) => sets.push(position.set(Comparison::Equal)),
            None if item.is_null_constant() && std::mem::replace(&mut has_null, true) => {}
            None => terms.push(compare(Comparison::Equal, value.clone(), item)?),
        }
    }
    if !sets.is_empty() {
        terms.push(value.in_set(Set::combine(false, sets))?);
    }
    Node::junction(false, terms)
}

/// `IS NOT DISTINCT FROM`: equal, or both null.
pub(crate) fn same(left: Node, right: Node) -> Result<Node> {
    let both_null = Node::junction(true, vec![left.is_null()?, right.is_null()?])?;
    let equal = compare(Comparison::Equal, left, right)?.is_true()?;
    Node::junction(false, vec![equal, both_null])
}
