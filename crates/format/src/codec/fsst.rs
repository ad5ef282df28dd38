//! FSST: each byte is the code of a symbol of up to 8 bytes, and 255 escapes the next byte.
//!
//! The table is 2,312 bytes: a u64 header (the magic number in the high half, bit 24 set if
//! values are compressed at all, the symbol count n in the low byte), n symbols of 8 bytes, n
//! lengths, and padding.

use std::{
    mem::MaybeUninit,
    sync::atomic::{Ordering, compiler_fence},
};

use super::{Runs, variable::Chunk};
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor, words},
    decode::{Strings, scratch},
    simd::vectorised,
};

const MAGIC: u64 = 0x4653_5354;
const ENABLED: u64 = 1 << 24;
const TABLE_LEN: usize = 2312;
const ESCAPE: u8 = 255;
/// A token is a code, or 256 plus an escaped byte. The escape's own token has no bytes.
const TOKENS: usize = 512;
/// How many codes are turned into tokens at once.
const BLOCK: usize = 512;
/// How many are expanded at once.
const GROUP: usize = 4;

/// Where a group's bytes begin and, from bit 32, the lengths of its first three codes. A note for
/// each code would double the time.
type Note = u64;

#[inline(always)]
fn note(start: usize, [first, second, third, _]: [u8; GROUP]) -> Note {
    start as u64 | u64::from(u32::from_le_bytes([first, second, third, 0])) << 32
}

#[inline(always)]
fn start_in(note: Note, code: usize) -> i64 {
    let sums = ((note >> 32) as u32).wrapping_mul(0x0101_0100);
    i64::from(note as u32) + i64::from((sums >> (8 * code)) as u8)
}

#[derive(Debug)]
pub(crate) struct Symbols {
    /// By token.
    symbols: [u64; TOKENS],
    lengths: [u8; TOKENS],
    count: u8,
}

impl Symbols {
    /// `None` if the table says that values are not compressed.
    pub fn parse(table: &[u8]) -> Result<Option<Self>> {
        let mut table = Cursor(table);
        let header = table.number(8)?;
        if header >> 32 != MAGIC {
            return Err(Error::corrupt("an FSST table lacks its magic number"));
        }
        if header & ENABLED == 0 {
            return Ok(None);
        }
        let count = usize::from(header as u8);
        let (symbols, lengths) = (table.take(8 * count)?, table.take(count)?);
        if lengths.iter().any(|&len| len > 8) {
            return Err(Error::corrupt("an FSST symbol is longer than 8 bytes"));
        }
        Ok(Some(Self::new(words(symbols), lengths)))
    }

    /// At most 255 symbols, of at most 8 bytes each.
    pub fn new(symbols: impl Iterator<Item = u64>, lengths: &[u8]) -> Self {
        let mut table = Self {
            symbols: std::array::from_fn(|token| token as u64 % 256),
            lengths: std::array::from_fn(|token| u8::from(token >= 256)),
            count: lengths.len() as u8,
        };
        table.symbols.iter_mut().zip(symbols).for_each(|(slot, symbol)| *slot = symbol);
        table.lengths[..lengths.len()].copy_from_slice(lengths);
        table
    }

    /// Each symbol with its length, in the order of their codes.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u8)> {
        self.symbols.into_iter().zip(self.lengths).take(self.count.into())
    }

    pub fn table(&self) -> Vec<u8> {
        let mut table = (MAGIC << 32 | ENABLED | u64::from(self.count)).to_le_bytes().to_vec();
        table.extend(self.iter().flat_map(|(symbol, _)| symbol.to_le_bytes()));
        table.extend(self.iter().map(|(_, len)| len));
        table.resize(TABLE_LEN, 0);
        table
    }

    pub fn decode_one(&self, codes: &[u8], strings: &mut Strings) -> Result<()> {
        // In pieces, because room is needed for 8 bytes a code.
        let mut rest = codes;
        while !rest.is_empty() {
            let mut len = rest.len().min(1 << 16);
            let escapes = rest[..len].iter().rev().take_while(|&&code| code == ESCAPE).count();
            len = rest.len().min(len + escapes % 2);
            strings.make_room(8 * (len + 1))?;
            vectorised(
                #[inline(always)]
                || self.expand::<false>(&rest[..len], &mut strings.bytes, &mut []),
            )?;
            rest = &rest[len..];
        }
        strings.close()
    }

    /// A run of values is expanded as one stream, with notes of where each code's bytes begin.
    /// That spares a mispredicted branch at the end of every value.
    pub fn decode(&self, chunk: &Chunk, runs: Runs, strings: &mut Strings) -> Result<()> {
        for run in runs {
            let codes = chunk.span(run)?.0;
            if run.len() == 1 || codes.len() > 1 << 16 {
                for value in run.clone() {
                    self.decode_one(chunk.span(&(value..value + 1))?.0, strings)?;
                }
                continue;
            }
            strings.make_room(8 * (codes.len() + 1))?;
            let (base, count) = (strings.bytes.len() as i64, codes.len() / GROUP + 1);
            scratch::with(|notes| {
                let slots = notes.spare(count)?;
                vectorised(
                    #[inline(always)]
                    || self.expand::<true>(codes, &mut strings.bytes, slots),
                )?;
                // SAFETY: `expand` filled every slot.
                unsafe { notes.advance(8 * count) };
                let notes = notes.typed::<Note>();
                let start = |code: usize| start_in(notes[code / GROUP], code % GROUP);
                chunk.ends(run, |end| base + start(end), &mut strings.ends)
            })?;
        }
        Ok(())
    }

    /// Appends what `codes` stand for. If `NOTE`, fills `notes`, which also cover the end.
    #[inline(always)]
    fn expand<const NOTE: bool>(
        &self,
        codes: &[u8],
        out: &mut ByteBuf,
        notes: &mut [MaybeUninit<Note>],
    ) -> Result<()> {
        assert!(!NOTE || notes.len() == codes.len() / GROUP + 1);
        let target = out.spare::<u8>(8 * (codes.len() + 1))?.as_mut_ptr();
        let (mut tokens, mut written, mut escaped) = ([0; BLOCK + GROUP], 0, false);
        for (number, codes) in codes.chunks(BLOCK).enumerate() {
            escaped = self.tokenize(codes, escaped, &mut tokens[..codes.len()])?;
            tokens[codes.len()..][..GROUP].fill(ESCAPE.into());
            let groups = tokens[..codes.len().next_multiple_of(GROUP)].as_chunks::<GROUP>().0;
            let mut put = |group: &[u16; GROUP]| {
                let (group, start) = (group.map(|token| usize::from(token) % TOKENS), written);
                let (symbols, lengths) =
                    (group.map(|it| self.symbols[it]), group.map(|it| self.lengths[it]));
                // With the loads ahead of the stores, the loop is nearly twice as fast.
                compiler_fence(Ordering::SeqCst);
                for (symbol, len) in symbols.into_iter().zip(lengths) {
                    // SAFETY: no code yields more than 8 bytes and the padding yields none, so
                    // there is room for 8 more. Bounds checks make text scans a third slower.
                    unsafe { target.add(written).cast::<u64>().write_unaligned(symbol) };
                    written += usize::from(len);
                }
                note(start, lengths)
            };
            if NOTE {
                let notes = &mut notes[number * BLOCK / GROUP..][..groups.len()];
                notes.iter_mut().zip(groups).for_each(|(slot, group)| _ = slot.write(put(group)));
            } else {
                groups.iter().for_each(|group| _ = put(group));
            }
        }
        if escaped {
            return Err(no_symbol());
        } else if NOTE && codes.len().is_multiple_of(GROUP) {
            notes[codes.len() / GROUP].write(note(written, [0; GROUP]));
        }
        // SAFETY: each code's bytes were written before `written` passed them.
        unsafe { out.advance(written) };
        Ok(())
    }

    /// Gives each code its token, so that expanding them needs no branch: in real text, escapes
    /// come too irregularly to be predicted. Says whether the code after the last is escaped.
    #[inline(always)]
    fn tokenize(&self, codes: &[u8], mut escaped: bool, tokens: &mut [u16]) -> Result<bool> {
        let token = |code: u8, escaped: bool| u16::from(code) | u16::from(escaped) << 8;
        let (first, unused) = (u16::from(self.count), u16::from(ESCAPE - self.count));
        let is_unused = |token: u16| token.wrapping_sub(first) < unused;
        // Whatever follows a 255 is taken as escaped, which holds unless that 255 was itself.
        let is_odd = |it: u16| is_unused(it) | (it == token(ESCAPE, true));
        tokens[0] = token(codes[0], escaped);
        let mut odd = is_odd(tokens[0]);
        for ((slot, &code), &before) in tokens[1..].iter_mut().zip(&codes[1..]).zip(codes) {
            *slot = token(code, before == ESCAPE);
            odd |= is_odd(*slot);
        }
        if odd {
            for (slot, &code) in tokens.iter_mut().zip(codes) {
                *slot = token(code, escaped);
                escaped = !escaped & (code == ESCAPE);
            }
            if tokens.iter().any(|&token| is_unused(token)) {
                return Err(no_symbol());
            }
        }
        Ok(tokens[codes.len() - 1] == token(ESCAPE, false))
    }
}

fn no_symbol() -> Error {
    Error::corrupt("an FSST code has no symbol")
}
