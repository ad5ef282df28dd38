//! Lance's `ZONEMAP` index, and the same statistics as Pennon keeps them in its data files.
//!
//! Each segment is one Lance file with a row per zone: `min`, `max`, `null_count`, `nan_count`,
//! and the zone's place as `fragment_id`, `zone_start` and `zone_length`, in physical rows.

mod build;
mod search;
mod segment;

pub(super) use build::build;
pub(crate) use search::Search;
pub(super) use segment::ZoneMap;

const FILE: &str = "zonemap.lance";
const ROWS_KEY: &str = "rows_per_zone";
