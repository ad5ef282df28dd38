//! One thread's share of a scan: a few runs of rows, filtered and decoded.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use pennon_format::{Rows, Sizes};

use super::{
    bound::Bound,
    cache,
    decode::{self, Effort, Piece},
    outputs::{Condition, Outputs},
};
use crate::{ErrorKind, Result, error::check_count, rows::FragmentRows, snapshot::Snapshot};

/// What all the tasks of a scan share.
pub(super) struct Reading {
    pub snapshot: Snapshot,
    pub outputs: Arc<Outputs>,
    pub filter: Option<Arc<Condition>>,
    pub with_deleted: bool,
    /// No task need return more rows than this.
    pub most_rows: usize,
}

/// A fragment that a scan is reading.
pub(super) struct Visit {
    pub reading: Arc<Reading>,
    pub output: Arc<Bound>,
    /// What is read first: the filter's inputs, or else the output's.
    pub first: Arc<Bound>,
    pub rows: FragmentRows,
    pub is_scattered: bool,
}

impl Drop for Visit {
    fn drop(&mut self) {
        cache::release(&self.reading.snapshot, self.output.fragment);
    }
}

/// Physical rows of a fragment, of which those that the visit has are read.
#[derive(Clone)]
pub(super) struct Span {
    pub visit: Arc<Visit>,
    pub rows: Range<u64>,
}

impl Span {
    pub(super) fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// How many of them are read, if those are scattered.
    pub(super) fn picks(&self) -> Option<u64> {
        let Visit { rows, is_scattered, .. } = &*self.visit;
        is_scattered.then(|| rows.rank(self.rows.end) - rows.rank(self.rows.start))
    }
}

/// What a task made of its spans.
#[derive(Default)]
pub(super) struct Outcome {
    /// Each with its size.
    pub batches: Vec<(RecordBatch, u64)>,
    /// The rows that were decoded, whether or not they passed the filter.
    pub rows_read: u64,
    /// What was left unread, because the rows turned out far larger than their pages suggested.
    pub rest: Vec<Span>,
}

impl Outcome {
    pub(super) fn bytes(&self) -> u64 {
        self.batches.iter().map(|(_, bytes)| bytes).sum()
    }
}

impl Reading {
    /// Reads the spans as one batch. Rows that pass the budget, or Arrow's offsets or dictionary
    /// keys, are halved until they fit.
    pub(super) fn run(&self, spans: &[Span], effort: Effort) -> Result<Outcome> {
        let live = |span: &Span| span.visit.rows.among(&span.rows);
        let live: Vec<_> = spans.iter().map(live).collect();
        let all = spans.iter().zip(&live).map(|(span, live)| Piece {
            bound: &span.visit.first,
            rows: live.as_deref().map_or(Rows::Range(span.rows.clone()), Rows::Picked),
        });
        let all: Vec<_> = all.collect();
        let mut unread =
            vec![all.iter().filter(|piece| piece.len() > 0).cloned().collect::<Vec<_>>()];
        let mut outcome = Outcome::default();
        while let Some(pieces) = unread.pop().filter(|pieces| !pieces.is_empty()) {
            if outcome.bytes() > effort.budget as u64 / 2 {
                outcome.rest = after(spans, &all, outcome.rows_read as usize);
                break;
            }
            let is_one_row = decode::rows_in(&pieces) == 1;
            match self.read(spans, &pieces, if is_one_row { effort.spread.into() } else { effort })
            {
                Err(error) if error.kind() == ErrorKind::Overflow && !is_one_row => {
                    unread.extend(decode::halves(&pieces).into_iter().rev());
                }
                read => {
                    let (rows, batch) = read?;
                    let sized = |batch: RecordBatch| {
                        let bytes = Sizes::of(&batch).bytes(0..batch.num_rows());
                        (batch, bytes)
                    };
                    outcome.rows_read += rows as u64;
                    outcome.batches.extend(batch.map(sized));
                }
            }
        }
        Ok(outcome)
    }

    /// The number of rows decoded, and the batch of those that pass the filter, if any do.
    fn read(
        &self,
        spans: &[Span],
        pieces: &[Piece],
        effort: Effort,
    ) -> Result<(usize, Option<RecordBatch>)> {
        let Some(filter) = &self.filter else {
            let inputs =
                decode::decode(&self.snapshot, &self.outputs.inputs, pieces, Vec::new(), effort)?;
            return self.outputs.finish(inputs).map(|batch| (batch.num_rows(), Some(batch)));
        };
        let tested = decode::decode(&self.snapshot, &filter.inputs, pieces, Vec::new(), effort)?;
        let inputs = self.filtered(filter, &tested, spans, pieces, effort)?;
        Ok((tested.num_rows(), inputs.map(|inputs| self.outputs.finish(inputs)).transpose()?))
    }

    /// Given the filter's columns, reads the others for the rows that match, if any do.
    fn filtered(
        &self,
        filter: &Condition,
        tested: &RecordBatch,
        spans: &[Span],
        pieces: &[Piece],
        effort: Effort,
    ) -> Result<Option<RecordBatch>> {
        let mut matches = filter.expr.matches(tested)?;
        if self.most_rows < matches.len()
            && let Some(first_unwanted) = matches.set_indices().nth(self.most_rows)
        {
            matches = matches.slice(0, first_unwanted);
        }
        let survivors = survivors(pieces, &matches);
        let output = |piece: &Piece| {
            let span = spans.iter().find(|span| span.visit.first.fragment == piece.bound.fragment);
            span.map(|span| &*span.visit.output)
        };
        let kept = pieces.iter().zip(&survivors).filter_map(|(piece, picked)| {
            let rows = picked.as_deref().map_or(piece.rows.clone(), Rows::Picked);
            Some(Piece { bound: output(piece)?, rows }).filter(|piece| piece.len() > 0)
        });
        let kept: Vec<_> = kept.collect();
        let matched = matches.count_set_bits() as u64;
        check_count("the result of a filter", decode::rows_in(&kept) as u64, matched)?;
        if kept.is_empty() {
            return Ok(None);
        }
        let matches = BooleanArray::new(matches, None);
        let reuse = |stored| -> Result<Option<ArrayRef>> {
            let at = filter.inputs.stored.iter().position(|read| read == stored);
            let column = at.map(|at| tested.column(at).slice(0, matches.len()));
            Ok(column.map(|column| arrow_select::filter::filter(&column, &matches)).transpose()?)
        };
        let known = self.outputs.inputs.stored.iter().map(reuse).collect::<Result<_>>()?;
        decode::decode(&self.snapshot, &self.outputs.inputs, &kept, known, effort).map(Some)
    }
}

/// What is left of `spans`, whose live rows are `pieces`, after `done` of those.
fn after(spans: &[Span], pieces: &[Piece], mut done: usize) -> Vec<Span> {
    let mut rest = Vec::new();
    for (span, piece) in spans.iter().zip(pieces) {
        if done < piece.len() {
            rest.push(Span { rows: piece.offset(done).into()..span.rows.end, ..span.clone() });
        }
        done = done.saturating_sub(piece.len());
    }
    rest
}

/// For each piece, the offsets of the rows that match, or `None` if all do. Rows past the end of
/// `matches` do not.
fn survivors(pieces: &[Piece], matches: &BooleanBuffer) -> Vec<Option<Vec<u32>>> {
    let mut start = 0;
    let of = |piece: &Piece| {
        let own = matches.slice(start, piece.len().min(matches.len() - start));
        start += own.len();
        let all = own.count_set_bits() == piece.len();
        (!all).then(|| own.set_indices().map(|index| piece.offset(index)).collect())
    };
    pieces.iter().map(of).collect()
}
