//! Tags and branches: the JSON files under `_refs` that keep a version from being cleaned up.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use pennon_store::ErrorKind as StoreError;
use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::manifest::Root;
use crate::{Error, ErrorKind, Result, snapshot::Snapshot};

const TAGS: &str = "_refs/tags";
const BRANCHES: &str = "_refs/branches";

/// A name for a version.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tag {
    pub name: String,
    pub version: u64,
    /// The branch that `version` is of, if pylance tagged one other than the main.
    pub branch: Option<String>,
    pub manifest_size: u64,
    pub created_at: Option<DateTime<Utc>>,
    pub updated_at: Option<DateTime<Utc>>,
    pub metadata: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TagFile {
    branch: Option<String>,
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_at: Option<String>,
    updated_at: Option<String>,
    #[serde(default, alias = "manifest_size")]
    manifest_size: u64,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    /// The checksum of `version`. Other writers ignore it, and drop it when they move the tag.
    pennon_checksum: Option<u32>,
}

/// Where a branch that pylance made leaves its parent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Branch {
    pub parent_branch: Option<String>,
    pub parent_version: u64,
}

fn checksum(version: u64) -> Option<u32> {
    Some(pennon_format::checksum(&version.to_le_bytes()))
}

fn tag_path(name: &str) -> Result<String> {
    let plain = name.chars().all(|c| c.is_alphanumeric() || ".-_".contains(c));
    if !plain || name.split('.').any(str::is_empty) || name.ends_with(".lock") {
        return Err(Error::invalid(format!(
            "{name:?} cannot name a tag: use letters, digits, '-', '_' and single inner dots, \
             and do not end with \".lock\""
        )));
    }
    Ok(stored_path(name))
}

/// Lance escapes letters beyond ASCII in the names of these files.
fn stored_path(name: &str) -> String {
    format!("{TAGS}/{}.json", utf8_percent_encode(name, CONTROLS))
}

/// The name and contents of each JSON file in `folder`.
fn refs<T: DeserializeOwned>(root: &Root, folder: &str) -> Result<Vec<(String, Result<T>)>> {
    let mut names = root.store.list_names(folder)?;
    names.retain(|name| name.ends_with(".json"));
    names.sort_unstable();
    let paths: Vec<_> = names.iter().map(|name| format!("{folder}/{name}")).collect();
    let read = names.into_iter().zip(&paths).zip(Root::read_small(&root.store, &paths));
    let present = read.filter(|(_, read)| !read.as_ref().is_err_and(is_missing));
    let named = |((name, path), read): ((String, &String), Result<_>)| {
        let name = percent_decode_str(&name[..name.len() - ".json".len()]).decode_utf8_lossy();
        (name.into(), read.and_then(|bytes: pennon_store::Bytes| parse(root, path, &bytes)))
    };
    Ok(present.map(named).collect())
}

fn parse<T: DeserializeOwned>(root: &Root, path: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::corrupt(error.to_string()).within(root.store.locate(path)))
}

pub(super) fn branches(root: &Root) -> Result<Vec<Branch>> {
    refs(root, BRANCHES)?.into_iter().map(|(_, branch)| branch).collect()
}

/// Every tag, by name, or what is wrong with it.
pub(super) fn tags(root: &Root) -> Result<Vec<Result<Tag>>> {
    Ok(refs(root, TAGS)?.into_iter().map(|(name, file)| checked(root, name, file?)).collect())
}

fn checked(root: &Root, name: String, file: TagFile) -> Result<Tag> {
    if file.pennon_checksum.is_some() && file.pennon_checksum != checksum(file.version) {
        let place = root.store.locate(&stored_path(&name));
        return Err(Error::corrupt("the checksum does not match").within(place));
    }
    let time = |text: Option<String>| text?.parse().ok();
    let TagFile { version, branch, manifest_size, metadata, .. } = file;
    let (created_at, updated_at) = (time(file.created_at), time(file.updated_at));
    Ok(Tag { name, version, branch, manifest_size, created_at, updated_at, metadata })
}

fn tag_file(root: &Root, name: &str) -> Result<TagFile> {
    let path = tag_path(name)?;
    match Root::read_small(&root.store, std::slice::from_ref(&path)).remove(0) {
        Err(error) if is_missing(&error) => Err(no_tag(root, name)),
        read => parse(root, &path, &read?),
    }
}

fn no_tag(root: &Root, name: &str) -> Error {
    Error::not_found(format!("{} has no tag {name:?}", root.store.uri()))
}

pub(crate) fn version_of_tag(root: &Root, name: &str) -> Result<u64> {
    match checked(root, name.into(), tag_file(root, name)?)? {
        Tag { branch: Some(branch), .. } => Err(Error::unsupported(format!(
            "tag {name:?} is on the branch {branch:?}, and branches are not supported"
        ))),
        tag => Ok(tag.version),
    }
}

/// `file`, pointed at `version` and ready to store.
fn retagged(root: &Root, file: TagFile, version: u64) -> Result<Vec<u8>> {
    let now = Some(Utc::now().to_rfc3339_opts(SecondsFormat::AutoSi, true));
    let file = TagFile {
        branch: None,
        version,
        created_at: file.created_at.or(now.clone()),
        updated_at: now,
        manifest_size: root.load(version)?.file.bytes.len() as u64,
        pennon_checksum: checksum(version),
        metadata: file.metadata,
    };
    serde_json::to_vec_pretty(&file).map_err(|error| Error::caused_by(ErrorKind::Invalid, error))
}

fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

pub(crate) fn all_tags(root: &Root) -> Result<Vec<Tag>> {
    tags(root)?.into_iter().collect()
}

pub(crate) fn create_tag(snapshot: &Snapshot, name: &str, version: u64) -> Result<()> {
    let (root, path) = (&snapshot.root, tag_path(name)?);
    let bytes = retagged(root, TagFile::default(), version)?;
    match root.store.put_if_absent(&path, &bytes) {
        Err(error) if error.kind() == StoreError::AlreadyExists => {
            let message = format!("{} already has a tag {name:?}", root.store.uri());
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        put => put?,
    }
    root.store.sync_dir(TAGS)?;
    if !root.store.exists(&snapshot.manifest.file.naming.path(version))? {
        delete_tag(snapshot, name)?;
        return Err(Error::not_found(format!("a cleanup has just removed version {version}")));
    }
    Ok(())
}

pub(crate) fn update_tag(snapshot: &Snapshot, name: &str, version: u64) -> Result<()> {
    let root = &*snapshot.root;
    root.store.put(&tag_path(name)?, &retagged(root, tag_file(root, name)?, version)?)?;
    Ok(root.store.sync_dir(TAGS)?)
}

pub(crate) fn delete_tag(snapshot: &Snapshot, name: &str) -> Result<()> {
    let (root, path) = (&snapshot.root, tag_path(name)?);
    if !root.store.exists(&path)? {
        return Err(no_tag(root, name));
    }
    root.store.delete(&path)?;
    Ok(root.store.sync_dir(TAGS)?)
}
