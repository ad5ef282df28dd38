//! Functions by name. Each checks its arguments and builds the node that computes it.

mod digest;
mod distance;
mod json;
mod json_path;
pub(crate) mod list;
pub(crate) mod math;
mod pattern;
mod replace;
mod rows;
pub(crate) mod text;
pub(crate) mod time;

use std::ops::RangeInclusive;

use arrow_schema::DataType;

pub(crate) use math::Arithmetic;

use crate::{
    Error, Result,
    compare::{Comparison, compare, compare_arrays},
    literal,
    node::Node,
    types::{self, Family},
};

/// A call as it was written.
pub(crate) struct Call<'a> {
    name: &'a str,
    args: Vec<Node>,
}

impl Call<'_> {
    fn count(&self, counts: RangeInclusive<usize>) -> Result<()> {
        match counts.contains(&self.args.len()) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "{} cannot take {} arguments",
                self.name,
                self.args.len()
            ))),
        }
    }

    fn exactly<const N: usize>(&self) -> Result<[Node; N]> {
        self.count(N..=N)?;
        Ok(std::array::from_fn(|index| self.args[index].clone()))
    }

    /// The arguments, of which the first `required` must be there, each of the family given.
    fn of(&self, required: usize, families: &[Family]) -> Result<Vec<Node>> {
        self.count(required..=families.len())?;
        self.args
            .iter()
            .zip(families)
            .map(|(arg, family)| expect(self.name, arg.clone(), *family))
            .collect()
    }

    fn constant_text(&self, index: usize) -> Result<&str> {
        let text = self.args.get(index).and_then(literal::text_of);
        text.ok_or_else(|| {
            Error::invalid(format!("argument {} of {} must be quoted text", index + 1, self.name))
        })
    }
}

/// Checks an argument of the function `name`, and gives a bare NULL a type.
fn expect(name: &str, arg: Node, family: Family) -> Result<Node> {
    let (example, wanted) = match family {
        Family::Text => (DataType::Utf8, "text"),
        Family::Number => (DataType::Int64, "a number"),
        Family::List => (types::list_of(DataType::Null), "a list"),
        _ => (DataType::Timestamp(arrow_schema::TimeUnit::Microsecond, None), "a date or time"),
    };
    match literal::read_like(arg, &example)? {
        arg if arg.data_type.is_null() => arg.cast(&example),
        arg if Family::of(&arg.data_type) == family => Ok(arg),
        arg => Err(Error::invalid(format!("{name} takes {wanted}, not {}", arg.data_type))),
    }
}

pub(crate) fn call(name: &str, args: Vec<Node>) -> Result<Node> {
    let call = Call { name, args };
    let usual = [general, list::call, text::call, math::call, time::call];
    for family in usual.into_iter().chain([distance::call, json::call, digest::call]) {
        if let Some(node) = family(&call)? {
            return Ok(node);
        }
    }
    Err(Error::unsupported(format!("the function {name}")))
}

/// The functions of values of any type.
fn general(call: &Call) -> Result<Option<Node>> {
    Ok(Some(match call.name {
        "coalesce" | "ifnull" | "nvl" => {
            call.count(1..=usize::MAX)?;
            Node::coalesce(call.args.clone())?
        }
        "nullif" => {
            let [value, other] = call.exactly()?;
            Node::case(
                vec![(compare(Comparison::Equal, value.clone(), other)?, Node::null())],
                value,
            )?
        }
        "if" => {
            let [when, then, otherwise] = call.exactly()?;
            Node::case(vec![(when, then)], otherwise)?
        }
        "random" | "rand" => call.count(0..=0).map(|()| Node::random())?,
        "greatest" => extreme(call, Comparison::Greater)?,
        "least" => extreme(call, Comparison::Less)?,
        "arrow_cast" | "arrow_try_cast" => {
            let ([value, _], name) = (call.exactly()?, call.constant_text(1)?);
            // Arrow's parser of types recurses, so the name is kept short.
            let to = Some(name).filter(|name| name.len() < 200).and_then(|name| name.parse().ok());
            let to = to.filter(|to| types::checked(to).is_ok());
            let to = to.ok_or_else(|| Error::unsupported(format!("the type {name:?}")))?;
            let cast = if call.name == "arrow_cast" { Node::cast } else { Node::try_cast };
            cast(value, &to)?.cast(&types::plain(&to))?
        }
        _ => return Ok(None),
    }))
}

/// The argument that beats all others, nulls aside.
fn extreme(call: &Call, beats: Comparison) -> Result<Node> {
    call.count(1..=usize::MAX)?;
    Node::call(types::unify(call.args.clone())?, move |args| {
        (1..args.values.len()).try_fold(args.array(0)?, |best, index| {
            let next = args.array(index)?;
            let best_is_null = arrow_arith::boolean::is_null(&best)?;
            let replace = arrow_arith::boolean::or_kleene(
                &compare_arrays(beats, &next, &best)?,
                &best_is_null,
            )?;
            Ok(arrow_select::zip::zip(&replace, &next, &best)?)
        })
    })
}
