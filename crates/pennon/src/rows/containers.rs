//! The containers of a Roaring bitmap, from its portable form. The library gives only rows, one
//! at a time, which took most of the time to open a table with deletions and take from it.
//!
//! ```text
//! cookie   u16 12347, u16 count - 1, a bit for each container that is of runs;
//!          or, if none is, u32 12346, u32 count
//! headers  for each container: u16 the high half of its rows, u16 their number - 1
//! offsets  a u32 for each, unless some are of runs and there are fewer than four
//! then     the containers: u16 number of runs, and runs; or up to 4,096 rows; or 1,024 words
//! ```

/// Up to 65,536 rows, by their low halves.
pub(super) enum Container<'a> {
    Rows(&'a [[u8; 2]]),
    Words(&'a [[u8; 8]]),
    /// The first row of each, and how many follow it.
    Runs(&'a [[[u8; 2]; 2]]),
}

/// Each container, with the first row that it could hold. `bytes` are as the library just wrote
/// them, never from a file.
pub(super) fn containers(bytes: &[u8]) -> impl Iterator<Item = (u64, Container<'_>)> {
    let half = |at: usize| usize::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
    let has_runs = half(0) == 12347;
    let count = if has_runs { half(2) + 1 } else { half(4) | half(6) << 16 };
    let headers = if has_runs { 4 + count.div_ceil(8) } else { 8 };
    let mut next = headers + count * if has_runs && count < 4 { 4 } else { 8 };
    (0..count).map(move |number| {
        let (high, rows) = (half(headers + 4 * number), half(headers + 4 * number + 2) + 1);
        let is_runs = has_runs && bytes[4 + number / 8] >> (number % 8) & 1 == 1;
        let len = if is_runs { 2 + 4 * half(next) } else { (2 * rows).min(8192) };
        let own = &bytes[next..next + len];
        next += len;
        let container = match rows {
            _ if is_runs => Container::Runs(own[2..].as_chunks().0.as_chunks().0),
            ..=4096 => Container::Rows(own.as_chunks().0),
            _ => Container::Words(own.as_chunks().0),
        };
        ((high as u64) << 16, container)
    })
}
