//! Checksums of blobs: a u32 per block of 4 KiB.
//!
//! All are kept in the data file, so sidecars are just what pylance would write. Those of an
//! inline blob follow its bytes. Those of a sidecar cover the whole of it, and are found through
//! a directory that is attached to the data file:
//!
//! ```text
//! per sidecar, by ascending id from 1:   u64 size, u64 position of its checksums
//! ```
//!
//! A data file without the directory has no blob checksums.

use pennon_format::checksum;

use crate::{Error, Result};

pub(super) const BLOCK: u64 = 4096;
/// The name under which the directory is attached.
pub(super) const DIRECTORY: &str = "blob-checksums";

/// The checksums of a stream of bytes.
#[derive(Default)]
pub(super) struct Sums {
    sums: Vec<u8>,
    /// The start of a block.
    partial: Vec<u8>,
}

impl Sums {
    pub fn update(&mut self, mut bytes: &[u8]) {
        const LEN: usize = BLOCK as usize;
        if !self.partial.is_empty() {
            let head;
            (head, bytes) = bytes.split_at(bytes.len().min(LEN - self.partial.len()));
            self.partial.extend(head);
            if self.partial.len() == LEN {
                self.close_block();
            }
        }
        let (blocks, rest) = bytes.as_chunks::<LEN>();
        self.sums.extend(blocks.iter().flat_map(|block| checksum(block).to_le_bytes()));
        self.partial.extend(rest);
    }

    fn close_block(&mut self) {
        self.sums.extend(checksum(&self.partial).to_le_bytes());
        self.partial.clear();
    }

    pub fn finish(&mut self) -> &[u8] {
        if !self.partial.is_empty() {
            self.close_block();
        }
        &self.sums
    }
}

/// Checks whole blocks, which lie at `position` in their file, against their `sums`.
pub(super) fn verify(bytes: &[u8], sums: &[u8], position: u64) -> Result<()> {
    let mut pairs = bytes.chunks(BLOCK as usize).zip(sums.as_chunks().0);
    match pairs.position(|(block, sum)| checksum(block) != u32::from_le_bytes(*sum)) {
        None => Ok(()),
        Some(block) => {
            let position = position + block as u64 * BLOCK;
            Err(Error::corrupt(format!("the blob bytes at {position} fail their checksum")))
        }
    }
}

/// A sidecar's entry in the directory.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    pub size: u64,
    pub sums_position: u64,
}

pub(super) fn encode_directory(entries: &[Entry]) -> Vec<u8> {
    let numbers = entries.iter().flat_map(|entry| [entry.size, entry.sums_position]);
    numbers.flat_map(u64::to_le_bytes).collect()
}

pub(super) fn find_entry(directory: &[u8], id: u32) -> Result<Entry> {
    let entries = directory.as_chunks::<8>().0.as_chunks::<2>().0;
    let entry = entries.get((id as usize).wrapping_sub(1));
    let entry = entry.ok_or_else(|| Error::corrupt(format!("there is no blob sidecar {id}")))?;
    let [size, sums_position] = entry.map(u64::from_le_bytes);
    Ok(Entry { size, sums_position })
}
