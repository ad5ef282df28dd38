//! Tags: names for versions of any branch, which keep those from being cleaned up.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

use super::refs::{Family, Kind, unless_main};
use crate::{Error, ErrorKind, Result, snapshot::Snapshot};

/// In a tag's metadata, the shallow clone that it was made for.
pub(super) const CLONE_KEY: &str = "pennon:clone";

/// A name for a version.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tag {
    pub name: String,
    pub version: u64,
    /// The branch that `version` is of, unless that is the main one.
    pub branch: Option<String>,
    pub manifest_size: u64,
    pub created_at: Option<DateTime<Utc>>,
    pub updated_at: Option<DateTime<Utc>>,
    pub metadata: BTreeMap<String, String>,
}

impl Tag {
    /// Where the shallow clone was made that this tag keeps readable, if it is such a tag.
    pub fn clone_uri(&self) -> Option<&str> {
        self.metadata.get(CLONE_KEY).map(String::as_str)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TagFile {
    branch: Option<String>,
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_at: Option<String>,
    #[serde(default, alias = "manifest_size")]
    manifest_size: u64,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    /// The checksum of `version`. Other writers ignore it, and drop it when they move the tag.
    pennon_checksum: Option<u32>,
}

fn checksum(version: u64) -> Option<u32> {
    Some(pennon_format::checksum(&version.to_le_bytes()))
}

fn checked(family: &Family, name: String, file: TagFile) -> Result<Tag> {
    if file.pennon_checksum.is_some() && file.pennon_checksum != checksum(file.version) {
        let place = family.main.store.locate(&Kind::Tag.path(&name));
        return Err(Error::corrupt("the checksum does not match").within(place));
    }
    let time = |text: Option<String>| text?.parse().ok();
    let TagFile { version, manifest_size, metadata, .. } = file;
    let (created_at, updated_at) = (time(file.created_at), time(file.updated_at));
    let branch = unless_main(file.branch);
    Ok(Tag { name, version, branch, manifest_size, created_at, updated_at, metadata })
}

/// Every tag, by name, or what is wrong with it.
pub(super) fn each(family: &Family) -> Result<Vec<Result<Tag>>> {
    let files = family.all(Kind::Tag)?.into_iter();
    Ok(files.map(|(name, file)| checked(family, name, file?)).collect())
}

pub(super) fn all(family: &Family) -> Result<Vec<Tag>> {
    each(family)?.into_iter().collect()
}

pub(super) fn get(family: &Family, name: &str) -> Result<Tag> {
    checked(family, name.into(), family.read(Kind::Tag, name)?)
}

pub(crate) fn list(snapshot: &Snapshot) -> Result<Vec<Tag>> {
    all(&Family::of(snapshot))
}

/// `file`, pointed at the version `to`.
fn retagged(family: &Family, file: TagFile, to: &Snapshot) -> TagFile {
    let now = Some(Utc::now().to_rfc3339_opts(SecondsFormat::AutoSi, true));
    TagFile {
        branch: family.own.clone(),
        version: to.manifest.version,
        created_at: file.created_at.or(now.clone()),
        updated_at: now,
        manifest_size: to.manifest.file.bytes.len() as u64,
        pennon_checksum: checksum(to.manifest.version),
        metadata: file.metadata,
    }
}

pub(crate) fn create(of: &Snapshot, name: &str, metadata: BTreeMap<String, String>) -> Result<()> {
    let family = Family::of(of);
    let file = retagged(&family, TagFile { metadata, ..TagFile::default() }, of);
    family.create(Kind::Tag, name, &file)?;
    match family.check_still_there(of) {
        Err(gone) if gone.kind() == ErrorKind::NotFound => {
            family.remove(Kind::Tag, name).and(Err(gone))
        }
        found => found,
    }
}

pub(crate) fn update(to: &Snapshot, name: &str) -> Result<()> {
    let family = Family::of(to);
    family.replace(Kind::Tag, name, &retagged(&family, family.read(Kind::Tag, name)?, to))
}

pub(crate) fn set_metadata(
    snapshot: &Snapshot,
    name: &str,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let family = Family::of(snapshot);
    let file = TagFile { metadata: metadata.clone(), ..family.read(Kind::Tag, name)? };
    family.replace(Kind::Tag, name, &file)
}

pub(crate) fn delete(snapshot: &Snapshot, name: &str) -> Result<()> {
    let family = Family::of(snapshot);
    family.check_exists(Kind::Tag, name)?;
    family.remove(Kind::Tag, name)
}
