//! Which files outside a table a dataset may read.
//!
//! Whoever made a table chose its URIs, so one is followed only if it is in the table's own
//! folder or that of the table that the reader opened to reach it, is under a prefix that the
//! reader gave, or was given to a write of this very dataset.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::{Arc, Mutex},
};

use pennon_store::Store;

use crate::{Error, Result, pool::lock};

#[derive(Debug, Clone, Default)]
pub(crate) struct Permit {
    /// URLs, with symbolic links resolved.
    prefixes: Arc<[String]>,
    /// The table that was opened, if this is a branch or a clone of it.
    opened: Option<Arc<str>>,
    pub written: Arc<Written>,
}

impl Permit {
    /// The same, with these prefixes in place of any that it had.
    pub fn with_prefixes(&self, table: &Store, prefixes: &[String]) -> Result<Self> {
        let urls = prefixes.iter().map(|prefix| Ok(real_place(table, prefix)?.url()));
        Ok(Self { prefixes: urls.collect::<Result<_>>()?, ..self.clone() })
    }

    /// For a branch or a clone that is reached from the table at `table`.
    pub fn leaving(self, table: &Store) -> Self {
        Self { opened: self.opened.or_else(|| Some(table.url().into())), ..self }
    }

    /// The real place of a file that the table at `table` names, if it may be read.
    pub fn place(&self, table: &Store, uri: &str, range: &Option<Range<u64>>) -> Result<Store> {
        let place = real_place(table, uri)?;
        let url = place.url();
        let is_in =
            |folder: &str| Ok::<_, Error>(below(&url, &real_place(table, folder)?.url()).is_some());
        if self.written.has(uri, range)
            || self.prefixes.iter().any(|prefix| below(&url, prefix).is_some())
            || is_in(&table.url())?
            || self.opened.as_deref().map_or(Ok(false), is_in)?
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
pub(crate) struct Written {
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

/// The store rooted at `uri`, with the symbolic links of a local path resolved as far as it exists.
pub(crate) fn real_place(store: &Store, uri: &str) -> Result<Store> {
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
pub(crate) fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    match path.strip_prefix(prefix.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}
