//! FSST: each byte is the code of a symbol of up to 8 bytes, and 255 escapes the next byte.
//!
//! The table is 2,312 bytes: a u64 header (the magic number in the high half, bit 24 set if
//! values are compressed at all, the symbol count n in the low byte), n symbols of 8 bytes, n
//! lengths, and padding.

use std::mem::MaybeUninit;

use super::{Runs, variable::Chunk};
use crate::{
    Error, Result,
    bytes::{ByteBuf, Cursor, words},
    decode::{Strings, scratch},
};

const MAGIC: u64 = 0x4653_5354;
const ENABLED: u64 = 1 << 24;
const TABLE_LEN: usize = 2312;
const ESCAPE: u8 = 255;

#[derive(Debug)]
pub(crate) struct Symbols {
    symbols: [u64; 256],
    lengths: [u8; 256],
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
        let mut table = Self { symbols: [0; 256], lengths: [0; 256], count: lengths.len() as u8 };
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
            strings.make_room(8 * len)?;
            self.expand::<false>(&rest[..len], &mut strings.bytes, &mut [])?;
            rest = &rest[len..];
        }
        strings.close()
    }

    /// A run of values is expanded as one stream, noting where each code's bytes begin. That
    /// spares a mispredicted branch at the end of every value.
    pub fn decode(&self, chunk: &Chunk, runs: Runs, strings: &mut Strings) -> Result<()> {
        for run in runs {
            let codes = chunk.span(run)?.0;
            if run.len() == 1 || codes.len() > (96 * run.len()).min(1 << 24) {
                for value in run.clone() {
                    self.decode_one(chunk.span(&(value..value + 1))?.0, strings)?;
                }
                continue;
            }
            strings.make_room(8 * codes.len())?;
            let base = strings.bytes.len() as i64;
            scratch::with(|starts| {
                self.expand::<true>(codes, &mut strings.bytes, starts.spare(codes.len() + 1)?)?;
                // SAFETY: `expand` noted a start for every code, and one for the end.
                unsafe { starts.advance(4 * (codes.len() + 1)) };
                let starts = starts.typed::<u32>();
                chunk.ends(run, |end| base + i64::from(starts[end]), &mut strings.ends)
            })?;
        }
        Ok(())
    }

    /// Appends what `codes` stand for. If `NOTE`, fills `starts`, one longer than `codes`.
    fn expand<const NOTE: bool>(
        &self,
        codes: &[u8],
        out: &mut ByteBuf,
        starts: &mut [MaybeUninit<u32>],
    ) -> Result<()> {
        assert!(!NOTE || starts.len() == codes.len() + 1);
        let target = out.spare::<u8>(8 * codes.len())?.as_mut_ptr();
        let (mut read, mut written) = (0, 0);
        let mut put = |read: usize, written: usize, bytes: u64| {
            // SAFETY: no code yields more than 8 bytes, so `written` is at most `8 * read`, and
            // `read` indexes `codes`. Bounds checks here make text scans a third slower.
            unsafe {
                target.add(written).cast::<u64>().write_unaligned(bytes.to_le());
                if NOTE {
                    starts.get_unchecked_mut(read).write(written as u32);
                }
            }
        };
        while read < codes.len() {
            // Codes up to the first that is not a symbol, found eight at a time.
            let plain = codes[read..].first_chunk().map_or(0, |&eight| self.leading_symbols(eight));
            if plain == 8 {
                for (i, &code) in codes[read..read + 8].iter().enumerate() {
                    put(read + i, written, self.symbols[usize::from(code)]);
                    written += usize::from(self.lengths[usize::from(code)]);
                }
                read += 8;
                continue;
            }
            while let Some(&code) = codes.get(read).filter(|&&code| code < self.count) {
                put(read, written, self.symbols[usize::from(code)]);
                (read, written) =
                    (read + 1, written + usize::from(self.lengths[usize::from(code)]));
            }
            match codes[read..] {
                [] => {}
                [ESCAPE, byte, ..] => {
                    put(read, written, 0);
                    put(read + 1, written, byte.into());
                    (read, written) = (read + 2, written + 1);
                }
                _ => return Err(Error::corrupt("an FSST code has no symbol")),
            }
        }
        if NOTE {
            starts[read].write(written as u32);
        }
        // SAFETY: each code's bytes were written before `written` passed them.
        unsafe { out.advance(written) };
        Ok(())
    }

    /// How many of `codes` come before the first that is `count` or more.
    #[inline]
    fn leading_symbols(&self, codes: [u8; 8]) -> u32 {
        const ONES: u64 = 0x0101_0101_0101_0101;
        // A byte carries out of this sum exactly when it is `count` or more.
        let (a, b) = (u64::from_le_bytes(codes), ONES * u64::from(self.count.wrapping_neg()));
        let carries = (a & b | (a | b) & !a.wrapping_add(b)) & (ONES << 7);
        if self.count == 0 { 0 } else { carries.trailing_zeros() / 8 }
    }
}
