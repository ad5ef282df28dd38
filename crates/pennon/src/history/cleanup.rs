//! Removing old versions, and the files that only they needed, while others may be writing.
//!
//! A writer announces a commit by its transaction file before it publishes it. Cleanup lists
//! the versions first and the announcements second, and keeps all that an unfinished commit may
//! build on. Manifests go, durably, before any file that they name.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use super::{
    Tag,
    garbage::{self, Sort, Uses},
    refs,
};
use crate::{
    Error, ErrorKind, Result,
    commit::Record,
    interrupt,
    manifest::{Manifest, Naming, Root, TRANSACTIONS, VERSIONS},
    snapshot::Snapshot,
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a commit may take, from its announcement to its manifest.
const LONGEST_COMMIT: Duration = Duration::from_secs(10 * 60);

/// Which versions to remove: those that meet every condition given, or, if none is, those older
/// than two weeks. The latest stays, and so do those that a tag or a branch needs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CleanupOptions {
    pub older_than: Option<Duration>,
    /// Keeps this many of the newest.
    pub retain_versions: Option<u64>,
    /// Removes none but these.
    pub versions: Option<Vec<u64>>,
    /// Also removes files of no version that are under seven days old. They may belong to a
    /// write in progress, so this is safe only when there is none.
    pub delete_unverified: bool,
    /// Fails, and removes nothing, if only a tag saves a version. On by default.
    pub error_if_tagged: bool,
    /// Only counts.
    pub dry_run: bool,
}

impl Default for CleanupOptions {
    fn default() -> Self {
        Self {
            older_than: None,
            retain_versions: None,
            versions: None,
            delete_unverified: false,
            error_if_tagged: true,
            dry_run: false,
        }
    }
}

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

/// What a first look at a version shows.
struct Seen {
    version: u64,
    naming: Naming,
    time: SystemTime,
    size: u64,
}

struct Cleanup<'a> {
    snapshot: &'a Snapshot,
    root: &'a Root,
    options: &'a CleanupOptions,
    seen: Vec<Seen>,
    /// The transaction files of those versions.
    committed: HashSet<String>,
    kept: Uses,
    newest_kept: u64,
}

pub(crate) fn cleanup(snapshot: &Snapshot, options: &CleanupOptions) -> Result<Cleaned> {
    if options.retain_versions == Some(0) {
        return Err(Error::invalid("retain_versions must be at least 1"));
    }
    if let Some(branch) = &snapshot.manifest.head.branch {
        return Err(Error::unsupported(format!("cannot clean up the branch {branch:?}")));
    }
    let (seen, committed, kept, newest_kept) = Default::default();
    Cleanup { snapshot, root: &snapshot.root, options, seen, committed, kept, newest_kept }.run()
}

fn ago(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

impl Cleanup<'_> {
    fn run(mut self) -> Result<Cleaned> {
        self.look()?;
        let expired = self.expired()?;
        let removed = self.sort_files(&expired)?;
        self.keep_branches()?;
        let gone: Vec<_> =
            self.seen.iter().filter(|seen| expired.contains(&seen.version)).collect();
        let (bytes, versions) = (gone.iter().map(|seen| seen.size).sum(), gone.len() as u64);
        if !self.options.dry_run && !gone.is_empty() {
            interrupt::check_now()?;
            if !self.tags_on(&expired)?.is_empty() {
                return cleanup(self.snapshot, self.options); // Reading the versions took a while.
            }
            self.root.remove_versions(gone.iter().map(|seen| seen.naming.path(seen.version)))?;
        }
        let cleaned = Cleaned { bytes, versions, ..Cleaned::default() };
        if self.is_being_restored(&expired)? {
            return Ok(cleaned); // A later cleanup finds the files abandoned.
        }
        self.keep_newer()?;
        self.sweep(&removed, cleaned)
    }

    fn look(&mut self) -> Result<()> {
        let versions = self.root.list_versions()?;
        for ((version, file), &(_, naming)) in self.root.manifest_files(&versions).zip(&versions) {
            interrupt::check()?;
            let outline = file.and_then(|file| {
                let Some(file) = file else { return Ok(None) };
                self.committed.insert(file.transaction()?.file);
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
        let open =
            entries.filter(|file| file.modified > recent && !self.committed.contains(&file.path));
        Ok(open
            .filter_map(|file| Some((file.path.split_once('-')?.0.parse().ok()?, file.path)))
            .collect())
    }

    fn tags_on(&self, versions: &BTreeSet<u64>) -> Result<Vec<Tag>> {
        let mut tags = refs::all_tags(self.root)?;
        tags.retain(|tag| tag.branch.is_none() && versions.contains(&tag.version));
        Ok(tags)
    }

    fn expired(&self) -> Result<BTreeSet<u64>> {
        let CleanupOptions { older_than, retain_versions, versions, .. } = self.options;
        let unlimited = retain_versions.is_none() && versions.is_none();
        let before = older_than.or(unlimited.then_some(14 * DAY)).map(ago);
        let retained = usize::try_from(retain_versions.unwrap_or(1)).unwrap_or(usize::MAX);
        let old = self.seen.iter().rev().skip(retained);
        let old = old.filter(|seen| before.is_none_or(|before| seen.time <= before));
        let mut expired: BTreeSet<u64> = old.map(|seen| seen.version).collect();
        if let Some(versions) = versions {
            expired = &expired & &versions.iter().copied().collect();
        }
        let tags = self.tags_on(&expired)?;
        if self.options.error_if_tagged && !tags.is_empty() {
            let names: Vec<_> = tags.iter().map(|tag| &tag.name).collect();
            return Err(Error::invalid(format!(
                "nothing was removed, as old versions have the tags {names:?}: delete the tags, or \
                 turn off the error for tagged versions to keep those and remove the others"
            )));
        }
        let branches =
            refs::branches(self.root)?.into_iter().filter(|it| it.parent_branch.is_none());
        for needed in tags.iter().map(|tag| tag.version).chain(branches.map(|it| it.parent_version))
        {
            expired.remove(&needed);
        }
        if let Some((read_version, _)) = self.announced()?.into_iter().min() {
            expired.split_off(&read_version);
        }
        Ok(expired)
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

    fn keep_branches(&mut self) -> Result<()> {
        let entries = self.root.store.list("tree")?;
        let branch_of = |path: &str| Some(path.rsplit_once(&format!("/{VERSIONS}/"))?.0.to_owned());
        let branches: BTreeSet<_> =
            entries.iter().filter_map(|entry| branch_of(&entry.path)).collect();
        for branch in branches {
            let root = Root { store: self.root.store.child(&format!("tree/{branch}"))? };
            for (_, manifest) in root.manifests(&root.list_versions()?) {
                self.kept.add_branch(&manifest?)?;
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

    fn sweep(&self, removed: &Uses, mut cleaned: Cleaned) -> Result<Cleaned> {
        let abandoned = (!self.options.delete_unverified).then(|| ago(7 * DAY));
        let garbage = garbage::find(self.root, &self.kept, removed, abandoned)?;
        let count = |sort| garbage.iter().filter(|(found, _)| *found == sort).count() as u64;
        cleaned.bytes += garbage.iter().map(|(_, entry)| entry.size).sum::<u64>();
        (cleaned.data_files, cleaned.deletion_files) = (count(Sort::Data), count(Sort::Deletion));
        (cleaned.index_files, cleaned.transaction_files) =
            (count(Sort::Index), count(Sort::Transaction));
        if !self.options.dry_run {
            let paths: Vec<&str> = garbage.iter().map(|(_, entry)| &*entry.path).collect();
            for some in paths.chunks(4096) {
                interrupt::check()?;
                self.root.store.delete_many(some)?;
            }
            let folders = paths.iter().filter_map(|path| Some(path.rsplit_once('/')?.0));
            let inner: BTreeSet<_> = folders.filter(|folder| folder.contains('/')).collect();
            inner.iter().rev().for_each(|folder| self.root.store.prune_dir(folder));
        }
        Ok(cleaned)
    }
}
