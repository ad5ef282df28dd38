//! Graphs of near neighbours, in levels of ever fewer nodes (HNSW).
//!
//! A walk always goes on from the nearest node that it has not left yet. Its length is counted in
//! such steps, which is about what `ef` counts elsewhere.

mod build;

use std::{cmp::Reverse, collections::BinaryHeap};

use arrow_buffer::{OffsetBuffer, ScalarBuffer};

pub use build::{GraphShape, NewLevel};

/// Nodes, and the neighbours of each.
pub struct Level {
    pub nodes: ScalarBuffer<u32>,
    pub ends: OffsetBuffer<i32>,
    pub neighbours: ScalarBuffer<u32>,
}

pub struct Graph {
    entry: u32,
    /// Each with its nodes in order, and their positions; but level 0 has all, in order.
    levels: Vec<(Level, Vec<(u32, u32)>)>,
}

impl Graph {
    /// `None` unless level 0 has all of `rows` nodes in order, and no other is named.
    pub fn new(rows: usize, entry: u32, levels: Vec<Level>) -> Option<Self> {
        let is_sound = |Level { nodes, ends, neighbours }: &Level| {
            let own = neighbours.get(ends[0] as usize..ends[ends.len() - 1] as usize);
            let highest = own.map(|own| own.iter().copied().max().unwrap_or(0));
            ends.len() == nodes.len() + 1 && highest.is_some_and(|it| (it as usize) < rows)
        };
        let has_all = levels.first()?.nodes.iter().map(|node| *node as usize).eq(0..rows);
        if !has_all || entry as usize >= rows || !levels.iter().all(is_sound) {
            return None;
        }
        let sorted = |(height, level): (usize, Level)| {
            let mut places: Vec<_> =
                level.nodes.iter().copied().zip(0..).take_while(|_| height > 0).collect();
            places.sort_unstable();
            (level, places)
        };
        Some(Self { entry, levels: levels.into_iter().enumerate().map(sorted).collect() })
    }

    pub(crate) fn neighbours(&self, height: usize, node: u32) -> &[u32] {
        let (Level { ends, neighbours, .. }, places) = &self.levels[height];
        let at = match places.binary_search_by_key(&node, |(node, _)| *node) {
            _ if height == 0 => node as usize,
            Ok(found) => places[found].1 as usize,
            Err(_) => return &[],
        };
        &neighbours[ends[at] as usize..ends[at + 1] as usize]
    }

    /// A longer walk costs more than a pass over so many rows.
    pub(crate) fn worthwhile_steps(rows: f32) -> usize {
        (rows / 32.0) as usize
    }

    pub(crate) fn memory(&self) -> usize {
        let level = |(level, _): &(Level, _)| {
            8 * level.nodes.len() + 4 * level.ends.lengths().sum::<usize>()
        };
        self.levels.iter().map(level).sum()
    }
}

/// A distance and a node, as one number that orders by the distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Near(i64);

impl Near {
    fn new(distance: f32, node: u32) -> Self {
        let bits = distance.to_bits() as i32;
        Self(i64::from(bits ^ ((bits >> 31) & i32::MAX)) << 32 | i64::from(node))
    }

    fn node(self) -> u32 {
        self.0 as u32
    }

    fn distance(self) -> f32 {
        let key = (self.0 >> 32) as i32;
        f32::from_bits((key ^ ((key >> 31) & i32::MAX)) as u32)
    }
}

/// Appends the distances of some nodes.
type Measure<'a> = &'a mut dyn FnMut(&[u32], &mut Vec<f32>);

/// From `node` to ever nearer neighbours, as far as there are any.
fn descend<'a>(mut node: u32, neighbours: impl Fn(u32) -> &'a [u32], measure: Measure) -> u32 {
    let mut distances = Vec::new();
    measure(&[node], &mut distances);
    let mut best = Near::new(distances[0], node);
    loop {
        distances.clear();
        measure(neighbours(node), &mut distances);
        let each = distances.iter().zip(neighbours(node)).map(|(it, node)| Near::new(*it, *node));
        match each.min().filter(|next| *next < best) {
            Some(next) => (best, node) = (next, next.node()),
            None => return node,
        }
    }
}

pub(crate) struct Walk {
    seen: Vec<u64>,
    ahead: BinaryHeap<Reverse<Near>>,
    /// The nodes that the last step came upon.
    fresh: Vec<u32>,
    distances: Vec<f32>,
}

impl Walk {
    fn new(nodes: usize) -> Self {
        let (seen, ahead) = (vec![0; nodes.div_ceil(64)], BinaryHeap::with_capacity(1024));
        Self { seen, ahead, fresh: Vec::new(), distances: Vec::new() }
    }

    /// At the start of level 0. It acts as if the graph lacked the node `without`, where it can.
    pub(crate) fn into_graph(graph: &Graph, without: Option<u32>, measure: Measure) -> Self {
        let mut walk = Self::new(graph.levels[0].0.nodes.len());
        let mut start = graph.entry;
        for height in (1..graph.levels.len()).rev() {
            let next = descend(start, |node| graph.neighbours(height, node), measure);
            start = if Some(next) == without { start } else { next };
        }
        if let Some(node) = without.filter(|node| *node != start) {
            walk.seen[node as usize / 64] |= 1 << (node % 64);
        }
        walk.visit(&[start], measure);
        walk
    }

    pub(crate) fn has_seen(&self, node: u32) -> bool {
        self.seen[node as usize / 64] >> (node % 64) & 1 == 1
    }

    fn visit(&mut self, nodes: &[u32], measure: Measure) {
        self.fresh.resize(nodes.len(), 0);
        let mut count = 0;
        for node in nodes {
            self.fresh[count] = *node;
            count += usize::from(!self.has_seen(*node));
            self.seen[*node as usize / 64] |= 1 << (node % 64);
        }
        self.fresh.truncate(count);
        self.distances.clear();
        measure(&self.fresh, &mut self.distances);
        for (node, distance) in self.fresh.iter().zip(&self.distances) {
            self.ahead.push(Reverse(Near::new(*distance, *node)));
        }
    }

    /// Says whether there was a node to go on from.
    pub(crate) fn step<'a>(
        &mut self,
        neighbours: impl Fn(u32) -> &'a [u32],
        measure: Measure,
    ) -> bool {
        let Some(Reverse(next)) = self.ahead.pop() else { return false };
        if let Some(Reverse(likely)) = self.ahead.peek() {
            crate::kernel::prefetch(neighbours(likely.node()));
        }
        self.visit(neighbours(next.node()), measure);
        true
    }

    /// The nodes that the last step came upon, with their distances.
    pub(crate) fn fresh(&self) -> impl Iterator<Item = (u32, f32)> {
        self.fresh.iter().copied().zip(self.distances.iter().copied())
    }
}
