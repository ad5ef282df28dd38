//! The numeric work of vector search. It does no I/O and starts no threads.
//!
//! A [`Model`] puts each vector in the partition of its nearest centroid, and gives it a short code.
//! A search estimates distances from the codes of a few partitions, keeps a [`Shortlist`], and has
//! its caller measure as many of those as the errors of the estimates call for ([`Rescoring`]).

mod calibration;
mod centroids;
mod codes;
mod distance;
mod graph;
mod kernel;
mod kmeans;
mod rescoring;
mod shortlist;
mod vectors;
mod workers;

pub use calibration::{Calibration, Effort, Trial};
pub use centroids::{Centroids, Ranking};
pub use codes::{
    Estimator, ExtraLayout, Model, Partition, Product, Quantiser, Rabit, Rotation, Scalar, Sieve,
};
pub use distance::{Metric, Target};
pub use graph::{Graph, GraphShape, Level, NewLevel};
pub use kmeans::train_centroids;
pub use rescoring::Rescoring;
pub use shortlist::{Candidate, Shortlist};
pub use vectors::{Element, Shape, Vectors};
pub use workers::{Stopped, Workers, scattered};
