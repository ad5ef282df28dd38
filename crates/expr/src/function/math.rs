//! Arithmetic and the functions of numbers.

use std::sync::Arc;

use arrow_arith::{arity::binary, numeric};
use arrow_array::{
    ArrayRef, Decimal128Array, Float64Array,
    cast::AsArray,
    types::{Decimal128Type, Decimal256Type, Float64Type, Int64Type},
};
use arrow_schema::{DataType, TimeUnit};

use super::{Call, expect};
use crate::{
    Error, Result,
    cast::convert,
    compare::{Comparison, compare, is_in},
    literal,
    node::Node,
    types::{self, Family},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// With `widen`, integers are computed in 64 bits. Overflow is an error either way.
pub(crate) fn arithmetic(
    operator: Arithmetic,
    left: Node,
    right: Node,
    widen: bool,
) -> Result<Node> {
    let untyped = left.untyped && right.untyped;
    let (left, right) = match (Family::of(&left.data_type), Family::of(&right.data_type)) {
        _ if left.data_type.is_null() => return Node::null().cast(&right.data_type),
        _ if right.data_type.is_null() => return Node::null().cast(&left.data_type),
        (Family::Number, Family::Number) => numbers(operator, left, right, widen)?,
        _ => return temporal(operator, left, right),
    };
    Ok(apply(operator, left, right)?.with_untyped(untyped))
}

fn apply(operator: Arithmetic, left: Node, right: Node) -> Result<Node> {
    let kernel = match operator {
        Arithmetic::Add => numeric::add,
        Arithmetic::Subtract => numeric::sub,
        Arithmetic::Multiply => numeric::mul,
        Arithmetic::Divide => numeric::div,
        Arithmetic::Remainder => numeric::rem,
    };
    Node::fallible_call(vec![left, right], move |args| {
        let result = kernel(&args.values[0], &args.values[1])?;
        match result.data_type() {
            DataType::Decimal128(38, _) => {
                result.as_primitive::<Decimal128Type>().validate_decimal_precision(38)?
            }
            DataType::Decimal256(76, _) => {
                result.as_primitive::<Decimal256Type>().validate_decimal_precision(76)?
            }
            _ => {}
        }
        Ok(result)
    })
}

/// Two numbers in types that Arrow computes with.
fn numbers(operator: Arithmetic, left: Node, right: Node, widen: bool) -> Result<(Node, Node)> {
    let follow = |node: &Node, other: &Node| match node.untyped
        && !other.untyped
        && !other.data_type.is_decimal()
    {
        true => types::adopt(node.clone(), &other.data_type),
        false => Ok(node.clone()),
    };
    let (left, right) = (follow(&left, &right)?, follow(&right, &left)?);
    let (a, b) = (&left.data_type, &right.data_type);
    let either = |test: &dyn Fn(&DataType) -> bool| test(a) || test(b);
    let common = if either(&|t| t == &DataType::Float64) {
        DataType::Float64
    } else if either(&DataType::is_floating) {
        DataType::Float32
    } else if either(&DataType::is_decimal) && operator == Arithmetic::Divide {
        DataType::Float64
    } else if either(&DataType::is_decimal) {
        let wide = either(&|t| matches!(t, DataType::Decimal256(..)));
        let decimal = |node: Node| match types::decimal_for(&node.data_type, &node.data_type) {
            DataType::Decimal128(precision, scale) if wide => {
                node.cast(&DataType::Decimal256(precision, scale))
            }
            data_type => node.cast(&data_type),
        };
        return Ok((decimal(left)?, decimal(right)?));
    } else {
        match types::common(a, b) {
            Some(common) if common == DataType::UInt64 || (common.is_integer() && !widen) => common,
            _ => DataType::Int64,
        }
    };
    Ok((left.cast(&common)?, right.cast(&common)?))
}

fn temporal(operator: Arithmetic, left: Node, right: Node) -> Result<Node> {
    use Arithmetic::{Add, Subtract};
    let is_date = |node: &Node| matches!(node.data_type, DataType::Date32 | DataType::Date64);
    let days =
        |date: Node| date.cast(&DataType::Date32)?.cast(&DataType::Int32)?.cast(&DataType::Int64);
    match (operator, Family::of(&left.data_type), Family::of(&right.data_type)) {
        (Add, Family::Span | Family::Number, Family::Instant) => temporal(operator, right, left),
        (Subtract, _, _) if is_date(&left) && is_date(&right) => {
            apply(operator, days(left)?, days(right)?)
        }
        (Add | Subtract, _, _) if is_date(&left) && right.data_type.is_integer() => {
            let sum = apply(operator, days(left)?, right.cast(&DataType::Int64)?)?;
            sum.cast(&DataType::Int32)?.cast(&DataType::Date32)
        }
        (Add | Subtract, Family::Instant, Family::Span) => {
            // At least microseconds, so that adding half a second is not lost.
            let unit = if let DataType::Duration(unit) = right.data_type {
                unit
            } else {
                TimeUnit::Microsecond
            };
            let common = types::common(&left.data_type, &DataType::Timestamp(unit, None));
            let left = left.clone().cast(common.as_ref().unwrap_or(&left.data_type))?;
            match (&left.data_type, &right.data_type) {
                (DataType::Timestamp(unit, _), DataType::Duration(_)) => {
                    apply(operator, left.clone(), right.cast(&DataType::Duration(*unit))?)
                }
                _ => apply(operator, left, right),
            }
        }
        (Subtract, Family::Instant, Family::Instant)
        | (Add | Subtract, Family::Span, Family::Span) => {
            let sides = types::unify(vec![left, right])?;
            apply(operator, sides[0].clone(), sides[1].clone())
        }
        _ => {
            let verb = format!("{operator:?}").to_lowercase();
            Err(Error::invalid(format!("cannot {verb} {} and {}", left.data_type, right.data_type)))
        }
    }
}

pub(crate) fn negate(value: Node, widen: bool) -> Result<Node> {
    let (untyped, stored) = (value.untyped, value.stored);
    let signed = value.data_type.is_unsigned_integer() || (widen && value.data_type.is_integer());
    let value =
        if signed || value.data_type.is_null() { value.cast(&DataType::Int64)? } else { value };
    Ok(Node::fallible_call(vec![value], |args| Ok(numeric::neg(&args.array(0)?)?))?
        .with_untyped(untyped)
        .with_stored(stored))
}

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    let number = || expect(call.name, call.exactly::<1>()?[0].clone(), Family::Number);
    let zero = || literal::number("0");
    Ok(Some(match call.name {
        "abs" => match number()? {
            value if value.data_type.is_floating() => {
                let stored = value.stored;
                on_doubles(value, f64::abs)?.with_stored(stored)
            }
            value if value.data_type.is_unsigned_integer() => value,
            value => {
                let negative = compare(Comparison::Less, value.clone(), zero()?)?;
                Node::case(vec![(negative, negate(value.clone(), false)?)], value)?
            }
        },
        "isnan" => compare(Comparison::Equal, number()?, literal::number("nan")?)?,
        "isinf" => is_in(number()?, [literal::number("inf")?, literal::number("-inf")?])?,
        "isfinite" => {
            let [above, below, nan] = ["inf", "-inf", "nan"].map(literal::number);
            is_in(number()?, [above?, below?, nan?])?.not()?
        }
        "round" => round(call.of(1, &[Family::Number; 2])?)?,
        "mod" => {
            let [left, right] = call.exactly()?;
            arithmetic(Arithmetic::Remainder, left, right, false)?
        }
        "power" | "pow" => on_two_doubles(call.of(2, &[Family::Number; 2])?, f64::powf)?,
        name => {
            let function: fn(f64) -> f64 = match name {
                "floor" => f64::floor,
                "ceil" | "ceiling" => f64::ceil,
                "trunc" => f64::trunc,
                "sign" | "signum" => |value| if value == 0.0 { 0.0 } else { value.signum() },
                "sqrt" => f64::sqrt,
                "exp" => f64::exp,
                "ln" => f64::ln,
                "log" | "log10" => f64::log10,
                "log2" => f64::log2,
                "sin" => f64::sin,
                "cos" => f64::cos,
                "tan" => f64::tan,
                _ => return Ok(None),
            };
            on_doubles(number()?, function)?
        }
    }))
}

/// A single-precision result for a single-precision argument, and otherwise a double.
fn on_doubles(value: Node, function: fn(f64) -> f64) -> Result<Node> {
    let result =
        if value.data_type.is_floating() { value.data_type.clone() } else { DataType::Float64 };
    Node::call(vec![value.cast(&DataType::Float64)?], move |args| {
        let values = args.array(0)?.as_primitive::<Float64Type>().unary::<_, Float64Type>(function);
        convert(&(Arc::new(values) as ArrayRef), &result)
    })
}

fn on_two_doubles(args: Vec<Node>, function: fn(f64, f64) -> f64) -> Result<Node> {
    let args = args.into_iter().map(|arg| arg.cast(&DataType::Float64));
    Node::call(args.collect::<Result<_>>()?, move |args| {
        let (a, b) = (args.array(0)?, args.array(1)?);
        let result: Float64Array =
            binary(a.as_primitive::<Float64Type>(), b.as_primitive::<Float64Type>(), function)?;
        Ok(Arc::new(result))
    })
}

/// Halves go away from zero.
fn round(args: Vec<Node>) -> Result<Node> {
    let value = args[0].clone();
    let places = args
        .get(1)
        .map_or_else(|| literal::number("0"), |places| places.clone().cast(&DataType::Int64))?;
    let known =
        places.as_constant().and_then(|places| places.as_primitive::<Int64Type>().iter().next()?);
    match (value.data_type.clone(), known) {
        (data_type, Some(0..)) if data_type.is_integer() => Ok(value),
        (data_type, Some(places)) if data_type.is_integer() => {
            // Not through a double, which lacks the digits of a large integer.
            let unit = 10i128.pow(places.unsigned_abs().min(30) as u32);
            let nearest = move |value: i128| (value + value.signum() * unit / 2) / unit * unit;
            let wide = value.cast(&DataType::Decimal128(38, 0))?;
            let rounded = Node::call(vec![wide], move |args| {
                let values = args.array(0)?.as_primitive::<Decimal128Type>().unary(nearest);
                Ok(Arc::new(Decimal128Array::with_precision_and_scale(values, 38, 0)?))
            })?;
            rounded.cast(&data_type)
        }
        (DataType::Decimal128(_, scale), Some(places @ 0..)) => {
            value.cast(&DataType::Decimal128(38, places.min(scale.into()) as i8))
        }
        (data_type, _) => {
            let rounded = on_two_doubles(vec![value, places], |value, places| {
                let factor = 10f64.powf(places);
                Some((value * factor).round() / factor)
                    .filter(|rounded| rounded.is_finite())
                    .unwrap_or(value)
            })?;
            if data_type.is_decimal() { Ok(rounded) } else { rounded.cast(&data_type) }
        }
    }
}
