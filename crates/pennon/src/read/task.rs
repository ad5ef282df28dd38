//! One thread's share of a scan: a few runs of rows, filtered and decoded.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use pennon_format::Rows;

use super::{
    bound::Bound,
    decode::{self, Piece, Spread},
    deleted::Deleted,
    plan::{Filter, Plan},
};
use crate::{Dataset, ErrorKind, Result};

/// What all the tasks of a scan share.
pub(super) struct Reading {
    pub dataset: Dataset,
    pub plan: Arc<Plan>,
    pub filter: Option<Arc<Filter>>,
    /// No task need return more rows than this.
    pub most_rows: usize,
}

/// A fragment that a scan is reading.
pub(super) struct Visit {
    pub reading: Arc<Reading>,
    pub output: Arc<Bound>,
    /// What is read first: the filter's inputs, or else the output's.
    pub first: Arc<Bound>,
    pub deleted: Option<Arc<Deleted>>,
}

impl Drop for Visit {
    fn drop(&mut self) {
        let dataset = &self.reading.dataset;
        dataset.release(dataset.manifest.fragments[self.output.fragment].id);
    }
}

/// Physical rows of a fragment, deleted ones included.
pub(super) struct Span {
    pub visit: Arc<Visit>,
    pub rows: Range<u64>,
}

impl Reading {
    pub(super) fn run(&self, spans: &[Span], spread: Spread) -> Result<Vec<RecordBatch>> {
        let live = |span: &Span| span.visit.deleted.as_ref()?.live_in(&span.rows);
        let live: Vec<_> = spans.iter().map(live).collect();
        let pieces = spans.iter().zip(&live).map(|(span, live)| Piece {
            bound: &span.visit.first,
            rows: live.as_deref().map_or(Rows::Range(span.rows.clone()), Rows::Picked),
        });
        let pieces: Vec<_> = pieces.filter(|piece| piece.len() > 0).collect();
        let mut batches = Vec::new();
        self.read(spans, &pieces, spread, &mut batches)?;
        Ok(batches)
    }

    /// Adds one batch, or as many as it takes for each to fit Arrow's offsets and dictionary keys.
    fn read(
        &self,
        spans: &[Span],
        pieces: &[Piece],
        spread: Spread,
        into: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let inputs = match &self.filter {
            Some(filter) => self.filtered(filter, spans, pieces, spread),
            None => self.dataset.decode(&self.plan.inputs, pieces, Vec::new(), spread).map(Some),
        };
        match inputs.and_then(|inputs| inputs.map(|inputs| self.plan.finish(inputs)).transpose()) {
            Err(error) if error.kind() == ErrorKind::Overflow && decode::rows_in(pieces) > 1 => {
                decode::halves(pieces)
                    .iter()
                    .try_for_each(|half| self.read(spans, half, spread, into))
            }
            batch => batch.map(|batch| into.extend(batch)),
        }
    }

    /// Reads the filter's columns, and then the others for the rows that match, if any do.
    fn filtered(
        &self,
        filter: &Filter,
        spans: &[Span],
        pieces: &[Piece],
        spread: Spread,
    ) -> Result<Option<RecordBatch>> {
        let tested = self.dataset.decode(&filter.inputs, pieces, Vec::new(), spread)?;
        let mut matches = filter.expr.matches(&tested)?;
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
        if kept.is_empty() {
            return Ok(None);
        }
        let matches = BooleanArray::new(matches, None);
        let reuse = |stored| -> Result<Option<ArrayRef>> {
            let at = filter.inputs.stored.iter().position(|read| read == stored);
            let column = at.map(|at| tested.column(at).slice(0, matches.len()));
            Ok(column.map(|column| arrow_select::filter::filter(&column, &matches)).transpose()?)
        };
        let known = self.plan.inputs.stored.iter().map(reuse).collect::<Result<_>>()?;
        self.dataset.decode(&self.plan.inputs, &kept, known, spread).map(Some)
    }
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
