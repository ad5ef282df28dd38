//! FastLanes bit-packing of blocks of 1,024 values.
//!
//! With words of T bits, a block is T rows of 128 bytes. Row r holds the values from
//! `ORDER[r / 8] * 16 + r % 8 * 128` on. Each lane packs its T values low bits first, so that
//! `bits` rows of 128 bytes result. Inline, one word holding `bits` precedes the block.
//!
//! The `fastlanes` crate packs the same way, but has no run-time dispatch to wide instructions
//! and needs aligned input. A row here is one loop over lanes with a shared shift.

use std::{
    mem::MaybeUninit,
    ops::{BitAnd, BitOr, Shl, Shr},
};

use bytemuck::Pod;

use super::{Runs, flat, mismatch, selected, wrong_size};
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor, put_number, words},
    decode::scratch,
    simd::{by_width, vectorised},
};

pub(crate) const BLOCK: usize = 1024;
const ROW: usize = 128;
/// Its own inverse.
const ORDER: [usize; 8] = [0, 4, 2, 6, 1, 5, 3, 7];
/// Up to this many values are picked singly, which beats unpacking their block.
const FEW: usize = 32;

pub(crate) trait Word:
    Pod
    + Eq
    + Into<u64>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    const BITS: usize = 8 * size_of::<Self>();
    const ZERO: Self;
    const ONES: Self;
}

macro_rules! words {
    ($($T:ty),*) => { $(impl Word for $T { const ZERO: Self = 0; const ONES: Self = !0; })* };
}
words!(u8, u16, u32, u64);

fn row_start(row: usize) -> usize {
    ORDER[row / 8] * 16 + row % 8 * 128
}

/// The inverse of `row_start`.
fn row_at(start: usize) -> usize {
    ORDER[start % 128 / 16] * 8 + start / 128
}

/// Writes every slot of `out`. `packed` has `bits` rows.
#[inline(always)]
fn unpack<T: Word>(packed: &[u8], bits: usize, out: &mut [MaybeUninit<T>]) {
    if bits == 0 {
        return out.fill(MaybeUninit::new(T::ZERO));
    }
    let (rows, mask) = (packed.as_chunks::<ROW>().0, T::ONES >> (T::BITS - bits));
    // In the order of the output, whose memory the processor then fetches ahead.
    let lanes = ROW / size_of::<T>();
    for (place, slots) in out.chunks_exact_mut(lanes).enumerate() {
        let row = row_at(place * lanes);
        let (word, shift) = (row * bits / T::BITS, row * bits % T::BITS);
        // Copies, which the compiler knows not to overlap `out`. Otherwise it does not vectorise.
        let mut low: [u64; ROW / 8] = bytemuck::cast(rows[word]);
        let values: &mut [T] = bytemuck::cast_slice_mut(&mut low);
        if shift + bits <= T::BITS {
            values.iter_mut().for_each(|low| *low = *low >> shift & mask);
        } else {
            let high: [u64; ROW / 8] = bytemuck::cast(rows[word + 1]);
            for (low, &high) in values.iter_mut().zip(bytemuck::cast_slice::<_, T>(&high)) {
                *low = (*low >> shift | high << (T::BITS - shift)) & mask;
            }
        }
        slots.write_copy_of_slice(values);
    }
}

fn unpack_one<T: Word>(packed: &[u8], bits: usize, index: usize) -> T {
    if bits == 0 {
        return T::ZERO;
    }
    let lane = index % (ROW / size_of::<T>());
    let row = row_at(index - lane);
    let (word, shift) = (row * bits / T::BITS, row * bits % T::BITS);
    let at = |word| -> T {
        bytemuck::pod_read_unaligned(
            &packed[word * ROW + lane * size_of::<T>()..][..size_of::<T>()],
        )
    };
    let high = if shift + bits > T::BITS { at(word + 1) << (T::BITS - shift) } else { T::ZERO };
    (at(word) >> shift | high) & T::ONES >> (T::BITS - bits)
}

fn unpack_block<T: Word>(packed: &[u8], bits: usize, out: &mut ByteBuf) -> Result<()> {
    let slots = out.spare::<T>(BLOCK)?;
    vectorised(
        #[inline(always)]
        || unpack(packed, bits, slots),
    );
    // SAFETY: `unpack` wrote all 1,024 slots, a row at a time.
    unsafe { out.advance(BLOCK * size_of::<T>()) };
    Ok(())
}

/// Appends `runs` of one block, which must have `bits` rows.
pub(crate) fn decode_block(
    packed: &[u8],
    width: usize,
    bits: usize,
    runs: Runs,
    out: &mut ByteBuf,
) -> Result<()> {
    by_width!(width, T => match runs {
        _ if selected(runs) <= FEW => {
            runs.iter().try_for_each(|run| out.extend(run.clone().map(|i| unpack_one::<T>(packed, bits, i))))
        }
        [run] if run.start == 0 && out.room() >= BLOCK * width => {
            let end = out.len() + run.end * width;
            unpack_block::<T>(packed, bits, out).map(|()| out.truncate(end))
        }
        _ => scratch::with(|block| {
            unpack_block::<T>(packed, bits, block)?;
            flat::copy_runs(block.as_slice(), width, runs, out)
        }),
    }, else Err(mismatch()))
}

fn check_bits(bits: usize, width: usize) -> Result<()> {
    if bits > 8 * width {
        Err(Error::corrupt("values are packed wider than their type"))
    } else {
        Ok(())
    }
}

pub(super) fn decode_inline(
    bytes: &[u8],
    width: usize,
    count: usize,
    runs: Runs,
    out: &mut ByteBuf,
) -> Result<()> {
    let mut bytes = Cursor(bytes);
    let bits = bytes.size(width)?;
    check_bits(bits, width)?;
    if count > BLOCK {
        return Err(wrong_size());
    }
    decode_block(bytes.take(bits * ROW)?, width, bits, runs, out)
}

/// Whole blocks, and then a tail that is either a padded block or plain values.
pub(super) fn decode_out_of_line(
    bytes: &[u8],
    width: usize,
    bits: usize,
    count: usize,
    runs: Runs,
    out: &mut ByteBuf,
) -> Result<()> {
    check_bits(bits, width)?;
    let mut bytes = Cursor(bytes);
    let blocks = bytes.take((count / BLOCK).saturating_mul(bits * ROW))?;
    let (tail, tail_count) = (bytes.0, count % BLOCK);
    let plain_tail = tail.len() == tail_count * width;
    if !plain_tail && tail.len() != bits * ROW {
        return Err(wrong_size());
    }
    if count <= BLOCK && !(plain_tail && tail_count > 0) {
        return decode_block(if tail_count > 0 { tail } else { blocks }, width, bits, runs, out);
    }
    scratch::with(|all| {
        for block in 0..count / BLOCK {
            let packed = &blocks[block * bits * ROW..];
            by_width!(width, T => unpack_block::<T>(packed, bits, all), else Err(mismatch()))?;
        }
        if plain_tail {
            all.push(tail)?;
        } else {
            by_width!(width, T => unpack_block::<T>(tail, bits, all), else Err(mismatch()))?;
        }
        flat::copy_runs(all.as_slice(), width, runs, out)
    })
}

#[inline(always)]
fn pack<T: Word>(values: &[u8], bits: usize, out: &mut Vec<u8>) {
    // Wide enough for the lanes of any word; a row uses its first 128 bytes.
    let mut open = [T::ZERO; ROW];
    let open = &mut open[..ROW / size_of::<T>()];
    for row in 0..T::BITS {
        let shift = row * bits % T::BITS;
        let lanes = words::<T>(&values[row_start(row) * size_of::<T>()..][..ROW]);
        open.iter_mut().zip(lanes.clone()).for_each(|(word, value)| *word = *word | value << shift);
        if shift + bits >= T::BITS {
            out.extend_from_slice(bytemuck::cast_slice(open));
            let carried = |value: T| value >> 1 >> (T::BITS - 1 - shift);
            open.iter_mut().zip(lanes).for_each(|(word, value)| *word = carried(value));
        }
    }
}

/// Appends up to 1,024 values, padded to a block. They must fit `bits`.
fn pack_block(values: &[u8], width: usize, bits: usize, out: &mut Vec<u8>) {
    if values.len() < BLOCK * width {
        let mut padded = values.to_vec();
        padded.resize(BLOCK * width, 0);
        return pack_block(&padded, width, bits, out);
    }
    by_width!(width, T => vectorised(#[inline(always)] || pack::<T>(values, bits, out)), else ());
}

/// The bits that the largest of `values` needs.
pub(crate) fn bits_needed(values: &[u8], width: usize) -> usize {
    fn any<T: Word>(values: &[u8]) -> u64 {
        vectorised(
            #[inline(always)]
            || words::<T>(values).fold(T::ZERO, |any, value| any | value),
        )
        .into()
    }
    let any = by_width!(width, T => any::<T>(values), else u64::MAX);
    64 - any.leading_zeros() as usize
}

pub(super) fn encode_inline(values: &[u8], width: usize, out: &mut Vec<u8>) {
    let bits = bits_needed(values, width);
    put_number(out, bits, width);
    pack_block(values, width, bits, out);
}

pub(super) fn encode_out_of_line(values: &[u8], width: usize, bits: usize, out: &mut Vec<u8>) {
    for block in values.chunks(BLOCK * width) {
        if block.len() <= bits * ROW && block.len() < BLOCK * width {
            out.extend_from_slice(block);
        } else {
            pack_block(block, width, bits, out);
        }
    }
}
