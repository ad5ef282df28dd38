//! From Arrow arrays to pages: cut the rows into pages, shred each field into leaves with their
//! levels, choose a layout and codecs for each leaf, and lay its bytes out.

mod categories;
mod choose;
pub(crate) mod dictionary;
mod full_zip;
mod levels;
mod mini_block;
mod page;
pub(crate) mod shred;
pub(crate) mod slots;
mod values;
mod writer;

pub(crate) use values::Values;
pub use writer::{EncodedPages, FileWriter, PAGE_BYTES, PageJob, WriterOptions};
