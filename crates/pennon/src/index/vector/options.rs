//! What a caller may choose of a vector index, and what is chosen otherwise.

use std::{ops::RangeInclusive, sync::Arc};

use arrow_schema::DataType;
use pennon_vector::{Element, GraphShape, Metric, Model, Shape};

use super::{Codes, Details, Ivf, layout::Tensor};
use crate::{Error, ErrorKind, Result, index::IndexKind, manifest::Index};

/// One graph is searched sooner than several, but is built and loaded all at once. So by default there is
/// one up to so many rows and elements, and beyond that many small ones.
const ONE_GRAPH: (u64, u64) = (1 << 18, 1 << 28);
const GRAPH_ROWS: u64 = 1 << 16;
/// A partition of fewer rows costs more to find than to search.
const FEWEST_ROWS: u64 = 64;
/// So many times the rows that its centroids were trained for make an index train again.
const OUTGROWN: u64 = 4;

/// The parameters of a vector index. Pennon chooses those that are `None`.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct VectorOptions {
    /// By default L2, or Hamming's for bytes, or cosine where a row has several vectors.
    pub metric: Option<Metric>,
    /// There are never more than vectors.
    pub partitions: Option<usize>,
    /// The rows in a partition, from which their number follows if that is not given.
    pub partition_rows: Option<u64>,
    /// Back to back. Bytes are given as numbers.
    pub centroids: Option<Vec<f32>>,
    /// For PQ. It divides the width.
    pub sub_vectors: Option<usize>,
    /// 8 for SQ, 8 or 4 for PQ, and 1 to 9 (by default 5) for RQ.
    pub bits: Option<u32>,
    /// For PQ: by sub-vector, word and element.
    pub codebook: Option<Vec<f32>>,
    /// For HNSW: the neighbours of a node, 20 by default. The lowest level has twice as many.
    pub m: Option<usize>,
    /// For HNSW: the steps of the search that finds them, 80 by default.
    pub ef_construction: Option<usize>,
    /// For HNSW: the most levels, 7 by default.
    pub max_level: Option<usize>,
    /// The same seed, options and rows give the same index.
    pub seed: u64,
}

/// Options that have been checked against a column.
#[derive(Debug, Clone)]
pub(crate) struct VectorPlan {
    pub(super) shape: Shape,
    pub(super) metric: Metric,
    pub(super) codes: Codes,
    pub(super) bits: u32,
    pub(super) parts: usize,
    pub(super) graph: Option<GraphShape>,
    pub(super) given: VectorOptions,
    /// That of the index's other segments. pylance cannot merge segments whose models differ.
    pub(super) model: Option<Arc<Model>>,
    /// Its centroids and any codebook as they are stored, if floats cannot hold them.
    pub(super) doubles: Vec<Tensor>,
    /// Whether no other segment will remain.
    pub(super) is_alone: bool,
}

fn within(name: &str, given: usize, range: RangeInclusive<usize>) -> Result<usize> {
    let (least, most) = (range.start(), range.end());
    let message = || format!("{name} must be from {least} to {most}, not {given}");
    if range.contains(&given) { Ok(given) } else { Err(Error::invalid(message())) }
}

impl VectorPlan {
    /// For a column of vectors.
    pub(crate) fn new(kind: IndexKind, given: VectorOptions, column: &DataType) -> Result<Self> {
        let shape = Shape::of(column).expect("the column was checked");
        let (width, is_bits) = (shape.width, shape.element == Element::U8);
        let metric = given.metric.unwrap_or(shape.usual_metric());
        let (codes, has_graph) = kind.codes().unwrap_or(match () {
            _ if is_bits => (Codes::Flat, false),
            _ if given.sub_vectors.is_some() || given.codebook.is_some() => (Codes::Product, false),
            _ if width >= 64 && width.is_multiple_of(8) => (Codes::Rabit, false),
            _ => (Codes::Scalar, false),
        });
        let kind = IndexKind::of_codes(codes, has_graph);
        let refuse = |why: &str| Err(Error::invalid(format!("an {kind} index {why}")));
        let has_graph_options = given.m.or(given.ef_construction).or(given.max_level).is_some();
        if is_bits != (metric == Metric::Hamming) {
            return refuse("needs the metric hamming for vectors of bytes, and for no others");
        } else if is_bits && codes != Codes::Flat {
            let message = format!("an {kind} index needs floats; for bytes use IVF_FLAT");
            return Err(Error::new(ErrorKind::SchemaMismatch, message));
        } else if shape.is_multiple && metric != Metric::Cosine {
            return refuse("of several vectors to a row needs floats, and the metric cosine");
        } else if codes == Codes::Rabit && !width.is_multiple_of(8) {
            return refuse(&format!("needs a width that 8 divides, not {width}; use IVF_SQ"));
        } else if codes != Codes::Product
            && (given.sub_vectors.is_some() || given.codebook.is_some())
        {
            return refuse("has no sub-vectors and no codebook; those are for PQ");
        } else if has_graph_options && !has_graph {
            return refuse("has no graph; m, ef_construction and max_level are for HNSW");
        }
        let bits = match (codes, given.bits) {
            (Codes::Rabit, bits) => {
                within("the bits of RQ", bits.unwrap_or(5) as usize, 1..=9)? as u32
            }
            (_, None) | (Codes::Scalar | Codes::Product, Some(8)) => 8,
            (Codes::Product, Some(4)) => 4,
            (_, Some(bits)) => return refuse(&format!("cannot have codes of {bits} bits")),
        };
        let divides =
            |parts: &usize| width.is_multiple_of(*parts) && (bits != 4 || parts.is_multiple_of(2));
        let usual = (width.div_ceil(bits as usize)..width).find(divides).unwrap_or(width);
        let parts = given.sub_vectors.unwrap_or(usual);
        if codes == Codes::Product && !divides(&parts) {
            let even = if bits == 4 { "an even" } else { "a" };
            return refuse(&format!(
                "needs {even} number of sub-vectors by which the width is divisible, and {width} is not by {parts}"
            ));
        }
        let neighbours = within("m", given.m.unwrap_or(20), 2..=1024)?;
        let steps = given.ef_construction.unwrap_or(neighbours.max(80));
        let steps = within("ef_construction", steps, neighbours..=1 << 16)?;
        let levels = within("max_level", given.max_level.unwrap_or(7), 1..=64)?;
        let graph = has_graph.then_some(GraphShape { neighbours, steps, levels });
        let plan = Self {
            shape,
            metric,
            codes,
            bits,
            parts,
            graph,
            given,
            model: None,
            doubles: Vec::new(),
            is_alone: true,
        };
        plan.check_sizes().map(|()| plan)
    }

    fn check_sizes(&self) -> Result<()> {
        let (VectorOptions { partitions, centroids, codebook, .. }, width) =
            (&self.given, self.shape.width);
        partitions
            .map(|count| within("the number of partitions", count, 1..=1 << 20))
            .transpose()?;
        let count = centroids.as_ref().map(|all| partitions.unwrap_or((all.len() / width).max(1)));
        let words = 1 << self.bits;
        for (what, values, rows) in
            [("centroids", centroids, count), ("codebook", codebook, Some(words))]
        {
            let Some((values, rows)) = values.as_ref().zip(rows) else { continue };
            if values.len() != rows * width {
                let found = values.len();
                let message =
                    format!("the {what} must have {rows} times {width} numbers, not {found}");
                return Err(Error::invalid(message));
            } else if !values.iter().all(|value| value.is_finite()) {
                return Err(Error::invalid(format!("the {what} cannot hold NaN or infinity")));
            }
        }
        match self.given.partition_rows {
            Some(0) => Err(Error::invalid("the rows in a partition must be above 0")),
            _ => Ok(()),
        }
    }

    /// For another segment of the index of `index`, whose files gave `loaded` if they open.
    pub(in crate::index) fn like(
        index: &Index,
        loaded: Option<&Ivf>,
        column: &DataType,
    ) -> Result<Self> {
        let details = Details::of(index);
        let silent = || Error::unsupported("it does not say of what kind it is; build it again");
        let own = loaded.map(|loaded| &loaded.details).unwrap_or(&details);
        let (kind, metric) = own.family().ok_or_else(silent)?;
        let number = |number: u32| (number > 0).then_some(number as usize);
        let m = own.graph.and_then(|graph| number(graph.m));
        let given = VectorOptions {
            metric: Some(metric),
            partition_rows: Some(own.partition_rows).filter(|rows| *rows > 0),
            sub_vectors: own.product.and_then(|codes| number(codes.parts)),
            bits: own.product.or(own.rabit).map(|codes| codes.bits).filter(|bits| *bits > 0),
            ef_construction: own.graph.and_then(|graph| number(graph.ef_construction)).max(m),
            max_level: own.graph.and_then(|graph| number(graph.max_level)),
            m,
            ..Default::default()
        };
        let model = loaded.filter(|loaded| loaded.is_current).map(|loaded| loaded.model.clone());
        let doubles =
            loaded.filter(|_| model.is_some()).map(|it| it.doubles.clone()).unwrap_or_default();
        let mut plan = Self { model, doubles, is_alone: false, ..Self::new(kind, given, column)? };
        plan.given.partition_rows =
            plan.given.partition_rows.filter(|_| plan.model.is_some() || loaded.is_none());
        Ok(plan)
    }

    /// Whether its model is unfit for a table of so many rows, or there is none.
    pub(crate) fn is_outgrown(&self, rows: u64) -> bool {
        let partitions = self.model.as_ref().map_or(0, |model| model.centroids.count() as u64);
        rows > partitions
            .saturating_mul(self.given.partition_rows.unwrap_or(0))
            .saturating_mul(OUTGROWN)
    }

    pub(crate) fn is_trained(&self) -> bool {
        self.model.is_some()
    }

    /// For a segment that takes the place of all others.
    pub(crate) fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }

    /// With nothing learnt. It keeps its number of partitions unless that is too few for `rows`.
    pub(crate) fn untrained(mut self, rows: u64) -> Self {
        if let Some(model) = &self.model {
            self.given.partitions =
                Some(model.centroids.count()).filter(|_| !self.is_outgrown(rows));
            self.given.partition_rows = None;
        }
        Self { model: None, doubles: Vec::new(), is_alone: true, ..self }
    }

    /// For about so many vectors.
    pub(super) fn partitions(&self, vectors: u64) -> usize {
        let count = match (self.given.partitions, self.given.partition_rows) {
            (Some(count), _) => count as u64,
            (_, Some(rows)) => vectors / rows,
            _ if self.graph.is_some()
                && vectors <= ONE_GRAPH.0.min(ONE_GRAPH.1 / self.shape.width as u64) =>
            {
                1
            }
            _ if self.graph.is_some() => vectors.div_ceil(GRAPH_ROWS),
            _ => vectors.isqrt().min(vectors / FEWEST_ROWS),
        };
        count.clamp(1, vectors.clamp(1, 1 << 20)) as usize
    }

    /// Of a segment with so many vectors in so many partitions.
    pub(super) fn details(&self, vectors: u64, partitions: usize) -> Details {
        let own = vectors.div_ceil(partitions.max(1) as u64);
        let rows = self.given.partition_rows.filter(|_| self.given.partitions.is_none());
        Details::new(
            self.metric,
            (self.codes, self.bits, self.parts),
            self.graph,
            rows.unwrap_or(own),
        )
    }

    /// That of the format of its segments.
    pub(super) fn version(&self) -> i32 {
        if self.codes == Codes::Rabit { 2 + i32::from(self.graph.is_some()) } else { 1 }
    }
}
