//! Stable row ids, and the versions that created and last changed each row.
//!
//! A fragment stores each as a list of segments of five kinds. In memory all are runs, so that
//! a range of any length costs one entry.

use std::ops::Range;

use prost::Message;
use prost::bytes::Bytes;

use crate::{Error, Result};

/// The stable id of each physical row of a fragment.
#[derive(Debug, Default)]
pub(crate) struct RowIds {
    /// For each run of consecutive ids: the offset at which it ends, and its ids.
    runs: Vec<(u64, Range<u64>)>,
}

/// A version for each physical row of a fragment.
#[derive(Debug, Default)]
pub(crate) struct RowVersions {
    /// The offset at which each run ends, and its version.
    runs: Vec<(u64, u64)>,
}

impl RowIds {
    pub(crate) fn len(&self) -> u64 {
        self.runs.last().map_or(0, |(end, _)| *end)
    }

    pub(crate) fn memory(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    pub(crate) fn push(&mut self, ids: Range<u64>) {
        let end = self.len().saturating_add(ids.end.saturating_sub(ids.start));
        match self.runs.last_mut() {
            _ if ids.is_empty() => {}
            Some(last) if last.1.end == ids.start => *last = (end, last.1.start..ids.end),
            _ => self.runs.push((end, ids)),
        }
    }

    /// The id of the row at `offset`, which must be in the fragment.
    pub(crate) fn get(&self, offset: u32) -> u64 {
        let (end, ids) = &self.runs[self.runs.partition_point(|run| run.0 <= offset.into())];
        ids.end - (end - u64::from(offset))
    }

    /// Each run of consecutive ids, with the offset of its first row.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.runs.iter().map(|(end, ids)| (end - (ids.end - ids.start), ids.clone()))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().flat_map(|(_, ids)| ids.clone())
    }

    pub(super) fn decode(bytes: &[u8], rows: u64) -> Result<Self> {
        let ids = Self::of_at_most(bytes, rows)?;
        check_length(ids.len(), rows)?;
        Ok(ids)
    }

    pub(crate) fn of_at_most(bytes: &[u8], rows: u64) -> Result<Self> {
        let mut ids = Self::default();
        for segment in IdSequence::decode(bytes)?.segments {
            segment.add_to(&mut ids)?;
        }
        check_length(ids.len().max(rows), rows)?;
        Ok(ids)
    }

    pub(crate) fn encode(&self) -> Bytes {
        let (mut segments, mut loose) = (Vec::new(), Vec::new());
        let flush = |loose: &mut Vec<u64>, segments: &mut Vec<Segment>| {
            if !loose.is_empty() {
                segments.push(Segment { kind: Some(Kind::Array(Numbers::of(loose))) });
                loose.clear();
            }
        };
        for rising in self.runs.chunk_by(|a, b| a.1.end <= b.1.start) {
            let ids = rising.iter().flat_map(|(_, ids)| ids.clone());
            let count: u64 = rising.iter().map(|(_, ids)| ids.end - ids.start).sum();
            if count < 16 && rising.len() < self.runs.len() {
                loose.extend(ids);
                continue;
            }
            flush(&mut loose, &mut segments);
            let span = rising[0].1.start..rising[rising.len() - 1].1.end;
            // In bytes: a range takes about 12, a bitmap a bit an id, and a list 4 a row.
            let (ranges, bitmap) = (12 * rising.len() as u64, (span.end - span.start).div_ceil(8));
            if rising.len() == 1 || ranges <= bitmap.min(4 * count) {
                segments.extend(rising.iter().map(|(_, ids)| Segment::range(ids.clone())));
            } else if bitmap <= 4 * count {
                let mut bits = vec![0u8; bitmap as usize];
                ids.map(|id| id - span.start).for_each(|at| bits[at as usize / 8] |= 1 << (at % 8));
                let (start, end) = (span.start, span.end);
                segments.push(Segment { kind: Some(Kind::Bitmap(Bitmap { start, end, bits })) });
            } else {
                let ids: Vec<u64> = ids.collect();
                segments.push(Segment { kind: Some(Kind::Sorted(Numbers::of(&ids))) });
            }
        }
        flush(&mut loose, &mut segments);
        IdSequence { segments }.encode_to_vec().into()
    }
}

impl RowVersions {
    pub(crate) fn all(version: u64, rows: u64) -> Self {
        let mut versions = Self::default();
        versions.push(version, rows);
        versions
    }

    fn len(&self) -> u64 {
        self.runs.last().map_or(0, |(end, _)| *end)
    }

    pub(crate) fn push(&mut self, version: u64, rows: u64) {
        let end = self.len().saturating_add(rows);
        match self.runs.last_mut() {
            _ if rows == 0 => {}
            Some(last) if last.1 == version => last.0 = end,
            _ => self.runs.push((end, version)),
        }
    }

    /// The version of the row at `offset`, which must be in the fragment.
    pub(crate) fn get(&self, offset: u32) -> u64 {
        self.runs[self.runs.partition_point(|run| run.0 <= offset.into())].1
    }

    pub(super) fn decode(bytes: &[u8], rows: u64) -> Result<Self> {
        let mut versions = Self::default();
        for run in VersionSequence::decode(bytes)?.runs {
            let mut span = RowIds::default(); // Only its length means anything.
            run.span.unwrap_or_default().add_to(&mut span)?;
            versions.push(run.version, span.len());
        }
        check_length(versions.len(), rows)?;
        Ok(versions)
    }

    pub(crate) fn encode(&self) -> Bytes {
        let starts = [0].into_iter().chain(self.runs.iter().map(|run| run.0));
        let run = |(start, &(end, version))| VersionRun {
            span: Some(Segment::range(start..end)),
            version,
        };
        VersionSequence { runs: starts.zip(&self.runs).map(run).collect() }.encode_to_vec().into()
    }
}

fn check_length(found: u64, rows: u64) -> Result<()> {
    if found != rows {
        return Err(Error::corrupt(format!("there are {found} for {rows} rows")));
    }
    Ok(())
}

#[derive(Message)]
struct IdSequence {
    #[prost(message, repeated, tag = "1")]
    segments: Vec<Segment>,
}

#[derive(Message)]
struct VersionSequence {
    #[prost(message, repeated, tag = "1")]
    runs: Vec<VersionRun>,
}

#[derive(Message)]
struct VersionRun {
    #[prost(message, optional, tag = "1")]
    span: Option<Segment>,
    #[prost(uint64, tag = "2")]
    version: u64,
}

#[derive(Message)]
struct Segment {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5")]
    kind: Option<Kind>,
}

#[derive(prost::Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Range(Span),
    #[prost(message, tag = "2")]
    Holes(Span),
    #[prost(message, tag = "3")]
    Bitmap(Bitmap),
    #[prost(message, tag = "4")]
    Sorted(Numbers),
    #[prost(message, tag = "5")]
    Array(Numbers),
}

#[derive(Message)]
struct Span {
    #[prost(uint64, tag = "1")]
    start: u64,
    #[prost(uint64, tag = "2")]
    end: u64,
    #[prost(message, optional, tag = "3")]
    holes: Option<Numbers>,
}

#[derive(Message)]
struct Bitmap {
    #[prost(uint64, tag = "1")]
    start: u64,
    #[prost(uint64, tag = "2")]
    end: u64,
    /// Lowest bit first.
    #[prost(bytes = "vec", tag = "3")]
    bits: Vec<u8>,
}

/// Little-endian differences from a base, in one of three widths.
#[derive(Message)]
struct Numbers {
    #[prost(message, optional, tag = "1")]
    two_bytes: Option<Differences>,
    #[prost(message, optional, tag = "2")]
    four_bytes: Option<Differences>,
    /// These have no base.
    #[prost(message, optional, tag = "3")]
    eight_bytes: Option<Differences>,
}

#[derive(Message)]
struct Differences {
    #[prost(uint64, tag = "1")]
    base: u64,
    #[prost(bytes = "vec", tag = "2")]
    bytes: Vec<u8>,
}

impl Segment {
    fn range(Range { start, end }: Range<u64>) -> Self {
        Self { kind: Some(Kind::Range(Span { start, end, holes: None })) }
    }

    fn add_to(self, ids: &mut RowIds) -> Result<()> {
        let malformed = || Error::corrupt("a segment is malformed");
        match self.kind.ok_or_else(malformed)? {
            Kind::Range(span) | Kind::Holes(span) => {
                let mut start = span.start;
                for hole in span.holes.iter().flat_map(Numbers::iter) {
                    if !(start..span.end).contains(&hole) {
                        return Err(malformed());
                    }
                    ids.push(start..hole);
                    start = hole + 1;
                }
                ids.push(start..span.end);
            }
            Kind::Bitmap(Bitmap { start, end, bits }) => {
                let length = end.checked_sub(start).filter(|&n| n <= 8 * bits.len() as u64);
                (0..length.ok_or_else(malformed)?)
                    .filter(|at| bits[*at as usize / 8] >> (at % 8) & 1 == 1)
                    .for_each(|at| ids.push(start + at..start + at + 1));
            }
            Kind::Sorted(list) | Kind::Array(list) => {
                list.iter().for_each(|id| ids.push(id..id.saturating_add(1)));
            }
        }
        Ok(())
    }
}

impl Numbers {
    fn of(numbers: &[u64]) -> Self {
        let least = numbers.iter().copied().min().unwrap_or(0);
        let spread = numbers.iter().map(|number| number - least).max().unwrap_or(0);
        let pack = |base: u64, width: usize| {
            let each = |number: &u64| (number - base).to_le_bytes().into_iter().take(width);
            Some(Differences { base, bytes: numbers.iter().flat_map(each).collect() })
        };
        match spread {
            0..=0xffff => Self { two_bytes: pack(least, 2), ..Self::default() },
            0x1_0000..=0xffff_ffff => Self { four_bytes: pack(least, 4), ..Self::default() },
            _ => Self { eight_bytes: pack(0, 8), ..Self::default() },
        }
    }

    fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        let forms = [(&self.two_bytes, 2), (&self.four_bytes, 4), (&self.eight_bytes, 8)];
        let form = forms.into_iter().find_map(|(list, width)| Some((list.as_ref()?, width)));
        form.into_iter().flat_map(|(list, width)| {
            list.bytes.chunks_exact(width).map(move |bytes| {
                let mut wide = [0; 8];
                wide[..width].copy_from_slice(bytes);
                list.base.saturating_add(u64::from_le_bytes(wide))
            })
        })
    }
}
