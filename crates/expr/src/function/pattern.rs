//! The pieces of text that every match of a pattern has in it, for an index to look up.

use regex_syntax::hir::{Hir, HirKind};

use crate::{Clause, ColumnPath, Test, node::Node};

/// How a function reads its pattern.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Plain,
    Like,
    Regex,
}

/// `search`, which is true only where the column `text` matches `pattern`, with a note of that.
pub(super) fn noted(search: Node, text: &Node, pattern: Option<&str>, syntax: Syntax) -> Node {
    let (Some(path), Some(pattern)) = (text.as_column(), pattern) else { return search };
    let needed = match syntax {
        Syntax::Plain => contains(path, pattern),
        // An escaped wildcard is left out too, which only makes the pieces shorter.
        Syntax::Like => {
            Clause::All(pattern.split(['%', '_', '\\']).map(|it| contains(path, it)).collect())
        }
        Syntax::Regex => regex_syntax::parse(pattern).map_or(Clause::Unknown, |it| of(path, &it)),
    };
    search.with_clauses(Clause::Unknown, Clause::All(vec![needed, Clause::Unknown]))
}

fn contains(path: &ColumnPath, piece: &str) -> Clause {
    Clause::Test(path.clone(), Test::Contains(piece.into()))
}

fn of(path: &ColumnPath, regex: &Hir) -> Clause {
    let each = |parts: &[Hir]| parts.iter().map(|part| of(path, part)).collect();
    match regex.kind() {
        HirKind::Literal(bytes) => contains(path, &String::from_utf8_lossy(&bytes.0)),
        HirKind::Capture(group) => of(path, &group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => of(path, &repeated.sub),
        HirKind::Concat(parts) => Clause::All(each(parts)),
        HirKind::Alternation(parts) => Clause::Any(each(parts)),
        _ => Clause::Unknown,
    }
}
