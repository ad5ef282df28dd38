//! Turning pieces, each some rows of one fragment, into arrays.
//!
//! A disk is first read as if everything were in the page cache. At the first read that would
//! wait, the work starts again and asks for all its ranges before it waits for any. Remote files
//! are always read that way.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::DataType;
use foldhash::fast::FixedState;
use pennon_format::{Decoder, Field, Rows};

use super::{
    bound::{Bound, Holders, Part},
    facts,
    inputs::{Inputs, Stored},
    nested,
};
use crate::{
    Error, Result,
    conform::json,
    file::{self, FileSource, KEPT_OPEN},
    pool::{self, Pool},
    snapshot::{Snapshot, filled},
};

/// Some physical rows of one fragment.
#[derive(Debug, Clone)]
pub(super) struct Piece<'a> {
    pub bound: &'a Bound,
    pub rows: Rows<'a>,
}

impl<'a> Piece<'a> {
    pub(super) fn len(&self) -> usize {
        match &self.rows {
            Rows::Range(rows) => (rows.end - rows.start) as usize,
            Rows::Picked(rows) => rows.len(),
        }
    }

    /// The offset of its row number `index`, which fits as all of a fragment's do.
    pub(super) fn offset(&self, index: usize) -> u32 {
        match &self.rows {
            Rows::Range(rows) => (rows.start + index as u64) as u32,
            Rows::Picked(rows) => rows[index],
        }
    }

    fn split_at(&self, index: usize) -> (Self, Self) {
        let (before, after) = match &self.rows {
            Rows::Range(rows) => {
                let middle = rows.start + index as u64;
                (Rows::Range(rows.start..middle), Rows::Range(middle..rows.end))
            }
            Rows::Picked(rows) => (Rows::Picked(&rows[..index]), Rows::Picked(&rows[index..])),
        };
        (Self { rows: before, ..*self }, Self { rows: after, ..*self })
    }
}

pub(super) fn rows_in(pieces: &[Piece]) -> usize {
    pieces.iter().map(Piece::len).sum()
}

/// The first and the second half of the rows of `pieces`.
pub(super) fn halves<'a>(pieces: &[Piece<'a>]) -> [Vec<Piece<'a>>; 2] {
    let (mut left, mut halves) = (rows_in(pieces) / 2, [Vec::new(), Vec::new()]);
    for piece in pieces {
        let (before, after) = piece.split_at(left.min(piece.len()));
        left -= before.len();
        for (half, part) in halves.iter_mut().zip([before, after]) {
            half.extend((part.len() > 0).then_some(part));
        }
    }
    halves
}

/// Whether one thread decodes all the columns, or the pool shares them out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Spread {
    Here,
    OverColumns,
}

/// How to go about decoding.
#[derive(Debug, Clone, Copy)]
pub(super) struct Effort {
    pub spread: Spread,
    /// Strings of more bytes than this in one field are an `Overflow`.
    pub budget: usize,
}

impl From<Spread> for Effort {
    fn from(spread: Spread) -> Self {
        Self { spread, budget: usize::MAX }
    }
}

/// A batch of `inputs` for `pieces`. `known` may supply a stored column, by its index. After those it
/// has what a search supplies.
pub(super) fn decode(
    snapshot: &Snapshot,
    inputs: &Inputs,
    pieces: &[Piece],
    mut known: Vec<Option<ArrayRef>>,
    effort: Effort,
) -> Result<RecordBatch> {
    let scores = known.split_off(known.len().min(inputs.stored.len()));
    known.resize(inputs.stored.len(), None);
    let wanted: Vec<_> =
        inputs.stored.iter().enumerate().filter(|(at, _)| known[*at].is_none()).collect();
    let mut arrays = filled(known, stored(wanted, pieces, effort)?);
    for fact in &inputs.facts {
        arrays.push(facts::column(snapshot, *fact, pieces, inputs.marks_deleted)?);
    }
    arrays.extend(scores.into_iter().flatten());
    let options = RecordBatchOptions::new().with_row_count(Some(rows_in(pieces)));
    // This also checks that every column has exactly the rows asked for.
    RecordBatch::try_new_with_options(inputs.schema.clone(), arrays, &options)
        .map_err(|error| Error::corrupt(error.to_string()).within(files_of(pieces)))
}

/// Stored columns, each with its index among the inputs.
type Wanted<'a> = [(usize, &'a Stored)];

/// An array for each of the `wanted` columns.
pub(super) fn stored(
    wanted: Vec<(usize, &Stored)>,
    pieces: &[Piece],
    Effort { spread, budget }: Effort,
) -> Result<Vec<ArrayRef>> {
    let remote = pieces.iter().any(|piece| piece.bound.is_remote());
    match spread == Spread::Here || remote {
        true => columns(&wanted, pieces, remote, budget),
        false => columns_in_parallel(wanted, pieces, budget),
    }
}

/// The largest columns go first, so that no thread is left alone with one at the end.
fn columns_in_parallel(
    mut wanted: Vec<(usize, &Stored)>,
    pieces: &[Piece],
    budget: usize,
) -> Result<Vec<ArrayRef>> {
    wanted.sort_by_cached_key(|&(index, _)| {
        let parts = pieces.iter().take(1).flat_map(|piece| piece.bound.holders[index].parts());
        Reverse(parts.map(|part| part.column.stored_bytes()).max())
    });
    let groups = wanted.chunks(wanted.len().div_ceil(16 * Pool::Compute.threads()).max(1));
    let arrays = pool::map(groups, |group| columns(group, pieces, false, budget))?;
    let mut arrays: Vec<_> = wanted.iter().zip(arrays.into_iter().flatten()).collect();
    arrays.sort_unstable_by_key(|((index, _), _)| *index);
    Ok(arrays.into_iter().map(|(_, array)| array).collect())
}

fn columns(
    wanted: &Wanted,
    pieces: &[Piece],
    remote: bool,
    budget: usize,
) -> Result<Vec<ArrayRef>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    if !remote {
        let cold = AtomicBool::new(false);
        match attempt(wanted, pieces, Some(&cold), budget) {
            Err(_) if cold.load(Ordering::Relaxed) => {}
            outcome => return outcome,
        }
    }
    attempt(wanted, pieces, None, budget)
}

/// With `cold`, gives up rather than wait. Without, fetches ahead.
fn attempt(
    wanted: &Wanted,
    pieces: &[Piece],
    cold: Option<&AtomicBool>,
    budget: usize,
) -> Result<Vec<ArrayRef>> {
    let total = rows_in(pieces);
    let mut builders = wanted
        .iter()
        .map(|&(index, stored)| Builder::new(index, stored, pieces, total, budget))
        .collect::<Result<Vec<_>>>()?;
    let mut rest = pieces;
    while !rest.is_empty() {
        let mut window = Window::open(rest, cold)?;
        rest = &rest[window.pieces.len()..];
        if cold.is_none() {
            window.fetch_ahead(wanted)?;
        }
        for builder in &mut builders {
            for &(piece, first) in &window.pieces {
                builder.read(piece, &window.sources[first..])?;
            }
        }
    }
    let finish = |builder: Builder| builder.finish().map_err(|e| e.within(files_of(pieces)));
    builders.into_iter().map(finish).collect()
}

/// As many consecutive pieces as may have their files open at once.
struct Window<'a> {
    /// Each with the index in `sources` at which those of its files begin.
    pieces: Vec<(&'a Piece<'a>, usize)>,
    sources: Vec<FileSource<'a>>,
}

impl<'a> Window<'a> {
    fn open(pieces: &'a [Piece<'a>], cold: Option<&'a AtomicBool>) -> Result<Self> {
        let mut window = Self { pieces: Vec::new(), sources: Vec::new() };
        let (mut firsts, mut on_disk) = (HashMap::with_hasher(FixedState::default()), 0);
        let most = if pieces.len() > 1 { KEPT_OPEN / (Pool::Compute.threads() + 1) } else { 1 };
        for piece in pieces {
            let next = window.sources.len();
            let first = *firsts.entry(piece.bound.fragment).or_insert(next);
            if first == next {
                on_disk += piece.bound.files.iter().filter(|open| !open.file.is_remote()).count();
                if on_disk > most && next > 0 {
                    break;
                }
                for open in &piece.bound.files {
                    window.sources.push(open.source()?.unless_cold(cold));
                }
            }
            window.pieces.push((piece, first));
        }
        Ok(window)
    }

    /// Plans and fetches in rounds, across all columns and files, until nothing is lacking.
    fn fetch_ahead(&mut self, wanted: &Wanted) -> Result<()> {
        let mut ranges = vec![Vec::new(); self.sources.len()];
        loop {
            for &(piece, first) in &self.pieces {
                for (index, _) in wanted {
                    for Part { file, column } in piece.bound.holders[*index].parts() {
                        column
                            .plan(
                                &self.sources[first + file],
                                &piece.rows,
                                &mut ranges[first + file],
                            )
                            .map_err(|error| piece.bound.files[*file].blame(error))?;
                    }
                }
            }
            if !file::fetch(&mut self.sources, &mut ranges)? {
                return Ok(());
            }
        }
    }
}

/// Builds the array of one stored column.
struct Builder<'a> {
    index: usize,
    stored: &'a Stored,
    /// `None` if some fragment has the column split over files. Pieces are then decoded singly.
    decoder: Option<Decoder<'a>>,
    singly: Vec<ArrayRef>,
    budget: usize,
}

impl<'a> Builder<'a> {
    fn new(
        index: usize,
        stored: &'a Stored,
        pieces: &[Piece],
        rows: usize,
        budget: usize,
    ) -> Result<Self> {
        let split = !stored.field.children.is_empty()
            && pieces.iter().any(|piece| matches!(piece.bound.holders[index], Holders::Split(_)));
        let decoder = (!split).then(|| Decoder::new(&stored.field, stored.decoded_type(), rows));
        let decoder = decoder.transpose()?.map(|decoder| decoder.with_budget(budget));
        Ok(Self { index, stored, decoder, singly: Vec::new(), budget })
    }

    fn read(&mut self, piece: &Piece, sources: &[FileSource]) -> Result<()> {
        let (field, data_type) = (&self.stored.field, self.stored.decoded_type());
        let read = |decoder: &mut Decoder, part: &Part| {
            let read = decoder.read(&part.column, &sources[part.file], &piece.rows);
            read.map_err(|error| piece.bound.files[part.file].blame(error))
        };
        let alone = |field: &Field, data_type: &DataType, part: &Part| {
            let mut decoder = Decoder::new(field, data_type, piece.len())?.with_budget(self.budget);
            read(&mut decoder, part)?;
            decoder.finish().map_err(|error| piece.bound.files[part.file].blame(error))
        };
        let array = match (&piece.bound.holders[self.index], &mut self.decoder) {
            (Holders::Whole(part), Some(decoder)) => return read(decoder, part),
            (Holders::Absent, Some(decoder)) => return Ok(decoder.append_nulls(piece.len())?),
            (Holders::Whole(part), None) => alone(field, data_type, part)?,
            (Holders::Absent, None) => arrow_array::new_null_array(data_type, piece.len()),
            (Holders::Split(parts), _) => {
                let one = |(field, part): &(Field, Part)| {
                    let natural = field.to_arrow()?;
                    alone(field, &json::decoded_type(field, natural.data_type()), part)
                };
                nested::assemble(data_type, &parts.iter().map(one).collect::<Result<Vec<_>>>()?)?
            }
        };
        self.singly.push(array);
        Ok(())
    }

    fn finish(self) -> Result<ArrayRef> {
        let array = match self.decoder {
            Some(decoder) => decoder.finish()?,
            None => arrow_select::concat::concat(
                &self.singly.iter().map(|a| &**a).collect::<Vec<&dyn Array>>(),
            )?,
        };
        let array = self.stored.order.iter().try_fold(array, |array, order| order.impose(array))?;
        match self.stored.jsonb {
            Some(_) => Ok(json::to_text(&self.stored.field, array, &self.stored.output)?),
            None => Ok(array),
        }
    }
}

/// The files that `pieces` were read from, for an error that cannot be laid on one of them.
#[cold]
fn files_of(pieces: &[Piece]) -> String {
    const SHOWN: usize = 3;
    let mut names = Vec::new();
    for open in pieces.iter().flat_map(|piece| &piece.bound.files) {
        let name = open.file.location();
        if names.len() == SHOWN {
            return names.join(" or ") + " or another file";
        } else if !names.contains(&name) {
            names.push(name);
        }
    }
    names.join(" or ")
}
