//! The ways in which lists store numbers. Each reader takes its bytes off the front of a slice, and gives
//! `None` if they are not there.

use bitpacking::{BitPacker, BitPacker4x};

use super::BLOCK;

#[inline]
pub(crate) fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(crate) fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
pub(super) fn varints(bytes: &mut &[u8], numbers: &mut [u32]) -> Option<()> {
    numbers.iter_mut().try_for_each(|own| varint(bytes).map(|number| *own = number as u32))
}

pub(super) fn word(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?))
}

pub(super) fn words(bytes: &mut &[u8], numbers: &mut [u32]) -> Option<()> {
    let fours = bytes.split_off(..4 * numbers.len())?.as_chunks().0;
    numbers.iter_mut().zip(fours).for_each(|(own, four)| *own = u32::from_le_bytes(*four));
    Some(())
}

fn room(width: u8, out: &mut Vec<u8>) -> &mut [u8] {
    out.push(width);
    let start = out.len();
    out.resize(start + usize::from(width) * BLOCK / 8, 0);
    &mut out[start..]
}

/// A byte for their width, and a block of numbers of so many bits.
pub(super) fn put_packed(numbers: &[u32], out: &mut Vec<u8>) {
    let packer = BitPacker4x::new();
    let width = packer.num_bits(numbers);
    packer.compress(numbers, room(width, out), width);
}

/// The first of a block of ascending numbers, and then their gaps, packed.
pub(super) fn put_ascending(numbers: &[u32], out: &mut Vec<u8>) {
    let packer = BitPacker4x::new();
    let width = packer.num_bits_sorted(numbers[0], numbers);
    out.extend(numbers[0].to_le_bytes());
    packer.compress_sorted(numbers[0], numbers, room(width, out), width);
}

/// A block packed, or fewer as varints.
pub(super) fn put_group(numbers: &[u32], out: &mut Vec<u8>) {
    match numbers.len() {
        BLOCK => put_packed(numbers, out),
        _ => numbers.iter().for_each(|own| put_varint((*own).into(), out)),
    }
}

#[inline]
pub(super) fn group(bytes: &mut &[u8], numbers: &mut [u32]) -> Option<()> {
    if numbers.len() == BLOCK { packed(bytes, numbers) } else { varints(bytes, numbers) }
}

fn bits<'a, P: BitPacker>(bytes: &mut &'a [u8], width: u8) -> Option<&'a [u8]> {
    bytes.split_off(..usize::from(width) * P::BLOCK_LEN / 8).filter(|_| width <= 32)
}

#[inline]
pub(super) fn packed(bytes: &mut &[u8], numbers: &mut [u32]) -> Option<()> {
    let width = *bytes.split_off_first()?;
    BitPacker4x::new().decompress(bits::<BitPacker4x>(bytes, width)?, numbers, width);
    Some(())
}

#[inline]
pub(super) fn ascending<P: BitPacker>(bytes: &mut &[u8], numbers: &mut [u32]) -> Option<()> {
    let (first, width) = (word(bytes)?, *bytes.split_off_first()?);
    P::new().decompress_sorted(first, bits::<P>(bytes, width)?, numbers, width);
    Some(())
}

/// A width, a count of exceptions, the low bits packed, and the place and high bits of each exception.
pub(super) fn patched<P: BitPacker>(bytes: &mut &[u8], numbers: &mut [u32]) -> Option<()> {
    let (width, exceptions) = (*bytes.split_off_first()?, *bytes.split_off_first()?);
    P::new().decompress(bits::<P>(bytes, width)?, numbers, width);
    for _ in 0..exceptions {
        let number = numbers.get_mut(usize::from(*bytes.split_off_first()?))?;
        *number |= (varint(bytes)? << width) as u32;
    }
    Some(())
}
