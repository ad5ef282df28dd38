//! Whether a version is of a table that the session knows, or of another in the same place.
//!
//! Lance gives a table no id, and the files of a table that is made again may have the old names
//! and sizes. So the session remembers the manifest last seen in each place. If that was seen before
//! a version was loaded, and is still in storage afterwards, both are of one table. Otherwise the
//! version begins with empty caches.

use std::sync::{Arc, OnceLock};

use crate::{
    manifest::{Manifest, ManifestFile, Root},
    session::{Cached, Key, Serial, Session},
};

/// A version that was in storage, and the table that it is of.
#[derive(Debug)]
struct Sighting {
    table: Serial,
    version: u64,
    file: ManifestFile,
}

impl Cached for Sighting {
    fn memory(&self) -> usize {
        self.file.bytes.len()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Identity {
    key: Key,
    /// From before this version was loaded.
    earlier: Option<Arc<Sighting>>,
    /// Settled at first use, so that a walk through history reads nothing more.
    own: OnceLock<Arc<Sighting>>,
}

impl Identity {
    pub(super) fn new(session: &Session, root: &Root) -> Self {
        let key = Key::Sighting { place: session.place(&root.store) };
        Self { key, earlier: session.get(key), own: OnceLock::new() }
    }

    pub(super) fn for_another_version(&self, session: &Session) -> Self {
        let earlier = session.get(self.key).or_else(|| self.own.get().cloned());
        Self { key: self.key, earlier, own: OnceLock::new() }
    }

    /// The commit that made `next` has found `base` in storage, which saves looking again.
    pub(super) fn follow(&mut self, session: &Session, base: &Manifest, next: &Manifest) {
        if let Some(earlier) = self.earlier.take_if(|earlier| earlier.file == base.file) {
            self.settle(session, next, earlier.table);
        }
    }

    pub(super) fn serial(&self, session: &Session, root: &Root, manifest: &Manifest) -> Serial {
        if let Some(own) = self.own.get() {
            return own.table;
        }
        let mut known = session.get::<Sighting>(self.key).into_iter().chain(self.earlier.clone());
        let same = known.find(|known| known.file == manifest.file).map(|known| known.table);
        let continued = || {
            let earlier = self.earlier.as_ref()?;
            let found = root.manifest_file(earlier.version, earlier.file.naming).ok().flatten();
            if found.as_ref() != Some(&earlier.file) {
                session.forget(earlier.table);
                return None;
            }
            Some(earlier.table)
        };
        self.settle(session, manifest, same.or_else(continued).unwrap_or_else(Serial::next))
    }

    fn settle(&self, session: &Session, manifest: &Manifest, table: Serial) -> Serial {
        let own =
            Arc::new(Sighting { table, version: manifest.version, file: manifest.file.clone() });
        let own = self.own.get_or_init(|| own);
        // The newest version is the last that a cleanup takes.
        let known = session.get::<Sighting>(self.key);
        if known.is_none_or(|known| known.table != own.table || known.version < own.version) {
            session.insert(self.key, own.clone());
        }
        own.table
    }
}
