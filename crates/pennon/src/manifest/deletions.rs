//! Deletion files: the offsets of all the deleted rows of one fragment.
//!
//! Lance has two forms. Pennon writes the portable Roaring bitmap, with a seal after it, where
//! readers have already stopped. It also reads the Arrow IPC file of one `uint32` column.

use std::borrow::Cow;

use arrow_ipc::{CompressionType, Type};
use roaring::RoaringBitmap;

use super::{DELETIONS, DeletionFile, Fragment, Manifest, Root, file::check_size, seal};
use crate::{Error, Result};

/// Writers turn to the bitmap at some thousands of rows; this is far beyond that.
const MAX_LISTED_ROWS: usize = 1 << 26;

impl Root {
    /// The deleted rows of a fragment; empty, without a read, if it has no deletion file.
    pub(crate) fn deletions(&self, of: &Manifest, fragment: &Fragment) -> Result<RoaringBitmap> {
        self.deletions_of(of, &[fragment]).map(|mut all| all.remove(0))
    }

    /// [`Root::deletions`] for many fragments, in one round of requests for each base.
    pub(crate) fn deletions_of(
        &self,
        of: &Manifest,
        fragments: &[&Fragment],
    ) -> Result<Vec<RoaringBitmap>> {
        let (mut wanted, mut all) = (Vec::new(), vec![RoaringBitmap::new(); fragments.len()]);
        for (at, fragment) in fragments.iter().enumerate() {
            let Some(file) = &fragment.deletion_file else { continue };
            if let Some(bytes) = &file.inline {
                all[at] = decode(bytes, file, fragment.physical_rows).map_err(|error| {
                    error.within(self.store.locate(&of.file.naming.path(of.version)))
                })?;
            } else {
                let place = self.resolve(of, file.base_id, DELETIONS, &file.name(fragment.id))?;
                wanted.push((at, file, place));
            }
        }
        for group in wanted.chunk_by(|a, b| a.1.base_id == b.1.base_id) {
            let (store, _) = &group[0].2;
            let paths: Vec<_> = group.iter().map(|(.., (_, path))| path.clone()).collect();
            for ((at, file, (_, path)), bytes) in group.iter().zip(Self::read_small(store, &paths))
            {
                all[*at] = decode(&bytes?, file, fragments[*at].physical_rows)
                    .map_err(|error| error.within(store.locate(path)))?;
            }
        }
        Ok(all)
    }
}

/// A new deletion file's entry in the manifest, and its contents.
pub(crate) fn encode(
    mut rows: RoaringBitmap,
    read_version: u64,
) -> Result<(DeletionFile, Vec<u8>)> {
    rows.optimize();
    check_size("a deletion file", (rows.serialized_size() + seal::SIZE) as u64)?;
    let mut bytes = bitmap_bytes(&rows);
    bytes.extend(seal::of(&bytes));
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    let (id, deleted_rows) = (high ^ low, rows.len());
    Ok((
        DeletionFile { is_bitmap: true, read_version, id, deleted_rows, ..Default::default() },
        bytes,
    ))
}

pub(crate) fn bitmap_bytes(bitmap: &RoaringBitmap) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(bitmap.serialized_size() + seal::SIZE);
    bitmap.serialize_into(&mut bytes).expect("a Vec takes any bytes");
    bytes
}

fn decode(bytes: &[u8], file: &DeletionFile, physical_rows: u64) -> Result<RoaringBitmap> {
    let rows = if file.is_bitmap {
        if let Some((contents, seal)) = bytes.split_last_chunk() {
            seal::check(seal, contents)?;
        }
        let mut rest = bytes;
        let rows = RoaringBitmap::deserialize_from(&mut rest).ok();
        rows.filter(|_| matches!(rest.len(), 0 | seal::SIZE))
    } else {
        decode_list(bytes, physical_rows)
    };
    let rows = rows.ok_or_else(|| Error::corrupt("the deletion file is damaged or cut short"))?;
    // A count of 0 was left out, and is about to be filled in from here.
    if file.deleted_rows != 0 && rows.len() != file.deleted_rows {
        let (found, due) = (rows.len(), file.deleted_rows);
        return Err(Error::corrupt(format!(
            "it deletes {found} rows, but the manifest says {due}"
        )));
    }
    match rows.max() {
        Some(last) if u64::from(last) >= physical_rows => {
            Err(Error::corrupt(format!("it deletes row {last} of {physical_rows}")))
        }
        _ => Ok(rows),
    }
}

/// Reads the Arrow form from its verified headers. Arrow's own reader trusts the lengths in a
/// file, and panics or allocates without bound when they are wrong.
fn decode_list(file: &[u8], physical_rows: u64) -> Option<RoaringBitmap> {
    fn part(of: &[u8], start: i64, length: i64) -> Option<&[u8]> {
        of.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(length).ok()?)
    }
    let (rest, length) = file.strip_suffix(b"ARROW1")?.split_last_chunk()?;
    let footer = &rest[rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..];
    let footer = arrow_ipc::root_as_footer(footer).ok()?;
    let (fields, blocks) = (footer.schema()?.fields()?, footer.recordBatches()?);
    let field = fields.iter().next().filter(|field| field.type_type() == Type::Int)?;
    if fields.len() != 1 || blocks.len() != 1 || field.type_as_int()?.bitWidth() != 32 {
        return None;
    }
    let block = blocks.get(0);
    let header = part(file, block.offset(), block.metaDataLength().into())?;
    let body = part(file, block.offset().checked_add(header.len() as i64)?, block.bodyLength())?;
    let header = header.strip_prefix(&[0xff; 4]).unwrap_or(header).get(4..)?;
    let batch = arrow_ipc::root_as_message(header).ok()?.header_as_record_batch()?;
    let count = usize::try_from(batch.length()).ok()?;
    if count as u64 > physical_rows || count > MAX_LISTED_ROWS {
        return None;
    }
    let values = batch.buffers()?.iter().nth(1)?;
    let values = part(body, values.offset(), values.length())?;
    let values = match (batch.compression(), values.split_first_chunk()) {
        (None, _) | (_, None) => Cow::Borrowed(values),
        (Some(_), Some((&[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff], raw))) => raw.into(),
        (Some(how), Some((_, packed))) if how.codec() == CompressionType::ZSTD => {
            zstd::bulk::decompress(packed, 4 * count + 64).ok()?.into()
        }
        _ => return None,
    };
    let offsets = values.get(..4 * count)?.as_chunks().0.iter();
    let mut offsets: Vec<u32> = offsets.map(|offset| u32::from_le_bytes(*offset)).collect();
    offsets.sort_unstable();
    offsets.dedup();
    RoaringBitmap::from_sorted_iter(offsets).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_a_reader_would_refuse_is_not_written() {
        // Each container takes 8 KiB, and 8 bytes in the header.
        let every_other = |containers: usize| {
            encode(RoaringBitmap::from_lsb0_bytes(0, &vec![0x55; containers << 13]), 1)
        };
        let (file, bytes) = every_other(65_472).unwrap();
        assert_eq!((bytes.len() >> 10).div_ceil(1024), 512);
        assert_eq!(decode(&bytes, &file, u32::MAX.into()).unwrap().len(), 65_472 << 15);
        assert!(every_other(65_473).unwrap_err().to_string().contains("512 MiB"));
    }
}
