//! General compression of one buffer.
//!
//! LZ4 is a u32 plain size and one block. Zstandard is a u64 plain size and one frame; old files
//! have the frame alone.

use std::{cell::RefCell, io::Read};

use lz4::block::CompressionMode::FAST;
use zstd::bulk::{Compressor, Decompressor};

use super::mismatch;
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor, put_number},
    decode::scratch,
    limits::{EXPANDED_BYTES, exceeded},
};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
const ZSTD_LEVEL: i32 = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Scheme {
    Lz4 = 1,
    Zstd = 2,
}

thread_local! {
    // A context costs more to make than a chunk costs to decode.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("a compressed buffer is damaged: {why}"))
}

fn too_long() -> Error {
    Error::unsupported("a compressed buffer expands to more than 2 GiB, which is the limit")
}

/// Calls `decode` with `buffers`, the first of them decompressed.
pub(super) fn around(
    scheme: Scheme,
    buffers: &[&[u8]],
    decode: impl FnOnce(&[&[u8]]) -> Result<()>,
) -> Result<()> {
    let (first, rest) = buffers.split_first().ok_or_else(mismatch)?;
    scratch::with(|plain| {
        decompress(scheme, first, plain)?;
        if rest.is_empty() {
            decode(&[plain.as_slice()])
        } else {
            decode(&[&[plain.as_slice()], rest].concat())
        }
    })
}

pub(crate) fn decompress(scheme: Scheme, bytes: &[u8], out: &mut ByteBuf) -> Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    if scheme == Scheme::Zstd
        && bytes.starts_with(&ZSTD_MAGIC)
        && bytes.get(8..12) != Some(&ZSTD_MAGIC)
    {
        return decompress_bare_frame(bytes, out);
    }
    // Neither scheme can expand by more than its ratio here, so a false size allocates little.
    let (prefix, ratio) = if scheme == Scheme::Lz4 { (4, 256) } else { (8, 1 << 15) };
    let mut bytes = Cursor(bytes);
    let size = bytes.size(prefix)?;
    if size > ratio * bytes.0.len() {
        return Err(damaged(format_args!("it claims to hold {size} bytes")));
    } else if size > EXPANDED_BYTES {
        return Err(too_long());
    }
    let start = out.len();
    out.repeat(0u8, size)?;
    let plain = &mut out.as_mut_slice()[start..];
    let written = match scheme {
        Scheme::Lz4 => {
            let size = i32::try_from(size).map_err(damaged)?;
            lz4::block::decompress_to_buffer(bytes.0, Some(size), plain).map_err(damaged)?
        }
        Scheme::Zstd => DECOMPRESSOR
            .with_borrow_mut(|zstd| zstd.decompress_to_buffer(bytes.0, plain))
            .map_err(damaged)?,
    };
    if written == size { Ok(()) } else { Err(damaged("it is shorter than it claims")) }
}

fn decompress_bare_frame(frame: &[u8], out: &mut ByteBuf) -> Result<()> {
    let mut plain = zstd::Decoder::with_buffer(frame).map_err(damaged)?;
    let (mut piece, start) = ([0; 1 << 14], out.len());
    while let len @ 1.. = plain.read(&mut piece).map_err(damaged)? {
        out.push(&piece[..len])?;
        if out.len() - start > EXPANDED_BYTES {
            return Err(too_long());
        }
    }
    Ok(())
}

pub(crate) fn compress(scheme: Scheme, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
    compress_at(scheme, 1, plain, out)
}

/// Strings are a large part of their tables, so LZ4 looks less closely at them. On small images
/// that halves its time, and adds 7% to the size.
pub(crate) fn compress_strings(scheme: Scheme, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
    compress_at(scheme, 16, plain, out)
}

fn compress_at(scheme: Scheme, lz4_stride: i32, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if plain.len() > EXPANDED_BYTES {
        return Err(exceeded("over 2 GiB in one compressed buffer"));
    }
    let failed = |why: &dyn std::fmt::Display| Error::invalid(format!("compression failed: {why}"));
    let (prefix, bound) = match scheme {
        Scheme::Lz4 => (4, lz4::block::compress_bound(plain.len()).map_err(|why| failed(&why))?),
        Scheme::Zstd => (8, zstd::compress_bound(plain.len())),
    };
    put_number(out, plain.len(), prefix);
    let start = out.len();
    out.resize(start + bound, 0);
    let written = match scheme {
        Scheme::Lz4 => {
            lz4::block::compress_to_buffer(plain, Some(FAST(lz4_stride)), false, &mut out[start..])
                .map_err(|why| failed(&why))?
        }
        Scheme::Zstd => COMPRESSOR
            .with_borrow_mut(|slot| {
                let zstd = match slot {
                    Some(zstd) => zstd,
                    None => slot.insert(Compressor::new(ZSTD_LEVEL)?),
                };
                zstd.compress_to_buffer(plain, &mut out[start..])
            })
            .map_err(|why| failed(&why))?,
    };
    out.truncate(start + written);
    Ok(())
}
