//! Validity, gathered a byte a value (which vectorises) and packed into a bitmap at the end.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use crate::{Result, bytes::ByteBuf, codec::pack_bits};

/// Values past the end of `flags` are valid, so that a column without nulls stores nothing.
#[derive(Debug, Default)]
pub(crate) struct Validity {
    flags: ByteBuf,
    len: usize,
}

impl Validity {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, index: usize) -> bool {
        self.flags.as_slice().get(index).is_none_or(|&flag| flag != 0)
    }

    #[inline]
    pub fn push_valid(&mut self, count: usize) {
        self.len += count;
    }

    #[inline(always)]
    pub fn extend(&mut self, valid: impl ExactSizeIterator<Item = bool>) -> Result<()> {
        self.flags.repeat(1u8, self.len - self.flags.len())?;
        self.flags.extend(valid.map(u8::from))?;
        self.len = self.flags.len();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Option<NullBuffer>> {
        if !self.flags.as_slice().contains(&0) {
            return Ok(None);
        }
        self.extend(std::iter::empty())?;
        Ok(Some(NullBuffer::new(to_bits(self.flags.as_slice()))))
    }
}

/// Bytes of 0 or 1 as a bitmap.
pub(super) fn to_bits(flags: &[u8]) -> BooleanBuffer {
    let mut bits = Vec::with_capacity(flags.len().div_ceil(8));
    pack_bits(flags, &mut bits);
    BooleanBuffer::new(Buffer::from_vec(bits), 0, flags.len())
}
