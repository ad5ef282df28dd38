//! Whether a version only added rows, for those who follow a table as a stream.

use std::collections::HashSet;

use super::{OperationInfo, UpdateInfo, read};
use crate::{
    Result,
    commit::OperationKind,
    manifest::{Fragment, FragmentMetadata},
    snapshot::Snapshot,
};

/// What a version did to the rows and columns of the one before it.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub enum Growth {
    /// It added the rows of these fragments, and changed no other. A compaction, an index or a setting
    /// adds none.
    Appended(Vec<u32>),
    /// It did more, which this says in words.
    Changed(&'static str),
}

pub(crate) fn of(snapshot: &Snapshot) -> Result<Growth> {
    use OperationInfo::*;
    let manifest = &snapshot.manifest;
    // A record need not have the ids that its fragments were given.
    let holding = |new: &[FragmentMetadata]| {
        let paths: HashSet<_> = new.iter().flat_map(|it| &it.files).map(|it| &it.path).collect();
        let is_new = |own: &&Fragment| own.files.iter().any(|file| paths.contains(&file.path));
        Growth::Appended(manifest.fragments.iter().filter(is_new).map(Fragment::short_id).collect())
    };
    let all = || Growth::Appended(manifest.fragments.iter().map(Fragment::short_id).collect());
    let is = |name: &str, kind: OperationKind| name == format!("{kind:?}");
    let Some(record) = read(snapshot, manifest.version)? else {
        return Ok(Growth::Changed("left no record of what it did"));
    };
    Ok(match record.operation {
        Overwrite { .. } if manifest.version == 1 => all(),
        Clone { .. } => all(),
        Append { fragments } => holding(&fragments),
        Update(UpdateInfo { removed_fragment_ids, updated_fragments, new_fragments, .. })
            if removed_fragment_ids.is_empty() && updated_fragments.is_empty() =>
        {
            holding(&new_fragments)
        }
        Delete { updated_fragments, deleted_fragment_ids, .. }
            if updated_fragments.is_empty() && deleted_fragment_ids.is_empty() =>
        {
            holding(&[])
        }
        Rewrite { .. } | CreateIndex { .. } | UpdateConfig { .. } => holding(&[]),
        Other { name }
            if is(&name, OperationKind::ReserveFragments)
                || is(&name, OperationKind::UpdateBases) =>
        {
            holding(&[])
        }
        Delete { .. } => Growth::Changed("deleted rows"),
        Update(_) | DataReplacement { .. } => Growth::Changed("updated or deleted rows"),
        Overwrite { .. } => Growth::Changed("overwrote the table"),
        Restore { .. } => Growth::Changed("restored an older version"),
        Merge { .. } | Project { .. } => Growth::Changed("changed the table's columns"),
        Other { .. } => Growth::Changed("made a change of an unknown kind"),
    })
}
