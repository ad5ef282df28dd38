//! A condition as an index sees it: tests of single columns, joined by AND and OR.
//!
//! A clause is of the rows for which the condition is true, or of those for which it is false. So
//! NOT only swaps the two, and a row for which the condition is null is in neither.

use std::fmt;

use arrow_array::{Array, cast::AsArray};

use crate::{
    ColumnPath, Values,
    node::{Kind, Node},
};

/// Some rows, by what is true of them.
#[derive(Debug, Clone)]
pub enum Clause {
    All(Vec<Clause>),
    Any(Vec<Clause>),
    Test(ColumnPath, Test),
    /// Only evaluating the condition can tell.
    Unknown,
}

/// What is asked of a column. A null passes only the first.
#[derive(Debug, Clone)]
pub enum Test {
    IsNull,
    In(Values),
    /// It is a list with one of these in it.
    HasAny(Values),
    /// It is a list with none of these in it.
    HasNone(Values),
    /// It is text that has this in it, perhaps in another case.
    Contains(String),
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IsNull => f.write_str("is null"),
            Self::In(values) => write!(f, "is in {values}"),
            Self::HasAny(values) => write!(f, "has an item in {values}"),
            Self::HasNone(values) => write!(f, "has no item in {values}"),
            Self::Contains(text) => write!(f, "contains {text:?}"),
        }
    }
}

impl Clause {
    /// The rows for which `node` comes to `wanted`.
    pub(crate) fn of(wanted: bool, node: &Node) -> Self {
        let test = |operand: &Node, test| {
            operand.as_column().map_or(Self::Unknown, |path| Self::Test(path.clone(), test))
        };
        match &node.kind {
            Kind::Constant(value) => {
                let holds = value.is_valid(0) && value.as_boolean().value(0) == wanted;
                Self::joined(holds, Vec::new())
            }
            Kind::Junction { all, terms } => {
                Self::joined(*all == wanted, terms.iter().map(|it| Self::of(wanted, it)).collect())
            }
            Kind::Not(operand) => Self::of(!wanted, operand),
            Kind::IsNull(operand) if wanted => test(operand, Test::IsNull),
            Kind::IsNull(operand) => test(operand, Test::In(Values::all())),
            Kind::InSet(operand, set) => {
                let set = if wanted { set.clone() } else { set.clone().complement() };
                test(operand, Test::In(Values::new(set, &operand.data_type)))
            }
            Kind::Call { .. } if let Some(clauses) = &node.clauses => {
                clauses[usize::from(wanted)].clone()
            }
            _ => Self::Unknown,
        }
    }

    pub(crate) fn joined(all: bool, terms: Vec<Self>) -> Self {
        if all { Self::All(terms) } else { Self::Any(terms) }
    }
}
