//! From a stable row id to the stored rows that have it.

use std::ops::Range;

use super::locate::Place;
use crate::manifest::RowIds;

/// Every run of consecutive ids in a table. Runs overlap, since a moved row leaves its id behind
/// on a deleted one. Sorted by first id, they are a search tree: the middle of any part is its root.
#[derive(Debug)]
pub(super) struct IdIndex(Vec<Run>);

#[derive(Debug)]
struct Run {
    ids: Range<u64>,
    first: Place,
    /// The end of the ids of all the runs that this is the root of.
    reach: u64,
}

impl IdIndex {
    /// From the ids of each fragment, in the manifest's order.
    pub(super) fn new(fragments: &[Option<&RowIds>]) -> Self {
        let mut runs = Vec::new();
        for (fragment, ids) in (0..).zip(fragments) {
            // There are as many ids as the fragment has rows, so each offset fits.
            let first = |offset| Place { fragment, offset: offset as u32 };
            let own = ids.iter().flat_map(|ids| ids.runs());
            runs.extend(own.map(|(offset, ids)| Run { ids, first: first(offset), reach: 0 }));
        }
        runs.sort_by_key(|run| run.ids.start);
        set_reach(&mut runs);
        Self(runs)
    }

    /// Calls `found` with each row that has `id`, live or not.
    pub(super) fn find(&self, id: u64, found: &mut impl FnMut(Place)) {
        search(&self.0, id, found);
    }
}

fn set_reach(runs: &mut [Run]) -> u64 {
    let (before, rest) = runs.split_at_mut(runs.len() / 2);
    let Some((root, after)) = rest.split_first_mut() else { return 0 };
    root.reach = root.ids.end.max(set_reach(before)).max(set_reach(after));
    root.reach
}

fn search(mut runs: &[Run], id: u64, found: &mut impl FnMut(Place)) {
    while let (before, [root, after @ ..]) = runs.split_at(runs.len() / 2)
        && id < root.reach
    {
        if id < root.ids.start {
            runs = before;
            continue;
        }
        search(before, id, found);
        if id < root.ids.end {
            found(Place { offset: root.first.offset + (id - root.ids.start) as u32, ..root.first });
        }
        runs = after;
    }
}
