//! Changing rows, either by moving them to new fragments or by replacing columns in place.

use std::collections::{BTreeSet, HashSet};

use pennon_format::{Field, Schema};

use super::{CatchUp, Change, Draft, Operation, OperationKind, Tip};
use crate::{
    Result,
    commit::{DeletionFiles, NEW_ROW, record},
    error::check_count,
    manifest::{DataFile, Fragment, deletions::bitmap_bytes},
    rows::{FragmentRows, RowSet},
};

#[derive(Default)]
pub(crate) struct Update {
    /// The rows newly deleted, moved ones included.
    pub deleted: RowSet,
    pub new_fragments: Vec<Fragment>,
    /// How many rows those must hold: ones of `deleted` that have moved, and ones that are new.
    pub moved: u64,
    pub inserted: u64,
    /// For each row of `new_fragments`, the address it moved from, or `NEW_ROW`, as for those
    /// past the end. Only tables with stable row ids need it.
    pub origins: Vec<u64>,
    /// Fragment ids, each with a file of new values of some columns, for every physical row.
    pub columns: Vec<(u64, DataFile)>,
    /// The rows whose values `columns` changes. Of a fragment that has none here, all.
    pub changed: RowSet,
    /// The key's field ids, if rows are inserted because no row had their key. Such a change
    /// is redone after another that may have added the same keys.
    pub key_fields: Vec<i32>,
    /// Those that workers have written already.
    pub deletion_files: DeletionFiles,
}

impl Operation for Update {
    fn kind(&self) -> OperationKind {
        OperationKind::Update
    }

    fn new_files(&self) -> Vec<&DataFile> {
        self.new_fragments.iter().flat_map(|new| &new.files).chain(self.column_files()).collect()
    }

    fn rows_after(&self, rows: u64) -> Option<u64> {
        Some((rows + self.moved + self.inserted).saturating_sub(self.deleted.len()))
    }

    fn catch_up(&self) -> CatchUp {
        CatchUp::First
    }

    fn check(&self, tip: &Tip) -> Result<()> {
        tip.not_replaced()?;
        tip.old_rows_fit()?;
        tip.same_files(self.touched())?;
        self.column_files().try_for_each(|file| tip.same_fields(&file.fields))?;
        self.check_keys(tip)
    }

    fn apply(&self, draft: &mut Draft) -> Result<Change> {
        let mut changed = Vec::new();
        for &(id, ref file) in &self.columns {
            let fragment = draft.fragment(id)?;
            let (short_id, all) =
                (fragment.short_id(), FragmentRows::range(0..fragment.physical_rows));
            let rows = self.changed.of(short_id).cloned().unwrap_or(all);
            draft.replace_columns(id, file, Some(&rows))?;
            changed.push((short_id, rows));
        }
        draft.uncover(&self.columns)?;
        draft.staging.adopt(&self.deletion_files);
        let removed = draft.delete(&self.deleted, &RowSet::of_parts(changed))?;
        if draft.next.has_stable_row_ids() {
            let moved = self.origins.iter().filter(|origin| **origin != NEW_ROW);
            check_count("the list of moved rows", moved.count() as u64, self.moved)?;
        }
        Ok(Change::Update(record::Update {
            removed,
            updated: draft.survivors(self.touched()),
            new: draft.add(&self.new_fragments, &self.origins)?,
            fields_modified: fields_modified(&draft.next.schema, self.column_files()),
            rewrites_columns: !self.columns.is_empty(),
            changed: (self.changed.parts())
                .map(|(id, rows)| (id.into(), bitmap_bytes(&rows.to_bitmap())))
                .collect(),
            key_fields: self.key_fields.clone(),
        }))
    }
}

impl Update {
    fn column_files(&self) -> impl Iterator<Item = &DataFile> {
        self.columns.iter().map(|(_, file)| file)
    }

    /// The ids of the existing fragments that it changes.
    fn touched(&self) -> BTreeSet<u64> {
        self.deleted
            .fragments()
            .map(u64::from)
            .chain(self.columns.iter().map(|(id, _)| *id))
            .collect()
    }

    fn check_keys(&self, tip: &Tip) -> Result<()> {
        // An append reads nothing, so it is as if it came later, unless keys must be unique.
        let unique = tip.newest.schema.walk().any(|field| field.primary_key.is_some());
        let rival = tip.unrecorded
            || tip.saw(OperationKind::Update)
            || tip.saw(OperationKind::DataReplacement)
            || (unique && tip.saw(OperationKind::Append));
        if rival && !self.key_fields.is_empty() {
            let keys_in = |fragment: &Fragment| {
                let holds =
                    |file: &&DataFile| self.key_fields.iter().any(|id| file.fields.contains(id));
                fragment
                    .files
                    .iter()
                    .filter(holds)
                    .map(|file| file.path.clone())
                    .collect::<Vec<_>>()
            };
            let known = |new: &Fragment| {
                tip.base.fragment(new.id).is_some_and(|old| keys_in(old) == keys_in(new))
            };
            if !tip.newest.fragments.iter().all(known) {
                return Err(tip.redo("another writer added rows, which may have the same keys"));
            }
        }
        Ok(())
    }
}

/// The fields that `files` hold, and all that those lie within. A writer that is indexing a list
/// or a struct looks for its id here, though only its leaves have columns.
fn fields_modified<'a>(schema: &Schema, files: impl Iterator<Item = &'a DataFile>) -> Vec<i32> {
    let stored: HashSet<i32> = files.flat_map(|file| &file.fields).copied().collect();
    let holds = |field: &&Field| field.walk().any(|below| stored.contains(&below.id));
    schema.walk().filter(holds).map(|field| field.id).collect()
}
