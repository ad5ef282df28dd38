//! A syntax tree to typed nodes: names are resolved, and each form of SQL finds its constructor.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use arrow_array::Int64Array;
use arrow_schema::{DataType, IntervalUnit};
use sqlparser::ast::{self, BinaryOperator as Op, Expr as Sql, UnaryOperator};

use crate::{
    ColumnPath, Error, ErrorKind, Result, Scope,
    compare::{self, Comparison, compare},
    evaluate::Args,
    function::{self, Operator, list, math, text, time},
    literal,
    node::Node,
    quoted,
    stored::Stored,
    types,
};

/// Evaluation recurses this deep, on whatever stack it is given.
const MAX_DEPTH: usize = 256;

pub(crate) struct Binder<'a> {
    pub scope: &'a Scope,
    /// Some forms use an operand twice, which nesting would make exponential.
    max_size: usize,
    /// Whether integers are computed in 64 bits rather than in their operands' type.
    widen: bool,
    pub reads_clock: Cell<bool>,
    /// Whether some parts of the tree read columns.
    pub reading: RefCell<HashMap<*const Sql, bool>>,
}

impl<'a> Binder<'a> {
    pub fn new(scope: &'a Scope, text_len: usize, widen: bool) -> Self {
        let (reads_clock, reading) = Default::default();
        Self { scope, max_size: 10_000 + 16 * text_len, widen, reads_clock, reading }
    }

    /// A bare column keeps the type that it is stored in. Anything computed has the type that it
    /// was computed in, even a cast that changes nothing else.
    pub fn bind_root(&self, sql: &Sql, is_assigned: bool) -> Result<Node> {
        let node = if is_assigned { self.against_column(sql, 0) } else { self.bind(sql, 0) }?;
        match (unwrapped(sql), node.as_column()) {
            (Sql::Cast { .. } | Sql::Function(_), Some(path))
                if *path.resolve(self.scope)?.1.data_type() != node.data_type =>
            {
                Node::call(vec![node], |args| args.array(0))
            }
            _ => Ok(node),
        }
    }

    pub fn bind(&self, sql: &Sql, depth: usize) -> Result<Node> {
        let too_deep =
            || Error::invalid(format!("it is nested too deeply; the limit is {MAX_DEPTH} levels"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let node = self.form(unwrapped(sql), depth + 1)?;
        if node.depth > MAX_DEPTH || node.size > self.max_size { Err(too_deep()) } else { Ok(node) }
    }

    fn form(&self, sql: &Sql, depth: usize) -> Result<Node> {
        let bind = |sql: &Sql| self.bind(sql, depth);
        match sql {
            Sql::Identifier(name) => self.name(name),
            Sql::CompoundIdentifier(names) => names[1..]
                .iter()
                .try_fold(self.name(&names[0])?, |node, name| self.field(node, &name.value)),
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, depth)
            }
            Sql::Value(value) => value_of(&value.value),
            Sql::TypedString(typed) => {
                typed_literal(value_of(&typed.value.value)?, &typed.data_type)
            }
            Sql::Interval(interval) => interval_of(interval),
            Sql::Array(array) => list::make(array.elem.iter().map(bind).collect::<Result<_>>()?),
            Sql::UnaryOp { op, expr } => self.unary(op, expr, depth),
            Sql::BinaryOp { op: op @ (Op::And | Op::Or), .. } => Node::junction(
                *op == Op::And,
                chain(sql, op).into_iter().map(bind).collect::<Result<_>>()?,
            ),
            Sql::BinaryOp { left, op, right } if is_comparison(op) => {
                let (left, right) = self.sides(left, right, depth)?;
                self.binary(left, op, right)
            }
            Sql::BinaryOp { left, op, right } => self.binary(bind(left)?, op, bind(right)?),
            Sql::Cast { kind, expr, data_type, format: None } => match kind {
                ast::CastKind::Cast | ast::CastKind::DoubleColon => {
                    bind(expr)?.cast(&type_of(data_type)?)
                }
                _ => bind(expr)?.try_cast(&type_of(data_type)?),
            },
            Sql::Case { operand, conditions, else_result, .. } => {
                let values = || conditions.iter().map(|branch| &branch.condition);
                let operand = operand.as_deref().map(|it| self.subject(it, values(), depth));
                let operand = operand.transpose()?;
                let branches = conditions.iter().map(|branch| {
                    let when = match &operand {
                        Some(operand) => {
                            let value = self.against(operand, &branch.condition, depth)?;
                            compare(Comparison::Equal, operand.clone(), value)?
                        }
                        None => bind(&branch.condition)?,
                    };
                    Ok((when, bind(&branch.result)?))
                });
                let otherwise = else_result.as_deref().map_or_else(|| Ok(Node::null()), bind)?;
                Node::case(branches.collect::<Result<_>>()?, otherwise)
            }
            Sql::Function(call) => self.call(call, depth),
            _ => self.test(sql, depth),
        }
    }

    fn test(&self, sql: &Sql, depth: usize) -> Result<Node> {
        let bind = |sql: &Sql| self.bind(sql, depth);
        match sql {
            Sql::IsNull(value) | Sql::IsUnknown(value) => bind(value)?.is_null(),
            Sql::IsNotNull(value) | Sql::IsNotUnknown(value) => bind(value)?.is_null()?.not(),
            Sql::IsTrue(value) => bind(value)?.is_true(),
            Sql::IsNotTrue(value) => bind(value)?.is_true()?.not(),
            Sql::IsFalse(value) => bind(value)?.not()?.is_true(),
            Sql::IsNotFalse(value) => bind(value)?.not()?.is_true()?.not(),
            Sql::IsNotDistinctFrom(left, right) | Sql::IsDistinctFrom(left, right) => {
                let (left, right) = self.sides(left, right, depth)?;
                compare::same(left, right)?.not_if(matches!(sql, Sql::IsDistinctFrom(..)))
            }
            Sql::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                let value = self.subject(expr, list, depth)?;
                let items = list.iter().map(|item| self.against(&value, item, depth));
                compare::is_in(value.clone(), items)?.not_if(*negated)
            }
            Sql::Between { expr, negated, low, high } => {
                let value = self.subject(expr, [&**low, &**high], depth)?;
                let bound = |sql: &Sql| self.against(&value, sql, depth);
                let below = compare(Comparison::Less, value.clone(), bound(low)?)?;
                let above = compare(Comparison::Greater, value.clone(), bound(high)?)?;
                Node::junction(false, vec![below, above])?.not_if(!negated)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map(bind).transpose()?;
                let any_case = matches!(sql, Sql::ILike { .. });
                let (value, pattern) = self.sides(expr, pattern, depth)?;
                text::like(value, pattern, escape, any_case)?.not_if(*negated)
            }
            Sql::RLike { negated, expr, pattern, .. } => {
                let (value, pattern) = self.sides(expr, pattern, depth)?;
                function::call("regexp_like", vec![value, pattern])?.not_if(*negated)
            }
            _ => self.keyword_call(sql, depth),
        }
    }

    /// The functions that SQL gives a syntax of their own.
    fn keyword_call(&self, sql: &Sql, depth: usize) -> Result<Node> {
        use ast::{CeilFloorKind::DateTimeField, DateTimeField::NoDateTime, TrimWhereField};
        let bind = |sql: &Sql| self.bind(sql, depth);
        let (name, args) = match sql {
            Sql::Extract { field, expr, .. } => (
                "date_part",
                vec![literal::string(field.to_string().trim_matches('\'')), bind(expr)?],
            ),
            Sql::Ceil { expr, field: DateTimeField(NoDateTime) } => ("ceil", vec![bind(expr)?]),
            Sql::Floor { expr, field: DateTimeField(NoDateTime) } => ("floor", vec![bind(expr)?]),
            Sql::Position { expr, r#in } => ("strpos", vec![bind(r#in)?, bind(expr)?]),
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let first = || Ok(Node::constant(Int64Array::from_value(1, 1)));
                let mut args =
                    vec![bind(expr)?, substring_from.as_deref().map_or_else(first, bind)?];
                args.extend(substring_for.as_deref().map(bind).transpose()?);
                ("substr", args)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let args = [&**expr]
                    .into_iter()
                    .chain(trim_what.as_deref())
                    .chain(trim_characters.iter().flatten());
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                (name, args.map(bind).collect::<Result<_>>()?)
            }
            _ => return Err(Error::unsupported("this form of SQL")),
        };
        function::call(name, args)
    }

    fn call(&self, call: &ast::Function, depth: usize) -> Result<Node> {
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
        let (args, mut bound) = (args.collect::<Result<Vec<_>>>()?, Vec::new());
        if let [subject, other, ..] = args[..]
            && quoted::compares(&name)
        {
            bound.extend(<[Node; 2]>::from(self.sides(subject, other, depth)?));
        }
        for arg in &args[bound.len()..] {
            bound.push(self.bind(arg, depth)?);
        }
        self.function(&name, bound)
    }

    fn function(&self, name: &str, args: Vec<Node>) -> Result<Node> {
        let Some(time) = time::clock(name, &args, self.scope.now)? else {
            return function::call(name, args);
        };
        self.reads_clock.set(true);
        Ok(time)
    }

    fn name(&self, name: &ast::Ident) -> Result<Node> {
        let error = match ColumnPath::column(&name.value).resolve(self.scope) {
            Ok((path, field)) => return Ok(Node::column(path, &field)),
            Err(error) => error,
        };
        match (name.quote_style, name.value.to_ascii_lowercase().as_str()) {
            (None, clock @ ("current_date" | "current_timestamp")) => {
                self.function(clock, Vec::new())
            }
            (Some('"'), _) => Err(Error::new(
                ErrorKind::UnknownColumn,
                format!("{error} (text goes in single quotes)"),
            )),
            _ => Err(error),
        }
    }

    fn field(&self, parent: Node, name: &str) -> Result<Node> {
        if let (Stored::Blob, Some(sizes)) = (parent.stored, self.scope.blob_sizes.clone())
            && name.eq_ignore_ascii_case("size")
        {
            let measure = move |args: &Args| sizes.0(&args.array(0)?).map_err(Error::evaluation);
            return Node::fallible_call(vec![parent], measure);
        }
        match parent.as_column() {
            Some(path) => {
                let (path, field) = path.clone().child(name).resolve(self.scope)?;
                Ok(Node::column(path, &field))
            }
            None => list::field(parent, name),
        }
    }

    fn access(&self, root: &Sql, steps: &[ast::AccessExpr], depth: usize) -> Result<Node> {
        steps.iter().try_fold(self.bind(root, depth)?, |node, step| match step {
            ast::AccessExpr::Dot(Sql::Identifier(name)) => self.field(node, &name.value),
            ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                let index = self.bind(index, depth)?;
                match (&node.data_type, literal::text_of(&index)) {
                    (DataType::Struct(_), Some(name)) => self.field(node, name),
                    _ => list::element(node, index),
                }
            }
            _ => Err(Error::unsupported("this kind of subscript")),
        })
    }

    fn unary(&self, op: &UnaryOperator, operand: &Sql, depth: usize) -> Result<Node> {
        match (op, operand) {
            (
                UnaryOperator::Minus,
                Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }),
            ) => literal::number(&format!("-{digits}")),
            (UnaryOperator::Minus, _) => math::negate(self.bind(operand, depth)?, self.widen),
            (UnaryOperator::Plus, _) => self.bind(operand, depth),
            (UnaryOperator::Not, _) => self.bind(operand, depth)?.not(),
            _ => Err(Error::unsupported(format!("the operator {op}"))),
        }
    }

    fn binary(&self, left: Node, op: &Op, right: Node) -> Result<Node> {
        let operator = match op {
            Op::Eq => return compare(Comparison::Equal, left, right),
            Op::NotEq => return compare(Comparison::Equal, left, right)?.not(),
            Op::Lt => return compare(Comparison::Less, left, right),
            Op::GtEq => return compare(Comparison::Less, left, right)?.not(),
            Op::Gt => return compare(Comparison::Greater, left, right),
            Op::LtEq => return compare(Comparison::Greater, left, right)?.not(),
            Op::Spaceship => return compare::same(left, right),
            Op::StringConcat => return text::join(vec![left, right], false),
            Op::PGRegexMatch => return function::call("regexp_like", vec![left, right]),
            Op::Plus => Operator::Add,
            Op::Minus => Operator::Subtract,
            Op::Multiply => Operator::Multiply,
            Op::Divide => Operator::Divide,
            Op::Modulo => Operator::Remainder,
            _ => return Err(Error::unsupported(format!("the operator {op}"))),
        };
        math::arithmetic(operator, left, right, self.widen)
    }
}

fn is_comparison(op: &Op) -> bool {
    use Op::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | PGRegexMatch)
}

pub(crate) fn unwrapped(mut sql: &Sql) -> &Sql {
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

fn value_of(value: &ast::Value) -> Result<Node> {
    match value {
        ast::Value::Number(digits, _) => literal::number(digits),
        ast::Value::SingleQuotedString(text) => Ok(literal::string(text)),
        ast::Value::HexStringLiteral(digits) => literal::hexadecimal(digits),
        ast::Value::Boolean(value) => Ok(Node::boolean(Some(*value))),
        ast::Value::Null => Ok(Node::null()),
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
fn typed_literal(value: Node, sql_type: &ast::DataType) -> Result<Node> {
    let data_type = type_of(sql_type)?;
    match (&data_type, literal::text_of(&value)) {
        (DataType::Timestamp(_, zone), Some(text)) => literal::timestamp(text, zone.is_some()),
        (DataType::Time64(_), Some(text)) => literal::time(text),
        (_, Some(text)) if sql_type == &ast::DataType::Decimal(ast::ExactNumberInfo::None) => {
            Ok(literal::number(text)?.with_untyped(false))
        }
        _ => value.cast(&data_type),
    }
}

fn interval_of(interval: &ast::Interval) -> Result<Node> {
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
    literal::string(format!("{amount} {unit}").trim())
        .cast(&DataType::Interval(IntervalUnit::MonthDayNano))
}
