//! From a row's descriptor to the file that holds its blob.

use std::{collections::HashMap, ops::Range, path::Path, sync::Arc};

use pennon_store::Store;

use super::{
    BlobFile,
    checksums::{DIRECTORY, find_entry},
    descriptor::{Descriptor, Kind},
    external::External,
    fetch::{Extent, Guard, TRUSTED_SIZE},
    file::Whereabouts,
    sidecar,
};
use crate::{
    Error, Result,
    file::SharedFile,
    manifest::{DataFile, Fragment},
    read,
    snapshot::Snapshot,
};

/// A data file that holds blobs.
struct BlobDataFile {
    store: Store,
    path: String,
    file: Arc<SharedFile>,
    /// The directory of its checksums, if it has any.
    directory: Option<Vec<u8>>,
}

/// Finds blobs, and gives those in the same file one handle.
pub(super) struct Locator {
    snapshot: Snapshot,
    /// By fragment and field.
    data_files: HashMap<(u32, i32), Arc<BlobDataFile>>,
    /// By location.
    files: HashMap<String, Arc<SharedFile>>,
}

fn range_of(descriptor: &Descriptor) -> Result<Range<u64>> {
    let end = descriptor.position.checked_add(descriptor.size).filter(|&end| end < 1 << 62);
    Ok(descriptor.position..end.ok_or_else(|| Error::corrupt("a blob's range is too large"))?)
}

impl Locator {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self { snapshot: snapshot.clone(), data_files: HashMap::new(), files: HashMap::new() }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The blob that `field` has in a row of `fragment`.
    pub fn locate(&mut self, fragment: u32, field: i32, blob: &Descriptor) -> Result<BlobFile> {
        let extent = match blob.kind {
            Kind::External => return self.external(blob),
            Kind::Inline => self.inline(fragment, field, blob)?,
            Kind::Packed | Kind::Dedicated => self.in_sidecar(fragment, field, blob)?,
            Kind::Managed | Kind::ManagedInBase => {
                let store = self.managed_store(&self.portable(fragment, field, blob)?)?;
                self.check_link(&store, &blob.uri)?;
                Extent {
                    file: self.open(&store, &blob.uri, None),
                    bytes: range_of(blob)?,
                    guard: None,
                }
            }
        };
        if blob.size > TRUSTED_SIZE {
            extent.file.get()?.read(extent.bytes.end - 1..extent.bytes.end)?;
        }
        Ok(BlobFile::new(Whereabouts::Stored(extent)))
    }

    /// An empty blob, whose file is never read.
    pub fn empty(&self) -> BlobFile {
        let file = SharedFile::new(self.snapshot.root.store.clone(), String::new(), Some(0));
        BlobFile::new(Whereabouts::Stored(Extent { file: file.into(), bytes: 0..0, guard: None }))
    }

    /// The descriptor that names the same external or managed blob from a new file of this table.
    pub fn portable(&self, fragment: u32, field: i32, blob: &Descriptor) -> Result<Descriptor> {
        Ok(match (blob.kind, self.data_file(fragment, field)?.1.base_id) {
            (Kind::Managed, Some(id)) => {
                Descriptor { kind: Kind::ManagedInBase, id, ..blob.clone() }
            }
            _ => blob.clone(),
        })
    }

    /// The store that the URI of a [`portable`](Self::portable) managed blob is relative to.
    pub fn managed_store(&self, blob: &Descriptor) -> Result<Store> {
        if !blob.uri.ends_with(".blob") {
            return Err(Error::corrupt(format!("{:?} is not a managed blob's file", blob.uri)));
        }
        match blob.kind {
            Kind::ManagedInBase => self.base(blob.id),
            _ => Ok(self.snapshot.root.store.clone()),
        }
    }

    fn base(&self, id: u32) -> Result<Store> {
        Ok(self.snapshot.root.base(&self.snapshot.manifest, id)?.0)
    }

    pub fn external(&self, blob: &Descriptor) -> Result<BlobFile> {
        let uri = match blob.id {
            0 => blob.uri.clone(),
            id => self.base(id)?.child(&blob.uri)?.url(),
        };
        let range = (blob.size > 0).then(|| range_of(blob)).transpose()?;
        Ok(External::file(
            &self.snapshot.root.store,
            uri,
            range,
            Some(self.snapshot.permit.clone()),
        ))
    }

    fn inline(&mut self, fragment: u32, field: i32, blob: &Descriptor) -> Result<Extent> {
        let holder = self.holder(fragment, field)?;
        let (file, bytes) =
            (holder.file.clone(), if blob.size == 0 { 0..0 } else { range_of(blob)? });
        let guard = Guard { region: bytes.clone(), file: file.clone(), position: bytes.end };
        Ok(Extent { file, bytes, guard: holder.directory.is_some().then_some(guard) })
    }

    fn in_sidecar(&mut self, fragment: u32, field: i32, blob: &Descriptor) -> Result<Extent> {
        let holder = self.holder(fragment, field)?;
        let bytes = if blob.kind == Kind::Dedicated {
            0..range_of(blob).map(|_| blob.size)?
        } else {
            range_of(blob)?
        };
        let entry = holder.directory.as_ref().map(|directory| find_entry(directory, blob.id));
        let entry = entry.transpose().map_err(|error| error.within(holder.file.location()))?;
        let path = sidecar::path(&holder.path, blob.id);
        if entry.is_none() {
            self.check_link(&holder.store, &path)?;
        }
        let file = self.open(&holder.store, &path, entry.map(|entry| entry.size));
        if entry.is_some_and(|entry| bytes.end > entry.size) {
            return Err(Error::corrupt("a blob lies beyond its end").within(file.location()));
        }
        let guard = entry.map(|entry| Guard {
            region: 0..entry.size,
            file: holder.file.clone(),
            position: entry.sums_position,
        });
        Ok(Extent { file, bytes, guard })
    }

    /// A blob without checksums is whatever its file holds, so a symbolic link in that file's place
    /// is as good as a URI.
    fn check_link(&self, store: &Store, path: &str) -> Result<()> {
        let location = store.locate(path);
        if store.local_path().is_none()
            || self.files.contains_key(&location)
            || !Path::new(&location).is_symlink()
        {
            return Ok(());
        }
        let place = self.snapshot.permit.place(&self.snapshot.root.store, &location, &None);
        place.map(drop).map_err(|error| error.within(format_args!("the link {location}")))
    }

    fn open(&mut self, store: &Store, path: &str, size: Option<u64>) -> Arc<SharedFile> {
        // Asking an object store for the size would cost a round trip; a bad range fails anyway.
        let size = size.or(store.is_remote().then_some(1 << 62));
        let new = || Arc::new(SharedFile::new(store.clone(), path.into(), size));
        self.files.entry(store.locate(path)).or_insert_with(new).clone()
    }

    pub fn data_file(&self, fragment: u32, field: i32) -> Result<(&Fragment, &DataFile)> {
        let file = self.snapshot.manifest.fragment(fragment.into()).and_then(|fragment| {
            Some((fragment, fragment.files.iter().find(|file| file.fields.contains(&field))?))
        });
        file.ok_or_else(|| {
            Error::corrupt(format!("fragment {fragment} has no file for field {field}"))
        })
    }

    fn holder(&mut self, fragment: u32, field: i32) -> Result<Arc<BlobDataFile>> {
        if let Some(holder) = self.data_files.get(&(fragment, field)) {
            return Ok(holder.clone());
        }
        let (snapshot, named) = (&self.snapshot, self.data_file(fragment, field)?);
        let (store, path) = snapshot.root.data_file(&snapshot.manifest, named.1)?;
        let opened = read::open_files(snapshot, &[named])?.remove(0);
        let source = opened.source()?;
        let directory = opened.reader.attachment(&source, DIRECTORY);
        let directory =
            directory.map_err(|error| Error::from(error).within(opened.file.location()))?;
        let file = self.open(&store, &path, Some(opened.file.get()?.size()));
        let holder = Arc::new(BlobDataFile { store, path, file, directory });
        self.data_files.insert((fragment, field), holder.clone());
        Ok(holder)
    }
}
