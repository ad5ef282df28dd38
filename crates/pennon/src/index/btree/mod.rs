//! `BTREE`: all values in order, in pages of equally many rows.
//!
//! ```text
//! page_data.lance     values, ids                       a row for each of the table's
//! page_lookup.lance   min, max, null_count, page_idx    a row for each page; key batch_size
//! ```
//!
//! Nulls come first, and `min` and `max` are a page's first and last value, even if those are null.
//! Early releases of pylance name the second column `row_ids`.
//! pylance's workers may leave the pages in several files, `part_N_page_data.lance`.

mod build;
mod pages;
mod search;

pub(super) use build::build;
pub(super) use pages::BTree;

const PAGES: &str = "page_data.lance";
const LOOKUP: &str = "page_lookup.lance";
const PAGE_ROWS_KEY: &str = "batch_size";
/// What a file without that key has.
const PAGE_ROWS: u64 = 4096;
