//! One version of a table, as all that lies above reads and changes it.

mod identity;
mod locate;
pub(crate) mod permit;
mod rows;

use std::{
    collections::HashMap,
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
};

use arrow_schema::SchemaRef;

use crate::{
    Result,
    manifest::{Manifest, Root},
    session::{Key, Serial, Session},
};
use identity::Identity;
pub use locate::RowKeys;
pub(crate) use locate::Touched;
use permit::Permit;
pub(crate) use rows::filled;

/// A table as one caller reaches it, before a version is loaded. There may be none yet.
#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub root: Arc<Root>,
    pub session: Session,
    pub permit: Permit,
    identity: Identity,
}

impl Table {
    /// Reads nothing.
    pub(crate) fn open(
        uri: &str,
        storage_options: &HashMap<String, String>,
        session: Option<&Session>,
    ) -> Result<Self> {
        let root = Arc::new(Root::open(uri, &storage_options.iter().collect())?);
        let session = session.cloned().unwrap_or_default();
        let identity = Identity::new(&session, &root);
        Ok(Self { root, session, permit: Permit::default(), identity })
    }

    /// A branch or a clone of it, at `root`, as the same caller reaches that.
    pub(crate) fn beside(self, root: Root) -> Self {
        let (new, old) = (&root.store, &self.root.store);
        if new.uri() == old.uri() && new.is_opened_with(old) {
            return self;
        }
        let (identity, permit) = (Identity::new(&self.session, &root), self.permit.leaving(old));
        Self { root: Arc::new(root), permit, identity, session: self.session }
    }

    /// The same table, with nothing remembered of it.
    pub(crate) fn afresh(&self) -> Self {
        let session = Session::new(self.session.budget());
        Self { identity: Identity::new(&session, &self.root), session, ..self.clone() }
    }

    /// The version that `manifest` describes, which must have been read after this was made.
    pub(crate) fn at(self, manifest: impl Into<Arc<Manifest>>) -> Result<Snapshot> {
        let manifest = manifest.into();
        Ok(Snapshot(Arc::new(Version {
            schema: Arc::new(manifest.schema.to_arrow()?),
            is_counted: manifest.check_counted().is_ok(),
            manifest,
            table: self,
            serial: Serial::next(),
            secret: OnceLock::new(),
            row_ends: OnceLock::new(),
        })))
    }

    /// Like [`at`](Self::at), for a version that was just committed on top of `base`.
    pub(crate) fn after(mut self, base: Option<&Manifest>, next: Manifest) -> Result<Snapshot> {
        if let Some(base) = base.filter(|base| base.version + 1 == next.version) {
            self.identity.follow(&self.session, base, &next);
        }
        self.at(next)
    }
}

/// It never changes, and is cheap to clone.
#[derive(Clone)]
pub(crate) struct Snapshot(Arc<Version>);

pub(crate) struct Version {
    table: Table,
    pub manifest: Arc<Manifest>,
    /// As declared, with blobs in the form that writes take.
    pub schema: SchemaRef,
    /// Whether the manifest's row counts can be relied on, as in all but the oldest tables.
    is_counted: bool,
    pub serial: Serial,
    secret: OnceLock<uuid::Uuid>,
    /// For each fragment, the index after that of its last row.
    row_ends: OnceLock<Vec<u64>>,
}

impl Deref for Snapshot {
    type Target = Version;

    fn deref(&self) -> &Version {
        &self.0
    }
}

impl Deref for Version {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        if self.session.has_other_handles() {
            self.session.remove(Key::Projections { snapshot: self.serial });
            self.session.remove(Key::RowIds { snapshot: self.serial });
            if !self.manifest.indices.is_empty() {
                self.session.remove(Key::Catalogue { snapshot: self.serial });
            }
        }
    }
}

impl Snapshot {
    /// The table, from which to load or commit another version.
    pub(crate) fn table(&self) -> Table {
        Table { identity: self.identity.for_another_version(&self.session), ..self.table.clone() }
    }

    /// Another version of the table.
    pub(crate) fn load(&self, read: impl FnOnce(&Root) -> Result<Manifest>) -> Result<Self> {
        self.table().at(read(&self.root)?)
    }

    /// The same version, which may follow other URIs.
    pub(crate) fn with_permit(&self, permit: Permit) -> Result<Self> {
        Table { permit, ..self.table.clone() }.at(self.manifest.clone())
    }

    /// What the session knows this table by. The first call may read a manifest.
    pub(crate) fn table_serial(&self) -> Serial {
        self.identity.serial(&self.session, &self.root, &self.manifest)
    }

    /// Comes before any use of the manifest's row counts.
    pub(crate) fn check_counted(&self) -> Result<()> {
        if self.is_counted { Ok(()) } else { self.manifest.check_counted() }
    }

    /// A name for it that cannot be guessed.
    pub(crate) fn secret(&self) -> uuid::Uuid {
        *self.secret.get_or_init(uuid::Uuid::new_v4)
    }

    pub(crate) fn downgrade(&self) -> Weak<Version> {
        Arc::downgrade(&self.0)
    }

    pub(crate) fn upgrade(version: &Weak<Version>) -> Option<Self> {
        version.upgrade().map(Self)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {} of {}", self.manifest.version, self.root.store.uri())
    }
}
