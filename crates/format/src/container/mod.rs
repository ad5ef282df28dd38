//! The container that all file versions share, and the checksums that Pennon adds to it.
//!
//! ```text
//! page buffers       each on a multiple of 64, followed by their checksums (*)
//! zone statistics and attachments (*)
//! other global buffers, each of which is also an attachment, for its checksum
//! global buffer 0    FileDescriptor: schema and row count
//! last global buffer the seal (*): "PENNON\0\x01", u64 start of buffer 0, u32 checksum
//! column metadata    one message per column
//! column table       u64 position, u64 size
//! global table       u64 position, u64 size
//! footer             u64 column metadata, u64 column table, u64 global table,
//!                    u32 global buffers, u32 columns, u16 major, u16 minor, "LANC"
//! ```
//!
//! The parts marked (*) are Pennon's. Other readers see padding and an unused global buffer. The
//! seal covers everything from buffer 0 to the end but its own checksum; the metadata in turn
//! locates the other checksums, in protobuf fields that other readers skip.

mod assemble;
mod buffer;
mod layout;
mod messages;
mod reader;
mod verify;
#[cfg(target_arch = "x86_64")]
mod wide_hash;

pub(crate) use assemble::{Assembler, Grain, NewBuffer, NewColumn, NewPage};
pub(crate) use buffer::{PageBuffer, neighbours};
pub use layout::{ColumnLayout, FileLayout, PageLayout};
pub use reader::FileReader;
pub(crate) use reader::{ColumnPages, Page};

const FOOTER_LEN: usize = 40;
const MAGIC: &[u8; 4] = b"LANC";
const SEAL_MAGIC: &[u8; 8] = b"PENNON\0\x01";
const SEAL_LEN: usize = 20;

/// The low half of the 64-bit XXH3. On blocks of a few kilobytes it measured twice as fast as
/// CRC-32C, on a processor without wide carry-less multiplication.
pub fn checksum(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if let Some(hash) = wide_hash::hash(bytes) {
        return hash as u32;
    }
    twox_hash::XxHash3_64::oneshot(bytes) as u32
}

/// The name of the attachment that is a global buffer.
fn global_name(number: u32) -> String {
    format!("global buffer {number}")
}

/// The checksum of a tail whose seal starts at `seal`.
fn tail_checksum(tail: &[u8], seal: usize) -> u32 {
    checksum(&tail[..seal + SEAL_LEN - 4]) ^ checksum(&tail[seal + SEAL_LEN..]).rotate_left(1)
}

#[cfg(test)]
mod tests {
    use std::hash::Hasher;

    #[test]
    fn a_checksum_is_the_streamed_xxh3_at_every_length_and_alignment() {
        let mut bytes = vec![0; 1 << 20];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for len in (0..4200).chain([65_535, 65_536, 65_537, 1_000_000]) {
            let input = &bytes[len % 67..][..len];
            let mut streamed = twox_hash::XxHash3_64::new();
            streamed.write(input);
            assert_eq!(super::checksum(input), streamed.finish() as u32, "{len} bytes");
        }
    }
}
