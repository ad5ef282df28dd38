//! Loading a segment.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BooleanArray, UInt32Array,
    cast::AsArray,
    types::{Float64Type, UInt32Type, UInt64Type},
};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use arrow_select::{nullif::nullif, take::take};
use pennon_expr::Test;
use pennon_format::Zones;

use super::{FILE, ROWS_KEY};
use crate::{
    Error, Result,
    index::{
        Parameters,
        build::ZONE_PLACE,
        file::SegmentFile,
        segment::{Probe, Reach, Segment},
    },
    manifest::Fragment,
    session::Cached,
};

pub(in crate::index) struct ZoneMap {
    /// By fragment id.
    zones: HashMap<u64, Arc<Zones>>,
    may_be_misplaced: bool,
    zone_rows: Option<u64>,
}

impl Cached for ZoneMap {
    fn memory(&self) -> usize {
        self.zones.values().map(|zones| 64 + zones.memory()).sum()
    }
}

impl ZoneMap {
    pub(in crate::index) fn open(reach: Reach) -> Result<Self> {
        let (file, data_type) = (SegmentFile::open(reach, FILE)?, reach.data_type()?);
        let [min, max] = [file.column("min")?, file.column("max")?];
        if min.data_type != data_type || max.data_type != data_type {
            return Err(Error::unsupported("its bounds are not of the column's type"));
        }
        let [nulls, nans] =
            ["null_count", "nan_count"].map(|it| file.column_of(it, &DataType::UInt32));
        let [ids, starts, lengths] = ZONE_PLACE.map(|it| file.column_of(it, &DataType::UInt64));
        let [min, max, nulls, nans, ids, starts, lengths] =
            file.read_all(reach, [&min, &max, &nulls?, &nans?, &ids?, &starts?, &lengths?])?;
        let columns = Columns {
            min: without_nan(min)?,
            max: without_nan(max)?,
            null_counts: file.numbers::<UInt32Type>(&nulls)?,
            nan_counts: file.numbers::<UInt32Type>(&nans)?,
            starts: file.numbers::<UInt64Type>(&starts)?,
            lengths: file.numbers::<UInt64Type>(&lengths)?,
        };
        let fragments = file.numbers::<UInt64Type>(&ids)?;
        let mut rows: Vec<_> = (0..fragments.len()).collect();
        rows.sort_by_key(|&row| (fragments[row], columns.starts[row]));
        let groups = rows.chunk_by(|&a, &b| fragments[a] == fragments[b]);
        let zones = groups.map(|rows| Ok((fragments[rows[0]], Arc::new(columns.zones(rows)?))));
        let zones = zones.collect::<Result<_>>().map_err(|error| file.blame(error))?;
        Ok(Self {
            zones,
            may_be_misplaced: file.may_misplace_zones(),
            zone_rows: file.key(ROWS_KEY)?,
        })
    }

    pub(super) fn zones_of(&self, fragment: &Fragment) -> Option<Arc<Zones>> {
        let is_whole = |zones: &Zones| zones.ends.last() == Some(&fragment.physical_rows);
        self.zones
            .get(&fragment.id)
            .filter(|zones| !self.may_be_misplaced || is_whole(zones))
            .cloned()
    }
}

impl Segment for ZoneMap {
    /// Its zones are searched with those of data files, as a scan comes to them.
    fn probe<'a>(self: Arc<Self>, _: Reach<'a>, _: &'a Test) -> Result<Option<Probe<'a>>> {
        Ok(None)
    }

    fn parameters(&self) -> Parameters {
        Parameters { zone_rows: self.zone_rows, ..Parameters::default() }
    }

    fn statistics(&self) -> Result<serde_json::Value> {
        let zones: usize = self.zones.values().map(|zones| zones.ends.len()).sum();
        Ok(serde_json::json!({"num_zones": zones, "rows_per_zone": self.zone_rows}))
    }

    fn warm(&self, _: Reach) -> Result<()> {
        Ok(()) // It is loaded whole.
    }
}

struct Columns {
    min: ArrayRef,
    max: ArrayRef,
    null_counts: ScalarBuffer<u32>,
    nan_counts: ScalarBuffer<u32>,
    starts: ScalarBuffer<u64>,
    lengths: ScalarBuffer<u64>,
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
        let picked = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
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
