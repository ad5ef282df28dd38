//! Words in double quotes, which SQL takes for names and pylance for text.
//!
//! Compared with a literal, such a word is a column. Compared with a column it is text, and is
//! refused if a column has that name too. Anywhere else it is a column.

use sqlparser::ast::{Expr as Sql, Ident};

use crate::{
    ColumnPath, Error, Result,
    bind::{Binder, unwrapped},
    function::list,
    literal,
    node::Node,
    quote_name, quote_string,
};

/// The functions that compare their first argument with their second.
pub(crate) fn compares(function: &str) -> bool {
    const NAMES: [&str; 7] = [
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

fn quoted(sql: &Sql) -> Option<&Ident> {
    match unwrapped(sql) {
        Sql::Identifier(word) if word.quote_style == Some('"') => Some(word),
        _ => None,
    }
}

fn has_quoted_items(sql: &Sql) -> bool {
    matches!(unwrapped(sql), Sql::Array(array) if array.elem.iter().any(|it| quoted(it).is_some()))
}

impl Binder<'_> {
    fn is_column(&self, word: &Ident) -> bool {
        ColumnPath::column(&word.value).resolve(self.scope).is_ok()
    }

    /// The two sides of a comparison.
    pub fn sides(&self, left: &Sql, right: &Sql, depth: usize) -> Result<(Node, Node)> {
        let left = self.subject(left, [right], depth)?;
        Ok((left.clone(), self.against(&left, right, depth)?))
    }

    /// What is compared with each of `others`.
    pub fn subject<'s>(
        &self,
        sql: &Sql,
        others: impl IntoIterator<Item = &'s Sql>,
        depth: usize,
    ) -> Result<Node> {
        let Some(word) = quoted(sql) else { return self.bind(sql, depth) };
        for other in others {
            let reads_column = match quoted(other) {
                Some(other) => self.is_column(other) && !self.is_column(word),
                None if has_quoted_items(other) => false,
                None => self.reads_columns(other, depth)?,
            };
            if reads_column {
                return self.text(word);
            }
        }
        self.bind(sql, depth)
    }

    /// What `subject` is compared with.
    pub fn against(&self, subject: &Node, sql: &Sql, depth: usize) -> Result<Node> {
        match subject.as_constant() {
            Some(_) => self.bind(sql, depth),
            None => self.against_column(sql, depth),
        }
    }

    /// What is compared with a column, or assigned to one.
    pub fn against_column(&self, sql: &Sql, depth: usize) -> Result<Node> {
        let one = |sql: &Sql| quoted(sql).map_or_else(|| self.bind(sql, depth), |it| self.text(it));
        match unwrapped(sql) {
            Sql::Array(array) => list::make(array.elem.iter().map(one).collect::<Result<_>>()?),
            _ => one(sql),
        }
    }

    /// The answer is kept: binding each level twice would take exponential time.
    fn reads_columns(&self, sql: &Sql, depth: usize) -> Result<bool> {
        let key = std::ptr::from_ref(sql);
        if let Some(&known) = self.reading.borrow().get(&key) {
            return Ok(known);
        }
        let reads = self.bind(sql, depth)?.as_constant().is_none();
        self.reading.borrow_mut().insert(key, reads);
        Ok(reads)
    }

    fn text(&self, word: &Ident) -> Result<Node> {
        if !self.is_column(word) {
            return Ok(literal::string(&word.value));
        }
        Err(Error::invalid(format!(
            "{word} is ambiguous, as a column has that name; write {} for the text, or {} for \
             the column",
            quote_string(&word.value),
            quote_name(&word.value)
        )))
    }
}
