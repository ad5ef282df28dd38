//! Learning a model from a sample of a segment's rows.

use std::sync::Arc;

use arrow_array::{RecordBatch, cast::AsArray, types::UInt64Type};
use pennon_vector::{
    Centroids, Element, ExtraLayout, Metric, Model, Product, Quantiser, Rabit, Rotation, Scalar,
    Trial, Vectors, scattered, train_centroids,
};

use super::{Codes, VectorPlan};
use crate::{
    Error, Result, index::build::Build, pool::with_workers, read, rows::address, snapshot::RowKeys,
};

/// The vectors of a sample, for each centroid and at least.
const PER_CENTROID: usize = 48;
const FEWEST: usize = 1 << 13;
const FEWEST_FOR_PRODUCTS: usize = 1 << 14;
/// A sample is no larger unless its centroids would have only a few vectors each.
const MOST_BYTES: usize = 384 << 20;

/// Vectors as an index sees them, back to back.
#[derive(Default)]
pub(super) struct Points {
    pub values: Vec<f32>,
    pub ids: Vec<u64>,
}

impl Points {
    /// Adds one of `vectors` if it has any distance, and says whether it has.
    pub(super) fn add(
        &mut self,
        (vectors, at): (&Vectors, usize),
        id: u64,
        metric: Metric,
    ) -> bool {
        let first = self.values.len();
        self.values.resize(first + vectors.shape.coordinates(metric), 0.0);
        let is_sound = vectors.point(at, metric, &mut self.values[first..]);
        if is_sound {
            self.ids.push(id)
        } else {
            self.values.truncate(first)
        }
        is_sound
    }
}

/// The vectors of a batch of [`Build::vector_columns`], and the number and id of each.
pub(super) fn vectors_in(batch: &RecordBatch) -> Result<(Vectors, Vec<(usize, u64)>)> {
    let vectors =
        Vectors::of(batch.column(0)).ok_or_else(|| Error::corrupt("it holds no vectors"))?;
    let ids = batch.column(1).as_primitive::<UInt64Type>().values().iter().enumerate();
    let each = ids.flat_map(|(row, id)| vectors.of_row(row).map(|at| (at, *id))).collect();
    Ok((vectors, each))
}

/// Rows from all over the segment, read as they are needed.
struct Sample<'a> {
    build: &'a Build<'a>,
    addresses: Box<dyn Iterator<Item = u64>>,
    points: Points,
    /// How many physical rows have been read, and how many vectors those had.
    read: (u64, u64),
}

impl<'a> Sample<'a> {
    fn new(build: &'a Build, seed: u64) -> Self {
        let (mut rows, mut firsts) = (0, Vec::new());
        for fragment in build.snapshot.manifest.fragments_among(build.sampled) {
            firsts.push((rows, fragment.id));
            rows += fragment.physical_rows;
        }
        let address = move |row: u64| {
            let (first, id) = firsts[firsts.partition_point(|(first, _)| *first <= row) - 1];
            address::of(id, (row - first) as u32)
        };
        // Each run of rows costs a request to an object store.
        let run = if build.snapshot.root.store.is_remote() { 16 } else { 1 };
        let runs = scattered(rows.div_ceil(run), seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1);
        let addresses = runs.flat_map(move |at| at * run..rows.min((at + 1) * run)).map(address);
        Self { build, addresses: Box::new(addresses), points: Points::default(), read: (0, 0) }
    }

    /// Reads on until it has so many vectors, or all.
    fn fill(&mut self, count: usize, plan: &VectorPlan) -> Result<()> {
        let (width, columns) = (plan.shape.coordinates(plan.metric), self.build.column_and_ids()?);
        self.points.values.reserve((count * width).saturating_sub(self.points.values.len()));
        while self.points.ids.len() < count {
            let rows = if plan.shape.is_multiple { 64 } else { 1024 };
            let addresses: Vec<_> = self.addresses.by_ref().take(rows).collect();
            if addresses.is_empty() {
                break;
            }
            let before = self.points.ids.len();
            for batch in
                read::take_batches(self.build.snapshot, RowKeys::Addresses(&addresses), &columns)?
            {
                let (vectors, each) = vectors_in(&batch)?;
                for (at, id) in each {
                    self.points.add((&vectors, at), id, plan.metric);
                }
            }
            self.read.0 += addresses.len() as u64;
            self.read.1 += (self.points.ids.len() - before) as u64;
            crate::interrupt::check()?;
        }
        Ok(())
    }

    /// About how many vectors the segment has.
    fn vectors(&self) -> u64 {
        let rows = self.build.snapshot.manifest.rows_in(self.build.sampled);
        (rows as f64 * self.read.1 as f64 / self.read.0.max(1) as f64).round() as u64
    }
}

pub(super) struct Trained {
    pub model: Arc<Model>,
    /// Unless there are no vectors.
    pub trial: Option<Trial>,
    /// Gives the codes that graphs are built from, where the model's own will not do.
    pub sketcher: Option<Scalar>,
}

/// `None` if there is no model, and no vector from which to learn one.
pub(super) fn train(build: &Build, plan: &VectorPlan) -> Result<Option<Trained>> {
    let (mut sample, width) =
        (Sample::new(build, plan.given.seed), plan.shape.coordinates(plan.metric));
    let fewest = if plan.codes == Codes::Product { FEWEST_FOR_PRODUCTS } else { FEWEST };
    sample.fill(fewest.min(MOST_BYTES / 4 / width).max(1), plan)?;
    let partitions = plan.partitions(sample.vectors());
    if plan.model.is_none() && plan.given.centroids.is_none() {
        let wanted = (PER_CENTROID * partitions).min((MOST_BYTES / 4 / width).max(4 * partitions));
        sample.fill(wanted.min(2 * sample.vectors() as usize), plan)?;
    }
    let Points { values, ids } = sample.points;
    // Queries that had pulled the centroids their way would make the index seem better than it is.
    let queries = Trial::QUERIES.min(ids.len());
    let learnt = if ids.len() >= 16 * queries { &values[queries * width..] } else { &values };
    let scalar = (!ids.is_empty()).then(|| Scalar::train(&values));
    let model = match (&plan.model, scalar) {
        (Some(model), Some(scalar)) if plan.is_alone && plan.codes == Codes::Scalar => {
            Arc::new(Model { quantiser: Quantiser::Scalar(scalar), ..Model::clone(model) })
        }
        (Some(model), _) => model.clone(),
        (None, Some(scalar)) => Arc::new(learn(plan, learnt, partitions.min(ids.len()), scalar)?),
        (None, None) if plan.given.centroids.is_none() && plan.given.codebook.is_none() => {
            return Ok(None);
        }
        (None, None) => {
            return Err(Error::invalid(
                "an index with no vectors cannot keep centroids or a codebook",
            ));
        }
    };
    let trial = (queries > 0 && !build.fragments.is_empty())
        .then(|| Trial::new(&model, values[..queries * width].into(), ids[..queries].into()));
    let sketcher = scalar.filter(|_| plan.graph.is_some() && plan.codes != Codes::Scalar);
    Ok(Some(Trained { model, trial, sketcher }))
}

fn learn(plan: &VectorPlan, points: &[f32], partitions: usize, scalar: Scalar) -> Result<Model> {
    let VectorPlan { shape, metric, given, .. } = plan;
    let width = shape.coordinates(*metric);
    let too_large = || Error::invalid("the centroids or the codebook do not fit the column's type");
    let stored = |values: &[f32]| shape.element.rounded(values).ok_or_else(too_large);
    let centroids = match &given.centroids {
        Some(bytes) if shape.element == Element::U8 => {
            let bytes: Vec<_> = bytes.iter().map(|byte| *byte as u8).collect();
            Element::U8.read(&bytes).ok_or_else(too_large)?
        }
        Some(centroids) => stored(centroids)?,
        None => stored(&with_workers(|workers| {
            train_centroids(points, (width, partitions), *metric, workers)
        })?)?,
    };
    let centroids = Centroids::new(centroids, width);
    let mut model = Model { metric: *metric, shape: *shape, centroids, quantiser: Quantiser::Flat };
    model.quantiser = match plan.codes {
        Codes::Flat => Quantiser::Flat,
        Codes::Scalar => Quantiser::Scalar(scalar),
        Codes::Product => {
            let train = || {
                with_workers(|workers| {
                    Product::train(&model, points, (plan.parts, plan.bits), workers)
                })
            };
            let codebook = given.codebook.clone().map_or_else(train, Ok)?;
            Quantiser::Product(Product::new(stored(&codebook)?, plan.parts, plan.bits))
        }
        Codes::Rabit => {
            let rotation = Rotation::random(width, given.seed);
            Quantiser::Rabit(Rabit::new(rotation, plan.bits, ExtraLayout::Blocked))
        }
    };
    Ok(model)
}
