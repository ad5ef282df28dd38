//! `BLOOMFILTER`: for each zone of rows, a filter that says which values it cannot have.
//!
//! The file has a row for each zone: its place, `has_null`, and `bloom_filter_data`. That is
//! Parquet's split-block filter without a header: blocks of eight u32. The high half of a value's
//! XXH64 picks the block, and the low half one bit of each word. Values are hashed as they are stored.

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, cast::AsArray, types::UInt64Type};
use arrow_buffer::ToByteSlice;
use arrow_schema::DataType;
use pennon_expr::Test;
use pennon_format::Rows;
use roaring::RoaringTreemap;
use twox_hash::XxHash64;

use super::{
    Parameters,
    build::{Build, NewColumn, ZONE_PLACE},
    file::{FileColumn, SegmentFile},
    kind::MOST_ZONE_ROWS,
    segment::{Found, Probe, Reach, Segment},
};
use crate::{Result, interrupt, manifest::IndexFile, rows::address, session::Cached};

const FILE: &str = "bloomfilter.lance";
const ROWS_KEY: &str = "bloomfilter_item";
const RATE_KEY: &str = "bloomfilter_probability";
const ZONE_ROWS: u64 = 8192;
const FALSE_POSITIVE_RATE: f64 = 0.00057;

const BLOCK: usize = 32;
const MOST_FILTER_BYTES: usize = 128 << 20;
const SALTS: [u32; 8] = [
    0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31,
];
/// With more values than this, nearly every zone passes by chance.
const MOST_VALUES: usize = 4096;
/// The cost of asking a zone about a value.
const QUESTION_COST: u64 = 20;
/// About so many bytes of filters are read, and kept, together.
const PART_BYTES: u64 = 4 << 20;

pub(super) fn can_hash(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_integer()
        || matches!(data_type, Float32 | Float64 | Utf8 | LargeUtf8 | Binary | LargeBinary)
        || matches!(data_type, Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..))
}

/// Which of so many blocks has the bits of `hash`, and the bit of each of its words.
fn bits(hash: u64, blocks: usize) -> (usize, [u32; 8]) {
    let masks = SALTS.map(|salt| 1 << ((hash as u32).wrapping_mul(salt) >> 27));
    ((((hash >> 32) * blocks as u64) >> 32) as usize, masks)
}

fn may_have(filter: &[u8], hash: u64) -> bool {
    let blocks = filter.as_chunks::<BLOCK>().0;
    let (block, masks) = bits(hash, blocks.len());
    let words = blocks[block].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    words.zip(masks).all(|(word, mask)| word & mask != 0)
}

fn filter(values: &ArrayRef, rate: f64) -> Result<Vec<u8>> {
    let bytes = -(values.len() as f64) / (-rate.powf(0.125)).ln_1p();
    let len = (bytes as usize).clamp(BLOCK, MOST_FILTER_BYTES).next_power_of_two();
    let mut filter = vec![[0u32; 8]; len / BLOCK];
    let add = |value: &[u8]| {
        let (block, masks) = bits(XxHash64::oneshot(0, value), len / BLOCK);
        filter[block].iter_mut().zip(masks).for_each(|(word, mask)| *word |= mask);
    };
    match values.data_type().primitive_width() {
        Some(width) => {
            let data = values.to_data();
            let stored = &data.buffers()[0][data.offset() * width..];
            let valid = (0..data.len()).filter(|row| data.is_valid(*row));
            valid.map(|row| &stored[row * width..][..width]).for_each(add);
        }
        None => {
            let values = arrow_cast::cast(values, &DataType::LargeBinary)?;
            values.as_binary::<i64>().iter().flatten().for_each(add);
        }
    }
    Ok(filter.as_flattened().to_byte_slice().to_vec())
}

pub(super) fn build(build: &Build) -> Result<Vec<IndexFile>> {
    let Parameters { zone_rows, false_positive_rate } = build.recipe.parameters;
    let (rows, rate) =
        (zone_rows.unwrap_or(ZONE_ROWS), false_positive_rate.unwrap_or(FALSE_POSITIVE_RATE));
    let keys = [(ROWS_KEY, rows.to_string()), (RATE_KEY, rate.to_string())];
    build.write_zones(FILE, &keys, rows, move |values, place| {
        let has_null = BooleanArray::from(vec![values.null_count() > 0]);
        let filter = BinaryArray::from_iter_values([filter(values, rate)?]);
        let own: [NewColumn; 2] = [
            ("has_null", Arc::new(has_null), false),
            ("bloom_filter_data", Arc::new(filter), false),
        ];
        Ok(place.into_iter().chain(own).collect())
    })
}

pub(super) struct Bloom {
    file: SegmentFile,
    filters: FileColumn,
    /// The addresses of each zone.
    zones: Vec<Range<u64>>,
    has_null: BooleanArray,
    parameters: Parameters,
}

/// The filters of some zones in a row.
struct Filters(BinaryArray);

impl Cached for Filters {
    fn memory(&self) -> usize {
        self.0.get_array_memory_size()
    }
}

impl Cached for Bloom {
    fn memory(&self) -> usize {
        self.file.memory() + size_of_val(&self.zones[..])
    }
}

impl Bloom {
    pub(super) fn open(reach: Reach) -> Result<Self> {
        let file = SegmentFile::open(reach, FILE)?;
        let [ids, starts, lengths] = ZONE_PLACE.map(|name| file.column_of(name, &DataType::UInt64));
        let has_null = file.column_of("has_null", &DataType::Boolean)?;
        let [has_null, place @ ..] =
            file.read_all(reach, [&has_null, &ids?, &starts?, &lengths?])?;
        let [ids, starts, lengths] = place.map(|array| file.numbers::<UInt64Type>(&array));
        let (ids, starts, lengths) = (ids?, starts?, lengths?);
        let zone = |row: usize| {
            let [id, start, end] =
                [ids[row], starts[row], starts[row].saturating_add(lengths[row])];
            let at = |offset| Some(address::of(u32::try_from(id).ok()?.into(), offset));
            Some(at(start.try_into().ok()?)?..at(end.try_into().ok()?)?)
        };
        let zones = (0..ids.len()).map(zone).collect::<Option<_>>();
        Ok(Self {
            zones: zones.ok_or_else(|| file.corrupt("a zone lies outside any fragment"))?,
            has_null: has_null.as_boolean().clone(),
            filters: file.column_of("bloom_filter_data", &DataType::Binary)?,
            parameters: Parameters {
                zone_rows: file.key(ROWS_KEY)?,
                false_positive_rate: file.key(RATE_KEY)?,
            },
            file,
        })
    }

    /// Shows `visit` the filter of each zone, in order.
    fn visit(&self, reach: Reach, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let zones = self.file.rows();
        let step = (PART_BYTES / (self.filters.stored_bytes() / zones.max(1) + 1)).clamp(1, 1024);
        let read = |numbers: &[u32]| {
            let firsts = numbers.iter().map(|number| u64::from(*number) * step);
            let pieces: Vec<_> = firsts.map(|it| Rows::Range(it..zones.min(it + step))).collect();
            let part = |[filters]: [ArrayRef; 1]| {
                let filters = filters.as_binary::<i32>();
                let is_whole = |it: &[u8]| !it.is_empty() && it.len().is_multiple_of(BLOCK);
                match filters.iter().all(|filter| filter.is_some_and(is_whole)) {
                    true => Ok(Filters(filters.clone())),
                    false => Err(self.file.corrupt("a filter is not of whole blocks")),
                }
            };
            self.file.read(reach, [&self.filters], &pieces)?.into_iter().map(part).collect()
        };
        for numbers in Vec::from_iter(0..zones.div_ceil(step) as u32).chunks(16) {
            interrupt::check()?;
            let parts = reach.parts(numbers, read)?;
            parts.iter().flat_map(|part| part.0.iter().flatten()).for_each(&mut visit);
        }
        Ok(())
    }

    /// All rows but those of the zones that cannot match. So rows that are in no zone are kept.
    fn all_but(&self, reach: Reach, mut may_match: impl Iterator<Item = bool>) -> Found {
        let mut rows = RoaringTreemap::new();
        let fragment = |zone: &Range<u64>| address::fragment(zone.start);
        for zones in self.zones.chunk_by(|a, b| fragment(a) == fragment(b)) {
            let own = reach.snapshot.manifest.fragment(fragment(&zones[0]).into());
            let end = own.map(|own| address::of(own.id, 0) + own.physical_rows);
            let is_placed =
                !self.file.may_misplace_zones() || end == zones.last().map(|zone| zone.end);
            for (zone, may_match) in zones.iter().zip(&mut may_match) {
                // The zones of a fragment that has left the table may be of any size.
                let end = zone.end.min(end.unwrap_or(zone.start.saturating_add(MOST_ZONE_ROWS)));
                if is_placed && !may_match && zone.start < end {
                    rows.insert_range(zone.start..end);
                }
            }
        }
        Found { rows, is_complement: true, is_exact: false }
    }
}

impl Segment for Bloom {
    fn probe<'a>(self: Arc<Self>, reach: Reach<'a>, test: &'a Test) -> Result<Option<Probe<'a>>> {
        let zone_cost = QUESTION_COST * self.zones.len() as u64;
        // A zone that passes is scanned.
        let scan_cost = self.parameters.zone_rows.unwrap_or(ZONE_ROWS).min(ZONE_ROWS);
        let values = match test {
            Test::In(values) => values.listed(&reach.data_type()?, MOST_VALUES),
            Test::IsNull => {
                return Probe::of(zone_cost + scan_cost, move || {
                    Ok(self.all_but(reach, self.has_null.iter().map(|it| it != Some(false))))
                });
            }
            _ => None,
        };
        let Some(values) = values else { return Ok(None) };
        let hashes: Vec<_> = values.iter().map(|value| XxHash64::oneshot(0, value)).collect();
        Probe::of(zone_cost * (1 + hashes.len() as u64) + scan_cost, move || {
            let mut may_match = Vec::with_capacity(self.zones.len());
            self.visit(reach, |filter| {
                may_match.push(hashes.iter().any(|hash| may_have(filter, *hash)));
            })?;
            Ok(self.all_but(reach, may_match.into_iter()))
        })
    }

    fn parameters(&self) -> Parameters {
        self.parameters
    }

    fn statistics(&self) -> Result<serde_json::Value> {
        let Parameters { zone_rows, false_positive_rate } = self.parameters;
        Ok(serde_json::json!({
            "type": "BloomFilter",
            "num_blocks": self.zones.len(),
            "number_of_items": zone_rows,
            "probability": false_positive_rate,
        }))
    }

    fn warm(&self, reach: Reach) -> Result<()> {
        self.visit(reach, |_| ())
    }
}
