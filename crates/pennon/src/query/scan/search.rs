//! A scan that is a search: by vector, by text, or by both.

use std::sync::OnceLock;

use super::Scan;
use crate::{
    Error, Result,
    index::Catalogue,
    query::{Filter, nearest, plan::Limit, ranked::Ranked, text},
    read::{Scores, Stop},
    rows::RowSet,
};

/// The rows of a search by vector, or of both, that has no limit.
const USUAL_ROWS: usize = 10;
/// Each of two rankings is this long, or twice as long as the result: a row that both have far down
/// can pass one that only one has.
const FUSED_ROWS: usize = 50;

fn checked<T>(known: &OnceLock<T>, check: impl FnOnce() -> Result<T>) -> Result<&T> {
    known.get().map_or_else(|| check().map(|own| known.get_or_init(|| own)), Ok)
}

impl Scan {
    pub(super) fn is_search(&self) -> bool {
        self.nearest.is_some() || self.text.is_some()
    }

    fn is_hybrid(&self) -> bool {
        self.nearest.is_some() && self.text.is_some()
    }

    /// Of the result.
    fn page(&self) -> Limit {
        let usual = self.is_hybrid().then_some(USUAL_ROWS as u64);
        Limit { rows: self.limit.rows.or(usual), ..self.limit }
    }

    /// The rows that a ranking needs for the page, if that has an end.
    fn depth(&self) -> Option<usize> {
        let rows = self.page().end()? as usize;
        Some(if self.is_hybrid() { rows.saturating_mul(2).max(FUSED_ROWS) } else { rows })
    }

    fn by_vector(&self) -> Result<Option<nearest::Search<'_>>> {
        let Some((request, known)) = self.nearest.as_deref() else { return Ok(None) };
        let column = checked(known, || nearest::Column::of(&self.snapshot, request))?;
        let k = request.k.or(self.depth()).unwrap_or(USUAL_ROWS);
        Ok(Some(nearest::Search { snapshot: &self.snapshot, request, column, k }))
    }

    fn checked_text(&self) -> Result<Option<(&text::TextSearch, &text::Checked)>> {
        let Some((request, known)) = self.text.as_deref() else { return Ok(None) };
        Ok(Some((request, checked(known, || text::Checked::new(&self.snapshot, &request.query))?)))
    }

    fn by_text(&self) -> Result<Option<text::Search<'_>>> {
        let Some((request, checked)) = self.checked_text()? else { return Ok(None) };
        let (snapshot, catalogue) = (&self.snapshot, Catalogue::of(&self.snapshot)?);
        Ok(Some(text::Search { snapshot, request, checked, catalogue }))
    }

    /// The columns that it supplies. This checks it.
    pub(super) fn scores(&self) -> Result<Scores> {
        if self.with_deleted && self.is_search() {
            return Err(Error::invalid("a search cannot include deleted rows"));
        }
        match (self.by_vector()?.map(|it| it.column.is_batch(it.request)), self.checked_text()?) {
            (None, None) => Ok(Scores::None),
            (None, Some(_)) => Ok(Scores::OfText),
            (Some(false), None) => Ok(Scores::OfVector),
            (Some(true), None) => Ok(Scores::OfBatch),
            (Some(false), Some(_)) => Ok(Scores::OfBoth),
            (Some(true), Some(_)) => {
                Err(Error::invalid("a search by text and vector takes one vector, not a batch"))
            }
        }
    }

    /// The rows among which a search looks.
    fn searched(&self, prefilter: bool) -> Result<Vec<Stop>> {
        match prefilter {
            true => self.plan()?.passing(),
            false => Self { filter: Filter::default(), checked: OnceLock::new(), ..self.clone() }
                .plan()?
                .passing(),
        }
    }

    /// Those of the rows that a search has found which pass the filter.
    fn passed(&self, rows: impl Iterator<Item = u64>) -> Result<RowSet> {
        let scan = Self { nearest: None, text: None, limit: Limit::default(), ..self.clone() };
        scan.within(&rows.collect()).row_set()
    }

    pub(super) fn found(&self) -> Result<Ranked> {
        let (scores, mut near, mut hits, mut known) =
            (self.scores()?, Vec::new(), Vec::new(), None);
        if let Some(search) = self.by_text()? {
            let depth = self.depth().filter(|_| self.order.is_empty() || self.is_hybrid());
            let (prefilter, most) = (search.request.prefilter, search.request.k.or(depth));
            let stops = self.searched(prefilter)?;
            hits = search.run(&stops, most.unwrap_or(usize::MAX))?;
            if !prefilter {
                let passed = self.passed(hits.iter().map(|hit| hit.row))?;
                hits.retain(|hit| passed.contains(hit.row));
            }
            known = Some((prefilter, stops));
        }
        if let Some(search) = self.by_vector()? {
            let prefilter = search.request.prefilter;
            let known = known.filter(|(own, _)| *own == prefilter).map(|(_, stops)| stops);
            near = search.run(known.map_or_else(|| self.searched(prefilter), Ok)?)?;
            if !prefilter {
                let passed = self.passed(near.iter().flatten().map(|it| it.row))?;
                near.iter_mut().for_each(|own| own.retain(|it| passed.contains(it.row)));
            }
        }
        let page = match self.order.is_empty() {
            true => self.page(),
            false => Limit { skip: 0, rows: self.page().end().filter(|_| self.is_hybrid()) },
        };
        let mut ranked = match scores {
            Scores::OfText => Ranked::of_text(&hits, page),
            Scores::OfBoth => Ranked::fused(&near[0], &hits, page),
            _ => Ranked::of_vectors(&near, scores == Scores::OfBatch, page),
        };
        if !self.order.is_empty() {
            ranked = self.sort_found(ranked, self.page())?;
        }
        ranked.addresses.truncate(self.most_found.map_or(usize::MAX, |rows| rows as usize));
        Ok(ranked)
    }

    pub(super) fn explain_search(&self) -> Result<Vec<String>> {
        let mut lines =
            Vec::from_iter(self.is_hybrid().then(|| "Fusion: by reciprocal rank".into()));
        if let Some(search) = self.by_vector()? {
            lines.extend(search.explain(self.searched(search.request.prefilter)?)?);
        }
        lines.extend(
            self.by_text()?.map(|search| search.explain()).transpose()?.into_iter().flatten(),
        );
        Ok(lines)
    }
}
