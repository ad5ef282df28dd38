//! A table's folder, and where the files that a manifest names are found.

use pennon_store::{StorageOptions, Store};
use prost::bytes::Bytes;

use super::file::{MAX_BYTES, check_size};
use super::{DataFile, Index, Manifest};
use crate::{Error, Result};

pub(crate) const DATA: &str = "data";
pub(crate) const DELETIONS: &str = "_deletions";
pub(crate) const INDICES: &str = "_indices";
pub(crate) const TRANSACTIONS: &str = "_transactions";
pub(crate) const VERSIONS: &str = "_versions";

/// The place where a table is, or will be. It caches nothing.
#[derive(Debug, Clone)]
pub(crate) struct Root {
    pub store: Store,
}

impl Root {
    pub(crate) fn open(uri: &str, options: &StorageOptions) -> Result<Self> {
        Ok(Self { store: Store::open(uri, options)? })
    }

    pub(crate) fn data_file(&self, of: &Manifest, file: &DataFile) -> Result<(Store, String)> {
        self.resolve(of, file.base_id, DATA, &file.path)
    }

    /// The file `name` among those of an index.
    pub(crate) fn index_file(
        &self,
        of: &Manifest,
        index: &Index,
        name: &str,
    ) -> Result<(Store, String)> {
        self.resolve(of, index.base_id, INDICES, &format!("{}/{name}", index.uuid()?))
    }

    /// Where `name` is, which a table would keep in `folder`. Stores refuse a path that is
    /// absolute or climbs, so the result cannot lie outside the base.
    pub(crate) fn resolve(
        &self,
        of: &Manifest,
        base_id: Option<u32>,
        folder: &str,
        name: &str,
    ) -> Result<(Store, String)> {
        if name.split(['/', '\\']).any(|part| matches!(part, "" | "." | "..")) {
            return Err(Error::corrupt(format!(
                "version {} of {} names the file {name:?}, which is not inside the table",
                of.version,
                self.store.uri()
            )));
        }
        let (store, is_table) = match base_id {
            Some(id) => self.base(of, id)?,
            None => (self.store.clone(), true),
        };
        Ok((store, if is_table { format!("{folder}/{name}") } else { name.into() }))
    }

    /// One of the manifest's bases, and whether it is laid out as a table.
    pub(crate) fn base(&self, of: &Manifest, id: u32) -> Result<(Store, bool)> {
        let base = of.head.bases.iter().find(|base| base.id == id);
        let base = base.ok_or_else(|| Error::corrupt(format!("the manifest has no base {id}")))?;
        let store = self.store.open_other(&base.path)?;
        if self.store.is_remote() && !store.is_remote() {
            return Err(Error::unsupported(format!(
                "{} has a base on this machine, {:?}, which a remote table may not read",
                self.store.uri(),
                base.path
            )));
        }
        Ok((store, base.is_table))
    }

    /// Reads small files whole, in one round of requests.
    pub(crate) fn read_small(store: &Store, paths: &[String]) -> Vec<Result<Bytes>> {
        let whole = |(path, read): (&String, pennon_store::Result<(Bytes, u64)>)| {
            let (bytes, size) = read?;
            check_size("a metadata file", size)
                .map_err(|error| error.within(store.locate(path)))?;
            Ok(bytes)
        };
        paths.iter().zip(store.get_tails(paths, MAX_BYTES)).map(whole).collect()
    }
}
