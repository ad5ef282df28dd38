//! One query's search of one segment.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use pennon_vector::{Candidate, Effort, Estimator, Rescoring, Sieve, Target};

use super::{Best, Eligible, Search, exact};
use crate::{Result, index::VectorSegment, pool::with_workers};

const DEFAULT_RECALL: f32 = 0.95;
/// A search goes by where it found at least so many rows, since one alone shows little.
const WITNESSES: usize = 10;
/// A shortlist may be this long, however few the rows. Beyond a share of them, a scan is quicker.
const LONG_LIST: u64 = 4096;
const SCAN_SHARE: u64 = 8;

struct Inquiry<'a> {
    search: &'a Search<'a>,
    segment: &'a VectorSegment<'a>,
    eligible: &'a Eligible<'a>,
    /// Their share of the rows that the segment holds.
    share: f32,
    /// The true distances so far, by address.
    measured: HashMap<u64, f32, FixedState>,
}

/// Offers `best` its nearest rows, and returns true. Otherwise it is as it was, and they must be scanned.
pub(super) fn search(
    search: &Search,
    segment: &VectorSegment,
    eligible: &Eligible,
    best: &mut Best,
) -> Result<bool> {
    let held = match segment.model().shape.is_multiple {
        true => search.snapshot.manifest.rows_in(&segment.listed.fragments),
        false => segment.sizes().iter().copied().map(u64::from).sum(),
    };
    let share = (eligible.rows as f32 / held.max(1) as f32).min(1.0);
    let (mut inquiry, before) = (
        Inquiry { search, segment, eligible, share, measured: Default::default() },
        best.rows.clone(),
    );
    let is_done = match search.column.shape.is_multiple {
        true => inquiry.among_lists(best)?,
        false => inquiry.among_vectors(best)?,
    };
    if !is_done {
        best.rows = before;
    }
    Ok(is_done)
}

impl Inquiry<'_> {
    fn effort(&self, wanted: usize) -> Effort {
        let recall = self.search.request.recall.unwrap_or(DEFAULT_RECALL);
        Effort::for_recall(recall, wanted, self.share, self.segment.calibration())
    }

    /// The length of a shortlist that is likely to have the `wanted` nearest rows.
    fn length_for(&self, wanted: usize) -> usize {
        match self.search.request.refine_factor {
            Some(factor) => wanted.saturating_mul(factor),
            None if self.segment.model().is_coarse() => {
                wanted.saturating_mul(12).saturating_add(64)
            }
            None => wanted.saturating_add((wanted / 2).max(6)).max(WITNESSES),
        }
    }

    fn is_too_long(&self, length: usize) -> bool {
        length as u64 > LONG_LIST.max(self.eligible.rows / SCAN_SHARE)
    }

    /// At most `length` rows with their estimates, the best first.
    fn shortlist(&self, target: &Target, wanted: usize, length: usize) -> Result<Vec<Candidate>> {
        let (request, model, sizes) =
            (self.search.request, self.segment.model(), self.segment.sizes());
        let (mut effort, admit) = (self.effort(wanted), |id| self.eligible.admit(id));
        let (probes, patience) =
            request.nprobes.map_or((effort.probes, effort.patience), |it| (it, 0.0));
        if let Some(ef) = request.ef {
            (effort.steps, effort.patience) = (ef, 0.0);
        }
        effort.steps = effort.steps.max(length);
        let sieve = Sieve { admit: &admit, share: self.share };
        let mut estimator = Estimator::new(model, target, length, effort, sieve);
        let ranking = model.centroids.ranking(target.point(), model.metric);
        let ranking = ranking.filter(|(number, _)| sizes[*number as usize] > 0);
        let mut ranking = ranking.take(request.maximum_nprobes.unwrap_or(usize::MAX));
        let (mut done, mut due) = (0, probes.max(request.minimum_nprobes.unwrap_or(1)));
        loop {
            let round: Vec<_> = ranking.by_ref().take(due - done).collect();
            let numbers: Vec<_> = round.iter().map(|(number, _)| *number).collect();
            let mut ranked = round.iter().copied();
            self.segment.visit(&numbers, |partitions| {
                let group: Vec<_> = partitions.iter().map(|it| &**it).zip(&mut ranked).collect();
                with_workers(|workers| estimator.probe(&group, workers))
            })?;
            let (found, is_last) = (estimator.shortlist().sorted(), round.len() < due - done);
            let latest =
                found.iter().take(wanted.max(WITNESSES)).map(|it| it.place).max().unwrap_or(0);
            done += round.len();
            due = if found.len() < wanted {
                2 * done
            } else {
                (patience * latest as f32).ceil() as usize
            };
            if is_last || due <= done {
                return Ok(found);
            }
        }
    }

    /// Offers `best` those of `rows` that it has not been offered yet.
    fn measure(&mut self, rows: &[Candidate], best: &mut Best) -> Result<()> {
        let is_new = |row: &u64| match self.measured.entry(*row) {
            std::collections::hash_map::Entry::Vacant(new) => new.insert(f32::NAN).is_nan(),
            _ => false,
        };
        let new: Vec<_> = rows.iter().map(|it| it.row).filter(is_new).collect();
        for (row, distance) in new.iter().zip(exact::measure(self.search, &best.targets, &new)?) {
            self.measured.insert(*row, distance);
            best.offer(*row, distance);
        }
        Ok(())
    }

    fn among_vectors(&mut self, best: &mut Best) -> Result<bool> {
        let (k, is_tuned) = (self.search.k, self.search.request.refine_factor.is_some());
        // Rough codes could have most of the rows measured that a caller's few partitions hold.
        let is_capped = self.search.request.nprobes.is_some() && self.segment.model().is_coarse();
        let may_grow = !is_tuned && !is_capped;
        let (mut wanted, mut length, misses) = (k, self.length_for(k), self.effort(k).misses);
        loop {
            let (list, mut errors) =
                (self.shortlist(&best.targets[0], wanted, length)?, Rescoring::default());
            // The first rows must be enough to show how large the errors are.
            let first =
                if self.segment.model().is_coarse() { wanted + 24 } else { wanted.max(WITNESSES) };
            let (mut done, mut more) = (0, if is_tuned { length } else { first }.min(list.len()));
            while more > 0 {
                let rows = &list[done..][..more];
                self.measure(rows, best)?;
                rows.iter().for_each(|it| errors.add(it.distance, self.measured[&it.row]));
                done += more;
                more = errors.wanted(&list[done..], best.bar(), misses).min(done);
            }
            let too_near =
                self.measured.values().filter(|distance| **distance < best.least).count();
            let others = (self.eligible.rows as usize).saturating_sub(length);
            if k + too_near > wanted {
                wanted = 2 * (k + too_near);
                length = length.max(self.length_for(wanted));
            } else if list.len() == length
                && (may_grow || best.bar() == f32::INFINITY)
                && errors.is_cut_short(&list, others, best.bar(), 2.0 * misses)
            {
                length = length.saturating_mul(4);
            } else {
                return Ok(true);
            }
            if self.is_too_long(length) {
                return Ok(false);
            }
        }
    }

    /// Each vector of the query proposes the rows that have its own neighbours, ever more of them, until
    /// four times as many change next to nothing.
    fn among_lists(&mut self, best: &mut Best) -> Result<bool> {
        let (k, targets) = (self.search.k, best.targets.clone());
        let allowed = (1.0 - self.search.request.recall.unwrap_or(DEFAULT_RECALL)) * k as f32 / 2.0;
        let mut wanted = k.saturating_mul(4).max(32);
        loop {
            let (before, length) = (best.rows.sorted(), self.length_for(wanted));
            if self.is_too_long(length) {
                return Ok(false);
            }
            for target in &targets {
                self.measure(&self.shortlist(target, wanted, length)?, best)?;
            }
            let new =
                best.rows.sorted().iter().filter(|it| before.binary_search(it).is_err()).count();
            if before.len() == k && new as f32 <= allowed {
                return Ok(true);
            }
            wanted *= 4;
        }
    }
}
