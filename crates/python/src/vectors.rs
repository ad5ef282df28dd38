//! The arguments of vector searches and indices: the attributes of the classes of `pennon._vectors`.

use arrow_array::{cast::AsArray, types::Float32Type};
use pennon::{Error, ErrorKind, Metric, Query};
use pyo3::{prelude::*, types::PyBytes};

use crate::import;

fn metric(name: Option<String>) -> pennon::Result<Option<Metric>> {
    let named = |name: String| name.parse().map_err(|why| Error::new(ErrorKind::Invalid, why));
    name.map(named).transpose()
}

/// From the bytes of a vector of float32, or from a pyarrow array.
fn query(given: &Bound<'_, PyAny>) -> PyResult<pennon::Result<Query>> {
    let Ok(bytes) = given.cast::<PyBytes>() else {
        return Ok(Query::from_arrow(&import::array(given)?));
    };
    let floats = bytes.as_bytes().as_chunks().0.iter().map(|four| f32::from_le_bytes(*four));
    Ok(Ok(Query::one(&floats.collect::<Vec<_>>())))
}

#[derive(FromPyObject)]
pub(crate) struct Nearest {
    column: String,
    #[pyo3(from_py_with = query)]
    q: pennon::Result<Query>,
    prefilter: bool,
    indexed_only: bool,
    k: Option<usize>,
    metric: Option<String>,
    recall: Option<f32>,
    distance_range: Option<(Option<f32>, Option<f32>)>,
    use_index: Option<bool>,
    nprobes: Option<usize>,
    minimum_nprobes: Option<usize>,
    maximum_nprobes: Option<usize>,
    refine_factor: Option<usize>,
    ef: Option<usize>,
}

impl Nearest {
    pub(crate) fn request(self) -> pennon::Result<pennon::Nearest> {
        let mut own = pennon::Nearest::new(self.column, self.q?);
        (own.k, own.metric, own.recall) = (self.k, metric(self.metric)?, self.recall);
        (own.prefilter, own.indexed_only) = (self.prefilter, self.indexed_only);
        own.distance_range = self.distance_range.unwrap_or_default();
        own.use_index = self.use_index.unwrap_or(true);
        (own.nprobes, own.refine_factor, own.ef) = (self.nprobes, self.refine_factor, self.ef);
        (own.minimum_nprobes, own.maximum_nprobes) = (self.minimum_nprobes, self.maximum_nprobes);
        Ok(own)
    }
}

/// From `None` or an array of float32, in which a null becomes NaN.
fn floats(given: &Bound<'_, PyAny>) -> PyResult<Option<Vec<f32>>> {
    let array = (!given.is_none()).then(|| import::array(given)).transpose()?;
    let floats = array.as_ref().map(|array| array.as_primitive::<Float32Type>());
    Ok(floats.map(|floats| floats.iter().map(|value| value.unwrap_or(f32::NAN)).collect()))
}

#[derive(FromPyObject)]
pub(crate) struct VectorOptions {
    metric: Option<String>,
    num_partitions: Option<usize>,
    target_partition_size: Option<u64>,
    #[pyo3(from_py_with = floats)]
    ivf_centroids: Option<Vec<f32>>,
    num_sub_vectors: Option<usize>,
    num_bits: Option<u32>,
    #[pyo3(from_py_with = floats)]
    pq_codebook: Option<Vec<f32>>,
    m: Option<usize>,
    ef_construction: Option<usize>,
    max_level: Option<usize>,
    seed: u64,
}

impl VectorOptions {
    pub(crate) fn options(self) -> pennon::Result<pennon::VectorOptions> {
        let mut own = pennon::VectorOptions::default();
        (own.metric, own.seed) = (metric(self.metric)?, self.seed);
        (own.partitions, own.partition_rows) = (self.num_partitions, self.target_partition_size);
        (own.centroids, own.codebook) = (self.ivf_centroids, self.pq_codebook);
        (own.sub_vectors, own.bits) = (self.num_sub_vectors, self.num_bits);
        (own.m, own.ef_construction, own.max_level) =
            (self.m, self.ef_construction, self.max_level);
        Ok(own)
    }
}
