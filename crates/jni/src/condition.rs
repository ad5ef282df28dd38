//! Spark's filters, as `Condition.java` sends them, and the expressions that mean the same.

use std::sync::Arc;

use arrow_array::{ArrayRef, TimestampMicrosecondArray};
use arrow_schema::{DataType, Fields, TimeUnit};
use pennon::{Expr, Operator, Result, col, lit};
use serde::Deserialize;

use crate::{invalid, literals::Literals};

/// A filter on the values that Spark is shown. The JSON reader bounds its depth.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Condition {
    And { terms: Vec<Condition> },
    Or { terms: Vec<Condition> },
    Not { term: Box<Condition> },
    IsNull { path: Vec<String> },
    Compare { path: Vec<String>, how: Comparison, value: Literals },
    In { path: Vec<String>, values: Literals },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Comparison {
    Equal,
    NotEqual,
    Same,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    StartsWith,
    EndsWith,
    Contains,
}

impl Condition {
    /// The same filter on the stored values of a table with these columns.
    pub fn to_expr(&self, columns: &Fields) -> Result<Expr> {
        let junction = |operator, terms: &[Self]| {
            let terms = terms.iter().map(|term| term.to_expr(columns));
            Ok(Expr::Operation(operator, terms.collect::<Result<_>>()?))
        };
        match self {
            Self::And { terms } => junction(Operator::And, terms),
            Self::Or { terms } => junction(Operator::Or, terms),
            Self::Not { term } => Ok(!term.to_expr(columns)?),
            Self::IsNull { path } => Ok(Subject::find(path, columns)?.field.is_null()),
            Self::Compare { path, how, value } => {
                Subject::find(path, columns)?.compare(*how, value)
            }
            Self::In { path, values } => Subject::find(path, columns)?.among(values),
        }
    }
}

/// The field that a condition tests.
struct Subject {
    field: Expr,
    zone: Option<Arc<str>>,
    /// Spark sees nanoseconds rounded down, so each of its values stands for a whole microsecond.
    has_nanoseconds: bool,
}

impl Subject {
    fn find(path: &[String], columns: &Fields) -> Result<Self> {
        let (column, below) = path.split_first().ok_or_else(|| invalid("a path is empty"))?;
        let field = below.iter().fold(col(column), Expr::field);
        let (zone, has_nanoseconds) = match stored_type(path, columns) {
            Some(DataType::Timestamp(unit, zone)) => (zone.clone(), *unit == TimeUnit::Nanosecond),
            _ => (None, false),
        };
        Ok(Self { field, zone, has_nanoseconds })
    }

    fn compare(self, how: Comparison, value: &Literals) -> Result<Expr> {
        use Comparison::*;
        if let Literals::Timestamps { micros } = value
            && let ([Some(micros)], true) = (&micros[..], self.has_nanoseconds)
        {
            return Ok(match how {
                Equal => self.during(*micros),
                NotEqual => !self.during(*micros),
                Same => self.during(*micros).and(!self.field.is_null()),
                Less => self.before(*micros),
                LessOrEqual => self.until_end_of(*micros),
                Greater => !self.until_end_of(*micros),
                GreaterOrEqual => !self.before(*micros),
                StartsWith | EndsWith | Contains => return Err(invalid("a time is not text")),
            });
        }
        let (field, value) = (self.field, lit(value.to_array(self.zone)?));
        Ok(match how {
            Equal => field.eq(value),
            NotEqual => field.not_eq(value),
            Same => Expr::Operation(Operator::Same, vec![field, value]),
            Less => field.lt(value),
            LessOrEqual => field.lt_eq(value),
            Greater => field.gt(value),
            GreaterOrEqual => field.gt_eq(value),
            StartsWith => Expr::call("starts_with", [field, value]),
            EndsWith => Expr::call("ends_with", [field, value]),
            Contains => Expr::call("contains", [field, value]),
        })
    }

    fn among(self, values: &Literals) -> Result<Expr> {
        Ok(match values {
            // Binding merges the ranges into one set, by which statistics can still skip zones.
            Literals::Timestamps { micros } if self.has_nanoseconds => {
                let ranges = micros.iter().flatten().map(|micros| self.during(*micros));
                let unknown = micros.contains(&None).then(Expr::null);
                Expr::Operation(Operator::Or, ranges.chain(unknown).collect())
            }
            _ => self.field.is_in(values.to_array(self.zone)?),
        })
    }

    fn before(&self, micros: i64) -> Expr {
        let time = TimestampMicrosecondArray::from_value(micros, 1);
        let time: ArrayRef = Arc::new(time.with_timezone_opt(self.zone.clone()));
        self.field.clone().lt(lit(time))
    }

    /// Where the sum saturates, it is far beyond what nanoseconds can count.
    fn until_end_of(&self, micros: i64) -> Expr {
        self.before(micros.saturating_add(1))
    }

    fn during(&self, micros: i64) -> Expr {
        (!self.before(micros)).and(self.until_end_of(micros))
    }
}

/// The type of a field's values. `None` if there is no such field, which binding reports.
fn stored_type<'a>(path: &[String], fields: &'a Fields) -> Option<&'a DataType> {
    let (name, below) = path.split_first()?;
    match (fields.find(name)?.1.data_type(), below) {
        (DataType::Dictionary(_, values), []) => Some(values),
        (own, []) => Some(own),
        (DataType::Struct(children), _) => stored_type(below, children),
        _ => None,
    }
}
