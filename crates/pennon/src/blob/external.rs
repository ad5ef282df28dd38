//! Blobs that are files outside the table, and the limits on following their URIs.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use pennon_store::Store;

use super::{
    BlobFile,
    fetch::{Extent, TRUSTED_SIZE},
    file::Whereabouts,
};
use crate::{Error, Result, read::SharedFile};

/// The URLs under which external blobs may be read; `None` allows any.
pub(super) type Prefixes = Option<Arc<[String]>>;

#[derive(Debug)]
pub(super) struct External {
    pub uri: String,
    pub range: Option<Range<u64>>,
    /// The table's, for its options and counters.
    store: Store,
    prefixes: Prefixes,
    found: OnceLock<Extent>,
}

impl External {
    pub fn file(
        store: &Store,
        uri: String,
        range: Option<Range<u64>>,
        prefixes: Prefixes,
    ) -> BlobFile {
        let external = Self { uri, range, store: store.clone(), prefixes, found: OnceLock::new() };
        BlobFile::new(Whereabouts::External(Arc::new(external)))
    }

    pub fn extent(&self) -> Result<&Extent> {
        if let Some(extent) = self.found.get() {
            return Ok(extent);
        }
        let extent =
            self.find().map_err(|error| error.within(format!("external blob {:?}", self.uri)))?;
        Ok(self.found.get_or_init(|| extent))
    }

    fn find(&self) -> Result<Extent> {
        let place = real_place(&self.store, &self.uri)?;
        let url = place.url();
        if self
            .prefixes
            .as_ref()
            .is_some_and(|all| all.iter().all(|prefix| below(&url, prefix).is_none()))
        {
            return Err(Error::invalid(
                "it is not under any of this reader's external_blob_prefixes",
            ));
        }
        let not_a_file = || Error::invalid("it is not a regular file");
        // Opening a pipe would wait for ever.
        if place.local_path().is_some_and(|path| path.exists() && !path.is_file()) {
            return Err(not_a_file());
        }
        let (folder, name) = place.parent().ok_or_else(not_a_file)?;
        let known = self.range.as_ref().map(|range| range.end);
        let known = known.filter(|&end| folder.is_remote() && end <= TRUSTED_SIZE);
        let size = known.map_or_else(|| folder.head(&name).map(|entry| entry.size), Ok)?;
        let bytes = self.range.clone().unwrap_or(0..size);
        if bytes.end > size {
            return Err(Error::invalid(format!("it has {size} bytes, and so no range {bytes:?}")));
        }
        Ok(Extent { file: Arc::new(SharedFile::new(folder, name, Some(size))), bytes, guard: None })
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
