//! The lists of some terms, as the columns of a file have them.

use super::{BLOCK, Plain, Positions, impacts::Impacts, lengths, numbers, peak};
use crate::{Documents, bm25::length_code};

/// There are impacts for each block, and after those for every so many.
const BLOCKS_IN_GROUP: usize = 32;

/// For each term, a list of byte strings.
#[derive(Default)]
pub struct StoredLists {
    pub bytes: Vec<u8>,
    pub lengths: Vec<usize>,
    /// Of each term's strings.
    pub counts: Vec<usize>,
}

impl StoredLists {
    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.lengths.push(self.bytes.len() - start);
    }
}

#[derive(Default)]
pub struct Stored {
    pub blocks: StoredLists,
    pub impacts: StoredLists,
    pub best_scores: Vec<f32>,
    pub documents: Vec<u32>,
    /// One string for each term, if there are positions; and where each of its blocks starts in that.
    pub positions: StoredLists,
    pub position_starts: Vec<u32>,
}

fn write_block(score: f32, documents: &[u32], frequencies: &[u32], out: &mut Vec<u8>) {
    out.extend(score.to_le_bytes());
    if documents.len() == BLOCK {
        numbers::put_ascending(documents, out);
    } else {
        let gaps = documents.iter().zip([&0].into_iter().chain(documents));
        gaps.for_each(|(own, before)| numbers::put_varint((own - before).into(), out));
    }
    numbers::put_group(frequencies, out);
}

impl Stored {
    /// Adds a term. `None` if its positions take more bytes than 32 bits count.
    pub(crate) fn push(&mut self, plain: &Plain, all: &Documents) -> Option<()> {
        let (weight, count) =
            (all.corpus.weight(plain.documents.len() as u64), plain.blocks().count());
        let (mut best, mut own, mut group, mut groups) =
            (0f32, Impacts::default(), Impacts::default(), StoredLists::default());
        let room = &mut [0; BLOCK];
        for (number, (documents, frequencies)) in (1..).zip(plain.blocks()) {
            let (lengths, last) = (lengths(all, documents, room), documents[documents.len() - 1]);
            let peak = peak(frequencies, lengths, all.corpus);
            let score = weight * peak / (peak + 1.0) * (1.0 + 8.0 * f32::EPSILON);
            best = best.max(score);
            self.blocks.push(|out| write_block(score, documents, frequencies, out));
            frequencies
                .iter()
                .zip(lengths)
                .for_each(|(it, length)| own.add((*it, length_code(*length))));
            group.merge(&own);
            self.impacts.push(|out| own.write(last, out));
            if number % BLOCKS_IN_GROUP == 0 || number == count {
                groups.push(|out| group.write(last, out));
            }
        }
        self.blocks.counts.push(count);
        self.impacts.counts.push(count + groups.lengths.len());
        self.impacts.bytes.extend(groups.bytes);
        self.impacts.lengths.extend(groups.lengths);
        self.best_scores.push(best);
        self.documents.push(plain.documents.len() as u32);
        if !plain.gaps.is_empty() {
            let Positions { bytes, starts } = Positions::new(plain);
            u32::try_from(bytes.len()).ok()?;
            self.positions.push(|out| out.extend(bytes));
            self.position_starts.extend(starts.iter().map(|start| *start as u32));
        }
        Some(())
    }
}
