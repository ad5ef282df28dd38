//! Vector indices: rows in partitions around centroids, each with a short code, and perhaps a graph.
//!
//! `index.idx` has the centroids and the graphs. `auxiliary.idx` has the ids and codes of the rows,
//! partition after partition, and what is needed to read the codes.

mod build;
mod layout;
mod options;
mod segment;
mod train;

pub(super) use build::build;
pub(super) use layout::Details;
pub use options::VectorOptions;
pub(crate) use options::VectorPlan;
pub(crate) use segment::{Ivf, VectorSegment};

/// How the vectors of an index are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Codes {
    Flat,
    Scalar,
    Product,
    Rabit,
}
