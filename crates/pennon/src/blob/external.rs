//! Blobs that are files outside the table.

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
use crate::{
    Error, Result,
    file::SharedFile,
    snapshot::permit::{Permit, real_place},
};

#[derive(Debug)]
pub(super) struct External {
    pub uri: String,
    pub range: Option<Range<u64>>,
    /// The table's, for its options and counters.
    store: Store,
    /// `None` for a URI that the caller has just given.
    permit: Option<Permit>,
    found: OnceLock<Extent>,
}

impl External {
    pub fn file(
        store: &Store,
        uri: String,
        range: Option<Range<u64>>,
        permit: Option<Permit>,
    ) -> BlobFile {
        let external = Self { uri, range, store: store.clone(), permit, found: OnceLock::new() };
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

    /// Where the file really is, if it may be read.
    pub fn place(&self) -> Result<Store> {
        match &self.permit {
            Some(permit) => permit.place(&self.store, &self.uri, &self.range),
            None => real_place(&self.store, &self.uri),
        }
    }

    fn find(&self) -> Result<Extent> {
        let place = self.place()?;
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
