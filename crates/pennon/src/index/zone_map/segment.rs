//! Loading a segment.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, UInt32Array,
    cast::AsArray,
    types::{Float64Type, UInt32Type, UInt64Type},
};
use arrow_schema::DataType;
use arrow_select::{nullif::nullif, take::take};
use pennon_format::{Decoder, Rows, Zones};

use super::FILE;
use crate::{
    Error, Result,
    file::{OpenFile, SharedFile},
    manifest::Index,
    session::Cached,
    snapshot::Snapshot,
};

/// An index with more zones, a trillion rows at the usual size, is not loaded. Scans do without it.
const MOST_ZONES: u64 = 1 << 27;

/// The zones of one column, by fragment id.
#[derive(Default)]
pub(super) struct ZoneMap(pub HashMap<u64, Arc<Zones>>);

impl Cached for ZoneMap {
    fn memory(&self) -> usize {
        self.0.values().map(|zones| 64 + zones.memory()).sum()
    }
}

pub(super) fn load(snapshot: &Snapshot, index: &Index, data_type: &DataType) -> Result<ZoneMap> {
    let (store, path) = snapshot.root.index_file(&snapshot.manifest, index, FILE)?;
    let size = index.files.iter().find(|file| file.path == FILE).map(|file| file.size);
    let open = OpenFile::open_all(vec![(SharedFile::new(store, path, size), 8)])?.remove(0);
    if open.reader.rows() > MOST_ZONES {
        return Ok(ZoneMap::default());
    }
    let read = || {
        let [min, max] = [column(&open, "min")?, column(&open, "max")?];
        if min.data_type() != data_type || max.data_type() != data_type {
            return Ok(ZoneMap::default());
        }
        let columns = Columns {
            min: without_nan(min)?,
            max: without_nan(max)?,
            null_counts: numbers::<UInt32Type>(&open, "null_count")?,
            nan_counts: numbers::<UInt32Type>(&open, "nan_count")?,
            starts: numbers::<UInt64Type>(&open, "zone_start")?,
            lengths: numbers::<UInt64Type>(&open, "zone_length")?,
        };
        let fragments = numbers::<UInt64Type>(&open, "fragment_id")?;
        let mut rows: Vec<_> = (0..fragments.len()).collect();
        rows.sort_by_key(|&row| (fragments[row], columns.starts[row]));
        let groups = rows.chunk_by(|&a, &b| fragments[a] == fragments[b]);
        let zones = groups.map(|rows| Ok((fragments[rows[0]], Arc::new(columns.zones(rows)?))));
        zones.collect::<Result<_>>().map(ZoneMap)
    };
    read().map_err(|error: Error| open.blame(error))
}

struct Columns {
    min: ArrayRef,
    max: ArrayRef,
    null_counts: Vec<u32>,
    nan_counts: Vec<u32>,
    starts: Vec<u64>,
    lengths: Vec<u64>,
}

impl Columns {
    /// The zones at these rows, which are in order. The gaps between zones hold only rows that
    /// were deleted before the index was built, so each is joined to the zone after it.
    fn zones(&self, rows: &[usize]) -> Result<Zones> {
        let mut ends: Vec<u64> = Vec::with_capacity(rows.len());
        for &row in rows {
            if self.lengths[row] == 0 || ends.last().is_some_and(|&end| end > self.starts[row]) {
                return Err(Error::corrupt("zones are empty or overlap"));
            }
            ends.push(self.starts[row].saturating_add(self.lengths[row]));
        }
        let picked = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32)); // `MOST_ZONES`.
        Ok(Zones {
            ends,
            min: take(&self.min, &picked, None)?,
            max: take(&self.max, &picked, None)?,
            null_counts: rows.iter().map(|&row| self.null_counts[row]).collect(),
            nan_counts: rows.iter().map(|&row| self.nan_counts[row]).collect(),
        })
    }
}

/// Version 0 lets a NaN be a bound, which says nothing of the other values.
fn without_nan(bounds: ArrayRef) -> Result<ArrayRef> {
    if !bounds.data_type().is_floating() {
        return Ok(bounds);
    }
    let wide = arrow_cast::cast(&bounds, &DataType::Float64)?;
    Ok(nullif(&bounds, &BooleanArray::from_unary(wide.as_primitive::<Float64Type>(), f64::is_nan))?)
}

fn column(open: &OpenFile, name: &str) -> Result<ArrayRef> {
    let (schema, rows) = (open.reader.schema()?, open.reader.rows());
    let missing = || Error::corrupt(format!("not a zone map: it has no column {name:?}"));
    let field = schema.field(name).ok_or_else(missing)?;
    let owners = schema.column_owners(open.reader.version());
    let column = open.reader.column(field, &|id| {
        (0..).zip(&owners).find(|(_, owner)| **owner == id).map(|(at, _)| at)
    })?;
    let output = field.stored_type()?;
    let mut decoder = Decoder::new(field, &output, rows as usize)?;
    decoder.read(&column, &open.source()?, &Rows::Range(0..rows))?;
    Ok(decoder.finish()?)
}

fn numbers<T: ArrowPrimitiveType>(open: &OpenFile, name: &str) -> Result<Vec<T::Native>> {
    let array = column(open, name)?;
    let numbers = array.as_primitive_opt::<T>().filter(|numbers| numbers.null_count() == 0);
    let wrong =
        || Error::corrupt(format!("column {name:?} is not of {} without nulls", T::DATA_TYPE));
    Ok(numbers.ok_or_else(wrong)?.values().to_vec())
}
