//! A bound on the files that the process holds open, however many tables and fragments it reads.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
};

use pennon_store::{File, PerProcess, Store};

use crate::{Result, pool::lock};

/// Descriptors kept between reads. As many again may be in use, and a forked child inherits its
/// parent's, which together stay under the common limit of 256.
pub(crate) const KEPT_OPEN: usize = 64;

/// Oldest first. Opening a file again costs too little to be worth tracking use.
static OPEN: PerProcess<Mutex<VecDeque<Arc<File>>>> = PerProcess::new();

/// A file that is opened when needed, and closed when dropped or when others need its place.
#[derive(Debug)]
pub(crate) struct SharedFile {
    store: Store,
    path: String,
    size: Option<u64>,
    open: Mutex<Weak<File>>,
}

impl SharedFile {
    pub(crate) fn new(store: Store, path: String, size: Option<u64>) -> Self {
        Self { store, path, size, open: Mutex::default() }
    }

    /// The same file through another opening of its store.
    pub(super) fn through(&self, store: &Store, size: u64) -> Self {
        Self::new(store.clone(), self.path.clone(), Some(size))
    }

    /// Whether its reads are counted with those of `store`.
    pub(crate) fn is_opened_with(&self, store: &Store) -> bool {
        self.store.is_opened_with(store)
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    pub(crate) fn location(&self) -> String {
        self.store.locate(&self.path)
    }

    /// The open file. Hold it only for the length of a read.
    pub(crate) fn get(&self) -> Result<Arc<File>> {
        // Never waiting for the lock makes this safe in a child forked while it was held.
        let mut slot = self.open.try_lock().ok();
        if let Some(file) = slot.as_ref().and_then(|slot| slot.upgrade()) {
            return Ok(file);
        }
        let file = Arc::new(self.store.file(&self.path, self.size)?);
        if let Some(slot) = &mut slot {
            **slot = Arc::downgrade(&file);
            let mut open = lock(OPEN.get());
            open.push_back(file.clone());
            let closed = (open.len() > KEPT_OPEN).then(|| open.pop_front());
            drop((open, closed));
        }
        Ok(file)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        if let Some(own) = self.open.try_lock().ok().and_then(|slot| slot.upgrade()) {
            lock(OPEN.get()).retain(|file| !Arc::ptr_eq(file, &own));
        }
    }
}
