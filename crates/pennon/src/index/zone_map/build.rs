//! Building a segment.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, cast::AsArray, types::Float64Type};
use arrow_schema::{DataType, SortOptions};
use arrow_select::take::take;

use super::{FILE, ROWS_KEY};
use crate::{
    Result,
    index::build::{Build, NewColumn},
    manifest::IndexFile,
};

const ZONE_ROWS: u64 = 8192;

pub(in crate::index) fn build(build: &Build) -> Result<Vec<IndexFile>> {
    let rows = build.recipe.parameters.zone_rows.unwrap_or(ZONE_ROWS);
    build.write_zones(FILE, &[(ROWS_KEY, rows.to_string())], rows, zone)
}

/// The row of the index for the values of a zone, whose counts fit 32 bits.
fn zone(values: &ArrayRef, place: [NewColumn; 3]) -> Result<Vec<NewColumn>> {
    let floats = values
        .data_type()
        .is_floating()
        .then(|| arrow_cast::cast(values, &DataType::Float64))
        .transpose()?;
    let floats = floats.as_ref().map(|floats| floats.as_primitive::<Float64Type>());
    let is_nan = |row: &usize| floats.is_some_and(|floats| floats.value(*row).is_nan());
    let (nans, ordered): (Vec<_>, Vec<_>) =
        (0..values.len()).filter(|&row| values.is_valid(row)).partition(is_nan);
    let negative_nans = nans
        .iter()
        .filter(|&&row| floats.is_some_and(|floats| floats.value(row).is_sign_negative()));
    let compare = arrow_ord::ord::make_comparator(values, values, SortOptions::default())?;
    let value = |row: Option<&usize>| match row {
        Some(&row) => take(values, &UInt32Array::from(vec![row as u32]), None),
        None => Ok(arrow_array::new_null_array(values.data_type(), 1)),
    };
    let count = |count: usize| Arc::new(UInt32Array::from(vec![count as u32])) as ArrayRef;
    let own = [
        ("min", value(ordered.iter().min_by(|&&a, &&b| compare(a, b)))?, true),
        ("max", value(ordered.iter().max_by(|&&a, &&b| compare(a, b)))?, true),
        ("null_count", count(values.null_count()), false),
        ("nan_count", count(nans.len()), false),
        ("negative_nan_count", count(negative_nans.count()), false),
    ];
    Ok(own.into_iter().chain(place).collect())
}
