//! Conversions between types: SQL's CAST, which may round, and the kind that may not.

use arrow_array::{Array, ArrayRef, Float64Array, cast::AsArray, types::Float64Type};
use arrow_cast::{CastOptions, can_cast_types, cast_with_options, display::array_value_to_string};
use arrow_schema::DataType;

use crate::{
    Error, Result,
    compare::{Comparison, compare_arrays},
    evaluate,
    function::list::items,
    literal::{self, Exact},
    node::Node,
    types::{Family, plain},
};

/// Arrow's cast, which fails on a value that is out of range or does not parse.
pub(crate) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })?)
}

fn check_castable(from: &DataType, to: &DataType) -> Result<()> {
    match can_cast_types(from, to) {
        true => Ok(()),
        false => Err(Error::invalid(format!("cannot convert {from} to {to}"))),
    }
}

impl Node {
    pub fn cast(self, to: &DataType) -> Result<Self> {
        if self.data_type == *to {
            return Ok(self.with_untyped(false));
        }
        check_castable(&self.data_type, to)?;
        // Arrow divides the digits by a power of ten, which may miss the nearest double.
        if let Some(exact) =
            self.as_constant().and_then(Exact::of).filter(|_| to.is_floating() && !self.nullable)
        {
            return Self::constant(Float64Array::from_value(exact.to_f64(), 1)).cast(to);
        }
        let to = to.clone();
        Self::fallible_call(vec![self], move |args| args.array_as(0, &to))
    }

    /// Null where `cast` would fail.
    pub fn try_cast(self, to: &DataType) -> Result<Self> {
        check_castable(&self.data_type, to)?;
        let to = to.clone();
        Ok(Self::call(vec![self], move |args| Ok(arrow_cast::cast(&args.array(0)?, &to)?))?
            .with_nullable(true))
    }
}

/// `node` as a value to store in a column of type `target`.
pub(crate) fn assign(node: Node, target: &DataType) -> Result<Node> {
    let computed = plain(target);
    let node = match literal::read_like(node, &computed)? {
        literal if literal.untyped && computed.is_floating() => literal.settled()?,
        other => other,
    };
    check_castable(&node.data_type, target)?;
    let target = target.clone();
    Node::fallible_call(vec![node], move |args| cast_exactly(&args.array(0)?, &target))
}

/// Converts `array`, and fails if that changes a number or a time, at any depth. A float may
/// lose precision, though not become infinite, and a timestamp may become its time of day.
pub fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    check_castable(array.data_type(), to)?;
    let result = convert(array, to)?;
    check_kept(array, &result)?;
    Ok(result)
}

fn check_kept(before: &ArrayRef, after: &ArrayRef) -> Result<()> {
    let (from, to) = (plain(before.data_type()), plain(after.data_type()));
    if before.data_type() == after.data_type() {
        return Ok(());
    } else if let (Some(old), Some(new)) = (before.as_struct_opt(), after.as_struct_opt()) {
        if old.column_names() != new.column_names() {
            return Err(Error::invalid(format!("{from} and {to} have different fields")));
        }
        return old.column_names().into_iter().try_for_each(|name| {
            match (evaluate::child(before, name)?, evaluate::child(after, name)?) {
                (Some(before), Some(after)) => check_kept(&before, &after),
                _ => Ok(()),
            }
        });
    }
    if let (Some(old), Some(new)) = (before.as_map_opt(), after.as_map_opt()) {
        return check_kept(old.keys(), new.keys())
            .and_then(|()| check_kept(old.values(), new.values()));
    }
    let changed = match (Family::of(&from), Family::of(&to)) {
        (Family::List, Family::List) => return check_kept(&items(before)?, &items(after)?),
        (Family::Number, _) if to.is_floating() => {
            let [old, new] = [before, after].map(|array| convert(array, &DataType::Float64));
            let (old, new) = (old?, new?);
            let mut pairs =
                old.as_primitive::<Float64Type>().iter().zip(new.as_primitive::<Float64Type>());
            pairs.position(|(old, new)| {
                old.is_some_and(f64::is_finite) != new.is_some_and(f64::is_finite)
            })
        }
        (Family::Number, Family::Number | Family::Boolean) => first_changed(before, after, &from)?,
        (old @ (Family::Instant | Family::TimeOfDay | Family::Span), new) if old == new => {
            first_changed(before, after, &from)?
        }
        _ => None,
    };
    match changed {
        None => Ok(()),
        Some(row) => {
            let value = array_value_to_string(before, row)?;
            Err(Error::evaluation(format!(
                "{} cannot hold {value}; use CAST to round it",
                after.data_type()
            )))
        }
    }
}

/// The first row that differs once converted back.
fn first_changed(before: &ArrayRef, after: &ArrayRef, from: &DataType) -> Result<Option<usize>> {
    // Two timestamps are compared as stored: a zone's clock shows some times twice.
    let (from, before, after) = match (from, after.data_type()) {
        (DataType::Timestamp(old, _), DataType::Timestamp(new, _)) if new >= old => {
            return Ok(None);
        }
        (DataType::Timestamp(old, _), DataType::Timestamp(new, _)) => {
            let counts = convert(&convert(before, &DataType::Int64)?, &DataType::Duration(*old))?;
            let rounded = convert(&counts, &DataType::Duration(*new))?;
            (DataType::Duration(*old), counts, rounded)
        }
        _ => (from.clone(), convert(before, from)?, after.clone()),
    };
    let same = compare_arrays(Comparison::Equal, &before, &convert(&after, &from)?)?;
    Ok(same.iter().position(|same| same == Some(false)))
}
