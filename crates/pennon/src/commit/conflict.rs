//! Catching up with other writers, and deciding whether a change can follow theirs.
//!
//! Their transaction records say what kinds of change they made. Everything else is found by
//! comparing the version that the change was worked out from with the newest, which needs no
//! trust in the records and still works when cleanup has removed the versions in between.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use pennon_format::{Field, Schema};

use super::{ConfigUpdate, Kind, Operation, Record, Update};
use crate::manifest::{DataFile, Fragment, Manifest, ManifestFile, Naming, Root};
use crate::{Error, ErrorKind, Result};

/// The newest version known, which `operation` has been found fit to follow.
pub(super) struct Tip<'a> {
    root: &'a Root,
    operation: &'a Operation,
    pub base: &'a Manifest,
    pub newest: Cow<'a, Manifest>,
    /// Above that of `newest` only when a restore steps over damaged manifests.
    pub version: u64,
    /// The kinds of change made since `base`.
    since: Vec<Kind>,
    /// Whether some of those changes left no record, and may have been of any kind.
    unrecorded: bool,
    same_table: bool,
}

/// Why a change must be worked out again, if it must.
type Verdict = std::result::Result<(), String>;

impl<'a> Tip<'a> {
    pub(super) fn new(root: &'a Root, base: &'a Manifest, operation: &'a Operation) -> Self {
        let (newest, version, since) = (Cow::Borrowed(base), base.version, Vec::new());
        Self { root, operation, base, newest, version, since, unrecorded: false, same_table: false }
    }

    /// Moves to the table's newest version, and says whether that is another.
    pub(super) fn advance(&mut self) -> Result<bool> {
        let mut missed = None;
        loop {
            // Version 0 stands for no table.
            let (latest, naming) = self.root.latest_version()?.unwrap_or_default();
            let exclusive = matches!(self.operation, Operation::Overwrite(all) if all.exclusive);
            if exclusive && latest != self.version {
                return Err(self.redo("another writer committed"));
            }
            if self.version == 0 && latest > 0 {
                let message = format!("a table already exists at {}", self.root.store.uri());
                return Err(Error::new(ErrorKind::AlreadyExists, message));
            }
            if latest < self.version || !self.is_same_table()? {
                return Err(self.fatal("the table was deleted, or deleted and made again"));
            }
            if latest == self.version {
                return Ok(false);
            }
            if self.read_up_to(latest, naming)? {
                self.check()?;
                return Ok(true);
            }
            if missed.replace(latest) == Some(latest) {
                return Err(self.fatal("the newest manifest is listed but cannot be opened"));
            }
        }
    }

    fn is_same_table(&mut self) -> Result<bool> {
        if !self.same_table && self.base.version > 0 {
            let found = self.root.manifest_file(self.base.version, self.base.file.naming)?;
            self.same_table = found.as_ref().is_none_or(|found| *found == self.base.file);
            self.unrecorded |= found.is_none();
            return Ok(self.same_table);
        }
        Ok(true)
    }

    /// Says whether `latest` was still there to be read.
    fn read_up_to(&mut self, latest: u64, naming: Naming) -> Result<bool> {
        let versions: Vec<_> = match latest - self.version {
            ..=64 => (self.version + 1..=latest).map(|version| (version, naming)).collect(),
            _ => self.root.list_versions()?,
        };
        let wanted = |(version, _): &(u64, Naming)| (self.version + 1..=latest).contains(version);
        let versions: Vec<_> = versions.into_iter().filter(wanted).collect();
        self.unrecorded |= (versions.len() as u64) < latest - self.version;
        if matches!(self.operation, Operation::Restore { .. }) {
            return self.read_newest_intact(&versions);
        }
        let mut last: Option<(u64, ManifestFile)> = None;
        for (version, file) in self.root.manifest_files(&versions) {
            last = file?.map(|file| (version, file));
            match last.as_ref().map(|(_, file)| Record::of(self.root, file)).transpose()? {
                Some(Some(Record { kind, .. })) if self.since.contains(&kind) => {}
                Some(Some(Record { kind, .. })) => self.since.push(kind),
                _ => self.unrecorded = true,
            }
        }
        let Some((version, file)) = last else { return Ok(false) };
        (self.newest, self.version) = (Cow::Owned(self.root.decode(version, file)?), version);
        Ok(true)
    }

    /// A restore is the way out of a damaged version, so it must be able to follow one.
    fn read_newest_intact(&mut self, versions: &[(u64, Naming)]) -> Result<bool> {
        for &(version, _) in versions.iter().rev() {
            match self.root.load(version) {
                Ok(manifest) => self.newest = Cow::Owned(manifest),
                Err(error) if error.kind() == ErrorKind::Corrupt => continue,
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
                Err(error) => return Err(error),
            }
            break;
        }
        self.version = versions.last().map_or(self.version, |(version, _)| *version);
        Ok(!versions.is_empty())
    }

    fn fatal(&self, reason: &str) -> Error {
        Error::conflict(self.describe(reason))
    }

    /// The error for a change that has to be worked out again from the newest version.
    pub(super) fn redo(&self, reason: &str) -> Error {
        Error::new(ErrorKind::RetryableConflict, self.describe(reason))
    }

    fn describe(&self, reason: &str) -> String {
        format!(
            "commit conflict: after version {} of {} was read, {reason}. Nothing was committed; \
             open the latest version and try again",
            self.base.version,
            self.root.store.uri()
        )
    }

    fn saw(&self, kind: Kind) -> bool {
        self.since.contains(&kind)
    }

    fn check(&self) -> Result<()> {
        match self.operation {
            Operation::Restore { .. } => return Ok(()),
            _ if self.saw(Kind::Unknown) => {
                return Err(self.redo("another writer made a change of an unknown kind"));
            }
            Operation::Overwrite(_) if self.saw(Kind::Overwrite) => {
                return Err(self.redo("another writer overwrote the table"));
            }
            Operation::Overwrite(_) => return Ok(()),
            Operation::UpdateConfig(update) => {
                return self.check_maps(update).map_err(|reason| self.fatal(&reason));
            }
            _ if self.saw(Kind::Overwrite) => return Err(self.fatal("the table was overwritten")),
            _ if self.saw(Kind::Restore) => return Err(self.fatal("an old version was restored")),
            Operation::Merge { .. } if self.saw(Kind::Project) => {
                return Err(self.fatal("another writer dropped or altered columns"));
            }
            _ => {}
        }
        self.check_contents().map_err(|reason| self.redo(&reason))
    }

    /// Whether rows that both sides deleted overlap is found as deletion files are merged.
    fn check_contents(&self) -> Verdict {
        match self.operation {
            Operation::Append { .. } => self.old_rows_fit(),
            Operation::Delete { rows, .. } => self.same_files(rows.keys()),
            Operation::Update(update) => self.check_update(update),
            Operation::Merge { .. } => self.same_schema().and_then(|()| self.no_new_values()),
            Operation::Project { preserves_nullability: true, .. } => self.same_schema(),
            Operation::Project { .. } => self.same_schema().and_then(|()| self.no_new_values()),
            Operation::Rewrite { groups } => {
                let old = || groups.iter().flat_map(|group| &group.old);
                self.old_rows_fit()?;
                self.same_files(old())?;
                let deleted = |of: &Manifest, id| of.fragment(id).map(Fragment::deleted_rows);
                match old().find(|&&id| deleted(self.base, id) != deleted(&self.newest, id)) {
                    Some(id) => Err(format!("another writer deleted rows of fragment {id}")),
                    None => Ok(()),
                }
            }
            Operation::CreateIndex { index } => {
                let named = |of: &Manifest| -> Vec<_> {
                    let segments = of.indices.iter().filter(|other| other.name == index.name);
                    segments.map(|other| other.id.clone()).collect()
                };
                if named(self.base) != named(&self.newest) {
                    return Err(format!("another writer changed the index {:?}", index.name));
                }
                self.same_fields(&index.fields)
            }
            _ => Ok(()),
        }
    }

    fn check_update(&self, update: &Update) -> Verdict {
        self.old_rows_fit()?;
        self.same_files(update.deleted.keys().chain(update.columns.keys()))?;
        update.columns.values().try_for_each(|file| self.same_fields(&file.fields))?;
        // An append reads nothing, so it is as if it came later, unless keys must be unique.
        let unique = self.newest.schema.walk().any(|field| field.primary_key.is_some());
        let rival = self.unrecorded || self.saw(Kind::Update) || (unique && self.saw(Kind::Append));
        if rival && !update.key_fields.is_empty() {
            let keys_in = |fragment: &Fragment| {
                let holds =
                    |file: &&DataFile| update.key_fields.iter().any(|id| file.fields.contains(id));
                fragment
                    .files
                    .iter()
                    .filter(holds)
                    .map(|file| file.path.clone())
                    .collect::<Vec<_>>()
            };
            let known = |new: &Fragment| {
                self.base.fragment(new.id).is_some_and(|old| keys_in(old) == keys_in(new))
            };
            if !self.newest.fragments.iter().all(known) {
                return Err("another writer added rows, which may have the same keys".into());
            }
        }
        Ok(())
    }

    fn same_files<'i>(&self, mut ids: impl Iterator<Item = &'i u64>) -> Verdict {
        match ids.find(|&&id| !has_same_files(self.base, &self.newest, id)) {
            Some(id) => Err(format!("another writer rewrote or removed fragment {id}")),
            None => Ok(()),
        }
    }

    fn no_new_values(&self) -> Verdict {
        if self.newest.fragments.iter().all(|new| has_same_files(self.base, &self.newest, new.id)) {
            return Ok(());
        }
        Err("another writer added or changed rows".into())
    }

    fn same_schema(&self) -> Verdict {
        if self.base.schema != self.newest.schema {
            return Err("another writer changed the schema".into());
        }
        Ok(())
    }

    /// A column that is dropped can leave its id to one that is added.
    fn ids_may_be_reused(&self) -> bool {
        self.unrecorded || (self.saw(Kind::Project) && self.saw(Kind::Merge))
    }

    fn same_fields(&self, ids: &[i32]) -> Verdict {
        if self.ids_may_be_reused() {
            return self.same_schema();
        }
        let kept: HashSet<i32> = self.newest.schema.walk().map(|field| field.id).collect();
        match ids.iter().find(|id| !kept.contains(id)) {
            Some(_) => Err("another writer dropped a column that this change needs".into()),
            None => Ok(()),
        }
    }

    /// Whether rows written under the old schema are valid, and mean the same, under the new.
    fn old_rows_fit(&self) -> Verdict {
        let (old, new) = (&self.base.schema, &self.newest.schema);
        if old == new {
            return Ok(());
        }
        let known: HashMap<i32, &Field> = old.walk().map(|field| (field.id, field)).collect();
        let kept: HashSet<i32> = new.walk().map(|field| field.id).collect();
        // A retyped column is one dropped and one added: the old rows would lose their values.
        let retyped = known.keys().any(|id| !kept.contains(id));
        let check = |field: &Field| match known.get(&field.id) {
            Some(was) => {
                was.logical_type == field.logical_type
                    && (field.nullable || !was.nullable)
                    && (was.name == field.name || !self.ids_may_be_reused())
            }
            None => field.nullable && !retyped,
        };
        let below_known = new.walk().filter(|field| known.contains_key(&field.id));
        let mut visible = new.fields.iter().chain(below_known.flat_map(|field| &field.children));
        match visible.find(|field| !check(field)) {
            Some(field) => Err(format!("another writer added or altered column {:?}", field.name)),
            None => Ok(()),
        }
    }

    fn check_maps(&self, update: &ConfigUpdate) -> Verdict {
        let (old, new) = (self.base, &*self.newest);
        let field =
            |of: &Schema, id| of.field_by_id(id).map(|f| (f.name.clone(), f.metadata.clone()));
        let met = [
            update.config.as_ref().map(|to| to.meets(&old.head.config, &new.head.config)),
            (update.table_metadata.as_ref())
                .map(|to| to.meets(&old.head.table_metadata, &new.head.table_metadata)),
            (update.schema_metadata.as_ref())
                .map(|to| to.meets(&old.schema.metadata, &new.schema.metadata)),
            Some(
                update
                    .field_metadata
                    .keys()
                    .any(|&id| field(&old.schema, id) != field(&new.schema, id)),
            ),
        ];
        if met.contains(&Some(true)) {
            return Err("another writer changed the same metadata".into());
        }
        Ok(())
    }
}

/// Whether a fragment holds the same values at the same offsets in both versions.
pub(super) fn has_same_files(old: &Manifest, new: &Manifest, id: u64) -> bool {
    let (Some(old), Some(new)) = (old.fragment(id), new.fragment(id)) else { return false };
    let same = |(a, b): (&DataFile, &DataFile)| a.path == b.path && a.fields == b.fields;
    old.files.len() == new.files.len() && old.files.iter().zip(&new.files).all(same)
}
