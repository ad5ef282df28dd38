//! A growing byte buffer that is filled without being zeroed first, and little-endian parsing.
//!
//! Decoders write straight into the memory that Arrow arrays end up owning. Zeroing it first
//! would be one more pass over everything that a scan returns.

use std::{mem::MaybeUninit, ptr::NonNull, sync::Arc};

use arrow_buffer::Buffer;
use bytemuck::Pod;

use crate::{Error, ErrorKind, Result, Source, limits::BUFFER_BYTES};

/// Bytes aligned for any Arrow type. The first `len` are initialised.
#[derive(Debug, Default)]
pub(crate) struct ByteBuf {
    cells: Vec<MaybeUninit<i128>>,
    len: usize,
}

pub(crate) fn too_large() -> Error {
    Error::new(ErrorKind::Overflow, "these rows are too large for one array; read fewer at a time")
}

impl ByteBuf {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn room(&self) -> usize {
        self.cells.len() * 16 - self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if more > self.room() { self.grow(more) } else { Ok(()) }
    }

    fn grow(&mut self, more: usize) -> Result<()> {
        let needed = self.len.checked_add(more).filter(|&n| n <= BUFFER_BYTES);
        let cells = needed.ok_or_else(too_large)?.max(self.len + self.len / 2).div_ceil(16);
        self.cells.truncate(self.len.div_ceil(16));
        self.cells.try_reserve_exact(cells - self.cells.len()).map_err(|_| too_large())?;
        // SAFETY: the capacity was just reserved, and the cells are allowed to be uninitialised.
        unsafe { self.cells.set_len(cells) };
        Ok(())
    }

    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the first `len` bytes are initialised.
        unsafe { std::slice::from_raw_parts(self.cells.as_ptr().cast(), self.len) }
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the first `len` bytes are initialised.
        unsafe { std::slice::from_raw_parts_mut(self.cells.as_mut_ptr().cast(), self.len) }
    }

    /// The contents as values; the buffer must have been filled with values of this width.
    pub fn typed<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.as_slice())
    }

    /// Room for `count` more values, which `advance` then makes part of the contents.
    #[inline]
    pub fn spare<T: Pod>(&mut self, count: usize) -> Result<&mut [MaybeUninit<T>]> {
        assert!(align_of::<T>() <= 16 && self.len.is_multiple_of(align_of::<T>()));
        self.reserve(count.saturating_mul(size_of::<T>()))?;
        // SAFETY: the range is reserved and aligned, as checked above.
        Ok(unsafe {
            let end = self.cells.as_mut_ptr().cast::<u8>().add(self.len);
            std::slice::from_raw_parts_mut(end.cast(), count)
        })
    }

    /// # Safety
    /// The first `bytes` bytes of the last `spare` must have been written.
    #[inline]
    pub unsafe fn advance(&mut self, bytes: usize) {
        self.len += bytes;
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.spare(bytes.len())?.write_copy_of_slice(bytes);
        self.len += bytes.len();
        Ok(())
    }

    #[inline(always)]
    pub fn extend<T: Pod>(&mut self, values: impl ExactSizeIterator<Item = T>) -> Result<()> {
        let mut written = 0;
        for (slot, value) in self.spare(values.len())?.iter_mut().zip(values) {
            slot.write(value);
            written += size_of::<T>();
        }
        self.len += written;
        Ok(())
    }

    #[inline]
    pub fn repeat<T: Pod>(&mut self, value: T, count: usize) -> Result<()> {
        self.spare(count)?.fill(MaybeUninit::new(value));
        self.len += count * size_of::<T>();
        Ok(())
    }

    /// Appends `len` bytes of `source`, and returns them.
    pub fn read(&mut self, source: &dyn Source, position: u64, len: usize) -> Result<&[u8]> {
        source.read_into(position, self.spare(len)?)?;
        self.len += len;
        Ok(&self.as_slice()[self.len - len..])
    }

    pub fn into_buffer(mut self) -> Buffer {
        if self.room() > (self.len / 2).max(1 << 16) {
            self.cells.truncate(self.len.div_ceil(16));
            self.cells.shrink_to_fit();
        }
        let start = NonNull::from(self.cells.as_mut_slice()).cast();
        // SAFETY: `len` bytes at `start` are initialised, and live as long as the owner does.
        unsafe { Buffer::from_custom_allocation(start, self.len, Arc::new(self.cells)) }
    }
}

/// Takes bytes from the front of a slice, failing where a file has too few.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| Error::corrupt("a buffer ends too soon"))
    }

    /// An unsigned integer of `width` bytes, at most 8.
    #[inline]
    pub fn number(&mut self, width: usize) -> Result<u64> {
        self.take(width).map(number)
    }

    #[inline]
    pub fn size(&mut self, width: usize) -> Result<usize> {
        Ok(usize::try_from(self.number(width)?).unwrap_or(usize::MAX))
    }
}

/// A little-endian integer of at most 8 bytes.
#[inline]
pub(crate) fn number(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    }
}

pub(crate) fn put_number(out: &mut Vec<u8>, value: usize, width: usize) {
    out.extend_from_slice(&(value as u64).to_le_bytes()[..width]);
}

/// The values in `bytes`, which need no alignment.
#[inline(always)]
pub(crate) fn words<T: Pod>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> + Clone + '_ {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}
