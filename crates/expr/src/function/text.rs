//! LIKE and the functions of strings. Positions count characters, from 1.

use std::{borrow::Cow, sync::Arc};

use arrow_array::{Datum, Int32Array, cast::AsArray};
use arrow_schema::{ArrowError, DataType};
use arrow_string::{like, regexp};

use super::{
    Call, expect,
    pattern::{Syntax, noted},
    replace::regexp_replace,
    rows::{MAX_GROWTH, Row, for_rows, to_text},
};
use crate::{
    Error, Result, literal,
    node::Node,
    set::Set,
    types::{
        self,
        Family::{self, Number, Text},
    },
};

fn to_count(args: Vec<Node>, function: fn(Row) -> usize) -> Result<Node> {
    Node::call(args, move |args| {
        let mut counts = Int32Array::builder(args.rows);
        for_rows(args, |row| {
            counts.append_option(row.map(|row| i32::try_from(function(row)).unwrap_or(i32::MAX)));
            Ok(())
        })?;
        Ok(Arc::new(counts.finish()))
    })
}

/// Characters `start..end`, counted from 0 and clamped.
fn slice(text: &str, start: i64, end: i64) -> Cow<'_, str> {
    let skip = |text: &str, count: i64| {
        text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at)
    };
    let head = &text[..skip(text, end)];
    head[skip(head, start)..].into()
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// What to trim or pad with.
fn characters<'a>(row: &Row<'a>) -> &'a str {
    if row.texts.len() > 1 { row.text(1) } else { " " }
}

fn trimmed<'a>(row: &Row<'a>) -> impl Fn(char) -> bool + 'a {
    let characters = characters(row);
    move |c| characters.contains(c)
}

fn substring(row: Row<'_>) -> Result<Cow<'_, str>> {
    let start = row.number(0).unwrap_or(1).saturating_sub(1);
    match row.number(1) {
        Some(..0) => Err(Error::evaluation("a substring cannot have a negative length")),
        count => Ok(slice(
            row.text(0),
            start,
            count.map_or(i64::MAX, |count| start.saturating_add(count)),
        )),
    }
}

fn replace(row: Row<'_>) -> Result<Cow<'_, str>> {
    let (text, old, new) = (row.text(0), row.text(1), row.text(2));
    if old.is_empty() {
        return Ok(text.into());
    }
    match text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len())) > MAX_GROWTH
    {
        true => Err(Error::evaluation("replace would add more than 16 MiB to a value")),
        false => Ok(text.replace(old, new).into()),
    }
}

fn repeat(row: Row<'_>) -> Result<Cow<'_, str>> {
    let times = usize::try_from(row.number(0).unwrap_or(0).max(0)).unwrap_or(usize::MAX);
    match row.text(0).len().saturating_mul(times.saturating_sub(1)) > MAX_GROWTH {
        true => Err(Error::evaluation("repeat would add more than 16 MiB to a value")),
        false => Ok(row.text(0).repeat(times).into()),
    }
}

/// The text cut to a length, and what fills it out to that length.
fn pad<'a>(row: &Row<'a>) -> Result<(Cow<'a, str>, String)> {
    let wanted = row.number(0).unwrap_or(0).max(0);
    let missing = (wanted - length(row.text(0))).max(0) as usize;
    if missing > MAX_GROWTH {
        return Err(Error::evaluation("padding would add more than 16 MiB to a value"));
    }
    Ok((slice(row.text(0), 0, wanted), characters(row).chars().cycle().take(missing).collect()))
}

fn split_part(row: Row<'_>) -> Result<Cow<'_, str>> {
    let parts: Vec<_> = match row.text(1) {
        "" => vec![row.text(0)],
        separator => row.text(0).split(separator).collect(),
    };
    let index = super::list::position(row.number(0).unwrap_or(0), parts.len());
    Ok(index.map_or("", |index| parts[index]).into())
}

/// A word is a run of letters and digits.
fn capitalised(text: &str) -> String {
    let (mut result, mut in_word) = (String::with_capacity(text.len()), false);
    for c in text.chars() {
        if in_word {
            result.extend(c.to_lowercase())
        } else {
            result.extend(c.to_uppercase())
        }
        in_word = c.is_alphanumeric();
    }
    result
}

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    let one = || call.of(1, &[Text]);
    let with_characters = || call.of(1, &[Text, Text]);
    let with_count = || call.of(2, &[Text, Number]);
    let is_binary =
        call.args.first().is_some_and(|arg| Family::of(&arg.data_type) == Family::Binary);
    Ok(Some(match call.name {
        "lower" => to_text(one()?, |row| Ok(row.text(0).to_lowercase().into()))?,
        "upper" => to_text(one()?, |row| Ok(row.text(0).to_uppercase().into()))?,
        "reverse" => to_text(one()?, |row| Ok(row.text(0).chars().rev().collect()))?,
        "initcap" => to_text(one()?, |row| Ok(capitalised(row.text(0)).into()))?,
        "ascii" => to_count(one()?, |row| row.text(0).chars().next().map_or(0, |c| c as usize))?,
        "regexp_replace" => regexp_replace(call)?,
        "trim" | "btrim" => {
            to_text(with_characters()?, |row| Ok(row.text(0).trim_matches(trimmed(&row)).into()))?
        }
        "ltrim" => to_text(with_characters()?, |row| {
            Ok(row.text(0).trim_start_matches(trimmed(&row)).into())
        })?,
        "rtrim" => to_text(with_characters()?, |row| {
            Ok(row.text(0).trim_end_matches(trimmed(&row)).into())
        })?,
        "substr" | "substring" => to_text(call.of(2, &[Text, Number, Number])?, substring)?,
        "left" => to_text(with_count()?, |row| {
            let (text, count) = (row.text(0), row.number(0).unwrap_or(0));
            Ok(slice(text, 0, if count < 0 { length(text) + count } else { count }))
        })?,
        "right" => to_text(with_count()?, |row| {
            let (text, count) = (row.text(0), row.number(0).unwrap_or(0));
            Ok(slice(
                text,
                if count < 0 { count.saturating_neg() } else { length(text) - count },
                i64::MAX,
            ))
        })?,
        "lpad" => to_text(call.of(2, &[Text, Number, Text])?, |row| {
            pad(&row).map(|(text, fill)| (fill + &text).into())
        })?,
        "rpad" => to_text(call.of(2, &[Text, Number, Text])?, |row| {
            pad(&row).map(|(text, fill)| (text.into_owned() + &fill).into())
        })?,
        "replace" => to_text(call.of(3, &[Text; 3])?, replace)?,
        "split_part" => to_text(call.of(3, &[Text, Text, Number])?, split_part)?,
        "concat" => {
            call.count(1..=usize::MAX)?;
            join(call.args.clone(), true)?
        }
        "concat_ws" => join_between(call)?,
        "repeat" => to_text(with_count()?, repeat)?,
        "length" | "len" | "octet_length" if is_binary => {
            Node::call(call.exactly::<1>()?.into(), |args| {
                Ok(arrow_string::length::length(&args.array(0)?)?)
            })?
        }
        "octet_length" => to_count(one()?, |row| row.text(0).len())?,
        "length" | "len" | "char_length" | "character_length" => {
            to_count(one()?, |row| row.text(0).chars().count())?
        }
        "strpos" | "instr" => to_count(call.of(2, &[Text; 2])?, |row| {
            row.text(0).find(row.text(1)).map_or(0, |at| row.text(0)[..at].chars().count() + 1)
        })?,
        "starts_with" => match (call.of(2, &[Text; 2])?, call.constant_text(1)) {
            (args, Ok(prefix)) => args[0].clone().in_set(Set::starting_with(prefix.as_bytes()))?,
            (args, Err(_)) => search(args, like::starts_with)?,
        },
        "ends_with" | "contains" => {
            let args = call.of(2, &[Text; 2])?;
            let kernel = if call.name == "contains" { like::contains } else { like::ends_with };
            noted(
                search(args.clone(), kernel)?,
                &args[0],
                literal::text_of(&args[1]),
                Syntax::Plain,
            )
        }
        "regexp_like" | "regexp_match" | "regexp_matches" => matches_pattern(call)?,
        _ => return Ok(None),
    }))
}

fn matches_pattern(call: &Call) -> Result<Node> {
    let value = call.of(2, &[Text; 3])?.swap_remove(0);
    let pattern = call.constant_text(1)?.to_owned();
    let flags =
        (call.args.len() > 2).then(|| call.constant_text(2).map(str::to_owned)).transpose()?;
    let whole = flags.as_ref().map_or(pattern.clone(), |flags| format!("(?{flags}){pattern}"));
    let search = Node::call(vec![value.clone()], move |args| {
        let values = args.array_as(0, &DataType::LargeUtf8)?;
        Ok(Arc::new(regexp::regexp_is_match_scalar(
            values.as_string::<i64>(),
            &pattern,
            flags.as_deref(),
        )?))
    })?;
    Ok(noted(search, &value, Some(&whole), Syntax::Regex))
}

type Search = fn(&dyn Datum, &dyn Datum) -> Result<arrow_array::BooleanArray, ArrowError>;

fn search(args: Vec<Node>, kernel: Search) -> Result<Node> {
    Node::call(types::unify(args)?, move |args| {
        Ok(Arc::new(kernel(&args.values[0], &args.values[1])?))
    })
}

/// `concat` if nulls count as empty, or else `||`.
pub(crate) fn join(values: Vec<Node>, skip_nulls: bool) -> Result<Node> {
    let texts = values.into_iter().map(|value| {
        let text = if Family::of(&value.data_type) == Text {
            value
        } else {
            value.cast(&DataType::Utf8)?
        };
        if skip_nulls { Node::coalesce(vec![text, literal::string("")]) } else { Ok(text) }
    });
    to_text(texts.collect::<Result<_>>()?, |row| {
        Ok((0..row.texts.len()).map(|index| row.text(index)).collect())
    })
}

/// Puts the separator before each value that is not null, and then removes the first.
fn join_between(call: &Call) -> Result<Node> {
    call.count(2..=usize::MAX)?;
    let separator = literal::string(call.constant_text(0)?);
    let led = |value: &Node| join(vec![separator.clone(), value.clone()], false);
    let joined = join(call.args[1..].iter().map(led).collect::<Result<_>>()?, true)?;
    to_text(vec![joined, separator], |row| {
        Ok(row.text(0).strip_prefix(row.text(1)).unwrap_or_default().into())
    })
}

pub(crate) fn like(
    value: Node,
    pattern: Node,
    escape: Option<Node>,
    any_case: bool,
) -> Result<Node> {
    let (value, mut pattern) = (expect("LIKE", value, Text)?, expect("LIKE", pattern, Text)?);
    if let Some(escape) = escape {
        pattern = match (literal::text_of(&pattern), literal::text_of(&escape)) {
            (Some(pattern), Some(escape)) if length(escape) <= 1 => {
                literal::string(&with_backslashes(pattern, escape.chars().next()))
            }
            _ => {
                return Err(Error::invalid(
                    "ESCAPE takes one quoted character, after a quoted pattern",
                ));
            }
        };
    }
    let prefix = literal::text_of(&pattern).and_then(|pattern| pattern.strip_suffix('%'));
    match prefix.filter(|prefix| !any_case && !prefix.contains(['%', '_', '\\'])) {
        Some(prefix) => value.in_set(Set::starting_with(prefix.as_bytes())),
        None => {
            let kernel = if any_case { like::ilike } else { like::like };
            let search = search(vec![value.clone(), pattern.clone()], kernel)?;
            Ok(noted(search, &value, literal::text_of(&pattern), Syntax::Like))
        }
    }
}

/// A pattern that escapes with `escape`, rewritten to escape with a backslash.
fn with_backslashes(pattern: &str, escape: Option<char>) -> String {
    let mut result = String::new();
    let mut characters = pattern.chars();
    while let Some(c) = characters.next() {
        match c {
            _ if Some(c) == escape => result.extend(['\\', characters.next().unwrap_or(c)]),
            '\\' => result.push_str("\\\\"),
            _ => result.push(c),
        }
    }
    result
}
