//! Removing old versions, and the files that only they needed, while others may be writing.
//!
//! A writer announces a commit by its transaction file before it publishes it. Cleanup lists
//! the versions first and the announcements second, and keeps all that an unfinished commit may
//! build on. Manifests go, durably, before any file that they name.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use super::{
    CleanupOptions, Tag, branches,
    garbage::{self, FileKind, Garbage, Uses},
    refs::Family,
    retention::{DAY, ago},
    tags,
};
use crate::{
    Error, ErrorKind, Result,
    commit::Record,
    interrupt,
    manifest::{Manifest, Naming, Root, TRANSACTIONS},
    snapshot::Snapshot,
};

/// How long a commit may take, from its announcement to its manifest.
const LONGEST_COMMIT: Duration = Duration::from_secs(10 * 60);

/// What a cleanup removed, or in a dry run would have.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cleaned {
    pub bytes: u64,
    pub versions: u64,
    pub data_files: u64,
    pub deletion_files: u64,
    pub index_files: u64,
    pub transaction_files: u64,
}

/// All that a cleanup would do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanupPlan {
    pub files: Vec<Garbage>,
    /// The branches that come from this one.
    pub forks: Vec<Fork>,
}

/// Where a branch left the one that is cleaned up.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fork {
    pub branch: String,
    pub version: u64,
    /// Whether the version meets the cleanup's conditions. It stays all the same.
    pub is_old: bool,
}

impl CleanupPlan {
    pub fn totals(&self) -> Cleaned {
        let count = |kind| self.files.iter().filter(|file| file.kind == kind).count() as u64;
        Cleaned {
            bytes: self.files.iter().map(|file| file.bytes).sum(),
            versions: count(FileKind::Manifest),
            data_files: count(FileKind::Data),
            deletion_files: count(FileKind::Deletion),
            index_files: count(FileKind::Index),
            transaction_files: count(FileKind::Transaction),
        }
    }
}

/// How far a cleanup goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Manifests,
    Files,
}

/// What a first look at a version shows.
struct Seen {
    version: u64,
    naming: Naming,
    time: SystemTime,
    size: u64,
}

/// What keeps versions of this branch: its tags, and the branches that left it.
struct Pins {
    tags: Vec<Tag>,
    forks: Vec<(String, u64)>,
}

impl Pins {
    fn versions(&self) -> BTreeSet<u64> {
        let tagged = self.tags.iter().map(|tag| tag.version);
        tagged.chain(self.forks.iter().map(|(_, version)| *version)).collect()
    }
}

struct Cleanup<'a> {
    snapshot: &'a Snapshot,
    root: &'a Root,
    options: &'a CleanupOptions,
    seen: Vec<Seen>,
    /// The transaction files of those versions, and the newest that has each.
    committed: HashMap<String, u64>,
    kept: Uses,
    newest_kept: u64,
    family: Family,
    /// The other branches whose files are in `kept`.
    spared: HashSet<String>,
}

pub(crate) fn cleanup(
    snapshot: &Snapshot,
    options: &CleanupOptions,
    extent: Extent,
) -> Result<CleanupPlan> {
    options.check()?;
    if extent == Extent::Manifests && !options.has_condition() {
        return Ok(CleanupPlan::default());
    }
    let (root, family) = (&snapshot.root, Family::of(snapshot));
    if let (Some(branch), None) = (&snapshot.manifest.head.branch, &family.own) {
        return Err(Error::invalid(format!(
            "{} holds the branch {branch:?}, but is not in its table's folder, so what other \
             branches need is unknown; open it through its table, or make a deep clone",
            root.store.uri()
        )));
    }
    let (seen, committed, kept, newest_kept, spared) = Default::default();
    Cleanup { snapshot, root, options, seen, committed, kept, newest_kept, family, spared }
        .run(extent)
}

impl Cleanup<'_> {
    fn run(mut self, extent: Extent) -> Result<CleanupPlan> {
        self.look()?;
        let (expired, forks) = self.expired()?;
        let removed = match extent {
            Extent::Manifests => self.root.latest()?.check_writable().map(|()| None)?,
            Extent::Files => {
                self.keep_branches()?;
                Some(self.sort_files(&expired)?)
            }
        };
        let gone = self.seen.iter().filter(|seen| expired.contains(&seen.version));
        let gone = gone.map(|seen| (seen.naming.path(seen.version), seen.size));
        let kind = FileKind::Manifest;
        let files = gone.map(|(path, bytes)| Garbage { path, kind, bytes, unverified: false });
        let mut plan = CleanupPlan { files: files.collect(), forks };
        let mut versions = expired.iter().copied();
        let mut removal = self.in_steps(&plan.files);
        while let Some(paths) = removal.next()? {
            interrupt::check_now()?;
            // Reading the versions took a while.
            let next = versions.by_ref().take(paths.len()).collect();
            if !self.pins()?.versions().is_disjoint(&next) {
                return cleanup(self.snapshot, self.options, extent);
            }
            self.root.remove_versions(&paths)?;
        }
        let Some(removed) = removed else { return self.remove_records(&expired).map(|()| plan) };
        if self.is_being_restored(&expired)? {
            return Ok(plan); // A later cleanup finds the files abandoned.
        }
        self.keep_newer()?;
        self.keep_branches()?;
        plan.files.extend(self.sweep(&removed)?);
        Ok(plan)
    }

    /// Without their manifests they would look like commits in progress, and hold up a cleanup.
    fn remove_records(&self, expired: &BTreeSet<u64>) -> Result<()> {
        let mut listed = self.root.store.list(TRANSACTIONS)?;
        listed.retain(|file| self.committed.get(&file.path).is_some_and(|it| expired.contains(it)));
        let record = |file: &pennon_store::Entry| {
            let (path, kind) = (format!("{TRANSACTIONS}/{}", file.path), FileKind::Transaction);
            Garbage { path, kind, bytes: file.size, unverified: false }
        };
        self.delete(&Vec::from_iter(listed.iter().map(record)))
    }

    fn in_steps<'f>(&self, files: &'f [Garbage]) -> Steps<'f> {
        let left = if self.options.dry_run { &[] } else { files };
        Steps { left, rate: self.options.delete_rate_limit, due: Instant::now() }
    }

    fn look(&mut self) -> Result<()> {
        let versions = self.root.list_versions()?;
        for ((version, file), &(_, naming)) in self.root.manifest_files(&versions).zip(&versions) {
            interrupt::check()?;
            let outline = file.and_then(|file| {
                let Some(file) = file else { return Ok(None) };
                self.committed.insert(file.transaction()?.file, version);
                Ok(Some((self.root.time_of(version, &file)?.into(), file.bytes.len() as u64)))
            });
            let outline = match outline {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    let entry = self.root.store.head(&naming.path(version))?;
                    Some((entry.modified, entry.size))
                }
                outline => outline?,
            };
            self.seen.extend(outline.map(|(time, size)| Seen { version, naming, time, size }));
        }
        Ok(())
    }

    /// The read version and file name of each commit that was announced and is not yet seen.
    fn announced(&self) -> Result<Vec<(u64, String)>> {
        if self.options.delete_unverified {
            return Ok(Vec::new());
        }
        let recent = ago(LONGEST_COMMIT);
        let entries = self.root.store.list(TRANSACTIONS)?.into_iter();
        let open = entries
            .filter(|file| file.modified > recent && !self.committed.contains_key(&file.path));
        Ok(open
            .filter_map(|file| Some((file.path.split_once('-')?.0.parse().ok()?, file.path)))
            .collect())
    }

    fn pins(&self) -> Result<Pins> {
        let mut tags = tags::all(&self.family)?;
        tags.retain(|tag| tag.branch == self.family.own);
        let forks = branches::descendants(&self.family, self.family.own.as_deref())?;
        Ok(Pins { tags, forks })
    }

    fn expired(&self) -> Result<(BTreeSet<u64>, Vec<Fork>)> {
        let dated: Vec<_> = self.seen.iter().map(|seen| (seen.version, seen.time)).collect();
        let pins = self.pins()?;
        let pinned = pins.versions();
        let mut expired = self.options.choose(&dated, &pinned);
        let fork = |(branch, version)| Fork { branch, version, is_old: expired.contains(&version) };
        let forks = pins.forks.into_iter().map(fork).collect();
        let old = pins.tags.iter().filter(|tag| expired.contains(&tag.version));
        let named = old.filter(|tag| tag.clone_uri().is_none());
        let names: Vec<_> = named.map(|tag| &tag.name).collect();
        if self.options.error_if_tagged && !names.is_empty() {
            return Err(Error::invalid(format!(
                "nothing was removed, as old versions have the tags {names:?}: delete the tags, or \
                 turn off the error for tagged versions to keep those and remove the others"
            )));
        }
        expired.retain(|version| !pinned.contains(version));
        if let Some((read_version, _)) = self.announced()?.into_iter().min() {
            expired.split_off(&read_version);
        }
        Ok((expired, forks))
    }

    /// Fills `kept`, and returns what the expired versions use.
    fn sort_files(&mut self, expired: &BTreeSet<u64>) -> Result<Uses> {
        let versions: Vec<_> = self.seen.iter().map(|seen| (seen.version, seen.naming)).collect();
        let (root, mut removed) = (self.root, Uses::default());
        for (version, manifest) in root.manifests(&versions) {
            match (manifest, expired.contains(&version)) {
                (Ok(manifest), false) => self.keep(manifest)?,
                (Ok(manifest), true) => match removed.add_own(self.snapshot, manifest) {
                    Err(error) if !error.is_damage() => return Err(error),
                    _ => {}
                },
                (Err(error), true) if error.is_damage() => {}
                (Err(error), _) => return Err(error.within("nothing was removed")),
            }
        }
        Ok(removed)
    }

    fn keep(&mut self, manifest: Manifest) -> Result<()> {
        manifest.check_writable()?; // An unknown feature may refer to files in unknown ways.
        self.newest_kept = manifest.version;
        self.kept.add_own(self.snapshot, manifest)
    }

    /// Spares what branches that have not been looked at yet refer to, whatever `_refs` says.
    fn keep_branches(&mut self) -> Result<()> {
        let (branches, own) = (self.family.branch_folders()?, self.family.own.as_ref());
        self.kept.folders = own.map_or(Vec::new(), |own| garbage::inside(own, &branches));
        for branch in branches {
            if Some(&branch) == own || !self.spared.insert(branch.clone()) {
                continue;
            }
            let root = self.family.folder(Some(&branch))?;
            for (_, manifest) in root.manifests(&root.list_versions()?) {
                let added = manifest.and_then(|manifest| self.kept.add_branch(&manifest));
                added.map_err(|error| error.within("no files were removed"))?;
            }
        }
        Ok(())
    }

    /// Whether a restore began in time to read a manifest that has just been removed.
    fn is_being_restored(&self, expired: &BTreeSet<u64>) -> Result<bool> {
        for (_, name) in self.announced()? {
            let restores = Record::read(self.root, &name)?.and_then(|record| record.restores);
            if restores.is_some_and(|version| expired.contains(&version)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Spares the files of whatever was committed since the versions were read.
    fn keep_newer(&mut self) -> Result<()> {
        let root = self.root;
        for _ in 0..100 {
            let mut newer = root.list_versions()?;
            let latest = newer.last().ok_or_else(|| root.no_table())?.0;
            newer.retain(|(version, _)| *version > self.newest_kept);
            for (_, manifest) in root.manifests(&newer) {
                self.keep(manifest?)?;
            }
            // Otherwise another cleanup took the newest of those before it could be read.
            if self.newest_kept >= latest {
                return Ok(());
            }
        }
        Err(Error::conflict("the latest version cannot be read, so no files were removed"))
    }

    fn sweep(&self, removed: &Uses) -> Result<Vec<Garbage>> {
        let abandoned = (!self.options.delete_unverified).then(|| ago(7 * DAY));
        let garbage = garbage::find(self.root, &self.kept, removed, abandoned)?;
        self.delete(&garbage).map(|()| garbage)
    }

    fn delete(&self, garbage: &[Garbage]) -> Result<()> {
        let (mut removal, mut inner) = (self.in_steps(garbage), BTreeSet::new());
        while let Some(paths) = removal.next()? {
            self.root.store.delete_many(&paths)?;
            let folders = paths.into_iter().filter_map(|path| Some(path.rsplit_once('/')?.0));
            inner.extend(folders.filter(|folder| folder.contains('/')));
        }
        inner.iter().rev().for_each(|folder| self.root.store.prune_dir(folder));
        Ok(())
    }
}

/// Hands out paths to delete, no faster than `rate` in a second.
struct Steps<'a> {
    left: &'a [Garbage],
    rate: Option<u64>,
    due: Instant,
}

impl<'a> Steps<'a> {
    fn next(&mut self) -> Result<Option<Vec<&'a str>>> {
        let most = self.rate.map_or(4096, |rate| (rate / 10).clamp(1, 4096) as usize);
        let some;
        (some, self.left) = self.left.split_at(self.left.len().min(most));
        if some.is_empty() {
            return Ok(None);
        }
        interrupt::check()?;
        while let Some(wait) = self.due.checked_duration_since(Instant::now()) {
            std::thread::sleep(wait.min(Duration::from_millis(50)));
            interrupt::check()?;
        }
        let seconds = self.rate.map_or(0.0, |rate| some.len() as f64 / rate as f64);
        self.due = Instant::now() + Duration::from_secs_f64(seconds);
        Ok(Some(some.iter().map(|file| &*file.path).collect()))
    }
}
