//! The parser's syntax tree as an [`Expr`]. Each form of SQL finds its operator or function.

use arrow_schema::{DataType, IntervalUnit};
use sqlparser::ast::{self, BinaryOperator as Op, Expr as Sql, UnaryOperator};

use crate::{
    Error, Expr, Literal, Operator, Result, col, lit, literal,
    node::{MAX_DEPTH, Node, too_deep},
    types,
};

pub(crate) fn convert(sql: &Sql, depth: usize) -> Result<Expr> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    let (shape, operands) = shape_of(unwrapped(sql))?;
    let mut args = Vec::with_capacity(operands.len());
    for operand in operands {
        args.push(convert(operand, depth + 1)?);
    }
    shape(args)
}

/// What makes an expression of its operands, and those. Keeping the two apart keeps the frames of
/// the recursion small.
type Shape<'a> = (Box<dyn FnOnce(Vec<Expr>) -> Result<Expr> + 'a>, Vec<&'a Sql>);

fn shape<'a>(
    operands: impl IntoIterator<Item = &'a Sql>,
    make: impl FnOnce(Vec<Expr>) -> Expr + 'a,
) -> Result<Shape<'a>> {
    Ok((Box::new(|args| Ok(make(args))), operands.into_iter().collect()))
}

fn leaf<'a>(expr: Expr) -> Result<Shape<'a>> {
    shape([], |_| expr)
}

fn unary<'a>(operand: &'a Sql, make: impl FnOnce(Expr) -> Expr + 'a) -> Result<Shape<'a>> {
    shape([operand], |mut args| make(args.remove(0)))
}

fn operation<'a>(
    operator: Operator,
    negated: bool,
    operands: impl IntoIterator<Item = &'a Sql>,
) -> Result<Shape<'a>> {
    shape(operands, move |args| not_if(negated, Expr::Operation(operator, args)))
}

fn function<'a>(name: &'a str, args: impl IntoIterator<Item = &'a Sql>) -> Result<Shape<'a>> {
    shape(args, |args| Expr::Call(name.into(), args))
}

fn not_if(negated: bool, expr: Expr) -> Expr {
    if negated { !expr } else { expr }
}

fn shape_of(sql: &Sql) -> Result<Shape<'_>> {
    match sql {
        Sql::Identifier(name) => leaf(word(name)),
        Sql::CompoundIdentifier(names) => {
            leaf(names[1..].iter().fold(col(&names[0].value), |of, name| of.field(&name.value)))
        }
        Sql::CompoundFieldAccess { root, access_chain } => access(root, access_chain),
        Sql::Value(value) => leaf(value_of(&value.value)?),
        Sql::TypedString(typed) => {
            leaf(typed_literal(value_of(&typed.value.value)?, &typed.data_type)?)
        }
        Sql::Interval(interval) => leaf(interval_of(interval)?),
        Sql::Array(array) => function("make_array", &array.elem),
        Sql::UnaryOp { op, expr } => match (op, &**expr) {
            (UnaryOperator::Minus, Sql::Value(value))
                if let ast::Value::Number(digits, _) = &value.value =>
            {
                leaf(lit(Literal::Number(format!("-{digits}"))))
            }
            (UnaryOperator::Minus, operand) => operation(Operator::Negate, false, [operand]),
            (UnaryOperator::Plus, operand) => unary(operand, as_name),
            (UnaryOperator::Not, operand) => operation(Operator::Not, false, [operand]),
            _ => Err(Error::unsupported(format!("the operator {op}"))),
        },
        Sql::BinaryOp { op: op @ (Op::And | Op::Or), .. } => {
            operation(operator_of(op)?, false, chain(sql, op))
        }
        Sql::BinaryOp { left, op: Op::PGRegexMatch, right } => {
            function("regexp_like", [&**left, right])
        }
        Sql::BinaryOp { left, op, right } => operation(operator_of(op)?, false, [&**left, right]),
        Sql::Cast { kind, expr, data_type, format: None } => {
            let or_null = !matches!(kind, ast::CastKind::Cast | ast::CastKind::DoubleColon);
            let to = type_of(data_type)?;
            unary(expr, move |value| Expr::Cast { value: Box::new(value), to, or_null })
        }
        Sql::Case { operand, conditions, else_result, .. } => {
            let branches = conditions.iter().flat_map(|branch| [&branch.condition, &branch.result]);
            let parts =
                operand.as_deref().into_iter().chain(branches).chain(else_result.as_deref());
            shape(parts, |mut args| {
                args.extend(else_result.is_none().then(Expr::null));
                Expr::Operation(
                    if operand.is_some() { Operator::CaseOf } else { Operator::Case },
                    args,
                )
            })
        }
        Sql::Function(call) => named_call(call),
        _ => test(sql),
    }
}

fn test(sql: &Sql) -> Result<Shape<'_>> {
    use Operator::*;
    let is_false = |value: Expr| Expr::Operation(IsTrue, vec![!value]);
    match sql {
        Sql::IsNull(value) | Sql::IsUnknown(value) => operation(IsNull, false, [&**value]),
        Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => operation(IsNull, true, [&**value]),
        Sql::IsTrue(value) => operation(IsTrue, false, [&**value]),
        Sql::IsNotTrue(value) => operation(IsTrue, true, [&**value]),
        Sql::IsFalse(value) => unary(value, is_false),
        Sql::IsNotFalse(value) => unary(value, move |value| !is_false(value)),
        Sql::IsNotDistinctFrom(left, right) => operation(Same, false, [&**left, right]),
        Sql::IsDistinctFrom(left, right) => operation(Same, true, [&**left, right]),
        Sql::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
            operation(In, *negated, [&**expr].into_iter().chain(list))
        }
        Sql::Between { expr, negated, low, high } => {
            operation(Between, *negated, [&**expr, low, high])
        }
        Sql::Like { negated, any: false, expr, pattern, escape_char }
        | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
            let operator = if matches!(sql, Sql::Like { .. }) { Like } else { ILike };
            let operands = [&**expr, pattern].into_iter().chain(escape_char.as_deref());
            operation(operator, *negated, operands)
        }
        Sql::RLike { negated, expr, pattern, .. } => shape([&**expr, pattern], |args| {
            not_if(*negated, Expr::Call("regexp_like".into(), args))
        }),
        _ => keyword_call(sql),
    }
}

/// The functions that SQL gives a syntax of their own.
fn keyword_call(sql: &Sql) -> Result<Shape<'_>> {
    use ast::{CeilFloorKind::DateTimeField, DateTimeField::NoDateTime, TrimWhereField};
    match sql {
        Sql::Extract { field, expr, .. } => unary(expr, move |time| {
            Expr::call("date_part", [lit(field.to_string().trim_matches('\'')), time])
        }),
        Sql::Ceil { expr, field: DateTimeField(NoDateTime) } => function("ceil", [&**expr]),
        Sql::Floor { expr, field: DateTimeField(NoDateTime) } => function("floor", [&**expr]),
        Sql::Position { expr, r#in } => {
            shape([&**r#in, expr], |args| Expr::call("strpos", args.into_iter().map(as_name)))
        }
        Sql::Substring { expr, substring_from: from, substring_for: length, .. } => shape(
            [&**expr].into_iter().chain(from.as_deref()).chain(length.as_deref()),
            |mut args| {
                args.splice(1..1, from.is_none().then(|| lit(1)));
                Expr::call("substr", args)
            },
        ),
        Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                _ => "trim",
            };
            let characters =
                trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
            function(name, [&**expr].into_iter().chain(characters))
        }
        _ => Err(Error::unsupported("this form of SQL")),
    }
}

fn named_call(call: &ast::Function) -> Result<Shape<'_>> {
    use ast::{FunctionArg::Unnamed, FunctionArgExpr, FunctionArguments};
    let name = call.name.to_string().to_ascii_lowercase();
    let odd = || Error::unsupported(format!("this way of calling {name}"));
    let plain = call.over.is_none() && call.filter.is_none() && call.within_group.is_empty();
    let args = match &call.args {
        FunctionArguments::None => &[][..],
        FunctionArguments::List(list)
            if plain && list.clauses.is_empty() && list.duplicate_treatment.is_none() =>
        {
            &list.args
        }
        _ => return Err(odd()),
    };
    let args = args.iter().map(|arg| match arg {
        Unnamed(FunctionArgExpr::Expr(arg)) => Ok(arg),
        _ => Err(odd()),
    });
    shape(args.collect::<Result<Vec<_>>>()?, |args| Expr::Call(name, args))
}

fn word(name: &ast::Ident) -> Expr {
    let is_clock =
        ["current_date", "current_timestamp"].iter().any(|it| name.value.eq_ignore_ascii_case(it));
    match name.quote_style {
        Some('"') => Expr::Word { text: name.value.clone(), quoted: true },
        None if is_clock => Expr::Word { text: name.value.clone(), quoted: false },
        _ => col(&name.value),
    }
}

/// `expr` where a word in double quotes cannot be text.
fn as_name(expr: Expr) -> Expr {
    if let Expr::Word { text, quoted: true } = expr { col(text) } else { expr }
}

fn access<'a>(root: &'a Sql, steps: &'a [ast::AccessExpr]) -> Result<Shape<'a>> {
    use ast::{AccessExpr, Subscript};
    if steps.len() > MAX_DEPTH {
        return Err(too_deep());
    }
    let indices = steps.iter().filter_map(|step| match step {
        AccessExpr::Subscript(Subscript::Index { index }) => Some(index),
        _ => None,
    });
    let make = move |mut args: Vec<Expr>| {
        let (root, mut indices) = (as_name(args.remove(0)), args.into_iter());
        steps.iter().try_fold(root, |of, step| match step {
            AccessExpr::Dot(Sql::Identifier(name)) => Ok(of.field(&name.value)),
            AccessExpr::Subscript(Subscript::Index { .. }) => {
                let operands = [of].into_iter().chain(indices.next());
                Ok(Expr::Operation(Operator::Subscript, operands.collect()))
            }
            _ => Err(Error::unsupported("this kind of subscript")),
        })
    };
    // Each step is a level, so chains within chains could otherwise nest without bound.
    let bounded = |expr: Expr| {
        let mut spine = std::iter::successors(Some(&expr), |it| it.children().first());
        if spine.nth(MAX_DEPTH).is_some() { Err(too_deep()) } else { Ok(expr) }
    };
    Ok((
        Box::new(move |args| make(args).and_then(bounded)),
        [root].into_iter().chain(indices).collect(),
    ))
}

fn operator_of(op: &Op) -> Result<Operator> {
    Ok(match op {
        Op::And => Operator::And,
        Op::Or => Operator::Or,
        Op::Eq => Operator::Equal,
        Op::NotEq => Operator::NotEqual,
        Op::Lt => Operator::Less,
        Op::LtEq => Operator::LessOrEqual,
        Op::Gt => Operator::Greater,
        Op::GtEq => Operator::GreaterOrEqual,
        Op::Spaceship => Operator::Same,
        Op::StringConcat => Operator::Concat,
        Op::Plus => Operator::Add,
        Op::Minus => Operator::Subtract,
        Op::Multiply => Operator::Multiply,
        Op::Divide => Operator::Divide,
        Op::Modulo => Operator::Remainder,
        _ => return Err(Error::unsupported(format!("the operator {op}"))),
    })
}

fn unwrapped(mut sql: &Sql) -> &Sql {
    while let Sql::Nested(inner) = sql {
        sql = inner;
    }
    sql
}

/// The operands of a run of one operator, however it is bracketed, in order.
fn chain<'a>(sql: &'a Sql, wanted: &Op) -> Vec<&'a Sql> {
    let (mut operands, mut pending) = (Vec::new(), vec![sql]);
    while let Some(sql) = pending.pop() {
        match unwrapped(sql) {
            Sql::BinaryOp { left, op, right } if op == wanted => {
                pending.extend([&**right, &**left])
            }
            operand => operands.push(operand),
        }
    }
    operands
}

/// The literal that a constant node is.
fn typed(constant: Node) -> Expr {
    constant.as_constant().map_or_else(Expr::null, |value| lit(value.clone()))
}

fn value_of(value: &ast::Value) -> Result<Expr> {
    match value {
        ast::Value::Number(digits, _) => Ok(lit(Literal::Number(digits.clone()))),
        ast::Value::SingleQuotedString(text) => Ok(lit(text.as_str())),
        ast::Value::HexStringLiteral(digits) => literal::hexadecimal(digits).map(typed),
        ast::Value::Boolean(value) => Ok(lit(*value)),
        ast::Value::Null => Ok(Expr::null()),
        _ => Err(Error::unsupported("this kind of literal")),
    }
}

fn type_of(sql: &ast::DataType) -> Result<DataType> {
    match sql {
        ast::DataType::Array(_) => Err(Error::unsupported("a cast to a list")),
        other => types::named(&other.to_string()),
    }
}

/// `DATE '2024-01-31'` and its like. Times keep every digit given.
fn typed_literal(value: Expr, sql_type: &ast::DataType) -> Result<Expr> {
    let data_type = type_of(sql_type)?;
    let Expr::Literal(Literal::Text(text)) = &value else { return Ok(value.cast(data_type)) };
    match &data_type {
        DataType::Timestamp(_, zone) => literal::timestamp(text, zone.is_some()).map(typed),
        DataType::Time64(_) => literal::time(text).map(typed),
        _ if sql_type == &ast::DataType::Decimal(ast::ExactNumberInfo::None) => {
            literal::number(text).map(typed)
        }
        _ => Ok(value.cast(data_type)),
    }
}

fn interval_of(interval: &ast::Interval) -> Result<Expr> {
    use ast::Value::{Number, SingleQuotedString};
    let (
        Sql::Value(ast::ValueWithSpan {
            value: Number(amount, _) | SingleQuotedString(amount),
            ..
        }),
        None,
    ) = (&*interval.value, &interval.last_field)
    else {
        return Err(Error::unsupported(
            "an interval other than INTERVAL '2 days' or INTERVAL 2 DAY",
        ));
    };
    let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    Ok(lit(format!("{amount} {unit}").trim()).cast(DataType::Interval(IntervalUnit::MonthDayNano)))
}
