//! Rows and columns become batches.
//!
//! A [`Projection`] is checked against a version once, giving its `outputs` and their `inputs`.
//! Those are `bound` to the files of each fragment that is read. A scan or a take then comes down
//! to a list of pieces, each some rows of one fragment, which `decode` turns into one batch.

mod bound;
mod cache;
mod decode;
mod digest;
mod facts;
mod inputs;
mod nested;
mod outputs;
mod projection;
mod scan;
mod take;
mod task;
mod tasks;
mod views;

pub(crate) use bound::{FileColumns, bind};
pub(crate) use cache::{open_files, release};
pub(crate) use digest::digest;
pub(crate) use inputs::field_at;
pub(crate) use nested::assemble;
pub(crate) use outputs::{Condition, find_field, outputs, scope, scope_of};
pub use projection::{BlobHandling, Projection};
pub(crate) use projection::{Scores, Selection};
pub(crate) use scan::{BatchStream, ScanRequest};
pub(crate) use take::{take, take_batches, take_first};
pub(crate) use tasks::{BatchBounds, Stop, fragments_at_once};
pub(crate) use views::apply as with_views;
