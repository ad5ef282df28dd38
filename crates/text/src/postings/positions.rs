//! Where the documents of a list have its term.
//!
//! Each block of documents has a run of numbers: for each document its first position, and the gaps to
//! its others. Every 128 are packed behind a byte for their width, and the rest are varints.

use bitpacking::BitPacker4x;

use super::{BLOCK, Layout, Plain, Postings, numbers};

#[derive(Default)]
pub struct Positions {
    pub(super) bytes: Vec<u8>,
    /// Of each block.
    pub(super) starts: Vec<usize>,
}

/// Appends `count` numbers. Room is made only as far as there are bytes for them.
fn read_run(mut bytes: &[u8], count: u64, gaps: &mut Vec<u32>) -> Option<()> {
    for done in (0..count).step_by(BLOCK) {
        let start = gaps.len();
        gaps.resize(start + (count - done).min(BLOCK as u64) as usize, 0);
        numbers::group(&mut bytes, &mut gaps[start..])?;
    }
    Some(())
}

fn total(frequencies: &[u32]) -> u64 {
    frequencies.iter().copied().map(u64::from).sum()
}

impl Positions {
    pub(crate) fn new(plain: &Plain) -> Self {
        let mut own = Self::default();
        own.extend(&plain.frequencies, &plain.gaps);
        own
    }

    /// Adds the blocks of documents with these frequencies.
    pub(super) fn extend(&mut self, frequencies: &[u32], mut gaps: &[u32]) {
        for block in frequencies.chunks(BLOCK) {
            let run = gaps.split_off(..total(block) as usize).expect("each has its positions");
            self.starts.push(self.bytes.len());
            run.chunks(BLOCK).for_each(|group| numbers::put_group(group, &mut self.bytes));
        }
    }

    /// From the runs of a list, and where each `starts`. `None` if they are damaged.
    pub fn read(bytes: &[u8], starts: &[u32], layout: Layout, list: &Postings) -> Option<Self> {
        let frequencies: Vec<_> = list.entries().map(|(_, frequency)| frequency).collect();
        let (mut own, mut gaps) = (Self::default(), Vec::new());
        for (number, block) in frequencies.chunks(layout.block()).enumerate() {
            gaps.clear();
            read_run(bytes.get(*starts.get(number)? as usize..)?, total(block), &mut gaps)?;
            own.extend(block, &gaps);
        }
        Some(own)
    }

    /// From format 1, in which each document has parts of its own: a u32 count, blocks that are packed
    /// as documents are, and the rest as plain u32.
    pub fn read_apart<'a>(
        mut documents: impl Iterator<Item: Iterator<Item = &'a [u8]>>,
        list: &Postings,
    ) -> Option<Self> {
        let (mut plain, mut group) = (Plain::default(), [0; BLOCK]);
        for (_, frequency) in list.entries() {
            let (mut parts, mut last) = (documents.next()?, 0u32);
            numbers::word(&mut parts.next()?).filter(|count| *count == frequency)?;
            for done in (0..frequency as usize).step_by(BLOCK) {
                let group = &mut group[..BLOCK.min(frequency as usize - done)];
                match group.len() {
                    BLOCK => numbers::ascending::<BitPacker4x>(&mut parts.next()?, group)?,
                    _ => numbers::words(&mut parts.next()?, group)?,
                }
                let gap =
                    |position: &u32| position.wrapping_sub(std::mem::replace(&mut last, *position));
                plain.gaps.extend(group.iter().map(gap));
            }
            plain.frequencies.push(frequency);
        }
        Some(Self::new(&plain))
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + 8 * self.starts.capacity()
    }

    /// Makes `gaps` the run of a block, whose documents have these frequencies.
    pub(super) fn run(&self, block: usize, frequencies: &[u32], gaps: &mut Vec<u32>) {
        gaps.clear();
        let bytes = &self.bytes[self.starts[block]..];
        read_run(bytes, total(frequencies), gaps).expect("it was packed here");
    }
}
