//! The files beside a data file that hold its packed and dedicated blobs.

use pennon_store::{Store, Writer};

use super::checksums::{Entry, Sums, encode_directory};
use crate::{
    Error, Result,
    pool::{Ordered, Pool},
};

/// Sidecars that are being synced at once, each holding a file descriptor.
const MOST_CLOSING: usize = 8;

/// Appends parts to the data file, from a multiple of 64 on, and returns their position.
pub(crate) type Append<'a> = dyn FnMut(&[&[u8]]) -> Result<u64> + 'a;

/// The folder that holds the sidecars of the data file at `path`.
pub(crate) fn folder_of(path: &str) -> &str {
    path.strip_suffix(".lance").unwrap_or(path)
}

/// The bits of the id are reversed, which spreads the names over an object store's partitions.
pub(super) fn path(data_file: &str, id: u32) -> String {
    format!("{}/{:032b}.blob", folder_of(data_file), id.reverse_bits())
}

/// A sidecar being written.
pub(super) struct Sidecar {
    pub id: u32,
    writer: Writer,
    sums: Sums,
}

impl Sidecar {
    pub fn size(&self) -> u64 {
        self.writer.position()
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.sums.update(bytes);
        Ok(self.writer.append(bytes)?)
    }
}

/// All the sidecars of one new data file.
pub(super) struct Sidecars {
    store: Store,
    data_file: String,
    entries: Vec<Entry>,
    closing: Ordered<u64>,
}

impl Sidecars {
    pub fn new(store: &Store, data_file: &str) -> Self {
        let closing = Ordered::new(Pool::Waiting);
        Self { store: store.clone(), data_file: data_file.into(), entries: Vec::new(), closing }
    }

    pub fn create(&mut self) -> Result<Sidecar> {
        self.entries.push(Entry::default());
        let id =
            u32::try_from(self.entries.len()).map_err(|_| Error::invalid("too many blob files"))?;
        Ok(Sidecar {
            id,
            writer: self.store.create(&path(&self.data_file, id))?,
            sums: Sums::default(),
        })
    }

    /// Puts the sidecar's checksums in the data file, and completes it in the background.
    pub fn close(
        &mut self,
        Sidecar { id, writer, mut sums }: Sidecar,
        append: &mut Append,
    ) -> Result<()> {
        let sums_position = append(&[sums.finish()])?;
        self.entries[id as usize - 1] = Entry { size: writer.position(), sums_position };
        self.closing.push(0, move || Ok(writer.finish()?));
        while self.closing.len() > MOST_CLOSING {
            self.closing.pop()?;
        }
        Ok(())
    }

    /// Waits until every sidecar is durable, and returns the directory of their checksums.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        while self.closing.pop()?.is_some() {}
        if !self.entries.is_empty() {
            self.store.sync_dir(folder_of(&self.data_file))?;
        }
        Ok(encode_directory(&self.entries))
    }
}
