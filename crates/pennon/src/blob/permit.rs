//! Which files outside a table a dataset may read.
//!
//! Whoever made a table chose its URIs, so one is followed only if it is in the table's own
//! folder, is under a prefix that the reader gave, or was given to a write of this very dataset.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use pennon_store::Store;

use super::loan::Loan;
use crate::{Dataset, Error, Result, pool::lock};

/// What one dataset may follow, and has lent.
#[derive(Debug, Default)]
pub(crate) struct Access {
    pub(super) permit: Permit,
    pub(super) loan: OnceLock<Arc<Loan>>,
}

impl Access {
    /// The same limits, for another dataset.
    pub(crate) fn inherit(&self) -> Arc<Self> {
        Arc::new(Self { permit: self.permit.clone(), loan: OnceLock::new() })
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Permit {
    /// URLs, with symbolic links resolved.
    prefixes: Arc<[String]>,
    pub written: Arc<Written>,
}

impl Permit {
    /// The real place of a file that the table at `table` names, if it may be read.
    pub fn place(&self, table: &Store, uri: &str, range: &Option<Range<u64>>) -> Result<Store> {
        let place = real_place(table, uri)?;
        let url = place.url();
        if self.written.has(uri, range)
            || self.prefixes.iter().any(|prefix| below(&url, prefix).is_some())
            || below(&url, &real_place(table, &table.url())?.url()).is_some()
        {
            return Ok(place);
        }
        let target = if url == uri { String::new() } else { format!(" (it leads to {url})") };
        Err(Error::invalid(format!(
            "it is outside the table's folder{target}; if you trust the table with that file, \
             name its folder in external_blob_prefixes, or in the command's --external-blobs"
        )))
    }
}

/// The URIs that a dataset's own writes were given. Each is kept as 8 bytes of a hash whose key is
/// secret, so that no table can be made to collide with one.
#[derive(Debug, Default)]
pub(super) struct Written {
    key: RandomState,
    hashes: Mutex<HashSet<u64>>,
}

impl Written {
    pub fn add(&self, uri: &str, range: &Option<Range<u64>>) {
        let hash = self.key.hash_one((uri, range));
        lock(&self.hashes).insert(hash);
    }

    fn has(&self, uri: &str, range: &Option<Range<u64>>) -> bool {
        let hash = self.key.hash_one((uri, range));
        lock(&self.hashes).contains(&hash)
    }
}

impl Dataset {
    /// The same version, which also follows the URIs of external blobs that are one of `prefixes`
    /// or lie in a folder among them, once symbolic links are resolved. They replace any given
    /// before, and hold for every dataset derived from the result.
    pub fn with_external_blob_prefixes(&self, prefixes: &[String]) -> Result<Self> {
        let urls = prefixes.iter().map(|prefix| Ok(real_place(&self.root.store, prefix)?.url()));
        let permit = Permit { prefixes: urls.collect::<Result<_>>()?, ..self.blobs.permit.clone() };
        Ok(self.with_access(Arc::new(Access { permit, loan: OnceLock::new() })))
    }

    pub(crate) fn with_access(&self, blobs: Arc<Access>) -> Self {
        let mut dataset = self.clone();
        dataset.blobs = blobs;
        dataset
    }
}

/// The store rooted at `uri`, with the symbolic links of a local path resolved as far as it exists.
pub(super) fn real_place(store: &Store, uri: &str) -> Result<Store> {
    let place = store.open_other(uri)?;
    let real = place.local_path().and_then(|path| {
        let resolve = |above: &std::path::Path| {
            Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?))
        };
        path.ancestors().find_map(resolve)
    });
    match real {
        None => Ok(place),
        Some(real) => {
            let real = real.to_str().ok_or_else(|| Error::invalid("its real path is not UTF-8"))?;
            Ok(store.open_other(real.strip_prefix(r"\\?\").unwrap_or(real))?)
        }
    }
}

/// The rest of `path`, if it is the file or folder `prefix` or lies below it.
pub(super) fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    match path.strip_prefix(prefix.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}
