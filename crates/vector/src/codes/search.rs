//! One query's way through partitions, to a shortlist of estimates.

use super::{Codes, Model, Partition, Quantiser, Rabit, rabit, scalar, tables::Tables};
use crate::{
    Candidate, Effort, Graph, Shortlist, Stopped, Target, Vectors, Workers, graph::Walk, kernel,
};

/// The bytes of codes in a thread's turn. It takes four turns to repay waking one.
const TURN: usize = 384 << 10;

/// A partition, with its number and distance as a [`Ranking`](crate::Ranking) gave them.
type Probe<'a> = (&'a Partition, (u32, f32));

/// Which rows a search may find.
#[derive(Clone, Copy)]
pub struct Sieve<'a> {
    /// From the id in an index to the caller's own number for its row, if that may be found.
    pub admit: &'a (dyn Fn(u64) -> Option<u64> + Sync),
    /// Of the rows, roughly.
    pub share: f32,
}

#[derive(Clone)]
enum Aim {
    None,
    Product(Tables),
    Rabit(rabit::Aim),
}

pub struct Estimator<'a> {
    model: &'a Model,
    target: &'a Target,
    aim: Aim,
    effort: Effort,
    found: Found<'a>,
    rows: Vec<u32>,
    sums: Vec<u32>,
    products: Vec<f32>,
    estimates: Vec<f32>,
}

struct Found<'a> {
    shortlist: Shortlist,
    sieve: Sieve<'a>,
    partitions: u32,
}

impl Found<'_> {
    #[inline]
    fn offer(&mut self, id: u64, estimate: f32) -> bool {
        // A row whose estimate has overflowed must be measured.
        let distance = if estimate.is_nan() { f32::MIN } else { estimate };
        distance <= self.shortlist.bar()
            && (self.sieve.admit)(id).is_some_and(|row| {
                self.shortlist.offer(Candidate { distance, row, place: self.partitions })
            })
    }
}

/// Estimates for rows in any order.
pub(crate) struct Measure<'a>(Reader<'a>);

enum Reader<'a> {
    Flat(&'a Target, &'a Vectors, Vec<f32>),
    Scalar(scalar::Aim<'a>),
}

impl<'a> Measure<'a> {
    /// If the model [walks graphs](Model::walks_graphs).
    pub(crate) fn of(model: &Model, target: &'a Target, partition: &'a Partition) -> Option<Self> {
        Some(Self(match (&model.quantiser, &partition.codes) {
            (_, Codes::Flat(vectors)) => {
                Reader::Flat(target, vectors, vec![0.0; model.shape.width])
            }
            (Quantiser::Scalar(scalar), Codes::Scalar(codes)) => {
                Reader::Scalar(scalar.aim(model.metric, target.point(), codes))
            }
            _ => return None,
        }))
    }

    fn run(&mut self, rows: &[u32], estimates: &mut Vec<f32>) {
        match &mut self.0 {
            Reader::Flat(target, vectors, room) => {
                estimates
                    .extend(rows.iter().map(|row| target.distance(vectors, *row as usize, room)));
            }
            Reader::Scalar(aim) => aim.estimate(rows, estimates),
        }
    }

    /// Appends the estimates of rows that lie far apart.
    pub(crate) fn scattered(&mut self, rows: &[u32], estimates: &mut Vec<f32>) {
        if let Reader::Scalar(aim) = &self.0 {
            rows.iter().for_each(|row| aim.prefetch(*row));
        }
        self.run(rows, estimates);
    }
}

impl Partition {
    pub(crate) fn graph(&self) -> Option<&Graph> {
        self.graph.as_ref()
    }
}

impl<'a> Estimator<'a> {
    /// It keeps the `most` best rows.
    pub fn new(
        model: &'a Model,
        target: &'a Target,
        most: usize,
        effort: Effort,
        sieve: Sieve<'a>,
    ) -> Self {
        let aim = match &model.quantiser {
            Quantiser::Product(product) => Aim::Product(product.aim(model, target.point())),
            Quantiser::Rabit(rabit) => Aim::Rabit(rabit.aim(target.point())),
            _ => Aim::None,
        };
        let found = Found { shortlist: Shortlist::new(most), sieve, partitions: 0 };
        let (rows, sums, products, estimates) = Default::default();
        Self { model, target, aim, effort, found, rows, sums, products, estimates }
    }

    /// The place of each is the number of partitions that had been probed when it was found.
    pub fn shortlist(&self) -> &Shortlist {
        &self.found.shortlist
    }

    /// Searches partitions of its model, the nearest first. What it finds does not depend on the workers.
    pub fn probe(&mut self, partitions: &[Probe], workers: Workers) -> Result<(), Stopped> {
        let each = self.model.fields()[0];
        let bytes = |(partition, _): &Probe| match partition.graph {
            Some(_) => (partition.ids.len() * each).min(32 * self.effort.steps * each),
            None => partition.ids.len() * each,
        };
        let (mut starts, mut held) = (Vec::new(), TURN);
        for (at, partition) in partitions.iter().enumerate() {
            if held >= TURN {
                starts.push(at);
                held = 0;
            }
            held += bytes(partition);
        }
        // The first turn sets a bar for the others, unless there is one, or it would take too long.
        let is_shared = starts.len() > 1 && partitions.iter().map(bytes).sum::<usize>() >= 4 * TURN;
        let is_ready =
            self.found.shortlist.is_full() || partitions.first().map(bytes) > Some(2 * TURN);
        let head = if is_shared { usize::from(!is_ready) } else { starts.len() };
        starts.push(partitions.len());
        partitions[..starts[head]].iter().for_each(|own| self.probe_one(*own));
        if !is_shared {
            return Ok(());
        }
        let (starts, before) = (&starts[head..], self.found.partitions - starts[head] as u32);
        let found = workers.map(starts.len() - 1, 1, |turn| {
            let own = starts[turn.start]..starts[turn.end];
            let (shortlist, partitions_before) =
                (self.found.shortlist.emptied(), before + own.start as u32);
            let found = Found { shortlist, partitions: partitions_before, ..self.found };
            let (aim, (rows, sums, products, estimates)) = (self.aim.clone(), Default::default());
            let mut other = Self { aim, found, rows, sums, products, estimates, ..*self };
            partitions[own].iter().for_each(|own| other.probe_one(*own));
            other.found.shortlist.sorted()
        })?;
        found.into_iter().for_each(|row| _ = self.found.shortlist.offer(row));
        self.found.partitions = before + partitions.len() as u32;
        Ok(())
    }

    fn probe_one(&mut self, (partition, (number, distance)): Probe) {
        let (model, ids) = (self.model, &partition.ids);
        self.found.partitions += 1;
        match (&model.quantiser, &partition.codes, &self.aim) {
            (Quantiser::Rabit(rabit), Codes::Rabit(codes), _) => {
                self.probe_rabit(rabit, codes, (model.centroids.get(number), distance), ids);
            }
            (Quantiser::Product(product), Codes::Product(codes), Aim::Product(aim)) => {
                let (query, centroid) =
                    ((model.metric, self.target.point()), (model.centroids.get(number), distance));
                product.estimate(
                    (codes, aim),
                    query,
                    centroid,
                    (&mut self.sums, &mut self.estimates),
                );
                self.rows.clear();
                kernel::positions_within(
                    &self.estimates,
                    self.found.shortlist.bar(),
                    &mut self.rows,
                );
                for row in &self.rows {
                    self.found.offer(ids[*row as usize], self.estimates[*row as usize]);
                }
            }
            _ => {
                let measure = Measure::of(model, self.target, partition);
                self.probe_singly(measure.expect("the partition is of the model"), partition);
            }
        }
    }

    fn probe_rabit(
        &mut self,
        rabit: &Rabit,
        codes: &rabit::Codes,
        centroid: (&[f32], f32),
        ids: &[u64],
    ) {
        let Self { aim: Aim::Rabit(aim), found, rows, sums, products, estimates: bounds, .. } =
            self
        else {
            unreachable!("it is aimed by its model")
        };
        let terms = rabit.terms(self.model.metric, self.target.point(), centroid, aim);
        rabit.bound((codes, aim), (terms, self.effort.deviations), sums, (products, bounds));
        rows.clear();
        kernel::positions_within(bounds, found.shortlist.bar(), rows);
        if found.sieve.share < 0.9 {
            rows.retain(|row| (found.sieve.admit)(ids[*row as usize]).is_some());
        }
        // The likeliest go first, and lower the bar for the rest.
        let likeliest = 32.min(rows.len());
        if likeliest < rows.len() {
            let bound = |row: &u32| bounds[*row as usize];
            rows.select_nth_unstable_by(likeliest, |a, b| bound(a).total_cmp(&bound(b)));
        }
        for run in rows.chunks(16) {
            let is_open = |row: usize, found: &Found| {
                bounds[row].partial_cmp(&found.shortlist.bar()).is_none_or(|it| it.is_le())
            };
            let run = run.iter().map(|row| *row as usize);
            run.clone()
                .filter(|row| is_open(*row, found))
                .for_each(|row| rabit.prefetch(codes, row));
            for row in run {
                if is_open(row, found) {
                    found.offer(ids[row], rabit.estimate(codes, aim, terms, row, products[row]));
                }
            }
        }
    }

    /// Walks its graph while that is quicker than estimating every row.
    fn probe_singly(&mut self, mut measure: Measure, partition: &Partition) {
        let (ids, Effort { steps, patience, .. }) = (&partition.ids, self.effort);
        let share = self.found.sieve.share;
        let most_steps = Graph::worthwhile_steps(ids.len() as f32 * share.max(0.1));
        let mut seen = None;
        if let Some(graph) = partition.graph.as_ref().filter(|_| steps < most_steps) {
            let mut measure = |rows: &[u32], into: &mut _| measure.scattered(rows, into);
            let (mut walk, mut due) = (Walk::into_graph(graph, None, &mut measure), steps);
            for step in 1..=most_steps {
                for (node, estimate) in walk.fresh() {
                    if self.found.offer(ids[node as usize], estimate) {
                        due = due.max((patience * step as f32) as usize);
                    }
                }
                if step > due && self.found.shortlist.bar() < f32::INFINITY {
                    return;
                } else if step == most_steps
                    || !walk.step(|node| graph.neighbours(0, node), &mut measure)
                {
                    break;
                }
            }
            seen = Some(walk);
        }
        for first in (0..ids.len() as u32).step_by(256) {
            self.rows.clear();
            self.rows.extend(first..(first + 256).min(ids.len() as u32));
            if let Some(walk) = &seen {
                self.rows.retain(|row| !walk.has_seen(*row));
            }
            if share < 0.5 {
                self.rows.retain(|row| (self.found.sieve.admit)(ids[*row as usize]).is_some());
            }
            self.estimates.clear();
            if share < 0.5 {
                measure.scattered(&self.rows, &mut self.estimates);
            } else {
                measure.run(&self.rows, &mut self.estimates);
            }
            for (row, estimate) in self.rows.iter().zip(&self.estimates) {
                self.found.offer(ids[*row as usize], *estimate);
            }
        }
    }
}
