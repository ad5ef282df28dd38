//! A tree as SQL that means the same.

use std::fmt::{self, Display, Formatter, Write};

use arrow_array::{Array, ArrayRef, StringArray, cast::AsArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use sqlparser::keywords::ALL_KEYWORDS;

use crate::{
    Expr, Literal, Operator, SqlOrExpr,
    cast::convert,
    lit, quote_name, quote_string,
    set::{byte_keys, integer_keys},
    types::{self, Family},
};

impl Display for SqlOrExpr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sql(text) => f.write_str(text),
            Self::Expr(tree) => tree.fmt(f),
        }
    }
}

/// The start of what `whole` prints, and whether that is all of it. The rest is never worked out.
pub fn beginning(whole: impl Display, most_bytes: usize) -> (String, bool) {
    struct Bounded(String, usize);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fitting = text.floor_char_boundary(self.1 - self.0.len());
            self.0.push_str(&text[..fitting]);
            if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut out = Bounded(String::new(), most_bytes);
    let is_whole = write!(out, "{whole}").is_ok();
    (out.0, is_whole)
}

/// An operand, in brackets if it has operators of its own.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Expr::Operation(..) | Expr::InArray(..) => write!(f, "({})", self.0),
            other => other.fmt(f),
        }
    }
}

fn join(f: &mut Formatter, items: impl Iterator<Item = impl Display>, by: &str) -> fmt::Result {
    items.enumerate().try_for_each(|(at, it)| write!(f, "{}{it}", if at > 0 { by } else { "" }))
}

/// A name, in backticks unless it is a plain word that can open no other form.
fn name(text: &str) -> String {
    const HARMLESS: [&str; 9] =
        ["ID", "NAME", "KEY", "VALUE", "TEXT", "TYPE", "SIZE", "SOURCE", "TARGET"];
    let upper = text.to_ascii_uppercase();
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_keyword = !HARMLESS.contains(&&*upper) && ALL_KEYWORDS.binary_search(&&*upper).is_ok();
    if is_plain && !is_keyword { text.into() } else { quote_name(text) }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(path) => join(f, path.parts().iter().map(|part| name(part)), "."),
            Self::Word { text, quoted: true } => write!(f, "\"{}\"", text.replace('"', "\"\"")),
            Self::Word { text, quoted: false } => f.write_str(text),
            Self::Literal(Literal::Number(digits)) => f.write_str(digits),
            Self::Literal(Literal::Text(text)) => f.write_str(&quote_string(text)),
            Self::Literal(Literal::Typed(value)) => typed(f, value),
            Self::Operation(operator, operands) => operation(f, *operator, operands),
            Self::Call(function, args) => call(f, function, args),
            Self::Field(parent, field) => write!(f, "({parent}).{}", name(field)),
            Self::Cast { value, to, or_null } => match (types::sql_name(to), or_null) {
                (Some(to), false) => write!(f, "CAST({value} AS {to})"),
                (Some(to), true) => write!(f, "TRY_CAST({value} AS {to})"),
                (None, false) => write!(f, "arrow_cast({value}, {})", lit(to.to_string())),
                (None, true) => write!(f, "arrow_try_cast({value}, {})", lit(to.to_string())),
            },
            Self::InArray(value, items) if items.is_empty() => {
                operation(f, Operator::In, std::slice::from_ref(value))
            }
            Self::InArray(value, items) => {
                write!(f, "{} IN (", Operand(value))?;
                join(f, (0..items.len()).map(|at| compared(items.slice(at, 1))), ", ")?;
                f.write_char(')')
            }
        }
    }
}

fn call(f: &mut Formatter, function: &str, args: &[Expr]) -> fmt::Result {
    write!(f, "{function}(")?;
    join(f, args.iter(), ", ")?;
    f.write_char(')')
}

fn operation(f: &mut Formatter, operator: Operator, operands: &[Expr]) -> fmt::Result {
    use Operator::*;
    let word = operator.name().to_ascii_uppercase();
    match (operator, operands) {
        (And, []) => f.write_str("TRUE"),
        (Or, []) | (In, [_]) => f.write_str("FALSE"),
        (And | Or, terms) => join(f, terms.iter().map(Operand), &format!(" {word} ")),
        (Not, [value]) => write!(f, "NOT {}", Operand(value)),
        (Negate, [value]) => write!(f, "-({value})"),
        (IsNull | IsTrue, [value]) => write!(f, "{} {}", Operand(value), word.replace('_', " ")),
        (In, [value, items @ ..]) => {
            write!(f, "{} IN ", Operand(value))?;
            call(f, "", items)
        }
        (Between, [value, low, high]) => {
            write!(f, "{} BETWEEN {} AND {}", Operand(value), Operand(low), Operand(high))
        }
        (Like | ILike, [value, pattern, escape]) => {
            write!(f, "{} {word} {} ESCAPE {escape}", Operand(value), Operand(pattern))
        }
        (Subscript, [value, index]) => write!(f, "({value})[{index}]"),
        (Case, [otherwise]) | (CaseOf, [_, otherwise]) => Operand(otherwise).fmt(f),
        (Case, [branches @ .., otherwise]) => case(f, "", branches, otherwise),
        (CaseOf, [value, branches @ .., otherwise]) => {
            case(f, format_args!(" ({value})"), branches, otherwise)
        }
        (_, [left, right]) => write!(f, "{} {word} {}", Operand(left), Operand(right)),
        _ => call(f, operator.name(), operands),
    }
}

fn case(f: &mut Formatter, of: impl Display, branches: &[Expr], otherwise: &Expr) -> fmt::Result {
    write!(f, "CASE{of}")?;
    for (keyword, part) in ["WHEN", "THEN"].iter().cycle().zip(branches) {
        write!(f, " {keyword} {part}")?;
    }
    write!(f, " ELSE {otherwise} END")
}

/// An item of an `IN` list. Integers and text are compared by value, and need no type.
fn compared(item: ArrayRef) -> Expr {
    match (item.data_type(), array_value_to_string(&item, 0)) {
        _ if item.logical_null_count() > 0 => Expr::null(),
        (integer, Ok(digits)) if integer.is_integer() => lit(Literal::Number(digits)),
        (text, Ok(value)) if text.is_string() => lit(value),
        _ => lit(item),
    }
}

/// A value as its text where that reads back as the same, and else as the count that stores it.
fn typed(f: &mut Formatter, value: &ArrayRef) -> fmt::Result {
    let plain = convert(value, &types::plain(value.data_type()));
    let Some(value) = plain.ok().filter(|value| value.len() == 1) else {
        return write!(f, "<{} values of {}>", value.len(), value.data_type());
    };
    let (own, text) = (value.data_type(), array_value_to_string(&value, 0).unwrap_or_default());
    let reads_back = || {
        let text: ArrayRef = std::sync::Arc::new(StringArray::from(vec![&*text]));
        convert(&text, own).is_ok_and(|read| *read == *value)
    };
    match (Family::of(own), byte_keys(&value), integer_keys(&value)) {
        _ if own.is_null() => f.write_str("NULL"),
        _ if value.is_null(0) => Expr::null().cast(own.clone()).fmt(f),
        (Family::Boolean, ..) => f.write_str(&text.to_ascii_uppercase()),
        (Family::Binary, ..) if *own == DataType::Binary => write!(f, "X'{text}'"),
        (Family::Binary, Some(bytes), _) => lit(bytes[0]).cast(own.clone()).fmt(f),
        (Family::List, ..) => {
            let list = types::list_of(types::item(own).cloned().unwrap_or(DataType::Null));
            let items = convert(&value, &list).map_err(|_| fmt::Error)?.as_list::<i32>().value(0);
            let items = (0..items.len()).map(|at| lit(items.slice(at, 1)));
            Expr::call("make_array", items).fmt(f)
        }
        (Family::Instant | Family::TimeOfDay | Family::Span, _, Some(counts)) if !reads_back() => {
            let is_wide = own.primitive_width() == Some(8);
            let count =
                lit(counts[0]).cast(if is_wide { DataType::Int64 } else { DataType::Int32 });
            count.cast(own.clone()).fmt(f)
        }
        _ => lit(text).cast(own.clone()).fmt(f),
    }
}
