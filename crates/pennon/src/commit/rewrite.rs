//! Committing a compaction.
//!
//! Fragments are scanned in the order of their ids, and new ones get the highest, which would
//! move compacted rows to the end. So every later fragment gets a new id too, and keeps its
//! data files. An index names fragments by id: if one covers any of those, the rows do move.

use std::collections::HashMap;
use std::mem::take;

use super::apply::Draft;
use super::staging::Staging;
use super::transaction::{Change, Group, Rewrite};
use super::{RewriteGroup, lineage};
use crate::error::check_count;
use crate::manifest::Fragment;
use crate::{Error, Result};

impl Draft<'_> {
    pub(super) fn rewrite(
        &mut self,
        groups: &[RewriteGroup],
        staging: &mut Staging,
    ) -> Result<Change> {
        self.next.check_rewritable()?;
        let mut group_of = HashMap::new();
        for group in groups {
            for &id in &group.old {
                if group_of.insert(self.fragment(id)?.id, group).is_some() {
                    return Err(Error::invalid(format!("fragment {id} is rewritten twice")));
                }
            }
        }
        let mut fragments = take(&mut self.next.fragments);
        let first = fragments.iter().position(|fragment| group_of.contains_key(&fragment.id));
        let later = fragments.split_off(first.unwrap_or(fragments.len()));
        let others = later.iter().filter(|fragment| !group_of.contains_key(&fragment.id));
        let renumber = !self.is_any_indexed(others)?;

        let (mut done, mut renumbered) = (Vec::new(), Vec::new());
        for fragment in later {
            match group_of.get(&fragment.id) {
                Some(group) if group.old[0] == fragment.id => done.push(self.compact(group)?),
                Some(_) => {}
                None if renumber => {
                    let new = Fragment { id: self.take_fragment_id()?, ..fragment.clone() };
                    renumbered.push(done.len());
                    done.push(Group { old: vec![fragment], new: vec![new] });
                }
                None => fragments.push(fragment),
            }
        }
        // A deletion file is named after its fragment's id.
        renumbered.retain(|&at| done[at].old[0].deletion_file.is_some());
        let old: Vec<_> = renumbered.iter().map(|&at| &done[at].old[0]).collect();
        let ids = renumbered.iter().map(|&at| done[at].new[0].id);
        let rows = self.root.deletions_of(&self.next, &old)?;
        let mut files = staging.deletion_files(ids.zip(rows).collect())?;
        for new in done.iter_mut().flat_map(|group| &mut group.new) {
            new.deletion_file = files.remove(&new.id);
            fragments.push(new.clone());
        }
        self.next.fragments = fragments;
        Ok(Change::Rewrite(Rewrite { groups: done }))
    }

    fn compact(&mut self, group: &RewriteGroup) -> Result<Group> {
        let newest = &*self.tip.newest;
        let old: Vec<_> = group.old.iter().filter_map(|&id| newest.fragment(id)).collect();
        let mut new = self.numbered(&group.new)?;
        let before: u64 = old.iter().map(|fragment| fragment.live_rows()).sum();
        let after: u64 = new.iter().map(Fragment::live_rows).sum();
        check_count("nothing was committed, as the result of a compaction", after, before)?;
        if newest.has_stable_row_ids() {
            lineage::carry(newest, &old, &self.root.deletions_of(newest, &old)?, &mut new)?;
        }
        Ok(Group { old: old.into_iter().cloned().collect(), new })
    }
}
