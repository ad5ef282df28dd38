//! Expressions as values: the tree that SQL is parsed into, and that callers build and inspect.
//!
//! A tree knows no schema. Names and types are checked when it is bound to one.

use std::{ops, sync::Arc};

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, Float32Array, Float64Array, NullArray};
use arrow_schema::DataType;

use crate::ColumnPath;

/// An expression. It prints as SQL, and [`Expr::parse`] reads that.
///
/// ```
/// use pennon_expr::{Expr, col, lit};
///
/// let light = col("grams").lt(lit(100)).and(Expr::call("starts_with", [col("name"), lit("W")]));
/// assert_eq!(light.to_string(), "(grams < 100) AND starts_with(name, 'W')");
/// assert_eq!(Expr::parse(&light.to_string()).unwrap(), light);
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Expr {
    /// A column or a nested field.
    Column(ColumnPath),
    /// A word of SQL whose meaning depends on the table's columns: one in double quotes, or a bare
    /// `current_date` or `current_timestamp`.
    Word {
        text: String,
        quoted: bool,
    },
    Literal(Literal),
    Operation(Operator, Vec<Expr>),
    /// A function, by its name in lower case.
    Call(String, Vec<Expr>),
    /// A field of a struct that is computed.
    Field(Box<Expr>, String),
    /// With `or_null`, a value that cannot be converted becomes null and is no error.
    Cast {
        value: Box<Expr>,
        to: DataType,
        or_null: bool,
    },
    /// SQL's `IN`, with any number of values.
    InArray(Box<Expr>, ArrayRef),
}

/// A constant.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Literal {
    /// Digits, which count with their exact value and take the type of whatever they meet.
    Number(String),
    /// Text, which is read as a date, a number and so on where it meets one.
    Text(String),
    /// The one value of an array, in its own type.
    Typed(ArrayRef),
}

/// What SQL writes with a sign or a keyword. Operands are in the order in which it writes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operator {
    /// Of any number of operands.
    And,
    Or,
    Not,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `IS NOT DISTINCT FROM`.
    Same,
    IsNull,
    IsTrue,
    /// A value, and then the items.
    In,
    Between,
    /// A value, a pattern, and perhaps the character that escapes.
    Like,
    ILike,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Negate,
    Concat,
    /// An item of a list, or a field of a struct.
    Subscript,
    /// Pairs of a condition and a result, and then the result if none holds.
    Case,
    /// A value, pairs of what it may equal and a result, and then the result if it equals none.
    CaseOf,
}

impl Operator {
    const NAMES: [(Self, &str); 26] = [
        (Self::And, "and"),
        (Self::Or, "or"),
        (Self::Not, "not"),
        (Self::Equal, "="),
        (Self::NotEqual, "<>"),
        (Self::Less, "<"),
        (Self::LessOrEqual, "<="),
        (Self::Greater, ">"),
        (Self::GreaterOrEqual, ">="),
        (Self::Same, "<=>"),
        (Self::IsNull, "is_null"),
        (Self::IsTrue, "is_true"),
        (Self::In, "in"),
        (Self::Between, "between"),
        (Self::Like, "like"),
        (Self::ILike, "ilike"),
        (Self::Add, "+"),
        (Self::Subtract, "-"),
        (Self::Multiply, "*"),
        (Self::Divide, "/"),
        (Self::Remainder, "%"),
        (Self::Negate, "negate"),
        (Self::Concat, "||"),
        (Self::Subscript, "subscript"),
        (Self::Case, "case"),
        (Self::CaseOf, "case_of"),
    ];

    /// The name by which [`Expr::call`] knows it: its sign, or a word such as `is_null`.
    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(own, _)| *own == self).map_or("", |(_, name)| name)
    }
}

/// A top-level column, whatever characters its name holds.
pub fn col(name: impl Into<String>) -> Expr {
    Expr::Column(ColumnPath::column(name))
}

/// A constant. Text is never read as SQL.
pub fn lit(value: impl Into<Literal>) -> Expr {
    Expr::Literal(value.into())
}

macro_rules! comparisons {
    ($($method:ident $operator:ident),*) => {$(
        pub fn $method(self, other: Self) -> Self {
            Self::Operation(Operator::$operator, vec![self, other])
        }
    )*};
}

impl Expr {
    /// A function such as `lower`, or the [`Operator`] of that name.
    pub fn call(name: &str, args: impl IntoIterator<Item = Self>) -> Self {
        let (name, args) = (name.to_ascii_lowercase(), args.into_iter().collect());
        match Operator::NAMES.iter().find(|(_, own)| *own == name) {
            Some((operator, _)) => Self::Operation(*operator, args),
            None => Self::Call(name, args),
        }
    }

    pub fn null() -> Self {
        lit(Arc::new(NullArray::new(1)) as ArrayRef)
    }

    comparisons!(eq Equal, not_eq NotEqual, lt Less, lt_eq LessOrEqual);
    comparisons!(gt Greater, gt_eq GreaterOrEqual);

    /// A chain of these stays one level deep.
    pub fn and(self, other: Self) -> Self {
        self.joined(Operator::And, other)
    }

    pub fn or(self, other: Self) -> Self {
        self.joined(Operator::Or, other)
    }

    fn joined(self, junction: Operator, other: Self) -> Self {
        let terms = |side| match side {
            Self::Operation(own, terms) if own == junction => terms,
            term => vec![term],
        };
        let mut all = terms(self);
        all.extend(terms(other));
        Self::Operation(junction, all)
    }

    pub fn is_null(self) -> Self {
        Self::Operation(Operator::IsNull, vec![self])
    }

    /// As in SQL, a null among `values` makes it null where it would be false.
    pub fn is_in(self, values: ArrayRef) -> Self {
        Self::InArray(Box::new(self), values)
    }

    /// A field of this struct.
    pub fn field(self, name: impl Into<String>) -> Self {
        match self {
            Self::Column(path) => Self::Column(path.child(name)),
            parent => Self::Field(Box::new(parent), name.into()),
        }
    }

    pub fn cast(self, to: DataType) -> Self {
        Self::Cast { value: Box::new(self), to, or_null: false }
    }

    /// The expressions directly within this one.
    pub fn children(&self) -> &[Self] {
        match self {
            Self::Column(_) | Self::Word { .. } | Self::Literal(_) => &[],
            Self::Operation(_, args) | Self::Call(_, args) => args,
            Self::Field(value, _) | Self::Cast { value, .. } | Self::InArray(value, _) => {
                std::slice::from_ref(value)
            }
        }
    }

    /// This expression and all within it, each before its children.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            pending.pop().inspect(|next| pending.extend(next.children().iter().rev()))
        })
    }
}

/// Whether two trees are the same. [`Expr::eq`] builds a comparison.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        use Expr::*;
        let is_alike = match (self, other) {
            (Column(a), Column(b)) => a == b,
            (Word { text: a, quoted: x }, Word { text: b, quoted: y }) => (a, x) == (b, y),
            (Literal(a), Literal(b)) => a == b,
            (Operation(a, _), Operation(b, _)) => a == b,
            (Call(a, _), Call(b, _)) | (Field(_, a), Field(_, b)) => a == b,
            (Cast { to: a, or_null: x, .. }, Cast { to: b, or_null: y, .. }) => (a, x) == (b, y),
            (InArray(_, a), InArray(_, b)) => a == b,
            _ => false,
        };
        is_alike && self.children() == other.children()
    }
}

/// Arrays are compared by their bytes, so a NaN equals itself.
impl Eq for Expr {}

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Self::Operation(Operator::Not, vec![self])
    }
}

macro_rules! arithmetic {
    ($($sign:ident $method:ident $operator:ident),*) => {$(
        impl ops::$sign for Expr {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::Operation(Operator::$operator, vec![self, other])
            }
        }
    )*};
}

arithmetic!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);

macro_rules! literals {
    ($($($from:ty),* => $make:expr;)*) => {$($(
        impl From<$from> for Literal {
            fn from(value: $from) -> Self {
                let make: fn($from) -> Self = $make;
                make(value)
            }
        }
    )*)*};
}

literals! {
    i8, i16, i32, i64, i128, u8, u16, u32, u64, usize => |value| Self::Number(value.to_string());
    &str, String => |value| Self::Text(value.to_string());
    bool => |value| Self::Typed(Arc::new(BooleanArray::from(vec![value])));
    f32 => |value| Self::Typed(Arc::new(Float32Array::from(vec![value])));
    f64 => |value| Self::Typed(Arc::new(Float64Array::from(vec![value])));
    &[u8] => |value| Self::Typed(Arc::new(BinaryArray::from_vec(vec![value])));
    ArrayRef => Self::Typed;
}

/// An expression as a caller gives it. Strings convert to `Sql`, and trees to `Expr`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SqlOrExpr {
    Sql(String),
    Expr(Arc<Expr>),
}

impl<T: Into<String>> From<T> for SqlOrExpr {
    fn from(sql: T) -> Self {
        Self::Sql(sql.into())
    }
}

impl From<Expr> for SqlOrExpr {
    fn from(expr: Expr) -> Self {
        Self::Expr(Arc::new(expr))
    }
}
