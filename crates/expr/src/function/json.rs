//! The functions of JSON. They read text, and the binary form that `json_get` returns.

use std::{borrow::Cow, sync::Arc};

use arrow_array::{Array, BooleanArray, Float64Array, Int64Array, LargeBinaryArray, cast::AsArray};
use arrow_schema::DataType;
use jiter::Jiter;
use pennon_format::jsonb;

use super::{
    Call, expect,
    json_path::{Path, items, member},
    rows::{Parsed, Row, Texts, for_rows},
};
use crate::{Error, Result, node::Node, types::Family};

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    let node = match call.name {
        "json_get" => by_key::<_, LargeBinaryArray>(call, |json| {
            jsonb::encode(json.as_bytes()).map(Some).map_err(|why| Error::evaluation(why.0))
        }),
        "json_get_int" => by_key::<_, Int64Array>(call, integer),
        "json_get_float" => by_key::<_, Float64Array>(call, float),
        "json_get_bool" => by_key::<_, BooleanArray>(call, boolean),
        "json_get_string" => to_text(keyed(call)?, |row, _| child(&row)?.map_or(Ok(None), scalar)),
        "json_extract" => to_text(with_path(call, 2)?, |row, paths| {
            Ok(match select(&row, paths)?[..] {
                [] => None,
                [only] => Some(only.into()),
                ref all => Some(format!("[{}]", all.join(",")).into()),
            })
        }),
        "json_exists" => to_values::<_, BooleanArray>(with_path(call, 2)?, |row, paths| {
            Ok(Some(!select(&row, paths)?.is_empty()))
        }),
        "json_array_length" => to_values::<_, Int64Array>(with_path(call, 2)?, |row, paths| {
            let first = select(&row, paths)?.first().map_or(Ok(None), |json| items(json))?;
            Ok(first.map(|items| items.len() as i64))
        }),
        "json_array_contains" => to_values::<_, BooleanArray>(with_path(call, 3)?, contains),
        _ => return Ok(None),
    };
    Ok(Some(node?.with_nullable(true)))
}

/// The first argument, as text.
fn document(call: &Call) -> Result<Node> {
    let value = call.args[0].clone();
    if Family::of(&value.data_type) != Family::Binary {
        return expect(call.name, value, Family::Text);
    }
    Node::fallible_call(vec![value], |args| {
        let mut texts = Texts::new(args.rows);
        let decode = |bytes| {
            let mut text = String::new();
            let refusal = |_| Error::evaluation("bytes are not binary JSON; cast text to STRING");
            jsonb::decode(bytes, &mut text).map(|()| text).map_err(refusal)
        };
        for bytes in args.array_as(0, &DataType::LargeBinary)?.as_binary::<i64>() {
            texts.push(bytes.map(decode).transpose()?.as_deref())?;
        }
        texts.finish(&DataType::LargeUtf8)
    })
}

/// A document, and a key or an index as text.
fn keyed(call: &Call) -> Result<Vec<Node>> {
    let [_, key] = call.exactly()?;
    let key = if key.data_type.is_integer() { key.cast(&DataType::Utf8)? } else { key };
    Ok(vec![document(call)?, expect(call.name, key, Family::Text)?])
}

/// A document, a path, and any other arguments as text.
fn with_path(call: &Call, count: usize) -> Result<Vec<Node>> {
    call.count(count..=count)?;
    call.constant_text(1).ok().map(Path::parse).transpose()?;
    let first = [document(call), expect(call.name, call.args[1].clone(), Family::Text)];
    let others = call.args[2..].iter().map(|it| it.clone().settled()?.cast(&DataType::LargeUtf8));
    first.into_iter().chain(others).collect()
}

fn child<'a>(row: &Row<'a>) -> Result<Option<&'a str>> {
    let (json, key) = (row.text(0), row.text(1));
    match key.parse::<usize>() {
        Ok(index) if let Some(items) = items(json)? => Ok(items.get(index).copied()),
        _ => member(json, key),
    }
}

fn select<'a>(row: &Row<'a>, paths: &mut Parsed<Path>) -> Result<Vec<&'a str>> {
    paths.get(row.text(1), Path::parse)?.select(row.text(0))
}

fn to_values<T, A: Array + FromIterator<Option<T>> + 'static>(
    args: Vec<Node>,
    function: impl Fn(Row, &mut Parsed<Path>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Result<Node> {
    Node::fallible_call(args, move |args| {
        let (mut values, mut paths) = (Vec::with_capacity(args.rows), Parsed::new());
        for_rows(args, |row| {
            row.map_or(Ok(None), |row| function(row, &mut paths)).map(|value| values.push(value))
        })?;
        Ok(Arc::new(A::from_iter(values)))
    })
}

fn by_key<T: 'static, A>(call: &Call, read: fn(&str) -> Result<Option<T>>) -> Result<Node>
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    to_values::<T, A>(keyed(call)?, move |row, _| child(&row)?.map_or(Ok(None), read))
}

type ToText = for<'a> fn(Row<'a>, &mut Parsed<Path>) -> Result<Option<Cow<'a, str>>>;

fn to_text(args: Vec<Node>, function: ToText) -> Result<Node> {
    Node::fallible_call(args, move |args| {
        let (mut texts, mut paths) = (Texts::new(args.rows), Parsed::new());
        for_rows(args, |row| {
            texts.push(row.map_or(Ok(None), |row| function(row, &mut paths))?.as_deref())
        })?;
        texts.finish(&DataType::Utf8)
    })
}

/// What a string says, or how a number or a boolean is spelt.
fn scalar(json: &str) -> Result<Option<Cow<'_, str>>> {
    Ok(match json.as_bytes() {
        [b'n' | b'[' | b'{', ..] => None,
        [b'"', ..] if json.contains('\\') => {
            Some(Jiter::new(json.as_bytes()).next_str()?.to_owned().into())
        }
        [b'"', ..] => Some(json[1..json.len() - 1].into()),
        _ => Some(json.into()),
    })
}

/// Like [`scalar`], with a boolean as 1 or 0.
fn numeral(json: &str) -> Result<Option<Cow<'_, str>>> {
    match json {
        "true" => Ok(Some("1".into())),
        "false" => Ok(Some("0".into())),
        _ => scalar(json),
    }
}

fn float(json: &str) -> Result<Option<f64>> {
    Ok(numeral(json)?.and_then(|text| text.parse().ok()))
}

/// A fraction is rounded.
fn integer(json: &str) -> Result<Option<i64>> {
    Ok(numeral(json)?.and_then(|text| {
        let rounded =
            || Some(text.parse::<f64>().ok().filter(|it| it.is_finite())?.round() as i128);
        text.parse().ok().or_else(rounded)?.try_into().ok()
    }))
}

fn boolean(json: &str) -> Result<Option<bool>> {
    Ok(scalar(json)?.and_then(|text| match text.to_ascii_lowercase().as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => json.parse().ok().map(|number: f64| number != 0.0),
    }))
}

/// Whether an item is spelt as the value is, or is a string that says so.
fn contains(row: Row, paths: &mut Parsed<Path>) -> Result<Option<bool>> {
    for array in select(&row, paths)? {
        for item in items(array)?.unwrap_or_default() {
            if item == row.text(2) || scalar(item)?.is_some_and(|text| text == row.text(2)) {
                return Ok(Some(true));
            }
        }
    }
    Ok(Some(false))
}
