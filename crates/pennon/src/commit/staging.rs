//! The files that a commit writes for itself: deletion files, segments of indices for the
//! fragments that it numbers, and its transaction record.
//!
//! They outlive an attempt, so that a lost race repeats little work, and are removed unless a
//! version comes to name them.

use std::collections::HashMap;

use pennon_store::Store;
use prost::Message;
use roaring::RoaringBitmap;

use super::{
    DeletionFiles, Terms,
    record::{Change, Transaction},
};
use crate::Result;
use crate::file::Uncommitted;
use crate::manifest::{
    DELETIONS, DataFile, DeletionFile, Fragment, Index, Root, TRANSACTIONS, deletions,
};
use crate::pool::Pool;

pub(crate) struct Staging {
    store: Store,
    read_version: u64,
    /// Names the record's file. A caller's own id could be that of an earlier commit.
    uuid: String,
    pub terms: Terms,
    /// The last that was written for each fragment.
    deletions: DeletionFiles,
    /// Paths of everything written, and of what the current attempt names.
    written: Vec<String>,
    named: Vec<String>,
    segments: Vec<Segment>,
    /// The id after which the last attempt numbered its fragments.
    last_fragment: Option<u32>,
}

struct Segment {
    index: Index,
    /// What it was built from.
    fragments: Vec<(u64, Vec<DataFile>)>,
    files: Uncommitted,
    /// By the current attempt.
    is_named: bool,
}

impl Staging {
    pub(super) fn new(root: &Root, read_version: u64, terms: &Terms) -> Self {
        let (uuid, terms) = (uuid::Uuid::new_v4().to_string(), terms.clone());
        let (store, (deletions, written, named, segments, last_fragment)) =
            (root.store.clone(), Default::default());
        Self {
            store,
            read_version,
            uuid,
            terms,
            deletions,
            written,
            named,
            segments,
            last_fragment,
        }
    }

    /// The id after which to number new fragments, where the table has used those up to `used`.
    /// Call it first in an attempt.
    ///
    /// Segments hold addresses. So that rivals who append cannot make every attempt build them
    /// again, ids are left free for several times what they added during the last.
    pub(super) fn last_fragment(&mut self, used: Option<u32>) -> Option<u32> {
        self.segments.iter_mut().for_each(|segment| segment.is_named = false);
        self.last_fragment = match (self.last_fragment, used) {
            (Some(last), Some(used)) if !self.segments.is_empty() && used > last => {
                Some(used.saturating_add((used - last).saturating_mul(4).max(16)))
            }
            (last, _) if !self.segments.is_empty() => last,
            _ => used,
        };
        self.last_fragment
    }

    /// A segment of the index of `like` over `fragments`. An earlier attempt may have built it.
    pub(crate) fn segment<'f>(
        &mut self,
        like: &Index,
        fragments: impl Iterator<Item = &'f Fragment>,
        build: impl FnOnce() -> Result<(Index, Uncommitted)>,
    ) -> Result<Index> {
        let fragments: Vec<_> = fragments.map(|it| (it.id, it.files.clone())).collect();
        let is_it = |Segment { index, fragments: own, .. }: &&mut Segment| {
            (&index.name, &index.fields, own) == (&like.name, &like.fields, &fragments)
                && index.type_name().eq_ignore_ascii_case(like.type_name())
        };
        if let Some(known) = self.segments.iter_mut().find(is_it) {
            known.is_named = true;
            return Ok(known.index.clone());
        }
        let (index, files) = build()?;
        self.segments.push(Segment { index: index.clone(), fragments, files, is_named: true });
        Ok(index)
    }

    /// Uses these, which workers wrote, wherever they have just the rows that are wanted.
    pub(super) fn adopt(&mut self, files: &DeletionFiles) {
        for (id, file) in files {
            self.deletions.entry(*id).or_insert_with(|| file.clone());
        }
    }

    /// Makes a durable deletion file of each fragment's rows. Call it once in an attempt.
    pub(super) fn deletion_files(
        &mut self,
        wanted: Vec<(u64, RoaringBitmap)>,
    ) -> Result<HashMap<u64, DeletionFile>> {
        let path = |id: u64, file: &DeletionFile| format!("{DELETIONS}/{}", file.name(id));
        let (mut files, mut missing) = (HashMap::new(), Vec::new());
        for (id, rows) in wanted {
            if self.deletions.get(&id).is_none_or(|(known, _)| *known != rows) {
                let (file, bytes) = deletions::encode(rows.clone(), self.read_version)?;
                self.written.push(path(id, &file));
                missing.push((path(id, &file), bytes));
                self.deletions.insert(id, (rows, file));
            }
            files.insert(id, self.deletions[&id].1.clone());
        }
        self.named = files.iter().map(|(&id, file)| path(id, file)).collect();
        if !missing.is_empty() {
            let store = &self.store;
            Pool::Waiting.map(missing, |(path, bytes)| Ok(store.put(&path, &bytes)?))?;
            store.sync_dir(DELETIONS)?;
        }
        Ok(files)
    }

    /// Writes the transaction's file, and gives its name and contents. It need not be durable:
    /// the manifest holds a copy, and the file serves only writers that are running now.
    pub(super) fn record(&mut self, change: Change) -> Result<(String, Vec<u8>)> {
        let (read_version, change) = (self.read_version, Some(change));
        let name = format!("{read_version}-{}.txn", self.uuid);
        let Terms { uuid, tag, properties, .. } = self.terms.clone();
        let uuid = uuid.unwrap_or_else(|| self.uuid.clone());
        let bytes = Transaction { read_version, uuid, tag, properties, change }.encode_to_vec();
        let path = format!("{TRANSACTIONS}/{name}");
        if !self.written.contains(&path) {
            self.written.push(path.clone());
        }
        self.store.put_unsynced(&path, &bytes)?;
        self.named.push(path);
        Ok((name, bytes))
    }

    /// Spares what the current attempt names.
    pub(super) fn keep(&mut self) {
        self.segments.drain(..).filter(|it| it.is_named).for_each(|it| it.files.keep());
        self.named.sort_unstable();
        self.written.retain(|path| self.named.binary_search(path).is_err());
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.written.is_empty() {
            _ = self.store.delete_many(&self.written); // Cleanup takes what is left.
        }
    }
}
