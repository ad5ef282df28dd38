//! Catching up with other writers, and deciding whether a change can follow theirs.
//!
//! Their transaction records say what kinds of change they made. Everything else is found by
//! comparing the version that the change was worked out from with the newest, which needs no
//! trust in the records and still works when cleanup has removed the versions in between.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use pennon_format::Field;

use super::record::{OperationKind, Record};
use crate::manifest::{DataFile, Manifest, ManifestFile, Naming, Root};
use crate::{Error, ErrorKind, Result};

/// When and how an operation looks for what other writers have done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CatchUp {
    /// Before it is applied, which is dear to do on a version that turns out to be old.
    First,
    /// Only once it is ready to be published.
    AfterLosing,
    /// Any other commit since its base is a conflict.
    Never,
    /// As `First`, but stepping over damaged manifests; and this version must outlast the commit.
    Restoring(u64),
}

/// The newest version known, and what came between that and the base of a change.
pub(crate) struct Tip<'a> {
    pub root: &'a Root,
    catch_up: CatchUp,
    pub base: &'a Manifest,
    pub newest: Cow<'a, Manifest>,
    /// Above that of `newest` only when a restore steps over damaged manifests.
    pub version: u64,
    /// The kinds of change made since `base`.
    since: Vec<OperationKind>,
    /// Whether some of those changes left no record, and may have been of any kind.
    pub unrecorded: bool,
    same_table: bool,
}

impl<'a> Tip<'a> {
    pub(super) fn new(root: &'a Root, base: &'a Manifest, catch_up: CatchUp) -> Self {
        let (newest, version, since) = (Cow::Borrowed(base), base.version, Vec::new());
        Self { root, catch_up, base, newest, version, since, unrecorded: false, same_table: false }
    }

    /// Moves to the table's newest version, which must pass `check`, and says whether that is another.
    pub(super) fn advance(&mut self, check: impl FnOnce(&Self) -> Result<()>) -> Result<bool> {
        let mut missed = None;
        loop {
            // Version 0 stands for no table.
            let (latest, naming) = self.root.latest_version()?.unwrap_or_default();
            if self.catch_up == CatchUp::Never && latest != self.version {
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
                check(self)?;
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
        if matches!(self.catch_up, CatchUp::Restoring(_)) {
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

    pub(super) fn fatal(&self, reason: impl Display) -> Error {
        Error::conflict(self.describe(reason))
    }

    /// The error for a change that has to be worked out again from the newest version.
    pub(super) fn redo(&self, reason: impl Display) -> Error {
        Error::new(ErrorKind::RetryableConflict, self.describe(reason))
    }

    fn describe(&self, reason: impl Display) -> String {
        format!(
            "commit conflict: after version {} of {} was read, {reason}. Nothing was committed; \
             open the latest version and try again",
            self.base.version,
            self.root.store.uri()
        )
    }

    pub(super) fn saw(&self, kind: OperationKind) -> bool {
        self.since.contains(&kind)
    }

    pub(super) fn all_known(&self) -> Result<()> {
        match self.saw(OperationKind::Unknown) {
            true => Err(self.redo("another writer made a change of an unknown kind")),
            false => Ok(()),
        }
    }

    /// Fails if the table's rows were replaced, or may have been.
    pub(super) fn not_replaced(&self) -> Result<()> {
        self.all_known()?;
        if self.saw(OperationKind::Overwrite) {
            return Err(self.fatal("the table was overwritten"));
        } else if self.saw(OperationKind::Restore) {
            return Err(self.fatal("an old version was restored"));
        }
        Ok(())
    }

    pub(super) fn same_files(&self, ids: impl IntoIterator<Item = u64>) -> Result<()> {
        match ids.into_iter().find(|&id| !has_same_files(self.base, &self.newest, id)) {
            Some(id) => Err(self.redo(format!("another writer rewrote or removed fragment {id}"))),
            None => Ok(()),
        }
    }

    pub(super) fn no_new_values(&self) -> Result<()> {
        if self.newest.fragments.iter().all(|new| has_same_files(self.base, &self.newest, new.id)) {
            return Ok(());
        }
        Err(self.redo("another writer added or changed rows"))
    }

    pub(super) fn same_schema(&self) -> Result<()> {
        if self.base.schema != self.newest.schema {
            return Err(self.redo("another writer changed the schema"));
        }
        Ok(())
    }

    /// A column that is dropped can leave its id to one that is added.
    fn ids_may_be_reused(&self) -> bool {
        self.unrecorded || (self.saw(OperationKind::Project) && self.saw(OperationKind::Merge))
    }

    pub(super) fn same_fields(&self, ids: &[i32]) -> Result<()> {
        if self.ids_may_be_reused() {
            return self.same_schema();
        }
        let kept: HashSet<i32> = self.newest.schema.walk().map(|field| field.id).collect();
        match ids.iter().find(|id| !kept.contains(id)) {
            Some(_) => Err(self.redo("another writer dropped a column that this change needs")),
            None => Ok(()),
        }
    }

    /// Whether rows written under the old schema are valid, and mean the same, under the new.
    pub(super) fn old_rows_fit(&self) -> Result<()> {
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
            Some(field) => {
                Err(self.redo(format!("another writer added or altered column {:?}", field.name)))
            }
            None => Ok(()),
        }
    }
}

/// Whether a fragment holds the same values at the same offsets in both versions.
fn has_same_files(old: &Manifest, new: &Manifest, id: u64) -> bool {
    let (Some(old), Some(new)) = (old.fragment(id), new.fragment(id)) else { return false };
    let same = |(a, b): (&DataFile, &DataFile)| a.path == b.path && a.fields == b.fields;
    old.files.len() == new.files.len() && old.files.iter().zip(&new.files).all(same)
}
