//! Settings and credentials for an object store.

use std::{collections::BTreeMap, fmt};

use crate::RENEWAL_OPTION;
#[cfg(feature = "cloud")]
use crate::cloud::keys::{displaces, is_known};

#[cfg(not(feature = "cloud"))]
fn is_known(_: &str) -> bool {
    true
}

#[cfg(not(feature = "cloud"))]
fn displaces(key: &str, other: &str) -> bool {
    key == other
}

/// Settings for an object store, under pylance's `storage_options` keys. `Debug` shows only keys.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct StorageOptions(BTreeMap<String, String>);

impl StorageOptions {
    /// No settings: credentials and region come from the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one option, replacing any earlier value. Keys ignore case.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into().to_ascii_lowercase(), value.into());
    }

    /// Every key and value, secrets included.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// These options with a namespace's laid over them. Theirs win however a key is spelt, and
    /// those meant for other clients are left out.
    pub fn overlaid(mut self, other: &Self) -> Self {
        let theirs = || other.iter().filter(|(key, _)| is_known(key) && *key != RENEWAL_OPTION);
        self.0.retain(|own, _| !theirs().any(|(key, _)| displaces(key, own)));
        self.extend(theirs());
        self
    }

    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for StorageOptions {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for StorageOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut options = Self::new();
        options.extend(pairs);
        options
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
