//! Building a segment.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, RecordBatch, UInt32Array, UInt64Array, cast::AsArray, types::Float64Type,
};
use arrow_schema::{DataType, SortOptions};
use arrow_select::{concat::concat_batches, take::take};
use pennon_format::{Field, Schema, WriterOptions};

use super::FILE;
use crate::{
    Error, Result, file::LanceFileWriter, index::ReadValues, manifest::IndexFile,
    snapshot::Snapshot,
};

const ROWS_PER_ZONE: usize = 8192;

pub(in crate::index) fn check_field(chain: &[&Field], path: &str) -> Result<()> {
    let field = chain[chain.len() - 1];
    let data_type = field.stored_type()?;
    if data_type.is_nested()
        || matches!(data_type, DataType::Null | DataType::Dictionary(..))
        || chain.iter().any(|field| field.is_json() || field.is_blob() || field.is_packed())
    {
        return Err(Error::unsupported(format!(
            "a zone map needs numbers, times, booleans, text or bytes in a column of their \
                 own, which {path:?} ({}) is not",
            field.logical_type
        )));
    }
    Ok(())
}

/// Deleted rows count: they only loosen bounds.
pub(in crate::index) fn build(
    snapshot: &Snapshot,
    field: &Field,
    values: &ReadValues,
    folder: &str,
) -> Result<Vec<IndexFile>> {
    let layout = zone(&arrow_array::new_empty_array(&field.stored_type()?), 0, 0)?.schema();
    let options = WriterOptions { version: snapshot.manifest.file_version()?, favour_size: false };
    let mut schema = Schema::from_arrow(&layout, options.version)?;
    schema.metadata.insert("rows_per_zone".into(), ROWS_PER_ZONE.to_string().into());
    let mut file =
        LanceFileWriter::new(&snapshot.root.store, &format!("{folder}/{FILE}"), &schema, options)?;
    for fragment in &snapshot.manifest.fragments {
        let (mut zones, mut start) = (Vec::new(), 0);
        for values in values(fragment, ROWS_PER_ZONE)? {
            let values = values?;
            zones.push(zone(&values, fragment.id, start)?);
            start += values.len() as u64;
        }
        file.push(&concat_batches(&layout, &zones)?)?;
    }
    Ok(vec![IndexFile { path: FILE.into(), size: file.close()?.finish()?, ..Default::default() }])
}

/// The row of the index for `values`, which begin at the offset `start` of a fragment. They
/// are at most `ROWS_PER_ZONE`, so every count fits 32 bits.
fn zone(values: &ArrayRef, fragment: u64, start: u64) -> Result<RecordBatch> {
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
    let number = |number: u64| Arc::new(UInt64Array::from(vec![number])) as ArrayRef;
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("min", value(ordered.iter().min_by(|&&a, &&b| compare(a, b)))?, true),
        ("max", value(ordered.iter().max_by(|&&a, &&b| compare(a, b)))?, true),
        ("null_count", count(values.null_count()), false),
        ("nan_count", count(nans.len()), false),
        ("negative_nan_count", count(negative_nans.count()), false),
        ("fragment_id", number(fragment), false),
        ("zone_start", number(start), false),
        ("zone_length", number(values.len() as u64), false),
    ])?)
}
