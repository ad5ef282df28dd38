//! Evaluation of a condition on the statistics of zones.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;

use crate::{
    ColumnPath,
    cast::convert,
    node::{Kind, Node},
    set::Set,
    types::plain,
};

/// What is known of one column in each of a run of zones.
#[derive(Debug, Clone, Copy)]
pub struct ZoneStats<'a> {
    /// At most the least value that is neither null nor NaN. Null where unknown.
    pub min: &'a ArrayRef,
    /// At least the greatest such value. Null where unknown.
    pub max: &'a ArrayRef,
    /// Rows in which the value, or a struct above it, is null.
    pub null_counts: &'a [u32],
    pub nan_counts: &'a [u32],
    pub row_counts: &'a [u64],
}

impl ZoneStats<'_> {
    fn covers(&self, zones: usize) -> bool {
        let counts = [self.null_counts.len(), self.nan_counts.len(), self.row_counts.len()];
        [self.min.len(), self.max.len()].iter().chain(&counts).all(|len| *len == zones)
    }

    fn may_hold(&self, member: bool, set: &Set, column: &Node) -> Option<BooleanBuffer> {
        let bounds = |bounds: &ArrayRef| {
            let comparable = plain(bounds.data_type()) == column.data_type;
            comparable.then(|| convert(bounds, &column.data_type).ok())?
        };
        let in_bounds = set.may_hold(member, &bounds(self.min)?, &bounds(self.max)?)?;
        let nan_counts = set.contains_nan() == member;
        Some(BooleanBuffer::collect_bool(in_bounds.len(), |zone| {
            let (nulls, nans) = (self.null_counts[zone], self.nan_counts[zone]);
            let ordinary = u64::from(nulls) + u64::from(nans) < self.row_counts[zone];
            (ordinary && in_bounds[zone]) || (nans > 0 && nan_counts)
        }))
    }
}

pub(crate) fn columns(node: &Node) -> Vec<ColumnPath> {
    match &node.kind {
        Kind::Junction { terms, .. } => terms.iter().flat_map(columns).collect(),
        Kind::Not(operand) => columns(operand),
        Kind::IsNull(operand) | Kind::InSet(operand, _) => {
            Vec::from_iter(operand.as_column().filter(|_| !operand.data_type.is_nested()).cloned())
        }
        _ => Vec::new(),
    }
}

/// The zones in which `node` may come to `wanted`. Null is neither true nor false.
pub(crate) fn may_be<'a>(
    wanted: bool,
    node: &Node,
    zones: usize,
    stats: &dyn Fn(&ColumnPath) -> Option<ZoneStats<'a>>,
) -> BooleanBuffer {
    let of = |operand: &Node| stats(operand.as_column()?).filter(|stats| stats.covers(zones));
    let known = match &node.kind {
        Kind::Constant(value) => {
            let value = arrow_array::cast::AsArray::as_boolean_opt(value);
            let value = value.map(|value| value.is_valid(0) && value.value(0) == wanted);
            value.map(|value| BooleanBuffer::collect_bool(zones, |_| value))
        }
        Kind::Junction { all, terms } => terms
            .iter()
            .map(|term| may_be(wanted, term, zones, stats))
            .reduce(|a, b| if *all == wanted { &a & &b } else { &a | &b }),
        Kind::Not(operand) => Some(may_be(!wanted, operand, zones, stats)),
        Kind::IsNull(operand) => of(operand).map(|stats| {
            BooleanBuffer::collect_bool(zones, |zone| match wanted {
                true => stats.null_counts[zone] > 0,
                false => u64::from(stats.null_counts[zone]) < stats.row_counts[zone],
            })
        }),
        Kind::InSet(operand, set) => {
            of(operand).and_then(|stats| stats.may_hold(wanted, set, operand))
        }
        _ => None,
    };
    known.unwrap_or_else(|| BooleanBuffer::new_set(zones))
}
