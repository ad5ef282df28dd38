//! A tree to typed nodes: names are resolved, and each operator finds its constructor.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use arrow_array::Array;
use arrow_schema::DataType;

use crate::{
    ColumnPath, Error, ErrorKind, Expr, Literal, Operator, Result, Scope,
    cast::convert,
    compare::{self, Comparison, compare},
    evaluate::Args,
    function::{self, Arithmetic, list, math, text, time},
    literal,
    node::{MAX_DEPTH, Node, too_deep},
    quoted,
    stored::Stored,
    types,
};

pub(crate) struct Binder<'a> {
    pub scope: &'a Scope,
    /// Some forms use an operand twice, which nesting would make exponential.
    max_size: usize,
    /// Whether integers are computed in 64 bits rather than in their operands' type.
    widen: bool,
    pub reads_clock: Cell<bool>,
    /// Whether some parts of the tree read columns.
    pub reading: RefCell<HashMap<*const Expr, bool>>,
}

impl<'a> Binder<'a> {
    pub fn new(scope: &'a Scope, tree: &Expr, widen: bool) -> Self {
        let (reads_clock, reading) = Default::default();
        let size = |part: &Expr| if let Expr::InArray(_, items) = part { items.len() } else { 1 };
        let max_size = 10_000 + 64 * tree.walk().map(size).sum::<usize>();
        Self { scope, max_size, widen, reads_clock, reading }
    }

    /// A bare column keeps the type that it is stored in. Anything computed has the type that it
    /// was computed in, even a cast that changes nothing else.
    pub fn bind_root(&self, expr: &Expr, is_assigned: bool) -> Result<Node> {
        let node = if is_assigned { self.against_column(expr, 0) } else { self.bind(expr, 0) }?;
        match (expr, node.as_column()) {
            (Expr::Cast { .. } | Expr::Call(..), Some(path))
                if *path.resolve(self.scope)?.1.data_type() != node.data_type =>
            {
                Node::call(vec![node], |args| args.array(0))
            }
            _ => Ok(node),
        }
    }

    /// It only recurses, so that 256 levels fit a small stack; `make` does the work.
    pub fn bind(&self, expr: &Expr, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let (operands, mut args) = (expr.children(), Vec::new());
        let compared = quoted::compared(expr);
        for (at, operand) in operands.iter().enumerate() {
            args.push(match compared {
                Some(is_compared) if at == 0 => {
                    let others = (1..operands.len()).filter(|&at| is_compared(at, operands.len()));
                    self.subject(operand, &mut others.map(|at| &operands[at]), depth + 1)
                }
                Some(is_compared) if is_compared(at, operands.len()) => {
                    self.against(&args[0], operand, depth + 1)
                }
                _ => self.bind(operand, depth + 1),
            }?);
        }
        self.make(expr, args)
    }

    #[inline(never)]
    fn make(&self, expr: &Expr, mut args: Vec<Node>) -> Result<Node> {
        let node = match expr {
            Expr::Column(path) => {
                let root = self.column(path.root());
                path.parts()[1..].iter().fold(root, |parent, name| self.field(parent?, name))
            }
            Expr::Word { text, quoted } => self.word(text, *quoted),
            Expr::Literal(Literal::Number(digits)) => literal::number(digits),
            Expr::Literal(Literal::Text(text)) => Ok(literal::string(text)),
            Expr::Literal(Literal::Typed(value)) => match value.len() {
                1 => convert(value, &types::plain(value.data_type())).map(Node::constant),
                count => Err(Error::invalid(format!("a literal is one value, not {count}"))),
            },
            Expr::Operation(operator, _) => self.operation(*operator, args),
            Expr::Call(name, _) => self.function(name, args),
            Expr::Field(_, name) => self.field(args.remove(0), name),
            Expr::Cast { to, or_null: false, .. } => args.remove(0).cast(types::checked(to)?),
            Expr::Cast { to, or_null: true, .. } => args.remove(0).try_cast(types::checked(to)?),
            Expr::InArray(_, items) => compare::is_in_array(args.remove(0), items),
        }?;
        if node.depth > MAX_DEPTH || node.size > self.max_size { Err(too_deep()) } else { Ok(node) }
    }

    fn operation(&self, operator: Operator, mut args: Vec<Node>) -> Result<Node> {
        use Operator::*;
        let compared =
            |comparison, pair: &[Node]| compare(comparison, pair[0].clone(), pair[1].clone());
        let computed = |how, pair: &[Node]| {
            math::arithmetic(how, pair[0].clone(), pair[1].clone(), self.widen)
        };
        match (operator, args.len()) {
            (And | Or, _) => Node::junction(operator == And, args),
            (Not, 1) => args.remove(0).not(),
            (Equal, 2) => compared(Comparison::Equal, &args),
            (NotEqual, 2) => compared(Comparison::Equal, &args)?.not(),
            (Less, 2) => compared(Comparison::Less, &args),
            (GreaterOrEqual, 2) => compared(Comparison::Less, &args)?.not(),
            (Greater, 2) => compared(Comparison::Greater, &args),
            (LessOrEqual, 2) => compared(Comparison::Greater, &args)?.not(),
            (Same, 2) => compare::same(args.remove(0), args.remove(0)),
            (IsNull, 1) => args[0].is_null(),
            (IsTrue, 1) => args[0].is_true(),
            (In, 1..) => compare::is_in(args.remove(0), args),
            (Between, 3) => {
                let below = compared(Comparison::Less, &args)?;
                let above = compare(Comparison::Greater, args.remove(0), args.remove(1))?;
                Node::junction(false, vec![below, above])?.not()
            }
            (Like | ILike, 2 | 3) => {
                text::like(args.remove(0), args.remove(0), args.pop(), operator == ILike)
            }
            (Add, 2) => computed(Arithmetic::Add, &args),
            (Subtract, 2) => computed(Arithmetic::Subtract, &args),
            (Multiply, 2) => computed(Arithmetic::Multiply, &args),
            (Divide, 2) => computed(Arithmetic::Divide, &args),
            (Remainder, 2) => computed(Arithmetic::Remainder, &args),
            (Negate, 1) => math::negate(args.remove(0), self.widen),
            (Concat, 2) => text::join(args, false),
            (Subscript, 2) => match (&args[0].data_type, literal::text_of(&args[1])) {
                (DataType::Struct(_), Some(name)) => self.field(args[0].clone(), name),
                _ => list::element(args.remove(0), args.remove(0)),
            },
            (Case, count) if count % 2 == 1 => case(None, args),
            (CaseOf, count @ 2..) if count % 2 == 0 => case(Some(args.remove(0)), args),
            (_, count) => {
                Err(Error::invalid(format!("{} cannot take {count} operands", operator.name())))
            }
        }
    }

    fn function(&self, name: &str, args: Vec<Node>) -> Result<Node> {
        let Some(time) = time::clock(name, &args, self.scope.now)? else {
            return function::call(name, args);
        };
        self.reads_clock.set(true);
        Ok(time)
    }

    fn column(&self, name: &str) -> Result<Node> {
        let (path, field) = ColumnPath::column(name).resolve(self.scope)?;
        Ok(Node::column(path, &field))
    }

    fn word(&self, text: &str, quoted: bool) -> Result<Node> {
        self.column(text).or_else(|error| match quoted {
            true => Err(Error::new(
                ErrorKind::UnknownColumn,
                format!("{error} (text goes in single quotes)"),
            )),
            false => self.function(&text.to_ascii_lowercase(), Vec::new()),
        })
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
}

/// `parts` are pairs of a test and a result, and a last result. With a `subject`, a test is a value
/// that it may equal.
fn case(subject: Option<Node>, parts: Vec<Node>) -> Result<Node> {
    let (pairs, otherwise) = parts.as_chunks();
    let branch = |[test, result]: &[Node; 2]| match subject.clone() {
        Some(subject) => Ok((compare(Comparison::Equal, subject, test.clone())?, result.clone())),
        None => Ok((test.clone(), result.clone())),
    };
    Node::case(pairs.iter().map(branch).collect::<Result<_>>()?, otherwise[0].clone())
}
