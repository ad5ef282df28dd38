//! Fragments that many workers write, and one coordinator commits.

use std::{collections::HashSet, sync::Arc};

use arrow_array::RecordBatchReader;
use prost::Message;

use super::{WriteOptions, given, insert::Target};
use crate::{
    Error, Result,
    commit::Pending,
    manifest::{DATA, Fragment, FragmentInfo, FragmentMetadata, Root},
};

/// A fragment whose files are written, but which is in no version yet.
#[derive(Debug, Clone)]
pub struct NewFragment(Fragment);

impl From<&FragmentMetadata> for NewFragment {
    fn from(fragment: &FragmentMetadata) -> Self {
        Self(fragment.into())
    }
}

impl NewFragment {
    /// The number of rows in it.
    pub fn rows(&self) -> u64 {
        self.0.physical_rows
    }

    /// Its files and their size. It gets its id when it is committed.
    pub fn info(&self) -> FragmentInfo {
        FragmentInfo::of(&self.0)
    }

    /// The form that an [`OperationInfo`](crate::OperationInfo) takes.
    pub fn metadata(&self) -> FragmentMetadata {
        (&self.0).into()
    }

    /// A form in which to send it to the coordinator.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    /// Reads what [`NewFragment::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let written = Fragment::decode(bytes).ok().filter(|fragment| !fragment.files.is_empty());
        written
            .map(Self)
            .ok_or_else(|| Error::invalid("these bytes do not describe a new fragment"))
    }
}

pub(crate) fn write(
    uri: &str,
    mut data: impl RecordBatchReader,
    options: &WriteOptions,
) -> Result<Vec<NewFragment>> {
    let table = options.table(uri)?;
    let root = table.root.clone();
    let base = root.try_latest()?;
    let mut target = Target::new(table, base.map(Arc::new), Some(&data.schema()), options.clone())?;
    let (fragments, written) = target.write_fragments(&mut data)?;
    // The coordinator may be on another machine, and cannot sync this one's directory.
    if !fragments.is_empty() {
        root.store.sync_dir(DATA)?;
    }
    written.keep();
    Ok(fragments.into_iter().map(NewFragment).collect())
}

pub(crate) fn gather(
    uri: &str,
    fragments: Vec<NewFragment>,
    schema: Option<&arrow_schema::Schema>,
    read_version: Option<u64>,
    options: &WriteOptions,
) -> Result<Pending> {
    let table = options.table(uri)?;
    let root = table.root.clone();
    let base =
        read_version.map_or_else(|| root.try_latest(), |version| root.load(version).map(Some))?;
    let target = Target::new(table, base.map(Arc::new), schema, options.clone())?;
    given::write(target, fragments.into_iter().map(|new| new.0).collect())
}

pub(crate) fn discard(uri: &str, fragments: &[NewFragment], options: &WriteOptions) -> Result<()> {
    remove_files(&options.table(uri)?.root, fragments.iter().map(|new| &new.0))
}

/// But for those that the latest version holds.
pub(super) fn remove_files<'a>(
    root: &Root,
    fragments: impl Iterator<Item = &'a Fragment>,
) -> Result<()> {
    let latest = root.try_latest()?.unwrap_or_default();
    let committed: HashSet<_> = latest.data_files().map(|file| &file.path).collect();
    for file in fragments.flat_map(|fragment| &fragment.files) {
        if !committed.contains(&file.path) {
            let (store, path) = root.resolve(&latest, None, DATA, &file.path)?;
            store.delete(&path)?;
            // Blobs that lie outside the file are in a folder of its name.
            path.strip_suffix(".lance")
                .filter(|stem| !stem.ends_with('/'))
                .map_or(Ok(()), |stem| store.delete_dir(stem))?;
        }
    }
    Ok(())
}
