//! A table that begins as a version of another: a shallow clone, a deep one, or a branch.
//!
//! Its first version has the number of that one, so that rows' versions keep their meaning.

use std::collections::{BTreeMap, HashMap};

use pennon_store::ErrorKind as StoreError;
use prost::Message;

use super::{
    copy,
    refs::{Family, Kind},
    tags,
};
use crate::{
    Error, ErrorKind, Result,
    commit::record::{Change, Origin, Transaction},
    interrupt,
    manifest::{Base, Manifest, Naming, Root, TRANSACTIONS, VERSIONS},
    snapshot::{
        Snapshot, Table,
        permit::{below, real_place},
    },
};

/// A place other than a table's own folder where some of its files lie.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BasePath {
    pub id: u32,
    pub name: Option<String>,
    pub path: String,
    /// Whether it is laid out as a table, or holds the files directly.
    pub is_table: bool,
}

pub(crate) fn base_paths(snapshot: &Snapshot) -> Vec<BasePath> {
    let bases = snapshot.manifest.head.bases.iter().cloned();
    bases
        .map(|Base { id, name, path, is_table, .. }| BasePath { id, name, path, is_table })
        .collect()
}

/// The manifest of `source`, of no branch, if all that it names can be accounted for.
fn copy_of(source: &Snapshot) -> Result<Manifest> {
    source.manifest.check_writable()?;
    source.manifest.file_version()?; // A legacy manifest holds more than is carried over.
    if source.manifest.indices.iter().any(|index| index.name == "__lance_mem_wal") {
        return Err(Error::unsupported("cannot clone or branch a table with a write-ahead log"));
    }
    let mut manifest = Manifest::clone(&source.manifest);
    (manifest.head.branch, manifest.file.naming) = (None, Naming::V2);
    for base in manifest.head.bases.iter_mut().filter(|base| base.is_relative()) {
        base.path = source.root.base(&source.manifest, base.id)?.0.uri().into();
    }
    Ok(manifest)
}

/// The base of each file that a manifest names.
pub(super) fn base_ids(manifest: &mut Manifest) -> impl Iterator<Item = &mut Option<u32>> {
    let of_fragments = manifest.fragments.iter_mut().flat_map(|fragment| {
        let deletions = fragment.deletion_file.iter_mut().filter(|file| file.inline.is_none());
        let files = fragment.files.iter_mut().map(|file| &mut file.base_id);
        files.chain(deletions.map(|file| &mut file.base_id))
    });
    of_fragments.chain(manifest.indices.iter_mut().map(|index| &mut index.base_id))
}

/// The manifest of `source`, as it reaches the same files from another folder.
pub(super) fn borrowing(source: &Snapshot) -> Result<Manifest> {
    let mut manifest = copy_of(source)?;
    let bases = &mut manifest.head.bases;
    let id = (0..u32::MAX).find(|id| bases.iter().all(|base| base.id != *id)).unwrap_or(u32::MAX);
    let name = source.manifest.head.branch.clone();
    let name = name.filter(|name| bases.iter().all(|base| base.name.as_ref() != Some(name)));
    let path = source.root.store.uri().into();
    bases.push(Base { id, name, is_table: true, path, ..Base::default() });
    base_ids(&mut manifest).for_each(|base| _ = base.get_or_insert(id));
    Ok(manifest)
}

/// A manifest that has been published in a folder that had none.
pub(super) struct FirstVersion {
    pub manifest: Manifest,
}

impl FirstVersion {
    /// After an error of kind `Unconfirmed` the version may exist. After any other it does not.
    pub(super) fn publish(
        source: &Snapshot,
        root: &Root,
        mut manifest: Manifest,
        is_shallow: bool,
    ) -> Result<Self> {
        check_vacant(root)?;
        let (version, uuid) = (manifest.version, uuid::Uuid::new_v4().to_string());
        manifest.head.transaction_file = format!("{version}-{uuid}.txn");
        let change = Some(Change::Clone(Origin {
            is_shallow,
            source_branch: source.manifest.head.branch.clone(),
            source_version: version,
            source_uri: source.root.store.uri().into(),
            branch: manifest.head.branch.clone(),
        }));
        let record = Transaction { read_version: version, uuid, change, ..Default::default() };
        let record = record.encode_to_vec();
        manifest.encode(&record)?;
        interrupt::check_now()?;
        let (store, first) = (&root.store, Self { manifest });
        let unconfirmed = |cause: Error| {
            let doubt = format!("{} may or may not have been made; check it first", store.uri());
            Error::caused_by(ErrorKind::Unconfirmed, cause).within(doubt)
        };
        store.put_unsynced(&first.record_path(), &record)?;
        match store.put_if_absent(&Naming::V2.path(version), &first.manifest.file.bytes) {
            Ok(()) => store.sync_dir(VERSIONS).map_err(|error| unconfirmed(error.into()))?,
            Err(error) if error.kind() == StoreError::OutcomeUnknown => {
                return Err(unconfirmed(error.into()));
            }
            Err(error) => {
                _ = store.delete(&first.record_path()); // The first failure is the one to report.
                let is_lost = error.kind() == StoreError::AlreadyExists;
                return Err(if is_lost { occupied(root) } else { error.into() });
            }
        }
        // A rival's first version may have another number, and so another name.
        let found = root.list_versions().map_err(unconfirmed)?;
        if !found.iter().zip(version..).all(|(found, due)| *found == (due, Naming::V2)) {
            first.withdraw(root);
            return Err(occupied(root));
        }
        Ok(first)
    }

    fn record_path(&self) -> String {
        format!("{TRANSACTIONS}/{}", self.manifest.head.transaction_file)
    }

    pub(super) fn withdraw(self, root: &Root) {
        let paths = [Naming::V2.path(self.manifest.version), self.record_path()];
        // The failure that led here is the one to report.
        _ = root.store.delete_many(&paths).and_then(|()| root.store.sync_dir(VERSIONS));
    }
}

fn occupied(root: &Root) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("a table already exists at {}", root.store.uri()))
}

fn check_vacant(root: &Root) -> Result<()> {
    root.latest_version()?.map_or(Ok(()), |_| Err(occupied(root)))
}

/// The place for a clone of `source`, which must be free.
fn target(
    source: &Snapshot,
    uri: &str,
    storage_options: Option<&HashMap<String, String>>,
) -> Result<Table> {
    let root = match storage_options {
        Some(options) => Root::open(uri, &options.iter().collect())?,
        None => Root { store: source.root.store.open_other(uri)? },
    };
    check_vacant(&root)?;
    let (main, place) = (real_uri(&Family::of(source).main)?, real_uri(&root)?);
    let folder = below(&place, &main).and_then(|rest| rest.split('/').next());
    if folder.is_some_and(|folder| folder == Root::TREE || Root::FOLDERS.contains(&folder)) {
        return Err(Error::invalid(format!(
            "a clone at {uri} would lie among the files of {main}"
        )));
    }
    Ok(source.table().beside(root))
}

/// One spelling of a table's place.
pub(super) fn real_uri(root: &Root) -> Result<String> {
    Ok(real_place(&root.store, root.store.uri())?.uri().into())
}

pub(crate) fn shallow(
    source: &Snapshot,
    uri: &str,
    storage_options: Option<&HashMap<String, String>>,
) -> Result<Snapshot> {
    let (table, manifest) = (target(source, uri, storage_options)?, borrowing(source)?);
    let (family, root) = (Family::of(source), &*table.root);
    let out_of_reach = |error: Error| {
        error.within("a shallow clone could not read its source, so make a deep one")
    };
    let own = manifest.head.bases.last().map_or(0, |base| base.id);
    let (seen_from_clone, _) = root.base(&manifest, own).map_err(out_of_reach)?;
    family.check_still_there(source)?;
    let path = source.manifest.file.naming.path(manifest.version);
    seen_from_clone.head(&path).map_err(|error| out_of_reach(error.into()))?;

    let tag = format!("clone-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    let purpose = BTreeMap::from([(tags::CLONE_KEY.into(), real_uri(root)?)]);
    let tagged = tags::create(source, &tag, purpose);
    let tagged = tagged.or_else(|error| if is_refusal(&error) { Ok(()) } else { Err(error) });
    match tagged.and_then(|()| FirstVersion::publish(source, root, manifest, true)) {
        Ok(first) => table.at(first.manifest),
        Err(error) => {
            if error.kind() != ErrorKind::Unconfirmed {
                _ = family.remove(Kind::Tag, &tag); // The first failure is the one to report.
            }
            Err(error)
        }
    }
}

/// Whether storage said that the caller may not write there.
pub(super) fn is_refusal(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    cause.is_some_and(|cause: &pennon_store::Error| cause.kind() == StoreError::PermissionDenied)
}

pub(crate) fn deep(
    source: &Snapshot,
    uri: &str,
    storage_options: Option<&HashMap<String, String>>,
) -> Result<Snapshot> {
    let (table, mut manifest) = (target(source, uri, storage_options)?, copy_of(source)?);
    let root = &*table.root;
    let (made, written) = copy::files(source, root, &mut manifest);
    let made = made.and_then(|()| {
        // A cleanup takes the manifest first, so the folders that were listed were whole.
        Family::of(source).check_still_there(source)?;
        FirstVersion::publish(source, root, manifest, false)
    });
    // A rival clone of the same source has given its files the same names.
    if made.is_err() && root.store.is_remote() && check_vacant(root).is_err() {
        written.keep();
        return table.at(made?.manifest);
    }
    table.at(written.settle(made)?.manifest)
}
