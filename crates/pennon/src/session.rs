//! What is remembered between calls, under one budget: metadata and indices, and never rows.

use std::{
    any::Any,
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use pennon_store::{PerProcess, Store};
use quick_cache::{OptionsBuilder, Weighter, sync::DefaultLifecycle};

use crate::Result;

/// What an entry costs apart from its contents.
const OVERHEAD: usize = 192;

/// A number that is given out once in a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Serial(u64);

impl Serial {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Everything that a session keeps. A `table` is one life of one table as one caller reaches it,
/// so its entries serve all its versions. Those of a `snapshot` go when that does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// The version that was last seen in a place, by [`Session::place`].
    Sighting {
        place: u64,
    },
    DataFiles {
        table: Serial,
        fragment: u64,
    },
    Deletions {
        table: Serial,
        fragment: u64,
    },
    /// What a segment loads at once, or one of the parts that it loads when they are needed.
    Index {
        table: Serial,
        segment: uuid::Uuid,
        part: Option<u64>,
    },
    Catalogue {
        snapshot: Serial,
    },
    Projections {
        snapshot: Serial,
    },
    RowIds {
        snapshot: Serial,
    },
}

/// What can be kept. It may grow while it is.
pub(crate) trait Cached: Any + Send + Sync {
    /// Heap bytes held now, roughly.
    fn memory(&self) -> usize;
}

/// A value, and its weight when it was last weighed.
type Entry = (Arc<dyn Cached>, usize);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Entry> for ByBytes {
    fn weight(&self, _: &Key, (_, bytes): &Entry) -> u64 {
        (OVERHEAD + bytes) as u64
    }
}

type Cache = quick_cache::sync::Cache<Key, Entry, ByBytes, foldhash::fast::RandomState>;

/// Caches that any number of tables, versions and threads can share. Clones are the same session.
///
/// A table that was deleted and made again is never served what was kept of the old one, nor one
/// caller what was read with another's credentials. A forked child starts with empty caches.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    budget: u64,
    cache: PerProcess<Cache>,
    /// Look-ups since entries were last weighed.
    uses: AtomicUsize,
    secret: RandomState,
}

/// A budget of 512 MiB.
impl Default for Session {
    fn default() -> Self {
        Self::new(512 << 20)
    }
}

impl Session {
    /// A session that keeps about so many bytes at most.
    pub fn new(budget: u64) -> Self {
        let (cache, uses, secret) = Default::default();
        Self(Arc::new(Shared { budget, cache, uses, secret }))
    }

    pub fn budget(&self) -> u64 {
        self.0.budget
    }

    /// How much of a merge's source is held, beside what is kept. It may be there twice, as given
    /// and as converted. However small the budget, a few rows are not worth a file.
    pub(crate) fn source_bytes(&self) -> u64 {
        (self.budget() / 2).max(1 << 20)
    }

    /// The bytes kept now.
    pub fn size_bytes(&self) -> u64 {
        self.weigh();
        self.cache().weight()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether its entries would outlast this handle.
    pub(crate) fn has_other_handles(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Each call costs a system call, to notice a fork.
    fn cache(&self) -> &Cache {
        self.0.cache.get_or(|| {
            // With more shards, each would refuse an index larger than its share.
            let mut options = OptionsBuilder::new();
            options.shards(1).estimated_items_capacity(64).weight_capacity(self.0.budget);
            let options = options.build().expect("both capacities are set");
            Cache::with_options(options, ByBytes, Default::default(), DefaultLifecycle::default())
        })
    }

    /// Stands for a table's location and the credentials that reach it, and keeps no secret.
    pub(crate) fn place(&self, store: &Store) -> u64 {
        self.0.secret.hash_one(store)
    }

    /// Call it with no lock of an entry held, as it may weigh them all.
    pub(crate) fn get<T: Cached>(&self, key: Key) -> Option<Arc<T>> {
        self.get_from(self.cache(), key)
    }

    pub(crate) fn get_all<T: Cached>(
        &self,
        keys: impl Iterator<Item = Key>,
    ) -> Vec<Option<Arc<T>>> {
        let cache = self.cache();
        keys.map(|key| self.get_from(cache, key)).collect()
    }

    /// Threads that miss together each load it.
    pub(crate) fn get_or_load<T: Cached>(
        &self,
        key: Key,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let load = || load().map(Arc::new).inspect(|value| self.insert(key, value.clone()));
        self.get(key).map_or_else(load, Ok)
    }

    fn get_from<T: Cached>(&self, cache: &Cache, key: Key) -> Option<Arc<T>> {
        let uses = self.0.uses.fetch_add(1, Relaxed);
        if uses % 32 == 31 && uses > cache.len() {
            self.weigh();
        }
        let value: Arc<dyn Any + Send + Sync> = cache.get(&key)?.0;
        value.downcast().ok()
    }

    pub(crate) fn insert(&self, key: Key, value: Arc<dyn Cached>) {
        let bytes = value.memory();
        self.cache().insert(key, (value, bytes));
    }

    /// Adds to an entry, which is made if need be.
    pub(crate) fn update<T: Cached + Default, R>(&self, key: Key, add: impl FnOnce(&T) -> R) -> R {
        let cache = self.cache();
        let entry: Arc<T> = self.get_from(cache, key).unwrap_or_default();
        let (result, bytes) = (add(&entry), entry.memory());
        cache.insert(key, (entry, bytes));
        result
    }

    pub(crate) fn remove(&self, key: Key) {
        self.cache().remove(&key);
    }

    /// Lets go of all that is kept of a table.
    pub(crate) fn forget(&self, gone: Serial) {
        self.cache().retain(|key, _| match *key {
            Key::DataFiles { table, .. }
            | Key::Deletions { table, .. }
            | Key::Index { table, .. } => table != gone,
            Key::Sighting { .. }
            | Key::Catalogue { .. }
            | Key::Projections { .. }
            | Key::RowIds { .. } => true,
        });
    }

    /// A file's metadata grows as its pages are first read, unknown to the cache.
    fn weigh(&self) {
        self.0.uses.store(0, Relaxed);
        let cache = self.cache();
        for (key, (value, before)) in cache.iter() {
            let bytes = value.memory();
            if bytes != before && cache.replace(key, (value, bytes), true).is_err() {
                cache.remove(&key);
            }
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("budget", &self.budget()).finish_non_exhaustive()
    }
}
