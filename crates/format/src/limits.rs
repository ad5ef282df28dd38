//! The sizes at which a reader stops believing a file. The writer keeps within the same ones.

use arrow_schema::DataType;

use crate::{
    Error, ErrorKind, FileVersion, Result,
    encode::{
        shred::measure,
        slots::{Slots, Valid},
    },
};

/// The plain size of what one row has in one leaf field.
pub(crate) const ROW_BYTES: usize = 8 << 30;
/// One buffer in memory: such a row with its framing, and what a decoder reserves ahead.
pub(crate) const BUFFER_BYTES: usize = ROW_BYTES + (512 << 20);
/// What one compressed buffer expands to.
pub(crate) const EXPANDED_BYTES: usize = 2 << 30;
/// The metadata at a file's end.
pub(crate) const TAIL_BYTES: u64 = 1 << 30;
/// The levels of a constant page, which are decoded whole and can be stored in almost no bytes.
pub(crate) const CONSTANT_LEVELS: u64 = 1 << 28;
/// The slots of fixed-size lists that are stored as plain ones, where a null takes no room.
pub(crate) const SPREAD_SLOTS: usize = 1 << 28;
/// The values in a page's last chunk, which alone has no limit in the format. Ours have 2^14.
pub(crate) const LAST_CHUNK_VALUES: u64 = 1 << 24;
/// What the 32-bit offsets of Arrow's strings and lists reach.
pub(crate) const SHORT_OFFSET: usize = i32::MAX as usize;

/// The error for rows that one page cannot hold. The writer halves them, down to a single row.
pub(crate) fn exceeded(what: &str) -> Error {
    Error::new(ErrorKind::Overflow, format!("a row has {what}; split it, or store it as a blob"))
}

/// Refuses the `slots` of one row, unless a reader could return them as one array of `stored`.
pub(crate) fn check_row(
    slots: &Slots,
    above: Valid,
    stored: &DataType,
    version: FileVersion,
) -> Result<()> {
    let valid = slots.validity(above)?;
    let valid = valid.as_ref();
    match stored {
        DataType::Struct(fields) => fields.iter().enumerate().try_for_each(|(i, field)| {
            check_row(&slots.field(i)?, valid, field.data_type(), version)
        }),
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
            let is_large = matches!(stored, DataType::LargeList(_)) && version > FileVersion::V2_0;
            match slots.items(valid, None)? {
                items if items.len > SHORT_OFFSET && !is_large => {
                    Err(exceeded("2^31 items or more in its lists"))
                }
                items => check_row(&items, None, item.data_type(), version),
            }
        }
        DataType::FixedSizeList(item, size) => {
            check_row(&slots.fixed_items(valid, *size as usize)?, None, item.data_type(), version)
        }
        DataType::Utf8 | DataType::Binary if slots.string_bytes(valid)? > SHORT_OFFSET => {
            Err(exceeded("2 GiB or more in a string or binary field that is not of a large type"))
        }
        _ if measure(slots, valid, stored)? > ROW_BYTES => Err(exceeded("over 8 GiB in one field")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, LargeBinaryArray};
    use arrow_buffer::{Buffer, OffsetBuffer};

    use super::*;
    use crate::bytes::ByteBuf;

    /// With memory that is never touched: writing such a row and reading it takes 16 GiB.
    #[test]
    fn the_largest_row_that_is_written_fits_a_readers_buffer() {
        let check = |len: usize| {
            let (offsets, zeros) =
                (OffsetBuffer::from_lengths([len]), Buffer::from(vec![0u8; len]));
            let row: ArrayRef = Arc::new(LargeBinaryArray::new(offsets, zeros, None));
            check_row(&Slots::of(&[row]), None, &DataType::LargeBinary, FileVersion::V2_2)
        };
        assert!(check(ROW_BYTES - 8).is_ok() && check(ROW_BYTES + 1).is_err());
        assert!(ByteBuf::default().reserve(BUFFER_BYTES).is_ok());
        assert!(ByteBuf::default().reserve(BUFFER_BYTES + 1).is_err());
    }
}
