//! `regexp_replace(text, pattern, replacement[, flags])`.

use regex::Regex;

use super::{
    Call,
    rows::{MAX_GROWTH, Parsed, Row, Texts, for_rows},
};
use crate::{Error, Result, node::Node, types::Family};

pub(super) fn regexp_replace(call: &Call) -> Result<Node> {
    let args = call.of(3, &[Family::Text; 4])?;
    if let Ok(pattern) = call.constant_text(1) {
        compile(&with_flags(pattern, call.constant_text(3).unwrap_or_default()))?;
    }
    let result = args[0].data_type.clone();
    Node::fallible_call(args, move |args| {
        let (mut texts, mut patterns, mut templates) =
            (Texts::new(args.rows), Parsed::new(), Parsed::new());
        let mut replace = |row: Row| {
            let flags = if row.texts.len() > 3 { row.text(3) } else { "" };
            let pattern = patterns.get(&with_flags(row.text(1), flags), compile)?;
            let template = templates.get(row.text(2), |given| Ok(with_dollars(given)))?;
            replaced(row.text(0), pattern, template, flags.contains('g'))
        };
        for_rows(args, |row| texts.push(row.map(&mut replace).transpose()?.as_deref()))?;
        texts.finish(&result)
    })
}

/// `g` is not a flag of the pattern: it asks for every match.
fn with_flags(pattern: &str, flags: &str) -> String {
    match flags.replace('g', "") {
        flags if flags.is_empty() => pattern.into(),
        flags => format!("(?{flags}){pattern}"),
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| Error::invalid(error.to_string()))
}

/// A replacement with `${1}` in place of `\1` and of `\\1`.
fn with_dollars(mut rest: &str) -> String {
    let mut result = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        let group = after.strip_prefix('\\').unwrap_or(after);
        let digits = group.bytes().take_while(u8::is_ascii_digit).count();
        result += before;
        result += &if digits > 0 { format!("${{{}}}", &group[..digits]) } else { "\\".into() };
        rest = if digits > 0 { &group[digits..] } else { after };
    }
    result + rest
}

fn replaced(text: &str, pattern: &Regex, template: &str, all: bool) -> Result<String> {
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    let references = template.matches('$').count();
    for groups in pattern.captures_iter(text).take(if all { usize::MAX } else { 1 }) {
        let found = groups.get_match();
        result += &text[done..found.start()];
        // No group is longer than the match.
        let most = found.len().saturating_mul(references).saturating_add(template.len());
        if most.saturating_add(result.len()) > found.end() + MAX_GROWTH {
            return Err(Error::evaluation("regexp_replace may add only 16 MiB to a value"));
        }
        groups.expand(template, &mut result);
        done = found.end();
    }
    Ok(result + &text[done..])
}
