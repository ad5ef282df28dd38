//! Building a graph. Nodes join it in small batches, each of which is linked to those before it, so
//! the graph is the same whatever the number of threads.

use super::{Near, Walk, descend};
use crate::{Stopped, Workers, kernel, scattered};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GraphShape {
    /// The most of a node, but level 0 has twice as many. At least 2.
    pub neighbours: usize,
    /// The steps of the walk that finds them.
    pub steps: usize,
    /// The most.
    pub levels: usize,
}

/// The nodes of a level in order, each with its neighbours and their squared distances.
pub type NewLevel = Vec<(u32, Vec<u32>, Vec<f32>)>;

/// Vectors of 7 bits an element, any two of which the kernel can multiply.
struct Points {
    width: usize,
    codes: Vec<u8>,
    squares: Vec<i32>,
    /// The size of their step, in those of the codes that they came from.
    step: f32,
}

impl Points {
    fn new(codes: &[u8], width: usize, order: &[u32]) -> Self {
        let (mut least, mut most) = (vec![u8::MAX; width], vec![0; width]);
        for code in codes.chunks_exact(width) {
            for ((least, most), byte) in least.iter_mut().zip(&mut most).zip(code) {
                (*least, *most) = (*byte.min(least), *byte.max(most));
            }
        }
        let widest = most.iter().zip(&least).map(|(most, least)| most - least).max().unwrap_or(0);
        let (shift, mut own) = (u8::from(widest > 127), Vec::with_capacity(codes.len()));
        for row in order {
            let code = codes[*row as usize * width..][..width].iter().zip(&least);
            own.extend(code.map(|(byte, least)| (byte - least) >> shift));
        }
        let square = |code: &[u8]| {
            let mut square = [[0]];
            kernel::byte_products([bytemuck::cast_slice(code)], code, &[0], &mut square);
            square[0][0]
        };
        let squares = own.chunks_exact(width).map(square).collect();
        Self { width, codes: own, squares, step: f32::from(1 + shift) }
    }

    fn code(&self, node: u32) -> &[u8] {
        &self.codes[node as usize * self.width..][..self.width]
    }

    /// Appends the distances of `others` from `node`.
    fn measure(&self, node: u32, others: &[u32], distances: &mut Vec<f32>) {
        let (query, square) = (bytemuck::cast_slice(self.code(node)), self.squares[node as usize]);
        for others in others.chunks(64) {
            let products = &mut [[0]; 64][..others.len()];
            kernel::byte_products([query], &self.codes, others, products);
            distances.extend(others.iter().zip(products).map(|(other, [product])| {
                let own = square.wrapping_sub(*product);
                own.wrapping_add(self.squares[*other as usize].wrapping_sub(*product)) as f32
            }));
        }
    }

    /// At most so many of a node's `candidates`: those to which no nearer one leads. With them come
    /// the nearest others, up to that number.
    fn select(&self, mut candidates: Vec<Near>, most: usize) -> (Links, Vec<Near>) {
        candidates.sort_unstable();
        let (mut kept, mut spare, mut between) = (Links::default(), Vec::new(), Vec::new());
        for candidate in candidates {
            if kept.nodes.len() == most {
                break;
            }
            let shortcut = kept.nodes.chunks(4).find_map(|others| {
                between.clear();
                self.measure(candidate.node(), others, &mut between);
                let least = between.iter().copied().fold(f32::MAX, f32::min);
                (least < candidate.distance() || least == 0.0).then_some(least)
            });
            match shortcut {
                None => kept.add(candidate),
                Some(least) => spare.extend((least > 0.0).then_some(candidate)),
            }
        }
        spare.truncate(most - kept.nodes.len());
        spare.shrink_to_fit();
        (kept, spare)
    }
}

#[derive(Clone, Default)]
struct Links {
    nodes: Vec<u32>,
    distances: Vec<f32>,
}

impl Links {
    fn add(&mut self, other: Near) {
        self.nodes.push(other.node());
        self.distances.push(other.distance());
    }

    fn all(&self) -> Vec<Near> {
        self.distances.iter().zip(&self.nodes).map(|(it, node)| Near::new(*it, *node)).collect()
    }
}

impl GraphShape {
    /// The nodes in each level of a graph of so many rows. Node 0 is in all that have any.
    pub fn sizes(&self, rows: usize) -> Vec<usize> {
        std::iter::successors(Some(rows), |rows| Some(rows / self.neighbours))
            .take(self.levels)
            .collect()
    }

    /// From the codes of a [`Scalar`](crate::Scalar) quantiser whose step is `step`.
    pub fn build(
        &self,
        (codes, width): (&[u8], usize),
        step: f32,
        workers: Workers,
    ) -> Result<Vec<NewLevel>, Stopped> {
        // Nodes are numbered in this order meanwhile, so that each level has the first so many.
        let order: Vec<u32> =
            scattered((codes.len() / width) as u64, 0).map(|row| row as u32).collect();
        let (points, mut levels) = (Points::new(codes, width, &order), Vec::new());
        for (height, nodes) in self.sizes(order.len()).into_iter().enumerate().rev() {
            let most = if height == 0 { 2 * self.neighbours } else { self.neighbours };
            levels.push(self.level(&points, &levels, (nodes, most), workers)?);
        }
        let unit = (step * points.step).powi(2);
        let renumbered = |level: Vec<Links>| {
            let node = |(row, Links { nodes, distances }): (&u32, Links)| {
                let nodes = nodes.into_iter().map(|node| order[node as usize]).collect();
                (*row, nodes, distances.into_iter().map(|distance| distance * unit).collect())
            };
            let mut level: NewLevel = order.iter().zip(level).map(node).collect();
            level.sort_unstable_by_key(|(row, ..)| *row);
            level
        };
        Ok(levels.into_iter().rev().map(renumbered).collect())
    }

    /// A level of so many nodes with at most so many links, below those `above`, the highest first.
    fn level(
        &self,
        points: &Points,
        above: &[Vec<Links>],
        (nodes, most): (usize, usize),
        workers: Workers,
    ) -> Result<Vec<Links>, Stopped> {
        let (mut level, mut spares) = (vec![Links::default(); nodes.min(1)], Vec::new());
        let prune = |level: &mut Vec<Links>, full: Vec<usize>| {
            let pruned = workers.map(full.len(), 16, |run| {
                full[run].iter().map(|node| points.select(level[*node].all(), most).0).collect()
            })?;
            full.into_iter().zip(pruned).for_each(|(node, links)| level[node] = links);
            Ok(())
        };
        while level.len() < nodes {
            let (first, mut full) = (level.len(), Vec::new());
            let new = workers.map((first / 32).clamp(1, 2048).min(nodes - first), 16, |run| {
                run.map(|at| self.links(points, above, &level, (first + at) as u32)).collect()
            })?;
            for (node, (links, spare)) in (first as u32..).zip(new) {
                for (other, distance) in links.nodes.iter().zip(&links.distances) {
                    let other = *other as usize;
                    level[other].add(Near::new(*distance, node));
                    // Pruning costs more than all else, so a list may grow well beyond its size.
                    full.extend((level[other].nodes.len() == 2 * most).then_some(other));
                }
                level.push(links);
                spares.push((node, spare));
            }
            prune(&mut level, full)?;
        }
        let full = (0..nodes).filter(|node| level[*node].nodes.len() > most).collect();
        prune(&mut level, full)?;
        // Too few links lead to a node that is far from all. The rest come last, as they slow walks.
        for (node, spare) in spares {
            for other in spare {
                for (from, to) in [(node, other.node()), (other.node(), node)] {
                    let links = &mut level[from as usize];
                    if links.nodes.len() < most && !links.nodes.contains(&to) {
                        links.add(Near::new(other.distance(), to));
                    }
                }
            }
        }
        Ok(level)
    }

    /// The links of a new node to those of `level`.
    fn links(
        &self,
        points: &Points,
        above: &[Vec<Links>],
        level: &[Links],
        node: u32,
    ) -> (Links, Vec<Near>) {
        let mut measure = |others: &[u32], distances: &mut _| {
            others.iter().for_each(|other| kernel::prefetch(points.code(*other)));
            points.measure(node, others, distances);
        };
        let usable = above.iter().filter(|upper| (1..=level.len()).contains(&upper.len()));
        let start = usable.fold(0, |start, upper| {
            descend(start, |node| &upper[node as usize].nodes, &mut measure)
        });
        let (mut walk, mut found) = (Walk::new(level.len()), Vec::with_capacity(2048));
        walk.visit(&[start], &mut measure);
        for step in 0.. {
            found.extend(walk.fresh().map(|(node, distance)| Near::new(distance, node)));
            if step == self.steps || !walk.step(|node| &level[node as usize].nodes, &mut measure) {
                break;
            }
        }
        if found.len() > self.steps {
            found.select_nth_unstable(self.steps);
            found.truncate(self.steps);
        }
        let (mut links, mut spare) = points.select(found, self.neighbours);
        // Among embeddings of texts a few hubs lead to all else, and are too full to lead back. With
        // links to them alone, later nodes would not find this one.
        let lacking = (2 * self.neighbours / 3).saturating_sub(links.nodes.len());
        spare.drain(..lacking.min(spare.len())).for_each(|other| links.add(other));
        (links, spare)
    }
}
