//! Lloyd's k-means, on a sample that is in no particular order.

use crate::{Centroids, Metric, Stopped, Workers, kernel};

/// Each round looks at this share of the sample: the first ones move centroids far, on any part.
const SHARES: [usize; 8] = [4, 4, 2, 2, 1, 1, 1, 1];

/// `count` centroids of `points`, of which there is at least one. `nearest` gives the number of the
/// nearest of some centroids to each of some points.
pub(crate) fn lloyd(
    points: &[f32],
    (width, count): (usize, usize),
    mut nearest: impl FnMut(&[f32], &[f32]) -> Result<Vec<u32>, Stopped>,
) -> Result<Vec<f32>, Stopped> {
    let rows = points.len() / width;
    let mut centroids: Vec<f32> = points.iter().copied().cycle().take(count * width).collect();
    for (round, share) in SHARES.into_iter().enumerate() {
        let taken = (rows / share).max(rows.min(8 * count));
        let part = &points[(round % share * taken).min(rows - taken) * width..][..taken * width];
        let (owners, mut sizes) = (nearest(&centroids, part)?, vec![0usize; count]);
        let mut sums = vec![0.0f32; count * width];
        kernel::vectorised(
            #[inline(always)]
            || {
                for (point, owner) in part.chunks_exact(width).zip(&owners) {
                    let first = *owner as usize * width;
                    sizes[*owner as usize] += 1;
                    // Differences keep their precision, however far the points are from zero.
                    for (sum, (value, old)) in
                        sums[first..][..width].iter_mut().zip(point.iter().zip(&centroids[first..]))
                    {
                        *sum += value - old;
                    }
                }
            },
        );
        let moves = centroids.chunks_exact_mut(width).zip(sums.chunks_exact(width));
        for ((centroid, sums), size) in moves.zip(&sizes).filter(|(_, size)| **size > 0) {
            centroid.iter_mut().zip(sums).for_each(|(value, sum)| *value += sum / *size as f32);
        }
        if round + 2 < SHARES.len() {
            split_largest(&mut centroids, width, part, &owners, &mut sizes);
        }
    }
    Ok(centroids)
}

/// Moves the centroids that have next to no points beside those that have the most.
fn split_largest(
    centroids: &mut [f32],
    width: usize,
    points: &[f32],
    owners: &[u32],
    sizes: &mut [usize],
) {
    let mean = owners.len() / sizes.len();
    let idle: Vec<_> = (0..sizes.len()).filter(|at| sizes[*at] <= mean / 8).collect();
    let mut members = vec![Vec::new(); sizes.len()];
    (0..).zip(owners).for_each(|(at, owner): (usize, _)| members[*owner as usize].push(at));
    for small in idle {
        let large = (0..sizes.len()).max_by_key(|at| sizes[*at]).expect("there are centroids");
        let old = centroids[large * width..][..width].to_vec();
        let point = |at: usize| &points[at * width..][..width];
        let other = std::iter::from_fn(|| members[large].pop()).find(|at| point(*at) != old);
        // Equal points cannot be parted.
        sizes[large] = other.map_or(0, |_| sizes[large] / 2);
        let Some(other) = other else { continue };
        for (at, (old, value)) in old.iter().zip(point(other)).enumerate() {
            centroids[small * width + at] = old + (value - old) / 16.0;
        }
    }
}

/// `count` centroids for the partitions of an index. There is at least one of `points`.
pub fn train_centroids(
    points: &[f32],
    (width, count): (usize, usize),
    metric: Metric,
    workers: Workers,
) -> Result<Vec<f32>, Stopped> {
    // Short centroids would draw in the points of all directions, and be probed by every search.
    let even = |centroids: &[f32]| {
        let mut centroids = centroids.to_vec();
        if metric == Metric::Cosine {
            let length = |own: &[f32]| kernel::dot(own, own).sqrt();
            let mean = centroids.chunks_exact(width).map(length).sum::<f32>() / count as f32;
            for own in centroids.chunks_exact_mut(width) {
                let scale = mean / length(own).max(1e-10);
                own.iter_mut().for_each(|value| *value *= scale);
            }
        }
        centroids
    };
    let trained = lloyd(points, (width, count), |centroids, points| {
        let centroids = Centroids::new(even(centroids), width);
        workers.map(points.len() / width, 256, |rows| {
            centroids.nearest(&points[rows.start * width..rows.end * width])
        })
    })?;
    Ok(even(&trained))
}
