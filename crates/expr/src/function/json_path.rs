//! Paths into JSON text, such as `$.items[0].name`. What they find are parts of that text.

use jiter::{Jiter, JiterError, Peek};

use super::rows::MAX_GROWTH;
use crate::{Error, Result};

pub(super) struct Path(Vec<Step>);

enum Step {
    Key(String),
    /// Every value of an object.
    Values,
    /// Every item of an array. Anything else counts as its own only item.
    Items,
    /// The first and last of each run of an array's items.
    Runs(Vec<[Place; 2]>),
}

#[derive(Clone, Copy)]
struct Place {
    from_last: bool,
    offset: i64,
}

impl From<JiterError> for Error {
    fn from(error: JiterError) -> Self {
        Self::evaluation(format!("a value is not JSON: {error}"))
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        match rest.strip_prefix('$') {
            Some(after) => rest = after,
            None => steps.extend(name(&mut rest).map(Step::Key)),
        }
        while !rest.is_empty() {
            steps.push(step(&mut rest).ok_or_else(|| refusal(text))?);
        }
        Ok(Self(steps))
    }

    /// All that it leads to, in order.
    pub fn select<'a>(&self, json: &'a str) -> Result<Vec<&'a str>> {
        if self.0.is_empty() {
            Jiter::new(json.as_bytes()).next_skip()?;
        }
        let mut found = vec![json.trim()];
        for step in &self.0 {
            let (mut next, mut room) = (Vec::new(), json.len() + MAX_GROWTH);
            let mut add = |part: &'a str| {
                let too_much = || Error::evaluation("a JSON path repeats more than 16 MiB");
                room = room.checked_sub(part.len()).ok_or_else(too_much)?;
                next.push(part);
                Ok(())
            };
            found.into_iter().try_for_each(|value| step.select(value, &mut add))?;
            found = next;
        }
        Ok(found)
    }
}

fn refusal(path: &str) -> Error {
    let shown: String = path.chars().take(100).collect();
    match ["?", "**", "=", "<", ">"].iter().any(|sign| path.contains(sign)) {
        true => Error::unsupported(format!("a filter or `**`, as in the JSON path {shown:?},")),
        false => Error::invalid(format!("{shown:?} is not a JSON path such as '$.a[0].\"b c\"'")),
    }
}

/// Takes `prefix`, and any spaces before it, off `rest`.
fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.trim_start().strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn step(rest: &mut &str) -> Option<Step> {
    if eat(rest, ".") || eat(rest, ":") {
        let all = eat(rest, "*").then_some(Step::Values);
        return all.or_else(|| quoted(rest).or_else(|| name(rest)).map(Step::Key));
    }
    eat(rest, "[").then_some(())?;
    let all = eat(rest, "*").then_some(Step::Items);
    let step = all.or_else(|| quoted(rest).map(Step::Key)).or_else(|| runs(rest))?;
    eat(rest, "]").then_some(step)
}

fn name(rest: &mut &str) -> Option<String> {
    let ends = |c: char| c.is_whitespace() || ".:,[](){}*?@$=<>!|&\"'\\".contains(c);
    let name;
    (name, *rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    (!name.is_empty()).then(|| name.into())
}

/// A key in double quotes, with JSON's escapes.
fn quoted(rest: &mut &str) -> Option<String> {
    let mut parser = Jiter::new(rest.as_bytes());
    let key = parser.next_str().ok()?.to_owned();
    *rest = &rest[parser.current_index()..];
    Some(key)
}

fn runs(rest: &mut &str) -> Option<Step> {
    let mut runs = Vec::new();
    while runs.is_empty() || eat(rest, ",") {
        let first = place(rest)?;
        runs.push([first, if eat(rest, "to") { place(rest)? } else { first }]);
    }
    Some(Step::Runs(runs))
}

fn place(rest: &mut &str) -> Option<Place> {
    let (from_last, is_negative) = (eat(rest, "last"), eat(rest, "-"));
    if from_last && !is_negative {
        return Some(Place { from_last, offset: 0 });
    }
    let (text, digits) = (rest.trim_start(), |c: char| c.is_ascii_digit());
    *rest = text.trim_start_matches(digits);
    let count = i64::from(text[..text.len() - rest.len()].parse::<u32>().ok()?);
    Some(Place { from_last, offset: if is_negative { -count } else { count } })
}

impl Step {
    fn select<'a>(&self, json: &'a str, add: &mut impl FnMut(&'a str) -> Result<()>) -> Result<()> {
        match self {
            Self::Key(key) => member(json, key)?.into_iter().try_for_each(add),
            Self::Values => members(json, |_| true, usize::MAX)?.into_iter().try_for_each(add),
            Self::Items => items(json)?.unwrap_or_else(|| vec![json]).into_iter().try_for_each(add),
            Self::Runs(runs) => {
                let items = items(json)?.unwrap_or_default();
                let last = items.len() as i64 - 1;
                let index = |place: Place| place.offset + if place.from_last { last } else { 0 };
                let run = |&[from, to]: &[Place; 2]| index(from).max(0)..=index(to).min(last);
                runs.iter().flat_map(run).try_for_each(|at| add(items[at as usize]))
            }
        }
    }
}

/// The text of the value that `parser` has come to.
fn pass<'a>(json: &'a str, parser: &mut Jiter, next: Peek) -> Result<&'a str> {
    let start = parser.current_index();
    parser.known_skip(next)?;
    Ok(&json[start..parser.current_index()])
}

/// The first `most` values of an object whose keys are `wanted`.
fn members(json: &str, wanted: impl Fn(&str) -> bool, most: usize) -> Result<Vec<&str>> {
    let (mut parser, mut found) = (Jiter::new(json.as_bytes()), Vec::new());
    let first = parser.peek()?;
    if first != Peek::Object {
        return other(json, parser, first).map(|()| found);
    }
    let mut next = parser.known_object()?.map(&wanted);
    while let Some(is_wanted) = next {
        let value = parser.peek()?;
        found.extend(Some(pass(json, &mut parser, value)?).filter(|_| is_wanted));
        next = if found.len() == most { None } else { parser.next_key()?.map(&wanted) };
    }
    Ok(found)
}

/// Checks that a value of the wrong kind is at least JSON.
fn other(json: &str, mut parser: Jiter, first: Peek) -> Result<()> {
    pass(json, &mut parser, first)?;
    Ok(parser.finish()?)
}

pub(super) fn member<'a>(json: &'a str, key: &str) -> Result<Option<&'a str>> {
    Ok(members(json, |own| own == key, 1)?.pop())
}

/// `None` if `json` is not an array.
pub(super) fn items(json: &str) -> Result<Option<Vec<&str>>> {
    let (mut parser, mut items) = (Jiter::new(json.as_bytes()), Vec::new());
    let first = parser.peek()?;
    if first != Peek::Array {
        return other(json, parser, first).map(|()| None);
    }
    let mut next = parser.known_array()?;
    while let Some(item) = next {
        items.push(pass(json, &mut parser, item)?);
        next = parser.array_step()?;
    }
    Ok(Some(items))
}
