//! How hard an index must be searched for a given recall.
//!
//! While it is built, a few of its rows serve as queries. Their true neighbours are found among all
//! the others, and it notes how many partitions, and steps in a graph, it takes to reach each.

use std::sync::{
    Mutex,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};

use crate::{
    Candidate, Centroids, Graph, Metric, Model, Partition, Shortlist, Stopped, Target, Workers,
    codes::Measure, graph::Walk,
};

/// The numbers of neighbours that are measured.
const DEPTHS: [usize; 3] = [10, 30, 100];
/// The shares of them that may be missed.
const MISSES: [f32; 11] = [0.5, 0.3, 0.2, 0.1, 0.06, 0.04, 0.02, 0.01, 0.004, 0.002, 0.0];
/// Of the misses that a recall allows, the share that partitions, or a graph, may cause. The rest is
/// for the codes, and for how queries differ from those that were tried.
const ALLOWANCE: f32 = 0.41;

/// Each list has an entry for each of `MISSES`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calibration {
    /// For each of `DEPTHS`.
    probes: Vec<Vec<u32>>,
    /// For the first of them. It is empty without graphs.
    steps: Vec<u32>,
}

/// What a search does at least, and when it stops.
#[derive(Debug, Clone, Copy)]
pub struct Effort {
    pub probes: usize,
    /// In each graph.
    pub steps: usize,
    /// It goes on until it has done so many times what it had done when it last found a near row.
    pub patience: f32,
    /// A row is ruled out by an estimate that is so many standard deviations too far.
    pub deviations: f32,
    /// The true neighbours that may be expected among the rows that are not measured.
    pub misses: f64,
}

impl Effort {
    /// For `k` neighbours among a `share` of the rows. The recall is below 1.
    pub fn for_recall(recall: f32, k: usize, share: f32, known: Option<&Calibration>) -> Self {
        let (miss, depth) = (1.0 - recall, k as f32 / share.max(1e-6));
        let column = MISSES.iter().position(|own| *own <= ALLOWANCE * miss).unwrap_or(0);
        let row = DEPTHS.iter().position(|own| depth <= *own as f32 * 1.25);
        let probes =
            known.and_then(|it| it.probes.get(row.unwrap_or(DEPTHS.len() - 1))?.get(column));
        let steps = known.and_then(|known| known.steps.get(column));
        // A filter may leave only rows that lie far from the query, of which nothing was measured.
        let is_measured = probes.is_some() && row.is_some() && share > 0.8 && miss > 0.004;
        let steps_for_ten = steps.map_or(3.0 / miss, |steps| *steps as f32).max(16.0);
        Self {
            probes: probes.map_or(3, |probes| *probes as usize).max(1),
            steps: (steps_for_ten * (depth / 10.0).max(1.0).sqrt()).max(depth) as usize,
            patience: if is_measured { 1.5 } else { (0.5 / miss).sqrt().max(2.0) },
            deviations: (-2.0 * miss.ln()).sqrt().max(1.5) - 0.55,
            misses: f64::from(0.15 * miss * k as f32),
        }
    }
}

/// The true neighbours of some rows, as they are found.
pub struct Trial {
    queries: Centroids,
    ids: Vec<u64>,
    metric: Metric,
    /// The bar of each, as the bits of a float. A neighbour's place is its partition.
    neighbours: Vec<(AtomicU32, Mutex<Shortlist>)>,
    steps: Vec<u32>,
}

fn quantiles(mut needs: Vec<u32>) -> Vec<u32> {
    needs.sort_unstable_by(|a, b| b.cmp(a));
    MISSES
        .iter()
        .filter_map(|miss| needs.get((miss * needs.len() as f32) as usize).copied())
        .collect()
}

impl Trial {
    /// The number of queries that measures recall to within about a hundredth.
    pub const QUERIES: usize = 256;

    /// With at least one point, and the id of each.
    pub fn new(model: &Model, points: Vec<f32>, ids: Vec<u64>) -> Self {
        let empty = |_| (f32::INFINITY.to_bits().into(), Shortlist::new(DEPTHS[2]).into());
        let (queries, neighbours) =
            (Centroids::new(points, model.centroids.width()), ids.iter().map(empty).collect());
        Self { queries, ids, metric: model.metric, neighbours, steps: Vec::new() }
    }

    /// Takes in some of the index's points. Threads may call it together.
    pub fn observe(&self, points: &[f32], ids: &[u64], partitions: &[u32]) {
        self.queries.bound::<4>(points, self.metric, |at, point, bounds| {
            for (query, (bound, (bar, nearest))) in bounds.iter().zip(&self.neighbours).enumerate()
            {
                if *bound < f32::from_bits(bar.load(Relaxed)) && self.ids[query] != ids[at] {
                    let distance = self.queries.distance(query as u32, point, self.metric);
                    let mut nearest = nearest.lock().expect("no thread has panicked");
                    nearest.offer(Candidate { distance, row: ids[at], place: partitions[at] });
                    bar.store(nearest.bar().to_bits(), Relaxed);
                }
            }
        });
    }

    fn nearest(&self, query: usize) -> Vec<Candidate> {
        self.neighbours[query].1.lock().expect("no thread has panicked").sorted()
    }

    /// Tries the graph of a partition, once all points have been observed.
    pub fn walk(
        &mut self,
        model: &Model,
        number: u32,
        partition: &Partition,
        workers: Workers,
    ) -> Result<(), Stopped> {
        let walked = workers.map(self.ids.len(), 1, |query| {
            self.steps_of(query.start, model, number, partition).unwrap_or_default()
        })?;
        self.steps.extend(walked);
        Ok(())
    }

    fn steps_of(
        &self,
        query: usize,
        model: &Model,
        number: u32,
        partition: &Partition,
    ) -> Option<Vec<u32>> {
        let (graph, ids) = (partition.graph()?, partition.ids());
        let own = self.nearest(query).into_iter().take(DEPTHS[0]).filter(|it| it.place == number);
        let mut lacking = Some(own.collect::<Vec<_>>()).filter(|own| !own.is_empty())?;
        let mut values: Vec<f64> =
            self.queries.get(query as u32).iter().map(|it| f64::from(*it)).collect();
        if model.metric == Metric::Hamming {
            values = values
                .chunks(8)
                .map(|bits| bits.iter().rfold(0.0, |all, it| 2.0 * all + it))
                .collect();
        }
        let target = Target::new(&values, model.metric).ok()?;
        let mut measure = Measure::of(model, &target, partition)?;
        let mut measure = |rows: &[u32], into: &mut _| measure.scattered(rows, into);
        let itself = ids.iter().position(|id| *id == self.ids[query]).map(|node| node as u32);
        let (mut walk, mut steps) = (Walk::into_graph(graph, itself, &mut measure), Vec::new());
        let most = Graph::worthwhile_steps(ids.len() as f32) as u32;
        for step in 0..most {
            for (node, _) in walk.fresh() {
                let found = lacking.extract_if(.., |it| it.row == ids[node as usize]);
                steps.extend(found.map(|_| step));
            }
            if lacking.is_empty() || !walk.step(|node| graph.neighbours(0, node), &mut measure) {
                break;
            }
        }
        // With so many steps to take, a search looks at every row instead.
        steps.extend(lacking.iter().map(|_| most));
        Some(steps)
    }

    /// `sizes` has the rows of each partition. Searches pass over the empty ones, and so does this.
    pub fn finish(
        self,
        model: &Model,
        sizes: &[u32],
        workers: Workers,
    ) -> Result<Calibration, Stopped> {
        let needs = workers.map(self.ids.len(), 1, |query| {
            let (nearest, point) =
                (self.nearest(query.start), self.queries.get(query.start as u32));
            let ranking = model.centroids.ranking(point, self.metric);
            let mut ranking = (1..).zip(ranking.filter(|(number, _)| sizes[*number as usize] > 0));
            let mut ranks = vec![0; sizes.len()];
            let mut rank = |partition: usize| {
                while ranks[partition] == 0
                    && let Some((rank, (number, _))) = ranking.next()
                {
                    ranks[number as usize] = rank;
                }
                ranks[partition]
            };
            vec![nearest.iter().map(|it| rank(it.place as usize)).collect::<Vec<u32>>()]
        })?;
        let to =
            |depth: usize| needs.iter().flat_map(|own| own.iter().take(depth)).copied().collect();
        Ok(Calibration {
            probes: DEPTHS.map(to).map(quantiles).into(),
            steps: quantiles(self.steps),
        })
    }
}
