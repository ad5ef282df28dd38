//! Requests for string and binary views in place of the stored types.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use pennon_format::schema::{item, retype_children};

use crate::{Error, Result};

/// `natural` with views wherever `requested` has them. Any other difference is an error.
pub(crate) fn apply(natural: &[FieldRef], requested: &Schema) -> Result<Vec<FieldRef>> {
    let names = |fields: &[FieldRef]| fields.iter().map(|f| f.name().clone()).collect::<Vec<_>>();
    let (ours, theirs) = (names(natural), names(requested.fields()));
    if ours != theirs {
        return Err(Error::invalid(format!(
            "output_schema has the columns {theirs:?}, but this read returns {ours:?}"
        )));
    }
    let one = |(natural, requested): (&FieldRef, &FieldRef)| {
        with_views(natural, requested).ok_or_else(|| {
            let show = |field: &Field| {
                let nullness = if field.is_nullable() { "" } else { " not null" };
                format!("{}{nullness}", field.data_type())
            };
            Error::invalid(format!(
                "output_schema gives column {:?} the type {}, but it is {}; only string and \
                 binary views may be asked for",
                natural.name(),
                show(requested),
                show(natural),
            ))
        })
    };
    natural.iter().zip(requested.fields()).map(one).collect()
}

fn with_views(natural: &Field, requested: &Field) -> Option<FieldRef> {
    if natural.is_nullable() && !requested.is_nullable() {
        return None;
    }
    let data_type = type_with_views(natural.data_type(), requested.data_type())?;
    Some(Arc::new(natural.clone().with_data_type(data_type)))
}

fn type_with_views(natural: &DataType, requested: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (natural, requested) {
        _ if natural == requested => natural.clone(),
        (Utf8 | LargeUtf8, Utf8View) | (Binary | LargeBinary, BinaryView) => requested.clone(),
        (List(a), List(b)) => List(with_views(a, b)?),
        (LargeList(a), LargeList(b)) => LargeList(with_views(a, b)?),
        (FixedSizeList(a, n), FixedSizeList(b, m)) if n == m => {
            FixedSizeList(with_views(a, b)?, *n)
        }
        (Map(a, x), Map(b, y)) if x == y => Map(with_views(a, b)?, *x),
        (Dictionary(k, a), Dictionary(j, b)) if k == j => {
            Dictionary(k.clone(), Box::new(type_with_views(a, b)?))
        }
        (Struct(a), Struct(b)) if a.iter().map(|f| f.name()).eq(b.iter().map(|f| f.name())) => {
            Struct(a.iter().zip(b).map(|(a, b)| with_views(a, b)).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// `stored` with the views of `wanted`, which is the type of its nested field at `path`. Either
/// may have struct children that the other lacks.
pub(super) fn push_down(stored: &DataType, path: &[String], wanted: &DataType) -> DataType {
    match (stored, item(stored).and(item(wanted))) {
        (DataType::Struct(_), _) => retype_children(stored, |_, child| match (path, wanted) {
            ([name, below @ ..], _) if name == child.name() => {
                push_down(child.data_type(), below, wanted)
            }
            ([], DataType::Struct(others)) if let Some((_, other)) = others.find(child.name()) => {
                push_down(child.data_type(), &[], other.data_type())
            }
            _ => child.data_type().clone(),
        }),
        (_, Some(other)) => {
            retype_children(stored, |_, item| push_down(item.data_type(), &[], other.data_type()))
        }
        _ => type_with_views(stored, wanted).unwrap_or_else(|| stored.clone()),
    }
}
