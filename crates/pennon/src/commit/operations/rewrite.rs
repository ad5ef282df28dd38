//! Committing a compaction.
//!
//! Fragments are scanned in the order of their ids, and new ones get the highest, which would
//! move compacted rows to the end. So every later fragment gets a new id too, and keeps its
//! data files. Indices follow their fragments. If one that cannot covers any of those later
//! fragments, they keep their ids, and the rows do move.

use std::{collections::HashMap, mem::take};

use roaring::RoaringBitmap;

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Error, Result,
    commit::{
        Staging, lineage,
        record::{self, Group},
    },
    error::check_count,
    manifest::{DataFile, Fragment, Index, Manifest},
};

pub(crate) struct Rewrite {
    pub groups: Vec<RewriteGroup>,
    /// Whether a segment cannot follow its fragments to other ids.
    pub is_pinned: fn(&Index, &Manifest) -> bool,
    pub reindex: Box<Reindex>,
}

/// Given the next manifest, whose indices are as they were, the entries that it is to have instead.
type Reindex = dyn Fn(&Manifest, &[Move], &mut Staging) -> Result<Vec<Index>> + Send + Sync;

/// The ids of some fragments, and of those that have their rows now.
pub(crate) struct Move {
    pub old: RoaringBitmap,
    pub new: RoaringBitmap,
}

/// Fragments that hold exactly the live rows of some others, in the same order.
pub(crate) struct RewriteGroup {
    /// Fragment ids, ascending.
    pub old: Vec<u64>,
    pub new: Vec<Fragment>,
}

impl Operation for Rewrite {
    fn kind(&self) -> OperationKind {
        OperationKind::Rewrite
    }

    fn new_files(&self) -> Vec<&DataFile> {
        self.groups.iter().flat_map(|group| &group.new).flat_map(|new| &new.files).collect()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some(rows)
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        let old = || self.groups.iter().flat_map(|group| &group.old).copied();
        tip.not_replaced()?;
        tip.old_rows_fit()?;
        tip.same_files(old())?;
        let deleted = |of: &Manifest, id| of.fragment(id).map(Fragment::deleted_rows);
        match old().find(|&id| deleted(tip.base, id) != deleted(&tip.newest, id)) {
            Some(id) => Err(tip.redo(format!("another writer deleted rows of fragment {id}"))),
            None => Ok(()),
        }
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        draft.next.check_rewritable()?;
        let mut group_of = HashMap::new();
        for group in &self.groups {
            for &id in &group.old {
                if group_of.insert(draft.fragment(id)?.id, group).is_some() {
                    return Err(Error::invalid(format!("fragment {id} is rewritten twice")));
                }
            }
        }
        let mut fragments = take(&mut draft.next.fragments);
        let first = fragments.iter().position(|fragment| group_of.contains_key(&fragment.id));
        let later = fragments.split_off(first.unwrap_or(fragments.len()));
        let others = later.iter().filter(|fragment| !group_of.contains_key(&fragment.id));
        let (others, mut renumber) = (ids(others), true);
        for index in draft.next.indices.iter().filter(|it| (self.is_pinned)(it, &draft.next)) {
            renumber &= index.coverage()?.is_some_and(|covered| covered.is_disjoint(&others));
        }
        draft.next.head.max_fragment_id =
            draft.staging.last_fragment(draft.next.head.max_fragment_id);

        let (mut done, mut renumbered) = (Vec::new(), Vec::new());
        for fragment in later {
            match group_of.get(&fragment.id) {
                Some(group) if group.old[0] == fragment.id => done.push(group.commit(draft)?),
                Some(_) => {}
                None if renumber => {
                    let new = Fragment { id: draft.take_fragment_id()?, ..fragment.clone() };
                    renumbered.push(done.len());
                    done.push(Group { old: vec![fragment], new: vec![new] });
                }
                None => fragments.push(fragment),
            }
        }
        // A deletion file is named after its fragment's id.
        renumbered.retain(|&at| done[at].old[0].deletion_file.is_some());
        let old: Vec<_> = renumbered.iter().map(|&at| &done[at].old[0]).collect();
        let numbers = renumbered.iter().map(|&at| done[at].new[0].id);
        let rows = draft.tip.root.deletions_of(&draft.next, &old)?;
        let mut files = draft.staging.deletion_files(numbers.zip(rows).collect())?;
        for new in done.iter_mut().flat_map(|group| &mut group.new) {
            new.deletion_file = files.remove(&new.id);
            fragments.push(new.clone());
        }
        draft.next.fragments = fragments;
        let moved = |group: &Group| Move { old: ids(&group.old), new: ids(&group.new) };
        let moves: Vec<_> = done.iter().map(moved).collect();
        draft.next.indices = (self.reindex)(&draft.next, &moves, draft.staging)?;
        Ok(Change::Rewrite(record::Rewrite { groups: done, ..Default::default() }))
    }
}

fn ids<'a>(fragments: impl IntoIterator<Item = &'a Fragment>) -> RoaringBitmap {
    fragments.into_iter().map(Fragment::short_id).collect()
}

impl RewriteGroup {
    fn commit(&self, draft: &mut Draft) -> Result<Group> {
        let newest = &*draft.tip.newest;
        let old: Vec<_> = self.old.iter().filter_map(|&id| newest.fragment(id)).collect();
        let mut new = draft.numbered(&self.new)?;
        let before: u64 = old.iter().map(|fragment| fragment.live_rows()).sum();
        let after: u64 = new.iter().map(Fragment::live_rows).sum();
        check_count("nothing was committed, as the result of a compaction", after, before)?;
        if newest.has_stable_row_ids() {
            lineage::carry(newest, &old, &draft.tip.root.deletions_of(newest, &old)?, &mut new)?;
        }
        Ok(Group { old: old.into_iter().cloned().collect(), new })
    }
}
