//! The typed tree, and the constructors that simplify it as it is built.

use std::{collections::HashMap, fmt, ops::Deref, sync::Arc};

use arrow_array::{Array, ArrayRef, BooleanArray, NullArray, new_empty_array};
use arrow_schema::{DataType, Field};

use crate::{
    Clause, ColumnPath, Error, Result,
    evaluate::{self, Args, Value},
    set::Set,
    stored::Stored,
    types,
};

/// Binding and evaluation recurse this deep, on whatever stack they are given.
pub(crate) const MAX_DEPTH: usize = 256;

pub(crate) fn too_deep() -> Error {
    Error::invalid(format!("it is nested too deeply; the limit is {MAX_DEPTH} levels"))
}

#[derive(Debug, Clone)]
pub(crate) struct Node(Arc<Details>);

#[derive(Debug, Clone)]
pub(crate) struct Details {
    pub kind: Kind,
    pub data_type: DataType,
    pub nullable: bool,
    pub stored: Stored,
    /// A literal written without a type, which takes that of whatever it meets.
    pub untyped: bool,
    /// Whether evaluating this node or one below it can fail.
    pub fallible: bool,
    pub depth: usize,
    /// The nodes that an evaluation visits. A shared one counts each time.
    pub size: usize,
    /// Of a call that an index can answer: the rows for which it is false, and then true.
    pub clauses: Option<Arc<[Clause; 2]>>,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Column(ColumnPath),
    /// An array of one value.
    Constant(ArrayRef),
    /// `random()`. Copies of the node share this number, and so their values in one evaluation.
    Random(u64),
    /// AND if `all`, or else OR.
    Junction {
        all: bool,
        terms: Vec<Node>,
    },
    Not(Node),
    IsNull(Node),
    InSet(Node, Set),
    Case {
        branches: Vec<(Node, Node)>,
        otherwise: Node,
    },
    Call {
        args: Vec<Node>,
        kernel: Kernel,
    },
}

type Run = dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Kernel(pub Arc<Run>);

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Kernel")
    }
}

impl Deref for Node {
    type Target = Details;
    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Kind {
    fn children(&self) -> Vec<&Node> {
        match self {
            Self::Column(_) | Self::Constant(_) | Self::Random(_) => Vec::new(),
            Self::Junction { terms: nodes, .. } | Self::Call { args: nodes, .. } => {
                nodes.iter().collect()
            }
            Self::Not(node) | Self::IsNull(node) | Self::InSet(node, _) => vec![node],
            Self::Case { branches, otherwise } => {
                branches.iter().flat_map(|(when, then)| [when, then]).chain([otherwise]).collect()
            }
        }
    }
}

impl Node {
    fn new(kind: Kind, data_type: DataType) -> Self {
        let children = kind.children();
        Self(Arc::new(Details {
            nullable: children.iter().any(|child| child.nullable),
            stored: Stored::Plainly,
            untyped: false,
            fallible: children.iter().any(|child| child.fallible),
            depth: 1 + children.iter().map(|child| child.depth).max().unwrap_or(0),
            size: children.iter().fold(1, |sum, child| sum.saturating_add(child.size)),
            clauses: None,
            kind,
            data_type,
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub fn with_nullable(self, nullable: bool) -> Self {
        self.with(|node| node.nullable = nullable)
    }

    pub fn with_untyped(self, untyped: bool) -> Self {
        self.with(|node| node.untyped = untyped)
    }

    pub fn with_stored(self, stored: Stored) -> Self {
        self.with(|node| node.stored = stored)
    }

    pub fn with_clauses(self, if_false: Clause, if_true: Clause) -> Self {
        self.with(|node| node.clauses = Some(Arc::new([if_false, if_true])))
    }

    pub fn column(path: ColumnPath, field: &Field) -> Self {
        let data_type = types::plain(field.data_type());
        let column = Self::new(Kind::Column(path), data_type);
        column.with_nullable(field.is_nullable()).with_stored(Stored::of(field))
    }

    pub fn constant(value: impl Array + 'static) -> Self {
        let value = value.slice(0, 1);
        let (data_type, nullable) = (value.data_type().clone(), value.logical_null_count() > 0);
        Self::new(Kind::Constant(value), data_type).with_nullable(nullable)
    }

    pub fn null() -> Self {
        Self::constant(NullArray::new(1))
    }

    pub fn random() -> Self {
        Self::new(Kind::Random(fastrand::u64(..)), DataType::Float64)
    }

    pub fn boolean(value: Option<bool>) -> Self {
        Self::constant(BooleanArray::from(vec![value]))
    }

    pub fn as_column(&self) -> Option<&ColumnPath> {
        if let Kind::Column(path) = &self.kind { Some(path) } else { None }
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        if let Kind::Constant(value) = &self.kind { Some(value) } else { None }
    }

    pub fn is_null_constant(&self) -> bool {
        self.as_constant().is_some_and(|value| value.logical_null_count() > 0)
    }

    pub fn visit(&self, each: &mut impl FnMut(&Node)) {
        each(self);
        self.kind.children().into_iter().for_each(|child| child.visit(each));
    }

    /// The constant that this comes to, if it reads no column.
    fn folded(self) -> Result<Self> {
        match self.kind.children().iter().all(|child| child.as_constant().is_some()) {
            true => Ok(Self::constant(evaluate::constant(&self)?)),
            false => Ok(self),
        }
    }

    /// A function of `args` that is null only where one of them is. Its type is found by running
    /// it on no rows, which also refuses arguments that it cannot take.
    pub fn call(
        args: Vec<Node>,
        run: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        let values = args.iter().map(|arg| match arg.as_constant() {
            Some(value) => Value::Scalar(value.clone()),
            None => Value::Array(new_empty_array(&arg.data_type)),
        });
        let probe = run(&Args { values: values.collect(), rows: 0 });
        let data_type = probe.map_err(|e| Error::invalid(e.to_string()))?.data_type().clone();
        Self::new(Kind::Call { args, kernel: Kernel(Arc::new(run)) }, data_type).folded()
    }

    /// A [`call`](Self::call) that fails on some values, and so is shown only rows that count.
    pub fn fallible_call(
        args: Vec<Node>,
        run: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self::call(args, run)?
            .with(|node| node.fallible = matches!(node.kind, Kind::Call { .. })))
    }

    pub fn in_set(self, set: Set) -> Result<Self> {
        Self::new(Kind::InSet(self, set), DataType::Boolean).folded()
    }

    pub fn is_null(&self) -> Result<Self> {
        Self::new(Kind::IsNull(self.clone()), DataType::Boolean).with_nullable(false).folded()
    }

    /// Checks that this is true, false or null.
    pub fn condition(self) -> Result<Self> {
        match (&self.data_type, &self.kind) {
            (DataType::Boolean, Kind::Column(_)) => self.in_set(Set::integers_from(1)),
            (DataType::Boolean, _) => Ok(self),
            (DataType::Null, _) => Ok(Self::boolean(None)),
            (other, _) => Err(Error::invalid(format!("expected a condition, but found {other}"))),
        }
    }

    /// With a literal such as `1.5`, which met no other type, made a double.
    pub fn settled(self) -> Result<Self> {
        match self.untyped && self.data_type.is_decimal() {
            true => self.cast(&DataType::Float64),
            false => Ok(self),
        }
    }

    pub fn not(self) -> Result<Self> {
        let operand = self.condition()?;
        match &operand.kind {
            Kind::Not(inner) => Ok(inner.clone()),
            Kind::InSet(value, set) => value.clone().in_set(set.clone().complement()),
            _ => Self::new(Kind::Not(operand), DataType::Boolean).folded(),
        }
    }

    /// AND if `all`, or else OR. The tests of one column become one set.
    pub fn junction(all: bool, terms: Vec<Node>) -> Result<Self> {
        let mut others = Vec::new();
        let mut tests: Vec<(Node, Vec<Set>)> = Vec::new();
        let mut places = HashMap::new();
        for term in terms {
            let term = term.condition()?;
            let parts = match &term.kind {
                Kind::Junction { all: same, terms } if *same == all => terms.as_slice(),
                _ => std::slice::from_ref(&term),
            };
            for part in parts {
                if let Kind::InSet(value, set) = &part.kind
                    && let Some(path) = value.as_column()
                {
                    let place = *places.entry(path.clone()).or_insert(tests.len());
                    if place == tests.len() {
                        tests.push((value.clone(), Vec::new()));
                    }
                    tests[place].1.push(set.clone());
                } else {
                    others.push(part.clone());
                }
            }
        }
        let merged = tests.into_iter().map(|(value, sets)| value.in_set(Set::combine(all, sets)));
        let mut terms = merged.chain(others.into_iter().map(Ok)).collect::<Result<Vec<_>>>()?;
        match terms.len() {
            0 => Ok(Self::boolean(Some(all))),
            1 => Ok(terms.remove(0)),
            _ => Self::new(Kind::Junction { all, terms }, DataType::Boolean).folded(),
        }
    }

    pub fn case(branches: Vec<(Node, Node)>, otherwise: Node) -> Result<Self> {
        let (conditions, mut values): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        values.push(otherwise);
        let mut columns = values.iter().filter(|value| value.as_constant().is_none());
        let stored = columns.next().map(|first| first.stored);
        let stored = stored.filter(|first| columns.all(|other| other.stored == *first));
        let mut values = types::unify(values)?;
        let nullable = values.iter().any(|value| value.nullable);
        let otherwise = values.pop().unwrap_or_else(Self::null);
        let conditions = conditions.into_iter().map(Self::condition).collect::<Result<Vec<_>>>()?;
        let data_type = otherwise.data_type.clone();
        let branches = conditions.into_iter().zip(values).collect();
        let case = Self::new(Kind::Case { branches, otherwise }, data_type);
        case.with_nullable(nullable).with_stored(stored.unwrap_or(Stored::Plainly)).folded()
    }

    pub fn coalesce(mut values: Vec<Node>) -> Result<Self> {
        let nullable = values.iter().all(|value| value.nullable);
        let last = values.pop().unwrap_or_else(Self::null);
        let branches = values.into_iter().map(|value| Ok((value.is_null()?.not()?, value)));
        Ok(Self::case(branches.collect::<Result<_>>()?, last)?.with_nullable(nullable))
    }

    /// `IS TRUE`: a condition that is false where it was null.
    pub fn is_true(&self) -> Result<Self> {
        let condition = self.clone().condition()?;
        let known = match &condition.kind {
            Kind::InSet(value, _) => value.is_null()?.not()?,
            _ => return Self::coalesce(vec![condition, Self::boolean(Some(false))]),
        };
        Ok(Self::junction(true, vec![condition, known])?.with_nullable(false))
    }
}
