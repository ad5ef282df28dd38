//! Conversions between types: SQL's CAST, which may round, and the kind that may not.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Float64Array, StructArray, cast::AsArray, make_array, new_null_array,
    types::Float64Type,
};
use arrow_cast::{CastOptions, can_cast_types, cast_with_options, display::array_value_to_string};
use arrow_schema::{DataType, Field, FieldRef};
use pennon_format::schema::{children, item, retype_children};

use crate::{
    Error, Result,
    compare::{Comparison, compare_arrays},
    evaluate,
    function::list::items,
    literal::{self, Exact},
    node::Node,
    stored::{self, Stored, parse_uuids},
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
        if self.stored == Stored::Uuid && to.is_string() {
            return stored::spelled(self)?.cast(to);
        } else if self.data_type.is_string() && *to == stored::UUID {
            let parsed = Self::fallible_call(vec![self], |args| parse_uuids(&args.array(0)?))?;
            return Ok(parsed.with_stored(Stored::Uuid));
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
        if self.stored == Stored::Uuid && to.is_string() {
            return self.cast(to);
        }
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
    let node = match node.stored {
        Stored::Uuid if computed.is_string() => stored::spelled(node)?,
        _ => node,
    };
    let target = target.clone();
    Node::fallible_call(vec![node], move |args| cast_exactly(&args.array(0)?, &target))
}

/// Converts `array`, and fails if that changes a number or a time, at any depth. A float may
/// lose precision, though not become infinite, and a timestamp may become its time of day.
/// Structs are matched by name, and a field that is left out is null.
pub fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let array = &arranged(array, to)?;
    check_castable(array.data_type(), to)?;
    let result = convert(array, to)?;
    check_kept(array, &result)?;
    Ok(result)
}

/// `array` with its structs' fields as `to` has them, and with text parsed where that has UUIDs.
fn arranged(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (from, &stored::UUID) if from.is_string() => parse_uuids(array),
        (DataType::Struct(given), DataType::Struct(wanted)) => {
            if let Some(extra) = given.iter().find(|field| wanted.find(field.name()).is_none()) {
                return Err(Error::invalid(format!("{to} has no field {:?}", extra.name())));
            }
            let child = |field: &FieldRef| {
                let child = match array.as_struct().column_by_name(field.name()) {
                    Some(child) => arranged(child, field.data_type())?,
                    None => new_null_array(field.data_type(), array.len()),
                };
                Ok((Field::new(field.name(), child.data_type().clone(), true), child))
            };
            let (fields, children): (Vec<_>, _) =
                wanted.iter().map(child).collect::<Result<_>>()?;
            let (nulls, rows) = (array.nulls().cloned(), array.len());
            Ok(Arc::new(StructArray::try_new_with_length(fields.into(), children, nulls, rows)?))
        }
        (DataType::Map(..), DataType::Map(entries, _)) => {
            let (map, pair) = (array.as_map(), children(entries.data_type()));
            let parts = [map.keys(), map.values()].into_iter().zip(pair);
            let parts = parts.map(|(part, field)| arranged(part, field.data_type()));
            let entries = with_children(map.entries(), parts.collect::<Result<_>>()?)?;
            with_children(map, vec![entries])
        }
        (from, _) => match item(from).and(item(to)) {
            Some(wanted) => {
                let items = make_array(array.to_data().child_data()[0].clone());
                with_children(array, vec![arranged(&items, wanted.data_type())?])
            }
            None => Ok(array.clone()),
        },
    }
}

fn with_children(array: &dyn Array, new: Vec<ArrayRef>) -> Result<ArrayRef> {
    let data_type = retype_children(array.data_type(), |at, _| new[at].data_type().clone());
    let builder = array.to_data().into_builder().data_type(data_type);
    Ok(make_array(builder.child_data(new.iter().map(|child| child.to_data()).collect()).build()?))
}

fn check_kept(before: &ArrayRef, after: &ArrayRef) -> Result<()> {
    let (from, to) = (plain(before.data_type()), plain(after.data_type()));
    if before.data_type() == after.data_type() {
        return Ok(());
    } else if let Some(old) = before.as_struct_opt() {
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
