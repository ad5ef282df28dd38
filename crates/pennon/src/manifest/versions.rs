//! Finding and loading the versions in `_versions`.

use chrono::{DateTime, Utc};

use super::{Manifest, ManifestFile, Root, VERSIONS};
use crate::{Error, ErrorKind, Result, interrupt};

const HINT: &str = "_versions/latest_version_hint.json";
/// With fewer versions than this, listing them is as quick as reading a hint.
const HINT_FROM: u64 = 100;
/// How many manifests are asked for at once.
const ROUND: usize = 32;

/// How a table names its manifests. It never mixes the two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Naming {
    /// The version itself.
    V1,
    /// Twenty digits that count down, so that the newest is listed first.
    #[default]
    V2,
}

impl Naming {
    pub(crate) fn path(self, version: u64) -> String {
        match self {
            Self::V1 => format!("{VERSIONS}/{version}.manifest"),
            Self::V2 => format!("{VERSIONS}/{:020}.manifest", u64::MAX - version),
        }
    }

    /// The version that a file is named for. Detached versions have none.
    pub(crate) fn parse(name: &str) -> Option<(u64, Self)> {
        let digits = name.strip_suffix(".manifest").filter(|rest| !rest.starts_with('+'))?;
        let number: u64 = digits.parse().ok()?;
        let found = match digits.len() {
            20 => (u64::MAX - number, Self::V2),
            _ => (number, Self::V1),
        };
        (found.0 <= i64::MAX as u64).then_some(found)
    }
}

impl Root {
    /// The newest version, or an error of kind `NotFound` if there is no table.
    pub(crate) fn latest(&self) -> Result<Manifest> {
        self.try_latest()?.ok_or_else(|| self.no_table())
    }

    pub(crate) fn try_latest(&self) -> Result<Option<Manifest>> {
        let mut missed = None;
        loop {
            let Some((version, naming)) = self.latest_version()? else { return Ok(None) };
            match self.load_named(version, naming) {
                // A commit and a cleanup came between the listing and the read.
                Err(error) if error.kind() == ErrorKind::NotFound && missed < Some(version) => {
                    missed = Some(version);
                }
                loaded => return loaded.map(Some),
            }
        }
    }

    pub(crate) fn load(&self, version: u64) -> Result<Manifest> {
        for naming in [Naming::V2, Naming::V1] {
            if let Some(file) = self.manifest_file(version, naming)? {
                return self.decode(version, file);
            }
        }
        let (latest, _) = self.latest_version()?.ok_or_else(|| self.no_table())?;
        let (uri, why) = (self.store.uri(), if version < latest { "any more" } else { "yet" });
        let why = if version == 0 { "(versions count from 1)" } else { why };
        Err(Error::not_found(format!(
            "{uri} has no version {version} {why}; the latest is {latest}"
        )))
    }

    fn load_named(&self, version: u64, naming: Naming) -> Result<Manifest> {
        let file = self.manifest_file(version, naming)?.ok_or_else(|| {
            Error::not_found(format!("{} is missing", self.store.locate(&naming.path(version))))
        })?;
        self.decode(version, file)
    }

    pub(crate) fn no_table(&self) -> Error {
        let uri = self.store.uri();
        // Daft tells a missing table from other failures by the words "was not found".
        Error::not_found(format!("{uri} was not found: there is no Lance table with any version"))
    }

    pub(crate) fn decode(&self, version: u64, file: ManifestFile) -> Result<Manifest> {
        let naming = file.naming;
        let located = |error: Error| error.within(self.store.locate(&naming.path(version)));
        let mut manifest = file.decode(version).map_err(located)?;
        self.complete_counts(&mut manifest).map_err(located)?;
        Ok(manifest)
    }

    /// When a version was committed: as its manifest says, or else when that was stored.
    pub(crate) fn time_of(&self, version: u64, file: &ManifestFile) -> Result<DateTime<Utc>> {
        match file.timestamp()? {
            Some(time) => Ok(time),
            None => Ok(self.store.head(&file.naming.path(version))?.modified.into()),
        }
    }

    pub(crate) fn manifest_file(
        &self,
        version: u64,
        naming: Naming,
    ) -> Result<Option<ManifestFile>> {
        self.manifest_files(&[(version, naming)]).next().map_or(Ok(None), |(_, file)| file)
    }

    /// The files of many versions, fetched a round at a time. One that is gone is `None`.
    pub(crate) fn manifest_files<'a>(
        &'a self,
        versions: &'a [(u64, Naming)],
    ) -> impl Iterator<Item = (u64, Result<Option<ManifestFile>>)> + 'a {
        let round = if self.store.is_remote() { ROUND } else { 1 };
        versions.chunks(round).flat_map(move |versions| {
            let paths: Vec<_> =
                versions.iter().map(|&(number, naming)| naming.path(number)).collect();
            let read = Self::read_small(&self.store, &paths);
            versions.iter().zip(paths).zip(read).map(move |((&(version, naming), path), read)| {
                let file = match read {
                    Ok(bytes) => ManifestFile::new(naming, bytes)
                        .map(Some)
                        .map_err(|error| error.within(self.store.locate(&path))),
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                    Err(error) => Err(error),
                };
                (version, file)
            })
        })
    }

    /// Those of `versions` that are still there.
    pub(crate) fn manifests<'a>(
        &'a self,
        versions: &'a [(u64, Naming)],
    ) -> impl Iterator<Item = (u64, Result<Manifest>)> + 'a {
        self.manifest_files(versions).filter_map(|(version, file)| {
            let file = interrupt::check().and(file).transpose()?;
            Some((version, file.and_then(|file| self.decode(version, file))))
        })
    }

    /// Removes manifests for good, in the order given, which must be oldest first.
    pub(crate) fn remove_versions(&self, paths: &[impl AsRef<str>]) -> Result<()> {
        // Other readers trust the hint, and would stop at a gap above it.
        self.store.delete(HINT)?;
        // The writer of the latest version may not have made it durable yet.
        self.store.sync_dir(VERSIONS)?;
        self.store.delete_many(paths)?;
        Ok(self.store.sync_dir(VERSIONS)?)
    }

    /// Every version there is, oldest first.
    pub(crate) fn list_versions(&self) -> Result<Vec<(u64, Naming)>> {
        let names = self.store.list_names(VERSIONS)?;
        let mut versions: Vec<_> = names.iter().filter_map(|name| Naming::parse(name)).collect();
        versions.sort_unstable();
        Ok(versions)
    }

    pub(crate) fn latest_version(&self) -> Result<Option<(u64, Naming)>> {
        if self.store.is_remote() {
            let first = self.store.list_first(VERSIONS, 8)?;
            match first.iter().find_map(|entry| Naming::parse(&entry.path)) {
                Some(newest @ (_, Naming::V2)) => return Ok(Some(newest)),
                _ if first.is_empty() => return Ok(None),
                _ => {}
            }
        } else if let Some(newest) = self.follow_hint()? {
            return Ok(Some(newest));
        }
        Ok(self.store.list_names(VERSIONS)?.iter().filter_map(|name| Naming::parse(name)).max())
    }

    fn follow_hint(&self) -> Result<Option<(u64, Naming)>> {
        let Some(mut version) = self.fresh_hint().filter(|&version| version >= HINT_FROM) else {
            return Ok(None);
        };
        for naming in [Naming::V2, Naming::V1] {
            if self.store.exists(&naming.path(version))? {
                while self.store.exists(&naming.path(version + 1))? {
                    version += 1;
                }
                // Cleanup goes oldest first, so if it took the next version it took this too.
                return Ok(self.store.exists(&naming.path(version))?.then_some((version, naming)));
            }
        }
        Ok(None)
    }

    /// The hinted version, if the folder has not changed since the hint was put there. Probing
    /// up from an older hint could stop at a tagged version, below a gap that cleanup left.
    #[cfg(unix)]
    fn fresh_hint(&self) -> Option<u64> {
        use std::os::unix::fs::MetadataExt;
        let root = self.store.local_path()?;
        let hint = root.join(HINT).metadata().ok()?;
        let folder = root.join(VERSIONS).metadata().ok()?;
        if (folder.mtime(), folder.mtime_nsec()) > (hint.ctime(), hint.ctime_nsec()) {
            return None;
        }
        let (text, _) = self.store.get_tail(HINT, 256).ok()?;
        let version = serde_json::from_slice::<serde_json::Value>(&text).ok()?["version"].as_i64();
        version?.try_into().ok()
    }

    #[cfg(not(unix))]
    fn fresh_hint(&self) -> Option<u64> {
        None
    }

    /// Saves the next reader from listing a long history. Nothing depends on it.
    pub(crate) fn leave_hint(&self, version: u64) {
        if version >= HINT_FROM && self.store.local_path().is_some() {
            _ = self.store.put_unsynced(HINT, format!("{{\"version\":{version}}}").as_bytes());
        }
    }
}
