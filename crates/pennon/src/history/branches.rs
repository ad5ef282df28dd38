//! Making, listing and deleting branches.
//!
//! A branch exists while its file under `_refs` does. That is written last and removed first.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    clone::{self, FirstVersion},
    garbage,
    refs::{Family, Kind, unless_main},
    tags,
};
use crate::manifest::{Root, VERSIONS};
use crate::{Error, ErrorKind, Result, snapshot::Snapshot};

/// What Lance allows a name, in bytes once it has been escaped twice.
const LONGEST_NAME: usize = 211;

/// A line of versions that began as a version of another, and shares its files.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    pub name: String,
    /// `None` for the main branch.
    pub parent_branch: Option<String>,
    /// Also the number of its own first version.
    pub parent_version: u64,
    /// For each of its ancestors below the main branch, and then itself: the version that it began
    /// from, and a unique id.
    pub identifier: Vec<(u64, String)>,
    pub created_at: DateTime<Utc>,
    pub manifest_size: u64,
    pub metadata: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BranchFile {
    parent_branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    identifier: Option<Identifier>,
    parent_version: u64,
    /// In seconds.
    #[serde(default)]
    create_at: i64,
    #[serde(default)]
    manifest_size: u64,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Identifier {
    version_mapping: Vec<(u64, String)>,
}

impl BranchFile {
    fn named(self, name: String) -> Branch {
        let recorded = self.identifier.as_ref().map(|it| it.version_mapping.clone());
        let recorded = recorded.filter(|pairs| *pairs != [(0, "0".repeat(32))]);
        Branch {
            identifier: recorded.unwrap_or_else(|| vec![(0, self.derived_id(&name))]),
            name,
            parent_branch: unless_main(self.parent_branch),
            parent_version: self.parent_version,
            created_at: DateTime::from_timestamp(self.create_at, 0).unwrap_or_default(),
            manifest_size: self.manifest_size,
            metadata: self.metadata,
        }
    }

    /// The id that the format gives a branch from before ids: two FNV-1a hashes.
    fn derived_id(&self, name: &str) -> String {
        const BASIS: u64 = 0xcbf2_9ce4_8422_2325;
        let text = format!(
            "branch_name={name}\nparent_branch={}\nparent_version={}\ncreate_at={}",
            self.parent_branch.as_deref().unwrap_or_default(),
            self.parent_version,
            self.create_at
        );
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = |start| text.bytes().fold(start, step);
        format!("{:016x}{:016x}", hash(BASIS), hash(BASIS ^ 0x9e37_79b9_7f4a_7c15))
    }
}

/// Every branch, by name, or what is wrong with it.
pub(super) fn each(family: &Family) -> Result<Vec<Result<Branch>>> {
    let files = family.all::<BranchFile>(Kind::Branch)?.into_iter();
    Ok(files.map(|(name, file)| Ok(file?.named(name))).collect())
}

pub(crate) fn list(snapshot: &Snapshot) -> Result<Vec<Branch>> {
    each(&Family::of(snapshot))?.into_iter().collect()
}

/// The name of each branch that comes from `ancestor`, however indirectly, and the version of
/// `ancestor` that it comes from.
pub(super) fn descendants(family: &Family, ancestor: Option<&str>) -> Result<Vec<(String, u64)>> {
    let all = each(family)?.into_iter().collect::<Result<Vec<_>>>()?;
    let named = |name: Option<&str>| all.iter().find(|branch| Some(&*branch.name) == name);
    let own = named(ancestor).map_or(&[][..], |branch| &branch.identifier);
    let fork = |branch: &Branch| {
        let line = std::iter::successors(Some(branch), |it| named(it.parent_branch.as_deref()));
        let child = line.take(all.len()).find(|it| it.parent_branch.as_deref() == ancestor);
        // Another library may have deleted a branch between the two by force.
        let by_id = || {
            let is_known = ancestor.is_none() || !own.is_empty();
            Some(branch.identifier.strip_prefix(own).filter(|_| is_known)?.first()?.0)
        };
        child.map(|child| child.parent_version).or_else(by_id)
    };
    Ok(all.iter().filter_map(|branch| Some((branch.name.clone(), fork(branch)?))).collect())
}

fn check_new_name(name: &str) -> Result<()> {
    Kind::Branch.check_name(name)?;
    let is_reserved = |part: &&str| Root::FOLDERS.contains(part) || *part == "_mem_wal";
    let size = |byte: u8| if byte.is_ascii() && byte != b'/' { 1 } else { "%25XX".len() };
    let fault = match name.split('/').skip(1).find(is_reserved) {
        Some(part) => format!("a table has a folder called {part:?}"),
        None if name.bytes().map(size).sum::<usize>() > LONGEST_NAME => format!(
            "it is longer than {LONGEST_NAME} bytes, where a '/' or a byte beyond ASCII counts as 5"
        ),
        None => return Ok(()),
    };
    Err(Error::invalid(format!("{name:?} cannot name a branch: {fault}")))
}

pub(crate) fn create(parent: &Snapshot, name: &str) -> Result<Snapshot> {
    check_new_name(name)?;
    let family = Family::of(parent);
    if family.exists(Kind::Branch, name)? {
        return Err(family.taken(Kind::Branch, name));
    }
    let mut pairs = match &family.own {
        Some(own) => family.read::<BranchFile>(Kind::Branch, own)?.named(own.clone()).identifier,
        None => Vec::new(),
    };
    pairs.push((parent.manifest.version, uuid::Uuid::new_v4().simple().to_string()));
    let file = BranchFile {
        parent_branch: family.own.clone(),
        identifier: Some(Identifier { version_mapping: pairs }),
        parent_version: parent.manifest.version,
        create_at: Utc::now().timestamp(),
        manifest_size: parent.manifest.file.bytes.len() as u64,
        metadata: BTreeMap::new(),
    };
    let table = parent.table().beside(family.folder(Some(name))?);
    let mut manifest = clone::borrowing(parent)?;
    manifest.head.branch = Some(name.into());
    let first =
        FirstVersion::publish(parent, &table.root, manifest, true).map_err(|error| match error
            .kind()
        {
            ErrorKind::AlreadyExists => error.within(format_args!(
                "the branch {name:?} is being made or deleted; if that was cut short, delete it"
            )),
            _ => error,
        })?;
    let listed = family.create(Kind::Branch, name, &file);
    match listed.and_then(|()| family.check_still_there(parent)) {
        Ok(()) => table.at(first.manifest),
        Err(error) => {
            if error.kind() != ErrorKind::AlreadyExists {
                family.remove(Kind::Branch, name).map_err(|cause| {
                    let doubt = format!("the branch {name:?} may or may not have been made");
                    Error::caused_by(ErrorKind::Unconfirmed, cause).within(doubt)
                })?;
            }
            first.withdraw(&table.root);
            Err(error)
        }
    }
}

pub(crate) fn set_metadata(
    snapshot: &Snapshot,
    name: &str,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let family = Family::of(snapshot);
    let file = BranchFile { metadata: metadata.clone(), ..family.read(Kind::Branch, name)? };
    family.replace(Kind::Branch, name, &file)
}

fn check_unused(family: &Family, name: &str) -> Result<()> {
    let branches = descendants(family, Some(name))?.into_iter();
    let mut users: Vec<_> = branches.map(|(name, _)| format!("the branch {name:?}")).collect();
    for tag in tags::all(family)?.iter().filter(|tag| tag.branch.as_deref() == Some(name)) {
        let purpose = tag.clone_uri().map(|uri| format!(" of the shallow clone {uri}"));
        users.push(format!("the tag {:?}{}", tag.name, purpose.unwrap_or_default()));
    }
    match users.is_empty() {
        true => Ok(()),
        false => Err(Error::conflict(format!(
            "the branch {name:?} cannot be deleted before {}",
            users.join(" and ")
        ))),
    }
}

/// Also clears away what is left of a branch whose making or deletion was cut short.
pub(crate) fn delete(snapshot: &Snapshot, name: &str) -> Result<()> {
    Kind::Branch.check_name(name)?;
    let family = Family::of(snapshot);
    // Listings, unlike paths, tell upper case from lower on every disk.
    let file = family.all::<serde_json::Value>(Kind::Branch)?.into_iter().find(|it| it.0 == name);
    let folders = family.branch_folders()?;
    if file.is_none() && !folders.iter().any(|folder| folder == name) {
        return Err(family.missing(Kind::Branch, name));
    }
    let file = file.map(|(_, file)| file).transpose()?;
    check_unused(&family, name)?;
    if let Some(file) = file {
        family.remove(Kind::Branch, name)?;
        if let Err(used) = check_unused(&family, name) {
            return family.create(Kind::Branch, name, &file).and(Err(used));
        }
    }
    remove_files(&family, name, &folders)
}

/// The branch `a/b` lies inside the folder of `a`, and stays.
fn remove_files(family: &Family, name: &str, branches: &[String]) -> Result<()> {
    let (store, inner) = (family.folder(Some(name))?.store, garbage::inside(name, branches));
    let mut emptied = BTreeSet::new();
    // While a manifest is left, the deletion can be repeated.
    for folder in Root::FOLDERS.into_iter().filter(|folder| *folder != VERSIONS).chain([VERSIONS]) {
        let paths = store.list(folder)?.into_iter().map(|it| format!("{folder}/{}", it.path));
        let own: Vec<_> = paths.filter(|it| !inner.iter().any(|dir| it.starts_with(dir))).collect();
        store.delete_many(&own)?;
        store.sync_dir(folder)?;
        for path in own.iter().chain([&format!("{folder}/")]) {
            let path = format!("{}/{name}/{path}", Root::TREE);
            emptied.extend(path.match_indices('/').map(|(end, _)| path[..end].to_owned()));
        }
    }
    emptied.iter().rev().for_each(|folder| family.main.store.prune_dir(folder));
    Ok(())
}
