//! Reading Lance's `ZONEMAP` index.
//!
//! Each segment is one Lance file with a row per zone: `min`, `max`, `null_count`, `nan_count`,
//! and the zone's place as `fragment_id`, `zone_start` and `zone_length`, in physical rows.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, UInt32Array,
    cast::AsArray,
    types::{Float64Type, UInt32Type, UInt64Type},
};
use arrow_schema::DataType;
use arrow_select::{nullif::nullif, take::take};
use pennon_format::{Decoder, Rows, Zones};

use super::{descriptors::SharedFile, file::OpenFile};
use crate::{Dataset, Error, Result, manifest::Index, pool::lock};

pub(crate) const FILE: &str = "zonemap.lance";
/// The newest version of the index that is understood, and the one written.
pub(crate) const VERSION: i32 = 1;
/// An index with more zones, a trillion rows at the usual size, is not loaded. Scans do without it.
const MOST_ZONES: u64 = 1 << 27;

/// The zones of one column, by fragment id.
pub(super) type ZoneMap = HashMap<u64, Arc<Zones>>;

impl Dataset {
    /// What the table's indices say of a field; nothing if none is a zone map.
    pub(super) fn zone_map(&self, field: i32, data_type: &DataType) -> Result<Arc<ZoneMap>> {
        let maps = &self.memo().zone_maps;
        if let Some(map) = lock(maps).get(&field) {
            return Ok(map.clone());
        }
        let mut map = ZoneMap::new();
        for index in &self.manifest.indices {
            if index.fields == [field]
                && index.is_zone_map()
                && index.index_version.unwrap_or(0) <= VERSION
                && let Some(coverage) = index.coverage()?
            {
                let zones = self.read_segment(index, data_type);
                let zones =
                    zones.map_err(|error| error.within(format_args!("index {:?}", index.name)))?;
                let covered = |id: &u64| u32::try_from(*id).is_ok_and(|id| coverage.contains(id));
                map.extend(zones.into_iter().filter(|(id, _)| covered(id)));
            }
        }
        Ok(lock(maps).entry(field).or_insert(Arc::new(map)).clone())
    }

    fn read_segment(&self, index: &Index, data_type: &DataType) -> Result<ZoneMap> {
        let (store, path) = self.root.index_file(&self.manifest, index, FILE)?;
        let size = index.files.iter().find(|file| file.path == FILE).map(|file| file.size);
        let open = OpenFile::open_all(vec![(SharedFile::new(store, path, size), 8)])?.remove(0);
        if open.reader.rows() > MOST_ZONES {
            return Ok(ZoneMap::new());
        }
        let read = || {
            let [min, max] = [column(&open, "min")?, column(&open, "max")?];
            if min.data_type() != data_type || max.data_type() != data_type {
                return Ok(ZoneMap::new());
            }
            let segment = Segment {
                min: without_nan(min)?,
                max: without_nan(max)?,
                null_counts: numbers::<UInt32Type>(&open, "null_count")?,
                nan_counts: numbers::<UInt32Type>(&open, "nan_count")?,
                starts: numbers::<UInt64Type>(&open, "zone_start")?,
                lengths: numbers::<UInt64Type>(&open, "zone_length")?,
            };
            let fragments = numbers::<UInt64Type>(&open, "fragment_id")?;
            let mut rows: Vec<_> = (0..fragments.len()).collect();
            rows.sort_by_key(|&row| (fragments[row], segment.starts[row]));
            let groups = rows.chunk_by(|&a, &b| fragments[a] == fragments[b]);
            groups.map(|rows| Ok((fragments[rows[0]], Arc::new(segment.zones(rows)?)))).collect()
        };
        read().map_err(|error: Error| open.blame(error))
    }
}

struct Segment {
    min: ArrayRef,
    max: ArrayRef,
    null_counts: Vec<u32>,
    nan_counts: Vec<u32>,
    starts: Vec<u64>,
    lengths: Vec<u64>,
}

impl Segment {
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
