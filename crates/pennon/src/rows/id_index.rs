//! From a stable row id to the stored rows that have it.

use std::{ops::Range, sync::Arc};

use super::StoredRow;
use crate::manifest::RowIds;

/// Every run of consecutive ids in a table. Runs overlap, since a moved row leaves its id behind
/// on a deleted one. Sorted by first id, they are a search tree: the middle of any part is its root.
#[derive(Debug)]
pub(crate) struct IdIndex(Vec<Run>);

#[derive(Debug)]
struct Run {
    ids: Range<u64>,
    first: StoredRow,
    /// The end of the ids of all the runs that this is the root of.
    reach: u64,
}

impl IdIndex {
    /// From the ids of each fragment, in the manifest's order.
    pub(crate) fn new(fragments: &[Arc<RowIds>]) -> Self {
        let mut runs = Vec::new();
        for (fragment, ids) in (0..).zip(fragments) {
            // There are as many ids as the fragment has rows, so each offset fits.
            let first = |offset| StoredRow { fragment, offset: offset as u32 };
            let own = ids.runs();
            runs.extend(own.map(|(offset, ids)| Run { ids, first: first(offset), reach: 0 }));
        }
        runs.sort_by_key(|run| run.ids.start);
        set_reach(&mut runs);
        Self(runs)
    }

    pub(crate) fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// Calls `found` with the first and the number of each run of rows that have some of `ids`, live
    /// or not.
    pub(crate) fn find(&self, ids: &Range<u64>, found: &mut impl FnMut(StoredRow, u64)) {
        search(&self.0, ids, found);
    }
}

fn set_reach(runs: &mut [Run]) -> u64 {
    let (before, rest) = runs.split_at_mut(runs.len() / 2);
    let Some((root, after)) = rest.split_first_mut() else { return 0 };
    root.reach = root.ids.end.max(set_reach(before)).max(set_reach(after));
    root.reach
}

fn search(mut runs: &[Run], ids: &Range<u64>, found: &mut impl FnMut(StoredRow, u64)) {
    while let (before, [root, after @ ..]) = runs.split_at(runs.len() / 2)
        && ids.start < root.reach
    {
        if ids.end <= root.ids.start {
            runs = before;
            continue;
        }
        search(before, ids, found);
        let common = ids.start.max(root.ids.start)..ids.end.min(root.ids.end);
        if !common.is_empty() {
            let offset = root.first.offset + (common.start - root.ids.start) as u32;
            found(StoredRow { offset, ..root.first }, common.end - common.start);
        }
        runs = after;
    }
}
