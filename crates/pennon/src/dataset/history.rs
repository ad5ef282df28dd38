//! Versions, tags, cleanup and verification.

use super::{Dataset, OpenOptions};
use crate::{
    Result,
    history::{self, Cleaned, CleanupOptions, Tag, Verification, VersionInfo, refs},
};

/// Checks every version of a table, even one too damaged to open. Checksums are verified where
/// files have them, every value is decoded, and rows are counted against the manifest and against
/// the version before. `options.at` and the session are not used.
///
/// What keeps it from checking, such as a permission or an unsupported format, is not damage but
/// an error.
pub fn verify(uri: &str, options: &OpenOptions) -> Result<Verification> {
    history::verify(options.table(uri)?)
}

impl Dataset {
    /// The number of the newest version in storage now.
    pub fn latest_version(&self) -> Result<u64> {
        Ok(self.snapshot.root.latest_version()?.ok_or_else(|| self.snapshot.root.no_table())?.0)
    }

    /// The numbers of all the table's versions, oldest first. It reads no manifest.
    pub fn version_numbers(&self) -> Result<Vec<u64>> {
        Ok(self.snapshot.root.list_versions()?.into_iter().map(|(version, _)| version).collect())
    }

    /// All the table's versions, oldest first.
    pub fn versions(&self) -> Result<Vec<VersionInfo>> {
        self.describe_versions(&self.version_numbers()?)
    }

    /// Those of the versions `numbers` that exist, in the order given.
    pub fn describe_versions(&self, numbers: &[u64]) -> Result<Vec<VersionInfo>> {
        history::describe_versions(&self.snapshot, numbers)
    }

    /// Makes the contents of this version the latest, as a new version. It works even if the
    /// versions since are damaged.
    pub fn restore(&self) -> Result<Self> {
        Self::committed(history::restore(&self.snapshot))
    }

    /// All the table's tags, by name.
    pub fn tags(&self) -> Result<Vec<Tag>> {
        refs::all_tags(&self.snapshot.root)
    }

    /// Names a version, which cleanup then leaves alone. The name must be new.
    pub fn create_tag(&self, name: &str, version: u64) -> Result<()> {
        refs::create_tag(&self.snapshot, name, version)
    }

    /// Moves a tag to another version.
    pub fn update_tag(&self, name: &str, version: u64) -> Result<()> {
        refs::update_tag(&self.snapshot, name, version)
    }

    /// Removes a tag, but not its version.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        refs::delete_tag(&self.snapshot, name)
    }

    /// Removes old versions, and the files that no remaining version needs. It never touches a
    /// file outside the table's folder, or one that Lance would not have named so.
    pub fn cleanup(&self, options: &CleanupOptions) -> Result<Cleaned> {
        history::cleanup(&self.snapshot, options)
    }

    /// [`verify`] for this table, with any damage as an error that lists it.
    pub fn validate(&self) -> Result<()> {
        history::validate(&self.snapshot)
    }
}
