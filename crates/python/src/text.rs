//! The arguments of text searches and indices.

use pennon::{
    Error, ErrorKind, Match, TEXT_QUERY_DEPTH, TextOptions, TextQuery, Tokenizer, TokenizerOptions,
};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyString};
use serde_json::{Map, Value, json};

use crate::call::detached;

/// From the name of its kind and a tuple of its parts, as `pennon.query` has them.
fn query(given: &Bound<'_, PyAny>, depth: usize) -> PyResult<TextQuery> {
    if depth > TEXT_QUERY_DEPTH {
        return Err(PyValueError::new_err(format!(
            "a query is nested more than {TEXT_QUERY_DEPTH} deep"
        )));
    }
    let (kind, parts): (Bound<PyString>, Bound<PyAny>) = given.extract()?;
    let inner = |place: usize| query(&parts.get_item(place)?, depth + 1);
    let all = |place: usize| {
        parts
            .get_item(place)?
            .try_iter()?
            .map(|part| query(&part?, depth + 1))
            .collect::<PyResult<_>>()
    };
    Ok(match kind.to_str()? {
        "match" => {
            let mut own = Match::new("", "");
            (
                own.text,
                own.column,
                own.all_words,
                own.boost,
                own.fuzziness,
                own.max_expansions,
                own.prefix_length,
            ) = parts.extract()?;
            own.into()
        }
        "phrase" => {
            parts.extract().map(|(text, column, slop)| TextQuery::Phrase { text, column, slop })?
        }
        "combined" => {
            let (text, columns, all_words) = parts.extract()?;
            TextQuery::Combined { text, columns, all_words }
        }
        "best" => TextQuery::Best(all(0)?),
        "boost" => TextQuery::Boost {
            positive: inner(0)?.into(),
            negative: inner(1)?.into(),
            negative_boost: parts.get_item(2)?.extract()?,
        },
        "boolean" => TextQuery::Boolean { must: all(0)?, should: all(1)?, must_not: all(2)? },
        _ => parts.extract().map(|(text, columns)| TextQuery::Typed { text, columns })?,
    })
}

/// From a query, `prefilter` and `indexed_only`.
pub(crate) fn search(given: &Bound<'_, PyAny>) -> PyResult<pennon::TextSearch> {
    let (parts, prefilter, indexed_only) = given.extract()?;
    let mut own = pennon::TextSearch::from(query(&parts, 0)?);
    (own.prefilter, own.indexed_only) = (prefilter, indexed_only);
    Ok(own)
}

/// From a JSON object of those that differ from their tokenizer's defaults.
pub(crate) fn options(given: &str) -> pennon::Result<TextOptions> {
    let read = || {
        let given: Map<String, Value> = serde_json::from_str(given)?;
        let base = given.get("base_tokenizer").and_then(Value::as_str);
        let mut all = json!(base.map(TokenizerOptions::new).unwrap_or_default());
        given.into_iter().for_each(|(key, value)| all[key] = value);
        serde_json::from_value(all)
    };
    read().map_err(|error| {
        Error::caused_by(ErrorKind::Invalid, error).within("an option of the tokenizer")
    })
}

/// Each term and its position.
#[pyfunction]
pub(crate) fn tokenize(py: Python<'_>, text: &str, given: &str) -> PyResult<Vec<(String, u32)>> {
    detached(py, || {
        let tokenizer = Tokenizer::new(options(given)?.tokenizer);
        let tokens = tokenizer.map_err(|why| Error::new(ErrorKind::Invalid, why))?.tokens(text);
        Ok(tokens.into_iter().map(|token| (token.text, token.position)).collect())
    })
}
