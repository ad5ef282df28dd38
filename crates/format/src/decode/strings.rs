//! Decoded strings and binaries, which become an array with offsets or with views.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, GenericByteArray, GenericByteViewArray,
    types::{
        BinaryType, BinaryViewType, ByteArrayType, ByteViewType, LargeBinaryType, LargeUtf8Type,
        StringViewType, Utf8Type,
    },
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;

use crate::{
    Error, Result,
    bytes::{ByteBuf, too_large},
    limits::SHORT_OFFSET,
    simd::vectorised,
};

/// Values laid end to end. `ends` holds i64s that start with 0, never decrease, and finish at
/// the length of `bytes`; whoever appends keeps it so.
#[derive(Debug)]
pub(crate) struct Strings {
    pub bytes: ByteBuf,
    pub ends: ByteBuf,
    /// The number of values that are expected in the end.
    expected: usize,
    /// What the output type can hold.
    most_bytes: usize,
    /// What the caller will have at once; see `Decoder::with_budget`.
    pub budget: usize,
    is_text: bool,
    /// How many of `bytes` have been looked over, and how many are known to be ASCII.
    looked: usize,
    ascii: usize,
    /// If views are wanted: those of all values before the ones in `ends`, and of the first few.
    views: Option<Box<Views>>,
}

#[derive(Debug, Default)]
struct Views {
    views: ByteBuf,
    buffers: Vec<Buffer>,
    /// How many of the values in `ends` have their views already.
    made: usize,
}

/// A page's dictionary of strings, ready for values to be picked from.
#[derive(Debug)]
pub(crate) struct StringItems {
    /// Padded, so that a short value can be copied as a whole step.
    bytes: Buffer,
    ends: ByteBuf,
    longest: usize,
    is_utf8: bool,
}

const STEP: usize = 32;

/// Text is checked, and views are made, after this many bytes: while the processor still has them.
const FRESH: usize = 16 << 10;

fn is_ascii(bytes: &[u8]) -> bool {
    vectorised(
        #[inline(always)]
        || bytes.chunks(4096).all(|part| part.iter().fold(0, |any, byte| any | byte) < 0x80),
    )
}

/// The first `ascii` bytes are known to be ASCII.
fn is_utf8(bytes: &[u8], ends: &[i64], ascii: usize) -> bool {
    is_ascii(&bytes[ascii..])
        || simdutf8::basic::from_utf8(&bytes[ascii..]).is_ok()
            && ends
                .iter()
                .all(|&end| bytes.get(end as usize).is_none_or(|&byte| byte as i8 >= -0x40))
}

fn not_utf8() -> Error {
    Error::corrupt("a string is not valid UTF-8")
}

/// The view of `bytes[start..end]`, where `bytes` is buffer number `buffer`.
#[inline(always)]
fn view(bytes: &[u8], start: usize, end: usize, buffer: usize) -> u128 {
    let head = match bytes[start..].first_chunk() {
        Some(&head) => u128::from_le_bytes(head),
        None => bytes[start..end].iter().rev().fold(0, |head, &byte| head << 8 | u128::from(byte)),
    };
    let len = end - start;
    let inline = head & ((1 << (8 * len.min(12))) - 1);
    let apart = head & 0xFFFF_FFFF | (buffer as u128) << 32 | (start as u128) << 64;
    (if len <= 12 { inline } else { apart }) << 32 | len as u128
}

impl Strings {
    pub fn new(output: &DataType) -> Result<Self> {
        use DataType::{BinaryView, LargeBinary, LargeUtf8, Utf8, Utf8View};
        let mut ends = ByteBuf::default();
        ends.repeat(0i64, 1)?;
        Ok(Self {
            bytes: ByteBuf::default(),
            ends,
            expected: 0,
            most_bytes: if matches!(output, LargeUtf8 | LargeBinary) {
                usize::MAX
            } else {
                SHORT_OFFSET
            },
            budget: usize::MAX,
            is_text: matches!(output, Utf8 | LargeUtf8 | Utf8View),
            ascii: 0,
            looked: 0,
            views: matches!(output, Utf8View | BinaryView).then(Box::default),
        })
    }

    fn pending(&self) -> usize {
        self.ends.len() / 8 - 1
    }

    pub fn len(&self) -> usize {
        self.pending() + self.views.as_ref().map_or(0, |views| views.views.len() / 16 - views.made)
    }

    pub fn expect(&mut self, count: usize) -> Result<()> {
        self.expected = self.expected.max(self.len() + count);
        self.ends.reserve(8 * count)
    }

    /// Reserves `more` bytes. When that means growing, it grows to the size that the values so
    /// far predict, so that a scan's bytes are seldom moved.
    #[inline]
    pub fn make_room(&mut self, more: usize) -> Result<()> {
        if self.bytes.len() >= self.looked + FRESH {
            if self.bytes.len() > self.budget {
                return Err(too_large());
            }
            self.look()?;
        }
        if more <= self.bytes.room() { Ok(()) } else { self.grow(more) }
    }

    fn look(&mut self) -> Result<()> {
        let (bytes, left) = (self.bytes.as_slice(), self.expected.saturating_sub(self.len()));
        if self.is_text && self.ascii == self.looked && is_ascii(&bytes[self.looked..]) {
            self.ascii = bytes.len();
        }
        self.looked = bytes.len();
        let Some(Views { views, buffers, made }) = self.views.as_deref_mut() else { return Ok(()) };
        let spans = self.ends.typed::<i64>()[*made..].windows(2);
        views.reserve(16 * (spans.len() + left))?;
        *made += spans.len();
        views.extend(
            spans.map(|span| view(bytes, span[0] as usize, span[1] as usize, buffers.len())),
        )
    }

    fn grow(&mut self, more: usize) -> Result<()> {
        if self.bytes.len() > self.most_bytes {
            return Err(too_large());
        }
        let left = self.expected.saturating_sub(self.len()) as f64;
        let predicted = match self.pending() {
            0 => 0.0,
            1..32 if self.bytes.len() < 256 << 10 => 0.0,
            seen => 1.1 * left * self.bytes.len() as f64 / seen as f64,
        };
        self.bytes.reserve(more.saturating_add((predicted as usize).min(256 << 20)))
    }

    /// Ends a value at the current end of `bytes`.
    #[inline]
    pub fn close(&mut self) -> Result<()> {
        self.ends.repeat(self.bytes.len() as i64, 1)
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) -> Result<()> {
        self.make_room(value.len())?;
        self.bytes.push(value)?;
        self.close()
    }

    pub fn push_blanks(&mut self, count: usize) -> Result<()> {
        self.ends.repeat(self.bytes.len() as i64, count)
    }

    /// Appends the items at `indices`, which must be in range.
    pub fn gather(&mut self, items: &StringItems, indices: &[u32]) -> Result<()> {
        let (bytes, ends) = (items.bytes.as_slice(), items.ends.typed::<i64>());
        let span =
            |index: &u32| (ends[*index as usize] as usize, ends[*index as usize + 1] as usize);
        if self.views.is_some() && bytes.len() <= self.most_bytes {
            if self.is_text && !items.is_utf8 {
                return Err(not_utf8());
            }
            let Views { views, buffers, .. } = self.flush_views()?;
            if buffers.last().is_none_or(|last| !last.ptr_eq(&items.bytes)) {
                buffers.push(items.bytes.clone());
            }
            let buffer = buffers.len() - 1;
            return views.extend(
                indices.iter().map(span).map(|(start, end)| view(bytes, start, end, buffer)),
            );
        }
        let longest = items.longest;
        let room = match longest {
            ..=STEP => indices.len() * longest,
            _ => indices.iter().map(span).map(|(start, end)| end - start).sum(),
        };
        if self.bytes.len() + room > self.most_bytes.min(self.budget) {
            return Err(too_large());
        }
        self.make_room(room + STEP)?;
        let (base, mut written) = (self.bytes.len(), 0);
        if longest == 1 && bytes.len() == items.count() + STEP {
            // Flags, of a byte each, need no offsets to be found.
            self.bytes.extend(indices.iter().map(|&index| bytes[index as usize]))?;
            return self.ends.extend((base..base + indices.len()).map(|start| start as i64 + 1));
        }
        let target = self.bytes.spare::<u8>(room + STEP)?;
        self.ends.extend(indices.iter().map(span).map(|(start, end)| {
            if longest <= STEP / 2 {
                target[written..][..STEP / 2].write_copy_of_slice(&bytes[start..][..STEP / 2]);
            } else if end - start <= STEP {
                target[written..written + STEP].write_copy_of_slice(&bytes[start..start + STEP]);
            } else {
                target[written..][..end - start].write_copy_of_slice(&bytes[start..end]);
            }
            written += end - start;
            (base + written) as i64
        }))?;
        // SAFETY: each step wrote at least the bytes that it then counted.
        unsafe { self.bytes.advance(written) };
        Ok(())
    }

    pub fn into_items(mut self) -> Result<StringItems> {
        let ends = self.ends.typed::<i64>();
        let longest = ends.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0);
        let is_utf8 = is_utf8(self.bytes.as_slice(), ends, 0);
        self.bytes.repeat(0u8, STEP)?;
        Ok(StringItems { bytes: self.bytes.into_buffer(), ends: self.ends, longest, is_utf8 })
    }

    fn check(&self) -> Result<()> {
        if self.bytes.len() > self.most_bytes {
            return Err(too_large());
        }
        if self.is_text && !is_utf8(self.bytes.as_slice(), self.ends.typed(), self.ascii) {
            Err(not_utf8())
        } else {
            Ok(())
        }
    }

    /// Turns the pending values into views of their bytes, which are not copied.
    fn flush_views(&mut self) -> Result<&mut Views> {
        self.look()?;
        self.check()?;
        let views = self.views.get_or_insert_default();
        if views.made > 0 {
            views.buffers.push(std::mem::take(&mut self.bytes).into_buffer());
            self.ends.truncate(8);
            (views.made, self.looked, self.ascii) = (0, 0, 0);
        }
        Ok(views)
    }

    /// `nulls` must be as long as the values.
    pub fn finish(self, output: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        match output {
            DataType::Utf8 => self.with_offsets::<Utf8Type>(nulls),
            DataType::Binary => self.with_offsets::<BinaryType>(nulls),
            DataType::LargeUtf8 => self.with_offsets::<LargeUtf8Type>(nulls),
            DataType::LargeBinary => self.with_offsets::<LargeBinaryType>(nulls),
            DataType::Utf8View => self.with_views::<StringViewType>(nulls),
            _ => self.with_views::<BinaryViewType>(nulls),
        }
    }

    fn with_offsets<T: ByteArrayType>(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        self.check()?;
        let count = self.ends.len() / 8;
        let offsets = if size_of::<T::Offset>() == 8 { self.ends } else { narrowed(&self.ends)? };
        let offsets = ScalarBuffer::new(offsets.into_buffer(), 0, count);
        // SAFETY: the offsets are ordered and in bounds by this type's invariant, and `check`
        // validated text. Arrow's own validation is not vectorised.
        Ok(Arc::new(unsafe {
            GenericByteArray::<T>::new_unchecked(
                OffsetBuffer::new_unchecked(offsets),
                self.bytes.into_buffer(),
                nulls,
            )
        }))
    }

    fn with_views<T: ByteViewType>(mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let Views { views, buffers, .. } = std::mem::take(self.flush_views()?);
        let views = ScalarBuffer::from(views.into_buffer());
        // SAFETY: `view` made each view from a range of its buffer, and text was validated
        // beforehand. Arrow would validate it again, value by value.
        Ok(Arc::new(unsafe {
            GenericByteViewArray::<T>::new_unchecked(views, buffers.into(), nulls)
        }))
    }
}

/// `Strings::check` has seen that the last, and so every one, fits.
fn narrowed(ends: &ByteBuf) -> Result<ByteBuf> {
    let mut offsets = ByteBuf::default();
    vectorised(
        #[inline(always)]
        || offsets.extend(ends.typed::<i64>().iter().map(|&end| end as i32)),
    )?;
    Ok(offsets)
}

impl StringItems {
    pub fn count(&self) -> usize {
        self.ends.len() / 8 - 1
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + self.ends.len()
    }
}
