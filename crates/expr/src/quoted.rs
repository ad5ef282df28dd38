//! Words in double quotes, which SQL takes for names and pylance for text.
//!
//! Compared with a literal, such a word is a column. Compared with a column it is text, and is
//! refused if a column has that name too. Anywhere else it is a column.

use crate::{
    ColumnPath, Error, Expr, Operator, Result, bind::Binder, function::list, literal, node::Node,
    quote_name, quote_string,
};

/// If `expr` compares its first operand with others: whether the one at a position, of so many, is
/// among those.
pub(crate) fn compared(expr: &Expr) -> Option<fn(usize, usize) -> bool> {
    use Operator::*;
    match expr {
        Expr::Operation(In | Between, _) => Some(|_, _| true),
        Expr::Operation(CaseOf, _) => Some(|at, count| at % 2 == 1 && at + 1 < count),
        Expr::Operation(
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual | Same | Like | ILike,
            _,
        ) => Some(|at, _| at == 1),
        Expr::Call(name, _) if compares(name) => Some(|at, _| at == 1),
        _ => None,
    }
}

/// The functions that compare their first argument with their second.
fn compares(function: &str) -> bool {
    const NAMES: [&str; 8] = [
        "array_position",
        "contains",
        "starts_with",
        "ends_with",
        "regexp_like",
        "strpos",
        "nullif",
        "arrays_overlap",
    ];
    NAMES.contains(&function)
        || ["array_has", "array_contains", "list_has", "list_contains"]
            .iter()
            .any(|name| function.starts_with(name))
}

fn quoted(expr: &Expr) -> Option<&str> {
    if let Expr::Word { text, quoted: true } = expr { Some(text) } else { None }
}

/// The items of a list that is spelt out, if any is in double quotes.
fn with_quoted_items(expr: &Expr) -> Option<&[Expr]> {
    let Expr::Call(name, items) = expr else { return None };
    (name == "make_array" && items.iter().any(|item| quoted(item).is_some())).then_some(items)
}

impl Binder<'_> {
    fn is_column(&self, word: &str) -> bool {
        ColumnPath::column(word).resolve(self.scope).is_ok()
    }

    /// What is compared with each of `others`.
    pub fn subject(
        &self,
        expr: &Expr,
        others: &mut dyn Iterator<Item = &Expr>,
        depth: usize,
    ) -> Result<Node> {
        let Some(word) = quoted(expr) else { return self.bind(expr, depth) };
        for other in others {
            let reads_column = match quoted(other) {
                Some(other) => self.is_column(other) && !self.is_column(word),
                None if with_quoted_items(other).is_some() => false,
                None => self.reads_columns(other, depth)?,
            };
            if reads_column {
                return self.text(word);
            }
        }
        self.bind(expr, depth)
    }

    /// What `subject` is compared with.
    pub fn against(&self, subject: &Node, expr: &Expr, depth: usize) -> Result<Node> {
        match subject.as_constant() {
            Some(_) => self.bind(expr, depth),
            None => self.against_column(expr, depth),
        }
    }

    /// What is compared with a column, or assigned to one.
    pub fn against_column(&self, expr: &Expr, depth: usize) -> Result<Node> {
        let one = |expr: &Expr| match quoted(expr) {
            Some(word) => self.text(word),
            None => self.bind(expr, depth),
        };
        match with_quoted_items(expr) {
            Some(items) => list::make(items.iter().map(one).collect::<Result<_>>()?),
            None => one(expr),
        }
    }

    /// The answer is kept: binding each level twice would take exponential time.
    fn reads_columns(&self, expr: &Expr, depth: usize) -> Result<bool> {
        let key = std::ptr::from_ref(expr);
        if let Some(&known) = self.reading.borrow().get(&key) {
            return Ok(known);
        }
        let reads = self.bind(expr, depth)?.as_constant().is_none();
        self.reading.borrow_mut().insert(key, reads);
        Ok(reads)
    }

    fn text(&self, word: &str) -> Result<Node> {
        if !self.is_column(word) {
            return Ok(literal::string(word));
        }
        Err(Error::invalid(format!(
            "{word:?} is ambiguous, as a column has that name; write {} for the text, or {} for \
             the column",
            quote_string(word),
            quote_name(word)
        )))
    }
}
