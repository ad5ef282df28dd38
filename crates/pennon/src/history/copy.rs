//! Copying all the files of a version into another folder, byte for byte.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;

use pennon_store::{ErrorKind as StoreError, Store};

use super::clone::base_ids;
use crate::{
    Error, Result, blob,
    file::Uncommitted,
    interrupt,
    manifest::{DATA, DELETIONS, INDICES, Manifest, Root},
    pool::{Pool, lock},
    snapshot::Snapshot,
};

/// What each thread holds at once.
const CHUNK: u64 = 2 << 20;

/// A table's author chose its paths and links, so only what shows itself to be a table's file is
/// copied, or else what the dataset may read.
#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Lance,
    /// Already read and understood.
    Known,
    Any,
}

struct Original {
    store: Store,
    path: String,
    /// 0 if it is not recorded.
    size: u64,
    contents: Contents,
}

/// By their paths in the copy.
type Originals = BTreeMap<String, Original>;

/// Copies the files of `source` to `root`, durably, and points `manifest` at the copies. Gives
/// what it wrote even if it fails.
pub(super) fn files(
    source: &Snapshot,
    root: &Root,
    manifest: &mut Manifest,
) -> (Result<()>, Uncommitted) {
    let written = Mutex::new(Uncommitted::default());
    let copied = originals(source, root, manifest).and_then(|originals| {
        Pool::Waiting.map(&originals, |(path, original)| {
            original.copy(source, &root.store, path)?;
            lock(&written).add(&root.store, path.clone());
            Ok(())
        })?;
        let folders = originals.keys().filter_map(|path| Some(path.rsplit_once('/')?.0));
        let folders: BTreeSet<_> = folders.collect();
        Pool::Waiting.map(folders, |folder| Ok(root.store.sync_dir(folder)?)).map(drop)
    });
    (copied, std::mem::take(&mut lock(&written)))
}

fn originals(source: &Snapshot, root: &Root, manifest: &mut Manifest) -> Result<Originals> {
    let (from, of) = (&source.root, &*source.manifest);
    let (mut originals, mut folders) = (Originals::new(), Vec::new());
    let mut add = |to: String, (store, path): (Store, String), size, contents| {
        let known = originals.entry(to).or_insert_with(|| Original {
            store: store.clone(),
            path: path.clone(),
            size,
            contents,
        });
        let (first, second) = (known.store.locate(&known.path), store.locate(&path));
        match first == second {
            true => Ok(()),
            false => Err(Error::unsupported(format!("{first} and {second} have the same name"))),
        }
    };
    source.deleted(&Vec::from_iter(0..of.fragments.len()))?;
    let has_blobs = of.schema.fields.iter().any(|field| field.has_blobs());
    for fragment in &of.fragments {
        for file in &fragment.files {
            let (to, (store, path)) = (format!("{DATA}/{}", file.path), from.data_file(of, file)?);
            if has_blobs {
                let sidecars = (store.clone(), blob::folder_of(&path).to_owned());
                folders.push((blob::folder_of(&to).to_owned(), sidecars, ".blob"));
            }
            add(to, (store, path), file.size, Contents::Lance)?;
        }
        if let Some(file) = fragment.deletion_file.as_ref().filter(|it| it.inline.is_none()) {
            let name = file.name(fragment.id);
            let place = from.resolve(of, file.base_id, DELETIONS, &name)?;
            add(format!("{DELETIONS}/{name}"), place, 0, Contents::Known)?;
        }
    }
    for index in &of.indices {
        let uuid = index.uuid()?.to_string();
        let to = format!("{INDICES}/{uuid}");
        for file in &index.files {
            let place = from.index_file(of, index, &file.path)?;
            add(format!("{to}/{}", file.path), place, file.size, Contents::Any)?;
        }
        folders.push((to, from.resolve(of, index.base_id, INDICES, &uuid)?, ""));
    }
    let listings = Pool::Waiting.map(&folders, |(_, (store, path), _)| Ok(store.list(path)?))?;
    for ((to, (store, folder), suffix), entries) in folders.iter().zip(listings) {
        for entry in entries.iter().filter(|entry| entry.path.ends_with(suffix)) {
            let place = (store.clone(), format!("{folder}/{}", entry.path));
            add(format!("{to}/{}", entry.path), place, entry.size, Contents::Any)?;
        }
    }
    let named = blob::named_files(source)?;
    for (store, path) in named.managed {
        add(path.clone(), (store, path), 0, Contents::Any)?;
    }
    // Descriptors name bases by id. Those of managed blobs now lead to the copies.
    base_ids(manifest).for_each(|base| *base = None);
    let (managed, external) = (named.managed_bases, named.external_bases);
    manifest.head.bases.retain(|base| managed.contains(&base.id) || external.contains(&base.id));
    for base in manifest.head.bases.iter_mut().filter(|base| !external.contains(&base.id)) {
        (base.path, base.name, base.is_table) = (root.store.uri().into(), None, true);
    }
    Ok(originals)
}

impl Original {
    fn copy(&self, source: &Snapshot, target: &Store, path: &str) -> Result<()> {
        let file = self.store.file(&self.path, None)?;
        let (size, location) = (file.size(), self.store.locate(&self.path));
        if self.size != 0 && size != self.size {
            let message = format!("the file has {size} bytes, where {} are due", self.size);
            return Err(Error::corrupt(message).within(location));
        }
        let is_lance = || Ok::<_, Error>(size >= 4 && *file.read(size - 4..size)? == *b"LANC");
        let is_link = || self.store.local_path().is_some() && Path::new(&location).is_symlink();
        if self.contents == Contents::Lance && !is_lance()? {
            return Err(Error::corrupt("it is not a Lance file").within(location));
        } else if self.contents == Contents::Any && is_link() && !is_lance()? {
            let place = source.permit.place(&source.root.store, &location, &None);
            place.map_err(|error| error.within(format_args!("the link {location}")))?;
        }
        let mut copy = target.create(path).map_err(|error| match error.kind() {
            StoreError::AlreadyExists => Error::from(error).within(
                "another clone is being made there; if it was cut short, remove the folder",
            ),
            _ => error.into(),
        })?;
        for start in (0..size).step_by(CHUNK as usize) {
            interrupt::check()?;
            copy.append(&file.read(start..size.min(start + CHUNK))?)?;
        }
        copy.finish()?;
        Ok(())
    }
}
