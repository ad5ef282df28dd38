//! The files that a commit writes for itself: deletion files and its transaction record.
//!
//! They outlive an attempt, so that a lost race repeats little work, and are removed unless a
//! version comes to name them.

use std::collections::HashMap;

use pennon_store::Store;
use prost::Message;
use roaring::RoaringBitmap;

use super::record::{Change, Transaction};
use crate::Result;
use crate::manifest::{DELETIONS, DeletionFile, Root, TRANSACTIONS, deletions};
use crate::pool::Pool;

pub(crate) struct Staging {
    store: Store,
    read_version: u64,
    uuid: String,
    /// By fragment id, the last deletion file written and its rows.
    deletions: HashMap<u64, (RoaringBitmap, DeletionFile)>,
    /// Paths of everything written, and of what the current attempt names.
    written: Vec<String>,
    named: Vec<String>,
}

impl Staging {
    pub(super) fn new(root: &Root, read_version: u64) -> Self {
        let uuid = uuid::Uuid::new_v4().to_string();
        let (deletions, written, named) = Default::default();
        Self { store: root.store.clone(), read_version, uuid, deletions, written, named }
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
        let (read_version, uuid) = (self.read_version, self.uuid.clone());
        let name = format!("{read_version}-{uuid}.txn");
        let bytes = Transaction { read_version, uuid, change: Some(change) }.encode_to_vec();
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
