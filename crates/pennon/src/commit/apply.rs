//! Building the next manifest from the newest one and an operation.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pennon_format::{Field, Schema};
use roaring::RoaringBitmap;

use super::conflict::Tip;
use super::staging::Staging;
use super::transaction::{self, Change, Contents};
use super::{ConfigUpdate, Offsets, Operation, Overwrite, Update, lineage};
use crate::error::check_count;
use crate::manifest::{DataFile, Fragment, Manifest, Root};
use crate::{Error, ErrorKind, Result};

/// One attempt at the next version.
pub(super) struct Draft<'a> {
    pub root: &'a Root,
    pub tip: &'a Tip<'a>,
    pub next: Manifest,
}

/// The next manifest, not yet encoded, and the record of how it differs.
pub(super) fn apply(
    root: &Root,
    tip: &Tip,
    operation: &Operation,
    staging: &mut Staging,
) -> Result<(Manifest, Change)> {
    tip.newest.check_writable()?;
    let mut draft = Draft { root, tip, next: Manifest::clone(&tip.newest) };
    draft.next.version = tip.version + 1;
    let highest = draft.next.fragments.iter().map(Fragment::short_id).max();
    draft.next.head.max_fragment_id = draft.next.head.max_fragment_id.max(highest);
    draft.refuse_repeat(operation)?;
    let change = match operation {
        Operation::Append { fragments } => {
            Change::Append(Contents { fragments: draft.add(fragments, &[])?, ..Default::default() })
        }
        Operation::Overwrite(overwrite) => draft.overwrite(overwrite)?,
        Operation::Delete { rows, predicate } => {
            let removed = draft.delete(rows, &Offsets::new(), staging)?;
            let updated = draft.survivors(rows.keys());
            Change::Delete(transaction::Delete { updated, removed, predicate: predicate.clone() })
        }
        Operation::Update(update) => draft.update(update, staging)?,
        Operation::Merge { schema, files, preserves_nullability } => {
            draft.merge(schema, files)?;
            let preserves_nullability = *preserves_nullability;
            Change::Merge(Contents { preserves_nullability, ..draft.contents() })
        }
        Operation::Project { schema, preserves_nullability } => {
            draft.set_schema(schema)?;
            let (fields, preserves_nullability) = (schema.to_messages(), *preserves_nullability);
            Change::Project(transaction::Project { fields, preserves_nullability })
        }
        Operation::Rewrite { groups } => draft.rewrite(groups, staging)?,
        Operation::CreateIndex { index } => draft.create_index(index)?,
        Operation::Restore { version } => draft.restore(*version)?,
        Operation::UpdateConfig(update) => draft.update_maps(update)?,
    };
    draft.next.file_version()?; // A legacy manifest holds more than this crate carries over.
    if let Some(due) = operation.rows_after(tip.newest.live_rows()) {
        check_count("nothing was committed, as the new version", draft.next.live_rows(), due)?;
    }
    if draft.next.schema != tip.newest.schema {
        // What opening the new version will do: a field may have been nested too deep, say.
        Schema::from_messages(draft.next.schema.to_messages(), BTreeMap::new())?.to_arrow()?;
    }
    Ok((draft.next, change))
}

/// The fields that `files` hold, and all that those lie within. A writer that is indexing a list
/// or a struct looks for its id here, though only its leaves have columns.
fn fields_modified<'a>(schema: &Schema, files: impl Iterator<Item = &'a DataFile>) -> Vec<i32> {
    let stored: HashSet<i32> = files.flat_map(|file| &file.fields).copied().collect();
    let holds = |field: &&Field| field.walk().any(|below| stored.contains(&below.id));
    schema.walk().filter(holds).map(|field| field.id).collect()
}

impl Draft<'_> {
    /// A coordinator that did not hear the outcome of a commit may send its fragments again.
    fn refuse_repeat(&self, operation: &Operation) -> Result<()> {
        let appends = matches!(operation, Operation::Append { .. });
        let mut kept = self.next.data_files().take_while(|_| appends);
        let mut new = BTreeSet::new();
        let repeated = operation.new_files().find(|file| !new.insert(&file.path));
        match repeated.or_else(|| kept.find(|file| new.contains(&file.path))) {
            Some(file) => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the rows of data file {:?} would be in the table twice", file.path),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn take_fragment_id(&mut self) -> Result<u64> {
        let id = self.next.head.max_fragment_id.map_or(Some(0), |id| id.checked_add(1));
        let id = id.ok_or_else(|| Error::unsupported("the table has used up its fragment ids"))?;
        self.next.head.max_fragment_id = Some(id);
        Ok(id.into())
    }

    /// Numbered copies of those newly written fragments that have rows.
    pub(super) fn numbered(&mut self, written: &[Fragment]) -> Result<Vec<Fragment>> {
        let with_rows = written.iter().filter(|fragment| fragment.physical_rows > 0);
        let number = |fragment: &Fragment| {
            let blank = Fragment::new(fragment.files.clone(), fragment.physical_rows);
            Ok(Fragment { id: self.take_fragment_id()?, ..blank })
        };
        with_rows.map(number).collect()
    }

    /// Puts new rows at the end of the table. Returns their fragments as they now stand.
    fn add(&mut self, written: &[Fragment], origins: &[u64]) -> Result<Vec<Fragment>> {
        let mut fragments = self.numbered(written)?;
        if self.next.has_stable_row_ids() {
            lineage::assign(&mut self.next, &self.tip.newest, &mut fragments, origins)?;
        }
        self.next.fragments.extend_from_slice(&fragments);
        Ok(fragments)
    }

    fn contents(&self) -> Contents {
        Contents {
            fragments: self.next.fragments.clone(),
            fields: self.next.schema.to_messages(),
            schema_metadata: self.next.schema.metadata.clone(),
            preserves_nullability: false,
        }
    }

    fn overwrite(&mut self, overwrite: &Overwrite) -> Result<Change> {
        let first = overwrite.schema.walk().map(|field| field.id).min();
        if self.next.head.max_field_id.is_some_and(|used| first <= Some(used)) {
            let feature = "field ids that are never reused (feature flag 15)";
            return Err(Error::unsupported(format!("cannot overwrite a table with {feature}")));
        }
        if overwrite.stable_row_ids {
            self.next.enable_stable_row_ids();
        }
        if let Some(metadata) = &overwrite.table_metadata {
            self.next.head.table_metadata = metadata.clone();
        }
        self.next.fragments.clear();
        self.next.indices.clear();
        self.next.set_file_version(overwrite.file_version);
        self.set_schema(&overwrite.schema)?;
        self.add(&overwrite.fragments, &[])?;
        Ok(Change::Overwrite(self.contents()))
    }

    /// Deletes `rows`, and returns the ids of the fragments that this empties. Neither they nor
    /// the rows in `changed` may have been deleted by another writer.
    fn delete(
        &mut self,
        rows: &Offsets,
        changed: &Offsets,
        staging: &mut Staging,
    ) -> Result<Vec<u64>> {
        let raced = |id: &&u64| {
            let count = |of: &Manifest| of.fragment(**id).map(Fragment::deleted_rows);
            count(self.tip.base) != count(&self.next)
        };
        let ids: BTreeSet<&u64> = rows.keys().chain(changed.keys().filter(raced)).collect();
        let fragments = ids.iter().map(|&&id| self.fragment(id)).collect::<Result<Vec<_>>>()?;
        let (mut wanted, mut emptied) = (Vec::new(), Vec::new());
        for (fragment, mut all) in
            fragments.iter().zip(self.root.deletions_of(&self.next, &fragments)?)
        {
            let id = fragment.id;
            let mut mine = rows.get(&id).into_iter().chain(changed.get(&id));
            if raced(&&id) && mine.any(|rows| !rows.is_disjoint(&all)) {
                let reason = format!("another writer changed the same rows of fragment {id}");
                return Err(self.tip.redo(&reason));
            }
            let Some(rows) = rows.get(&id).filter(|rows| !rows.is_empty()) else { continue };
            all |= rows;
            if all.max().is_some_and(|last| u64::from(last) >= fragment.physical_rows) {
                return Err(Error::new(
                    ErrorKind::OutOfRange,
                    format!("no such row in fragment {id}"),
                ));
            }
            match all.len() == fragment.physical_rows {
                true => emptied.push(id),
                false => wanted.push((id, all)),
            }
        }
        for (id, file) in staging.deletion_files(wanted)? {
            self.fragment_mut(id)?.deletion_file = Some(file);
        }
        self.next.fragments.retain(|fragment| emptied.binary_search(&fragment.id).is_err());
        Ok(emptied)
    }

    fn update(&mut self, update: &Update, staging: &mut Staging) -> Result<Change> {
        let mut changed = Offsets::new();
        for (&id, file) in &update.columns {
            let mut all = RoaringBitmap::new();
            all.insert_range(self.fragment(id)?.offsets());
            let rows = update.changed.get(&id).cloned().unwrap_or(all);
            self.replace_columns(id, file, Some(&rows))?;
            changed.insert(id, rows);
        }
        self.uncover(&update.columns)?;
        let removed = self.delete(&update.deleted, &changed, staging)?;
        let touched: BTreeSet<&u64> = update.deleted.keys().chain(changed.keys()).collect();
        if self.next.has_stable_row_ids() {
            check_count("the list of moved rows", update.origins.len() as u64, update.moved)?;
        }
        Ok(Change::Update(transaction::Update {
            removed,
            updated: self.survivors(touched.into_iter()),
            new: self.add(&update.new_fragments, &update.origins)?,
            fields_modified: fields_modified(&self.next.schema, update.columns.values()),
            rewrites_columns: !update.columns.is_empty(),
        }))
    }

    fn merge(&mut self, schema: &Schema, files: &BTreeMap<u64, DataFile>) -> Result<()> {
        for (&id, file) in files {
            // Another writer may have deleted all of a fragment's rows meanwhile.
            if self.next.fragment(id).is_some() {
                self.replace_columns(id, file, None)?;
            }
        }
        self.uncover(files)?;
        self.set_schema(schema)
    }

    /// Gives a fragment a new file, which changes the values of `rows`, or else of all.
    fn replace_columns(
        &mut self,
        id: u64,
        file: &DataFile,
        rows: Option<&RoaringBitmap>,
    ) -> Result<()> {
        let versions = lineage::touched(&self.next, self.fragment(id)?, rows)?;
        let fragment = self.fragment_mut(id)?;
        fragment.updated_versions = versions;
        fragment.replace_columns(file.clone());
        Ok(())
    }

    /// Also lets go of the files and indices of the columns that are gone.
    fn set_schema(&mut self, schema: &Schema) -> Result<()> {
        let live: HashSet<i32> = schema.walk().map(|field| field.id).collect();
        let useful = |file: &DataFile| file.fields.iter().any(|id| live.contains(id));
        for fragment in &mut self.next.fragments {
            // A fragment needs one file, even if all its columns are null.
            match fragment.files.iter().any(useful) {
                true => fragment.files.retain(useful),
                false => fragment.files.truncate(1),
            }
        }
        self.drop_indices_outside(&live)?;
        if let Some(highest) = &mut self.next.head.max_field_id {
            *highest = schema.max_id().max(*highest);
        }
        self.next.schema = schema.clone();
        Ok(())
    }

    fn restore(&mut self, version: u64) -> Result<Change> {
        let mut old = self.root.load(version)?;
        old.check_writable()?;
        old.inherit_sticky_flags(&self.next);
        // Ids given out since then must never be given out again.
        let (head, newer) = (&mut old.head, &self.next.head);
        head.max_fragment_id = head.max_fragment_id.max(newer.max_fragment_id);
        head.next_row_id = head.next_row_id.max(newer.next_row_id);
        head.max_field_id = head.max_field_id.max(newer.max_field_id);
        self.next = Manifest { version: self.next.version, ..old };
        Ok(Change::Restore(transaction::Restore { version }))
    }

    fn update_maps(&mut self, update: &ConfigUpdate) -> Result<Change> {
        let Manifest { head, schema, .. } = &mut self.next;
        update.config.iter().for_each(|to| to.apply(&mut head.config));
        update.table_metadata.iter().for_each(|to| to.apply(&mut head.table_metadata));
        update.schema_metadata.iter().for_each(|to| to.apply(&mut schema.metadata));
        for (&id, to) in &update.field_metadata {
            let field = schema.field_by_id_mut(id);
            to.apply(&mut field.ok_or_else(|| Error::invalid(format!("no field {id}")))?.metadata);
        }
        Ok(Change::UpdateConfig(update.into()))
    }

    fn survivors<'i>(&self, ids: impl Iterator<Item = &'i u64>) -> Vec<Fragment> {
        ids.filter_map(|&id| self.next.fragment(id)).cloned().collect()
    }

    fn position(&self, id: u64) -> Result<usize> {
        self.next.position(id).ok_or_else(|| Error::invalid(format!("there is no fragment {id}")))
    }

    pub(super) fn fragment(&self, id: u64) -> Result<&Fragment> {
        Ok(&self.next.fragments[self.position(id)?])
    }

    fn fragment_mut(&mut self, id: u64) -> Result<&mut Fragment> {
        let position = self.position(id)?;
        Ok(&mut self.next.fragments[position])
    }
}
