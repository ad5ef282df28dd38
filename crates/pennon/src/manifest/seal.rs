//! The checksum of a small metadata file.
//!
//! A seal is an 8-byte mark and the checksum of the rest of the file. It lies at one end of the
//! file, where other readers do not look, so no writer ever copies it to other contents. Damage
//! to the contents fails the checksum, and damage to the mark leaves the contents right.

use pennon_format::checksum;

use crate::{Error, Result};

pub(super) const SIZE: usize = 12;
const MARK: [u8; 8] = *b"\x8aPNNsum\xf1";

pub(super) fn of(contents: &[u8]) -> [u8; SIZE] {
    let mut seal = [0; SIZE];
    seal[..8].copy_from_slice(&MARK);
    seal[8..].copy_from_slice(&checksum(contents).to_le_bytes());
    seal
}

/// Checks `contents` if `seal` is one, or a slightly damaged one.
pub(super) fn check(seal: &[u8; SIZE], contents: &[u8]) -> Result<()> {
    if seal.iter().zip(MARK).filter(|&(found, mark)| *found != mark).count() > 1 {
        return Ok(());
    }
    if *seal != of(contents) {
        return Err(Error::corrupt("the checksum does not match: the file is damaged"));
    }
    Ok(())
}
