//! Whether a version has the rows that its change should have left it.

use crate::{Error, Result, commit::OperationKind, manifest::Manifest};

/// Compares the rows of `after` with those of the version `before`, which a change of `kind` made
/// it from. Only Pennon's commits are judged: others let their callers give any fragments.
pub(super) fn check(before: &Manifest, after: &Manifest, kind: OperationKind) -> Result<()> {
    if !after.is_ours() || before.version + 1 != after.version {
        return Ok(());
    }
    let (old, new) = (before.live_rows(), after.live_rows());
    let new_ids = after.head.next_row_id.saturating_sub(before.head.next_row_id);
    use OperationKind::*;
    let allowed = match kind {
        Overwrite | Restore | Unknown => return Ok(()),
        Delete => 0..=old,
        Append if after.has_stable_row_ids() => old + new_ids..=old + new_ids,
        Append => old..=u64::MAX,
        Update if after.has_stable_row_ids() => new_ids..=old + new_ids,
        // A merge may insert any number, and only stable ids tell those from moved rows.
        Update => return Ok(()),
        CreateIndex | Rewrite | Merge | ReserveFragments | Project | UpdateConfig
        | DataReplacement | UpdateMemWalState | Clone | UpdateBases => old..=old,
    };
    match allowed.contains(&new) {
        true => Ok(()),
        false => Err(Error::corrupt(format!(
            "its change ({kind:?}) cannot have made {new} rows of the {old} of version {}",
            before.version
        ))),
    }
}
