//! Versions, tags, branches, clones, cleanup and verification.

use std::collections::{BTreeMap, HashMap};

use super::{Dataset, OpenOptions};
use crate::{
    Result,
    history::{
        self, At, BasePath, Branch, Cleaned, CleanupOptions, CleanupPlan, Extent, Tag,
        Verification, VersionInfo, branches, clone, tags,
    },
};

/// Checks every version of a table, even one too damaged to open. Checksums are verified where
/// files have them, every value is decoded, and rows are counted against the manifest and against
/// the version before. It checks one branch, which `options.at` may name. The session is not used.
///
/// What keeps it from checking, such as a permission or an unsupported format, is not damage but
/// an error.
pub fn verify(uri: &str, options: &OpenOptions) -> Result<Verification> {
    history::verify(options.table(uri)?, &options.at)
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

    /// The tags of all the table's branches, by name.
    pub fn tags(&self) -> Result<Vec<Tag>> {
        tags::list(&self.snapshot)
    }

    /// Names a version of this branch, which cleanup then leaves alone. The name must be new.
    pub fn create_tag(&self, name: &str, version: u64) -> Result<()> {
        tags::create(&self.checkout(&At::Version(version))?.snapshot, name, BTreeMap::new())
    }

    /// Moves a tag to a version of this branch.
    pub fn update_tag(&self, name: &str, version: u64) -> Result<()> {
        tags::update(&self.checkout(&At::Version(version))?.snapshot, name)
    }

    /// Replaces all of a tag's metadata.
    pub fn set_tag_metadata(&self, name: &str, metadata: &BTreeMap<String, String>) -> Result<()> {
        tags::set_metadata(&self.snapshot, name, metadata)
    }

    /// Removes a tag, but not its version.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        tags::delete(&self.snapshot, name)
    }

    /// The branch that this version is of, unless that is the main one.
    pub fn branch(&self) -> Option<String> {
        history::branch_of(&self.snapshot)
    }

    /// All the table's branches but the main one, by name.
    pub fn branches(&self) -> Result<Vec<Branch>> {
        branches::list(&self.snapshot)
    }

    /// Begins a branch at this version, and returns it. No rows are copied.
    pub fn create_branch(&self, name: &str) -> Result<Self> {
        branches::create(&self.snapshot, name).map(Self::of)
    }

    /// Replaces all of a branch's metadata.
    pub fn set_branch_metadata(
        &self,
        name: &str,
        metadata: &BTreeMap<String, String>,
    ) -> Result<()> {
        branches::set_metadata(&self.snapshot, name, metadata)
    }

    /// Deletes a branch and its files. It fails while a tag or another branch needs them.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        branches::delete(&self.snapshot, name)
    }

    /// Makes a table at `uri` that begins as this version, and reads these files where they are.
    /// Without `storage_options` it has this dataset's.
    ///
    /// If this table may be written to, the version gets a tag, whose [`Tag::clone_uri`] names the
    /// clone. [`drop_table`](Self::drop_table) on the clone deletes that tag.
    pub fn shallow_clone(
        &self,
        uri: &str,
        storage_options: Option<&HashMap<String, String>>,
    ) -> Result<Self> {
        clone::shallow(&self.snapshot, uri, storage_options).map(Self::of)
    }

    /// Like [`shallow_clone`](Self::shallow_clone), with a copy of every file but external blobs.
    pub fn deep_clone(
        &self,
        uri: &str,
        storage_options: Option<&HashMap<String, String>>,
    ) -> Result<Self> {
        clone::deep(&self.snapshot, uri, storage_options).map(Self::of)
    }

    /// The other places in which this version may have files.
    pub fn base_paths(&self) -> Vec<BasePath> {
        clone::base_paths(&self.snapshot)
    }

    /// Deletes the table at `uri`, with its branches and all else in its folder. It refuses a
    /// folder that is no table or holds another, a branch, and the source of a shallow clone.
    pub fn drop_table(uri: &str, options: &OpenOptions) -> Result<()> {
        history::drop_table(&options.table(uri)?.root)
    }

    /// Removes old versions of this branch, and the files that nothing else needs. It never
    /// touches a file outside the branch's folder, or one that Lance would not have named so.
    pub fn cleanup(&self, options: &CleanupOptions) -> Result<Cleaned> {
        Ok(history::cleanup(&self.snapshot, options, Extent::Files)?.totals())
    }

    /// What [`cleanup`](Self::cleanup) would remove.
    pub fn explain_cleanup(&self, options: &CleanupOptions) -> Result<CleanupPlan> {
        let options = CleanupOptions { dry_run: true, ..options.clone() };
        history::cleanup(&self.snapshot, &options, Extent::Files)
    }

    /// Removes old versions without reading them whole, and leaves their rows' files to a cleanup.
    /// Without a condition it removes none.
    pub fn expire_versions(&self, options: &CleanupOptions) -> Result<Cleaned> {
        Ok(history::cleanup(&self.snapshot, options, Extent::Manifests)?.totals())
    }

    /// [`verify`] for this table, with any damage as an error that lists it.
    pub fn validate(&self) -> Result<()> {
        history::validate(&self.snapshot)
    }
}
