//! Distances between lists of numbers. They are null where a search would leave the row out.

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, Datum, Float64Array, cast::AsArray, types::Float64Type};
use arrow_schema::DataType;
use pennon_vector::{Metric, Target, Vectors};

use super::{Call, list::ranges};
use crate::{Error, Result, cast::convert, node::Node, types::Family};

/// Lists with their numbers as doubles. One list may stand for all rows.
struct Lists {
    numbers: Float64Array,
    ranges: Vec<Range<usize>>,
    lists: ArrayRef,
}

impl Lists {
    fn of(lists: &dyn Datum) -> Result<Self> {
        let lists = lists.get().0.slice(0, lists.get().0.len());
        let (items, ranges) = ranges(&lists)?;
        let numbers = match items.data_type() {
            DataType::FixedSizeBinary(2) => {
                let all =
                    Vectors::doubles_of_bfloat16(items.as_fixed_size_binary().values().clone());
                Float64Array::new(all.into(), items.nulls().cloned())
            }
            own if own.is_numeric() || own.is_null() => {
                convert(&items, &DataType::Float64)?.as_primitive::<Float64Type>().clone()
            }
            other => {
                return Err(Error::invalid(format!("a distance is of numbers, not of {other}")));
            }
        };
        Ok(Self { numbers, ranges, lists })
    }

    fn get(&self, row: usize) -> Option<&[f64]> {
        let row = row.min(self.ranges.len() - 1);
        let range = self.ranges[row].clone();
        let nulls = self.numbers.nulls().map(|nulls| nulls.slice(range.start, range.len()));
        let is_whole =
            self.lists.is_valid(row) && nulls.is_none_or(|nulls| nulls.null_count() == 0);
        is_whole.then(|| &self.numbers.values()[range])
    }
}

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    let (metric, finish): (_, fn(f64) -> f64) = match call.name {
        "l2_distance" => (Metric::L2, |square| square),
        "array_distance" | "list_distance" => (Metric::L2, f64::sqrt),
        "cosine_distance" => (Metric::Cosine, |distance| distance),
        "dot_distance" => (Metric::Dot, |product| 1.0 - product),
        "dot_product" | "inner_product" => (Metric::Dot, |product| product),
        "hamming_distance" => (Metric::Hamming, |bits| bits),
        _ => return Ok(None),
    };
    let name = call.name.to_string();
    let node = Node::fallible_call(call.of(2, &[Family::List; 2])?, move |args| {
        let mut sides = [Lists::of(&args.values[0])?, Lists::of(&args.values[1])?];
        sides.sort_by_key(|side| side.ranges.len());
        let ([first, second], mut target) = (&sides, None);
        let mut distance = |row: usize| {
            let Some((a, b)) = first.get(row).zip(second.get(row)) else { return Ok(None) };
            if a.len() != b.len() {
                let (a, b) = (a.len(), b.len());
                return Err(Error::invalid(format!(
                    "{name} needs lists of one length, not {a} and {b}"
                )));
            } else if target.is_none() || first.ranges.len() > 1 {
                target = Target::new(a, metric).ok();
            }
            let raw = target.as_ref().map_or(f64::NAN, |target| match metric {
                Metric::Dot => target.product(b),
                _ => target.precisely(b),
            });
            Ok(Some(finish(raw)).filter(|distance| !distance.is_nan()))
        };
        Ok(Arc::new((0..args.rows).map(&mut distance).collect::<Result<Float64Array>>()?))
    })?;
    Ok(Some(node.with_nullable(true)))
}
