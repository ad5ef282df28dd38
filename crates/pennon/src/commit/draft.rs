//! The next manifest while it is being made of the newest, and the steps that operations share.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use pennon_format::Schema;
use roaring::RoaringBitmap;

use super::{
    Operation,
    conflict::Tip,
    lineage,
    record::{Change, Contents},
    staging::Staging,
};
use crate::{
    Error, ErrorKind, Result,
    error::check_count,
    manifest::{DataFile, DeletionFile, Fragment, Manifest},
    rows::{FragmentRows, RowSet},
};

/// By fragment id, a durable deletion file and its rows.
pub(crate) type DeletionFiles = HashMap<u64, (RoaringBitmap, DeletionFile)>;

/// One attempt at the next version.
pub(crate) struct Draft<'a> {
    pub tip: &'a Tip<'a>,
    pub staging: &'a mut Staging,
    pub next: Manifest,
}

pub(super) fn repeated(file: &DataFile) -> Error {
    let message = format!("the rows of data file {:?} would be in the table twice", file.path);
    Error::new(ErrorKind::AlreadyExists, message)
}

/// The key, among a table's settings, of the last number that a sequence has committed.
pub(crate) fn sequence_key(name: &str) -> String {
    format!("pennon.sequence.{name}")
}

pub(crate) fn last_in_sequence(manifest: &Manifest, key: &str) -> Result<Option<u64>> {
    let number = |text: &String| {
        text.parse()
            .map_err(|_| Error::invalid(format!("the table's setting {key} cannot be {text:?}")))
    };
    manifest.head.config.get(key).map(number).transpose()
}

impl<'a> Draft<'a> {
    /// What `operation` makes of the newest version, and its record.
    pub(super) fn of(
        tip: &'a Tip,
        staging: &'a mut Staging,
        operation: &dyn Operation,
    ) -> Result<(Manifest, Change)> {
        // A coordinator that did not hear the outcome of a commit may send its files again.
        let (due, new) = (operation.rows_after(tip.newest.live_rows()), operation.new_files());
        if due.is_some() && !new.is_empty() {
            let new: HashSet<_> = new.into_iter().map(|file| &file.path).collect();
            if let Some(file) = tip.newest.data_files().find(|file| new.contains(&file.path)) {
                return Err(repeated(file));
            }
        }
        let mut draft = Self::new(tip, staging)?;
        let change = operation.apply(&mut draft)?;
        draft.advance_sequence()?;
        Ok((draft.finish(due)?, change))
    }

    fn advance_sequence(&mut self) -> Result<()> {
        let Some((key, number)) = &self.staging.terms.sequence else { return Ok(()) };
        if last_in_sequence(&self.tip.newest, key)? >= Some(*number) {
            let message = format!("number {number} of {key} has been committed already");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        self.next.head.config.insert(key.clone(), number.to_string());
        Ok(())
    }

    fn new(tip: &'a Tip, staging: &'a mut Staging) -> Result<Self> {
        tip.newest.check_writable()?;
        let mut next = Manifest { version: tip.version + 1, ..Manifest::clone(&tip.newest) };
        let highest = next.fragments.iter().map(Fragment::short_id).max();
        next.head.max_fragment_id = next.head.max_fragment_id.max(highest);
        Ok(Self { tip, staging, next })
    }

    /// The manifest, not yet encoded, if it can be opened and has the rows that are `due`.
    fn finish(self, due: Option<u64>) -> Result<Manifest> {
        let Self { next, tip, .. } = self;
        next.file_version()?; // A legacy manifest holds more than this crate carries over.
        if let Some(due) = due {
            check_count("nothing was committed, as the new version", next.live_rows(), due)?;
        }
        if next.schema != tip.newest.schema {
            // What opening the new version will do: a field may have been nested too deep, say.
            Schema::from_messages(next.schema.to_messages(), BTreeMap::new())?.to_arrow()?;
        }
        Ok(next)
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
            Ok(Fragment {
                id: self.take_fragment_id()?,
                metadata: fragment.metadata.clone(),
                ..blank
            })
        };
        with_rows.map(number).collect()
    }

    /// Puts new rows at the end of the table. Returns their fragments as they now stand.
    pub(super) fn add(&mut self, written: &[Fragment], origins: &[u64]) -> Result<Vec<Fragment>> {
        let mut fragments = self.numbered(written)?;
        if self.next.has_stable_row_ids() {
            lineage::assign(&mut self.next, &self.tip.newest, &mut fragments, origins)?;
        }
        self.next.fragments.extend_from_slice(&fragments);
        Ok(fragments)
    }

    pub(super) fn contents(&self) -> Contents {
        Contents {
            fragments: self.next.fragments.clone(),
            fields: self.next.schema.to_messages(),
            schema_metadata: self.next.schema.metadata.clone(),
            preserves_nullability: false,
        }
    }

    /// Deletes `rows`, and returns the ids of the fragments that this empties. Neither they nor
    /// the rows in `changed` may have been deleted by another writer.
    pub(super) fn delete(&mut self, rows: &RowSet, changed: &RowSet) -> Result<Vec<u64>> {
        let raced = |id: &u32| {
            let count = |of: &Manifest| of.fragment((*id).into()).map(Fragment::deleted_rows);
            count(self.tip.base) != count(&self.next)
        };
        let ids: BTreeSet<u32> =
            rows.fragments().chain(changed.fragments().filter(raced)).collect();
        let fragments =
            ids.iter().map(|&id| self.fragment(id.into())).collect::<Result<Vec<_>>>()?;
        let (mut wanted, mut emptied) = (Vec::new(), Vec::new());
        for (fragment, mut all) in
            fragments.iter().zip(self.tip.root.deletions_of(&self.next, &fragments)?)
        {
            let (id, short_id) = (fragment.id, fragment.short_id());
            let theirs = raced(&short_id).then(|| FragmentRows::of_bitmap(&all)).transpose()?;
            let mut mine = rows.of(short_id).into_iter().chain(changed.of(short_id));
            if theirs.is_some_and(|theirs| mine.any(|rows| !(rows & &theirs).is_empty())) {
                let reason = format!("another writer changed the same rows of fragment {id}");
                return Err(self.tip.redo(reason));
            }
            let Some(rows) = rows.of(short_id) else { continue };
            all |= rows.to_bitmap();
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
        for (id, file) in self.staging.deletion_files(wanted)? {
            self.fragment_mut(id)?.deletion_file = Some(file);
        }
        self.next.fragments.retain(|fragment| emptied.binary_search(&fragment.id).is_err());
        Ok(emptied)
    }

    /// Gives a fragment a new file, which changes the values of `rows`, or else of all.
    pub(super) fn replace_columns(
        &mut self,
        id: u64,
        file: &DataFile,
        rows: Option<&FragmentRows>,
    ) -> Result<()> {
        let versions = lineage::touched(&self.next, self.fragment(id)?, rows)?;
        let fragment = self.fragment_mut(id)?;
        fragment.updated_versions = versions;
        fragment.replace_columns(file.clone());
        Ok(())
    }

    /// Also lets go of the files and indices of the columns that are gone.
    pub(super) fn set_schema(&mut self, schema: &Schema) -> Result<()> {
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

    pub(super) fn survivors(&self, ids: impl IntoIterator<Item = u64>) -> Vec<Fragment> {
        ids.into_iter().filter_map(|id| self.next.fragment(id)).cloned().collect()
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
