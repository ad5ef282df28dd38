//! The codes that an index keeps of its vectors, and the distances that they give.
//!
//! A vector is encoded as a record, which is some fields back to back. A partition is stored as a
//! column for each field, whose bytes may be rearranged for the kernel that reads them.

mod extra_bits;
mod product;
mod rabit;
mod rotation;
mod scalar;
mod search;
mod tables;

use arrow_buffer::{Buffer, ScalarBuffer};

use crate::{Centroids, Graph, Metric, Shape, Vectors};
pub use extra_bits::ExtraLayout;
pub use product::Product;
pub use rabit::Rabit;
pub use rotation::Rotation;
pub use scalar::Scalar;
pub(crate) use search::Measure;
pub use search::{Estimator, Sieve};

#[derive(Debug, Clone)]
pub enum Quantiser {
    /// The vectors themselves, of length 1 for cosine.
    Flat,
    Scalar(Scalar),
    Product(Product),
    Rabit(Rabit),
}

/// All that was learnt from a sample, or given.
#[derive(Debug, Clone)]
pub struct Model {
    pub metric: Metric,
    pub shape: Shape,
    pub centroids: Centroids,
    pub quantiser: Quantiser,
}

enum Codes {
    Flat(Vectors),
    Scalar(scalar::Codes),
    Product(product::Codes),
    Rabit(rabit::Codes),
}

/// The rows of one centroid, ready to be searched.
pub struct Partition {
    ids: ScalarBuffer<u64>,
    codes: Codes,
    graph: Option<Graph>,
    memory: usize,
}

impl Partition {
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }

    pub fn memory(&self) -> usize {
        self.memory
    }
}

impl Model {
    /// The bytes in each field of a record.
    pub fn fields(&self) -> Vec<usize> {
        match &self.quantiser {
            Quantiser::Flat => vec![self.shape.width * self.shape.element.bytes()],
            Quantiser::Scalar(_) => vec![self.shape.width],
            Quantiser::Product(product) => vec![product.code_bytes()],
            Quantiser::Rabit(rabit) => rabit.fields(),
        }
    }

    /// Whether its estimates are so rough that many more rows than are wanted must be measured.
    pub fn is_coarse(&self) -> bool {
        match &self.quantiser {
            Quantiser::Flat | Quantiser::Scalar(_) => false,
            Quantiser::Product(_) => true,
            Quantiser::Rabit(rabit) => rabit.bits < 4 || rabit.is_of_residuals,
        }
    }

    /// Whether a graph is a quicker way through a partition than a pass over its codes.
    pub fn walks_graphs(&self) -> bool {
        matches!(self.quantiser, Quantiser::Flat | Quantiser::Scalar(_))
    }

    /// Appends the record of one of `vectors`, given as a `point` too, for a partition.
    pub fn encode(
        &self,
        (vectors, at): (&Vectors, usize),
        point: &[f32],
        partition: u32,
        record: &mut Vec<u8>,
    ) {
        match &self.quantiser {
            Quantiser::Flat if self.metric == Metric::Cosine => {
                self.shape.element.write(point, record)
            }
            Quantiser::Flat => record.extend(vectors.bytes(at)),
            Quantiser::Scalar(scalar) => scalar.encode(point, record),
            Quantiser::Product(product) => {
                product.encode(&self.residual(point, partition), record);
            }
            Quantiser::Rabit(rabit) => rabit.encode(self, point, partition, record),
        }
    }

    /// What a product quantiser is given of a point.
    pub(crate) fn residual(&self, point: &[f32], partition: u32) -> Vec<f32> {
        let mut residual = point.to_vec();
        if self.metric != Metric::Dot {
            crate::centroids::subtract(point, self.centroids.get(partition), &mut residual);
        }
        residual
    }

    /// Rearranges the first fields of a partition's records into their stored column.
    pub fn arrange(&self, fields: Vec<u8>) -> Vec<u8> {
        match &self.quantiser {
            Quantiser::Product(product) => tables::transposed(&fields, product.code_bytes()),
            Quantiser::Rabit(rabit) => tables::packed(&fields, rabit.fields()[0]),
            _ => fields,
        }
    }

    /// From the stored columns of a partition, each of which has a field for every id. The first may
    /// not have been arranged. A graph has a node for every id.
    pub fn partition(
        &self,
        number: u32,
        ids: ScalarBuffer<u64>,
        (mut columns, is_arranged): (Vec<Buffer>, bool),
        graph: Option<Graph>,
    ) -> Partition {
        let stored = columns.iter().map(Buffer::len).chain(graph.as_ref().map(Graph::memory));
        let memory = 12 * ids.len() + 8 * self.centroids.width() + stored.sum::<usize>();
        if !is_arranged {
            columns[0] = Buffer::from_vec(self.arrange(columns[0].to_vec()));
        }
        let (first, centroid) = (columns[0].clone(), self.centroids.get(number));
        let codes = match &self.quantiser {
            Quantiser::Flat => Codes::Flat(Vectors::of_bytes(self.shape, first)),
            Quantiser::Scalar(scalar) => Codes::Scalar(scalar.load(self.metric, centroid, first)),
            Quantiser::Product(product) => Codes::Product(product.load(self, centroid, first)),
            Quantiser::Rabit(rabit) => Codes::Rabit(rabit.load(columns)),
        };
        Partition { ids, codes, graph, memory }
    }

    pub fn memory(&self) -> usize {
        let own = match &self.quantiser {
            Quantiser::Flat | Quantiser::Scalar(_) => 0,
            Quantiser::Product(product) => 8 * product.codebook().len(),
            Quantiser::Rabit(rabit) => rabit.memory(),
        };
        own + self.centroids.memory()
    }
}
